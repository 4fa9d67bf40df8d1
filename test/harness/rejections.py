"""Short ways to ask what became of the events of `harness.ledger`, and to make them fail."""

from typing import Any

from harness.database import Database
from harness.wait import wait_until


def landed(db: Database) -> list[int]:
    return db.column("SELECT n FROM landed ORDER BY n")


def rejected(db: Database) -> list[int]:
    """The offsets of the dead letters."""
    return db.column("SELECT kafka_offset FROM event_ingest.dead_letters ORDER BY 1")


def on_each_row(db: Database, body: str) -> None:
    """Has `landed` run these PL/pgSQL statements, and no earlier ones, before each new row."""
    db.execute(f"""
        CREATE OR REPLACE FUNCTION each_row() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE OR REPLACE TRIGGER each_row BEFORE INSERT ON landed
            FOR EACH ROW EXECUTE FUNCTION each_row()
    """)


def wait_for_reason(db: Database, *parts: str, stream: str = "s") -> dict[str, Any]:
    """Returns the stream's status once its reason has all these parts."""

    def reached() -> dict[str, Any]:
        status = db.status(stream)
        assert all(part in (status["reason"] or "") for part in parts), status
        return status

    return wait_until(reached, f"a reason with {parts}", ignoring=AssertionError)
