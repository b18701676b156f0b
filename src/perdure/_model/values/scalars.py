"""The shapes of values that have no parts."""

from __future__ import annotations

import base64
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from functools import cached_property, lru_cache
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AnyHttpUrl, AnyUrl, HttpUrl, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import core_schema

from perdure._model.values import classes
from perdure._model.values.shapes import (
    ANY,
    FAMILIES,
    NOTHING,
    READERS,
    WRITERS,
    OtherChoice,
    Problem,
    Shape,
    Survey,
    Writer,
    shape_of,
    write_unannotated,
)

LARGEST_INT = 10**4299  # JSON parsers stop at 4,300 digits
_TEXT_AND_NUMBERS = (str, int, float, Decimal)


class Scalar(Shape):
    """`dump` gives what pydantic_core can write as JSON. Under its own annotation, a value needs no tag."""

    kind: Any

    def __init__(self, kind: type, tag: str = "", dump: Callable[[Any], Any] | None = None) -> None:
        self.kind = kind
        self.label = kind.__name__
        self.tag = tag
        self.plain = None if tag else kind
        self._dump = dump

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is self.kind:
            return value if self._dump is None else self._dump(value)
        return self.write_other(value, writer, depth)

    def write_named(self, value: Any, writer: Writer, depth: int) -> Any:
        data = self.write(value, writer, depth)
        return writer.tag(self.tag, data) if self.tag and type(data) is not dict else data

    def write_other(self, value: Any, writer: Writer, depth: int) -> Any:
        known = shape_of(type(value)) is not None
        if writer.strict and type(value) is bool:
            raise self.misfit(value)
        if isinstance(value, self.kind) and known:
            return write_unannotated(value, writer, depth)  # such as a StrEnum's member for a str
        if (writer.converts or not known) and isinstance(value, (self.kind, *_TEXT_AND_NUMBERS)):
            # Such as 0 for a Decimal, or numpy's float64 for a float: the annotation says what it is to be.
            with suppress(Exception):
                converted = self.convert(value)
                if type(converted) is self.kind and converted == value:
                    return self.write(converted, writer, depth)
        raise self.misfit(value)

    def convert(self, value: Any) -> Any:
        if self.kind is float and isinstance(value, float):
            return float(value)
        return self._adapter.validate_json(_ANYTHING.dump_json(value))

    def read_bare(self, data: Any) -> Any:
        if type(data) is self.kind:
            return data
        try:
            return self._adapter.validate_python(data)
        except ValueError:
            raise self.misfit(data) from None

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        plain: Any = {"type": "none" if self.kind is type(None) else self.label, "strict": True}
        return NOTHING if self.tag else plain

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.kind)


_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)


class Integer(Scalar):
    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is not int:
            return self.write_other(value, writer, depth)
        if -LARGEST_INT < value < LARGEST_INT:
            return value
        raise Problem("is an int of over 4,299 digits", "Pass it as text or bytes.")


class Float(Scalar):
    """As for a type checker, an int will do; and it stays one."""

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is float:
            return value
        if type(value) is not int:
            return self.write_other(value, writer, depth)
        writer.exact = True
        return WRITERS[int].write(value, writer, depth)

    def read_bare(self, data: Any) -> Any:
        return data if type(data) is int else super().read_bare(data)

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        survey.floats = True
        return super().schema(survey)


class Number(Scalar):
    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is not Decimal:
            return self.write_other(value, writer, depth)
        if not value.is_finite():
            writer.exact = True
        return str(value)

    def read_bare(self, data: Any) -> Any:
        try:
            return Decimal(data) if type(data) is str else super().read_bare(data)
        except ArithmeticError:
            return super().read_bare(data)


class Tagged(Scalar):
    """Always in its tag: pydantic's models read bytes in their own way, and a secret has to be found to be masked."""

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if self.kind is bytes and isinstance(value, bytearray | memoryview) and writer.converts:
            value = bytes(value)
        if type(value) is not self.kind:
            return self.write_other(value, writer, depth)
        more = {"bytes": True} if self.kind is SecretBytes else {}
        return writer.tag(self.tag, super().write(value, writer, depth), **more)


class Moment(Scalar):
    """A datetime or a time, with its zone."""

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is not self.kind:
            return self.write_other(value, writer, depth)
        if value.tzinfo is None and not value.fold:
            return value
        writer.exact = True
        text = value.isoformat().replace("+00:00", "Z") if value.utcoffset() == timedelta(0) else value.isoformat()
        more = _zone_of(value) | ({"fold": 1} if value.fold else {})
        return writer.tag(self.tag, text, **more) if more else text

    def convert(self, value: Any) -> Any:
        """A subclass, such as pandas' or pendulum's, keeps its zone."""
        names = ("year", "month", "day") * (self.kind is datetime) + ("hour", "minute", "second", "microsecond")
        return self.kind(*(getattr(value, name) for name in names), value.tzinfo, fold=value.fold)

    def read_bare(self, data: Any) -> Any:
        with suppress(TypeError, ValueError):
            return self.kind.fromisoformat(data)
        return super().read_bare(data)

    def read_named(self, data: dict[str, Any]) -> Any:
        value = self.read_bare(data["value"]).replace(fold=data.get("fold", 0))
        if "name" in data:
            return value.replace(tzinfo=timezone(value.utcoffset(), data["name"]))
        if "zone" not in data:
            return value
        try:
            zone = ZoneInfo(data["zone"])
        except (LookupError, ValueError):
            raise Problem(f"is in the zone {data['zone']:.80}, which is not known here", "Install tzdata.") from None
        local = value.replace(tzinfo=zone)
        # If the zone's rules have changed since, the instant stands.
        return local if local.utcoffset() == value.utcoffset() else value.astimezone(zone)


