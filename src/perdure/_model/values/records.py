"""The shapes of dataclasses and named tuples, and what models share with them. They are built with no validation."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import from_json, to_json

from perdure._model.values import classes
from perdure._model.values.comparing import is_exact, state_of
from perdure._model.values.containers import read_items, write_items
from perdure._model.values.shapes import (
    ANY,
    DEEP,
    READERS,
    Layout,
    Problem,
    Shape,
    TooDeep,
    Writer,
    shape_of,
)
from perdure._model.values.tags import TAG

MISSING: Any = object()
_set = object.__setattr__


class Record(Shape):
    """`fields` gives the shape of each field. It is called late, since a class may hold itself."""

    kind: Any

    def __init__(self, kind: type, fields: Callable[[], dict[str, Shape]]) -> None:
        self.kind = kind
        self.label = kind.__name__
        self._find_fields = fields

    @cached_property
    def fields(self) -> dict[str, Shape]:
        return self._find_fields()

    @cached_property
    def layout(self) -> Layout:
        return tuple(self.fields)

    def write_own(self, value: Any, writer: Writer, depth: int) -> Any:
        raise NotImplementedError

    def build(self, data: dict[str, Any], kind: Any) -> Any:
        """An instance of `kind`, from a tag's parts."""
        raise NotImplementedError

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is self.kind:
            return self.write_own(value, writer, depth)
        if not isinstance(value, generic_of(self.kind)):
            raise self.misfit(value)
        return ANY.write(value, writer, depth)

    def write_named(self, value: Any, writer: Writer, depth: int) -> Any:
        data = self.write_own(value, writer, depth)
        tagged = data if type(data) is dict and TAG in data else writer.tag("record", data)
        return {**tagged, TAG: "record", "class": classes.path_of(type(value)), **_marks(tagged)}

    def read(self, data: Any) -> Any:
        if type(data) is not dict or TAG not in data:
            return self.build({"value": data}, self.kind)
        if data[TAG] == "custom":
            return self.build({**data, "custom": True}, self.kind)
        return super().read(data)

    def read_bare(self, data: Any) -> Any:
        return self.build({"value": data}, self.kind)

    def read_tagged(self, kind: str, data: dict[str, Any]) -> Any:
        if kind != "record":
            return super().read_tagged(kind, data)
        return _read_named(data, self.kind) if "class" in data else self.build(data, self.kind)


def _marks(tagged: dict[str, Any]) -> dict[str, Any]:
    return {"custom": True} if tagged[TAG] == "custom" else {}


def generic_of(kind: Any) -> Any:
    """`Page`, for pydantic's `Page[int]`."""
    return getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind


def _read_named(data: dict[str, Any], *known: type) -> Any:
    if "class" not in data:  # the annotation was a class
        return ANY.read(data["value"])
    path = data["class"]
    # `Page[int]` exists only once some code has named it.
    kind = classes.find(path, object, known) or classes.find(path.partition("[")[0], object, known)
    shape = kind and shape_of(kind)  # of `Page`, which wrote it
    if not isinstance(shape, Record):
        raise Problem(f"is of {classes.not_found(path)}")
    return shape.build(data, kind)


READERS["record"] = _read_named


class Row(Record):
    """A named tuple, stored as a list."""

    def write_own(self, value: Any, writer: Writer, depth: int) -> Any:
        return write_items(self.fields.values(), value, writer, depth)

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is tuple and len(value) == len(self.fields) and writer.converts:
            return self.write_own(value, writer, depth)
        return super().write(value, writer, depth)

    def build(self, data: dict[str, Any], kind: Any) -> Any:
        items = data["value"]
        names = self.layout[len(items) :] if type(items) is list else None
        if names is None or len(items) > len(self.fields) or not set(names) <= kind._field_defaults.keys():
            raise self.misfit(items)
        return tuple.__new__(kind, [*read_items(self.fields.values(), items), *map(kind._field_defaults.get, names)])

    def needs(self) -> Iterable[tuple[str, Shape]]:
        return [(f".{name}", shape) for name, shape in self.fields.items() if name not in self.kind._field_defaults]


