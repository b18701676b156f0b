"""The named queries of `sql/`, written once for both stores.

A query starts at a line `-- name: x`, and is known as `file.x`. Parameters are `:name`; a list is passed as JSON, so
that a batch of any size is one statement. Tables are `perdure.table`. What differs between the stores is in braces:

    {now}                       the database's clock, in microseconds
    {rows :p a text, b int}     a table made from a list of rows
    {in :p}  {in :p int}        is one of a list of values
    {among} select ... {end}    is one of the rows of a subquery, which is run first, once for each outer row
    {lock r}  {try_lock r}      lock the rows of r; or those of them that nobody else has locked
    {via index}                 this index must be used
    {run r}                     the columns of a `RunRow`
    {name}  {serial}            column types: text in byte order, and a growing primary key
"""

import re
from abc import ABC, abstractmethod
from functools import cache
from importlib.resources import files

from perdure._model.records import RunRow

_FOLDER = files("perdure._store") / "sql"


def _without_comments(text: str) -> str:
    return " ".join(re.sub(r"--.*", "", text).split())


@cache
def sources() -> dict[str, str]:
    found = {}
    for file in _FOLDER.iterdir():
        if file.name.endswith(".sql"):
            parts = re.split(r"^-- name: (\w+)$", file.read_text("utf-8"), flags=re.MULTILINE)
            for name, text in zip(parts[1::2], parts[2::2], strict=True):
                found[f"{file.name.removesuffix('.sql')}.{name}"] = _without_comments(text).removesuffix(";")
    return found


def migrations(store: str) -> dict[int, list[str]]:
    """The statements of each format: from `NNN_what.sql`, and then from `NNN_what.STORE.sql`."""
    found: dict[int, list[str]] = {}
    for file in sorted((_FOLDER / "migrations").iterdir(), key=lambda file: (file.name.count("."), file.name)):
        if file.name.split(".")[1:] in (["sql"], [store, "sql"]):
            statements = _without_comments(file.read_text("utf-8")).split(";")
            found.setdefault(int(file.name[:3]), []).extend(filter(str.strip, statements))
    return found


class Dialect(ABC):
    store: str
    prefix: str  # what `perdure.` becomes
    words: dict[str, str]  # each is formatted with what follows it in the braces

    @abstractmethod
    def rows(self, parameter: str, columns: list[list[str]]) -> str: ...

    @abstractmethod
    def one_of(self, parameter: str, kind: str) -> str: ...

    def render(self, source: str) -> str:
        return re.sub(r"\{(\w+) ?([^}]*)\}", self._expand, source).replace("perdure.", self.prefix)

    def _expand(self, match: re.Match[str]) -> str:
        word, rest = match.groups()
        parameter, _, more = rest.partition(" ")
        if word == "rows":
            return self.rows(parameter, [column.split() for column in more.split(",")])
        if word == "in":
            return self.one_of(parameter, more or "text")
        if word == "run":
            return ", ".join(f"{rest}.{column}" for column in RunRow._fields)
        return self.words[word].format(rest)
