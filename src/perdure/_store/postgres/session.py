"""PostgreSQL's SQL, and running it in as few round trips as the work allows."""

from __future__ import annotations

import re
import select
import zlib
from collections.abc import Callable
from typing import Any, Literal

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from pydantic_core import to_json

from perdure._store.database import Session, Topic
from perdure._store.queries import Dialect, sources

SILENCE = 15.0  # seconds without a byte after which a connection counts as dead


class PostgresDialect(Dialect):
    store = "postgres"

    def __init__(self, schema: str) -> None:
        self.schema, self.prefix = schema, f'"{schema}".'
        self.words = {
            "now": "(date_part('epoch', statement_timestamp()) * 1000000)::bigint",
            "among": "= any(array(",
            "end": "))",
            "lock": "for no key update of {}",
            "try_lock": "for no key update of {} skip locked",
            "via": "",
            "name": 'text collate "C"',
            "serial": "bigint generated always as identity primary key",
        }
        self._templates: dict[str, list[Any]] = {}

    def rows(self, parameter: str, columns: list[list[str]]) -> str:
        types = {"text": "", "int": "::bigint"}
        listed = ", ".join(f"(e->>{index}){types[kind]} as {name}" for index, (name, kind) in enumerate(columns))
        return f"(select {listed} from jsonb_array_elements({parameter}) e)"

    def one_of(self, parameter: str, kind: str) -> str:
        return f"= any(array(select jsonb_array_elements_text({parameter}){'::bigint' if kind == 'int' else ''}))"

    def statement(self, query: str, parameters: dict[str, object], quote: Callable[[bytes], bytes]) -> bytes:
        """Values are quoted by libpq and sent in the text, so that many statements can share a round trip."""
        template = self._templates.get(query)
        if template is None:
            pieces = re.split(r"(?<!:):(\w+)", self.render(sources()[query]))
            template = self._templates[query] = [each if n % 2 else each.encode() for n, each in enumerate(pieces)]
        parts = template.copy()
        for index in range(1, len(parts), 2):
            value = parameters[parts[index]]
            if value is None:
                parts[index] = b"null"
            elif isinstance(value, int):
                parts[index] = b"(%d)" % value
            else:
                parts[index] = quote(value.encode() if isinstance(value, str) else to_json(value))
        return b"".join(parts)

    def channel(self, topic: Topic) -> str:
        return f'"{self.schema}_{topic}"'


class _Result:
    def __init__(self, session: PostgresSession) -> None:
        self._session = session
        self.raw: Any = None

    def _arrived(self) -> Any:
        if self.raw is None:
            self._session.flush()
        return self.raw

    @property
    def rows(self) -> list[Any]:
        raw = self._arrived()
        if not raw.ntuples:
            return []
        loader = Transformer()
        loader.set_pgresult(raw)
        return loader.load_rows(0, raw.ntuples, tuple)

    @property
    def count(self) -> int:
        return self._arrived().command_tuples or 0


class PostgresSession(Session):
    """Statements are held back until a result is read or the transaction ends."""

    def __init__(self, connection: psycopg.Connection[Any], dialect: PostgresDialect) -> None:
        self._wire, self._dialect = connection.pgconn, dialect
        self._quote = pq.Escaping(self._wire).escape_literal
        self._statements: list[bytes] = []
        self._results: list[_Result | None] = []
        self._topics: set[Topic] = set()

    def queue(self, *statements: bytes) -> None:
        self._statements += statements
        self._results += [None] * len(statements)

    def _ask(self, statement: bytes) -> _Result:
        result = _Result(self)
        self._statements.append(statement)
        self._results.append(result)
        return result

    def run(self, query: str, /, **parameters: object) -> _Result:
        return self._ask(self._dialect.statement(query, parameters, self._quote))

    def execute(self, source: str) -> _Result:
        return self._ask(self._dialect.render(source).encode())

    def notify(self, topic: Topic) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            self.queue(f"notify {self._dialect.channel(topic)}".encode())

    def exclude(self, duty: str, *, wait: bool) -> bool:
        key = zlib.crc32(f"perdure {self._dialect.schema} {duty}".encode())
        found = self.execute(f"select pg_{'' if wait else 'try_'}advisory_xact_lock({key})")
        return wait or bool(found.rows[0][0])

    def has_schema(self) -> bool:
        tables = f"pg_catalog.pg_tables where schemaname = '{self._dialect.schema}' and tablename = 'formats'"
        return bool(self.execute(f"select 1 from {tables}").rows)

    def condition(self) -> Literal["open", "ended", "broken"]:
        status = self._wire.transaction_status
        return (
            "ended"
            if status == pq.TransactionStatus.IDLE
            else "broken"
            if status == pq.TransactionStatus.UNKNOWN
            else "open"
        )

    def flush(self) -> None:
        statements, results, self._statements, self._results = self._statements, self._results, [], []
        if statements:
            for result, raw in zip(results, exchange(self._wire, b";".join(statements)), strict=True):
                if result is not None:
                    result.raw = raw


def exchange(wire: Any, text: bytes) -> list[Any]:
    """One round trip. psycopg's own would wait for ever on a connection that has frozen."""
    wire.send_query(text)
    while wire.flush():
        wait(wire, SILENCE, writing=True)
    results = []
    while True:
        while wire.is_busy():
            wait(wire, SILENCE)
        if (raw := wire.get_result()) is None:
            break
        results.append(raw)
    while wire.notifies():
        pass  # behind a pooler, the hints for a listener can arrive here
    for raw in results:
        if raw.status == pq.ExecStatus.FATAL_ERROR:
            raise (
                error_from_result(raw)
                if raw.error_field(pq.DiagnosticField.SQLSTATE)
                else psycopg.OperationalError(raw.get_error_message())
            )
    return results


def wait(wire: Any, seconds: float, *, writing: bool = False) -> None:
    poll = select.poll()
    poll.register(wire.socket, select.POLLIN | (select.POLLOUT if writing else 0))
    if not poll.poll(seconds * 1000):
        raise psycopg.errors.ConnectionTimeout(f"the server said nothing for {seconds:g} seconds")
    wire.consume_input()
