"""A session in one database of a cluster, with short ways to run SQL."""

from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import dict_row

from harness.cluster import Cluster
from harness.wait import wait_until

Parameters = Sequence[Any] | Mapping[str, Any] | None


class Database:
    """Commits each statement, and connects again after the server has dropped the session.

    Parameters (%s) are quoted by the client, so they also work in DDL and in scripts.
    """

    def __init__(self, cluster: Cluster, name: str = "postgres", user: str = "postgres") -> None:
        self.cluster = cluster
        self.name = name
        self.user = user
        self.notices: list[str] = []
        self._connection: psycopg.Connection[Any] | None = None
        self._others: list[Database] = []

    @classmethod
    def create(
        cls, cluster: Cluster, name: str, brokers: str | None = None, options: str = ""
    ) -> "Database":
        """A new database with the extension and, given `brokers`, the server `bus`."""
        with cls(cluster) as admin:
            admin.execute(f"CREATE DATABASE {_identifier(name)} TEMPLATE template0 {options}")
        self = cls(cluster, name)
        self.execute("CREATE EXTENSION event_ingest")
        if brokers:
            self.execute(
                "CREATE SERVER bus FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers %s)",
                [brokers],
            )
        return self

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def dsn(self) -> str:
        return self.cluster.dsn(self.name, self.user)

    @property
    def connection(self) -> psycopg.Connection[Any]:
        if self._connection is None or self._connection.closed or _hung_up(self._connection):
            self._connection = psycopg.connect(
                self.dsn,
                autocommit=True,
                client_encoding="UTF8",
                cursor_factory=psycopg.ClientCursor,
            )
            self._connection.add_notice_handler(self._keep_notice)
        return self._connection

    def _keep_notice(self, notice: psycopg.errors.Diagnostic) -> None:
        parts = (notice.message_primary, notice.message_detail, notice.message_hint)
        self.notices.append("\n".join(filter(None, parts)))

    def connect(self, user: str | None = None) -> "Database":
        """Another session, perhaps as another role. It is closed with this one."""
        self._others.append(Database(self.cluster, self.name, user or self.user))
        return self._others[-1]

    def close(self) -> None:
        for other in self._others:
            other.close()
        if self._connection is not None:
            self._connection.close()

    def execute(self, statements: str, parameters: Parameters = None) -> int:
        """Runs one statement or several, and returns the first one's row count."""
        return self.connection.execute(statements, parameters).rowcount

    def query(self, query: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def column(self, query: str, parameters: Parameters = None) -> list[Any]:
        return [value for (value,) in self.query(query, parameters)]

    def value(self, query: str, parameters: Parameters = None) -> Any:
        """The only column of the only row, or None if there is no row."""
        values = self.column(query, parameters)
        assert len(values) <= 1, f"{len(values)} rows from {query}"
        return values[0] if values else None

    def row(self, query: str, parameters: Parameters = None) -> dict[str, Any]:
        """The only row, by column name."""
        (row,) = self.connection.cursor(row_factory=dict_row).execute(query, parameters).fetchall()
        return row

    def wait_until(self, query: str, parameters: Parameters = None, timeout: float = 60) -> Any:
        """Returns the query's value once it is true."""
        return wait_until(lambda: self.value(query, parameters), query, timeout=timeout)

    def call(self, function: str, *arguments: Any, **options: Any) -> Any:
        """Calls one of the extension's functions; the options become named arguments."""
        places = ["%s"] * len(arguments) + [f'"{name}" => %s' for name in options]
        query = f"SELECT event_ingest.{function}({', '.join(places)})"
        return self.value(query, [*arguments, *options.values()])

    def start_new_stream(self, stream: str, query: str, **options: Any) -> None:
        self.call("create_stream", stream, query, **options)
        self.call("start_stream", stream)

    def worker_pids(self, stream: str) -> list[int]:
        return self.column(
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
            " AND application_name = 'event_ingest ' || %s ORDER BY pid",
            [stream],
        )

    def differences(self, one: str, other: str) -> list[tuple[Any, ...]]:
        """Some of the rows that the two queries do not give equally often."""
        return self.query(
            f"WITH a AS ({one}), b AS ({other})"
            " (SELECT 'first', * FROM (TABLE a EXCEPT ALL TABLE b) x LIMIT 5) UNION ALL"
            " (SELECT 'second', * FROM (TABLE b EXCEPT ALL TABLE a) x LIMIT 5)"
        )

    def status(self, stream: str) -> dict[str, Any]:
        return self.row("SELECT * FROM event_ingest.status WHERE name = %s", [stream])

    def wait_for(self, stream: str, timeout: str = "1 min") -> None:
        """Returns once the stream has committed all that was published."""
        self.execute("CALL event_ingest.wait_for(%s, %s)", [stream, timeout])

    def wait_for_state(self, stream: str, state: str, timeout: float = 60) -> dict[str, Any]:
        """Returns the stream's status once it is in `state`."""

        def reached() -> dict[str, Any]:
            status = self.status(stream)
            assert status["state"] == state, status
            return status

        return wait_until(reached, f"state {state}", timeout=timeout, ignoring=AssertionError)

    def drop(self) -> None:
        self.close()
        with Database(self.cluster) as admin:
            admin.execute(f"DROP DATABASE IF EXISTS {_identifier(self.name)} WITH (FORCE)")


def _identifier(name: str) -> str:
    return sql.Identifier(name).as_string()


def _hung_up(connection: psycopg.Connection[Any]) -> bool:
    """Whether the server closed an idle session. One lost in a transaction must raise instead."""
    if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
        return False
    try:
        # The first read may only get the server's last words.
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.OperationalError:
        connection.close()
    return connection.closed
