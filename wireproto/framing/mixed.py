"""`Mixed`: several framings on one wire, told apart by how each frame begins."""

import re
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

from ..codec.source import Source
from ..errors import DeclarationError, DecodeError, EncodeError
from ..schema import nodes as n
from ..schema.message import Message, Unknown
from .base import UNDECIDED, Ending, Framer, Framing, MessageSet, Step, out_of_sync
from .lines import Lines
from .recovery import ends_in_a_frame
from .text import template_of


class Mixed(Framing):
    """Several framings on one wire, told apart by their first bytes, as in `Mixed(Frames(...), Lines(start=b"$"))`.

    Text messages with no tag travel as lines, and others in the first part that can carry them. Raises
    `DeclarationError` unless each part begins differently, with a leading `Const` or a `start`; one `Lines` may have
    no `start`.
    """

    def __init__(self, *parts: Framing) -> None:
        self.parts, self.max_size = parts, max(part.max_size for part in parts)
        starts = [part.start for part in parts if part.start]
        bare = [part for part in parts if not part.start]
        if not starts or len(bare) > 1 or not all(isinstance(part, Lines) for part in bare):
            raise DeclarationError("each part of Mixed needs a start, such as a leading Const; only one Lines may not")
        if sum(one.startswith(other) for one in starts for other in starts) > len(starts):
            raise DeclarationError("the parts of Mixed must begin differently")

    def framer(self, message_set: MessageSet) -> Framer:
        return _MixedFramer(self, message_set)

    def part_for(self, cls: type[Message]) -> Framing:
        is_line = cls.__tag__ is None and template_of(cls) is not None
        parts = sorted(self.parts, key=lambda part: isinstance(part, Lines) != is_line)
        return next((part for part in parts if not part.why_unfit(cls, is_alone=False)), parts[0])

    def why_unfit(self, cls: type[Message], is_alone: bool) -> str | None:
        return self.part_for(cls).why_unfit(cls, is_alone=False)

    def key(self, cls: type[Message]) -> Hashable:
        return self.part_for(cls), self.part_for(cls).key(cls)

    def why_ambiguous(self, first: type[Message], second: type[Message]) -> str | None:
        return self.part_for(first).why_ambiguous(first, second)

    def describe(self) -> Iterator[str | n.Node]:
        yield f"There are {len(self.parts)} kinds of frame, in any order. Their first bytes tell them apart."
        for part in self.parts:
            yield from part.describe()

    def dissection(self) -> dict[str, Any]:
        return {"kind": "mixed", "parts": self.parts}


class _MixedFramer(Framer):
    filler = b" \t\r\n"

    def __init__(self, mixed: Mixed, message_set: MessageSet) -> None:
        super().__init__(mixed, message_set)
        self._mixed = mixed
        self._framers: dict[Framing, Framer] = {}
        for part in mixed.parts:
            carried = tuple(cls for cls in self.messages if mixed.part_for(cls) is part)
            self._framers[part] = part.framer(message_set._replace(messages=carried))
        self._with_start = [(part.start, framer) for part, framer in self._framers.items() if part.start]
        self._by_first_byte = {
            word[0]: [each for each in self._with_start if each[0][0] == word[0]] for word, _ in self._with_start
        }
        self._bare = next((framer for part, framer in self._framers.items() if not part.start), None)
        """The framer of the lines that have no `start`, if there are any."""
        starts = [re.escape(word) for word, _ in self._with_start]
        cut_starts = [re.escape(word[:size]) + rb"\Z" for word, _ in self._with_start for size in range(1, len(word))]
        self._find_start = re.compile(b"|".join(starts)).search
        line_starts = [rb"(?<=\n)."] if self._bare else []
        self._find_candidate = re.compile(b"|".join([*starts, *cut_starts, *line_starts])).search
        self.recovers = all(framer.recovers for framer in self._framers.values())
        self.is_checked = any(framer.is_checked for framer in self._framers.values())
        self.quiet = min((framer.quiet for _, framer in self._with_start if framer.quiet), default=None)
        self.min_frame_size = min(framer.min_frame_size for framer in self._framers.values())
        self.scan, self.scan_one = partial(self._scan, False), partial(self._scan, True)

    def _framer_at(self, data: bytes, start: int) -> Framer | None:
        for word, framer in self._by_first_byte.get(data[start], ()) if start < len(data) else ():
            if data.startswith(word, start) or word.startswith(data[start : start + len(word)]):
                return framer
        return self._bare

    def _scan(self, once: bool, data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
        while start < len(data) and (framer := self._framer_at(data, start)):
            if framer is self._bare and self._interruption(data, start):
                break
            stop, _ = (framer.scan_one if once or framer is self._bare else framer.scan)(data, start, found)
            if once or stop == start:
                return stop, UNDECIDED
            start = stop
        return start, UNDECIDED

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        if (framer := self._framer_at(data, start)) is None:
            return Step(None, start + 1) if data[start] in b"\r\n" else out_of_sync(None, start)
        if framer is not self._bare:
            return framer.step_slowly(data, start, why, ending)
        if stop := self._interruption(data, start):
            text = data[start:stop]
            return Step(DecodeError("text with no line ending", text, len(text)) if text.strip() else None, stop)
        step = framer.step_slowly(data, start, why, ending)
        return step._replace(needed=len(data) + 1) if step.needed else step

    def _interruption(self, data: bytes, start: int) -> int:
        """Where a frame begins inside the bare line at `start`, or 0."""
        assert self._bare
        match = self._find_start(data, start, self._bare.probe(data, start) or start + self._bare.max_size)
        return match.start() if match else 0

    def separator_at(self, data: bytes, start: int) -> bytes | None:
        framer = self._framer_at(data, start)
        return framer.separator_at(data, start) if framer else None

    def candidate(self, data: bytes, start: int) -> int:
        match = self._find_candidate(data, start)
        return match.start() if match else len(data)

    def probe(self, data: bytes, start: int) -> int:
        framer = self._framer_at(data, start)
        return framer.probe(data, start) if framer else 0

    def verify(self, data: bytes, start: int, stop: int) -> Step | None:
        if (framer := self._framer_at(data, start)) is not self._bare:
            return framer.verify(data, start, stop) if framer else None
        item = (step := self.step_slowly(data, start, UNDECIDED, None)).item
        return step if type(item) in self.messages else None  # with no checksum, trust only a line that decodes

    def ends_at_silence(self, data: bytes) -> bool:
        framer = self._framer_at(data, 0)
        return bool(framer and framer.ends_at_silence(data)) or ends_in_a_frame(self, data)

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        framer = self._framers[self._mixed.part_for(cls)]
        if framer is self._bare:
            return f"{source.bind(self.encode_slowly, 'encode')}(message)"
        return framer.generate_encoder(source, cls)

    def wrap(self, payload: bytes, message: Message) -> bytes:
        frame = (framer := self._framer_for(message)).wrap(payload, message)
        if framer is self._bare and (self._interruption(frame, 0) or self._framer_at(frame, 0) is not framer):
            raise EncodeError("the line holds the start of a frame", message, message_type=type(message))
        return frame

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        return self._framer_for(message).wrap_unchecked(payload, message, tag)

    def _framer_for(self, message: Message) -> Framer:
        if isinstance(message, Unknown):
            return next(f for part, f in self._framers.items() if isinstance(part, Lines) == (message.tag is None))
        return self._framers[self._mixed.part_for(type(message))]
