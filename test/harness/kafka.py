"""A client's view of a broker: topics to make, fill and inspect."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewPartitions, NewTopic

from harness.broker import java
from harness.wait import wait_until
from harness.workspace import run


@dataclass
class Message:
    """A value with more said about it. Bytes and text are sent as they are, None as null, and
    anything else as JSON. The timestamp is in milliseconds."""

    value: Any
    key: Any = None
    partition: int | None = None
    timestamp: int | None = None
    headers: Any = None


def _encode(value: Any) -> bytes | str | None:
    return value if value is None or isinstance(value, bytes | str) else json.dumps(value)


class Kafka:
    def __init__(self, address: str) -> None:
        self.address = address
        self.config: dict[str, Any] = {
            "bootstrap.servers": address,
            "reconnect.backoff.max.ms": 200,
            "socket.nagle.disable": True,
            "enable.sparse.connections": False,
            "log_level": 0,
        }

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.config)

    def producer(self, config: Mapping[str, Any] | None = None) -> Producer:
        """A producer that neither repeats nor reorders messages when the broker restarts."""
        defaults = {"enable.idempotence": True, "message.max.bytes": 100_000_000, "linger.ms": 2}
        return Producer({**self.config, **defaults, **(config or {})})

    def create_topic(
        self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None
    ) -> "Topic":
        new = NewTopic(name, partitions, config=dict(config or {}))
        self.admin.create_topics([new])[name].result()
        topic = Topic(self, name, partitions)
        topic.wait_ready()
        return topic

    def tool(self, main_class: str, *arguments: str) -> str:
        """Runs one of Kafka's own tools, such as "consumer.group.ConsumerGroupCommand"."""
        command = java(f"org.apache.kafka.tools.{main_class}")
        return run(*command, "--bootstrap-server", self.address, *arguments)


@dataclass
class Topic:
    """Formats as its name."""

    kafka: Kafka
    name: str
    partitions: int

    def __str__(self) -> str:
        return self.name

    def produce(self, messages: Iterable[Any], config: Mapping[str, Any] | None = None) -> None:
        """Publishes values or `Message`s, and returns once the broker has them all.

        Those without a key or a partition go round the partitions in turn, from 0.
        """
        producer = self.kafka.producer({"delivery.report.only.error": True, **(config or {})})
        # Otherwise librdkafka leaves the first messages waiting for its once-a-second timers.
        producer.list_topics(self.name, timeout=60)
        self.send(producer, messages)

    def send(self, producer: Producer, messages: Iterable[Any]) -> None:
        """As `produce`, through the caller's producer, which may be in a transaction."""
        errors: list[KafkaError] = []

        def delivered(error: KafkaError | None, _: object) -> None:
            if error:
                errors.append(error)

        for number, item in enumerate(messages):
            message = item if isinstance(item, Message) else Message(item)
            partition = message.partition
            if partition is None:
                partition = number % self.partitions if message.key is None else -1
            while True:
                try:
                    producer.produce(
                        self.name,
                        _encode(message.value),
                        _encode(message.key),
                        partition,
                        on_delivery=delivered,
                        timestamp=message.timestamp or 0,
                        headers=message.headers,
                    )
                    break
                except BufferError:
                    producer.poll(0.01)
        unsent = producer.flush(120)
        assert not unsent and not errors, f"{unsent} messages unsent, errors: {errors[:3]}"

    def transactional_producer(self) -> Producer:
        producer = self.kafka.producer({"transactional.id": self.name})
        producer.list_topics(self.name, timeout=60)
        producer.init_transactions()
        return producer

    def transact(self, producer: Producer, messages: list[Any], *, commit: bool = True) -> None:
        """Publishes in a transaction, and returns once the log has the marker that ends it."""
        before = sum(self.end_offsets())
        producer.begin_transaction()
        self.send(producer, messages)
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()
        wait_until(lambda: sum(self.end_offsets()) > before + len(messages), "the marker")

    def end_offsets(self) -> list[int]:
        """Each partition's high watermark."""
        # Refreshes the client's idea of the partitions and their leaders.
        self.kafka.admin.list_topics(self.name, timeout=10)
        asked = {TopicPartition(self.name, p): OffsetSpec.latest() for p in range(self.partitions)}
        answers = self.kafka.admin.list_offsets(asked, request_timeout=10)
        return [answers[partition].result().offset for partition in asked]

    def wait_ready(self) -> None:
        wait_until(self.end_offsets, f"the leaders of {self}", ignoring=KafkaException)

    def grow(self, partitions: int) -> None:
        """Adds partitions, up to this many in all."""
        new = NewPartitions(self.name, partitions)
        self.kafka.admin.create_partitions([new])[self.name].result()
        self.partitions = partitions
        self.wait_ready()

    def delete_before(self, offset: int, partition: int = 0) -> None:
        """Moves a partition's start, as retention does."""
        first = TopicPartition(self.name, partition, offset)
        for answer in self.kafka.admin.delete_records([first]).values():
            answer.result()

    def delete(self) -> None:
        admin = self.kafka.admin
        admin.delete_topics([self.name])[self.name].result()
        wait_until(lambda: self.name not in admin.list_topics(timeout=10).topics, "the deletion")

    def recreate(self) -> "Topic":
        self.delete()
        return self.kafka.create_topic(self.name, self.partitions)
