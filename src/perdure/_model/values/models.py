"""The shape of a pydantic model."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from perdure._model.values.comparing import is_exact
from perdure._model.values.custom import Serialized, wants_serializer
from perdure._model.values.records import MISSING, Fields, default_of
from perdure._model.values.shapes import ANY, Misfit, Problem, Shape, Writer, shape_of, write_unannotated
from perdure._model.values.tags import TAG

_HARMLESS_SETTINGS = {"extra", "frozen", "title", "populate_by_name", "from_attributes", "defer_build"}
_set = object.__setattr__


class Model(Fields):
    """pydantic has validated the instance, or been told not to, so even a field that does not fit is stored."""

    @cached_property
    def simple(self) -> bool:
        kind = self.kind
        decorators = kind.__pydantic_decorators__
        validators = ("validators", "field_validators", "root_validators", "model_validators")
        return (
            not any(getattr(decorators, name) for name in validators)
            and not (kind.__pydantic_custom_init__ or kind.__pydantic_post_init__ or kind.__pydantic_root_model__)
            and not any("__get_pydantic_core_schema__" in vars(base) for base in kind.__mro__ if base is not BaseModel)
            and kind.model_config.keys() <= _HARMLESS_SETTINGS
            and not any(each.validation_alias or each.exclude or each.discriminator for each in self._declared.values())
        )

    @cached_property
    def _declared(self) -> dict[str, FieldInfo]:
        _ = self.fields  # which completes the class
        declared: dict[str, FieldInfo] = self.kind.model_fields
        return declared

    @cached_property
    def _excluded(self) -> list[str]:
        return [name for name, field in self._declared.items() if field.exclude]

    @cached_property
    def _serialized(self) -> list[str]:
        """The fields that a method of the class serializes."""
        named = [each.info.fields for each in self.kind.__pydantic_decorators__.field_serializers.values()]
        return [name for name in self.fields if any(name in fields or "*" in fields for fields in named)]

    @cached_property
    def _pydantic(self) -> Serialized:
        return Serialized(self.kind)

    def default(self, name: str, values: dict[str, Any]) -> Any:
        return default_of(self._declared[name], values)

    def write_own(self, value: Any, writer: Writer, depth: int) -> Any:
        if self._serialized and (items := [getattr(value, name, None) for name in self._serialized]):
            try:
                if any(map(wants_serializer, items)):
                    return self._pydantic.write(value, writer)
            except Problem:
                if any(isinstance(item, str | bytes) or shape_of(type(item)) is None for item in items):
                    raise
        modes = writer.strict, writer.checks, writer.converts
        writer.strict = writer.checks = writer.converts = False
        try:
            return self._write_exactly(value, writer, depth)
        except Problem:
            if self.kind.__pydantic_decorators__.model_serializers:
                return self._pydantic.write(value, writer)
            raise
        finally:
            writer.strict, writer.checks, writer.converts = modes

    def _write_exactly(self, value: Any, writer: Writer, depth: int) -> Any:
        given, values = value.__pydantic_fields_set__, value.__dict__
        for name in self._excluded:
            if not is_exact(values.get(name), self.default(name, values)):
                fix = "Remove exclude=True, or leave the field at its default."
                raise Problem("is excluded from its model's serialization, and would be lost", fix).at(f".{name}")
        if given == values.keys() == self.fields.keys() and self.simple and not value.__pydantic_extra__:
            return self.write_fields(value, (), writer, depth)
        unset = [name for name in self.fields if name not in given]
        root = self.kind.__pydantic_root_model__
        nulls = [] if root else [name for name in unset if values.get(name, MISSING) is None]
        data = self.write_fields(value, nulls + self._excluded, writer, depth)
        for name, item in (value.__pydantic_extra__ or {}).items():
            try:
                if name in self.fields or name.startswith(TAG):
                    raise Problem("is an extra field with a name that is taken")
                data[name] = ANY.write(item, writer, depth + 1)
            except Problem as problem:
                raise problem.at(f".{name}") from None
            if name not in given:
                unset.append(name)
        tagged = writer.tag("record", data["root"] if root else data)
        if unset := [name for name in unset if name not in self._excluded or name in nulls]:
            tagged["unset"] = unset
        tagged = self.with_state(value, tagged, writer, depth)
        return tagged if len(tagged) > 2 or root else data

    def write_misfit(self, item: Any, problem: Problem, writer: Writer, depth: int) -> Any:
        if isinstance(problem, Misfit):
            with suppress(Problem):
                return write_unannotated(item, writer, depth)
        raise problem from None

    @cached_property
    def _has_only_fields(self) -> bool:
        kind = self.kind
        more = kind.__pydantic_root_model__ or kind.__pydantic_post_init__ or kind.model_config.get("extra") == "allow"
        return not more

    def build(self, data: dict[str, Any], kind: Any) -> Any:
        stored = data["value"]
        whole = len(data) == 1 and type(stored) is dict and stored.keys() == self.fields.keys()
        if not (whole and kind is self.kind and self._has_only_fields):
            return self._build_any(data, kind)
        value = object.__new__(kind)
        _set(value, "__pydantic_fields_set__", set(stored))
        _set(value, "__pydantic_extra__", None)
        _set(value, "__pydantic_private__", None)
        _set(value, "__dict__", self.read_fields(data))
        return value

    def _build_any(self, data: dict[str, Any], kind: Any) -> Any:
        if data.get("custom"):
            return self._pydantic.read(data)
        root = kind.__pydantic_root_model__
        if root:
            data = {**data, "value": {"root": data["value"]}}
        values = self.read_fields(data)
        stored = data["value"]
        extra = None
        if kind.model_config.get("extra") == "allow":
            extra = {name: ANY.read(item) for name, item in stored.items() if name not in self.fields}
        given = (stored.keys() & self.fields.keys()).union(extra or ()).difference(data.get("unset", ()))
        value = object.__new__(kind)
        _set(value, "__pydantic_fields_set__", given)
        if not root:
            _set(value, "__pydantic_extra__", extra)
        if not root or kind.__pydantic_post_init__:
            _set(value, "__pydantic_private__", None)
        if kind.__pydantic_post_init__ or len(values) < len(self.fields):
            _set(value, "__pydantic_fields_set__", set(given))
            self.finish(value, values, lambda: value.model_post_init(None))
            _set(value, "__pydantic_fields_set__", given)
        else:
            _set(value, "__dict__", values)
        for name, item in data.get("state", {}).items():
            (value.__pydantic_private__ if name in kind.__private_attributes__ else vars(value))[name] = ANY.read(item)
        return value

    def needs(self) -> Iterable[tuple[str, Shape]]:
        if self.kind.__pydantic_decorators__.model_serializers:
            return ()
        required = (name for name, each in self._declared.items() if each.is_required())
        return [(f".{name}", self.fields[name]) for name in required if name not in self._serialized]

    def hopeless(self) -> str | None:
        lost = [name for name in self._excluded if self._declared[name].is_required()]
        return f"has the field {lost[0]}, which is excluded from serialization and has no default" if lost else None
