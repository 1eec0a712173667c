"""How long to wait. It is learnt from the target, since waiting is where a fuzzer's time goes."""

import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from math import inf

SHORTEST_WAIT = 0.025
CAREFUL_PAUSE = 0.01


class OutOfTime(Exception):
    """The run's time is up."""


class Pace:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        """The longest that a server may take over a reply."""
        self.deadline = inf
        self.careful = False
        """Whether to wait in full, and let the server finish each step: the way that findings are confirmed."""
        self._slowest = patience
        self._replies = 0
        self._pause = 0.0002
        self._missed: Counter[Hashable] = Counter()
        self._happened: set[Hashable] = set()

    def start(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    @contextmanager
    def at_most(self, seconds: float) -> Iterator[None]:
        """Run out of time early, for one part of the work."""
        whole, self.deadline = self.deadline, min(self.deadline, time.monotonic() + seconds)
        try:
            yield
        finally:
            self.deadline = whole

    def time_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return left

    @property
    def for_reply(self) -> float:
        return self.patience if self.careful else min(self.patience, SHORTEST_WAIT + 3 * self._slowest)

    @property
    def pause(self) -> float:
        """Long enough for the server to read what has no reply."""
        return max(CAREFUL_PAUSE, 3 * self._pause) if self.careful else self._pause

    def replied(self, seconds: float) -> None:
        self._replies += 1
        self._slowest = max(seconds, self._slowest * (0.3 if self._replies < 8 else 0.99))

    def for_optional(self, event: Hashable) -> float:
        """For something that a server may do or not, such as closing after an error."""
        if self.careful:
            return min(self.for_reply, 5 * self.pause + 3 * self._slowest)
        if self._missed[event] < 2:
            return min(self.for_reply, SHORTEST_WAIT) if event not in self._happened else self.for_reply / 5
        return self._pause if event in self._happened else 0

    def never_happens(self, event: Hashable) -> bool:
        return not self.careful and self._missed[event] >= 2 and event not in self._happened

    def observed(self, event: Hashable, happened: bool) -> None:
        self._missed[event] = 0 if happened else self._missed[event] + 1
        self._happened |= {event} if happened else set()

    def slow_down(self) -> None:
        """What looked like a fault was our own haste."""
        self._pause = min(self._pause * 1.5, 0.02)
