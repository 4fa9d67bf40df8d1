"""Rollups of random queries equal the query run once, whatever the batches, workers and crashes."""

import random

import pytest

from harness import rollups

SOURCES = {
    "events e": [],
    "events e JOIN shops s USING (shop)": ["s.region", "s.weight > 1"],
    "events e LEFT JOIN shops s USING (shop)": ["s.region"],
    "owners o RIGHT JOIN events e USING (shop)": ["o.owner"],
    "events e, unnest(e.tags) AS t (tag)": ["t.tag"],
    "(SELECT * FROM events WHERE ok UNION ALL SELECT * FROM events WHERE small > 0) e": [],
    "events e, LATERAL (SELECT count(*) AS n FROM owners o WHERE o.shop = e.shop) c": ["c.n"],
}
CONDITIONS = [
    "ok",
    "kind <> 'it''s'",
    "amount > 0.5 OR small < 0",
    "at >= '2020-01-02 01:30+01'",
    "shop IN (SELECT shop FROM owners)",
    "took > '1 mon 3 days'",
    "big IS NULL",
]
KEYS = [
    "kind",
    "label",
    "shop",
    "ok",
    "day",
    "tags",
    "price::numeric(5, -2)",
    "small / 10000",
    "upper(kind) || '/' || label",
    "date_trunc('day', at)",
    "date_bin('45 min', at, '2020-01-01')",
    "extract(hour FROM at)",
    "CASE shop WHEN 1 THEN 'one' WHEN 2 THEN 'two' END",
]
ADDENDS = ["small", "id", "big", "amount", "price", "ratio", "single", "took", "price * amount"]
ORDERED = [*ADDENDS, "at", "day", "kind", "label", "tags"]
NUMBERS = ["small", "big", "amount", "price"]


def aggregate(choose, function, arguments):
    condition = f" FILTER (WHERE {choose.choice(CONDITIONS)})" if choose.random() < 0.3 else ""
    return f"{function}({choose.choice(arguments)}){condition}"


def output(choose):
    def number():
        return aggregate(choose, choose.choice(["sum", "avg", "min", "max"]), NUMBERS)

    return choose.choice(
        [
            aggregate(choose, "count", ["*", *ORDERED]),
            aggregate(choose, "sum", ADDENDS),
            aggregate(choose, "avg", ADDENDS),
            aggregate(choose, choose.choice(["min", "max"]), ORDERED),
            aggregate(choose, choose.choice(["bool_and", "bool_or", "every"]), ["ok", "small > 0"]),
            f"{number()}::numeric / nullif({aggregate(choose, 'count', ['*'])}, 0)",
            f"round(coalesce({number()}, 0)::numeric - {number()}, 3)",
            f"rank() OVER (ORDER BY {number()})",
        ]
    )


def random_query(choose):
    source, more_keys = choose.choice(list(SOURCES.items()))
    keys = choose.sample(KEYS + more_keys * 3, choose.choice([0, 1, 1, 2, 2, 3]))
    shown = [key for key in keys if choose.random() < 0.85]
    outputs = shown + [output(choose) for _ in range(choose.randint(3, 9))]
    choose.shuffle(outputs)
    query = f"SELECT {', '.join(f'{o} AS c{i}' for i, o in enumerate(outputs))} FROM {source}"
    if choose.random() < 0.5:
        query += f" WHERE {choose.choice(CONDITIONS)}"
    if keys:
        query += f" GROUP BY {', '.join(keys)}"
    if choose.random() < 0.3:
        query += f" HAVING count(*) > 5 AND {aggregate(choose, 'max', NUMBERS)} > 0"
    if choose.random() < 0.2:
        query += f" ORDER BY {', '.join(['count(*) DESC', *keys])} LIMIT 4"
    return query


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 12))]
)
def test_rollups_equal_their_queries(db, own_cluster, make_topic, seed):
    choose = random.Random(seed)
    topic = make_topic(4)
    rollups.create_tables(db, topic)
    queries = {f"r{number}": random_query(choose) for number in range(16)}
    for name, query in queries.items():
        size = choose.choice([7, 40, 50_000])
        workers = choose.choice([1, 1, 2, 3])
        db.call("create_rollup", name, query, max_batch_events=size, workers=workers)
        db.call("start_stream", name)

    faults = [
        lambda: db.execute(
            "SELECT pg_terminate_backend(pid) FROM event_ingest.partitions WHERE partition = 0"
        ),
        own_cluster.crash,
        lambda: own_cluster.restart("immediate"),
        lambda: db.call("seek_stream", choose.choice(list(queries)), "earliest"),
    ]
    choose.shuffle(faults)
    for fault in faults:
        before = db.value("SELECT sum(events) FROM event_ingest.status")
        topic.produce(rollups.events(choose, 250))
        db.wait_until("SELECT sum(events) > %s + 250 FROM event_ingest.status", [before])
        fault()

    for name, query in queries.items():
        db.wait_for(name)
        assert db.status(name)["dead_letters"] == 0
        rollups.check(db, name, query)
    assert "deadlock" not in own_cluster.log()
