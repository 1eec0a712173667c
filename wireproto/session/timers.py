"""The timers that one handler has set."""

from collections.abc import Callable
from typing import Any

from .link import Clock


class Timers:
    def __init__(self, clock: Clock, run: Callable[[Callable[[], Any]], None]) -> None:
        self.clock, self.run = clock, run
        self.pending: set[HandlerTimer] = set()

    def cancel_all(self) -> None:
        for timer in list(self.pending):
            timer.cancel()


class HandlerTimer:
    def __init__(self, timers: Timers, seconds: float, callback: Callable[[], Any]) -> None:
        self._timers, self._callback = timers, callback
        self._handle = timers.clock.call_later(seconds, self._fire)
        timers.pending.add(self)

    def cancel(self) -> None:
        self._timers.pending.discard(self)
        self._handle.cancel()

    def _fire(self) -> None:
        self._timers.pending.discard(self)
        self._timers.run(self._callback)
