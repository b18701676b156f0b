"""The run's small JSON state."""

from __future__ import annotations

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from perdure._model import limits
from perdure._model.codec import plain_text
from perdure._model.errors import UnstorableValue, UsageError
from perdure._model.records import merged
from perdure._model.values.tags import escaped
from perdure._replay.ambient import Current, surroundings
from perdure._replay.execution import Execution


def as_json(values: dict[str, str]) -> str:
    return escaped("{" + ",".join(f"{json.dumps(key)}:{text}" for key, text in values.items()) + "}")


def _owner() -> Execution | Current:
    found = surroundings()
    if found is None:
        raise UsageError("context can be used only in a workflow's body or a step. Outside, read run.status().context.")
    return found


def _values() -> dict[str, str]:
    owner = _owner()
    return owner.values if isinstance(owner, Execution) else owner._values


def _write(writes: dict[str, str | None]) -> None:
    owner, values = _owner(), merged(_values(), writes)
    if sum(len(key) + len(text) for key, text in values.items()) > limits.CONTEXT_BYTES:
        raise UnstorableValue(
            f"The context would be over its limit of {limits.CONTEXT_BYTES:,} bytes. Delete some keys."
        )
    if isinstance(owner, Execution):
        owner.values = values
    else:
        owner._values, owner._writes = values, {**(owner._writes or {}), **writes}


def _encoded(key: str, value: object) -> str:
    limits.checked_name(key, "A context key")
    text = plain_text(value, f"context[{key!r}]")
    if (size := len(text.encode())) > limits.CONTEXT_VALUE_BYTES:
        fix = "Return large values from a step instead."
        raise UnstorableValue(f"context[{key!r}] is {size:,} bytes, over the limit of 16 KB a value. {fix}")
    return text


class Context(MutableMapping[str, Any]):
    """A mapping of plain JSON values. A read gives a copy, so to change a list or a dict, assign it again."""

    def __getitem__(self, key: str) -> Any:
        return json.loads(_values()[key])

    def __setitem__(self, key: str, value: object) -> None:
        _write({key: _encoded(key, value)})

    def __delitem__(self, key: str) -> None:
        if key not in _values():
            raise KeyError(key)
        _write({key: None})

    def __iter__(self) -> Iterator[str]:
        return iter(_values())

    def __len__(self) -> int:
        return len(_values())

    def set_once(self, key: str, value: object) -> bool:
        """Set `key` unless it is set, and say whether this call set it."""
        if key in _values():
            return False
        self[key] = value
        return True

    def update(self, other: Any = (), /, **values: Any) -> None:
        """Set all of these or, if one is refused, none."""
        _write({key: _encoded(key, value) for key, value in dict(other, **values).items()})


context = Context()
"""The run's own small mapping of JSON values. Its body and its steps read and write it, and `status()` shows it."""
