"""The guarantee, under a live producer and every way of being killed."""

import os
import random
import signal

from harness import ledger
from harness.wait import wait_until


def test_every_event_lands_once_through_kills(db, own_cluster, own_broker, make_topic):
    topic = make_topic(6)
    choose = random.Random(2)
    ledger.start(db, topic, trigger_interval="0")

    # Most kills should find a batch between its rows and its commit.
    db.call("alter_stream", "s", query=ledger.INSERT + "; SELECT pg_sleep(0.02)")

    def some_worker():
        return choose.choice(wait_until(lambda: db.worker_pids("s"), "a worker"))

    def terminate():
        pid = some_worker()
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: pid not in db.worker_pids("s"), "the worker to leave")

    kills = (
        [terminate] * 10
        + [lambda: own_cluster.crash(some_worker())] * 6
        + [lambda: own_cluster.restart("immediate")] * 5
        + [lambda: own_broker.restart(kill=True)]
    )
    choose.shuffle(kills)
    with ledger.live_producer(topic):
        for number, kill in enumerate(kills):
            if number % 3 == 0:
                db.call("alter_stream", "s", workers=choose.randint(1, 4))
            before = db.status("s")["events"]
            db.wait_until("SELECT events > %s FROM event_ingest.status", [before + 100])
            kill()

    published = ledger.check(db, topic)
    assert published > 100 * len(kills)
    assert db.value("SELECT count(DISTINCT n) FROM landed") == published
    status = db.status("s")
    assert (status["events"], status["rows_written"], status["lag"]) == (published, published, 0)
