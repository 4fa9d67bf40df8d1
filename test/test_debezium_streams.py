"""Change events in a stream: what one batch makes of them is what many would."""

from random import Random

from harness.kafka import Message
from harness.markdown import run_sql, sql_blocks

UNCHANGED = "__debezium_unavailable_value"
ROWS = "SELECT id, name, manual FROM {} ORDER BY id"


def event(op, key=None, name="n", manual=None):
    row = key and {"id": key, "name": name, "manual": manual}
    return {"op": op, "before" if op == "d" else "after": row}


def mirror(db, topic, options="", name="product"):
    swap = {"shop.public.products": topic.name, "product": name, "'{id}'": "'{id}'" + options}
    run_sql(db, sql_blocks("docs/debezium.md")[1], topic.kafka.address, swap)


def create_changes(db, topic):
    db.execute(f"""
        CREATE FOREIGN TABLE changes (
            id int, name text, manual text, op text OPTIONS (metadata 'op'),
            topic text OPTIONS (metadata 'topic'), unchanged text[] OPTIONS (metadata 'unchanged')
        ) SERVER bus OPTIONS (topic '{topic}', envelope 'debezium');
        CREATE TABLE seen (
            n serial, batch xid8 DEFAULT pg_current_xact_id(),
            op text, id int, manual text CHECK (manual <> 'bad'), unchanged text[])""")
    return (
        "INSERT INTO seen (op, id, manual, unchanged) SELECT op, id, manual, unchanged FROM changes"
    )


def run_as_one_batch(db, stream, query, **options):
    """One fetch brings what one call has published."""
    db.call("create_stream", stream, query, **options)
    db.execute("CALL event_ingest.run_stream(%s)", [stream])


def random_changes(random, table, count):
    """Events, which are also applied to `table`."""
    for number in range(count):
        key = random.randint(1, 12)
        if random.random() < 0.02:
            table.clear()
            yield event("t")
        elif key not in table:
            table[key] = (f"name {number}", f"manual {number}")
            yield event("c", key, *table[key])
        elif random.random() < 0.2:
            del table[key]
            yield from (event("d", key, ""), None)
        else:
            sent = [
                random.choice([UNCHANGED, f"name {number}"]),
                random.choice([UNCHANGED, UNCHANGED, None, f"manual {number}"]),
            ]
            pairs = zip(table[key], sent, strict=True)
            table[key] = tuple(old if new == UNCHANGED else new for old, new in pairs)
            yield event("u", key, *sent)


def test_a_mirror_does_not_depend_on_where_batches_end(db, topic):
    random, table = Random(1), {}
    sizes = {"product": 50_000, "gadget": 7, "widget": 1}
    for name, size in sizes.items():
        mirror(db, topic, f", max_batch_events => {size}, trigger_interval => '0'", name)
    for _ in range(6):
        topic.produce(random_changes(random, table, 60))
        for name in sizes:
            db.wait_for(f"{name}s")
            assert db.query(ROWS.format(f"{name}s")) == [(k, *table[k]) for k in sorted(table)]
    assert db.value("SELECT max(events) FROM event_ingest.batches WHERE stream = 'products'") > 7


def test_what_a_batch_holds(db, topic):
    topic.produce(
        [
            event("c", 1, manual="first"),
            event("u", 1, UNCHANGED, UNCHANGED),
            event("u", 2, "second", UNCHANGED),
            event("u", 2, UNCHANGED, UNCHANGED),
            event("t"),
            event("t"),
            event("c", 3, manual="deleted"),
            event("d", 3),
            event("u", 3, manual=UNCHANGED),
        ]
    )
    query = create_changes(db, topic)

    def batches(stream, **options):
        db.execute("TRUNCATE seen")
        run_as_one_batch(db, stream, query, **options)
        return db.column("""
            SELECT string_agg(concat_ws(' ', op, id, manual, nullif(unchanged, '{}')),
                              ', ' ORDER BY n)
            FROM seen GROUP BY batch ORDER BY batch""")

    assert batches("by_key", latest_by="{id}") == [
        "u 1 first, u 2 {manual}",
        "t",
        "t, u 3 {manual}",
    ]
    assert batches("by_topic", latest_by="{topic}")[1:] == ["t", "t, u 3 {manual}"]
    assert [batch.count(", ") + 1 for batch in batches("all")] == [4, 1, 4]
    assert db.column("SELECT DISTINCT on_error FROM event_ingest.streams") == ["stop"]