def _zone_of(value: datetime | time) -> dict[str, Any]:
    zone: Any = value.tzinfo
    if zone is None:
        return {}
    if type(zone) is timezone:
        return {} if zone.tzname(None) == timezone(zone.utcoffset(None)).tzname(None) else {"name": zone.tzname(None)}
    if isinstance(zone, ZoneInfo) and zone.key:
        return {"zone": zone.key}
    # Other libraries' zones become the standard ones. dateutil's tzlocal, which boto3 gives, has only an offset.
    if zone.utcoffset(None) is not None or type(zone).__name__ == "tzlocal":
        return {}
    name = getattr(zone, "zone", None) or str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2]
    with suppress(LookupError, ValueError, TypeError):
        return {"zone": ZoneInfo(name).key}
    raise Problem(f"is in a zone that has no name, a {type(zone).__qualname__}", "Use zoneinfo.ZoneInfo.")


class Member(Scalar):
    """Of an enum. It is stored by its value if that is text or a whole number, and else by its name."""

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        if type(value) is not self.kind:
            return self.write_other(value, writer, depth)
        if type(value.value) not in (str, int):
            return writer.tag("enum", value.name, by_name=True)
        if isinstance(value, Flag):
            writer.exact = True
        return value.value

    def write_named(self, value: Any, writer: Writer, depth: int) -> Any:
        data = self.write(value, writer, depth)
        return (data if type(data) is dict else writer.tag("enum", data)) | {"class": classes.path_of(self.kind)}

    def read_bare(self, data: Any) -> Any:
        try:
            return self.kind(data)
        except (ValueError, TypeError):
            raise Problem(f"is no longer a member of {self.label}") from None

    def read_tagged(self, kind: str, data: dict[str, Any]) -> Any:
        return self.read_named(data) if kind == "enum" else super().read_tagged(kind, data)

    def read_named(self, data: dict[str, Any]) -> Any:
        members = getattr(self.kind, "__members__", {})
        return self.read_bare(members.get(data["value"]) if data.get("by_name") else data["value"])


@lru_cache(maxsize=1024)
def member_shape(kind: type) -> Member | None:
    return Member(kind, "enum") if issubclass(kind, Enum) else None


def _read_member(data: dict[str, Any]) -> Any:
    if "class" not in data:
        return data["value"]
    shape = member_shape(classes.find(data["class"], Enum) or object)
    if shape is None:
        raise Problem(f"is of {classes.not_found(data['class'])}")
    return shape.read_named(data)


class Choice(Shape):
    """A Literal."""

    def __init__(self, options: tuple[Any, ...]) -> None:
        self.options = options
        self.label = f"Literal[{', '.join(map(repr, options))}]"
        self._typed = {(type(option), option) for option in options}

    def write(self, value: Any, writer: Writer, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, str | int | bytes | Enum | None):
            if (kind, value) in self._typed:
                writer.exact |= kind is not str
                return ANY.write(value, writer, depth)
            if value in self.options and kind is not bool and writer.converts:
                option = self.options[self.options.index(value)]
                return ANY.write(value if isinstance(value, Enum) else option, writer, depth)
            raise OtherChoice(f"is not one of {self.label:.200}", "Change the value or the annotation.")
        raise self.misfit(value)

    def read_bare(self, data: Any) -> Any:
        for option in self.options:
            if data == getattr(option, "value", option):
                return data if (type(data), data) in self._typed else option
        raise self.misfit(data)

    def schema(self, survey: Survey) -> core_schema.CoreSchema:
        words = [option for option in self.options if type(option) is str]
        return core_schema.literal_schema(words) if words else NOTHING


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode()


def _read_secret(data: dict[str, Any]) -> Any:
    return SecretBytes(base64.urlsafe_b64decode(data["value"])) if data.get("bytes") else SecretStr(data["value"])


def _register(*shapes: Scalar) -> None:
    for shape in shapes:
        WRITERS[shape.kind] = shape
        if shape.tag:
            READERS[shape.tag] = getattr(shape, "read_named", lambda data, shape=shape: shape.read_bare(data["value"]))


_register(
    Scalar(type(None)),
    Scalar(bool),
    Scalar(str),
    Integer(int),
    Float(float),
    Number(Decimal, "decimal"),
    Scalar(UUID, "uuid"),
    Scalar(date, "date"),
    Scalar(timedelta, "timedelta"),
    Moment(datetime, "datetime"),
    Moment(time, "time"),
    Scalar(type(Path()), "path", str),
    Scalar(PurePosixPath, "posix_path", str),
    *(Scalar(kind, kind.__name__, str) for kind in (IPv4Address, IPv6Address, AnyUrl, AnyHttpUrl, HttpUrl)),
    Tagged(PureWindowsPath, "windows_path", str),
    Tagged(bytes, "bytes", _base64),
    Tagged(bytearray, "bytearray", _base64),
    Tagged(SecretStr, "secret", SecretStr.get_secret_value),
    Tagged(SecretBytes, "secret", lambda secret: _base64(secret.get_secret_value())),
)
READERS.update(
    bytes=lambda data: base64.urlsafe_b64decode(data["value"]),
    bytearray=lambda data: bytearray(base64.urlsafe_b64decode(data["value"])),
    windows_path=lambda data: PureWindowsPath(data["value"]),
    secret=_read_secret,
    enum=_read_member,
)
FAMILIES.append(member_shape)
