"""The same delay as in latency.py, for Spark's fastest trigger: real-time mode."""

import itertools
import sys
import time
import uuid
from collections.abc import Callable

from bench import latency, spark
from bench.stage import Stage
from harness import robot_logs
from harness.database import Database

WARM_UP_SECONDS = 60
SECONDS_TO_CATCH_UP = 120

TABLES = f"""{robot_logs.TABLES}
ALTER TABLE robot_logs ADD published timestamptz;
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_notify('committed', pg_current_xact_id()::xid::text);
    RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER INSERT ON robot_logs EXECUTE FUNCTION announce();
"""


def _rows_wanted(events: int) -> int:
    kept = (event["level"] != "Trace" for event in robot_logs.events(latency.DISTINCT_MESSAGES))
    return sum(itertools.islice(itertools.cycle(kept), events))


def _run(
    stage: Stage, db: Database, job: Callable[..., None], rate: int, seconds: int
) -> dict[str, list[float]]:
    events = rate * seconds
    wanted = _rows_wanted(events)
    topic = stage.kafka.create_topic(f"latency-{uuid.uuid4().hex}", latency.PARTITIONS)
    job("follow", topic, "earliest")
    db.execute("TRUNCATE robot_logs; CHECKPOINT")
    deadline = time.monotonic() + seconds + SECONDS_TO_CATCH_UP

    def done() -> bool:
        written = db.value("SELECT count(*) FROM robot_logs")
        if written != wanted and time.monotonic() > deadline:
            raise RuntimeError(f"spark wrote {written} rows, not {wanted}")
        return bool(written == wanted)

    theirs, bare = latency.watch_flow(stage, db, topic, rate, events, done)
    return {"spark": theirs, "bare consumer": bare}


def measure(stage: Stage, seconds: int, repeats: int) -> list[list[str]]:
    """Rows of medians under latency.HEADINGS."""
    rows = []
    # Real-time mode keeps a task running for each partition.
    with stage.database(TABLES) as db, spark.job(stage, db, slots=latency.PARTITIONS) as job:
        _run(stage, db, job, max(latency.RATES), WARM_UP_SECONDS)
        for rate in latency.RATES:
            label = f"{rate:,}, real-time"
            print(f"latency: {label}", file=sys.stderr)
            runs = [_run(stage, db, job, rate, seconds) for _ in range(repeats)]
            rows += latency.medians(label, runs)
    return rows
