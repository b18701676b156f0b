"""Exceptions to JSON text and back, with no pickle and without running their `__init__`."""

import json
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from pydantic_core import PydanticCustomError, ValidationError

from perdure._model.codec import codec_for

_TEXT = 16_000  # characters of a message, a traceback or one attribute
_TOTAL = 128_000  # characters of all of one error's attributes
_DEPTH = 3  # of causes and groups
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class Failure(NamedTuple):
    """A stored error, for people to read."""

    type: str
    message: str
    traceback: str

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def record(error: BaseException) -> str:
    stored = _record(error, 0)
    with suppress(Exception):
        lines = traceback.format_exception(type(error), error, _users_part(error))
        stored["traceback"] = "".join(_cut(line, 2000) for line in lines)[-_TEXT:]
    return json.dumps(stored, separators=(",", ":"))


def describe(text: str) -> Failure:
    stored = json.loads(text)
    name = stored["types"][0].split(":")[1].rpartition("<locals>.")[2]
    return Failure(name, storable(stored["message"]), storable(stored.get("traceback", "")))


def rebuild(text: str, known: Sequence[type] = ()) -> BaseException:
    """The recorded error. `known` are classes to prefer when several have the recorded name."""
    return _rebuild(json.loads(text), known)


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _users_part(error: BaseException) -> Any:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("perdure._"):
        frames = frames.tb_next
    return frames


def _cut(text: str, size: int = _TEXT) -> str:
    return text if len(text) <= size else f"{text[:size]}... ({len(text):,} characters in all)"


def _message(error: BaseException) -> str:
    try:
        return _cut(str(error))
    except Exception:
        return "(its message cannot be printed)"


