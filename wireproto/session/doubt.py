"""Replies that are matched by their order, held back behind something that may or may not be one of them.

An error that follows a note may refuse the note, or the request after it. A message that cannot be read may be a
reply or a push. A wrong guess would give every later request its neighbour's reply, so we count what follows.
"""

from collections.abc import Iterator
from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple

from ..errors import DecodeError

QUIET = 1.0  # seconds of silence, after which no further reply is thought to be on its way


class Verdict(Enum):
    """How many of the doubtful items are replies."""

    NONE = auto()
    ALL = auto()
    SOME = auto()
    """The last of them."""
    UNKNOWABLE = auto()


class Held(NamedTuple):
    item: Any
    cls: type[Any]
    is_doubtful: bool
    is_shown: bool
    """Whether it has gone to the inbox already."""


class Doubt:
    def __init__(self) -> None:
        self._held: list[Held] = []
        self._sure = self._doubtful = 0
        self._is_mixed = self.has_unreadable = False
        self.deadline = inf

    def hold(self, item: Any, cls: type[Any], is_doubtful: bool, is_whole: bool, is_shown: bool, now: float) -> None:
        self._held.append(Held(item, cls, is_doubtful, is_shown))
        self._is_mixed |= is_doubtful and self._sure > 0
        self.has_unreadable |= cls is DecodeError
        self._doubtful += is_doubtful and is_whole
        self._sure += is_whole and not is_doubtful
        self.deadline = now + QUIET

    def proof(self, calls: int) -> Verdict | None:
        return Verdict.NONE if self._sure >= calls else None

    def guess(self, calls: int, is_last_chance: bool) -> Verdict | None:
        self.deadline, missing = inf, calls - self._sure
        if missing > self._doubtful:  # more must come, whatever these are
            return Verdict.UNKNOWABLE if is_last_chance else None
        if missing == self._doubtful:
            return Verdict.ALL
        return Verdict.UNKNOWABLE if self._is_mixed or self.has_unreadable else Verdict.SOME

    def replay(self, verdict: Verdict, calls: int) -> Iterator[tuple[Held, bool]]:
        """Each item, and whether it is a reply."""
        strays = {Verdict.ALL: 0, Verdict.SOME: self._sure + self._doubtful - calls}.get(verdict, len(self._held))
        for held in self._held:
            strays -= held.is_doubtful
            yield held, verdict is not Verdict.UNKNOWABLE and not (held.is_doubtful and strays >= 0)