class Fields(Record):
    """What dataclasses and models share. Both are stored as objects."""

    @cached_property
    def simple(self) -> bool:
        """Whether pydantic, given the fields, would make the same instance and run none of the user's code."""
        raise NotImplementedError

    @cached_property
    def _parts(self) -> list[tuple[str, Shape, type | None]]:
        """Most fields hold text or numbers, for which calling their shapes would cost more than all the rest."""
        return [(name, shape, shape.plain) for name, shape in self.fields.items()]

    def default(self, name: str, values: dict[str, Any]) -> Any:
        raise NotImplementedError

    def write_fields(self, value: Any, left_out: Iterable[str], writer: Writer, depth: int) -> dict[str, Any]:
        if depth > DEEP:
            writer.descend(depth)
        if not self.simple:
            writer.exact = True
        if self.layout not in writer.layouts:
            writer.layouts |= {self.layout}
        if writer.earlier:
            left_out = [*left_out, *self._added(value, writer.earlier)]
        data = {}
        values: Any = getattr(value, "__dict__", ())
        for name, shape, plain in self._parts:
            if name not in left_out:
                item = values[name] if name in values else getattr(value, name, MISSING)
                if type(item) is plain is not int:  # which may be too large
                    data[name] = item
                    continue
                try:
                    if item is MISSING:
                        raise Problem("has no value", "Give the field a default.")
                    data[name] = shape.write(item, writer, depth + 1)
                except Problem as problem:
                    data[name] = self.write_misfit(item, problem.at(f".{name}"), writer, depth + 1)
        return data

    def write_misfit(self, item: Any, problem: Problem, writer: Writer, depth: int) -> Any:
        raise problem from None

    def _added(self, value: Any, earlier: Iterable[Layout]) -> list[str]:
        before = max((names for names in earlier if set(names) <= self.fields.keys()), key=len, default=self.layout)
        added = (name for name in self.fields if name not in before)
        return [name for name in added if is_exact(getattr(value, name, None), self.default(name, {}))]

    def with_state(self, value: Any, data: dict[str, Any], writer: Writer, depth: int) -> dict[str, Any]:
        """Add to a tag the other attributes of `value`, apart from those that its class makes for itself."""
        state = state_of(value, self.fields)
        if not state:
            return data
        made = self.build(from_json(to_json(data)), type(value))
        stored = {}
        for name, item in state.items():
            remade = getattr(made, name, MISSING)
            if not is_exact(item, remade):
                try:
                    stored[name] = ANY.write(item, writer, depth + 1)
                except (Problem, TooDeep, RecursionError) as problem:
                    if type(remade) is not type(item):  # a lock or a client is as good when it is made anew
                        raise problem.at(f".{name}") if isinstance(problem, Problem) else problem from None
        return {**data, "state": stored} if stored else data

    def read_fields(self, data: dict[str, Any]) -> dict[str, Any]:
        stored = data["value"]
        if type(stored) is not dict:
            raise self.misfit(stored)
        values: dict[str, Any] = {}
        for name, shape, plain in self._parts:
            if name in stored:
                item = stored[name]
                try:
                    values[name] = item if type(item) is plain else shape.read(item)
                except Problem as problem:
                    raise problem.at(f".{name}") from None
            elif name in data.get("unset", ()):
                values[name] = None
            elif (default := self.default(name, values)) is not MISSING:
                values[name] = default
        return values

    def finish(self, value: Any, values: dict[str, Any], hook: Callable[[], object] | None) -> None:
        """The hook gives what is not stored. It has had its say about the fields, and may not agree a second time."""
        put = vars(value).__setitem__ if isinstance(value, BaseModel) else partial(_set, value)
        if hook is not None:
            for name, item in values.items():
                put(name, copy.copy(item) if type(item) in (list, dict, set) else item)
            with suppress(Exception):
                hook()
        for name, item in values.items():
            put(name, item)
        if len(values) < len(self.fields):
            for name in self.fields:
                if not hasattr(value, name):
                    raise Problem(f"lacks the field {name}, which {self.label} now requires", "Give it a default.")


class Dataclass(Fields):
    @cached_property
    def _declared(self) -> dict[str, dataclasses.Field[Any]]:
        return {field.name: field for field in dataclasses.fields(self.kind)}

    @cached_property
    def simple(self) -> bool:
        hooks = ("__post_init__", "__pydantic_config__", "__pydantic_decorators__", "__get_pydantic_core_schema__")
        init = getattr(self.kind.__init__, "__code__", None)
        return (
            not any(hasattr(self.kind, name) for name in hooks)
            and init is not None
            and init.co_filename == "<string>"  # the one that dataclasses wrote
            and set(init.co_varnames[1 : init.co_argcount + init.co_kwonlyargcount]) == self._declared.keys()
            and not any(field.metadata or isinstance(field.default, FieldInfo) for field in self._declared.values())
        )

    def default(self, name: str, values: dict[str, Any]) -> Any:
        field = self._declared[name]
        if isinstance(field.default, FieldInfo):
            return default_of(field.default, values)
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
        return MISSING if field.default is dataclasses.MISSING else field.default

    def write_own(self, value: Any, writer: Writer, depth: int) -> Any:
        data = self.write_fields(value, (), writer, depth)
        if getattr(value, "__dict__", self.fields).keys() <= self.fields.keys():
            return data
        tagged = self.with_state(value, writer.tag("record", data), writer, depth)
        return tagged if "state" in tagged else data

    def build(self, data: dict[str, Any], kind: Any) -> Any:
        value = kind.__new__(kind) if issubclass(kind, BaseException) else object.__new__(kind)
        self.finish(value, self.read_fields(data), getattr(value, "__post_init__", None))
        for name, item in data.get("state", {}).items():
            _set(value, name, ANY.read(item))
        return value

    def needs(self) -> Iterable[tuple[str, Shape]]:
        missing = dataclasses.MISSING
        required = (name for name, each in self._declared.items() if each.default is each.default_factory is missing)
        return [(f".{name}", self.fields[name]) for name in required]


def default_of(field: FieldInfo, values: dict[str, Any]) -> Any:
    return MISSING if field.is_required() else field.get_default(call_default_factory=True, validated_data=values)
