"""Messages to JSON lines, and back to the same bytes."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

import msgspec

from ..errors import DecodeError, EncodeError
from ..protocol.declaration import AnyProtocol, Side
from ..protocol.wire import Wire
from ..schema.message import Message
from .adapted import refuse_changes
from .json_values import build, fields_to_json, is_plain, may_lose, to_json
from .notation import class_named
from .transcript import Observed, Verbatim

_UNSAFE = {code: f"\\u{code:04x}" for code in [*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]}


class Line(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True, gc=False):
    time: float | None = None
    connection: str | None = None
    sender: Literal["client", "server"] | None = msgspec.field(default=None, name="from")
    exchange: int | None = None
    elapsed: float | None = None
    state: str | None = None
    """Needed only to encode a message whose frame depends on it."""
    message: str
    fields: Any = None
    raw: str | None = None
    """The bytes as they came, in hex, if the fields alone would not give them back."""


_encode_lines = msgspec.json.Encoder().encode_lines
_decode_line = msgspec.json.Decoder(Line).decode


def to_lines(all_heard: Iterable[Observed]) -> bytes:
    """A JSON line for each entry, which must be a message and not an error."""
    lines = []
    for heard in all_heard:
        message: Any = heard.entry
        message, raw = message if type(message) is Verbatim else (message, None)
        cls, encode = type(message), heard.channel.encode
        fields = message if is_plain(cls) else fields_to_json(message)
        if raw is None and may_lose(cls) and not _encodes_alike(message, fields, encode):
            raw = encode(message)
        lines.append(
            Line(
                time=heard.time,
                connection=heard.connection,
                sender=heard.sender,
                exchange=heard.exchange,
                elapsed=heard.elapsed,
                message=cls.__name__,
                fields=fields,
                raw=raw.hex() if raw else None,
            )
        )
    data = _encode_lines(lines)
    if data.isascii() and 0x7F not in data:
        return data
    return data.decode().translate(_UNSAFE).encode()  # JSON leaves these bare, and terminals act on them


def _encodes_alike(message: Message, fields: Any, encode: Any) -> bool:
    try:
        return bool(encode(build(type(message), fields)) == encode(message))
    except (ValueError, EncodeError):
        return False


def from_line(text: str, protocol: AnyProtocol, is_text: bool, sender: Side | None) -> bytes:
    """The frame for a JSON line. Raises `ValueError` or `EncodeError`."""
    return read_line(text, protocol, is_text, sender)[1]


def read_line(text: str, protocol: AnyProtocol, is_text: bool, sender: Side | None) -> tuple[Side, bytes]:
    """Who sends a line's message, and its frame. If neither the line nor `sender` says, the client is tried first."""
    line, wire = _decode_line(text), Wire(protocol, text=is_text)
    sender = line.sender or sender
    channels = [channel for channel in (wire.from_client, wire.from_server) if sender in (None, channel.side)]
    cls = class_named(line.message, [cls for channel in channels for cls in channel.messages])
    channel = next(channel for channel in channels if cls in channel.messages)
    if line.state not in (None, *protocol.table.moves):
        raise ValueError(f"{protocol.name} has no state {line.state!r}")
    channel = channel.in_state(line.state) if line.state else channel
    if not isinstance(fields := {} if line.fields is None else line.fields, dict):
        raise ValueError('"fields" must be an object')
    original, reader = None, channel if len(channel.phases.framings_of(cls)) > 1 else channel.for_message(cls)
    if line.raw is not None:
        with suppress(DecodeError):  # then the line has been edited, and its fields are what counts
            original = reader.decode(raw := bytes.fromhex(line.raw))
            if type(original) is cls and to_json(original) == fields:
                return channel.side, raw
    data = channel.encode(message := build(cls, fields, like=original))
    if may_lose(cls):
        with suppress(DecodeError):
            refuse_changes(message, reader.decode(data))
    return channel.side, data
