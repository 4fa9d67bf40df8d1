"""Messages are UTF-8 whatever the database's encoding is."""

import psycopg
import pytest

from harness.database import Database


@pytest.fixture
def make_db(cluster):
    databases = []

    def make(encoding):
        options = f"ENCODING '{encoding}' LOCALE 'C'"
        databases.append(Database.create(cluster, encoding.lower(), "localhost:9092", options))
        databases[-1].execute("""
            CREATE FOREIGN TABLE t ("größe" text, j jsonb, k text OPTIONS (path '$."é"'),
                                    tags text[], n int, raw text OPTIONS (metadata 'raw'))
            SERVER bus OPTIONS (topic 't')
        """)
        return databases[-1]

    yield make
    for database in databases:
        database.close()


@pytest.mark.parametrize("encoding", ["LATIN1", "EUC_JP", "SQL_ASCII"])
def test_keys_and_text_are_converted(make_db, encoding):
    db = make_db(encoding)
    message = r'{"Größe":"é\u00e9","j":{"ü":["\u00fc"]},"\u00e9":"à","tags":["ö"],"x":"\u20ac"}'
    for raw in (message, message.encode()):
        assert db.query("SELECT * FROM event_ingest.decode(NULL::t, %s)", [raw]) == [
            ("éé", {"ü": ["ü"]}, "à", ["ö"], None, message)
        ]


@pytest.mark.parametrize(
    ("message", "column", "shown"),
    [
        ('{"größe":"€"}', "größe", r'"\xe2\x82\xac"'),
        (r'{"j":["\u20ac"]}', "j", r'["\u20ac"]'),
        ('{"n":"€"}', "n", r'"\xe2\x82\xac"'),
        ('{"n":1,"x":"€"}', "raw", r"\xe2\x82\xac"),
    ],
)
def test_what_the_encoding_lacks_is_rejected(make_db, message, column, shown):
    db = make_db("LATIN1")
    with pytest.raises(psycopg.DataError) as error:
        db.query("SELECT * FROM event_ingest.decode(NULL::t, %s)", [message.encode()])
    assert error.value.diag.column_name == column
    assert shown in error.value.diag.message_detail
