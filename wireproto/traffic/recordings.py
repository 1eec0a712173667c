"""The client's messages in a capture, or in the JSON lines that `decode` made of one."""

from pathlib import Path
from typing import Any

from ..errors import DecodeError, EncodeError
from ..protocol.wire import Wire
from ..schema.message import Message, Unknown
from .capture import Capture
from .json_lines import from_line
from .packets import MAGICS, read_segments
from .transcript import Verbatim


def client_messages_in(path: Path, wire: Wire[Any, Any]) -> list[Message] | None:
    """None if the file is of neither kind. Raises `ValueError`."""
    channel, entries = wire.from_client, list[Any]()
    with path.open("rb") as file:
        if (magic := file.peek(4)[:4]) in MAGICS:
            capture = Capture(wire.protocol, channel.is_text, None)
            all_heard = [*capture.follow(read_segments(file, magic)), *capture.finish()]
            entries = [entry for heard in all_heard if heard.stream.side == "client" for entry in heard.entries]
        elif b'"message"' in (first := file.readline(1 << 20)) and first.lstrip(b"\xef\xbb\xbf \t").startswith(b"{"):
            for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
                try:
                    entries += (
                        [channel.decode(from_line(line, wire.protocol, channel.is_text, None))] if line.strip() else []
                    )
                except DecodeError:
                    pass  # it is the server's
                except (ValueError, EncodeError) as error:
                    raise ValueError(f"{path}, line {number}: {error}") from None
        else:
            return None
    messages = (entry.message if isinstance(entry, Verbatim) else entry for entry in entries)
    return [message for message in messages if isinstance(message, Message) and not isinstance(message, Unknown)]
