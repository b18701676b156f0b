"""SQLite's SQL, and running it."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from perdure._store.database import Session, Topic
from perdure._store.queries import Dialect, sources


class SQLiteDialect(Dialect):
    store, prefix = "sqlite", "perdure_"

    def __init__(self, clock: Callable[[], int] | None) -> None:
        self.clock = clock
        now = ":now" if clock else "(cast((julianday('now') - 2440587.5) * 86400000 + 0.5 as integer) * 1000)"
        self.words = {
            "now": now,
            "among": "in (",
            "end": ")",
            "lock": "",  # a writer has the whole database
            "try_lock": "",
            "via": "indexed by {}",
            "name": "text",
            "serial": "integer primary key autoincrement",
        }
        self._statements: dict[str, str] = {}

    def rows(self, parameter: str, columns: list[list[str]]) -> str:
        listed = ", ".join(f"json_extract(value, '$[{index}]') as {name}" for index, (name, _) in enumerate(columns))
        # The offset keeps SQLite from merging the two levels, and so from writing `value` out anew for each column.
        return f"(select {listed} from (select value from json_each({parameter}) limit -1 offset 0))"

    def one_of(self, parameter: str, kind: str) -> str:
        return f"in (select value from json_each({parameter}))"

    def statement(self, query: str, cursor: sqlite3.Cursor, parameters: dict[str, object]) -> str:
        if (known := self._statements.get(query)) is None:
            known = self.render(sources()[query])
            if known.startswith(("select", "with")):
                # Python gives up the GIL for each row, and beside busy threads waits 5 ms to get it back.
                width = len(cursor.execute(f"select * from ({known}) limit 0", parameters).description)
                names = ", ".join(f"c{index}" for index in range(width))
                known = f"with found({names}) as ({known}) select json_group_array(json_array({names})) from found"
            self._statements[query] = known
        return known


class _Result(NamedTuple):
    rows: list[Any]
    count: int  # type: ignore[assignment]


class SQLiteSession(Session):
    def __init__(self, connection: sqlite3.Connection, dialect: SQLiteDialect) -> None:
        self._cursor, self._dialect = connection.cursor(), dialect
        self._cursor.row_factory = None  # the connection may be the user's
        self.topics: set[Topic] = set()

    def run(self, query: str, /, **parameters: object) -> _Result:
        for name, value in parameters.items():
            if type(value) is list:
                parameters[name] = to_json(value).decode()
        cursor, clock = self._cursor, self._dialect.clock
        if clock is not None:
            parameters["now"] = clock()
        found = cursor.execute(self._dialect.statement(query, cursor, parameters), parameters).fetchone()
        return _Result(from_json(found[0]) if found else [], cursor.rowcount)

    def execute(self, source: str) -> _Result:
        return _Result(self._cursor.execute(self._dialect.render(source)).fetchall(), self._cursor.rowcount)

    def notify(self, topic: Topic) -> None:
        self.topics.add(topic)

    def exclude(self, duty: str, *, wait: bool) -> bool:
        return True

    def condition(self) -> Literal["open"]:
        return "open"  # its authorizer lets nobody commit, and what SQLite itself ends, it rolls back

    def has_schema(self) -> bool:
        return bool(self.execute("select 1 from sqlite_master where name = 'perdure_formats'").rows)
