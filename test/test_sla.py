"""caught_up_to, staleness and sla_met in every state, and the record of breaches."""

from datetime import timedelta

import pytest

from harness import ledger
from harness.kafka import Message
from harness.wait import wait_until

SLA = timedelta(seconds=1)

GATE = """
CREATE TABLE gate AS SELECT false AS open;
CREATE FUNCTION pass_gate() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT (SELECT open FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP;
END $$
"""


def now(db):
    return db.value("SELECT clock_timestamp()")


def sla_history(db):
    return db.query("SELECT kind, at, detail FROM event_ingest.history WHERE kind LIKE 'sla%'")


def wait_for_sla(db, met):
    return wait_until(lambda: (s := db.status("s"))["sla_met"] == met and s, f"sla_met = {met}")


def wait_for_breach(db, obstructed_at):
    """Returns the status and the history's entry, once the obstacle has cost the stream its SLA."""
    db.wait_until("SELECT clock_timestamp() > %s", [obstructed_at + SLA])
    status = db.status("s")
    assert status["caught_up_to"] < obstructed_at
    assert status["staleness"] >= SLA and not status["sla_met"]
    breach = sla_history(db)[-1]
    assert breach[0] == "sla_breached" and breach[1] <= obstructed_at + SLA
    assert breach[2] == "staleness passed the sla of 1 s"
    return status, breach


def check_recovery(db, breach):
    cleared_at = now(db)
    wait_for_sla(db, True)
    db.wait_for("s")
    history = sla_history(db)
    kind, at, _ = history[history.index(breach) + 1]
    assert kind == "sla_recovered" and at > breach[1]
    assert db.status("s")["caught_up_to"] > cleared_at


def start_caught_up(db, topic, query=ledger.INSERT, **options):
    ledger.create_tables(db, topic)
    db.start_new_stream("s", query, sla=SLA, **options)
    wait_for_sla(db, True)


def test_idle_and_then_stopped(db, topic):
    # One of the workers has no partition.
    start_caught_up(db, topic, workers=2)
    later = now(db) + SLA
    db.wait_until("SELECT caught_up_to > %s AND sla_met FROM event_ingest.status", [later])

    db.call("stop_stream", "s")
    status, breach = wait_for_breach(db, now(db))
    assert status["caught_up_to"] > later
    assert db.status("s")["staleness"] >= status["staleness"]
    assert db.status("s")["caught_up_to"] == status["caught_up_to"]
    db.call("start_stream", "s")
    check_recovery(db, breach)


def test_stuck_in_a_batch(db, topic):
    db.execute(GATE)
    start_caught_up(db, topic, ledger.INSERT + "; SELECT pass_gate()")
    topic.produce(ledger.numbered(0, 1))
    published_at = now(db)
    db.wait_until(
        "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = %s", db.worker_pids("s")
    )

    status, breach = wait_for_breach(db, published_at)
    assert (status["state"], status["lag"]) == ("running", 1)
    db.execute("UPDATE gate SET open = true")
    check_recovery(db, breach)


def test_retrying_and_then_failed(db, topic):
    start_caught_up(db, topic, on_error="stop")
    db.execute("ALTER TABLE landed RENAME TO away")
    topic.produce([*ledger.numbered(0, 3), "bad"])
    status, breach = wait_for_breach(db, now(db))
    db.wait_until("SELECT state = 'retrying' AND lag = 4 FROM event_ingest.status")

    db.call("stop_stream", "s")
    assert db.status("s")["lag"] == 4
    db.execute("ALTER TABLE away RENAME TO landed")
    db.call("start_stream", "s")
    failed = db.wait_for_state("s", "failed")
    assert (failed["lag"], failed["sla_met"]) == (1, False)
    assert failed["staleness"] > status["staleness"]
    db.call("skip_event", "s")
    db.call("start_stream", "s")
    check_recovery(db, breach)


def test_behind_an_open_kafka_transaction(db, kafka, topic):
    producer = kafka.producer({"transactional.id": topic.name})
    producer.init_transactions(60)
    start_caught_up(db, topic)
    producer.begin_transaction()
    topic.send(producer, ledger.numbered(0, 1))
    topic.produce(ledger.numbered(1, 2))

    status, breach = wait_for_breach(db, now(db))
    assert (status["state"], status["lag"], status["events"]) == ("running", 0, 0)
    reason = db.wait_until("SELECT reason FROM event_ingest.status")
    assert f'a Kafka transaction is open in topic "{topic}", partition 0, at offset 0' in reason
    producer.abort_transaction(60)
    check_recovery(db, breach)
    assert (db.status("s")["reason"], db.column("SELECT n FROM landed")) == (None, [1])


