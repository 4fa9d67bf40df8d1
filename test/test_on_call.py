"""The examples of docs/on-call.md, each in the situation that it is meant for."""

import re

from harness.ledger import numbered
from harness.markdown import run_sql, sql_blocks
from harness.trouble import ON_CALL, damage, stopped, wait_for_reason
from harness.workspace import reserve_port

STREAM = "robot_logs"


def test_each_remedy_works(db, kafka, topic, workspace):
    blocks = sql_blocks(ON_CALL)

    def example(phrase):
        (block,) = (block for block in blocks if phrase in block)
        blocks.remove(block)
        return run_sql(db, block, kafka.address)

    def trouble(state, reason):
        wait_for_reason(db, state, reason, STREAM)

    def assert_caught_up(rows):
        db.wait_for(STREAM)
        assert db.value("SELECT count(*) FROM robot_logs") == rows

    db.execute(f"""
        CREATE FOREIGN TABLE robot_events (id int OPTIONS (path '$.n'), level text)
            SERVER bus OPTIONS (topic '{topic}');
        CREATE TABLE robot_logs (id int, level text);
        ALTER SERVER bus OPTIONS (SET brokers '127.0.0.1:{reserve_port()}')
    """)
    topic.produce(numbered(0, 10))
    db.start_new_stream(STREAM, "INSERT INTO robot_logs (id, level) TABLE robot_events")
    trouble("retrying", "no answer from the brokers")
    assert "robot_logs|retrying|" in example("FROM event_ingest.status")
    example("ALTER SERVER")
    db.wait_until("SELECT count(*) = 10 FROM robot_logs")

    holder = db.connect()
    holder.execute("BEGIN; LOCK robot_logs")
    topic.produce(numbered(10, 20))
    trouble("retrying", "lock timeout")
    pid = example("pg_locks").partition("|")[0]
    db.execute("SELECT pg_terminate_backend(%s)", [int(pid)])
    run_sql(db, blocks.pop(0), kafka.address)
    assert db.value("SELECT count(*) FROM robot_logs") == 20

    slow = "INSERT INTO robot_logs TABLE robot_events; SELECT pg_sleep(0.2)"
    db.call("alter_stream", STREAM, query=slow, batch_timeout="100 ms")
    topic.produce(numbered(20, 30))
    trouble("retrying", "longer than batch_timeout")
    example("batch_timeout")
    assert_caught_up(30)
    example("RENAME COLUMN")

    with stopped(db, STREAM):
        topic.produce(["bad"] * 1000)
    trouble("retrying", "too many events are rejected")
    example("max_reject_ratio")
    assert re.search(r"\|0\|0\|\d*\n1030\|.*\n22P02\|1000\|", example("event_ingest.partitions"))

    with stopped(db, STREAM):
        topic.produce(numbered(1030, 1200))
        topic.delete_before(1100)
    trouble("failed", "retention has removed")
    assert "offsets 1030 to 1099" in example("on_data_loss")
    assert_caught_up(130)

    with stopped(db, STREAM):
        topic.produce(numbered(1200, 1207))
        topic.produce([{"n": 1207}])
        topic.produce([{"n": 1208}])
        damage(workspace, topic, b'{"n": 1207}', b'{"n": 7777}')
    trouble("failed", "corrupt data.* at or after offset 1207")
    example("'1208'")
    assert_caught_up(138)

    with stopped(db, STREAM):
        topic.recreate().produce(numbered(0, 2))
    trouble("failed", "has been replaced")
    example("'earliest'")
    assert_caught_up(140)

    db.call("alter_stream", STREAM, on_error="stop")
    topic.produce(["bad", {"n": 3}])
    trouble("failed", "on_error is 'stop'")
    example("skip_event")
    assert_caught_up(141)
    assert blocks == []
