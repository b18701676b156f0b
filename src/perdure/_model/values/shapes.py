"""A shape is what an annotation says of a value. It writes the value as JSON data, and reads that back exactly.

What the annotation says is not written, so a class can be renamed or moved. Whatever else the value has goes in a tag.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import core_schema

from perdure._model import limits
from perdure._model.calls import Call
from perdure._model.values.tags import TAG

DEEP = 40  # a level takes up to four levels of JSON, so only beyond this can a value be too deep to read

Layout = tuple[str, ...]
"""The names of a class's fields."""

WRITERS: dict[type, Shape] = {}
"""For a value that no annotation describes: the shape of its exact type."""

FAMILIES: list[Callable[[type], Shape | None]] = []
"""And for the users' own classes, what finds the shape."""

READERS: dict[str, Callable[[dict[str, Any]], Any]] = {}
"""What reads each tag that says all there is to know."""


class Problem(Exception):
    """A part of a value cannot be written or read. It names types and never values, which may be secret."""

    def __init__(self, what: str, fix: str = "") -> None:
        self.what = what
        self.fix = fix
        self.path: list[str] = []  # from the inside out

    def at(self, part: str) -> Problem:
        self.path.append(part)
        return self

    def told(self, root: str = "") -> str:
        place = root + "".join(reversed(self.path)) or "the value"
        return f"{place:.200} {self.what}. {self.fix}".rstrip()


class Misfit(Problem):
    """The value is not what its annotation says."""


class OtherChoice(Misfit):
    """It is none of a Literal's values, which in a union mostly means that it is meant for another member."""


class Objection(Misfit):
    """A validator or a constraint rejects the value. It may not always do so, since it can read the clock."""


class TooDeep(Exception):
    pass


class Writer:
    """The state of one value's writing."""

    exact = False  # pydantic would not read the data back as it was, so it needs a tag around it
    deep = False
    strict = False  # the value comes from outside, where a slip is more likely than an intention
    checks = True  # validators and constraints apply
    converts = True  # a value that is equal to one of the annotated type, as 5 is to Decimal(5), becomes that
    layouts: frozenset[Layout] = frozenset()  # of the classes that were met
    earlier: Iterable[Layout] = ()  # leave out the fields that these lack, where they have their defaults

    def tag(self, kind: str, value: Any, **more: Any) -> dict[str, Any]:
        self.exact = True
        return {TAG: kind, "value": value, **more}

    def descend(self, depth: int) -> None:
        self.deep = True
        if depth > limits.VALUE_DEPTH:
            raise TooDeep


class Survey:
    """What is found while a shape gives its `schema`."""

    exact = False
    floats = False
    depth = 0


NOTHING = core_schema.is_instance_schema(Survey)


class Shape:
    label = "Any"  # the annotation, without modules
    kind: type | None = None  # the class that a value has, if the annotation names one
    plain: type | None = None  # and that class, if JSON has it too

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        raise NotImplementedError

    def read(self, data: Any) -> Any:
        """Build the value, with none of the user's validators. The annotation may have changed since it was written."""
        kind = data.get(TAG) if type(data) is dict else None
        if kind is None:
            return self.read_bare(data)
        if kind in ("exact", "union", "custom"):
            return self.read(data["value"])
        return self.read_tagged(kind, data)

    def read_bare(self, data: Any) -> Any:
        raise NotImplementedError

    def read_tagged(self, kind: str, data: dict[str, Any]) -> Any:
        if kind not in READERS:
            raise Problem(f"is stored as a {kind!r:.40}, which this version of Perdure does not know")
        return READERS[kind](data)

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        """Accepts only plain JSON data that this shape writes as it is, so that much of it can be checked at once."""
        return NOTHING

    def needs(self) -> Iterable[tuple[str, Shape]]:
        """The shapes of the parts that a value is bound to have, each with its piece of path."""
        return ()

    def hopeless(self) -> str | None:
        """Why no value of this shape can be stored."""
        return None

    def misfit(self, value: object) -> Problem:
        if isinstance(value, Call):
            return unknown(value)
        what = "None" if value is None else f"a {type(value).__qualname__}"
        label = self.label
        if self.kind is not None and type(value).__name__ == self.kind.__name__:
            what += f" of {type(value).__module__}"
            label = f"another {label}, of {self.kind.__module__}"
        return Misfit(f"is {what}, and its annotation is {label:.200}", "Change the value or the annotation.")


def shape_of(kind: type) -> Shape | None:
    """The shape that can write any value of exactly this class."""
    return WRITERS.get(kind) or next(filter(None, (find(kind) for find in FAMILIES)), None)


def unknown(value: object) -> Problem:
    if isinstance(value, Call):
        return Problem("is not data", value.unawaited())
    name = type(value).__qualname__
    return Problem(
        f"is a {name}, which has no stored form",
        f"Convert it to data, or annotate it as Annotated[{name}, PlainSerializer(...), PlainValidator(...)].",
    )


class Anything(Shape):
    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        kind = type(value)
        if kind is str or value is None:
            return value
        shape: Any = WRITERS.get(kind) or shape_of(kind)
        if shape is None:
            raise unknown(value)
        return shape.write_named(value, writer, depth)

    def read_bare(self, data: Any) -> Any:
        kind = type(data)
        return WRITERS[kind].read_bare(data) if kind is dict or kind is list else data

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        return core_schema.any_schema()


ANY = Anything()
READERS["any"] = lambda data: ANY.read(data["value"])


def write_unannotated(value: Any, writer: Writer, depth: int) -> Any:
    """Write a value that is to come back as it is, whatever the annotation of its place says."""
    return writer.tag("any", ANY.write(value, writer, depth))


class Unresolved(Anything):
    """An annotation that cannot be looked into. Its values are written as if they had none."""

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        writer.exact = True
        return super().write(value, writer, depth)

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        survey.exact = True
        return super().schema(survey)


class Code(Shape):
    """A function, a class or an iterator."""

    def __init__(self, label: str) -> None:
        self.label = label

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        raise Problem(self.hopeless(), "Pass data instead, such as a name or a list.")

    def read_bare(self, data: Any) -> Any:
        raise self.misfit(data)

    def hopeless(self) -> str:
        return f"is annotated as {self.label}, which is not data"
