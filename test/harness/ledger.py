"""Numbered events, and the proof that each of them was dealt with once.

An event is `{"n": 7}`. The table `events` reads them, the stream's usual SQL is `INSERT`, and
`check` compares the target and the dead letters with what a client of its own reads from Kafka.
"""

import itertools
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from harness.database import Database
from harness.kafka import Topic

INSERT = "INSERT INTO landed SELECT topic, partition, kafka_offset, n FROM events"

Address = tuple[str, int, int]


def numbered(first: int, end: int) -> list[dict[str, int]]:
    return [{"n": n} for n in range(first, end)]


def create_tables(db: Database, topic: object, option: str = "topic") -> None:
    """The topic table `events` and the target `landed`, which has no key to hide a duplicate."""
    db.execute(f"""
        CREATE FOREIGN TABLE events (
            topic        text   OPTIONS (metadata 'topic'),
            partition    int    OPTIONS (metadata 'partition'),
            kafka_offset bigint OPTIONS (metadata 'offset'),
            n            bigint NOT NULL
        ) SERVER bus OPTIONS ({option} '{topic}');
        CREATE TABLE landed (topic text, partition int, kafka_offset bigint, n bigint)
    """)


def start(db: Database, topic: Topic, stream: str = "s", **options: Any) -> None:
    """Makes the tables, and starts a stream that copies the one to the other."""
    create_tables(db, topic)
    db.start_new_stream(stream, INSERT, **options)


def published(topic: Topic) -> set[Address]:
    """Where the topic has a committed message that is no tombstone."""
    settings = {"group.id": uuid.uuid4().hex, "enable.partition.eof": True}
    quick = {"enable.auto.commit": False, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({**topic.kafka.config, **settings, **quick})
    unfinished = set(range(topic.partitions))
    consumer.assign([TopicPartition(topic.name, p, OFFSET_BEGINNING) for p in unfinished])
    found: set[Address] = set()
    while unfinished:
        message = consumer.poll(60)
        assert message is not None, f"no end of {topic} in partitions {unfinished}"
        error, partition, offset = message.error(), message.partition(), message.offset()
        if error is not None:
            if error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(partition)
        elif message.value() is not None:
            assert partition is not None and offset is not None
            found.add((topic.name, partition, offset))
    consumer.close()
    return found


def check(db: Database, *topics: Topic, stream: str = "s") -> int:
    """Waits for the stream, asserts the guarantee, and returns the number of messages."""
    db.wait_for(stream, "2 min")
    settled = Counter(
        db.query(
            "SELECT topic, partition, kafka_offset FROM landed UNION ALL"
            " SELECT topic, partition, kafka_offset FROM event_ingest.dead_letters"
            " WHERE stream = %s",
            [stream],
        )
    )
    expected = Counter(address for topic in topics for address in published(topic))
    lost, extra = expected - settled, settled - expected
    assert not lost and not extra, f"lost {sorted(lost)[:5]}, extra {sorted(extra)[:5]}"
    return len(expected)


@contextmanager
def live_producer(
    topic: Topic, per_second: int = 2000, event: Callable[[int], Any] = lambda n: {"n": n}
) -> Iterator[None]:
    """Publishes while the block runs. When it has ended, the broker has all of that."""
    done = threading.Event()
    failures: list[BaseException] = []

    def events() -> Iterator[Any]:
        numbers = itertools.count()
        while not done.wait(0.01):
            yield from map(event, itertools.islice(numbers, max(per_second // 100, 1)))

    def publish() -> None:
        try:
            topic.produce(events())
        except BaseException as failure:
            failures.append(failure)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures, failures
