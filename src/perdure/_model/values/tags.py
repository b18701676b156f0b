"""What JSON loses is stored beside the value, in an object: `{"$perdure": "decimal", "value": "1.10"}`.

A text whose outermost object is not a tag is plain JSON, which pydantic reads by the annotation, as in format 1.
"""

import json
import re
from typing import Any

TAG = "$perdure"
MARK = f'{{"{TAG}":'  # within a string its quotes are escaped, and a user's dict with this key is written as pairs
QUOTED = f'"{TAG}'  # a text without this has no tags, whatever keys it has once it is parsed
BY_POSITION = f"{TAG} by position"  # beside a decorated step's arguments: those that were passed without their names
MASK = "**********"

_UNCHECKED = f'{MARK}"unchecked","value":'  # the SQL function `start` writes it too
_SECRET = f'{MARK}"secret"'
_SECRET_TEXT = re.compile(rf'({re.escape(_SECRET)},"value":")(?:[^"\\]|\\.?)*+', re.DOTALL)


def kind_of(data: Any) -> str | None:
    return data.get(TAG) if type(data) is dict else None


def escaped(text: str) -> str:
    """The same plain JSON, in which no key is taken for a tag. The migration from format 1 does this too."""
    return text.replace(QUOTED, r'"\u0024perdure')


def holds_secret(text: str) -> bool:
    return _SECRET in text


def masked(text: str) -> str:
    """`text` without its secrets. It may have been cut short."""
    return _SECRET_TEXT.sub(rf"\1{MASK}", text) if holds_secret(text) else text


def plain_data(text: str, *, secrets: bool = False) -> Any:
    """What people are shown: JSON data, without tags and, unless they are asked for, without secrets."""
    return json.loads(text if secrets else masked(text), object_hook=untagged) if QUOTED in text else json.loads(text)


def shown(text: str) -> str:
    """For a message that quotes a stored value."""
    return json.dumps(plain_data(text), ensure_ascii=False, separators=(",", ":")) if QUOTED in text else text


def unchecked(arguments: str) -> str:
    """The text to store for arguments from a caller that does not know the annotations."""
    return f"{_UNCHECKED}{arguments}}}"


def unchecked_in(text: str) -> str | None:
    """The arguments that `unchecked` was given, or None if `text` is not from there."""
    return text[len(_UNCHECKED) : -1] if text.startswith(_UNCHECKED) else None


def untagged(data: dict[str, Any]) -> Any:
    kind = data.get(TAG)
    if kind is None or "value" not in data:
        data.pop(BY_POSITION, None)
        return data
    if kind == "dict":
        return {key if type(key) is str else json.dumps(key): item for key, item in data["value"]}
    return data["value"]


def size_of(text: str) -> int:
    """The size of the value that the user passed: its text without escapes, and its bytes without base64."""
    if len(text) > 100 and ("\\" in text or MARK in text):
        return _size(json.loads(text))
    return len(text) if text.isascii() else len(text.encode())


def _size(data: Any) -> int:
    if type(data) is str:
        return len(data.encode(errors="replace"))
    if type(data) is list:
        return sum(map(_size, data)) + len(data)
    if type(data) is not dict:
        return len(str(data))
    if data.get(TAG) in ("bytes", "bytearray"):
        return len(data["value"].rstrip("=")) * 3 // 4
    return _size(data["value"]) if TAG in data else sum(_size(key) + _size(item) + 2 for key, item in data.items())
