"""The client's messages in a capture, or in the JSON lines that `decode` made of one."""

from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import DecodeError, EncodeError
from ..protocol.wire import Wire
from ..schema.message import Message, Unknown
from .account import CaptureStats
from .capture import Capture
from .capture_files import CHUNK, read_packets, recognise
from .json_lines import read_line
from .transcript import message_in


def client_messages_in(path: Path, wire: Wire[Any, Any]) -> list[Message] | None:
    """None if the file is of neither kind. Raises `ValueError`."""
    channel, entries = wire.from_client, list[Any]()
    with path.open("rb") as file:
        is_capture, chunks = recognise(iter(partial(file.read, CHUNK), b""))
        if is_capture:
            capture = Capture(wire.protocol, channel.is_text, None, account := CaptureStats())
            all_heard = chain.from_iterable(capture.decode(read_packets(chunks, account)))
            entries = [heard.entry for heard in all_heard if heard.sender == "client"]
        elif b'"message"' in (first := next(chunks)) and first.lstrip(b"\xef\xbb\xbf \t").startswith(b"{"):
            for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
                try:
                    entries += _client_message(line, wire)
                except (ValueError, EncodeError) as error:
                    raise ValueError(f"{path}, line {number}: {error}") from None
        else:
            return None
    messages = map(message_in, entries)
    return [message for message in messages if isinstance(message, Message) and not isinstance(message, Unknown)]


def _client_message(line: str, wire: Wire[Any, Any]) -> list[Message]:
    """The line's message, unless it is the server's, or cannot be decoded without knowing the state."""
    if line.strip():
        sender, frame = read_line(line, wire.protocol, wire.from_client.is_text, None)
        if sender == "client":
            with suppress(DecodeError):
                return [wire.from_client.decode(frame)]
    return []
