"""The cutter for frames that are declared as a construct."""

import operator
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

from construct import ChecksumError
from construct.core import BytesIOWithOffsets as Window

from ..errors import DecodeError, EncodeError
from ..schema import nodes as n
from ..schema.framing import Frames
from ..schema.message import Message, Unknown, header_of
from .cutter import STRAY_SYNC, TOO_LARGE, Cutter, Ending, Scan, Step, interpreter_for
from .frame_source import generate_frame, generate_scan, margins, nest
from .guards import guarded
from .interpreter import Interpreter, decode_error, parse
from .source import Source

MAX_OVERHEAD = 65_535  # bytes of a frame that are not payload
SHOWN = 64  # bytes kept in an error, of a frame whose end is not known


class _Incomplete(BaseException):
    """Not an `Exception`, which construct would turn into a verdict."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


class _Arriving(Window):  # type: ignore[misc]
    """The bytes so far, from a frame's start on."""

    def __init__(self, data: bytes, start: int) -> None:
        super().__init__(data, None, -start)
        self.available = len(data) - start
        self.seek(0)

    def read(self, count: int = -1) -> bytes:
        if self.tell() + count > self.available:
            raise _Incomplete(self.tell() + count)
        return super().read(count)  # type: ignore[no-any-return]


class FrameCutter(Cutter):
    def __init__(self, frames: Frames, messages: Sequence[type[Message]], once: bool) -> None:
        super().__init__(messages)
        self.frames = frames
        self.max_size = frames.max_size
        self._once = once
        self._by_tag = {cls.__tag__ if "type" in frames.paths else None: cls for cls in self.messages}

    @cached_property
    def scan(self) -> Scan:  # type: ignore[override]
        return generate_scan(self.frames, self.messages, not self.delivers_unknown, self._once)

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        return generate_frame(source, self.frames, cls)

    def wrap(self, payload: bytes, message: Message) -> bytes:
        tag = message.tag if isinstance(message, Unknown) else message.__tag__
        if self.frames.can_state and not self.frames.can_state(len(payload)):
            raise EncodeError(f"the frame's length cannot say {len(payload)} bytes", message, "", type(message))
        try:
            return self.build({**header_of(message), "type": tag, "payload": payload})
        except EncodeError as error:
            error.message_type, error.path = type(message), error.path.rpartition(".")[2]
            raise

    def build(self, fields: dict[str, Any]) -> bytes:
        """A frame with these values, by field name."""
        return self._builder.encode(nest(self.frames, fields), {})

    def judge(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        sync = self.frames.sync
        if why == STRAY_SYNC or not sync.startswith(data[start : start + len(sync)]):
            found = data.find(sync, start + 1)
            return Step(None, found if found >= 0 else max(start + 1, len(data) - len(sync) + 1))
        if why == TOO_LARGE:
            return self._lost(self._too_large(data[start : start + margins(self.frames)[0]]), data, start)
        stream = _Arriving(data, start)
        try:
            parsed = parse(self._parser, stream, {})
        except _Incomplete as incomplete:
            return self._incomplete(data, start, max(why, start + incomplete.needed), ending)
        except Exception as cause:
            stop = start + stream.tell()
            error = decode_error(cause, data[start:stop])
            is_delimited = isinstance(cause, ChecksumError) and self._ends_in_checksum and not sync
            return Step(error, stop) if is_delimited else self._lost(error, data, start)
        frame = data[start : start + stream.tell()]
        fields = {name: reduce(operator.getitem, path, parsed) for name, path in self.frames.paths.items()}
        if len(fields["payload"]) > self.max_size:
            return self._lost(self._too_large(frame[:SHOWN]), data, start)
        item = self._open(frame, fields)
        if isinstance(item, DecodeError):
            item.fields |= {name: fields[name] for name in self.frames.header_names}
        return Step(item, start + len(frame))

    def _incomplete(self, data: bytes, start: int, needed: int, ending: Ending | None) -> Step:
        if needed - start > self.max_size + MAX_OVERHEAD:
            return self._lost(self._too_large(data[start : start + SHOWN]), data, start)
        if ending is not Ending.EOF:
            return Step(None, start, needed)
        have = len(data) - start
        reason = f"the stream ends inside a frame, after {have} of its {needed - start} or more bytes"
        return self._lost(DecodeError(reason, data[start:], have), data, start)

    def _too_large(self, header: bytes) -> DecodeError:
        return DecodeError(f"the frame is over the limit of {self.max_size} bytes", header)

    def _lost(self, error: DecodeError, data: bytes, start: int) -> Step:
        """An error after which the next frame's start is not known."""
        error.fatal = not self.frames.sync
        return Step(error, len(data) if error.fatal else start + 1)

    def _open(self, frame: bytes, fields: dict[str, Any]) -> Message | DecodeError:
        tag, payload = fields.get("type"), fields["payload"]
        if (cls := self._by_tag.get(tag)) is None:
            if self.delivers_unknown:
                return Unknown(tag, payload)
            return DecodeError(f"unknown type {f'{tag:#04x}' if type(tag) is int else repr(tag)}", frame)
        try:
            header = {name: fields[name] for name in cls.__layout__.header}
            return interpreter_for(cls).decode(payload, header)  # type: ignore[no-any-return]
        except DecodeError as error:
            error.offset += frame.rfind(payload, 0, len(frame) - margins(self.frames)[1])
            error.data = frame
            return error

    @cached_property
    def _parser(self) -> Any:
        return guarded(self.frames.construct)

    @cached_property
    def _builder(self) -> Interpreter:
        return Interpreter(self.frames.construct)

    @cached_property
    def _ends_in_checksum(self) -> bool:
        last = self.frames.node
        while isinstance(last, n.Group | n.Prefixed | n.Sized):
            last = n.children(last)[-1]
        return isinstance(last, n.Checksum) and sum(isinstance(p, n.Checksum) for p in n.walk(self.frames.node)) == 1
