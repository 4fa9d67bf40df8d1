"""Running the SQL examples of the documentation, as a reader would paste them into psql."""

import re
from collections.abc import Mapping

from harness.database import Database
from harness.workspace import CHECKOUT


def sql_blocks(page: str) -> list[str]:
    """The ```sql blocks of a page, such as "docs/streams.md", in order."""
    blocks = re.findall(r"^ *```sql\n(.*?)^ *```$", (CHECKOUT / page).read_text(), re.M | re.S)
    assert blocks, f"{page} has no SQL"
    return blocks


def run_sql(db: Database, block: str, brokers: str, swap: Mapping[str, str] | None = None) -> str:
    """Runs a block in psql with `brokers` for localhost:9092, and returns what psql prints.

    `swap` replaces other text, such as a topic's name.
    """
    for old, new in {"localhost:9092": brokers, **(swap or {})}.items():
        block = block.replace(old, new)
    return db.cluster.psql(block, db.name)


def run_page(db: Database, page: str, brokers: str, swap: Mapping[str, str] | None = None) -> str:
    """Runs all of a page's blocks in one session."""
    return run_sql(db, "\n".join(sql_blocks(page)), brokers, swap)
