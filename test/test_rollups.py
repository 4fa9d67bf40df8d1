"""Rollups: the forms of query, what is refused, and a rollup's life."""

import random

import psycopg
import pytest

from harness import rollups
from harness.database import Database

BY_KIND = "SELECT kind, count(*), avg(amount), max(at) FROM events GROUP BY kind"

HELPERS = """
CREATE VIEW purchases AS SELECT * FROM events WHERE kind = 'buy';
CREATE VIEW recent AS SELECT * FROM events WHERE at > now() - interval '1 day';
CREATE VIEW per_shop AS SELECT shop, count(*) AS n FROM events GROUP BY shop;
CREATE FOREIGN TABLE parent (id int) SERVER bus OPTIONS (topic 'parent');
CREATE TABLE child () INHERITS (parent);
CREATE FUNCTION unmarked(int) RETURNS int LANGUAGE sql RETURN $1;
CREATE FUNCTION region_of(int) RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT region FROM shops WHERE shop = $1);
CREATE AGGREGATE public.sum(text) (sfunc = textcat, stype = text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE size AS ENUM ('small', 'large');
"""

FORMS = [
    "SELECT count(*), sum(big), avg(single), min(label) FROM events",
    "SELECT count(*) AS n, count(id) + 1 AS m, max(id) FROM events WHERE id < 0",
    "SELECT kind FROM events GROUP BY kind",
    "SELECT s.shop, s.region, s.weight * sum(small) AS x FROM events e JOIN shops s USING (shop)"
    " GROUP BY s.shop",
    "SELECT e.shop AS a, shop + 1 AS b, count(*) FROM events e JOIN shops USING (shop)"
    " GROUP BY e.shop",
    "SELECT j.owner, count(*) FROM (events JOIN owners USING (shop)) j GROUP BY 1",
    "WITH e AS (SELECT * FROM purchases), unused AS (SELECT count(*) FROM events)"
    " SELECT region_of(shop), sum(price) FROM (SELECT * FROM e) x GROUP BY 1",
    "SELECT (SELECT region FROM shops s WHERE s.shop = e.shop), count(*) FROM events e GROUP BY 1",
    "SELECT unnest(tags) AS tag, count(*) FROM events GROUP BY 1",
    "SELECT DISTINCT ON (shop) shop, kind, count(*) FROM events GROUP BY 1, 2"
    " ORDER BY shop, count(*) DESC, kind",
    "SELECT day, sum(sum(price)) OVER w FROM events GROUP BY day WINDOW w AS (ORDER BY day)",
    "SELECT 'year'::text AS unit, extract(year FROM min(at)), 1 AS one FROM events GROUP BY 1, 3",
    "SELECT shop::positive, avg(shop::positive), sum(price::money),"
    " max((CASE WHEN ok THEN 'small' ELSE 'large' END)::size) FROM events GROUP BY 1",
    'SELECT kind AS "a ""b""; --", ok AS xmin, count(*) AS changed_at, avg(id) AS sum,'
    " max(id) AS excluded, min(id) AS batch, ok AS kept FROM events GROUP BY 1, 2",
    "SELECT count(*) FILTER (WHERE day > '2020-02-11' AND ratio::float8 > '0.12500001'::float8"
    " AND took > '-1 day -2 hours' AND kind <> E'\\\\') FROM events;  -- the end",
]

