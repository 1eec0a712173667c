"""The framer of `Frames` that cannot resynchronise: after a bad header, the next frame is not looked for."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..codec.arriving import Incomplete, PartialStream
from ..codec.interpreter import decode_error
from ..codec.runtime import NeedsInterpreter
from ..codec.source import Source
from ..errors import DecodeError
from ..schema.message import Message
from .base import EXCERPT_SIZE, TOO_LARGE, Ending, Framer, Framing, MessageSet, Scan, Step, out_of_sync
from .envelope import Envelope
from .frame_codec import FrameCodec
from .frame_source import generate_measure, generate_scan

MAX_OVERHEAD = 65_535  # bytes of a frame that are not payload


class PlainFramer(Framer):
    def __init__(self, frames: Framing, envelope: Envelope, message_set: MessageSet) -> None:
        super().__init__(frames, message_set)
        self.envelope, self.frame_codec = envelope, FrameCodec(envelope, self.message_set)
        overhead = self.envelope.lead + self.envelope.trail if self.envelope.is_inline else MAX_OVERHEAD
        self.max_frame_size = self.max_size + overhead

    @cached_property
    def scan(self) -> Scan:  # type: ignore[override]
        return generate_scan(self.envelope, self.message_set, self.recovers, once=False)

    @cached_property
    def scan_one(self) -> Scan:  # type: ignore[override]
        return generate_scan(self.envelope, self.message_set, self.recovers, once=True)

    @cached_property
    def measure(self) -> Any:  # type: ignore[override]
        return generate_measure(self.envelope, self.message_set) if self.envelope.is_inline else None

    def decoding(self, otherwise: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return self.frame_codec.decoding(otherwise)

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        return self.frame_codec.generate_encoder(source, cls)

    def wrap(self, payload: bytes, message: Message) -> bytes:
        self.check_size(payload, message)
        return self.frame_codec.wrap(payload, message)

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        return self.frame_codec.wrap(payload, message, tag)

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        if not self.envelope.sync.startswith(found := data[start : start + len(self.envelope.sync)]):
            reason = f"a frame begins with {self.envelope.sync.hex(' ')}, not {found.hex(' ')}"
            return out_of_sync(DecodeError(reason, found), start)
        if why == TOO_LARGE and ending is not Ending.DATAGRAM:
            return out_of_sync(self.frame_codec.too_large(data[start : start + self.envelope.lead]), start)
        if self.measure and (needed := self._measured(data, start)) > min(len(data), start + self.max_frame_size):
            return self._incomplete(data, start, needed, ending)
        stream = PartialStream(data, start)
        try:
            fields = self.frame_codec.parse(stream)
        except Incomplete as incomplete:
            return self._incomplete(data, start, max(why, start + incomplete.needed), ending)
        except Exception as cause:
            frame = data[start : start + min(stream.tell(), 16 * EXCERPT_SIZE)]
            error = cause if isinstance(cause, DecodeError) else decode_error(cause, frame)
            error.data = frame
            return out_of_sync(error, start)
        frame = data[start : start + stream.tell()]
        if len(fields["payload"]) > self.max_size and not self.envelope.is_transformed:
            error = self.frame_codec.too_large(frame[:EXCERPT_SIZE])
            return Step(error, start + len(frame)) if ending is Ending.DATAGRAM else out_of_sync(error, start)
        return Step(self.frame_codec.read_message(frame, fields), start + len(frame))

    def _measured(self, data: bytes, start: int) -> int:
        """Where the frame ends, or if it is incomplete, how far it needs bytes. 0 if it is invalid."""
        try:
            return next(generate_measure(self.envelope, self.message_set)(data, start))  # type: ignore[no-any-return]
        except StopIteration as whole:
            return whole.value  # type: ignore[no-any-return]
        except (Exception, NeedsInterpreter):
            return 0

    def _incomplete(self, data: bytes, start: int, needed: int, ending: Ending | None) -> Step:
        if needed - start > self.max_frame_size:
            return out_of_sync(self.frame_codec.too_large(data[start : start + EXCERPT_SIZE]), start)
        if not ending:
            return Step(None, start, needed)
        have = len(data) - start
        reason = f"{ending.value} inside a frame, after {have} of its {needed - start} or more bytes"
        return out_of_sync(DecodeError(reason, data[start : start + 16 * EXCERPT_SIZE], have), start)
