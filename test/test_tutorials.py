"""The tutorials and docs/rollups.md, followed block by block as a reader would."""

import json
import threading
import uuid
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.database import Database
from harness.kafka import Message
from harness.markdown import run_sql, sql_blocks
from harness.workspace import reserve_port


class Reader:
    """Runs a page's blocks in order, with its topic's name and other text swapped."""

    def __init__(self, db, page, topic, topic_in_page, swap=None):
        self.db = db
        self.blocks = sql_blocks(f"docs/{page}.md")
        self.brokers = topic.kafka.address
        self.swap = {f"topic '{topic_in_page}'": f"topic '{topic}'", **(swap or {})}

    def run(self, block, db=None):
        return run_sql(db or self.db, block, self.brokers, self.swap).splitlines()

    def next(self, db=None):
        return self.run(self.blocks.pop(0), db)


def test_rollups(db, topic):
    def sale(time, amount, **more):
        return {"soldAt": f"2020-01-01T{time}:00Z", "shop": "a", "amount": amount, **more}

    page = Reader(db, "rollups", topic, "sales")
    topic.produce(
        [sale("09:10", 1), sale("09:50", 2, refund=True), sale("10:30", 4), sale("11:04", 8)]
    )
    page.next()
    whole = page.next()
    assert len(whole) == 3
    assert whole == page.run(
        db.value("SELECT rollup_query FROM event_ingest.streams") + "ORDER BY 1"
    )
    assert page.next() == ["2020-01-01 09:00:00+00|a|2"]

    # Moves caught_up_to past the first batch, whose rows could otherwise come again.
    db.wait_for("hourly_sales")
    (last_poll,) = page.run(page.blocks.pop(0) + r"\echo :last_poll")
    topic.produce([sale("09:20", 16)])
    db.wait_for("hourly_sales")
    page.swap[":'last_poll'"] = f"'{last_poll}'"
    assert page.next() == ["2020-01-01 09:00:00+00|a|3"]
    page.next()
    assert db.value("SELECT to_regclass('hourly_sales')") is None
    assert not page.blocks


def test_robot_logs(db, make_topic):
    topic = make_topic(2)
    midnight = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)

    def log(minutes, robot, level="Info", message="", job=None):
        return {
            "eventId": str(uuid.uuid4()),
            "timeStamp": (midnight + timedelta(days=-2, minutes=minutes)).isoformat(),
            "level": level,
            "tenantId": robot,
            "robot": {"id": robot, "machine": f"vm-{robot}"},
            "job": {"key": job},
            "message": message,
        }

    def catch_up():
        for stream in ("robot_logs", "logs_per_minute", "jobs"):
            db.wait_for(stream)

    # Robot 1 fails four times around midnight, once with a duplicate; robot 2 fails too slowly.
    failures = [log(minutes, 1, "Error") for minutes in (-4, -1, 2, 5)]
    topic.produce(
        [
            *failures,
            failures[0],
            *(log(3 * number, 2, "Error") for number in range(6)),
            log(0, 1, "Trace"),
            log(30, 3, message="Job finished", job="done"),
            log(10, 3, message="Job started", job="done"),
            log(20, 3, message="Job started", job="stuck"),
            log(3 * 24 * 60 - 1, 3, message="Job started", job="young"),
        ]
    )
    page = Reader(db, "tutorial-robot-logs", topic, "robot-logs", {"'10 s'": "'100 ms'"})
    assert len(page.next()) == 3
    for _ in ("load", "rollup", "jobs"):
        page.next()
    catch_up()
    db.wait_until("SELECT count(*) > 0 FROM alerts")
    assert db.column("SELECT subject FROM alerts") == ["stuck"]

    topic.produce([log(0, 1, "Error"), log(50_000_000, 1)])
    catch_up()
    assert page.next() == ["five failures in ten minutes|1", "job never finished|stuck"]
    assert "plausible_time" in db.value(
        "SELECT error FROM event_ingest.dead_letters WHERE stream = 'robot_logs'"
    )
    assert db.query("SELECT count(*), count(tenant), count(DISTINCT tableoid) FROM robot_logs") == [
        (15, 5, 3)
    ]
    assert db.query("SELECT sum(events), sum(failures) FROM logs_per_minute") == [(17, 12)]

    page.next()
    topic.produce([log(40, 4)])
    catch_up()
    assert db.value("SELECT count(*) FROM robot_logs WHERE machine = 'vm-' || robot_id") == 16
    assert not page.blocks


