"""`Lines`: one message on each line."""

import re
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial
from typing import Any

import msgspec

from ..codec.source import Source
from ..codec.text import text_codec
from ..errors import DeclarationError, DecodeError, EncodeError
from ..schema.message import Message
from ..schema.template import BEFORE_BODY, BLANKS, Spelling
from ..schema.text import Body
from .base import EXCERPT_SIZE, UNDECIDED, Ending, Framer, Framing, MessageSet, Step, choose, find_start, out_of_sync
from .text import codecs_for, shape_of, template_of, unrecognised, why_unfit_for_text

_HEX = re.compile(rb"\W?[0-9A-Fa-f]{2,}")


class Lines(Framing):
    """One message on each line of at most `max_size` bytes, not counting its ending.

    A line ends at `end` or at the end of the stream. If `end` is `\\n` or `\\r\\n`, both are accepted. Blank lines
    are skipped. For peers that send no line ending at all, `quiet` is the silence in seconds that also ends a line,
    until the first real ending is seen; a client then sends its goodbye with no ending too. Each line begins with
    `start`. `checksum` takes the message's text and gives the bytes that follow it, always equally many.

    Raises `DeclarationError` if `end` is empty, or if there is a `checksum` and no `start`.
    """

    def __init__(
        self,
        max_size: int = 1024,
        *,
        end: bytes = b"\n",
        quiet: float | None = None,
        start: bytes = b"",
        checksum: Callable[[bytes], bytes] | None = None,
    ) -> None:
        if not end:
            raise DeclarationError("a line's `end` must be at least one byte")
        if checksum and not start:
            raise DeclarationError("lines with a `checksum` need a `start`, to be found by after noise")
        self.max_size, self.end, self.quiet, self.start, self.checksum = max_size, end, quiet, start, checksum
        self.needs_ending = end != b"\n" and not (quiet or checksum)
        self.is_text = end in (b"\n", b"\r\n")
        self.bare_ending = end if quiet else None

    def framer(self, message_set: MessageSet) -> Framer:
        return _LineFramer(self, message_set)

    def why_unfit(self, cls: type[Message], is_alone: bool) -> str | None:
        if self.checksum and _counted_spellings(cls):
            return f"{cls.__name__} has a Body, which a line's checksum would not cover"
        return why_unfit_for_text(cls, needs_template=not is_alone)

    def key(self, cls: type[Message]) -> Hashable:
        return shape_of(cls)

    def describe(self) -> Iterator[str]:
        sentences = [f"Each message is a line, sent with {_quoted(self.end)} after it."]
        if self.start:
            sentences.append(f"It has {_quoted(self.start)} before it.")
        if self.checksum:
            name = getattr(self.checksum, "__name__", "")
            sentences.append(f"Before the ending stands the checksum `{name}` of the message's text.")
        if self.is_text:
            sentences.append("A line feed ends one with or without a carriage return before it.")
        sentences.append("So does the end of the stream. Blank lines are ignored.")
        fate = "the connection closed" if self.is_text and not self.start else "skipped"
        sentences.append(f"A line over {self.max_size:,} bytes, however it is split, is refused, and {fate}.")
        if self.quiet:
            silence = f"{self.quiet * 1000:g} ms of silence"
            sentences.append(f"Until a connection has sent its first ending, {silence} ends a line too.")
        yield " ".join(sentences)

    def dissection(self) -> dict[str, Any]:
        table = {"kind": "lines", "ending": b"\n" if self.is_text else self.end, "quiet": bool(self.quiet)}
        return {**table, "checksum_size": len(self.checksum(b"")) if self.checksum else 0}


