"""A session that runs the store's own SQL, but does not repeat a query until one of its tables is written.

Idle workers' polls are most of a schedule's statements, and this is what makes a large campaign affordable.
"""

import sqlite3
from typing import NamedTuple

from pydantic_core import from_json, to_json

from perdure._store.queries import sources
from perdure._store.sqlite.session import SQLiteSession

_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_NOT_OF_TABLES = (":now", "timeline()", "synchronous()", "random")


class Result(NamedTuple):
    rows: list
    count: int


class Query:
    def __init__(self, name, dialect, schema):
        text = dialect.render(sources()[name])
        self.reads, self.writes = set(), set()  # tables, also through triggers
        self.answers = {}  # by parameters
        schema.set_authorizer(self._note)
        schema.execute(f"explain {text}", _Nulls()).fetchall()
        self.is_read = text.startswith(("select", "with"))
        self.is_kept = self.is_read and not any(each in text for each in _NOT_OF_TABLES)

    def _note(self, action, table, *_):
        if action == sqlite3.SQLITE_READ:
            self.reads.add(table)
        elif action in _WRITES:
            self.writes.add(table)
        return sqlite3.SQLITE_OK


class _Nulls(dict):
    def __missing__(self, name):
        return None


class RememberingSession(SQLiteSession):
    """It serves one transaction after another, each of which begins only with its first write."""

    def __init__(self, connection, dialect, schema):
        """`schema` is a connection to a copy, since an authorizer has SQLite prepare all its statements again."""
        super().__init__(connection, dialect)
        self._schema = schema
        self._queries = {}
        self._answered = set()  # the queries that have answers

    def run(self, name, /, **parameters):
        if (query := self._queries.get(name)) is None:
            query = self._queries[name] = Query(name, self._dialect, self._schema)
        if not query.is_read:
            self._begin()
            result = super().run(name, **parameters)
            if result.count:
                self.forget(query.writes)
            return result
        if not query.is_kept:
            return Result(from_json(self._select_whole(name, parameters)), -1)
        if (answer := query.answers.get(key := to_json(parameters))) is None:
            answer = query.answers[key] = self._select_whole(name, parameters)
            self._answered.add(query)
        return Result(from_json(answer), -1)

    def _select_whole(self, name, parameters):
        for key, value in parameters.items():
            if not (value is None or isinstance(value, (str, int))):
                parameters[key] = to_json(value).decode()
        parameters["now"] = self._dialect.clock()
        statement = self._dialect.statement(name, self._cursor, parameters)
        return self._cursor.execute(statement.whole, parameters).fetchone()[0]

    def execute(self, source):
        if not source.startswith("select"):
            self._begin()
            self.forget()
        return super().execute(source)

    def forget(self, tables=None):
        for query in [each for each in self._answered if tables is None or not tables.isdisjoint(each.reads)]:
            query.answers.clear()
            self._answered.remove(query)

    def _begin(self):
        if not self._connection.in_transaction:
            self._cursor.execute("begin")

    def commit(self):
        """Returns the topics that it notified."""
        if self._connection.in_transaction:
            self._cursor.execute("commit")
        topics, self.topics = self.topics, set()
        return topics

    def roll_back(self):
        self.topics = set()
        if self._connection.in_transaction:
            self._cursor.execute("rollback")
            self.forget()

    def close(self):
        self._connection.close()
        self._schema.close()
