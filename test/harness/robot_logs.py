"""The reference workload: seeded logs of software robots, and the job that loads them."""

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

TENANTS = 200
ROBOTS = 10_000
START = datetime(2027, 1, 1)

LEVELS = ["Trace"] + ["Info"] * 6 + ["Warn"] * 2 + ["Error"]

# A third of them need unescaping or hold accents.
TEXTS = [
    "Queue item {} completed successfully after retry",
    "Transaction {} started on the default queue",
    "Execution of step {} ended within its time limit",
    "Asset {} was read from the credential store",
    'Cannot open "C:\\Robots\\invoice_{}.pdf"\n\tat Main.xaml',
    "Pièce n° {} vérifiée et envoyée à Zürich",
]

TABLES = f"""
CREATE TABLE tenants (tenant_id int PRIMARY KEY, name text NOT NULL, plan text NOT NULL);
INSERT INTO tenants
SELECT i, 'Tenant ' || i, (ARRAY['free', 'team', 'enterprise'])[i % 3 + 1]
FROM generate_series(1, {TENANTS}) i;

CREATE TABLE robots (robot_id int PRIMARY KEY, name text NOT NULL);
INSERT INTO robots SELECT i, 'Robot ' || i FROM generate_series(1, {ROBOTS}) i;
ANALYZE tenants, robots;

CREATE TABLE robot_logs (
    event_id uuid, time_stamp timestamptz, level text, tenant_id int, robot_id int, machine text,
    process text, message text, duration_ms float8,
    tenant_name text, tenant_plan text, robot_name text, raw_message text
);
"""

SELECT = """
SELECT e.event_id, e.time_stamp, e.level, e.tenant_id, e.robot_id, e.machine,
       e.process, e.message, e.duration_ms, t.name, t.plan, r.name, e.raw_message
FROM robot_events e LEFT JOIN tenants t USING (tenant_id) LEFT JOIN robots r USING (robot_id)
WHERE e.level <> 'Trace'
"""

INSERT = "INSERT INTO robot_logs" + SELECT


def topic_table(topic: object) -> str:
    """The definition of `robot_events`, over a topic of the server `bus`."""
    return f"""
    CREATE FOREIGN TABLE robot_events (
        event_id    uuid NOT NULL,
        time_stamp  timestamptz,
        level       text NOT NULL,
        tenant_id   int,
        robot_id    int  OPTIONS (path '$.robot.id'),
        machine     text OPTIONS (path '$.robot.machine'),
        process     text OPTIONS (path '$.job.process'),
        message     text,
        duration_ms float8,
        raw_message text OPTIONS (metadata 'raw')
    ) SERVER bus OPTIONS (topic '{topic}', event_time 'time_stamp');
    """


def _uuid(bits: int) -> str:
    x = f"{bits:032x}"
    return f"{x[:8]}-{x[8:12]}-4{x[13:16]}-9{x[17:20]}-{x[20:]}"


def events(count: int, seed: int = 0) -> Iterator[dict[str, Any]]:
    """Events a millisecond apart from START. Each seed gives other event ids."""
    bits = random.Random(seed).getrandbits
    for number in range(count):
        time = START + timedelta(milliseconds=number)
        robot = bits(30) % ROBOTS + 1
        yield {
            "eventId": _uuid(bits(128)),
            "timeStamp": time.isoformat(timespec="milliseconds") + "Z",
            "level": LEVELS[bits(30) % len(LEVELS)],
            "tenantId": bits(30) % TENANTS + 1,
            "robot": {"id": robot, "machine": f"vm-{bits(16)}", "version": "24.10.7"},
            "job": {"key": _uuid(bits(128)), "process": f"Process_{bits(8)}", "attempt": 1},
            "message": TEXTS[bits(30) % len(TEXTS)].format(bits(16)),
            "durationMs": bits(17) / 100,
            "tags": ["eu", "attended"] if bits(1) else ["us", "unattended"],
        }


encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def messages(count: int, seed: int = 0) -> Iterator[bytes]:
    """The same events as compact JSON, about 370 bytes each."""
    return (encode(event).encode() for event in events(count, seed))
