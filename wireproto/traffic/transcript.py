"""Follow one direction of a stream, accounting for every byte of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from ..codec.cutter import UNDECIDED, Ending
from ..codec.wire import Channel
from ..errors import DecodeError, EncodeError
from ..schema.framing import Frames
from ..schema.message import Message, Unknown

DUMP_ROWS = 4


class Verbatim(NamedTuple):
    """A message that would not encode to the bytes that it came as."""

    message: Message
    data: bytes


Entry: TypeAlias = Message | Verbatim | DecodeError


class Transcript:
    def __init__(self, channel: Channel[Any], from_start: bool = True) -> None:
        self.channel = channel
        self.decoder = channel.decoder() if from_start else channel.decoder_for(Unknown)
        self.is_lost = False
        self._pending = bytearray()
        self._skipped = self._explained = 0
        self._has_sync = isinstance(channel.framing, Frames) and bool(channel.framing.sync)

    def feed(self, data: bytes) -> list[Entry]:
        if self.is_lost:
            return []
        self._pending += data
        return self._account(self.decoder.position, self.decoder.feed(data))

    def flush(self) -> list[Entry]:
        return self._account(self.decoder.position, self.decoder.flush())

    def finish(self) -> list[Entry]:
        entries = self._account(self.decoder.position, self.decoder.finish())
        return [*entries, *self._garbage(self.decoder.position)]

    def _account(self, start: int, items: list[Any]) -> list[Entry]:
        if not (used := self.decoder.position - start):
            return []
        data = bytes(self._pending[:used])
        del self._pending[:used]
        try:
            if not self._skipped and b"".join(map(self.channel.encode, items)) == data:
                return items
        except EncodeError:
            pass
        return list(self._one_by_one(start, data, items))

    def _one_by_one(self, start: int, data: bytes, items: list[Any]) -> Iterator[Entry]:
        at = 0
        for item in items:
            if isinstance(item, DecodeError):
                self._skipped += max(0, item.position - start - at)
                yield from self._garbage(item.position)
                # With a sync word, a good frame may begin inside a bad one.
                self.is_lost, at = (
                    item.fatal,
                    item.position - start + (1 if self._has_sync else len(item.data)),
                )
                self._explained = item.position + len(item.data)
                yield item
                continue
            found, stop = self._locate(item, data, at)
            self._skipped += max(0, found - at)
            yield from self._garbage(start + found)
            yield item if self._encodes_to(item, data[found:stop]) else Verbatim(item, data[found:stop])
            at = stop
        self._skipped += 0 if self.is_lost else max(0, len(data) - at)

    def _locate(self, message: Message, data: bytes, at: int) -> tuple[int, int]:
        """Where the frame of `message`, which is the next in `data`, starts and stops."""
        cutter = self.channel.cutter_for(type(message))
        found = at
        if self._encodes_to(message, None) and data.startswith(frame := self.channel.encode(message), at):
            return at, at + len(frame)
        while found < len(data):
            step = cutter.judge(data, found, UNDECIDED, Ending.EOF)
            if type(step.item) is type(message):
                return found, step.stop
            found = step.stop
        return at, at

    def _encodes_to(self, message: Message, frame: bytes | None) -> bool:
        try:
            return frame in (self.channel.encode(message), None)
        except EncodeError:
            return False

    def _garbage(self, position: int) -> list[DecodeError]:
        count, self._skipped = min(self._skipped, position - self._explained), 0
        if count <= 0 or not self._has_sync:
            return []  # on other wires, only blank lines are skipped
        error = DecodeError(f"{count} byte{'s' * (count != 1)} skipped, to the next sync word")
        error.position = position - count
        return [error]


def explain(error: DecodeError) -> str:
    """What is wrong and where in the stream, over a hex dump with the place marked."""
    place = ".".join(filter(None, [getattr(error.message_type, "__name__", ""), error.path]))
    lines = [f"byte {error.position + error.offset}: {f'{place}: ' if place else ''}{error.reason}"]
    marked_row = min(error.offset, max(0, len(error.data) - 1)) // 16
    first = max(0, marked_row - DUMP_ROWS // 2)
    for row in range(first, min(first + DUMP_ROWS, -(-len(error.data) // 16))):
        chunk = error.data[16 * row : 16 * row + 16]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in chunk)
        lines.append(f"  {error.position + 16 * row:08x}  {chunk.hex(' '):47}  {text}")
        if row == marked_row:
            lines.append(" " * (12 + 3 * (error.offset - 16 * row)) + "^^")
    if error.fatal and "stream ends" not in error.reason:
        lines.append("  The next frame cannot be found, so the rest of this stream is not decoded.")
    return "\n".join(lines)
