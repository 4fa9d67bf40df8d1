"""A message that crashes its worker, and so restarts the cluster, cannot do that for ever."""

import psycopg

from harness import ledger
from harness.kafka import Message
from harness.ledger import numbered
from harness.trouble import landed, wait_for_reason
from harness.wait import wait_until

POISON = -1
MOST_CRASHES = 4
CRASH = "was terminated by signal 9"

# It stands for a bug in some extension's C code.
DEADLY = f"""
    CREATE FUNCTION deadly(n bigint) RETURNS bigint LANGUAGE plpgsql AS $$
    BEGIN
        IF n = {POISON} THEN
            EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L',
                           'kill -KILL ' || pg_backend_pid());
        END IF;
        RETURN n;
    END $$
"""
INSERT = ledger.INSERT.replace(", n FROM", ", deadly(n) FROM")


def start(db, topic, query=INSERT, **options):
    db.cluster.expect_fault(rf"event_ingest worker.* {CRASH}")
    ledger.create_tables(db, topic)
    db.execute(DEADLY)
    db.start_new_stream("s", query, **options)


def wait_for_failure(db, crashes_before=0):
    def has_failed():
        assert db.cluster.log().count(CRASH) <= crashes_before + MOST_CRASHES
        return db.status("s")["state"] == "failed"

    wait_until(has_failed, "the stream to fail", timeout=120, ignoring=psycopg.OperationalError)
    return wait_for_reason(db, "failed", "a worker crashed")


def test_the_message_is_found_and_can_be_skipped(db, own_cluster, topic, make_topic):
    bystander = make_topic()
    db.execute(f"CREATE FOREIGN TABLE other (n int) SERVER bus OPTIONS (topic '{bystander}')")
    db.start_new_stream("bystander", "SELECT FROM other")
    topic.produce([*numbered(0, 30), {"n": POISON}, *numbered(30, 60)])
    start(db, topic)
    assert "partition 0, offset 30; skip_event would" in wait_for_failure(db)
    assert landed(db) == [*range(30)]
    db.wait_for("bystander")

    own_cluster.restart()
    assert db.status("s")["state"] == "failed"
    db.call("skip_event", "s")
    wait_for_reason(db, "failed", "is now a dead letter. Call start_stream")
    db.call("start_stream", "s")
    assert ledger.check(db, topic) == 61

    crashes = own_cluster.log().count(CRASH)
    db.call("replay_dead_letters", "s")
    assert "while replaying a dead letter" in wait_for_failure(db, crashes)
    db.call("skip_event", "s")
    db.call("start_stream", "s")
    assert ledger.check(db, topic) == 61
    assert landed(db) == [*range(60)]


def test_progress_in_another_partition_is_no_excuse(db, own_cluster, make_topic):
    # Whichever partition a new worker hears from first, it has something to commit there.
    topic = make_topic(4)
    topic.produce([Message({"n": POISON}, partition=2)])
    with ledger.live_producer(topic, 300, lambda n: Message({"n": n}, partition=(0, 1, 3)[n % 3])):
        wait_until(lambda: min(topic.end_offsets()) > 0)
        start(db, topic, max_batch_events=5)
        assert "partition 2, offset 0; skip_event would" in wait_for_failure(db)


def test_sql_that_crashes_over_no_events(db, own_cluster, topic):
    query = f"{INSERT}; SELECT deadly({POISON}) WHERE NOT EXISTS (SELECT FROM events)"
    start(db, topic, query, idle_interval="300 ms")
    wait_for_failure(db)
