"""The recipe of docs/debezium.md keeps a mirror equal to its source, through the real connector."""

import functools
import json
import re
from random import Random

from harness.database import Database
from harness.debezium import avro_schema, avro_value, debezium
from harness.kafka import Message
from harness.markdown import run_sql, sql_blocks
from harness.wait import wait_until
from harness.workspace import CHECKOUT

PAGE = "docs/debezium.md"
SOURCE, MIRROR = sql_blocks(PAGE)
SETTINGS = dict(re.findall(r"^([a-z.]+)=(.*)$", (CHECKOUT / PAGE).read_text(), re.M))

# The recipe for a table that is never truncated.
SPREAD = {"CONSTRAINT one_partition CHECK (partition = 0),": "", "'{id}'": "'{id}', workers => 2"}

# A source type, and a value that is awkward for it.
TYPES = {
    "numeric(12, 2)": "-12.50",
    "numeric": "123456789012345678901234567890.000000000000000000001",
    "numeric[]": "{1.5,NULL}",
    "float8": "NaN",
    "real": "0.1",
    "date": "0044-03-15 BC",
    "date[]": "{2027-01-02}",
    "timestamp": "infinity",
    "timestamp(3)": "2027-03-14 02:30:00.123",
    "timestamp[]": '{"2027-01-02 03:04:05.123456"}',
    "timestamptz": "12027-01-01 00:00:00+02",
    "time": "03:04:05.5",
    "timetz": "03:04:05+00",
    "interval": "-03:04:05.5",
    "uuid": "cd613e30-d8f1-4adf-91b7-584a2265b1f5",
    "jsonb": '{"a": [1, "é"]}',
    "jsonb[]": '{"[1]"}',
    "inet": "10.0.0.1",
    "bytea": "\\x0001",
    "int4range": "[1,3)",
    "boolean": "t",
}
KINDS = ", ".join(f"c{i} {kind} NOT NULL" for i, kind in enumerate(TYPES))

# What the page says that they need without schemas: with its settings, and with the defaults.
TIMES = {"date": "epoch_days", "date[]": "epoch_days", "timestamp(3)": "epoch_ms"} | dict.fromkeys(
    ["timestamp", "timestamp[]", "time"], "epoch_us"
)
FORMATS = {
    "shop": TIMES | dict.fromkeys(["numeric(12, 2)", "numeric", "numeric[]"], "digits"),
    "plain": TIMES | {"numeric(12, 2)": "decimal(2)", "interval": "epoch_us"},
}

# Columns, and an unchanged value of each that Debezium has a placeholder for.
LARGE = {
    "text": "repeat('x', 3000)",
    "bytea": "repeat('x', 3000)::bytea",
    "jsonb": "to_jsonb(repeat('x', 3000))",
    **{
        f"{kind}[]": f"array_fill({value}::{kind}, '{{900}}')"
        for kind, value in {
            "text": "'x'",
            "bytea": "'x'",
            "int": "1",
            "bigint": "1",
            "date": "now()",
            "uuid": "gen_random_uuid()",
        }.items()
    },
}
BULK = ", ".join(f"c{i} {kind}" for i, kind in enumerate(LARGE))


def values(random):
    def day():
        return f"{random.randint(1900, 2100)}-{random.randint(1, 12)}-{random.randint(1, 28)}"

    def moment():
        return f"{day()} {random.randrange(24)}:30:{random.random() * 59:.6f}"

    def or_odd(value, *odd):
        return random.choice([value] * 6 + [None, *odd])

    return {
        "name": random.choice(["", 'é "q" \\', "plain", random.randbytes(3000).hex()]),
        "price": or_odd(random.randrange(-(10**8), 10**8) / 100),
        "weight": or_odd(f"{random.randrange(-(10**25), 10**25)}1e-{random.randrange(30)}"),
        "released": or_odd(day(), "infinity", "-infinity"),
        "checked": or_odd(moment(), "infinity", "-infinity"),
        "sold_at": or_odd(moment() + "+05:30", "infinity"),
        "manual": or_odd(random.randbytes(3000).hex(), "short"),
    }


def change(source, random, table, count):
    """`products` logs whole rows. `gadgets` does not, and keeps to what the recipe then allows."""
    for _ in range(count):
        key, row = random.randrange(30), values(random)
        kind = random.choices(
            ["insert", "update", "move", "delete", "truncate"], [30, 50, 10, 9, 1]
        )
        if kind == ["insert"]:
            insert = f"INSERT INTO {table} VALUES (%s{', %s' * len(row)}) ON CONFLICT DO NOTHING"
            source.execute(insert, [key, *row.values()])
        elif kind == ["delete"]:
            source.execute(f"DELETE FROM {table} WHERE id = %s", [key])
        elif kind == ["truncate"] and table == "products":
            source.execute(f"TRUNCATE {table}")
        else:
            if kind != ["move"] or table == "products":
                row = dict(random.sample(list(row.items()), 2))
            row["id"] = random.randrange(30) if kind == ["move"] else key
            source.execute(
                f"UPDATE {table} SET {', '.join(f'{name} = %s' for name in row)} WHERE id = %s"
                f" AND NOT EXISTS (SELECT FROM {table} WHERE id = %s AND id <> %s)",
                [*row.values(), key, row["id"], key],
            )


