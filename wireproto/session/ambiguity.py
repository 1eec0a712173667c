"""Replies that are matched by their order, held back behind something that may or may not be one of them.

An error that follows a note may refuse the note, or the request after it. A message that cannot be read may be a
reply or a push. A wrong guess would give every later request its neighbour's reply, so we count what follows. One
reply too many proves that it was none. Only silence suggests that it was one, and only from a prompt server.
"""

from collections.abc import Iterator
from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple

from ..errors import DecodeError

QUIET = 0.7  # seconds to wait for the reply too many
LONG_QUIET = 10.0  # likewise, when the server has been slow
PROMPT = 0.05  # how much longer than the ambiguous message a reply may take, and be prompt


class Verdict(Enum):
    """How many of the ambiguous items are replies."""

    NONE = auto()
    ALL = auto()
    SOME = auto()
    """The last of them."""
    UNKNOWABLE = auto()


class Held(NamedTuple):
    item: Any
    cls: type[Any]
    is_ambiguous: bool
    is_shown: bool
    """Whether it has gone to the inbox already."""


class Ambiguity:
    def __init__(self, wait: float) -> None:
        """`wait` is how long the first item was waited for."""
        self.longest_prompt = PROMPT + 2 * min(wait, QUIET / 4)
        self._held: list[Held] = []
        self._sure = self._ambiguous = 0
        self._is_mixed = self._is_slow = self.has_unreadable = False
        self.deadline = inf

    @property
    def count(self) -> int:
        """How many requests these could answer."""
        return self._sure + self._ambiguous

    def hold(self, held: Held, is_whole: bool, wait: float, now: float) -> None:
        was_slow = self._is_slow
        self._is_slow |= bool(self._held) and wait > self.longest_prompt
        self._held.append(held)
        self._is_mixed |= held.is_ambiguous and self._sure > 0
        self.has_unreadable |= held.cls is DecodeError
        self._ambiguous += held.is_ambiguous and is_whole
        self._sure += is_whole and not held.is_ambiguous
        if self.deadline == inf or was_slow != self._is_slow:
            self.deadline = now + (LONG_QUIET if self._is_slow else QUIET)

    def proof(self, calls: int) -> Verdict | None:
        return Verdict.NONE if self._sure >= calls else None

    def guess(self, calls: int, is_last_chance: bool) -> Verdict | None:
        self.deadline = inf
        if calls > self.count:  # more must come, whatever these are
            return Verdict.UNKNOWABLE if is_last_chance else None
        if self._is_slow:
            return Verdict.UNKNOWABLE
        if calls == self.count:
            return Verdict.ALL
        return Verdict.UNKNOWABLE if self._is_mixed or self.has_unreadable else Verdict.SOME

    def replay(self, verdict: Verdict, calls: int) -> Iterator[tuple[Held, bool]]:
        """Each item, and whether it is a reply."""
        strays = {Verdict.ALL: 0, Verdict.SOME: self.count - calls}.get(verdict, len(self._held))
        for held in self._held:
            strays -= held.is_ambiguous
            yield held, verdict is not Verdict.UNKNOWABLE and not (held.is_ambiguous and strays >= 0)
