"""Deadlines for many connections, on few timers."""

from math import ceil, inf
from typing import Protocol

from .link import Clock, Timer


class Scheduled(Protocol):
    alarm: float
    """When it is to be woken; `inf` for never."""

    def check_time(self) -> None: ...


class Alarms:
    """Those due at about the same time share a timer, which costs far less than a timer each."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._sleepers: dict[float, dict[Scheduled, None]] = {}
        self._timers: dict[float, Timer] = {}

    def set(self, sleeper: Scheduled, at: float, now: float) -> None:
        """Wake `sleeper` at `at`, unless it is to be woken sooner."""
        if at >= sleeper.alarm:
            return
        self.clear(sleeper)
        at = ceil(at * 20) / 20 if at > now + 1 else ceil(max(at, now + 0.0005) * 1000) / 1000
        if at not in self._sleepers:
            self._sleepers[at] = {}
            self._timers[at] = self._clock.call_later(at - now, self._ring, at)
        self._sleepers[at][sleeper] = None
        sleeper.alarm = at

    def clear(self, sleeper: Scheduled) -> None:
        if sleepers := self._sleepers.get(sleeper.alarm):
            sleepers.pop(sleeper, None)
            if not sleepers:
                sleepers.clear()  # or it keeps its largest size until the timer rings
        sleeper.alarm = inf

    def stop(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    def _ring(self, at: float) -> None:
        del self._timers[at]
        for sleeper in self._sleepers.pop(at):
            if sleeper.alarm == at:
                sleeper.alarm = inf
                sleeper.check_time()
