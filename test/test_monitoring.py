"""docs/monitoring.md, and the files of tools/monitoring/ under the real exporter and Prometheus."""

import json
import re

from harness import ledger, robot_logs
from harness.database import Database
from harness.markdown import run_sql, sql_blocks
from harness.prometheus import MONITORING, monitoring, program
from harness.wait import wait_until
from harness.workspace import CHECKOUT, run

PAGE = "docs/monitoring.md"


def test_the_examples(db, topic):
    topic.produce(robot_logs.messages(10))
    db.execute(robot_logs.TABLES + robot_logs.topic_table(topic))
    db.start_new_stream("robot_logs", robot_logs.INSERT)
    db.wait_for("robot_logs")

    status, complete, latency, slowest, history, _, workers, _ = (
        run_sql(db, block, "") for block in sql_blocks(PAGE)
    )
    assert re.fullmatch(r"robot_logs\|running\|0\|00:00:[\d.]+\|t\|", status)
    assert complete == "t"
    assert [line.split("|")[1] for line in latency.splitlines()] == ["10"] * 7
    assert slowest
    assert [line.split("|")[1] for line in history.splitlines()] == [
        "created",
        "started",
        "running",
    ]
    assert "|event_ingest robot_logs|" in workers


def test_the_rules_fire_when_they_should():
    run(program("promtool"), "check", "rules", "--lint-fatal", MONITORING / "alerts.yml")
    run(program("promtool"), "test", "rules", CHECKOUT / "test" / "alerts_test.yml")


def test_prometheus_can_answer_the_rules_and_the_dashboard(db, kafka, topic, workspace):
    db.execute(sql_blocks(PAGE)[-1])
    other = Database.create(db.cluster, "other", kafka.address)
    dsn = db.cluster.dsn(db.name, "prometheus")
    with other, monitoring(workspace, dsn, other.name) as (exporter, prometheus):

        def answer(expression):
            return prometheus.api("query", query=expression)["result"]

        topic.produce([*ledger.numbered(0, 9), "bad"])
        ledger.start(db, topic, "dirty")
        db.start_new_stream("broken", ledger.INSERT, on_error="stop")
        db.wait_for("dirty")
        db.wait_for_state("broken", "failed")
        ledger.create_tables(other, "missing")
        other.start_new_stream("lost", ledger.INSERT)
        other.wait_for_state("lost", "retrying")

        page = exporter.get("/metrics")
        assert "\npg_exporter_last_scrape_error 0\n" in page
        ours = "".join(line for line in page.splitlines(True) if " event_ingest_" in f" {line}")
        run(program("promtool"), "check", "metrics", input=ours)
        samples = re.findall(r'^event_ingest_(stream_\w+){.*stream="dirty"} (.*)', ours, re.M)
        values = {name: float(value) for name, value in samples}
        assert 0 <= values.pop("stream_staleness_seconds") < 300
        assert values == {
            "stream_lag_events": 0,
            "stream_sla_seconds": 300,
            "stream_sla_met": 1,
            "stream_events_total": 10,
            "stream_rows_written_total": 9,
            "stream_dead_letters": 1,
        }

        expected = {
            ("EventIngestDeadLetters", db.name, "dirty"),
            ("EventIngestFailed", db.name, "broken"),
            ("EventIngestBehind", db.name, "broken"),
            ("EventIngestRetrying", "other", "lost"),
            ("EventIngestBehind", "other", "lost"),
        }

        def alerts():
            labels = [alert["labels"] for alert in prometheus.api("alerts")["alerts"]]
            return {(a["alertname"], a.get("database"), a.get("stream")) for a in labels}

        wait_until(lambda: alerts() == expected, "the alerts")

        dashboard = json.loads((MONITORING / "dashboard.json").read_text())
        for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
            expression = as_grafana_would(target["expr"])
            series = wait_until(lambda e=expression: answer(e), expression)
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(series[0]["metric"])
        for variable in dashboard["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            assert label in answer(as_grafana_would(selector))[0]["metric"]


def as_grafana_would(expression):
    return re.sub(r"\$(database|stream)", ".*", expression).replace("$__rate_interval", "1m")
