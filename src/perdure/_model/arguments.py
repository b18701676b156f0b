"""A call's arguments as one JSON object, in which each is written by its own annotation."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from perdure._model.codec import Codec, admit, exact_text
from perdure._model.values import digests, format_1, tags
from perdure._model.values.annotations import adopt_typed_dicts, shape_for
from perdure._model.values.comparing import equivalent
from perdure._model.values.shapes import ANY, Layout, Writer
from perdure._model.values.snapshots import Snapshot, snapshot_of

_DIGEST = "#sha256"  # no parameter's name can end like these
_LAYOUTS = "#fields"
_KEPT_WHOLE = 4096  # characters of one argument; a larger one is kept as a digest
_NO_CLASSES: tuple[frozenset[Layout], None] = frozenset(), None


class Part(NamedTuple):
    start: int
    end: int
    layouts: frozenset[Layout]
    snapshot: Snapshot | None


class LongText(str):
    """Arguments that know where each of them lies, so that a large one is digested without being read again."""

    writer: Arguments
    parts: dict[str, Part]

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Arguments(Codec):
    def __init__(self, hints: dict[str, Any], what: str) -> None:
        make: Any = TypedDict
        for hint in hints.values():
            adopt_typed_dicts(hint)
        super().__init__(make("Arguments", hints, total=False), what)
        self.shapes = {name: shape_for(hint) for name, hint in hints.items()}
        self._hints = hints
        self._keys = {name: f"{json.dumps(name, ensure_ascii=False)}:" for name in (*hints, tags.BY_POSITION)}

    def text(self, value: Any, *, strict: bool = False, checks: bool = True) -> str:
        pieces = []
        written: list[tuple[frozenset[Layout], Snapshot | None]] = []
        secrets = False
        for name, item in value.items():
            if type(item) is self._hints.get(name) and (text := exact_text(item)):
                pieces.append(self._keys[name] + text)
                written.append(_NO_CLASSES)
                continue
            shape = self.shapes.get(name, ANY)
            if type(item) is list and (snapshot := snapshot_of(item, shape)):
                before, after = (f'{tags.MARK}"exact","value":[', "]}") if snapshot.exact else ("[", "]")
                pieces.append(f"{self._keys[name]}{before}{snapshot.text}{after}")
                written.append((frozenset(), snapshot))
                continue
            writer = Writer()
            if strict or not checks:
                writer.strict = strict
                writer.checks = checks
            pieces.append(self._keys[name] + self.write(shape, item, writer, name))
            written.append((writer.layouts, None))
            if writer.exact and tags.holds_secret(pieces[-1]):
                secrets = True
        text = f"{{{','.join(pieces)}}}"
        if len(text) <= _KEPT_WHOLE:
            return admit(text, self.what) if secrets else text
        long = LongText(admit(text, self.what, secrets=secrets))
        long.writer = self
        long.parts = {}
        end = 0
        for name, piece, more in zip(value, pieces, written, strict=True):
            start = end + 1 + len(self._keys[name])
            end += 1 + len(piece)
            long.parts[name] = Part(start, end, *more)
        return long

    def decode(self, text: str) -> Any:
        if type(text) is LongText and text.writer is self:  # the code may have changed since
            return {name: self._decode_part(text, name) for name in text.parts}
        if tags.QUOTED not in text:
            return self.validate(text)
        stored = from_json(text)
        plain = {name: item for name, item in stored.items() if name in self.shapes and tags.kind_of(item) is None}
        values = self.validate(to_json(plain)) if plain else {}
        return {
            name: values[name] if name in plain else self.read(self.shapes.get(name, ANY), item, name)
            for name, item in stored.items()
            if name in self._keys
        }

    def _decode_part(self, text: LongText, name: str) -> Any:
        start, end, _, snapshot = text.parts[name]
        return snapshot.copy() if snapshot else self.decode(f"{{{self._keys[name]}{text[start:end]}}}")[name]

    def compact(self, text: str) -> str:
        """`text` with each large argument replaced by its digest."""
        if len(text) <= _KEPT_WHOLE:
            return text
        if not isinstance(text, LongText):
            text = self.text(self.decode(text), checks=False)
            return self.compact(text) if isinstance(text, LongText) else text
        pieces = []
        for name, (start, end, layouts, snapshot) in text.parts.items():
            if end - start <= _KEPT_WHOLE:
                pieces.append(self._keys[name] + text[start:end])
                continue
            digest = digests.spelled(snapshot.digest) if snapshot else digests.digest(text[start:end])
            pieces.append(f'{json.dumps(name + _DIGEST)}:"{digest}"')
            if layouts:
                pieces.append(f"{json.dumps(name + _LAYOUTS)}:{to_json(sorted(layouts)).decode()}")
        return f"{{{','.join(pieces)}}}"

    def digested(self, recorded: str) -> dict[str, tuple[str, Iterable[Layout]]]:
        """The digests in a compact text, each with the fields that its argument's classes had."""
        stored = from_json(recorded) if _DIGEST in recorded else {}
        names = [name.removesuffix(_DIGEST) for name in stored if name.endswith(_DIGEST)]
        return {name: (stored[name + _DIGEST], stored.get(name + _LAYOUTS, ())) for name in names}

    def has_digest(self, name: str, value: object, digest: str, layouts: Iterable[Layout]) -> bool:
        """As for an argument that is kept whole, a field that a class has gained does not count at its default."""
        if not digests.is_current(digest):
            return digest == format_1.digest(self.adapter, {name: value})
        writer = Writer()
        writer.checks = False
        writer.earlier = layouts
        return digest == digests.digest(self.write(self.shapes[name], value, writer, name))

    def is_same(self, name: str, recorded: object, value: object, *, untagged: bool) -> bool:
        """Whether `value` is the argument that was `recorded`. If that was `untagged`, format 1 may have lost types."""
        if equivalent(recorded, value):
            return True
        former = format_1.copy(self.adapter, {name: value}) if untagged else None
        return former is not None and equivalent(recorded, former[name])

    def fingerprint(self, text: str) -> str:
        """Equal for equal arguments in every process, and after a class has gained a field with a default."""
        if _is_flat(text):
            return text
        pieces = []
        for name, value in self.decode(text).items():
            writer = Writer()
            writer.checks = False
            writer.earlier = [()]  # so every field that is at its default is left out
            pieces.append(self._keys[name] + self.write(self.shapes[name], value, writer, name))
        return digests.digest(f"{{{','.join(pieces)}}}")

    def former_fingerprint(self, text: str) -> str:
        """As the open groups of format 1 have stored it."""
        values = None
        if tags.TAG in text:
            values = {name: item for name, item in self.decode(text).items() if name in self.shapes}
            former = format_1.text(self.adapter, values)
            if former is None:
                return digests.digest(text)
            text = former
        if _is_flat(text):
            return text
        return format_1.digest(self.adapter, self.decode(text) if values is None else values, read=values is not None)

    def sends_again(self, text: str, *, former: bool = False) -> bool:
        """Whether today's classes give these arguments the fields that they were stored with, and no others.

        If they are in the `former` format, their first attempt too was sent what pydantic made of them.
        """
        values = self.decode(text)
        forms = [self.text(values, checks=False)]
        if former:
            forms.append(tags.escaped(format_1.text(self.adapter, values) or "0"))
        stored = _unordered(tags.plain_data(text), former)
        return any(_unordered(tags.plain_data(form), former) == stored for form in forms)


def _is_flat(text: str) -> bool:
    return "[" not in text and text.count("{") == 1


def _unordered(data: Any, names_only: bool) -> Any:
    if isinstance(data, dict):
        return {name: _unordered(item, names_only) for name, item in sorted(data.items())}
    if isinstance(data, list):
        return sorted((_unordered(item, names_only) for item in data), key=repr)
    return None if names_only else repr(data)
