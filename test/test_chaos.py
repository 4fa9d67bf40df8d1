"""The guarantee, under every kill mixed with bad events, replays, seeks and changes of definition.

The seed fixes the faults and their order, though not what each finds the stream doing. Set
CHAOS_SEED for another run.
"""

import contextlib
import os
import random
import signal

import pytest

from harness import ledger
from harness.wait import wait_until

SEED = int(os.environ.get("CHAOS_SEED", "1"))
PARTITIONS = 4

# A number below -1 refers to a row of `known` that comes late.
TABLES = """
    ALTER TABLE landed ADD CHECK (n <> -1);
    CREATE TABLE known (n bigint PRIMARY KEY);
    CREATE TABLE twin (
        LIKE landed,
        late bigint GENERATED ALWAYS AS (CASE WHEN n < -1 THEN -n END) STORED
            REFERENCES known DEFERRABLE INITIALLY DEFERRED
    );
    CREATE PROCEDURE load() LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO twin TABLE events; INSERT INTO landed TABLE events; END $$
"""
# The sleeps put many kills between a batch's rows and its commit.
QUERIES = [
    f"{ledger.INSERT}; INSERT INTO twin TABLE events; SELECT pg_sleep(0.003)",
    "WITH t AS (INSERT INTO twin TABLE events) INSERT INTO landed TABLE events",
    "CALL load(); SELECT pg_sleep(0.003)",
]


def event(number):
    unusual = {10: b'{"n": ', 50: {"n": -1}, 90: {"n": -number}, 130: None, 131: {"n": "x"}}
    return unusual.get(number % 151, {"n": number + 1})