REFUSALS = {
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM events": "percentile_cont()",
    "SELECT count(DISTINCT id) FROM events": "count(DISTINCT ...)",
    "SELECT kind FROM events GROUP BY 1 HAVING stddev(id) > 1": "stddev()",
    "SELECT kind FROM events GROUP BY 1 ORDER BY array_agg(id)": "array_agg()",
    "SELECT public.sum(kind) FROM events": "sum()",
    "SELECT sum(ratio ORDER BY id) FROM events": "sum(... ORDER BY ...)",
    "SELECT count(*) FROM events WHERE at > now()": "now()",
    "SELECT count(*) FROM recent": "now()",
    "SELECT current_date - day, count(*) FROM events GROUP BY 1": "CURRENT_DATE",
    "SELECT max(age(at)) FROM events": "age()",
    "SELECT count(*) FROM events WHERE at < event_ingest.watermark('r')": "watermark()",
    "SELECT sum(random()) FROM events": "random()",
    "SELECT sum(unmarked(id)) FROM events": "unmarked()",
    "SELECT count(*) FROM events, shops TABLESAMPLE bernoulli (50)": "TABLESAMPLE",
    "SELECT kind, count(*) FROM events GROUP BY ROLLUP (kind)": "GROUPING SETS",
    "SELECT count(*) FROM events a JOIN purchases b USING (id)": "join of events with events",
    "WITH e AS (TABLE events) SELECT count(*) FROM e, e AS f": "join of events with events",
    "SELECT count(*) FROM shops LEFT JOIN events USING (shop)": "LEFT JOIN",
    "SELECT count(*) FROM events FULL JOIN shops USING (shop)": "FULL JOIN",
    "SELECT count(*) FROM events WHERE id > (SELECT avg(id) FROM events)": "in an expression",
    "SELECT count(*) FROM shops WHERE shop IN (SELECT shop FROM events)": "in an expression",
    "SELECT count(*) FROM unnest(ARRAY(SELECT id FROM events))": "in an expression",
    "SELECT max(n) FROM per_shop": "GROUP BY in a subquery",
    "SELECT count(*) FROM (SELECT DISTINCT id FROM events) e": "DISTINCT in a subquery",
    "SELECT count(*) FROM (SELECT id FROM events LIMIT 5) e": "LIMIT",
    "SELECT max(r) FROM (SELECT rank() OVER () AS r FROM events) e": "window function",
    "SELECT count(*) FROM (SELECT id FROM events UNION SELECT id FROM events) e": "UNION without",
    "SELECT count(*) FROM (SELECT id FROM events UNION ALL SELECT 1) e": "UNION ALL of events",
    "WITH RECURSIVE r AS (SELECT id FROM events UNION ALL SELECT id / 2 FROM r WHERE id > 0)"
    " SELECT count(*) FROM r": "recursion",
    "WITH RECURSIVE r AS (SELECT id FROM events UNION ALL SELECT e.id FROM events e"
    " JOIN r ON e.id = r.id + 1) SELECT count(*) FROM r": "recursion",
    "SELECT count(*) FROM parent": "inherit",
    "SELECT count(*) / (SELECT count(*) FROM shops) FROM events": "subquery over the groups",
    "WITH d AS (DELETE FROM shops) SELECT count(*) FROM events": "changes data",
    "SELECT count(*) FROM shops": "reads no topic table",
    "SELECT id FROM events": "must have GROUP BY or an aggregate",
    "SELECT count(*) INTO t FROM events": "one SELECT",
    "SELECT count(*) FROM events; SELECT 1": "one SELECT",
    "DROP TABLE shops": "one SELECT",
    "": "one SELECT",
    "SELECT count(idd) FROM events": 'column "idd" does not exist',
}


def relations(db):
    return db.column(r"SELECT relname FROM pg_class WHERE relname ~ '^r(_[a-z]+)?$' ORDER BY 1")


def publish(topic, count=200, seed=0):
    topic.produce(rollups.events(random.Random(seed), count))


def start(db, topic, query=BY_KIND, **options):
    rollups.create_tables(db, topic)
    publish(topic)
    db.call("create_rollup", "r", query, **options)
    db.call("start_stream", "r")
    db.wait_for("r")


