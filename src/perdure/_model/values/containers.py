"""The shapes of lists, tuples, sets and mappings."""

from __future__ import annotations

import gc
import json
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

from pydantic import BaseModel
from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

from perdure._model.values.scalars import LARGEST_INT
from perdure._model.values.shapes import (
    ANY,
    DEEP,
    NOTHING,
    READERS,
    WRITERS,
    Misfit,
    Problem,
    Shape,
    Survey,
    Writer,
    shape_of,
    write_unannotated,
)
from perdure._model.values.tags import BY_POSITION, TAG

_PLAIN = frozenset({dict, list, str, int, float, bool, type(None)})
MANY = 16  # items, from which one look at all of them is faster than a call for each
_LEVELS = 12  # that one look takes in
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter, "defaultdict": defaultdict}
_FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (list, set, dict, int, float, str, bool, Counter, deque)}


def plain_kinds(value: object) -> set[type] | None:
    """The types in `value`, if it is plain JSON data. It takes a level at a time, so that all the loops are in C."""
    found: set[type] = set()
    level = [value]
    for _ in range(_LEVELS):
        kinds = set(map(type, level))
        if not kinds <= _PLAIN:
            return None
        found |= kinds
        if int in kinds and max(map(abs, _of_type(int, level, kinds))) >= LARGEST_INT:
            return None
        if dict not in kinds and list not in kinds:
            return found
        dicts = _of_type(dict, level, kinds)
        if sum(map(len, dicts)) + sum(map(len, _of_type(list, level, kinds))) > 4_000_000:
            return None  # it may hold itself
        keys = set().union(*dicts)
        if TAG in keys or BY_POSITION in keys or not set(map(type, keys)) <= {str}:
            return None
        level = gc.get_referents(*level)  # the items and the values
    return None


def _of_type(kind: Any, level: list[Any], kinds: set[type]) -> list[Any]:
    return [] if kind not in kinds else level if len(kinds) == 1 else list(filter(kind.__instancecheck__, level))


class Container(Shape):
    def stands(self, value: object, writer: Writer | None) -> bool:
        """Whether `value` is plain data that fits, and so is its own stored form."""
        kinds = plain_kinds(value)
        validator, survey = self._checker
        if kinds is None or not (validator is None or validator.isinstance_python(value)):
            return False
        if writer is not None and (survey.exact or (survey.floats and int in kinds)):
            writer.exact = True
        return True

    @cached_property
    def _checker(self) -> tuple[SchemaValidator | None, Survey]:
        survey = Survey()
        return None if self in WRITERS.values() else SchemaValidator(self.schema(survey)), survey


def write_items(shapes: Iterable[Shape], items: Iterable[Any], writer: Writer, depth: int) -> list[Any]:
    if depth > DEEP:
        writer.descend(depth)
    data = []
    try:
        for shape, item in zip(shapes, items, strict=False):
            data.append(shape.write(item, writer, depth + 1))
    except Problem as problem:
        raise problem.at(f"[{len(data)}]") from None
    return data


def read_items(shapes: Iterable[Shape], data: list[Any]) -> list[Any]:
    items = []
    try:
        for shape, item in zip(shapes, data, strict=False):
            items.append(shape.read(item))
    except Problem as problem:
        raise problem.at(f"[{len(items)}]") from None
    return items


