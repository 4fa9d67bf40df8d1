"""A worker's memory does not grow with the events that it loads, rejects and replays."""

from itertools import pairwise
from statistics import median_low

import psutil
import pytest

from harness import ledger

ROUND = 100_000
REJECTS_PER_ROUND = 500

# On the event 0 the worker weighs its own memory contexts, which shows far smaller leaks than
# the size of its process does.
QUERY = f"""
    {ledger.INSERT} WHERE n < 0 OR kafka_offset % 100 = 0;
    INSERT INTO weights SELECT (SELECT sum(used_bytes) FROM pg_backend_memory_contexts)
    FROM events WHERE n = 0
"""


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    "rounds", [6, pytest.param(200, marks=[pytest.mark.long, pytest.mark.timeout(3600)])]
)
def test_memory_is_flat(db, make_topic, rounds):
    topic = make_topic(4)
    events = [b'{"n": 1}'] * ROUND
    step = 2 * ROUND // REJECTS_PER_ROUND
    for at in range(0, ROUND, step):
        events[at], events[at + step // 2 + 1] = b'{"n": "x"}', b'{"n": -1}'
    ledger.create_tables(db, topic)
    db.execute("ALTER TABLE landed ADD CHECK (n >= 0); CREATE TABLE weights (bytes bigint)")

    # A backlog first, so that the worker's buffers reach their full size.
    topic.produce(events, {"compression.type": "lz4"})
    db.start_new_stream("s", QUERY, trigger_interval="10 ms", max_batch_events=10_000)
    db.wait_for("s")
    worker = psutil.Process(*db.worker_pids("s"))
    newest = "SELECT id FROM event_ingest.dead_letters ORDER BY id DESC LIMIT 100"
    contexts, private = [], []
    for _ in range(rounds - 1):
        topic.produce(events, {"compression.type": "lz4"})
        db.call("replay_dead_letters", "s", db.column(newest))
        db.wait_for("s", "5 min")
        topic.produce([{"n": 0}])
        contexts.append(db.wait_until("DELETE FROM weights RETURNING bytes"))
        memory = worker.memory_info()
        private.append(memory.rss - memory.shared)

    print(f"memory contexts: {contexts}\nprivate memory: {private}")
    status = db.status("s")
    assert status["events"] == rounds * ROUND + rounds - 1
    assert status["dead_letters"] == rounds * REJECTS_PER_ROUND
    assert db.worker_pids("s") == [worker.pid]
    # A leak shows in every round, and a cache that is filled in one.
    assert median_low(after - before for before, after in pairwise(contexts)) < 5000
    assert contexts[-1] - contexts[0] < 1_000_000
    assert private[-1] - private[0] < 30_000_000
