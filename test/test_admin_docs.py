"""The examples in docs/security.md and docs/operations.md do what the pages say."""

import re

import psycopg
import pytest

from harness import ledger
from harness.database import Database
from harness.markdown import run_sql, sql_blocks
from harness.workspace import CHECKOUT, run


def test_security(db, kafka, topic):
    set_up, halt, close_watermark = sql_blocks("docs/security.md")
    db.execute("DROP SERVER bus; CREATE ROLE reader LOGIN")
    topic.produce([{"order_id": 1, "total": 5}])
    run_sql(db, set_up, kafka.address, {"shop-orders": topic.name})
    db.wait_for("orders")
    assert db.query("TABLE shop.orders") == [(1, 5)]

    db.execute(halt)
    assert "permission denied" in db.wait_for_state("orders", "retrying")["reason"]

    reader = db.connect("reader")
    assert reader.call("watermark", "orders") is not None
    db.execute(close_watermark)
    assert db.connect("loader").call("watermark", "orders") is not None
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.call("watermark", "orders")


def test_operations(make_cluster, kafka, topic):
    install, count_processes, start_all, remove = sql_blocks("docs/operations.md")
    page = (CHECKOUT / "docs/operations.md").read_text()
    preload, quiet = (
        dict(re.findall(r"(\S+) = '?(\w+)", block))
        for block in re.findall(r"```ini\n(.*?)```", page, re.S)
    )
    cluster = make_cluster(preload | quiet)
    with Database(cluster) as db:
        db.execute(install)
        db.execute(
            "CREATE SERVER bus FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers %s)",
            [kafka.address],
        )
        ledger.create_tables(db, topic)
        db.call("create_stream", "s", ledger.INSERT)
        db.execute(start_all)
        assert "event_ingest.enabled is off" in db.status("s")["reason"]

        db.execute("CREATE ROLE app LOGIN; GRANT SELECT ON landed TO app")
        dump = (cluster.installation.bindir / "pg_dump", cluster.dsn(user="app"))
        with pytest.raises(RuntimeError, match=r"permission denied|lack SELECT privilege"):
            run(*dump)
        option = re.search(r"`(--exclude-table-data=\S+)`", page)[1].replace("'", "")
        assert "COPY public.landed" in run(*dump, option)

        cluster.configure({"event_ingest.enabled": "on"})
        db.wait_for_state("s", "running")
        topic.produce(ledger.numbered(0, 10))
        ledger.check(db, topic)
        assert ("event_ingest worker", 1, "16") in db.query(count_processes)

        db.execute(remove)
        assert db.value("SELECT count(*) FROM landed") == 10
