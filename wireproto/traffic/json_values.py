"""A message's fields as JSON values, and back."""

import enum
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from msgspec.structs import asdict

from ..framing.envelope import parts_of
from ..lazy import once
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Message
from ..schema.text import Choice
from ..schema.values import Frozen, editable_fields
from .adapted import as_plain, examples_for, leaves_in, revive

_PLAIN = (
    n.Integer,
    n.Bits,
    n.Varint,
    n.Boolean,
    n.Bitwise,
    n.Prefixed,
    n.Repeat,
    n.Rebuild,
    n.Default,
    n.Nothing,
)
Tagged: TypeAlias = Mapping[str, type[Message]]
_AS_THEY_ARE = frozenset({int, str, bool, type(None)})
_CUSTOM = (n.Adapted, n.Opaque, n.Until, n.Raw, n.Select, n.Branch)


def to_json(value: Any, tagged: Tagged | None = None) -> Any:
    """Enums are their values, bytes are `{"hex": ...}`, and a NaN or an infinity is `{"float": ...}`.

    A message in a `Tagged` field is `{"message": ..., "fields": ...}`.
    """
    if type(value) in _AS_THEY_ARE:
        return value
    if type(value) is tuple and _AS_THEY_ARE.issuperset(map(type, value)):
        return list(value)
    if type(value) is bytes:
        return {"hex": value.hex()}
    if isinstance(value, enum.Enum):
        return to_json(value.value)
    if isinstance(value, int | str):
        return int(value) if isinstance(value, int) else str.__str__(value)[:]
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, bytes | bytearray):
        return {"hex": value.hex()}
    if isinstance(value, Frozen | dict):
        fields = editable_fields(value) if isinstance(value, Frozen) else value
        members = (tagged_in(type(value)) if isinstance(value, Message) else {}) if tagged is None else tagged
        plain = {str(to_json(name)): to_json(item, members) for name, item in dict.items(fields)}
        return (
            {"message": type(value).__name__, "fields": plain} if tagged and type(value) in tagged.values() else plain
        )
    if isinstance(value, tuple | list):
        return [to_json(item, tagged) for item in value]
    return to_json(as_plain(value), tagged)


def fields_to_json(message: Message) -> dict[str, Any]:
    """`to_json(message)`, with no call for a field that stays as it is."""
    tagged = tagged_in(type(message))
    return {
        name: item if type(item) in _AS_THEY_ARE else to_json(item, tagged) for name, item in asdict(message).items()
    }


def from_json(value: Any, tagged: Tagged) -> Any:
    match value:
        case {"message": str(name), "fields": dict(fields)} if len(value) == 2 and name in tagged:
            return build(tagged[name], fields)
        case {"hex": str(digits)} if len(value) == 1:
            return bytes.fromhex(digits)
        case {"float": str(word)} if len(value) == 1:
            return float(word)
        case dict():
            return {name: from_json(item, tagged) for name, item in value.items()}
        case list():
            return tuple(from_json(item, tagged) for item in value)
    return value


@once
def tagged_in(cls: type[Message]) -> Tagged:
    variants = [part.construct for part in parts_of([cls]) if isinstance(part, n.Variant)]
    return {member.__name__: member for variant in variants for member in variant.members}


@once
def is_plain(cls: type[Message]) -> bool:
    """Whether msgspec alone writes a message just as `to_json` would."""

    def check(node: n.Node) -> bool:
        if isinstance(node, n.String) or (isinstance(node, n.Labelled) and node.members):
            return True
        if isinstance(node, n.Text):
            return not any(field.python_type is bytes for field in node.template.fields.values())
        is_record = type(node) is n.Group and node.record is not None
        return (is_record or isinstance(node, _PLAIN)) and all(map(check, n.children(node)))

    return check(describe(Nested(cls)))


@once
def may_lose(cls: type[Message]) -> bool:
    """Whether a message has fields whose JSON may not encode again, such as what an adapter made."""

    def is_if(node: n.Node) -> bool:
        return isinstance(node, n.Branch) and sum(not isinstance(each, n.Nothing) for each in n.children(node)) < 2

    return any(isinstance(node, _CUSTOM) and not is_if(node) for node in n.walk(describe(Nested(cls))))


@once
def _has_adapters(cls: type[Message]) -> bool:
    return any(isinstance(part, n.Adapted) or _is_foreign(part) for part in parts_of([cls]))


def _is_foreign(node: n.Node) -> bool:
    return isinstance(node, n.Opaque) and not isinstance(node, n.Variant)


def build(cls: type[Message], fields: dict[str, Any], like: Message | None = None) -> Message:
    """A message from JSON values. What adapters make gets the types that it has in `like`, or in invented ones."""
    if unknown := fields.keys() - set(cls.__struct_fields__):
        known = ", ".join(cls.__struct_fields__) or "none"
        raise ValueError(f"{cls.__name__} has no field {min(unknown)!r} (its fields: {known})")
    values = {name: from_json(value, tagged_in(cls)) for name, value in fields.items()}
    if _has_adapters(cls):
        values = revive(values, {**examples_for(cls), **leaves_in(like)})
    for name, field in getattr(cls.__layout__.body, "fields", {}).items():
        if isinstance(field, Choice) and values.get(name) is not None:
            values[name] = field.read(str(values[name]))
    try:
        return cls(**values)
    except TypeError as error:
        raise ValueError(f"{cls.__name__}: {str(error).lower()}") from None