def test_an_event_does_not_inherit_from_a_dead_letter(db, topic):
    topic.produce([event("c", 1, manual="bad"), event("u", 1, manual=UNCHANGED)])
    run_as_one_batch(db, "s", create_changes(db, topic), latest_by="{id}", on_error="dead_letter")
    assert db.query("SELECT op, manual, unchanged FROM seen") == [("u", None, ["manual"])]
    assert db.column("SELECT kafka_offset FROM event_ingest.dead_letters") == [0]


def test_a_bad_change_stops_a_stream_by_default(db, topic):
    topic.produce([event("c", 1), event("c", "two"), event("c", 3)])
    db.start_new_stream("s", create_changes(db, topic))
    assert '"two" is not a number' in db.wait_for_state("s", "failed")["reason"]
    assert db.column("SELECT id FROM seen") == [1]
    db.call("skip_event", "s")
    db.call("start_stream", "s")
    db.wait_for("s")
    assert db.column("SELECT id FROM seen ORDER BY n") == [1, 3]


def test_the_mirror_stops_rather_than_go_wrong(db, make_topic):
    moved, compacted, spread = make_topic(), make_topic(), make_topic(2)
    moved.produce([event("c", 1, manual="m"), event("d", 1), event("c", 2, manual=UNCHANGED)])
    compacted.produce([event("u", 1, "new", UNCHANGED)])
    spread.produce([Message(event("c", 1), partition=1)])
    for name, topic, reason in [
        ("product", moved, "new_rows_are_whole"),
        ("gadget", compacted, 'null value in column "id"'),
        ("widget", spread, "one_partition"),
    ]:
        mirror(db, topic, name=name)
        assert reason in db.wait_for_state(f"{name}s", "failed")["reason"]
        assert db.query(f"TABLE {name}s") == []

    db.execute("INSERT INTO gadgets (id, name, manual) VALUES (1, 'new', 'copied')")
    compacted.produce([event("u", 1, "newer", UNCHANGED)])
    db.call("skip_event", "gadgets")
    db.call("start_stream", "gadgets")
    db.wait_for("gadgets")
    assert db.query(ROWS.format("gadgets")) == [(1, "newer", "copied")]


def test_history_names_only_columns_that_have_no_key(db, topic):
    """Neither a value that is left out nor one behind a rejected value is a missing key."""
    query = create_changes(db, topic)
    db.execute("ALTER FOREIGN TABLE changes ADD colour text")
    db.start_new_stream("s", query, on_error="dead_letter")
    for key in "bad", 1:
        after = {"id": key, "name": "n", "manual": UNCHANGED, "color": "red"}
        topic.produce([{"op": "u", "after": after}] * 25)
        db.wait_for("s")
    (entry,) = db.column("SELECT detail FROM event_ingest.history WHERE kind = 'column'")
    assert 'column "colour"' in entry and 'nearest key seen is "color"' in entry


def test_an_entry_in_history_is_made_again_after_a_rollback(db, topic):
    query = create_changes(db, topic)
    db.execute("ALTER FOREIGN TABLE changes ADD colour text")
    topic.produce([{"op": "c", "after": {"id": key, "color": "red"}} for key in ("bad", 1)])
    blocker = db.connect()
    blocker.execute("BEGIN; LOCK event_ingest.stream_dead_letter IN SHARE MODE")
    db.start_new_stream("s", query, on_error="dead_letter")
    assert "lock" in db.wait_for_state("s", "retrying")["reason"]
    blocker.execute("COMMIT")
    db.wait_for("s")
    (entry,) = db.column("SELECT detail FROM event_ingest.history WHERE kind = 'column'")
    assert 'column "colour"' in entry
