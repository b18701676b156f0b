"""Values to JSON text and back, by their annotations. What would not come back equal is refused."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NewType

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from perdure._model import limits
from perdure._model.calls import Call
from perdure._model.errors import UnstorableValue
from perdure._model.parts import culprit, difference, parts_of

_CONFIG = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
_FIX = "Annotate it with its exact type (a dataclass or a model serves), or convert it to what would come back."
_MORE_FIXES = {
    "union": " Classes in a union need a Literal field that tells them apart.",
    "model": " A secret or excluded field of a model is not stored.",
}


class Codec:
    """The codec for one annotation. `what` names the value in errors."""

    def __init__(self, annotation: Any, what: str) -> None:
        # pydantic takes a configuration for a dataclass or a TypedDict only from a type around it.
        wrapper: Any = NewType
        adapter: TypeAdapter[Any] = TypeAdapter(wrapper("Stored", annotation), config=_CONFIG)
        self.annotation, self.what = annotation, what
        self._dump, self._load = adapter.serializer.to_json, adapter.validator.validate_json
        self._plain, self.schema = adapter.serializer.to_python, adapter.core_schema
        self.kinds = {kind for node in nodes(self.schema) if isinstance(kind := node.get("type"), str)}

    def encode(self, value: object) -> tuple[str, Any]:
        """The text to store, and the copy that a reader of that text gets."""
        try:
            data = self.dump(value)
        except Exception as error:
            for part in (value, *(parts_of(value) or {}).values()):
                if isinstance(part, Call):
                    raise UnstorableValue(f"{self.what} cannot be stored: {part.unawaited()}") from None
            raise self._refusal(culprit(value, "") or f"it cannot be written as JSON ({error!s:.200})") from None
        if len(data) > limits.VALUE_BYTES:
            raise UnstorableValue(
                f"{self.what} cannot be stored: {len(data):,} bytes are over the limit of {limits.VALUE_BYTES:,}. "
                "Keep it in a file or a table, and pass a reference."
            )
        if "model" in self.kinds and b"null" in data:
            # A field that was never given must not come back as an explicit None, which in a PATCH would erase it.
            given = self._dump(value, warnings=False, round_trip=True, by_alias=False, exclude_unset=True)
            if given != data:
                with suppress(UnstorableValue, ValueError):  # a union may need the field to tell its classes apart
                    return self._checked(value, to_json(_without_unset_nulls(from_json(data), from_json(given))))
        return self._checked(value, data)

    def dump(self, value: object) -> bytes:
        """Unchecked. Fields go by their names, since an alias may serve only one way."""
        return self._dump(value, warnings=False, round_trip=True, by_alias=False)

    def _checked(self, value: object, data: bytes) -> tuple[str, Any]:
        copy = self.decode(data, value)
        try:
            if copy == value:
                return data.decode(), copy
        except Exception:  # an `==` that gives no plain answer is judged by structure below
            pass
        if problem := difference(value, copy, ""):
            raise self._refusal(problem)
        return data.decode(), copy

    def text(self, value: object) -> str:
        return self.encode(value)[0]

    def decode(self, text: str | bytes, original: object = None) -> Any:
        try:
            return self._load(text, by_name=True)
        except ValidationError as error:
            first = error.errors(include_url=False)[0]
            if first["type"] == "json_invalid" and (problem := culprit(original, "")):
                raise self._refusal(problem) from None
            path = ".".join(str(part) for part in first["loc"]) or "the value"
            raise UnstorableValue(
                f"{self.what} must fit the annotation, and {path:.200} (a {type(first['input']).__name__} in JSON) "
                f"does not: {first['msg']:.200}. Change the value or the annotation."
            ) from None
        except Exception as error:
            raise UnstorableValue(f"{self.what} cannot be read back: a validator raised {error!r:.200}.") from None

    def canonical(self, value: object) -> Any:
        """A form of `value` that is equal for equal values in every process, and after a new field that is None."""
        return _canonical(self._plain(value, warnings=False, round_trip=True, exclude_none=True))

    def _refusal(self, problem: str) -> UnstorableValue:
        more = "".join(fix for kind, fix in _MORE_FIXES.items() if kind in self.kinds)
        return UnstorableValue(f"{self.what} cannot be stored: {problem}. {_FIX}{more}")


@lru_cache(maxsize=512)
def codec_for(annotation: Any, what: str) -> Codec:
    return Codec(annotation, what)


def nodes(schema: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a pydantic schema."""
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from nodes(part)


def _without_unset_nulls(whole: Any, given: Any) -> Any:
    if isinstance(whole, dict) and isinstance(given, dict):
        kept = (name for name, item in whole.items() if item is not None or name in given)
        return {name: _without_unset_nulls(whole[name], given.get(name)) for name in kept}
    if isinstance(whole, list) and isinstance(given, list):
        return [_without_unset_nulls(*pair) for pair in zip(whole, given, strict=True)]
    return whole


def digest(canonical: object) -> str:
    return hashlib.sha256(json.dumps(canonical).encode()).hexdigest()[:32]


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted(([_canonical(key), _canonical(item)] for key, item in value.items()), key=json.dumps)
    if isinstance(value, set | frozenset):
        return sorted(map(_canonical, value), key=json.dumps)
    if isinstance(value, list | tuple | deque):
        return [_canonical(item) for item in value]
    return value if type(value) in (str, int, type(None)) else to_json(value, bytes_mode="base64").decode()
