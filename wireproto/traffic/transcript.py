"""Follow one direction of a stream, accounting for every byte of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import msgspec

from ..errors import DecodeError, EncodeError
from ..framing.base import Ending
from ..protocol.declaration import Side
from ..protocol.decoder import RESTART_SILENCE, Span
from ..protocol.wire import Channel
from ..schema.message import Message

DUMP_ROWS = 4


class Verbatim(NamedTuple):
    """A message that would not encode to the bytes that it came as."""

    message: Message
    data: bytes


Entry: TypeAlias = Message | Verbatim | DecodeError

TROUBLE = (str, DecodeError)
"""The types of what a capture yields that is no message."""


class Observed(msgspec.Struct, gc=False):
    """An entry, with where and when it was seen."""

    entry: Entry | str
    """A message or an error; or a string that says what the capture lacks."""
    channel: Channel[Any]
    time: float | None = None
    connection: str | None = None
    sender: Side | None = None
    exchange: int | None = None
    """The same number on a request and on its reply."""
    elapsed: float | None = None
    """For a reply, the seconds since its request."""
    is_assumed: bool = False
    """Whether the reply may be to an earlier request, which the capture lacks."""


def message_in(entry: Entry) -> Any:
    return entry.message if type(entry) is Verbatim else entry


class Transcript:
    def __init__(self, channel: Channel[Any], from_start: bool = True, position: int = 0) -> None:
        self.channel = channel
        self.decoder = (channel if from_start else channel.at(channel.phases.midstream)).decoder()
        self.decoder.position = position
        self.is_out_of_sync = False
        self._spans = self.decoder.record()
        self._opposite: Transcript | None = None
        self._first_span: Span
        self._skipped = self._skipped_until = 0
        self._silences = 0
        """Since the last read: 1 after the short silence that flushes, and 2 after the long one that restarts."""
        self._is_explained = False
        """Whether an error stands for the bytes that are being skipped."""

    def pair(self, opposite: "Transcript") -> None:
        """Have the two directions of a conversation share its state."""
        for one, other in (self, opposite), (opposite, self):
            one._opposite = other
            if one.decoder.tracker:
                one.decoder.tracker.follow()

    def unpair(self) -> None:
        """The other direction is no longer read, so its messages may have changed the state unseen."""
        if self._opposite and (tracker := self.decoder.tracker):
            tracker.stop_following()
        self._opposite = None

    def feed(self, data: bytes) -> list[Entry]:
        self._silences = 0
        if self.is_out_of_sync:
            return []
        is_simple = not (self._skipped or self._is_explained or (self._opposite and self._opposite.decoder.tracker))
        if is_simple and (messages := self.decoder.peek_whole(data)) and self._encode_to(messages, data):
            self.decoder.position += len(data)
            return messages
        return self._take_entries(self.decoder.feed(data))

    def flush(self) -> list[Entry]:
        return self._take_entries(self.decoder.flush())

    @property
    def silence_timeout(self) -> float | None:
        """On a live link: the seconds of further silence after which to call `fall_silent`, if any."""
        if not self.decoder.missing or self._silences > 1:
            return None
        if not self._silences and self.decoder.patience:
            return self.decoder.patience
        return RESTART_SILENCE if self.decoder.is_lossy else None

    @property
    def first_stop(self) -> int:
        """Where the first frame that the last `feed` completed ends."""
        span = self._first_span
        return span.start + (span.framer.step(span.data, 0, Ending.EOF).stop if span.items[1:] else len(span.data))

    def fall_silent(self) -> list[Entry]:
        is_short = not self._silences and self.decoder.patience
        self._silences = 1 if is_short else 2
        return self._take_entries(self.decoder.flush() if is_short else self.decoder.restart())

    def finish(self) -> list[Entry]:
        return [*self._take_entries(self.decoder.finish()), *self._garbage()]

    def cut_off(self) -> list[Entry]:
        """As `finish`, for a capture that ends before its stream does: an unended line is then an error."""
        errors = self.decoder.discard()
        for error in errors:
            error.reason = "the capture ends inside a frame"
        return [*self._garbage(), *errors]

    def _take_entries(self, items: list[Any]) -> list[Entry]:
        if self._opposite and self._opposite.decoder.tracker:
            for item in items:
                if isinstance(item, Message):
                    self._opposite.decoder.follow(item)
        for span in self._spans[:1]:
            self._first_span = span
        entries = [entry for span in self._spans for entry in self._entries(span)]
        self._spans.clear()
        return entries

    def _entries(self, span: Span) -> list[Entry]:
        if not span.items:
            if span.framer.recovers and span.data.strip(span.framer.filler):
                self._skipped, self._skipped_until = self._skipped + len(span.data), span.start + len(span.data)
            return []
        if isinstance(error := span.items[0], DecodeError):
            self.is_out_of_sync = error.fatal
            self._is_explained = True
            self._skipped = 0
            return [error]
        garbage = self._garbage()
        self._is_explained = False
        return garbage + (span.items if self._encode_to(span.items, span.data) else list(self._one_by_one(span)))

    def _one_by_one(self, span: Span) -> Iterator[Entry]:
        at = 0
        for message in span.items:
            stop = span.framer.step(span.data, at, Ending.EOF).stop if len(span.items) > 1 else len(span.data)
            frame, at = span.data[at:stop], stop
            yield message if self._encode_to([message], frame) else Verbatim(message, frame)

    def _encode_to(self, messages: list[Message], data: bytes) -> bool:
        try:
            return b"".join(map(self.channel.encode, messages)) == data
        except EncodeError:
            return False

    def _garbage(self) -> list[Entry]:
        count, self._skipped = self._skipped, 0
        if not count or self._is_explained:
            return []
        error = DecodeError(f"{count} {'byte' if count == 1 else 'bytes'} skipped, to the next frame")
        error.position = self._skipped_until - count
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
        lines.append("  The next frame cannot be found from here, so what follows it is not decoded.")
    return "\n".join(lines)
