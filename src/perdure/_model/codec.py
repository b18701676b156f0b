"""Values to JSON text and back. A value comes back as it went, or is refused."""

import copy
from functools import lru_cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from perdure._model import limits, storage
from perdure._model.errors import UnstorableValue
from perdure._model.values import classes, tags
from perdure._model.values.annotations import adopt_typed_dicts, shape_for
from perdure._model.values.comparing import parts_of
from perdure._model.values.custom import adapter_for, complaint
from perdure._model.values.shapes import Misfit, Objection, Problem, Shape, TooDeep, Writer

_SMALL = 100_000  # characters, which are under every limit however they are counted
_SHORT_TEXT = 500
_SHORT_INT = 2**63


class Rejected(UnstorableValue):
    """A validator or a constraint rejects the value. Apart from that it can be stored."""


class Codec:
    """The codec for one annotation. `what` names the value in errors."""

    def __init__(self, annotation: Any, what: str) -> None:
        adopt_typed_dicts(annotation)
        self.annotation = annotation
        self.what = what
        self.adapter = adapter_for(annotation)
        self._load = self.adapter.validator.validate_json
        self.shape = shape_for(annotation)

    def text(self, value: object, *, strict: bool = False, checks: bool = True) -> str:
        """The text to store. See `Writer` for the options."""
        if type(value) is self.annotation and (text := exact_text(value)):
            return text
        writer = Writer()
        writer.strict = strict
        writer.checks = checks
        return admit(self.write(self.shape, value, writer), self.what)

    def encode(self, value: object) -> tuple[str, Any]:
        """The text to store, and the copy that a reader of that text gets."""
        text = self.text(value)
        return text, self.decode(text)

    def decode(self, text: str) -> Any:
        return self.read(self.shape, from_json(text)) if text.startswith(tags.MARK) else self.validate(text)

    def validate(self, text: str | bytes) -> Any:
        """Read plain JSON, as pydantic does."""
        try:
            return self._load(text, by_name=True)
        except ValidationError as error:
            raise UnstorableValue(f"{self.what} must fit the annotation, and {misfit(error)}") from None
        except Exception as error:
            raise UnstorableValue(f"{self.what} cannot be read: a validator raised {error!r:.200}.") from None

    def write(self, shape: Shape, value: object, writer: Writer, root: str = "") -> str:
        try:
            data = shape.write(value, writer, 0)
            if writer.exact and tags.kind_of(data) is None:
                data = writer.tag("exact", data)
            text = to_json(data)
            if writer.deep:
                shape.read(from_json(text))
            return text.decode()
        except Problem as problem:
            kind = Rejected if isinstance(problem, Objection) else UnstorableValue
            if type(problem) is Misfit and not problem.path:
                problem.what += self._pydantic_complaint(root, value)
            raise kind(f"{self.what} cannot be stored: {problem.told(root)}") from None
        except (TooDeep, RecursionError, ValueError) as error:
            if isinstance(error, PydanticSerializationError | UnicodeError) and (place := _surrogate(value, root)):
                cause = f"{place:.200} is text with a lone surrogate, which JSON cannot hold. Pass it as bytes"
            elif writer.deep or not isinstance(error, ValueError):
                cause = f"{root or 'it'} holds itself, or is nested too deeply ({limits.VALUE_DEPTH} levels of JSON)"
            else:
                cause = f"{root or 'it'} cannot be written as JSON ({error!s:.200})"
            raise UnstorableValue(f"{self.what} cannot be stored: {cause}.") from None
        except Exception as error:  # of a property or a default factory
            raise UnstorableValue(f"{self.what} cannot be stored: reading it raised {error!r:.200}.") from None

    def read(self, shape: Shape, data: Any, root: str = "") -> Any:
        classes.look_afresh()
        try:
            return shape.read(data)
        except Problem as problem:
            raise UnstorableValue(f"{self.what} cannot be read back: {problem.told(root)}") from None
        except Exception as error:
            raise UnstorableValue(f"{self.what} cannot be read back: that raised {error!r:.200}.") from None

    def _pydantic_complaint(self, root: str, value: object) -> str:
        try:
            self.adapter.validator.validate_python({root: value} if root else value)
        except Exception as error:
            return f" ({complaint(error)})"
        return ""


def exact_text(value: object) -> str | None:
    """For the commonest values, which JSON holds exactly and which need no checks, if their class is the annotation."""
    kind = type(value)
    if kind is int and -_SHORT_INT < value < _SHORT_INT:  # type: ignore[operator]
        return repr(value)
    if kind is type(None) or kind is bool or (kind is str and len(value) < _SHORT_TEXT and value.isascii()):  # type: ignore[arg-type, attr-defined]
        return to_json(value).decode()
    return None


def misfit(error: ValidationError) -> str:
    first = error.errors(include_url=False)[0]
    path = ".".join(str(part) for part in first["loc"]) or "the value"
    given = "" if first["type"] == "missing" else f" (a {type(first['input']).__name__})"
    return f"{path:.200}{given} does not: {first['msg']:.200}. Change the value or the annotation."


def admit(text: str, what: str, *, secrets: bool = True) -> str:
    """Return `text`, if the database that it is meant for can hold it. Without `secrets`, it is known to have none."""
    if len(text) > _SMALL or tags.TAG in text:
        room = storage.current.get()
        if secrets and not room.encrypted and tags.holds_secret(text):
            raise UnstorableValue(
                f"{what} cannot be stored: it holds a SecretStr or SecretBytes, and the database is not encrypted. "
                "Set PERDURE_ENCRYPTION_KEYS, or have the step fetch the secret itself."
            )
        most = len(text) if text.isascii() else 4 * len(text)
        if most > room.value_bytes and (size := tags.size_of(text)) > room.value_bytes:
            fix = "Keep it in a file" if room.blobs else "Set PERDURE_BLOB_URL, or keep it in a file"
            raise UnstorableValue(
                f"{what} cannot be stored: {size:,} bytes are over the limit of {room.value_bytes:,}. "
                f"{fix} and pass a reference."
            )
    return text


@lru_cache(maxsize=512)
def codec_for(annotation: Any, what: str) -> Codec:
    return Codec(annotation, what)


def plain_text(value: object, what: str) -> str:
    """For a place that holds only plain JSON data."""
    codec = copy.copy(codec_for(Any, ""))
    codec.what = what
    text = codec.text(value)
    if text.startswith(tags.MARK):
        if codec.text(data := tags.plain_data(text)) == text:  # it is plain, and only has a key that looks like a tag
            return tags.escaped(to_json(data).decode())
        path = ""
        while parts := {part: item for part, item in _plain_parts(value).items() if tags.MARK in codec.text(item)}:
            part, value = next(iter(parts.items()))
            path += part
        kind = "a dict with keys that are not text" if type(value) is dict else f"a {type(value).__qualname__}"
        raise UnstorableValue(f"{what} cannot be stored: {path or 'it':.200} is {kind}. Convert it to plain JSON data.")
    return text


def _plain_parts(value: object) -> dict[str, Any]:
    return (parts_of(value) or {}) if type(value) in (list, dict) else {}


def _surrogate(value: object, path: str) -> str | None:
    if isinstance(value, str):
        return (path or "the value") if any("\ud800" <= each <= "\udfff" for each in value) else None
    members = value if isinstance(value, dict | set | frozenset) else ()
    inside = [*(parts_of(value) or {}).items(), *((", in a key or a set,", each) for each in members)]
    return next(filter(None, (_surrogate(item, path + part) for part, item in inside)), None)
