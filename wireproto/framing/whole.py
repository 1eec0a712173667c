"""`Delimited` and `Datagrams`: frames whose end is shown from outside, by a delimiter or by the link."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from ..codec.interpreter import decode_error
from ..codec.source import Source
from ..errors import DecodeError, EncodeError
from ..schema import nodes as n
from ..schema.constructs import Window
from ..schema.message import Message
from .base import EXCERPT_SIZE, UNDECIDED, Ending, Framer, Framing, MessageSet, Step, find_start
from .envelope import Envelope
from .frame_codec import FrameCodec
from .stuffing import Stuffing

QUIET = 0.05  # seconds of silence that end a burst of noise


class _Whole(Framing):
    envelope: Envelope

    def __init__(self, construct: Any, max_size: int) -> None:
        self.envelope = Envelope(construct, is_whole=True, max_size=max_size)
        self.max_size, self.fields = max_size, self.envelope.fields


class Delimited(_Whole):
    """Frames between delimiters, as in `Delimited(construct, SLIP)`, whose payloads are at most `max_size` bytes.

    The construct is as for `Frames`, and its `payload` is usually `MESSAGE`. Empty frames are ignored, and decoding
    goes on after a bad one. Raises `DeclarationError` if the construct is not such a frame.
    """

    def __init__(self, construct: Any, stuffing: Stuffing, max_size: int = 65_535) -> None:
        super().__init__(construct, max_size)
        self.stuffing = stuffing

    def framer(self, message_set: MessageSet) -> Framer:
        return _DelimitedFramer(self, message_set)

    def describe(self) -> Iterator[str | n.Node]:
        yield self.envelope.node
        where = "before and after it" if self.stuffing.opens else "after it"
        yield (
            f"Each frame is {self.stuffing}, and has the byte {self.stuffing.delimiter.hex()} {where}. Empty frames "
            f"are ignored. A payload is at most {self.max_size:,} bytes."
        )

    def dissection(self) -> dict[str, Any]:
        stuffing = self.stuffing.dissection()
        return {**self.envelope.dissection(), "kind": "delimited" if stuffing else "bytes", "stuffing": stuffing}


class Datagrams(_Whole):
    """Each datagram, or WebSocket message, is one frame, whose payload is at most `max_size` bytes.

    The construct is as for `Frames`, and its `payload` is usually `MESSAGE`. A decoder takes each `feed` as one
    datagram. Raises `DeclarationError` if the construct is not such a frame.
    """

    needs_datagrams = True

    def __init__(self, construct: Any, max_size: int = 65_535) -> None:
        super().__init__(construct, max_size)

    def framer(self, message_set: MessageSet) -> Framer:
        return _WholeFramer(self, message_set)

    def describe(self) -> Iterator[str | n.Node]:
        yield self.envelope.node
        yield f"Each datagram is one frame. A payload is at most {self.max_size:,} bytes."

    def dissection(self) -> dict[str, Any]:
        return {**self.envelope.dissection(), "kind": "datagrams"}


class _WholeFramer(Framer):
    """Takes all the bytes that it is given as one frame."""

    def __init__(self, framing: _Whole, message_set: MessageSet) -> None:
        super().__init__(framing, message_set)
        self.frame_codec = FrameCodec(framing.envelope, self.message_set)
        self.is_checked = framing.envelope.is_checked
        self.scan = self.scan_one = self._scan

    @cached_property
    def accept(self) -> Callable[[bytes], Message | None]:
        return self.frame_codec.decoding(lambda data: None)

    def _scan(self, data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
        if (message := self.accept(data[start:])) is None:
            return start, UNDECIDED
        found.append(message)
        return len(data), UNDECIDED

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        return Step(self.read_frame(data[start:])[0], len(data))

    def read_frame(self, frame: bytes) -> tuple[Message | DecodeError, bool]:
        """The frame's message or error, and whether its own fields, such as its checksum, are valid."""
        stream = Window(frame, None, 0)
        try:
            fields = self.frame_codec.parse(stream)
        except Exception as cause:
            return decode_error(cause, frame), False
        if left := len(stream.read()):
            unit = "byte" if left == 1 else "bytes"
            return DecodeError(f"{left} {unit} left after the frame", frame, len(frame) - left), False
        return self.frame_codec.read_message(frame, fields), True

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        frame = source.assign(self.frame_codec.generate_encoder(source, cls), "chunk")
        source.reject_if(f"not {frame}")
        return frame

    def wrap(self, payload: bytes, message: Message) -> bytes:
        self.check_size(payload, message)
        if not (frame := self.frame_codec.wrap(payload, message)):
            raise EncodeError("an empty frame would be ignored", message, message_type=type(message))
        return frame

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        return self.frame_codec.wrap(payload, message, tag)


