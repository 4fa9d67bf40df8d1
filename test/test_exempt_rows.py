"""Tombstones and deletes break the table's constraints, and no plan may assume otherwise."""

import pytest

from harness.database import Database
from harness.kafka import Message


def check_queries(db, topic):
    topic.produce(
        [
            {"op": "c", "after": {"n": 1}},
            {"op": "d", "before": {"n": 0}},
            {"op": "t"},
            Message(None, key="k"),
        ]
    )
    db.execute(f"""
        CREATE FOREIGN TABLE changes (gone int, n int NOT NULL CHECK (n > 0))
            SERVER bus OPTIONS (topic '{topic}', envelope 'debezium');
        ALTER FOREIGN TABLE changes DROP gone;
        CREATE FOREIGN TABLE events (op text NOT NULL, gone bool OPTIONS (metadata 'tombstone'))
            SERVER bus OPTIONS (topic '{topic}')""")
    for query, expected in {
        "SELECT count(*) FROM events WHERE op IS NULL": 1,
        "SELECT count(*) FROM events WHERE op IS NOT NULL": 3,
        "SELECT count(*) FROM changes WHERE n IS NULL": 1,
        "SELECT count(*) FROM (TABLE changes UNION ALL TABLE changes) c WHERE n IS NULL": 2,
        "SELECT count(*) FROM (TABLE changes UNION ALL TABLE changes) c WHERE n = 0": 2,
    }.items():
        assert db.value(query) == expected, query
    assert db.value("SHOW constraint_exclusion") == "partition"
    db.execute("SET constraint_exclusion = on")
    assert db.value("SELECT count(*) FROM changes WHERE n IS NULL") == 1


def test_queries_see_exempt_rows(db, topic):
    check_queries(db, topic)


@pytest.mark.conda
@pytest.mark.parametrize("major", [17, 18])
def test_planners_that_trust_not_null_see_them_too(major, conda_installation, make_cluster, topic):
    cluster = make_cluster(installation=conda_installation(major))
    with Database.create(cluster, "exempt", topic.kafka.address) as db:
        check_queries(db, topic)