class _LineFramer(Framer):
    quiet_until_ended = True

    def __init__(self, lines: Lines, message_set: MessageSet) -> None:
        super().__init__(lines, message_set)
        self.quiet, self._end, self._start, self._checksum = lines.quiet, lines.end, lines.start, lines.checksum
        self._separator = b"\n" if lines.is_text else lines.end
        self._return = b"\r" if lines.is_text else b""
        self._blanks = None if lines.is_text else b""  # between binary delimiters, a blank is data
        self._checksum_size = len(lines.checksum(b"")) if lines.checksum else 0
        self._reach = lines.max_size + len(self._return + self._separator)
        self._codecs = codecs_for(message_set)
        self._counted = [_LineWithBody(cls, spelling) for cls in self.messages for spelling in _counted_spellings(cls)]
        self._plain = [cls for cls in self.messages if not _counted_spellings(cls)]
        self.recovers = not self._counted  # after noise, the bytes of a body could be taken for lines
        self.is_checked = bool(lines.checksum)
        self.is_human_text = lines.is_text and not lines.start
        self.filler = b" \t\r\n\v\f" if lines.is_text else lines.end
        self.min_frame_size = len(lines.start) + 1
        self.scan, self.scan_one = partial(self._scan, False), partial(self._scan, True)

    # Reading

    def _scan(self, once: bool, data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
        separator, known, reach, word = self._separator, self._known, self._reach, self._start
        while (not word or data.startswith(word, start)) and (stop := data.find(separator, start, start + reach)) >= 0:
            after = stop + len(separator)
            if (message := known.get(data[start:stop])) is None:
                line = data[start:stop].removesuffix(self._return)
                if len(line) > self.max_size or not line.strip(self._blanks):
                    break
                if self._start and (line := self._unwrap(line)) is None:  # type: ignore[assignment]
                    break
                if self._counted and (step := self._with_body(line, data, start, after, None)):
                    message, after = None if isinstance(step.item, DecodeError) else step.item, step.stop
                else:
                    message = self._read_quickly(line)
                if message is None:
                    break
            found.append(message)
            start = after
            if once:
                break
        return start, UNDECIDED

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        if not self._start.startswith(data[start : start + len(self._start)]):
            is_blank = data[start : start + 1] in self._return + self._separator
            return Step(None, start + 1) if is_blank else out_of_sync(None, start)
        stop = data.find(self._separator, start, start + self._reach)
        line = data[start : stop if stop >= 0 else start + self._reach].removesuffix(self._return)
        partial_ending = 0 if stop >= 0 or ending else len(self._separator) - 1  # these bytes may begin the ending
        if len(line) > self.max_size + partial_ending:
            reason = f"the line is over the limit of {self.max_size} bytes"
            error = DecodeError(reason, data[start : start + self.max_size + 1], self.max_size)
            error.is_oversized = True
            return out_of_sync(error, start)
        if stop < 0 and (not ending or (ending is Ending.GAP and self.is_human_text)):  # a person may be typing
            return Step(None, start, max(start + self.max_size, len(data)) + 1)
        if stop < 0 and ending is Ending.GAP:
            return out_of_sync(DecodeError(f"{ending.value} inside a line", line, len(line)), start)
        after = stop + len(self._separator) if stop >= 0 else len(data)
        if not line.strip(self._blanks):
            return Step(None, after)
        if (payload := self._unwrap(line)) is None:
            return out_of_sync(
                DecodeError("the line's checksum is wrong", line, len(line) - self._checksum_size), start
            )
        return self._with_body(payload, data, start, after, ending) or Step(self._read(payload), after)

    def separator_at(self, data: bytes, start: int) -> bytes | None:
        is_in_body = self._counted and data.find(self._separator, start, start + self._reach) >= 0
        return None if is_in_body else self._separator

    def _unwrap(self, line: bytes) -> bytes | None:
        """The line without its start and its checksum, or None if either is wrong."""
        stop = len(line) - self._checksum_size
        payload = line[len(self._start) : stop]
        if stop < len(self._start) or not line.startswith(self._start):
            return None
        is_valid = not self._checksum or (digest := self._checksum(payload)) == line[stop:]
        return payload if is_valid or (_HEX.fullmatch(digest) and digest.upper() == line[stop:].upper()) else None

    def _with_body(self, line: bytes, data: bytes, start: int, first: int, ending: Ending | None) -> Step | None:
        """Read `line` together with its body, which begins at `first`. None if the line announces no body."""
        text = line.decode(errors="replace").strip(BLANKS)
        if not (announced := [counted for counted in self._counted if counted.keyword.match(text)]):
            return None
        try:
            cls, size = next((each.cls, size) for each in announced if (size := each.size(text)) is not None)
        except StopIteration:
            reason = f"expected {announced[0].spelling.text!r}, so the size of the body is not known"
            is_other_message = (other := self._read_quickly(line)) is not None and _has_keyword(type(other))
            return None if is_other_message else out_of_sync(DecodeError(reason, line), start)
        except ValueError as error:
            return out_of_sync(DecodeError(str(error), line), start)
        stop = first + size
        # If the line ended in CRLF, so must the body. Otherwise a count one too large would take in the CR.
        has_return = data.startswith(self._return, stop) or data.endswith(self._return + self._separator, start, first)
        ending_bytes = self._return + self._separator if has_return else self._separator
        after = stop + len(ending_bytes)
        if after > len(data) and not ending:
            return Step(None, start, after)
        if not data.startswith(ending_bytes, stop):
            reason = (
                f"{ending.value} inside a body"
                if ending and after > len(data)
                else f"no line ending follows {size} bytes"
            )
            return out_of_sync(
                DecodeError(reason, data[start : min(after, first + EXCERPT_SIZE)], first - start), start
            )
        try:
            return Step(self._codecs[cls].decode(b"".join((line, BEFORE_BODY, data[first:stop]))), after)
        except DecodeError as error:
            return Step(error, after)

    def _read_quickly(self, line: bytes) -> Any:
        try:
            for read in self._readers:
                if (message := read(line)) is not None:
                    return None if type(message) in self.message_set.ambiguous else message
        except (ValueError, DecodeError):
            pass
        return None

    def _read(self, line: bytes) -> Message | DecodeError:
        if (message := self._read_quickly(line)) is not None:
            return message  # type: ignore[no-any-return]
        if not self._plain:
            return unrecognised(self.message_set, line)
        try:
            return choose(self._plain, self.message_set.ambiguous, lambda cls: self._codecs[cls].decode(line))  # type: ignore[no-any-return]
        except DecodeError as error:
            is_near_miss = error.path or len(self.messages) == 1 or not error.message_type
            return error if is_near_miss else unrecognised(self.message_set, line)

    @cached_property
    def _readers(self) -> list[Callable[[bytes], Any]]:
        return [text_codec(cls).read if template_of(cls) else self._codecs[cls].decode for cls in self._plain]

    @cached_property
    def _known(self) -> dict[bytes, Any]:
        """The messages whose few possible lines are all known, by line, so that a scan need not parse them."""
        lines = [
            line for cls in self._plain if template_of(cls) and not self._start for line in text_codec(cls).decoded
        ]
        usable = [line for line in lines if line.strip(self._blanks) and len(line) <= self.max_size]
        return {line + end: self._read_quickly(line) for line in usable for end in (b"", self._return)}

    # After noise. With no `start` to look for, decoding goes on after the next line ending.

    def candidate(self, data: bytes, start: int) -> int:
        return find_start(data, self._start or self._separator, start)

    def probe(self, data: bytes, start: int) -> int:
        if (stop := data.find(self._separator, start, start + self._reach)) >= 0:
            return stop + len(self._separator)
        return start + self._reach if len(data) < start + self._reach else 0

    def verify(self, data: bytes, start: int, stop: int) -> Step | None:
        if not self._start:
            return Step(None, stop)
        step = self.step_slowly(data, start, UNDECIDED, None)
        return None if step.is_out_of_sync or not (self.is_checked or isinstance(step.item, Message)) else step

    def ends_at_silence(self, data: bytes) -> bool:
        return self.quiet is not None

    # Writing

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        return f"{source.bind(self.wrap, 'wrap')}({source.bind(self._codecs[cls].encode, 'encode')}(message), message)"

    def wrap(self, payload: bytes, message: Message) -> bytes:
        line, rest = self._lay_out(payload, message)
        if len(line) > self.max_size:
            problem = f"a payload of {len(line)} bytes is over the limit of {self.max_size}"
        elif (line + self._separator).find(self._separator) != len(line):
            problem = f"the line holds its own ending, {self._separator!r}"
        elif not line.strip(self._blanks):
            problem = "a blank line would be skipped"
        elif self._return and line.endswith(self._return):
            problem = "the line's last carriage return would be lost"
        elif len(self.messages) > 1 and not self._reads_back(line + rest, payload, message):
            problem = "the line would read back as another message"
        else:
            return line + rest
        raise EncodeError(problem, message, message_type=type(message))

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        return b"".join(self._lay_out(payload, message))

    def _lay_out(self, payload: bytes, message: Message) -> tuple[bytes, bytes]:
        """The line, and all that follows it."""
        rest = self._end
        if self._counted and _counted_spellings(type(message)):
            payload, _, body = payload.partition(BEFORE_BODY)
            rest += body + self._end
        if self._start:
            payload = self._start + payload + (self._checksum(payload) if self._checksum else b"")
        return payload, rest

    def _reads_back(self, data: bytes, payload: bytes, message: Message) -> bool:
        item = self.step_slowly(data, 0, UNDECIDED, Ending.EOF).item if self._counted else self._read(payload)
        return type(item) is type(message)


class _LineWithBody:
    """One form of a line that a body follows."""

    def __init__(self, cls: type[Message], spelling: Spelling) -> None:
        self.cls, self.spelling = cls, spelling
        self.keyword = re.compile(spelling.keyword_pattern or "", re.IGNORECASE)
        self._index, self._body = next((i, f) for i, f in enumerate(spelling.fields, 1) if isinstance(f, Body))

    def size(self, text: str) -> int | None:
        match = self.spelling.match(text)
        return self._body.size(match[self._index]) if match else None


def _counted_spellings(cls: type[Message]) -> list[Spelling]:
    return template.spellings if (template := template_of(cls)) and template.counted else []


def _has_keyword(cls: type[Message]) -> bool:
    template = template_of(cls)
    return template is not None and all(spelling.keyword_pattern for spelling in template.spellings)


def _quoted(data: bytes) -> str:
    return msgspec.json.encode(data.decode("latin-1")).decode()