class Scorer(BaseHTTPRequestHandler):
    def do_POST(self):
        documents = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["documents"]
        self.server.batches.append(len(documents))
        scores = [{"id": d["id"], "score": 0.9 if "love" in d["text"] else 0.1} for d in documents]
        empty = any(not document["text"] for document in documents)
        self.send_response(503 if self.server.overloaded else 400 if empty else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"documents": scores}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service():
    """The text-analytics service, which refuses connections until it is opened."""
    with ThreadingHTTPServer(("127.0.0.1", reserve_port()), Scorer, False) as server:
        server.server_bind()
        server.batches, server.overloaded = [], False
        thread = threading.Thread(target=server.serve_forever, args=[0.05])

        def open_service():
            server.server_activate()
            thread.start()

        server.open = open_service
        yield server
        if thread.is_alive():
            server.shutdown()


def test_sentiment(db, own_cluster, make_cluster, topic, service):
    def post(number, text, revision=1):
        value = {"id": f"p-{number}", "revision": revision, "subject": "coffee", "text": text}
        return Message(value, key=value["id"])

    own_cluster.configure({"wal_level": "logical"})
    own_cluster.restart()
    swap = {
        "localhost:5000": f"127.0.0.1:{service.server_port}",
        "'host=ingest dbname=social'": f"$${db.dsn}$$",
    }
    page = Reader(db, "tutorial-sentiment", topic, "posts", swap)
    topic.produce([post(1, "I hate it"), post(2, "I love it"), post(1, "I love it", 2)])
    page.next()
    page.next()
    db.wait_for_state("posts", "retrying")
    assert page.next()[0].startswith("retrying|0|")
    assert "cannot reach the sentiment service" in db.status("posts")["reason"]

    page.next()
    dashboard = db.connect("dashboard")
    listener = dashboard.connection
    listener.execute(page.blocks.pop(0))
    service.overloaded = True
    service.open()
    db.wait_until("SELECT reason LIKE '%answered 503%' FROM event_ingest.status")
    service.overloaded = False
    db.wait_for("posts")
    assert {n.channel for n in listener.notifies(timeout=60, stop_after=1)} == {"posts"}
    assert dashboard.query("TABLE mood") == [("coffee", 2, Decimal("0.90"))]
    assert db.status("posts")["dead_letters"] == 0

    page.next()
    with Database(make_cluster()) as second:
        page.next(second)
        db.call("stop_stream", "posts")
        topic.produce([post(2, "I hate it", 2), *(post(n, "So-so") for n in range(3, 50))])
        service.batches.clear()
        db.execute("CALL event_ingest.run_stream('posts')")
        assert service.batches == [48]

        topic.produce([post(50, "Fine"), post(51, ""), post(52, "Fine")])
        db.execute("CALL event_ingest.run_stream('posts')")
        assert db.query("SELECT key, error_code FROM event_ingest.dead_letters") == [
            (b"p-51", "22000")
        ]
        second.wait_until("SELECT count(*) = 51 FROM scored_posts")
        documents = "SELECT * FROM scored_posts ORDER BY id"
        assert second.query(documents) == db.query(documents)
        assert (
            second.value("SELECT document -> 'sentiment' FROM scored_posts WHERE id = 'p-2'") == 0.1
        )
    assert not page.blocks


def test_clickstream(db, topic):
    yesterday = datetime.now(timezone.utc) - timedelta(days=1)

    def click(kind, **more):
        at = (yesterday - timedelta(days=7)).isoformat()
        value = {"type": kind, "at": at, "userId": 17, **more}
        return Message(value, timestamp=int(yesterday.timestamp() * 1000))

    topic.produce(
        [
            *(click("view", url=f"/{number}") for number in range(20)),
            click("purchase", sku="pot-1"),
            click("purchase", sku="cup-9", quantity=5),
            click("purchase", sku="pot-1", quantity=0),
            click("scroll"),
        ]
    )
    every_second = "'{" + ", ".join(["1 s"] * 100) + "}'"
    page = Reader(
        db, "tutorial-clickstream", topic, "clicks", {"'{1 min, 10 min, 1 hour}'": every_second}
    )
    page.next()
    page.next()
    assert sorted(line[:5] for line in page.next()) == ["23503", "23514", "23514"]
    assert db.value("SELECT count(*) FROM page_views") == 20

    page.next()
    db.wait_until("SELECT count(*) = 2 FROM purchases")
    repair, completeness = page.blocks.pop(0), page.blocks.pop(0)
    assert page.run(completeness) == ["t|f"]
    page.run(repair)
    assert page.run(completeness) == ["t|t"]
    assert db.column("SELECT quantity FROM purchases ORDER BY 1") == [1, 1, 5]

    page.next()
    assert db.status("clicks")["state"] == "stopped"
    assert [line.split("|")[0] for line in page.next()[:2]] == ["upstream", "broker"]
    assert all(float(ms) > 0 for ms in page.next()[0].split("|"))
    assert not page.blocks
