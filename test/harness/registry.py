"""A schema registry on loopback: the part of Confluent's REST API that clients use, and faults."""

import base64
import contextlib
import io
import json
import ssl
import threading
import uuid
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

import fastavro

Reply = tuple[int, Any]


def frame(schema_id: int, datum: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big") + datum


def encode(schema: Any, value: Any) -> bytes:
    """A value in Avro's binary encoding, with no framing."""
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def _not_found(code: int) -> Reply:
    return 404, {"error_code": code, "message": "Not found"}


class Registry:
    """`fault`, if set, is called with each GET's path, and may wait or give another reply."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.credentials: str | None = None  # "user:password"
        self.fault: Callable[[str], Reply | None] | None = None
        self.requests: list[str] = []
        self.schemas: dict[int, dict[str, Any]] = {}
        self._subjects: dict[str, list[int]] = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def start(self) -> "Registry":
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __enter__(self) -> "Registry":
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema: Any, subject: str = "", references: Sequence[str] = ()) -> int:
        """Returns the schema's id. `references` are subjects, meant at their first version."""
        listed = [{"name": name, "subject": name, "version": 1} for name in references]
        return self.add(subject, {"schema": json.dumps(schema), "references": listed})

    def add(self, subject: str, entry: dict[str, Any]) -> int:
        """As `register`, from the body of a request."""
        number = len(self.schemas) + 1
        self.schemas[number] = entry | {"id": number, "guid": str(uuid.uuid4())}
        self._subjects.setdefault(subject, []).append(number)
        return number

    def writer(self, schema: Any) -> Callable[[Any], bytes]:
        """Registers a schema, and returns a function that makes messages of it."""
        number, parsed = self.register(schema), fastavro.parse_schema(schema)
        return lambda value: frame(number, encode(parsed, value))

    def _answer(self, path: str, body: bytes) -> Reply:
        match [unquote(part) for part in path.partition("?")[0].split("/")[1:]]:
            case ["schemas", "ids", number]:
                found = self.schemas.get(int(number))
            case ["schemas", "guids", guid]:
                found = next((s for s in self.schemas.values() if s["guid"] == guid), None)
            case ["subjects", subject, "versions"] if body:
                found = self.schemas[self.add(subject, json.loads(body))]
            case ["subjects", subject, "versions", version]:
                if subject not in self._subjects:
                    return _not_found(40401)
                found = self.schemas[self._subjects[subject][int(version) - 1]]
            case _:
                return _not_found(404)
        return (200, found) if found else _not_found(40403)

    def _reply(self, path: str, authorization: str | None, body: bytes) -> Reply:
        if not body:
            self.requests.append(path)
            if self.fault and (reply := self.fault(path)):
                return reply
        secret = self.credentials and base64.b64encode(self.credentials.encode()).decode()
        if secret and authorization != f"Basic {secret}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        return self._answer(path, body)

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        reply = self._reply

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with contextlib.suppress(ConnectionError):
                    super().handle()

            def answer(self) -> None:
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, content = reply(self.path, self.headers["Authorization"], sent)
                body = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = answer

            def log_message(self, format: str, *arguments: Any) -> None:
                pass

        return Handler