def republish_in_avro(db, registry, topic, target):
    """Returns the events as the converter sends them with schemas.enable=false."""
    db.execute(f"""
        CREATE FOREIGN TABLE sent (p int OPTIONS (metadata 'partition'),
                                   raw text OPTIONS (metadata 'raw'))
        SERVER bus OPTIONS (topic '{topic}')""")
    events = [(partition, json.loads(raw)) for partition, raw in db.query("TABLE sent")]
    db.execute("DROP FOREIGN TABLE sent")
    writer = functools.cache(lambda schema: registry.writer(avro_schema(json.loads(schema))))
    target.produce(
        Message(writer(json.dumps(e["schema"]))(avro_value(e["schema"], e["payload"])), partition=p)
        for p, e in events
    )
    return [event["payload"] for _, event in events]


def test_mirrors_and_types(db, kafka, registry, make_cluster, make_topic, workspace):
    random = Random(0)
    source = Database(make_cluster({"wal_level": "logical"}))
    source.execute(SOURCE + SOURCE.replace("product", "gadget").replace("FULL", "DEFAULT"))
    source.execute("ALTER TABLE products ALTER manual SET DEFAULT 'not for a NULL'")
    source.execute("ALTER TABLE gadgets ALTER checked TYPE timestamp(3)")
    source.execute(f"CREATE TABLE kinds (id int PRIMARY KEY, {KINDS})")
    source.execute(f"CREATE TABLE bulk (id int PRIMARY KEY, n int, bits bit(10), {BULK})")
    for i in range(len(LARGE)):
        source.execute(f"ALTER TABLE bulk ALTER c{i} SET STORAGE EXTERNAL")
    source.execute(f"INSERT INTO kinds VALUES (1{', %s' * len(TYPES)})", list(TYPES.values()))
    source.execute(f"INSERT INTO bulk VALUES (1, 1, '0000100110', {', '.join(LARGE.values())})")
    source.execute("CREATE PUBLICATION dbz_publication FOR ALL TABLES")
    kafka.create_topic("plain.public.kinds")
    gadgets = kafka.create_topic("plain.public.gadgets", 3)
    bulk = kafka.create_topic("plain.public.bulk")
    db.execute(f"ALTER DATABASE {db.name} SET TimeZone = 'America/New_York'")
    kinds = source.value("SELECT k::text FROM kinds k")

    def mirrors(name, table):
        query = "SELECT t::text FROM {} t ORDER BY id"
        expected = source.column(query.format(table))
        assert len(expected) > 3

        def is_equal():
            status = db.status(name)
            assert status["state"] != "failed", status["reason"]
            return db.column(query.format(name)) == expected

        wait_until(is_equal, f"{name} to equal its source")

    for table in ("products", "gadgets"):
        change(source, random, table, 50)
    recipe = SETTINGS | {"table.include.list": "public.(products|kinds)"}
    defaults = {"topic.prefix": "plain", "table.include.list": "public.(gadgets|kinds|bulk)"}
    with debezium(workspace, kafka.address, source, recipe, defaults):
        run_sql(db, MIRROR, kafka.address)
        run_sql(db, MIRROR, kafka.address, SPREAD | {"product": "gadget", "shop": "plain"})
        source.execute("DELETE FROM kinds; UPDATE bulk SET n = 2")
        for number, table in enumerate(("products", "gadgets") * 5):
            change(source, random, table, 100)
            if number == 5:
                # Its events go from milliseconds to microseconds.
                source.execute("ALTER TABLE gadgets ALTER checked TYPE timestamp")
        for table in ("products", "gadgets"):
            source.execute(f"INSERT INTO {table} SELECT -i, 'last' FROM generate_series(1, 4) i")
        source.execute("UPDATE products SET price = 'NaN', weight = 1.500 WHERE id = -1")
        mirrors("products", "products")
        mirrors("gadgets", "gadgets")

    # As when Debezium restarts, and repeats what it has sent.
    db.call("seek_stream", "products", str(db.status("products")["events"] - 25))
    db.wait_for("products")
    mirrors("products", "products")

    in_avro = make_topic(3)
    republish_in_avro(db, registry, gadgets, in_avro)
    swap = {"'shop.public.products'": f"'{in_avro}', format 'avro'", "product": "widget"}
    run_sql(db, MIRROR, kafka.address, SPREAD | swap)
    mirrors("widgets", "gadgets")

    def read(topic, columns, query, formats=None):
        """The query's result, which must be the same in Avro, and given formats without schemas."""
        results, in_avro, bare = [], make_topic(), make_topic()
        bare.produce(republish_in_avro(db, registry, topic, in_avro))
        forms = {f"topic '{topic}'": {}, f"topic '{in_avro}', format 'avro'": {}}
        for options, needed in (forms | ({f"topic '{bare}'": formats} if formats else {})).items():
            db.execute(
                f"CREATE FOREIGN TABLE t ({columns})"
                f" SERVER bus OPTIONS ({options}, envelope 'debezium')"
            )
            for column, unit in needed.items():
                db.execute(f"ALTER FOREIGN TABLE t ALTER {column} OPTIONS (format '{unit}')")
            results.append(db.column(query))
            db.execute("DROP FOREIGN TABLE t")
        assert results == [results[0]] * len(results)
        return results[0]

    for prefix, by_type in FORMATS.items():
        formats = {f"c{i}": by_type[kind] for i, kind in enumerate(TYPES) if kind in by_type}
        inserted, deleted = read(
            f"{prefix}.public.kinds", f"id int, {KINDS}", "SELECT t::text FROM t", formats
        )
        assert inserted == kinds and deleted.startswith("(1,")
    days = {f"c{list(LARGE).index('date[]')}": "epoch_days"}
    columns = f"{BULK}, unchanged text[] OPTIONS (metadata 'unchanged')"
    unchanged = [f"c{i}" for i in range(len(LARGE))]
    assert read(bulk, columns, "SELECT unchanged FROM t", days) == [[], unchanged]
    assert read(bulk, "bits bit(10)", "TABLE t") == ["0000100110"] * 2
