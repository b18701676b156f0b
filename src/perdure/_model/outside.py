"""Events and operators' answers: values whose sender does not know the annotation that they will be read by."""

import dataclasses
import json
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUserError
from pydantic_core import SchemaValidator, from_json, to_json

from perdure._model.codec import Codec, codec_for, nodes
from perdure._model.errors import UnstorableValue
from perdure._model.parts import culprit, parts_of


def loosely(value: object, what: str) -> tuple[str, bool]:
    """Encode for the sender; and say whether plain JSON gives `value` back."""
    codec = codec_for(Any, what)
    try:
        return codec.encode(value)[0], True
    except UnstorableValue:
        if culprit(value, ""):
            raise
    _check_classes(value, what)
    plain = json.loads(to_json(value, by_alias=False, round_trip=True, bytes_mode="base64"))
    return codec.encode(plain)[0], False


def _check_classes(value: object, what: str) -> None:
    """What not even its own class reads back would reach any receiver changed."""
    if _is_record(value):
        try:
            codec_for(type(value), what).encode(value)  # type: ignore[arg-type]
        except PydanticUserError:
            problem = f"{what} holds a {type(value).__name__}, whose fields cannot be stored."
            raise UnstorableValue(f"{problem} Send data, such as a dict.") from None
    else:
        for part in (parts_of(value) or {}).values():
            _check_classes(part, what)


def adopted(codec: Codec, text: str) -> str:
    """For the receiver: the text to store, from which every pass reads the value that was meant."""
    value = codec.decode(text)
    mirror, invents = _survey(codec)
    other = value if mirror is None else mirror.validate_json(text, by_name=True)
    if other is not value and (rivals := _rivals(value, other)):
        exact = [from_json(codec.dump(each)) == from_json(text) for each in (value, other)]
        if exact != [True, False]:
            fix = "Give each class a Literal field that tells them apart, and send that too."
            raise UnstorableValue(f"{codec.what} fits two classes of a union, {rivals}. {fix}")
    return codec.text(value) if invents else text


@lru_cache(maxsize=512)
def _survey(codec: Codec) -> tuple[SchemaValidator | None, bool]:
    """A validator that breaks a union's ties the other way; and whether a default may differ from read to read."""
    return (
        SchemaValidator(_mirrored(codec.schema), {"val_json_bytes": "base64"}) if "union" in codec.kinds else None,
        any(node.get("default_factory", list) not in (list, dict, set) for node in nodes(codec.schema)),
    )


def _mirrored(schema: Any) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(map(_mirrored, schema))
    if not isinstance(schema, dict):
        return schema
    copy = {name: _mirrored(part) for name, part in schema.items()}
    if copy.get("type") == "union" and copy.get("mode") != "left_to_right":
        copy["choices"].reverse()
    return copy


def _rivals(value: object, other: object) -> str | None:
    """The first two classes that these readings of one text disagree on."""
    if type(value) is not type(other):
        both = _is_record(value) and _is_record(other)
        return f"{type(value).__name__} and {type(other).__name__}" if both else None
    pairs = zip((parts_of(value) or {}).values(), (parts_of(other) or {}).values(), strict=False)
    return next(filter(None, (_rivals(*pair) for pair in pairs)), None)


def _is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
