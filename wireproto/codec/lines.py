"""The cutters for wires with no frames: lines, and prose."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from ..errors import DecodeError, EncodeError
from ..schema.framing import Lines, Prose
from ..schema.message import Message, Unknown
from ..schema.template import BLANKS, Spelling, Template
from .codec import Codec
from .cutter import UNDECIDED, Cutter, Ending, Step, no_scan
from .source import Source
from .text import text_codec


class _Unframed(Cutter):
    def __init__(self, messages: Sequence[type[Message]]) -> None:
        super().__init__(messages)
        self.codecs: dict[type[Message], Codec[Any]] = {cls: Codec(cls) for cls in self.messages}

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        payload = source.assign(f"{source.bind(self.codecs[cls].encode, 'encode')}(message)")
        source.reject_if(f"len({payload}) > {self.max_size}")
        return f"{source.bind(self.wrap, 'wrap')}({payload}, message)"

    def _unrecognised(self, text: bytes) -> Message | DecodeError:
        return Unknown(None, text) if self.delivers_unknown else DecodeError("this text is no message", text)

    def _too_long(self, data: bytes, start: int) -> Step:
        text = data[start : start + self.max_size + 1]
        error = DecodeError(f"the line is over the limit of {self.max_size} bytes", text, self.max_size, fatal=True)
        return Step(error, len(data))


class LineCutter(_Unframed):
    quiet_until_ended = True
    separator: bytes

    def __init__(self, lines: Lines, messages: Sequence[type[Message]], once: bool) -> None:
        super().__init__(messages)
        self.max_size, self.quiet, self.end = lines.max_size, lines.quiet, lines.end
        self.separator, self._return = (b"\n", b"\r") if lines.end in (b"\n", b"\r\n") else (lines.end, b"")
        self._blanks = None if self._return else b""  # between binary delimiters, a blank is data
        self.scan = no_scan if once else self._scan

    def wrap(self, payload: bytes, message: Message) -> bytes:
        if (payload + self.separator).find(self.separator) != len(payload):
            problem = f"the line holds its own ending, {self.separator!r}"
        elif not payload.strip(self._blanks):
            problem = "a blank line would be skipped"
        elif self._return and payload.endswith(self._return):
            problem = "the line's last carriage return would be lost"
        elif len(self.messages) > 1 and type(self._read(payload)) is not type(message):
            problem = "the line would read back as another message"
        else:
            return payload + self.end
        raise EncodeError(problem, message, message_type=type(message))

    def judge(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        stop = data.find(self.separator, start)
        line = data[start : stop if stop >= 0 else len(data)].removesuffix(self._return)
        may_end_here = 0 if stop >= 0 or ending else len(self.separator) - 1
        if len(line) > self.max_size + may_end_here:
            return self._too_long(data, start)
        if stop < 0 and not ending:
            return Step(None, start, max(start + self.max_size, len(data)) + 1)
        after = stop + len(self.separator) if stop >= 0 else len(data)
        return Step(self._read(line) if line.strip(self._blanks) else None, after)

    def _scan(self, data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
        separator, known = self.separator, self._known
        while (stop := data.find(separator, start)) >= 0:
            message = known.get(data[start:stop])
            if message is None:
                line = data[start:stop].removesuffix(self._return)
                message = self._read_quickly(line) if len(line) <= self.max_size and line.strip(self._blanks) else None
                if message is None:
                    break
            found.append(message)
            start = stop + len(separator)
        return start, UNDECIDED

    def _read_quickly(self, line: bytes) -> Any:
        try:
            for read in self._readers:
                if (message := read(line)) is not None:
                    return message
        except (ValueError, DecodeError):
            pass
        return None

    def _read(self, line: bytes) -> Message | DecodeError:
        if (message := self._read_quickly(line)) is not None:
            return message  # type: ignore[no-any-return]
        errors = []
        for codec in self.codecs.values():
            try:
                return codec.decode(line)  # type: ignore[no-any-return]
            except DecodeError as error:
                errors.append(error)
        near_misses = [error for error in errors if error.path or len(errors) == 1]
        return near_misses[0] if near_misses else self._unrecognised(line)

    @cached_property
    def _readers(self) -> list[Callable[[bytes], Any]]:
        return [text_codec(cls).read if _is_text(cls) else self.codecs[cls].decode for cls in self.messages]

    @cached_property
    def _known(self) -> dict[bytes, Any]:
        lines = [line for cls in self.messages if _is_text(cls) for line in text_codec(cls).decoded]
        usable = [line for line in lines if line.strip(self._blanks) and len(line) <= self.max_size]
        return {line + end: self._read_quickly(line) for line in usable for end in (b"", self._return)}


class ProseCutter(_Unframed):
    def __init__(self, prose: Prose, messages: Sequence[type[Message]]) -> None:
        super().__init__(messages)
        self.max_size, self.quiet = prose.max_size, prose.quiet
        self.scan = no_scan
        self._spellings: list[tuple[str, Spelling, type[Message]]] = [
            (spelling.literals[0], spelling, cls) for cls in self.messages for spelling in cls.__layout__.body.spellings
        ]

    def wrap(self, payload: bytes, message: Message) -> bytes:
        return payload

    def judge(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        text = data[start : start + self.max_size].decode(errors="surrogateescape")
        best, length, under_way = self._survey(text)
        if len(data) - start >= self.max_size or ending is Ending.EOF:
            settled = True
        elif best:
            settled = under_way < length or (ending is not None and length == len(text))
        else:
            settled = under_way < 0 and (ending is not None or "\n" in text)
            if ending and text.startswith("\n") and self._survey(text[1:])[1] == len(text) - 1 > 0:
                return Step(None, start + 1)  # a stray blank line, and not the start of something longer
        if not settled:
            return Step(None, start, len(data) + 1)
        taken = text[: length or text.find("\n") + 1 or None]
        raw = taken.encode(errors="surrogateescape")
        if best is None:
            return Step(self._unrecognised(raw) if taken.strip(BLANKS) else None, start + len(raw))
        try:
            return Step(self.codecs[best].decode(raw), start + len(raw))
        except DecodeError as error:
            return Step(error, start + len(raw))

    def _survey(self, text: str) -> tuple[type[Message] | None, int, int]:
        """The longest message at the start of `text`, its length, and how far the best unfinished one has got."""
        best, length, under_way, whole_characters = None, 0, -1, text.rstrip(_CUT_CHARACTER)
        for opening, spelling, cls in self._spellings:
            if not text.startswith(opening):
                if opening.startswith(whole_characters):
                    under_way = max(under_way, len(text))
            elif match := spelling.regex.match(text):
                if match.end() > length:
                    best, length = cls, match.end()
            elif (lines := spelling.whole_lines.match(text)) and text.find("\n", lines.end()) < 0:
                under_way = max(under_way, lines.end())
        return best, length, under_way


_CUT_CHARACTER = "".join(map(chr, range(0xDC80, 0xDD00)))  # how the first bytes of a character are decoded


def _is_text(cls: type[Message]) -> bool:
    return isinstance(cls.__layout__.body, Template)
