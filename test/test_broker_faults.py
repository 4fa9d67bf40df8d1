"""A broker that is absent, hangs, or comes back as another cluster."""

import time

import psutil
import pytest

from harness import ledger
from harness.kafka import Kafka
from harness.ledger import numbered
from harness.scans import held_by
from harness.trouble import history, landed, next_offsets, wait_for_reason
from harness.wait import wait_until
from harness.workspace import reserve_port


def test_nobody_at_the_address(db, kafka, topic):
    address = f"127.0.0.1:{reserve_port()}"
    db.execute("ALTER SERVER bus OPTIONS (SET brokers %s)", [address])
    topic.produce(numbered(0, 3))
    ledger.start(db, topic)
    wait_for_reason(db, "retrying", f"no answer from .* at {address}.*refused.*Check that they")
    assert not db.status("s")["sla_met"]

    db.execute("ALTER SERVER bus OPTIONS (SET brokers %s)", [kafka.address])
    db.wait_until("SELECT state = 'running' AND reason IS NULL FROM event_ingest.status")
    assert ledger.check(db, topic) == 3


def ride_out_outage(db, broker, topic, seconds):
    topic.produce(numbered(0, 10))
    ledger.start(db, topic)
    db.wait_for("s")
    (pid,) = db.worker_pids("s")
    worker = psutil.Process(pid)
    threads, descriptors = held_by(worker)

    broker.stop(kill=True)
    wait_for_reason(db, "retrying", "no answer from the brokers")
    before = db.status("s")
    time.sleep(seconds)
    after = db.status("s")
    assert (after["state"], after["caught_up_to"]) == ("retrying", before["caught_up_to"])
    db.wait_until("SELECT staleness > %s FROM event_ingest.status", [after["staleness"]])
    wait_until(lambda: history(db, "error"), "the outage in the history")
    assert len(history(db, "error")) <= 2

    # Nothing prompts the stream to try again, as wait_for would.
    broker.start()
    topic.wait_ready()
    topic.produce(numbered(10, 20))
    db.wait_until("SELECT count(*) >= 20 FROM landed")
    assert ledger.check(db, topic) == 20
    assert (db.status("s")["state"], db.worker_pids("s")) == ("running", [pid])

    # A survey in progress has a thread, and the group's coordinator may have been connected since.
    def is_at_rest():
        now = held_by(worker)
        return now[0] <= threads + 1 and now[1] <= descriptors + 2

    wait_until(is_at_rest, "the clients of the failed tries to go")


@pytest.mark.long
def test_a_broker_away_for_a_minute(db, own_broker, make_topic):
    ride_out_outage(db, own_broker, make_topic(2), 60)


def test_a_broker_that_returns_and_then_is_replaced(db, own_broker, make_topic):
    topic = make_topic(2)
    ride_out_outage(db, own_broker, topic, 0)
    db.execute(f"""CREATE FOREIGN TABLE matching (n int)
                   SERVER bus OPTIONS (topic_pattern '{topic}.*')""")
    db.start_new_stream("pattern", "SELECT FROM matching")
    db.wait_for("pattern")

    own_broker.replace()
    kafka = Kafka(own_broker.address)
    kafka.create_topic(f"{topic}-of-another-cluster").produce(numbered(0, 5))
    for stream in ("s", "pattern"):
        wait_for_reason(db, "failed", "The offsets are of cluster .* leads to cluster", stream)
        assert db.status(stream)["events"] == 20

    topic = kafka.create_topic(topic.name, 2)
    db.call("seek_stream", "pattern", "latest")
    topic.produce(numbered(100, 140))
    db.call("start_stream", "s")
    wait_for_reason(db, "failed", "The offsets are of cluster")
    assert next_offsets(db) == [10, 10]

    db.call("seek_stream", "s", "earliest")
    for stream in ("s", "pattern"):
        db.call("start_stream", stream)
        db.wait_for(stream)
        assert db.status(stream)["events"] == 60
    assert landed(db) == [*range(20), *range(100, 140)]


def test_a_hung_broker_holds_up_nobody(db, own_cluster, own_broker, topic):
    topic.produce(numbered(0, 10))
    ledger.start(db, topic)
    for stream in ("stopped", "dropped"):
        db.start_new_stream(stream, "SELECT FROM events")
    for stream in ("s", "stopped", "dropped"):
        db.wait_for(stream)

    def leaves(stream, function):
        db.call(function, stream)
        wait_until(lambda: not db.worker_pids(stream), "the worker to leave")

    own_broker.pause()
    leaves("stopped", "stop_stream")
    db.call("start_stream", "stopped")
    db.wait_until("SELECT count(*) > 0 FROM pg_stat_activity WHERE query = 'connecting to Kafka'")
    leaves("stopped", "stop_stream")
    # It would have complained, had it waited for its request to time out.
    assert 'stream "stopped" is retrying' not in own_cluster.log()
    leaves("dropped", "drop_stream")

    # The client that is given up on has a commit of mirrored offsets outstanding.
    wait_for_reason(db, "retrying", "no answer from the brokers")
    worker = psutil.Process(*db.worker_pids("s"))
    assert worker.cpu_percent(interval=3) < 15

    own_cluster.restart()
    own_broker.resume()
    topic.produce(numbered(10, 20))
    assert ledger.check(db, topic) == 20
