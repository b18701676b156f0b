"""Looking inside a value: where it differs from another, and which part JSON cannot hold."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from perdure._model import limits


def parts_of(value: Any) -> dict[str, Any] | None:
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
    before, after = parts_of(value), parts_of(copy)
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


def culprit(value: Any, path: str, depth: int = 0) -> str | None:
    """The first part of `value` that JSON cannot hold at all."""
    if depth > limits.VALUE_DEPTH:
        return f"it holds itself, or is nested more than {limits.VALUE_DEPTH} levels deep"
    if (parts := parts_of(value)) is not None:
        return next(filter(None, (culprit(item, path + part, depth + 1) for part, item in parts.items())), None)
    try:
        to_json(value, bytes_mode="base64")
    except Exception:
        problem = "text with a lone surrogate" if isinstance(value, str) else f"a {type(value).__qualname__}"
        return f"{path or 'the value':.200} is {problem}, which JSON cannot hold"
    return None
