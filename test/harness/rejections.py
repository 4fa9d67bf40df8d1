"""Making the events of `harness.ledger` fail, and asking which of them did."""

from harness.database import Database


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
