"""Importing a topic, and looking at the table that comes of it."""

from harness.database import Database

_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), attfdwoptions FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum
"""


def import_topic(db: Database, topic: object, options: str = "") -> str:
    """Returns the table's name."""
    statement = f'IMPORT FOREIGN SCHEMA kafka LIMIT TO ("{topic}") FROM SERVER bus INTO public'
    db.execute(f"{statement} {options}")
    return tables(db)[str(topic)]


def tables(db: Database) -> dict[str, str]:
    """The topic tables, by their topics."""
    query = "SELECT substr(ftoptions[1], 7), ftrelid::regclass::text FROM pg_foreign_table"
    return dict(db.query(query))


def columns(db: Database, table: str) -> list[str]:
    """Each column's name, type and options."""
    rows = db.query(_COLUMNS, [table])
    return [" ".join([name, kind, *(options or [])]) for name, kind, options in rows]


def value_types(db: Database, table: str) -> dict[str, str]:
    """The types of the columns that are not metadata."""
    rows = db.query(_COLUMNS, [table])
    return {name: kind for name, kind, options in rows if "metadata=" not in str(options)}


def table_options(db: Database, table: str) -> dict[str, str]:
    """All but the topic."""
    query = "SELECT ftoptions[2:] FROM pg_foreign_table WHERE ftrelid = %s::regclass"
    return dict(option.split("=", 1) for option in db.value(query, [table]))