def test_forms_of_query(db, topic):
    rollups.create_tables(db, topic)
    db.execute(HELPERS)
    creator = db.connect()
    creator.execute(
        "SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -9"
    )
    for number, query in enumerate(FORMS):
        creator.call("create_rollup", f"r{number}", query, max_batch_events=50)
        db.call("start_stream", f"r{number}")
    rollups.check(db, "r0", FORMS[0])
    publish(topic)
    for number, query in enumerate(FORMS):
        db.wait_for(f"r{number}")
        rollups.check(db, f"r{number}", query)


def test_what_cannot_be_kept_exact_is_refused_by_name(db):
    rollups.create_tables(db, "unused")
    db.execute(HELPERS)
    for query, cause in REFUSALS.items():
        with pytest.raises(psycopg.Error) as refusal:
            db.call("create_rollup", "r", query)
        assert cause in refusal.value.diag.message_primary, query
    assert relations(db) == []


def test_only_options_can_change(db):
    rollups.create_tables(db, "unused")
    db.call("create_rollup", "r", BY_KIND, workers=2, time_zone="Asia/Tokyo")
    db.call("create_stream", "s", "SELECT FROM events")
    other = "SELECT count(*) FROM events"
    for cause, function, arguments, options in [
        ("already exists", "create_rollup", ["r", BY_KIND], {}),
        ("change the query", "create_rollup", ["r", other], {"or_replace": True}),
        ("change the query", "create_stream", ["r", other], {"or_replace": True}),
        ("change the query", "alter_stream", ["r", other], {}),
        ("change the time_zone", "alter_stream", ["r"], {"reset": ["time_zone"]}),
        ("change the search_path", "alter_stream", ["r"], {"search_path": "public"}),
        ("latest_by", "alter_stream", ["r"], {"latest_by": ["id"]}),
        ("only to 'earliest'", "seek_stream", ["r", "latest"], {}),
        ("only to 'earliest'", "seek_stream", ["r", "0"], {}),
        ("only to 'earliest'", "seek_stream", ["r", "earliest"], {"partition": 0}),
        ("not a rollup", "create_rollup", ["s", BY_KIND], {"or_replace": True}),
        ('"shops" already exists', "create_rollup", ["shops", BY_KIND], {}),
        ("1 to 63 bytes", "create_rollup", ["", BY_KIND], {}),
    ]:
        with pytest.raises(psycopg.Error, match=cause):
            db.call(function, *arguments, **options)

    db.call("create_rollup", "r", BY_KIND.lower() + ";", or_replace=True, sla="1 hour")
    assert db.query(
        "SELECT workers, sla::text, time_zone, rollup_query FROM event_ingest.streams"
        " WHERE name = 'r'"
    ) == [(1, "01:00:00", "Asia/Tokyo", BY_KIND)]


def test_its_relations_come_and_go_with_it(db):
    rollups.create_tables(db, "unused")
    with db.connection.transaction(force_rollback=True):
        db.call("create_rollup", "r", BY_KIND)
    assert relations(db) == []

    db.execute('CREATE SCHEMA "my schema"')
    db.call("create_rollup", "r", BY_KIND, search_path='"my schema", public')
    assert relations(db) == ["r", "r_changes", "r_state"]
    db.execute('CREATE VIEW dashboard AS TABLE "my schema".r')
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match="dashboard"):
        db.call("drop_stream", "r")
    db.execute('DROP VIEW "my schema".r CASCADE')
    db.call("drop_stream", "r")
    assert relations(db) == []

    for name in ["é" * 31, 'a"; DROP TABLE shops; --']:
        db.call("create_rollup", name, BY_KIND)
        assert db.value("SELECT to_regclass(quote_ident(%s))", [name])
        db.call("drop_stream", name)
    db.call("create_rollup", "r", BY_KIND)
    db.execute("DROP TABLE r_state CASCADE; DROP SCHEMA public CASCADE")
    db.call("drop_stream", "r")