class Items(Container):
    """`annotated` may be abstract, as `Sequence` is. `item` is a list for a tuple of fixed length."""

    kind: Any

    def __init__(self, annotated: Any, item: Shape | list[Shape]) -> None:
        self.annotated = annotated
        self.kind = next(kind for kind in _SEQUENCES.values() if issubclass(kind, annotated))
        self.item = item
        inner = ", ".join(each.label for each in item) if isinstance(item, list) else item.label
        self.label = f"{annotated.__name__}[{inner}]"

    @cached_property
    def _may_stand(self) -> bool:
        return not isinstance(self.item, list) and self.item.schema(Survey()) is not NOTHING

    def stands(self, value: object, writer: Writer | None) -> bool:
        return self._may_stand and super().stands(value, writer)

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        kind = type(value)
        if kind is list is self.kind and len(value) > MANY and depth < 4 and self.stands(value, writer):
            return value
        if kind is not self.kind:
            if not (isinstance(value, self.annotated) or {kind, self.kind} == {set, frozenset}):
                raise self.misfit(value)
            if kind not in _SEQUENCES.values():
                if shape_of(kind) is not None:
                    return write_unannotated(value, writer, depth)
                if self.annotated is not self.kind:
                    raise self.misfit(value)
                kind = self.annotated  # a subclass that has no stored form
        data = write_items(self._shapes(value), value, writer, depth)
        if kind is set or kind is frozenset:
            data.sort(key=_order)  # or each process would write another text
        if kind is deque:
            return writer.tag("deque", data, maxlen=value.maxlen)
        if self.annotated is not self.kind:
            writer.exact = True
        return data if kind is self.kind else writer.tag(kind.__name__, data)

    def write_named(self, value: Any, writer: Writer, depth: int) -> Any:
        data = self.write(value, writer, depth)
        return data if self.kind is list or type(data) is dict else writer.tag(self.annotated.__name__, data)

    def read_bare(self, data: Any) -> Any:
        if type(data) is not list:
            raise self.misfit(data)
        if self.kind is list and len(data) > MANY and self.stands(data, None):
            return data
        items = read_items(self._shapes(data), data)
        return items if self.kind is list else self.kind(items)

    def read_tagged(self, kind: str, data: dict[str, Any]) -> Any:
        if kind not in _SEQUENCES:
            return super().read_tagged(kind, data)
        items = read_items(self._shapes(data["value"]), data["value"])
        return deque(items, data.get("maxlen")) if kind == "deque" else _SEQUENCES[kind](items)

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        if self.kind is not list or isinstance(self.item, list):
            return NOTHING
        survey.exact |= self.annotated is not list
        return core_schema.list_schema(self.item.schema(survey), strict=True)

    def needs(self) -> Iterable[tuple[str, Shape]]:
        return [("[...]", each) for each in (self.item if isinstance(self.item, list) else [self.item])]

    def _shapes(self, items: Sequence[Any]) -> Iterable[Shape]:
        if not isinstance(self.item, list):
            return repeat(self.item)
        if len(items) != len(self.item):
            raise Misfit(f"has {len(items)} items, and its annotation is {self.label:.200}")
        return self.item


def _order(data: Any) -> tuple[int, Any]:
    kind = type(data)
    return (0, data) if kind is int else (1, data) if kind is str else (2, json.dumps(data, default=to_jsonable_python))


