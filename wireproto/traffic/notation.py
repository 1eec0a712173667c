"""Messages as the short lines that people read and type."""

import enum
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ..codec.codec import Codec
from ..errors import DecodeError, EncodeError, printable
from ..framing.text import template_of
from ..protocol.wire import Channel
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Message, Unknown
from ..schema.reads import reads
from ..schema.values import fields_of
from .json_values import build, from_json, tagged_in, to_json

_KEY = re.compile(r"""\s*(?:([^\s="'\[{]+)\s*=\s*)?""")
_WORD = re.compile(r"'[^']*'|\S+")


def class_named(name: str, classes: Sequence[type[Message]]) -> type[Message]:
    matches = [cls for cls in classes if cls.__name__ == name]
    matches = matches or [cls for cls in classes if cls.__name__.lower() == name.lower()]
    if not matches:
        raise ValueError(f"no message is named {name!r}: use {', '.join(cls.__name__ for cls in classes)}")
    return matches[0]


def format_message(message: Message) -> str:
    """As `parse_message` reads it: `Moved mark="X" cell=4`."""
    fields = [f"{name}={msgspec.json.encode(value).decode()}" for name, value in _shown(message)]
    return printable(" ".join([type(message).__name__, *fields]))


def _shown(message: Message) -> Iterable[tuple[str, Any]]:
    for name, value in fields_of(message).items():
        is_grid = isinstance(value, tuple) and value and all(isinstance(row, tuple) and row for row in value)
        if is_grid and all(isinstance(cell, enum.StrEnum) and len(cell) == 1 for row in value for cell in row):
            yield name, ["".join(row) for row in value]
        else:
            yield name, to_json(value, tagged_in(type(message)))


def parse_message(line: str, channel: Channel[Any]) -> Any:
    """The message for a typed line: a name and values, named or in order; or a text message as it is sent."""
    name, _, rest = " ".join(line.split(None, 1)).partition(" ")
    try:
        cls = class_named(name, channel.messages)
        fields: dict[str, Any] = {}
        for key, word in _words(rest.strip()):
            free = [field for field in cls.__struct_fields__ if field not in fields]
            if not (key or free):
                raise ValueError(f"too many values for {cls.__name__}: put text with blanks in quotes")
            fields[key or free[0]] = _typed_value(word, cls, key or free[0])
        return _as_sent(build(cls, fields), channel)
    except (ValueError, EncodeError) as error:
        for cls in channel.messages:
            if (message := _as_wire_text(line, cls)) is not None:
                return _as_sent(message, channel)
        raise ValueError(str(error)) from None


def parse_value(text: str, owner: Any, name: str) -> Any:
    """The value for one field of the class `owner`, or for a node. Text is taken as it is, quotes and all."""
    is_class = isinstance(owner, type)
    whole = describe(Nested(owner)) if is_class else owner
    if isinstance(whole, n.Text):
        field = whole.template.fields[name]
        return text.encode() if field.python_type is bytes else field.read(text)
    node = next(part.named[name] for part in n.walk(whole) if isinstance(part, n.Group)) if is_class else whole
    kinds = (n.String, n.Blob, n.Group, n.Repeat, n.Adapted, n.Select, n.Labelled)
    main = next((part for part in n.walk(node) if isinstance(part, kinds)), None)
    value: Any = text
    if isinstance(main, n.Blob):
        value = bytes.fromhex(text[2:]) if re.fullmatch(r"0x([0-9a-fA-F]{2})+", text) else os.fsencode(text)
    elif isinstance(main, n.Labelled) and main.members and text.upper() in main.members.__members__:
        value = main.members[text.upper()]
    elif not isinstance(main, n.String):
        with suppress(ValueError):
            value = int(text, 0) if text.lower().startswith("0x") else from_json(json.loads(text), {})
    if is_class and name in owner.__layout__.header:
        if not isinstance(value, int):
            raise ValueError("it is not a number")
    elif not reads([node], building=True):  # it stands alone, so it can be checked, and given its proper type
        value = (codec := Codec[Any](node.construct)).decode(codec.encode(value))
    return value


def _as_sent(message: Message, channel: Channel[Any]) -> Any:
    channel = channel.for_message(type(message))
    return channel.decode(channel.encode(message))


def _words(text: str) -> Iterator[tuple[str, str]]:
    """Each value as it was typed, with its name if it has one."""
    while text:
        key = _KEY.match(text)
        assert key is not None
        if not (word := _WORD.match(text := text[key.end() :])):
            raise ValueError(f"{key[1]} has no value")
        size = json.JSONDecoder().raw_decode(text)[1] if text[0] in '"[{' else word.end()
        yield key[1] or "", text[:size]
        text = text[size:]


def _as_wire_text(line: str, cls: type[Message]) -> Any:
    try:
        return cls(**template.read(line)) if (template := template_of(cls)) else None
    except (ValueError, DecodeError):
        return None


def _typed_value(word: str, cls: type[Message], name: str) -> Any:
    node = describe(Nested(cls))
    field = next((part.named.get(name) for part in n.walk(node) if isinstance(part, n.Group)), None)
    parts = list(n.walk(field)) if field else []
    main = next((p for p in parts if isinstance(p, (n.String, n.Blob, n.Group, n.Repeat, n.Adapted, n.Select))), None)
    spelled = getattr(node.template.fields.get(name), "python_type", None) if isinstance(node, n.Text) else None
    is_text = spelled is str
    is_bytes = (
        (spelled is bytes or isinstance(main, n.Blob))
        and not word.startswith("{")
        and (cls is not Unknown or name == "payload")
    )
    if word[0] in "\"'":
        text = msgspec.json.decode(word) if word[0] == '"' else word[1:-1]
        return {"hex": text.encode().hex()} if is_bytes else text
    if word == "null":
        return None
    if is_bytes:
        return {"hex": word[2:] if word.lower().startswith("0x") else word.encode().hex()}
    if is_text or isinstance(main, n.String):
        return word
    try:
        return (
            int(word, 0)
            if word.lower().startswith("0x")
            else msgspec.json.decode(word.lower() if word.isalpha() else word)
        )
    except ValueError:
        return word
