"""Servers that share a topic by `shard`, set up by the SQL of docs/scaling.md."""

from collections import Counter

from harness import ledger
from harness.database import Database
from harness.markdown import run_sql, sql_blocks
from harness.wait import wait_until


def test_each_event_lands_on_one_server_through_kills_and_added_partitions(db, make_cluster, topic):
    on_each_node, on_the_reader = sql_blocks("docs/scaling.md")
    brokers = topic.kafka.address
    nodes = [Database.create(make_cluster(), "app") for _ in range(2)]
    addresses = {}
    for number, node in enumerate(nodes):
        swap = {"topic 'clicks'": f"topic '{topic}'", "0/2": f"{number}/2"}
        run_sql(node, on_each_node, brokers, swap)
        example = f"host 'db{number}.example.com', port '5432'"
        addresses[example] = f"host '{node.cluster.directory}', port '{node.cluster.port}'"
    assert all(example in on_the_reader for example in addresses)

    # The topic has one partition so far, and a shard with none is not in trouble.
    nodes[1].wait_for("clicks")
    assert nodes[1].status("clicks")["sla_met"]

    def in_full_flow(node):
        before = node.status("clicks")["events"]
        node.wait_until("SELECT events > %s FROM event_ingest.status", [before])
        return node

    def flow():
        # A producer of its own for each number of partitions, so that all of them get events.
        return ledger.live_producer(topic, event=lambda n: {"userId": n, "page": "/"})

    topic.grow(3)
    with flow():
        for node in nodes:
            pids = wait_until(lambda node=node: in_full_flow(node).worker_pids("clicks"))
            node.cluster.crash(pids[0])

    # One server is away while partitions are added and filled, and the other carries on.
    nodes[0].cluster.stop("immediate")
    topic.grow(8)
    topic.produce([{"userId": n} for n in range(80)] + ["not JSON"] * 8)
    with flow():
        in_full_flow(nodes[1]).cluster.restart("immediate")
        in_full_flow(nodes[1])
        nodes[0].cluster.start()
        in_full_flow(nodes[0])

    settled = Counter()
    for number, node in enumerate(nodes):
        node.wait_for("clicks")
        partitions = node.column("SELECT partition FROM event_ingest.partitions")
        assert partitions == list(range(number, 8, 2))
        dead = node.query("SELECT partition, kafka_offset FROM event_ingest.dead_letters")
        assert sorted(partition for partition, _ in dead) == partitions
        settled.update(dead)

    counted = run_sql(db, on_the_reader, brokers, addresses | {"'reader'": "'postgres'"})
    landed = db.query("SELECT kafka_partition, kafka_offset FROM clicks")
    settled.update(landed)
    assert settled == Counter(address[1:] for address in ledger.published(topic))
    assert int(counted) == len(landed) == sum(n.status("clicks")["rows_written"] for n in nodes)


def test_a_shard_is_split_by_seeking_new_streams_to_its_offsets(db, make_topic):
    topic = make_topic(8)
    topic.produce(ledger.numbered(0, 80))
    ledger.create_tables(db, topic)
    for stream, shard in {"even": "0/2", "odd": "1/2"}.items():
        db.start_new_stream(stream, ledger.INSERT, shard=shard)
        db.wait_for(stream)

    db.call("stop_stream", "even")
    topic.produce(ledger.numbered(80, 160))
    for remainder in (0, 2):
        db.call("create_stream", f"quarter{remainder}", ledger.INSERT, shard=f"{remainder}/4")
    offsets = "SELECT partition, next_offset::text FROM event_ingest.partitions WHERE stream = %s"
    for partition, offset in db.query(offsets, ["even"]):
        db.call("seek_stream", f"quarter{partition % 4}", offset, partition=partition)
    for stream in ("quarter0", "quarter2"):
        db.call("start_stream", stream)
        db.wait_for(stream)

    assert ledger.check(db, topic, stream="odd") == 160