def test_cut_off_from_the_broker(db, own_broker, topic):
    start_caught_up(db, topic)
    own_broker.pause()
    _, breach = wait_for_breach(db, now(db))
    own_broker.resume()
    check_recovery(db, breach)

    own_broker.stop(kill=True)
    wait_for_breach(db, now(db))
    reason = db.wait_for_state("s", "retrying")["reason"]
    assert "no answer from the brokers" in reason
    db.wait_until("SELECT true FROM event_ingest.history WHERE kind = 'error' LIMIT 1")


@pytest.mark.long
def test_far_behind_it_is_still_known_how_far(db, topic):
    db.execute("""
        CREATE TABLE allowed AS SELECT 0 AS below;
        CREATE FUNCTION allow(n bigint) RETURNS boolean LANGUAGE plpgsql AS $$
        BEGIN
            IF n < (SELECT below FROM allowed) THEN RETURN true; END IF;
            RAISE connection_failure;
        END $$
    """)
    ledger.create_tables(db, topic)
    # So short an sla has it ask the broker some 400 times while it is held up.
    db.start_new_stream("s", ledger.INSERT + " WHERE allow(n)", sla="200 ms", max_batch_events=1)
    db.wait_for("s")
    with ledger.live_producer(topic, per_second=100):
        began_at = now(db)
        db.wait_until("SELECT now() > %s + interval '20 s'", [began_at])
    db.execute("ALTER FOREIGN TABLE events ADD at timestamptz OPTIONS (metadata 'timestamp')")
    blocked_at = db.value("SELECT at FROM events WHERE n = 500")

    db.execute("UPDATE allowed SET below = 500")
    nearly = blocked_at - timedelta(seconds=1.5)
    db.wait_until("SELECT caught_up_to > %s FROM event_ingest.status", [nearly], timeout=30)
    assert db.status("s")["caught_up_to"] < blocked_at + timedelta(seconds=1.5)


def test_a_seek_takes_back_what_was_vouched_for(db, topic):
    topic.produce(ledger.numbered(0, 3))
    ledger.start(db, topic)
    db.wait_for("s")
    db.call("stop_stream", "s")
    assert db.status("s")["sla_met"]

    db.call("seek_stream", "s", "earliest")
    status = db.status("s")
    assert (status["caught_up_to"], status["sla_met"], status["lag"]) == (None, False, 3)
    assert sla_history(db) == []


def test_rejections_are_a_breach_that_outlasts_a_crash(db, own_cluster, topic):
    def publish(messages):
        topic.produce(messages)
        db.wait_for("s")
        return db.status("s")

    ledger.start(db, topic)
    assert publish([*ledger.numbered(0, 30), *["bad"] * 10])["sla_met"]
    status = publish(["bad"])
    assert not status["sla_met"] and "most of its last 20 events were rejected" in status["reason"]

    own_cluster.restart("immediate")
    assert not db.status("s")["sla_met"]
    assert not publish(ledger.numbered(30, 39))["sla_met"]
    assert publish(ledger.numbered(39, 40))["sla_met"]
    assert [entry[0] for entry in sla_history(db)] == ["sla_breached", "sla_recovered"]


@pytest.mark.parametrize("event_waited", [False, True])
def test_a_restart_is_a_breach_only_if_an_event_waited(db, own_cluster, topic, event_waited):
    topic.produce(ledger.numbered(0, 1))
    ledger.start(db, topic)
    db.wait_for("s")
    db.cluster.stop()
    db.cluster.configure({"event_ingest.enabled": "off"})
    db.cluster.start()

    # As if it had been idle for a day when the server went down.
    db.execute("UPDATE event_ingest.stream_progress SET caught_up_to = now() - interval '1 day'")
    published_at = now(db) - timedelta(hours=1 if event_waited else 0)
    topic.produce([Message({"n": 1}, timestamp=int(published_at.timestamp() * 1000))])
    db.cluster.configure({"event_ingest.enabled": "on"})
    wait_for_sla(db, True)

    kinds = [entry[0] for entry in sla_history(db)]
    assert kinds == (["sla_breached", "sla_recovered"] if event_waited else [])