class _DelimitedFramer(Framer):
    recovers = True

    def __init__(self, framing: Delimited, message_set: MessageSet) -> None:
        super().__init__(framing, message_set)
        self._whole, self._stuffing = _WholeFramer(framing, message_set), framing.stuffing
        self.separator = self.filler = framing.stuffing.delimiter
        self.is_checked = self._whole.is_checked
        self.quiet = QUIET if self.is_checked else None
        self._max_frame_size = (
            2 * (framing.max_size + n.min_size(framing.envelope.node)) + 2
        )  # every byte may be escaped
        self.leading_delimiter = self.separator if framing.stuffing.opens else b""
        self.scan, self.scan_one = partial(self._scan, False), partial(self._scan, True)

    def _scan(self, once: bool, data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
        separator, unstuff, accept, at = self.separator, self._stuffing.unstuff, self._whole.accept, start
        try:
            while (stop := data.find(separator, at)) >= 0:
                if stop > at:
                    if (message := accept(unstuff(data[at:stop]))) is None:
                        break
                    found.append(message)
                    start = stop + len(separator)
                    if once:
                        break
                at = stop + len(separator)
        except ValueError:
            pass
        return start, UNDECIDED

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        separator, first = self.separator, start
        while data.startswith(separator, first):
            first += len(separator)
        stop = data.find(separator, first)
        is_under_way = stop < 0 and not ending and 0 < len(data) - first <= self._max_frame_size
        kept = len(self.leading_delimiter) if is_under_way else 0  # an incomplete frame keeps its leading delimiter
        if first > start + kept:
            return Step(None, first)
        if (stop if stop >= 0 else len(data)) - first > self._max_frame_size:
            return Step(
                self._whole.frame_codec.too_large(data[first : first + EXCERPT_SIZE]), first + 1, is_out_of_sync=True
            )
        if stop < 0 and ending in (None, Ending.SILENCE):
            return Step(None, start, first + self._max_frame_size + 1)
        if stop < 0 and ending:
            return Step(DecodeError(f"{ending.value} inside a frame", data[first:], len(data) - first), len(data))
        item, is_valid = self._open(data[first:stop])
        if is_valid or not self.is_checked:
            return Step(item, stop + len(separator))
        return Step(item, stop, is_out_of_sync=True)

    def separator_at(self, data: bytes, start: int) -> bytes | None:
        return self.separator

    def _open(self, stuffed: bytes) -> tuple[Message | DecodeError, bool]:
        try:
            frame = self._stuffing.unstuff(stuffed)
        except ValueError as error:
            return DecodeError(str(error), stuffed), False
        return (message, True) if (message := self._whole.accept(frame)) is not None else self._whole.read_frame(frame)

    # After noise, a candidate is a delimiter and the frame that follows it.

    def candidate(self, data: bytes, start: int) -> int:
        return find_start(data, self.separator, start)

    def probe(self, data: bytes, start: int) -> int:
        first = start + len(self.separator)
        if (stop := data.find(self.separator, first, first + self._max_frame_size + 1)) >= 0:
            return stop + len(self.separator) if stop > first else 0
        return first + self._max_frame_size + 1 if len(data) <= first + self._max_frame_size else 0

    def verify(self, data: bytes, start: int, stop: int) -> Step | None:
        item, is_valid = self._open(data[start + len(self.separator) : stop - len(self.separator)])
        return Step(item, stop) if is_valid or not self.is_checked else None

    def ends_at_silence(self, data: bytes) -> bool:
        return data == self.separator

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        return f"{source.bind(self._delimit, 'delimit')}({self._whole.generate_encoder(source, cls)})"

    def wrap(self, payload: bytes, message: Message) -> bytes:
        return self._delimit(self._whole.wrap(payload, message))

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        return self._delimit(self._whole.wrap_unchecked(payload, message, tag))

    def _delimit(self, frame: bytes) -> bytes:
        return self.leading_delimiter + self._stuffing.stuff(frame) + self.separator
