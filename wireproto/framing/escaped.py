"""`Escaped`: frames that begin at a delimiter, and end where their own length says."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..codec.source import Source
from ..errors import DecodeError
from ..schema import nodes as n
from ..schema.message import Message
from .base import EXCERPT_SIZE, UNDECIDED, Ending, Framer, Framing, MessageSet, Step, find_start, out_of_sync
from .frames import Frames
from .plain import PlainFramer
from .stuffing import Stuffing


class Escaped(Framing):
    """Frames that begin at a delimiter and end where their own length says, as in XBee's escaped mode.

    Each of `frames` is stuffed by `stuffing`, and sent with the delimiter before it and none after it. After noise,
    decoding goes on at the next delimiter.
    """

    def __init__(self, frames: Frames, stuffing: Stuffing) -> None:
        self.frames, self.stuffing, self.start = frames, stuffing, stuffing.delimiter
        self.max_size, self.fields, self.envelope = frames.max_size, frames.fields, frames.envelope

    def framer(self, message_set: MessageSet) -> Framer:
        return _EscapedFramer(self, message_set)

    def describe(self) -> Iterator[str | n.Node]:
        yield from self.frames.describe()
        yield f"Each frame is {self.stuffing}, and has the byte {self.start.hex()} before it."

    def dissection(self) -> dict[str, Any]:
        stuffing = self.stuffing.dissection()
        return {**self.frames.envelope.dissection(), "kind": "escaped" if stuffing else "bytes", "stuffing": stuffing}


class _EscapedFramer(Framer):
    recovers = True

    def __init__(self, framing: Escaped, message_set: MessageSet) -> None:
        super().__init__(framing, message_set)
        envelope = framing.frames.envelope
        self._inner = PlainFramer(framing, envelope, message_set)
        self._stuffing, self._start = framing.stuffing, framing.start
        self._reach = 2 * self._inner.max_frame_size  # every byte may be escaped
        self.is_checked = envelope.is_checked
        self.min_frame_size = n.min_size(envelope.node)
        self.scan, self.scan_one = partial(self._scan, False), partial(self._scan, True)

    def _scan(self, once: bool, data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
        while start < len(data) and isinstance((step := self.step_slowly(data, start, UNDECIDED, None)).item, Message):
            found.append(step.item)
            start = step.stop
            if once:
                break
        return start, UNDECIDED

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        if not self._start.startswith(data[start : start + len(self._start)]):
            return out_of_sync(None, start)
        first = start + len(self._start)
        next_start = data.find(self._start, first, first + self._reach)
        stuffed = data[first : next_start if next_start >= 0 else first + self._reach]
        frame, size = self._unstuffed(stuffed)
        is_all = size >= len(stuffed) - 1  # a last escape byte may yet get its code
        step = self._inner.step(frame, 0, None) if frame else Step(None, 0, needed=1)
        if step.needed and next_start < 0 and is_all and not ending:
            return Step(None, start, len(data) + step.needed - len(frame))
        if step.needed:
            return out_of_sync(DecodeError("the frame is cut short", frame[: 16 * EXCERPT_SIZE], len(frame)), start)
        if step.is_out_of_sync:
            return step._replace(stop=start + 1)
        if step.stop < len(frame):
            size = step.stop  # grows to the frame's size with its escapes
            while (short := step.stop - len(self._unstuffed(stuffed[:size])[0])) > 0:
                size += short
        return Step(step.item, first + size)

    def _unstuffed(self, stuffed: bytes) -> tuple[bytes, int]:
        """The longest prefix that can be unstuffed, and how many bytes of `stuffed` that takes."""
        size = len(stuffed)
        while True:
            try:
                return self._stuffing.unstuff(stuffed[:size]), size
            except ValueError as error:
                size = min(getattr(error, "offset", size - 1), size - 1)

    def separator_at(self, data: bytes, start: int) -> bytes | None:
        return self._start

    def candidate(self, data: bytes, start: int) -> int:
        return find_start(data, self._start, start)

    def probe(self, data: bytes, start: int) -> int:
        step = self.step_slowly(data, start, UNDECIDED, None)
        return 0 if step.is_out_of_sync else step.needed or step.stop

    def verify(self, data: bytes, start: int, stop: int) -> Step | None:
        return self.step_slowly(data, start, UNDECIDED, None)

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        return f"{source.bind(self._escape, 'escape')}({self._inner.generate_encoder(source, cls)})"

    def wrap(self, payload: bytes, message: Message) -> bytes:
        return self._escape(self._inner.wrap(payload, message))

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        return self._escape(self._inner.wrap_unchecked(payload, message, tag))

    def _escape(self, frame: bytes) -> bytes:
        return self._start + self._stuffing.stuff(frame)
