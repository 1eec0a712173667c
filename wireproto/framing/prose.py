"""`Prose`: text messages with nothing between them."""

from collections.abc import Hashable, Iterator
from typing import Any

from ..codec.source import Source
from ..errors import DecodeError
from ..schema.message import Message
from ..schema.template import BLANKS, Spelling
from .base import Ending, Framer, Framing, MessageSet, Step, no_scan
from .text import codecs_for, shape_of, template_of, unrecognised, why_unfit_for_text

_CUT_CHARACTER = "".join(map(chr, range(0xDC80, 0xDD00)))  # what surrogateescape makes of a cut character


class Prose(Framing):
    """Text messages back to back, told apart by their templates alone: the longest that fits wins.

    A message is at most `max_size` bytes. One that could still grow into a longer one is delivered after `quiet`
    seconds of silence. A line that fits no template is a `DecodeError`, or `Unknown` if that side declares it.
    """

    detects_corruption = False

    def __init__(self, max_size: int = 4096, *, quiet: float = 0.5) -> None:
        self.max_size = max_size
        self.quiet = quiet

    def framer(self, message_set: MessageSet) -> Framer:
        return _ProseFramer(self, message_set)

    def why_unfit(self, cls: type[Message], is_alone: bool) -> str | None:
        if getattr(template_of(cls), "counted", None):
            return f"{cls.__name__} has a Body, which needs Lines or a frame"
        return why_unfit_for_text(cls, needs_template=True)

    def key(self, cls: type[Message]) -> Hashable:
        return shape_of(cls)

    def describe(self) -> Iterator[str]:
        yield "Messages follow one another with nothing between them. The longest form that fits is the message."

    def dissection(self) -> dict[str, Any]:
        return {"kind": "prose"}


class _ProseFramer(Framer):
    def __init__(self, prose: Prose, message_set: MessageSet) -> None:
        super().__init__(prose, message_set)
        self.quiet = prose.quiet
        self.codecs = codecs_for(message_set)
        self.scan = self.scan_one = no_scan
        self._spellings: list[tuple[str, Spelling, type[Message]]] = [
            (spelling.literals[0], spelling, cls) for cls in self.messages for spelling in cls.__layout__.body.spellings
        ]

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        payload = source.assign(f"{source.bind(self.codecs[cls].encode, 'encode')}(message)")
        source.reject_if(f"len({payload}) > {self.max_size}")
        return payload

    def wrap(self, payload: bytes, message: Message) -> bytes:
        self.check_size(payload, message)
        return payload

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        return payload

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        text = data[start : start + self.max_size].decode(errors="surrogateescape")
        best, length, under_way = self._longest_match(text)
        if len(data) - start >= self.max_size or ending in (Ending.EOF, Ending.DATAGRAM):
            settled = True
        elif best:
            settled = under_way < length or (ending is not None and length == len(text))
        else:
            settled = under_way < 0 and (ending is not None or "\n" in text)
            if ending and text.startswith("\n") and self._longest_match(text[1:])[1] == len(text) - 1 > 0:
                return Step(None, start + 1)  # a stray blank line, and not the start of something longer
        if not settled:
            return Step(None, start, len(data) + 1)
        taken = text[: length or text.find("\n") + 1 or None]
        raw = taken.encode(errors="surrogateescape")
        if best is None:
            return Step(unrecognised(self.message_set, raw) if taken.strip(BLANKS) else None, start + len(raw))
        try:
            return Step(self.codecs[best].decode(raw), start + len(raw))
        except DecodeError as error:
            return Step(error, start + len(raw))

    def _longest_match(self, text: str) -> tuple[type[Message] | None, int, int]:
        """The longest message at the start of `text`, its length, and how far an incomplete one got, or -1."""
        best, length, under_way = None, 0, -1
        whole_characters = text.rstrip(_CUT_CHARACTER)
        for opening, spelling, cls in self._spellings:
            if not text.startswith(opening):
                if opening.startswith(whole_characters):
                    under_way = max(under_way, len(text))
            elif match := spelling.matcher.match(text):
                if match.end() > length:
                    best, length = cls, match.end()
            elif (lines := spelling.whole_lines.match(text)) and text.find("\n", lines.end()) < 0:
                under_way = max(under_way, lines.end())
        return best, length, under_way
