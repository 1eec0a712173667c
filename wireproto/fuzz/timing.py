"""How long to wait. It is learnt from the target, since waiting is where a fuzzer's time goes."""

from collections import Counter
from collections.abc import Hashable
from enum import Enum, auto

SHORTEST_WAIT = 0.025
FULL_PAUSE = 0.01


class WaitMode(Enum):
    """How long a case waits for the server."""

    SHORT = auto()
    """Give up on a reply soon after it would usually have come."""
    LONG = auto()
    """Wait several times as long as any reply has ever taken."""
    FULL = auto()
    """Wait the full timeout, and pause after each step, so that a slow server is not blamed. This confirms findings."""


class Timing:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        """The longest that a server may take over a reply."""
        self._slowest = timeout
        self._longest = 0.0
        self._slowest_by_rule: dict[str, float] = {}
        self._replies = 0
        self._pause = 0.0002
        self._missed: Counter[Hashable] = Counter()
        self._happened: set[Hashable] = set()

    @property
    def usual(self) -> float:
        """By when a reply has nearly always come."""
        return min(self.timeout, SHORTEST_WAIT + 3 * self._slowest)

    def for_reply(self, rule: str, mode: WaitMode) -> float:
        """Seconds to wait for the reply that `rule` demands. Each rule has its own, since a login, say, may be slow."""
        if mode is WaitMode.FULL or rule not in self._slowest_by_rule:
            return self.usual if mode is WaitMode.SHORT else self.timeout
        if mode is WaitMode.LONG:
            return min(self.timeout, 10 * SHORTEST_WAIT + 4 * self._longest)
        return min(self.timeout, max(self.usual, 3 * self._slowest_by_rule[rule]))

    def pause(self, mode: WaitMode) -> float:
        """Long enough for the server to read what has no reply."""
        return max(FULL_PAUSE, 3 * self._pause) if mode is WaitMode.FULL else self._pause

    def replied(self, rule: str, seconds: float) -> None:
        self._replies += 1
        if seconds > self._longest:
            self._longest = seconds
        self._slowest_by_rule[rule] = max(seconds, 0.9 * self._slowest_by_rule.get(rule, 0))
        self._slowest = max(seconds, self._slowest * (0.3 if self._replies < 8 else 0.99))

    def for_optional(self, event: Hashable, mode: WaitMode) -> float:
        """Seconds to wait for something that a server may do or not, such as closing after an error."""
        if mode is WaitMode.FULL and self._missed[event] > 20 and event not in self._happened:
            return self.pause(mode)
        if mode is WaitMode.FULL:
            return min(self.timeout, 5 * self.pause(mode) + 3 * self._slowest)
        if self._missed[event] < 2:
            return min(self.usual, SHORTEST_WAIT) if event not in self._happened else self.usual / 5
        self._missed[event] += event not in self._happened
        return self._pause if event in self._happened else 0

    def never_happens(self, event: Hashable, mode: WaitMode) -> bool:
        return mode is not WaitMode.FULL and self._missed[event] >= 2 and event not in self._happened

    def observed(self, event: Hashable, has_happened: bool) -> None:
        self._missed[event] = 0 if has_happened else self._missed[event] + 1
        if has_happened:
            self._happened.add(event)

    def slow_down(self) -> None:
        """Lengthen the pauses, after a failure that did not replay and so may have come from sending too fast."""
        self._pause = min(self._pause * 1.5, 0.02)
