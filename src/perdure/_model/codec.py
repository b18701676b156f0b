"""Values to JSON text and back, by their annotations. What would not come back equal is refused."""

import dataclasses
import hashlib
import json
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NewType

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from perdure._model import limits
from perdure._model.errors import UnstorableValue

_CONFIG = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
_FIX = "Annotate it with its exact type (a dataclass or a pydantic model serves), or convert it to plain JSON data."


class Codec:
    """The codec for one annotation. `what` names the value in errors."""

    def __init__(self, annotation: Any, what: str) -> None:
        # pydantic takes a configuration for a dataclass or a TypedDict only from a type around it.
        wrapper: Any = NewType
        adapter: TypeAdapter[Any] = TypeAdapter(wrapper("Stored", annotation), config=_CONFIG)
        self.annotation, self.what = annotation, what
        self._dump, self._load = adapter.serializer.to_json, adapter.validator.validate_json
        self._plain = adapter.serializer.to_python

    def encode(self, value: object) -> tuple[str, Any]:
        """The text to store, and the copy that a reader of that text gets."""
        try:
            data = self._dump(value, warnings=False, round_trip=True, by_alias=True)
        except Exception as error:
            raise self._refusal(_culprit(value, "") or f"it cannot be written as JSON ({error!s:.200})") from None
        if len(data) > limits.VALUE_BYTES:
            raise UnstorableValue(
                f"{self.what} cannot be stored: {len(data):,} bytes are over the limit of {limits.VALUE_BYTES:,}. "
                "Keep it in a file or a table, and pass a reference."
            )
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
            return self._load(text)
        except ValidationError as error:
            first = error.errors(include_url=False)[0]
            if first["type"] == "json_invalid" and (culprit := _culprit(original, "")):
                raise self._refusal(culprit) from None
            path = ".".join(str(part) for part in first["loc"]) or "the value"
            raise UnstorableValue(
                f"{self.what} must fit the annotation, and {path:.200} (a {type(first['input']).__name__} in JSON) "
                f"does not: {first['msg']:.200}. Change the value or the annotation."
            ) from None
        except Exception as error:
            raise UnstorableValue(f"{self.what} cannot be read back: a validator raised {error!r:.200}.") from None

    def canonical(self, value: object) -> Any:
        """A form of `value` that is equal for equal values in every process."""
        return _canonical(self._plain(value, warnings=False, round_trip=True))

    def _refusal(self, problem: str) -> UnstorableValue:
        return UnstorableValue(f"{self.what} cannot be stored: {problem}. {_FIX}")


@lru_cache(maxsize=512)
def codec_for(annotation: Any, what: str) -> Codec:
    return Codec(annotation, what)


def loosely(value: object, what: str) -> tuple[str, bool]:
    """Encode for a reader whose annotation is not known here; and say whether plain JSON gives `value` back."""
    codec = codec_for(Any, what)
    try:
        return codec.encode(value)[0], True
    except UnstorableValue:
        if _culprit(value, ""):
            raise
    plain = json.loads(to_json(value, by_alias=True, round_trip=True, bytes_mode="base64"))
    return codec.encode(plain)[0], False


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


def _parts(value: Any) -> dict[str, Any] | None:
    """The parts of a container, by the piece of path that leads to each."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if isinstance(value, BaseModel):
        return {f".{name}": item for name, item in (*value, *(value.__pydantic_private__ or {}).items())}
    if dataclasses.is_dataclass(value):
        return {f".{field.name}": getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def difference(value: Any, copy: Any, path: str) -> str | None:
    """Where `copy` is not the same as `value`. It names types and never values, which may be secret."""
    here = f"{path or 'the value':.200}"
    if isinstance(value, datetime) and isinstance(copy, datetime):
        # In the hour that a zone repeats, a time is unequal even to the same time at a fixed offset.
        value, copy = (each if each.tzinfo is None else each.astimezone(UTC) for each in (value, copy))
    before, after = _parts(value), _parts(copy)
    if before is None or after is None:
        try:
            if value == copy or (value != value and copy != copy):  # NaN is stored exactly, yet unequal to itself
                return None
        except Exception:
            pass
    if type(value) is not type(copy):
        return f"{here} is a {type(value).__qualname__} and would come back as a {type(copy).__qualname__}"
    if before is None or after is None:
        return f"{here}, a {type(value).__qualname__}, would come back changed"
    if before.keys() != after.keys():
        return f"the keys or fields of {here} would come back changed, such as {min(before.keys() ^ after.keys()):.80}"
    return next(filter(None, (difference(item, after[part], path + part) for part, item in before.items())), None)


def _culprit(value: Any, path: str, depth: int = 0) -> str | None:
    """The first part of `value` that JSON cannot hold at all."""
    if depth > limits.VALUE_DEPTH:
        return f"it holds itself, or is nested more than {limits.VALUE_DEPTH} levels deep"
    if (parts := _parts(value)) is not None:
        return next(filter(None, (_culprit(item, path + part, depth + 1) for part, item in parts.items())), None)
    try:
        to_json(value, bytes_mode="base64")
    except Exception:
        problem = "text with a lone surrogate" if isinstance(value, str) else f"a {type(value).__qualname__}"
        return f"{path or 'the value':.200} is {problem}, which JSON cannot hold"
    return None