class Pairs(Container):
    """A mapping. Only a dict whose keys are all plain text is a JSON object; any other is a list of pairs."""

    kind: type = dict

    def __init__(self, annotated: Any, key: Shape, item: Shape) -> None:
        self.annotated = annotated
        self.key = key
        self.item = item
        self.label = f"{annotated.__name__}[{key.label}, {item.label}]"

    def item_at(self, key: Any) -> Shape:
        return self.item

    def check_keys(self, keys: Mapping[Any, Any], writer: Writer | None) -> None:
        pass

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        kind = type(value)
        if kind is dict and len(value) > MANY and depth < 4 and self.stands(value, writer):
            return value
        if isinstance(value, BaseModel):  # as the message that OpenAI's client gives is put among the dicts it takes
            return write_unannotated(value, writer, depth)
        if not isinstance(value, Mapping if self.annotated is not dict else dict):
            raise self.misfit(value)
        if depth > DEEP:
            writer.descend(depth)
        self.check_keys(value, writer)
        more = {} if kind is dict else self._class_of(value)
        pairs = []
        bare = not more
        for key, item in value.items():
            try:
                written = self.key.write(key, writer, depth + 1)
            except Problem as problem:
                raise problem.at(", in a key,") from None
            try:
                pairs.append((written, self.item_at(key).write(item, writer, depth + 1)))
            except Problem as problem:
                raise problem.at(f"[{key!r:.60}]") from None
            if type(written) is not str or written.startswith(TAG):
                bare = False
        if self.annotated is not dict:
            writer.exact = True
        return dict(pairs) if bare else writer.tag("dict", pairs, **more)

    write_named = write

    def _class_of(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        factory = value.default_factory if kind is defaultdict else None
        if kind in _MAPPINGS.values() and (factory is None or factory in _FACTORIES.values()):
            return {"as": kind.__name__} | ({"factory": factory.__name__} if factory else {})
        if self in WRITERS.values() or self.annotated is defaultdict:
            fix = "Convert it with dict(), or annotate it as a dict."
            raise Problem("is a defaultdict whose factory is not a built-in type", fix)
        return {}  # a mapping that has no stored form becomes the dict that the annotation allows

    def read_bare(self, data: Any) -> Any:
        if type(data) is not dict:
            raise self.misfit(data)
        if len(data) > MANY and self.stands(data, None):
            return data
        return self._filled({}, data.items())

    def read_tagged(self, kind: str, data: dict[str, Any]) -> Any:
        if kind == "record" and "class" not in data:  # the annotation was a class
            return self.read_bare(data["value"])
        if kind != "dict":
            return super().read_tagged(kind, data)
        mapping = _MAPPINGS[data.get("as", "dict")]()
        if "factory" in data:
            mapping.default_factory = _FACTORIES[data["factory"]]
        return self._filled(mapping, data["value"])

    def _filled(self, mapping: dict[Any, Any], pairs: Iterable[Any]) -> dict[Any, Any]:
        for written, item in pairs:
            try:
                key = self.key.read(written)
                mapping[key] = self.item_at(key).read(item)
            except Problem as problem:
                raise problem.at(f"[{written!r:.60}]") from None
        self.check_keys(mapping, None)
        return mapping

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        survey.exact |= self.annotated is not dict
        return core_schema.dict_schema(self.key.schema(survey), self.item.schema(survey), strict=True)

    def needs(self) -> Iterable[tuple[str, Shape]]:
        return [("[...]", self.item)]


class Keys(Pairs):
    """A TypedDict. `fields` gives the shape of each key, and the keys that are required."""

    def __init__(self, label: str, fields: Callable[[], tuple[dict[str, Shape], set[str]]], *, simple: bool) -> None:
        super().__init__(dict if simple else Mapping, ANY, ANY)
        self.label = label
        self._find_fields = fields

    @cached_property
    def _fields(self) -> tuple[dict[str, Shape], set[str]]:
        return self._find_fields()

    def item_at(self, key: Any) -> Shape:
        return self._fields[0].get(key, ANY)

    def check_keys(self, keys: Mapping[Any, Any], writer: Writer | None) -> None:
        shapes, required = self._fields
        if writer is not None and len(required) < len(shapes):
            writer.exact = True
        if writer is not None and not keys.keys() <= shapes.keys():
            writer.exact = True
            if writer.strict:
                name = next(key for key in keys if key not in shapes)
                raise Misfit(f"has the key {name!r:.60}, which {self.label} does not have", "Remove it, or declare it.")
        if not required <= keys.keys():
            raise Misfit(f"lacks the key {min(required - keys.keys())!r}, which {self.label} requires")

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        if survey.depth > 3:  # it may be recursive
            return NOTHING
        shapes, required = self._fields
        survey.exact |= self.annotated is not dict or len(required) < len(shapes)
        survey.depth += 1
        fields = {
            name: core_schema.typed_dict_field(shape.schema(survey), required=name in required)
            for name, shape in shapes.items()
        }
        survey.depth -= 1
        return core_schema.typed_dict_schema(fields, extra_behavior="forbid", strict=True)

    def needs(self) -> Iterable[tuple[str, Shape]]:
        return [(f"[{name!r}]", self._fields[0][name]) for name in sorted(self._fields[1])]


def _register() -> None:
    for name, kind in _SEQUENCES.items():
        shape = WRITERS[kind] = Items(kind, ANY)
        READERS[name] = lambda data, name=name, shape=shape: shape.read_tagged(name, data)  # type: ignore[misc]
    mappings = Pairs(dict, ANY, ANY)
    WRITERS.update(dict.fromkeys(_MAPPINGS.values(), mappings))
    READERS["dict"] = lambda data: mappings.read_tagged("dict", data)


_register()
