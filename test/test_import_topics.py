"""IMPORT FOREIGN SCHEMA: which topics it takes, what it calls them, and who may run it."""

import uuid

import pytest
from psycopg import errors

from harness import robot_logs
from harness.imports import import_topic, tables
from harness.markdown import run_sql, sql_blocks


@pytest.fixture
def stem():
    """Begins the names of this test's topics, since other tests share the broker."""
    return f"t{uuid.uuid4().hex[:7]}"


def test_lists_and_names(db, kafka, stem):
    long = f"{stem}-{'x' * 60}"
    cut = long.replace("-", "_")[:63]
    names = {
        f"{stem}-a-b": f"{stem}_a_b_2",
        f"{stem}_a_b": f"{stem}_a_b",
        f"{stem}.public.OrderItems": f"{stem}_public_order_items",
        f"{stem}.public.users": f"{stem}_public_users",
        f"{long}1": cut,
        f"{long}2": f"{cut[:61]}_2",
        f"9{stem}": f'"9{stem}"',
        f"_{stem}": f"_{stem}",
    }
    for name in names:
        kafka.create_topic(name)
    dashed, plain, _, users, *long_ones, _, hidden = names

    def imported(clause, options=f"OPTIONS (topic_pattern '.?{stem}.*')"):
        with db.connection.transaction(force_rollback=True):
            db.execute(
                f"IMPORT FOREIGN SCHEMA kafka {clause} FROM SERVER bus INTO public {options}"
            )
            return tables(db)

    assert imported("") == names
    assert imported(f'LIMIT TO ("{dashed}", "{dashed}")') == {dashed: plain}
    assert set(imported(f"LIMIT TO ({plain}, {hidden})", "")) == {plain, hidden}
    assert set(imported(f"LIMIT TO ({users})")) == set(imported(f"LIMIT TO ({names[users]})"))
    assert list(imported(f'LIMIT TO ("{long_ones[1]}")')) == long_ones
    left_out = imported(f'EXCEPT ("{dashed}", {names[users]}, not_there)')
    assert set(names) - set(left_out) == {dashed, users}

    # The table of the dashed topic now has the name that is listed.
    assert imported(f"EXCEPT ({plain})")[dashed] == plain
    with pytest.raises(errors.FdwTableNotFound, match=f'Perhaps you meant "{users}"'):
        imported(f'LIMIT TO ("{users}s")', "")
    assert imported("", f"OPTIONS (topic_pattern '{stem}')") == {}
    assert db.notices[-1] == 'server "bus" has no topic to import'

    db.execute(f"CREATE TABLE {names[users]} ()")
    with pytest.raises(errors.DuplicateTable, match="Import into another schema"):
        imported("")


def test_with_no_list_all_but_internal_topics(db, own_broker, kafka):
    for name in ("_schemas", "orders", "robot-logs"):
        kafka.create_topic(name)
    db.execute("IMPORT FOREIGN SCHEMA kafka FROM SERVER bus INTO public")
    assert tables(db) == {"orders": "orders", "robot-logs": "robot_logs"}


def test_it_is_plain_ddl_to_roles_functions_and_event_triggers(db, topic):
    topic.produce([{"at": "2027-02-30"}])
    db.execute(f"""
        ALTER SERVER bus RENAME TO "the ""bus";
        CREATE ROLE importer LOGIN;
        CREATE SCHEMA "its ""own" AUTHORIZATION importer;
        CREATE FUNCTION import() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IMPORT FOREIGN SCHEMA kafka LIMIT TO ("{topic}")
            FROM SERVER "the ""bus" INTO "its ""own";
        END $$;
        CREATE FUNCTION tell() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE '% %', tg_tag, (SELECT count(*) FROM pg_event_trigger_ddl_commands()
                                         WHERE command_tag = 'CREATE FOREIGN TABLE');
        END $$
    """)
    importer = db.connect("importer")
    with pytest.raises(errors.InsufficientPrivilege, match="foreign server"):
        importer.execute("SELECT import()")
    db.execute("""
        GRANT USAGE ON FOREIGN SERVER "the ""bus" TO importer;
        CREATE EVENT TRIGGER tell ON ddl_command_end EXECUTE FUNCTION tell()
    """)

    # The second run is from the function's cached statement.
    for _ in range(2):
        with importer.connection.transaction(force_rollback=True):
            importer.execute("SELECT import()")
            (table,) = tables(importer).values()
            assert importer.column(f"SELECT at FROM {table}") == ["2027-02-30"]
    assert importer.notices == ["IMPORT FOREIGN SCHEMA 1"] * 2


def test_a_failure_midway_leaves_the_session_as_it_was(db, registry, topic):
    topic.produce([b"\0\0\0\0\1\2"])
    registry.fault = lambda path: (503, {})
    with pytest.raises(errors.ConnectionFailure, match=f'importing topic "{topic}"'):
        import_topic(db, topic)
    assert tables(db) == {}


def test_the_examples(db, kafka, stem):
    topic = kafka.create_topic(f"{stem}-logs", 2)
    topic.produce(robot_logs.messages(100))
    swap = {"robot-logs": topic.name, "robot_logs": f"{stem}_logs"}
    levels, less, count, _ = (
        run_sql(db, block, kafka.address, swap) for block in sql_blocks("docs/topics.md")
    )
    assert sum(int(line.split("|")[1]) for line in levels.splitlines()) == 100
    assert "|0|7|" in less and "Seek By: timestamp" in less
    assert count == "100"
    db.wait_for("logs")
    assert db.value("SELECT count(DISTINCT event_id) FROM logs") == 100
