"""`make demo`, on a terminal with its embedded broker and in a pipe with a real one."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from harness.workspace import CHECKOUT, run

pytestmark = [pytest.mark.tooling, pytest.mark.timeout(600)]

DEMO = ["make", "-C", CHECKOUT, "demo"]
WAIT_FOR_MORE = b"""DO $$ BEGIN
    WHILE (SELECT events FROM event_ingest.status) <= 160000 LOOP PERFORM pg_sleep(0.1); COMMIT;
    END LOOP; RAISE NOTICE 'more % arrived', 'events'; END $$;
"""


def test_with_a_real_broker_it_exits_and_leaves_no_topic(kafka):
    output = run(*DEMO, f"BROKERS={kafka.address}")

    assert re.search(r"published +160,000\n.*\n.*\n +missing +0\n +duplicated +0\n", output)
    assert re.search(r"event-ingest-demo-\w+", output)[0] not in kafka.admin.list_topics().topics


def test_on_a_terminal_it_opens_psql_with_events_arriving():
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "dumb", "PSQLRC": os.devnull, "PSQL_HISTORY": os.devnull}
    demo = subprocess.Popen(DEMO, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    screen = b""

    def expect(text):
        nonlocal screen
        with contextlib.suppress(OSError):
            while text not in screen:
                screen += os.read(ours, 4096)
        assert text in screen, screen.decode()

    try:
        expect(b"Every event landed exactly once")
        expect(b"postgres=#")
        os.write(ours, WAIT_FOR_MORE)
        expect(b"more events arrived")
        os.write(ours, b"\\q\n")
        assert demo.wait() == 0
    finally:
        os.close(ours)