def _path(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _record(error: BaseException, depth: int) -> dict[str, Any]:
    stored: dict[str, Any] = {
        "types": [_path(kind) for kind in type(error).__mro__ if issubclass(kind, BaseException)],
        "message": _message(error),
    }
    if isinstance(error, BaseExceptionGroup):
        stored["args"] = [_cut(error.message)]
        stored["group"] = [_record(member, depth + 1) for member in error.exceptions[: 16 if depth < _DEPTH else 1]]
    else:
        stored["args"] = [_packed_argument(item) for item in error.args[:32]]
    if isinstance(error, ValidationError):
        found = error.errors(include_url=False, include_context=False)[:50]
        listed = [
            [each["type"], _cut(each["msg"], 500), each["loc"], _packed_argument(each["input"])] for each in found
        ]
        stored["invalid"] = [error.title, listed]
    room = _TOTAL
    for name, value in _attributes(error):
        try:
            packed = _pack(value, depth)
            size = len(json.dumps(packed))
            if size > min(room, _TEXT):
                raise ValueError("too large")
        except Exception:
            stored.setdefault("dropped", {})[name] = type(value).__qualname__
        else:
            room -= size
            stored.setdefault("attributes", {})[name] = packed
    if error.__cause__ is not None and depth < _DEPTH:
        stored["cause"] = _record(error.__cause__, depth + 1)
    return stored


def _attributes(error: BaseException) -> Iterator[tuple[str, Any]]:
    yield from list(vars(error).items())[:200]
    for kind in type(error).__mro__:
        if kind not in (BaseException, BaseExceptionGroup):
            for name, member in vars(kind).items():
                if isinstance(member, MemberDescriptorType) and hasattr(error, name):
                    value = getattr(error, name)
                    # The built-in errors tell a field that is unset from one that was set to None.
                    if value is not None or kind.__module__ != "builtins":
                        yield name, value


def _packed_argument(value: object) -> Any:
    if type(value) is str:
        return _cut(value)
    with suppress(Exception):
        packed = _pack(value, _DEPTH - 1)
        if len(json.dumps(packed)) <= _TEXT:
            return packed
    return f"<a {type(value).__qualname__} that could not be stored>"


def _pack(value: Any, depth: int) -> Any:
    """An error's fields have no annotations to go by, so each value is stored with its type."""
    kind: Any = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    if kind is dict:
        return {"dict": [[_pack(key, depth), _pack(item, depth)] for key, item in value.items()]}
    if kind in _CONTAINERS.values():
        return {kind.__name__: [_pack(item, depth) for item in value]}
    if isinstance(value, BaseException) and depth < _DEPTH:
        return {"error": _record(value, depth + 1)}
    return {"typed": [_path(kind), codec_for(kind, "An attribute").encode(value)[0]]}


def _unpack(packed: Any) -> Any:
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    if tag == "dict":
        return {_unpack(key): _unpack(item) for key, item in content}
    if tag == "error":
        return _rebuild(content, ())
    if tag == "typed":
        kind = _find(content[0], object, ())
        if kind is None:
            raise LookupError(content[0])
        return codec_for(kind, "An attribute").decode(content[1])
    return _CONTAINERS[tag](map(_unpack, content))


def _argument(packed: Any) -> Any:
    try:
        return _unpack(packed)
    except Exception:
        return "<a value whose class has changed>"


def _find(path: str, base: type, known: Sequence[type]) -> Any:
    """A class that is already loaded: stored text never makes the worker import anything."""
    if match := next((kind for kind in known if _path(kind) == path), None):
        return match
    module, _, name = path.partition(":")
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if isinstance(found, type) and issubclass(found, base):
        return found
    # The class is local to a function, or its module was moved, or is a script in one of the two processes.
    namesakes = [kind for kind in dict.fromkeys(_descendants(base)) if kind.__qualname__ == name]
    exact = [kind for kind in namesakes if kind.__module__ == module]
    moved = [kind for kind in namesakes if kind in known or "__main__" in (module, kind.__module__)]
    if not (exact or moved) and len(namesakes) == 1 and namesakes[0].__module__ != "builtins":
        return namesakes[0]
    return next(reversed(exact or moved), None)


def _descendants(base: type) -> Iterator[type]:
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        yield kind
        yield from _descendants(kind)


def _rebuild(stored: dict[str, Any], known: Sequence[type]) -> BaseException:
    if "invalid" in stored:  # pydantic's error cannot be made in the usual way, and steps raise it often
        title, listed = stored["invalid"]
        details: Any = [
            {"type": PydanticCustomError(kind, storable(text)), "loc": tuple(place), "input": _argument(given)}
            for kind, text, place, given in listed
        ]
        return ValidationError.from_exception_data(title, details)
    dropped: dict[str, str] = dict(stored.get("dropped", {}))
    attributes = {}
    for name, packed in stored.get("attributes", {}).items():
        try:
            attributes[name] = _unpack(packed)
        except Exception:
            dropped[name] = "value whose class has changed"
    args = [_argument(packed) for packed in stored["args"]]
    if "group" in stored:
        args.append([_rebuild(member, known) for member in stored["group"]])
    for path in stored["types"]:
        with suppress(Exception):
            kind = _find(path, BaseException, known)
            error = _make(kind, args, attributes)
            if dropped or path != stored["types"][0] or _message(error)[:_TEXT] != stored["message"][:_TEXT]:
                error = _make(_stand_in(kind, stored, dropped), args, attributes)
            if "cause" in stored:
                error.__cause__ = _rebuild(stored["cause"], known)
            return error
    return Exception(stored["message"])


def _make(kind: type[BaseException], args: list[Any], attributes: dict[str, Any]) -> BaseException:
    # The nearest `__new__` that is not Python code, which might want the arguments of `__init__`.
    new: Any = next(base.__new__ for base in kind.__mro__ if isinstance(vars(base).get("__new__"), BuiltinFunctionType))
    error: BaseException = new(kind) if issubclass(kind, OSError) else new(kind, *args)
    object.__setattr__(error, "args", tuple(args))
    for name, value in attributes.items():
        object.__setattr__(error, name, value)
    return error


def _stand_in(kind: type[BaseException], stored: dict[str, Any], dropped: dict[str, str]) -> type[BaseException]:
    """A subclass under the recorded name, for an error that could not be kept whole."""
    module, _, name = stored["types"][0].partition(":")

    def explain(error: BaseException, attribute: str) -> Any:
        # A property such as `request` often only fronts for `_request`.
        held = dropped.get(attribute) or dropped.get(f"_{attribute}")
        if held is None:
            raise AttributeError(f"{name!r} object has no attribute {attribute!r}")
        raise AttributeError(
            f"{name}.{attribute} is gone: it held a {held}, which could not be stored, and a body sees an error as it "
            "was stored. In the step, put what the body needs into an attribute of plain data."
        )

    body = {"__module__": module, "__qualname__": name, "__getattr__": explain, "__str__": lambda _: stored["message"]}
    return type(name.rpartition(".")[2], (kind,), body)