def test_it_belongs_to_its_owner(db, topic):
    rollups.create_tables(db, topic)
    db.execute("""
        CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN;
        GRANT CREATE ON SCHEMA public TO ann; GRANT USAGE ON FOREIGN SERVER bus TO ann, bob;
    """)
    ann = db.connect("ann")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="events"):
        ann.call("create_rollup", "r", BY_KIND)
    db.execute("GRANT SELECT ON events TO ann, bob")
    ann.call("create_rollup", "r", BY_KIND)
    db.call("alter_stream", "r", owner="bob")
    db.execute("DROP OWNED BY ann")

    publish(topic)
    bob = db.connect("bob")
    bob.execute("CALL event_ingest.run_stream('r')")
    rollups.check(bob, "r", BY_KIND)


def test_a_seek_rebuilds_it_with_the_joins_as_they_are_now(db, topic):
    query = "SELECT region, count(*) FROM events JOIN shops USING (shop) GROUP BY 1"
    start(db, topic, query)
    db.execute("UPDATE shops SET region = 'east' WHERE shop = 1")
    assert "east" not in db.column("SELECT region FROM r")

    # The seek must also remove the groups that its transaction cannot see.
    seeker = db.connect()
    seeker.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM r")
    publish(topic, seed=1)
    db.wait_for("r")
    seeker.call("seek_stream", "r", "earliest")
    assert "east" in db.column("SELECT region FROM r")
    seeker.execute("COMMIT")
    db.wait_for("r")
    rollups.check(db, "r", query)


def test_a_bad_event_is_left_out_until_it_is_replayed(db, topic):
    query = "SELECT kind, sum(100 / small) FROM events GROUP BY 1"
    start(db, topic, query)
    topic.produce([{"kind": "new", "small": small} for small in (10, 0, 20)])
    db.wait_for("r")
    assert db.value("SELECT sum FROM r WHERE kind = 'new'") == 15
    db.execute("""UPDATE event_ingest.dead_letters SET value = '{"kind": "new", "small": 1}'""")
    db.call("replay_dead_letters", "r")
    db.wait_for("r")
    assert db.value("SELECT sum FROM r WHERE kind = 'new'") == 115


def test_a_change_of_type_stalls_it_rather_than_round(db, topic):
    start(db, topic, "SELECT sum(small) FROM events")
    db.execute("ALTER FOREIGN TABLE events ALTER small TYPE numeric")
    publish(topic)
    assert (
        "is bigint, but the rollup's query now gives numeric"
        in (db.wait_for_state("r", "retrying")["reason"])
    )
    db.execute("ALTER FOREIGN TABLE events ALTER small TYPE smallint")
    db.wait_for("r")
    rollups.check(db, "r", "SELECT sum(small) FROM events")


def test_a_batch_reads_only_its_own_groups(db, topic):
    start(db, topic, "SELECT id, count(*) FROM events GROUP BY id")
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    db.execute("INSERT INTO r_state SELECT -i, 1, now() FROM generate_series(1, 20000) i")
    publish(topic)
    db.wait_for("r")
    db.call("stop_stream", "r")
    statistics = "SELECT {} FROM pg_stat_user_tables WHERE relname = 'r_state'"
    db.wait_until(statistics.format("n_tup_upd = 200"))
    assert db.value(statistics.format("seq_tup_read + idx_tup_fetch")) <= 400


def test_it_goes_on_after_a_dump_and_restore(db, cluster, topic):
    start(db, topic, workers=2)
    dump = cluster.installation.run("pg_dump", db.dsn)
    db.execute("CREATE DATABASE restored")
    cluster.psql(dump, "restored")
    publish(topic, seed=1)
    with Database(cluster, "restored") as restored:
        restored.execute("CALL event_ingest.run_stream('r')")
        rollups.check(restored, "r", BY_KIND)
        restored.call("seek_stream", "r", "earliest")
        assert restored.query("TABLE r") == []
        restored.call("drop_stream", "r")
        assert relations(restored) == []
