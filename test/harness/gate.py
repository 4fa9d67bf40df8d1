"""Keeping a batch open for as long as a test likes."""

from harness.database import Database

# A batch whose SQL calls pass(true) waits there until the gate is opened.
GATE = """
CREATE TABLE gate ();
CREATE FUNCTION pass(hold boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    WHILE hold AND NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP;
    RETURN true;
END $$;
"""


def wait_until_held(db: Database) -> None:
    db.wait_until(
        "SELECT count(*) > 0 FROM pg_stat_activity"
        " WHERE datname = current_database() AND wait_event = 'PgSleep'"
    )


def open_gate(db: Database) -> None:
    db.execute("INSERT INTO gate DEFAULT VALUES")
