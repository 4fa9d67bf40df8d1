"""The examples in docs/decoding.md give what the page leads one to expect."""

from datetime import datetime, timezone

from harness.markdown import sql_blocks


def test_the_examples(db):
    results = []
    for block in sql_blocks("docs/decoding.md"):
        definitions, _, query = block.rpartition("\n\n")
        db.execute(definitions)
        results.append(db.query(query))
    assert results == [
        [(17, datetime(2027, 1, 1, tzinfo=timezone.utc), "Lyon", 0)],
        [(18, "A-1", 1), (18, "B-2", 3)],
    ]