class Chaos:
    def __init__(self, db, broker, topic):
        self.db, self.cluster, self.broker, self.topic = db, db.cluster, broker, topic
        self.choose = random.Random(SEED)
        # Where each partition has been sought forward from, and must be read again from.
        self.gaps = {}

    def some_worker(self):
        pids = wait_until(lambda: self.db.worker_pids("s"), "a worker")
        return pids[int(self.choose.random() * len(pids))]

    def signal_worker(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.some_worker(), number)

    def terminate_worker(self):
        self.signal_worker(signal.SIGTERM)

    def cancel_worker(self):
        self.signal_worker(signal.SIGINT)

    def kill_worker(self):
        self.cluster.crash(self.some_worker())

    def kill_checkpointer(self):
        self.cluster.crash()

    def restart_server(self):
        self.cluster.restart("fast")

    def abort_server(self):
        self.cluster.restart("immediate")

    def kill_broker(self):
        self.broker.restart(kill=True)

    def stop_and_start(self):
        self.db.call("stop_stream", "s")
        self.db.call("start_stream", "s")

    def redefine(self):
        with self.db.connection.transaction(force_rollback=self.choose.random() < 0.25):
            self.db.call(
                "alter_stream",
                "s",
                query=self.choose.choice(QUERIES),
                workers=self.choose.randint(1, 3),
                max_batch_events=self.choose.choice([40, 1000, 50_000]),
                retry_after=self.choose.choice(["{}", "{0 s}", "{100 ms, 1 s}"]),
            )

    def alter_topic_table(self):
        self.db.execute("ALTER FOREIGN TABLE events ALTER n SET STATISTICS 10")

    def skip_an_event(self):
        self.db.call("alter_stream", "s", on_error="stop")
        self.db.wait_for_state("s", "failed")
        self.db.call("skip_event", "s")
        self.db.call("alter_stream", "s", on_error="dead_letter")
        self.db.call("start_stream", "s")

    def replay(self):
        self.db.execute("""
            INSERT INTO known SELECT -(convert_from(value, 'UTF8')::json ->> 'n')::bigint
            FROM event_ingest.dead_letters WHERE error_code = '23503' ON CONFLICT DO NOTHING
        """)
        self.db.call("replay_dead_letters", "s")

    def edit(self):
        self.replay()
        self.db.execute("""
            UPDATE event_ingest.dead_letters SET value = '{"n": 0}' WHERE id % 2 = 0
        """)

    def settle_by_hand(self):
        """Races the worker for the dead letters."""
        self.replay()
        self.db.execute("""
            WITH gone AS (DELETE FROM event_ingest.dead_letters WHERE id % 3 = 0
                          RETURNING topic, partition, kafka_offset, 0),
                 copied AS (INSERT INTO twin TABLE gone)
            INSERT INTO landed TABLE gone
        """)

    def position(self, partition):
        query = "SELECT next_offset FROM event_ingest.partitions WHERE partition = %s"
        return self.db.value(query, [partition])

    def read_again(self, partition, offset):
        with self.db.connection.transaction():
            self.db.call("seek_stream", "s", str(offset), partition=partition)
            for table in ("landed", "twin"):
                undo = f"DELETE FROM {table} WHERE partition = %s AND kafka_offset >= %s"
                self.db.execute(undo, [partition, offset])

    def seek_back(self):
        self.replay()
        partition = self.choose.randrange(PARTITIONS)
        offset = max(self.position(partition) - self.choose.randrange(300), 0)
        self.read_again(partition, min(offset, self.gaps.pop(partition, offset)))

    def seek_forward(self):
        partition = self.choose.randrange(PARTITIONS)
        self.gaps.setdefault(partition, self.position(partition))
        self.db.call("seek_stream", "s", "latest", partition=partition)

    def faults(self, count):
        """Each kind comes once before any comes again, but for the broker's slow restart."""
        kinds = [self.terminate_worker, self.cancel_worker, self.kill_worker]
        kinds += [self.kill_checkpointer, self.restart_server, self.abort_server]
        kinds += [self.stop_and_start, self.redefine, self.alter_topic_table, self.skip_an_event]
        kinds += [self.replay, self.edit, self.settle_by_hand, self.seek_back, self.seek_forward]
        faults = []
        while len(faults) < count:
            faults += self.choose.sample(kinds, len(kinds))
        for at in range(20, count, 100):
            faults[at] = self.kill_broker
        return faults[:count]

    def await_progress(self):
        before = self.db.status("s")["events"]

        def moved():
            status = self.db.status("s")
            if status["state"] == "failed":
                # Kills in a row may all find the same replay, which is then taken for the cause.
                assert "crashed 3 times" in status["reason"]
                self.db.call("start_stream", "s")
            return status["events"] > before + 30

        wait_until(moved, "progress", timeout=120)

    def check_no_good_event_is_rejected(self):
        good = r"""SELECT kafka_offset, error FROM event_ingest.dead_letters
                   WHERE encode(value, 'escape') ~ '"n": [1-9]'"""
        assert self.db.query(good) == []


@pytest.mark.parametrize(
    "count", [30, pytest.param(500, marks=[pytest.mark.long, pytest.mark.timeout(3600)])]
)
def test_every_event_is_dealt_with_once(db, own_cluster, own_broker, make_topic, count):
    topic = make_topic(PARTITIONS)
    ledger.create_tables(db, topic)
    db.execute(TABLES)
    db.start_new_stream("s", QUERIES[0], trigger_interval="10 ms", workers=2)
    chaos = Chaos(db, own_broker, topic)

    with ledger.live_producer(topic, 400, event):
        chaos.await_progress()
        for number, fault in enumerate(chaos.faults(count)):
            print(number, fault.__name__)
            if chaos.choose.random() < 0.3:
                chaos.replay()
            fault()
            chaos.await_progress()
            chaos.check_no_good_event_is_rejected()

    for partition, offset in chaos.gaps.items():
        chaos.read_again(partition, offset)
    assert ledger.check(db, topic) > 10 * count
    chaos.replay()
    ledger.check(db, topic)
    chaos.check_no_good_event_is_rejected()
    assert (
        db.differences("TABLE landed", "SELECT topic, partition, kafka_offset, n FROM twin") == []
    )
    assert db.value("SELECT count(*) FROM landed WHERE n < -1") > 0
    left = db.column("SELECT DISTINCT error_code FROM event_ingest.dead_letters")
    assert "23514" in left and "23503" not in left
