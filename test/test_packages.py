"""Each way of getting the extension installs outside the checkout and runs the README's example."""

import json
import shutil

import pytest

from harness import robot_logs
from harness.database import Database
from harness.installation import Installation, own_pg_config
from harness.markdown import run_sql, sql_blocks
from harness.workspace import CHECKOUT, run

pytestmark = [pytest.mark.tooling, pytest.mark.timeout(600)]

# What the example takes for granted.
READERS_TABLES = """
CREATE TABLE tenants AS SELECT i AS tenant_id, 'Tenant ' || i name FROM generate_series(1, 200) i;
CREATE TABLE robot_logs (event_id uuid, time_stamp timestamptz, level text, tenant text, raw text);
"""


def built(target, pattern):
    for old in CHECKOUT.glob(pattern):
        old.unlink()
    run("make", "-C", CHECKOUT, target)
    (path,) = CHECKOUT.glob(pattern)
    return path


def from_deb(installation, scratch):
    package = built("deb", "build/*.deb")
    assert "librdkafka1" in run("dpkg-deb", "--field", package, "Depends")
    run("apt-get", "install", "--simulate", package)
    run("dpkg-deb", "--extract", package, installation.root)


def from_pgxn_archive(installation, scratch):
    shutil.unpack_archive(built("dist", "build/*.zip"), scratch)
    (source,) = scratch.iterdir()
    meta = json.loads((source / "META.json").read_text())
    assert source.name == f"{meta['name']}-{meta['version']}"
    provided = meta["provides"]["event_ingest"]
    assert f"default_version = '{provided['version']}'" in (source / provided["file"]).read_text()
    installation.make(source, "install")


def from_git_url(installation, scratch):
    run("git", "clone", CHECKOUT.as_uri(), scratch)
    installation.make(scratch)
    installation.make(scratch, "install")


@pytest.mark.parametrize("install", [from_deb, from_pgxn_archive, from_git_url])
def test_the_readme_example_runs(install, workspace, tmp_path, make_cluster, kafka, make_topic):
    installation = Installation.copy(workspace / install.__name__, own_pg_config())
    install(installation, tmp_path)
    topic = make_topic(partitions=2)
    topic.produce(robot_logs.messages(1000))

    with Database(make_cluster(installation=installation)) as db:
        db.execute(READERS_TABLES)
        run_sql(db, sql_blocks("README.md")[0], kafka.address, {"robot-logs": topic.name})
        db.wait_for("robot_logs")
        rows = db.query("SELECT event_id::text, tenant FROM robot_logs")

    events = [event for event in robot_logs.events(1000) if event["level"] != "Trace"]
    assert sorted(rows) == sorted((e["eventId"], f"Tenant {e['tenantId']}") for e in events)
