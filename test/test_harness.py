"""The harness notices what it is there to notice, and its faults are real ones."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from harness.database import Database
from harness.kafka import Message
from harness.wait import wait_until


def test_an_unexpected_crash_fails_the_log_check(own_cluster, db):
    os.kill(db.value("SELECT pg_backend_pid()"), signal.SIGKILL)
    wait_until(lambda: "reinitializing" in own_cluster.log())
    with pytest.raises(AssertionError, match="terminated by signal 9"):
        own_cluster.check_log()


def test_a_crash_and_an_immediate_restart_run_recovery(own_cluster, db):
    db.execute("CREATE UNLOGGED TABLE lost (n int)")
    for fault in (own_cluster.crash, lambda: own_cluster.restart("immediate")):
        db.execute("INSERT INTO lost VALUES (1)")
        fault()
        assert db.value("SELECT count(*) FROM lost") == 0


def test_a_standby_follows_until_promoted(cluster, db, make_cluster):
    standby = make_cluster(backup_of=cluster, standby=True)
    db.execute("CREATE TABLE later ()")
    with Database(standby, db.name) as copy:
        copy.wait_until("SELECT to_regclass('later')")
        standby.promote()
        assert copy.value("SELECT pg_is_in_recovery()") is False


def test_messages_go_to_the_partitions_in_turn(make_topic):
    topic = make_topic(partitions=2)
    topic.produce([{"n": 1}, "text", None, Message(b"bytes", partition=0)])
    topic.grow(3)
    assert topic.end_offsets() == [3, 1, 0]


def test_a_killed_run_leaves_no_server_behind():
    script = """if True:
        import os, signal
        from harness.cluster import Cluster
        from harness.installation import Installation, own_pg_config
        from harness.workspace import workspace
        with workspace() as directory:
            installation = Installation.copy(directory, own_pg_config())
            cluster = Cluster(installation, {"shared_preload_libraries": ""}).start()
            print(cluster.pid, directory, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
    """
    env = os.environ | {"SANITIZE": ""}
    pid, directory = subprocess.run(
        [sys.executable, "-c", script], env=env, stdout=subprocess.PIPE
    ).stdout.split()
    wait_until(lambda: not psutil.pid_exists(int(pid)) and not os.path.exists(directory))
