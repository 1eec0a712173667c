"""A clock that moves only when told to, and runs async code by that time."""

import heapq
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from contextvars import Context, copy_context
from itertools import count
from math import inf
from typing import Any, TypeVar

from .loop import FakeLoop

T = TypeVar("T")


class _Call:
    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback: Callable[..., object], arguments: tuple[Any, ...], context: Context) -> None:
        self.callback: Callable[..., object] | None = callback
        self.arguments, self.context = arguments, context

    def cancel(self) -> None:
        self.callback = None


class FakeClock:
    """Timers run in order of their time. An event loop is made only once async code needs one."""

    def __init__(self) -> None:
        self.now = 0.0
        self._calls: list[tuple[float, int, _Call]] = []
        self._from_threads: deque[_Call] = deque()
        self._order = count()
        self._loop: FakeLoop | None = None

    def time(self) -> float:
        return self.now

    def call_soon(self, callback: Callable[..., object], *arguments: Any) -> _Call:
        return self.call_later(0, callback, *arguments)

    def call_later(self, delay: float, callback: Callable[..., object], *arguments: Any) -> _Call:
        call = _Call(callback, arguments, copy_context())
        heapq.heappush(self._calls, (self.now + max(delay, 0), next(self._order), call))
        return call

    def call_soon_threadsafe(self, callback: Callable[..., object], *arguments: Any) -> Any:
        if self._loop:
            return self._loop.call_soon_threadsafe(callback, *arguments)
        self._from_threads.append(call := _Call(callback, arguments, copy_context()))
        return call

    def create_task(self, coroutine: Coroutine[Any, Any, T]) -> Any:
        return self.loop.create_task(coroutine)

    def create_future(self) -> Any:
        return self.loop.create_future()

    @property
    def loop(self) -> FakeLoop:
        if self._loop is None:
            self._loop = FakeLoop(self.time, self.call_later, self._is_due)
        return self._loop

    def advance(self, seconds: float = 0, until: Callable[[], object] = lambda: False) -> None:
        """Run all that falls due in the next `seconds`, stopping the time early once `until()` holds."""
        end = self.now + seconds
        with self._loop.made_current() if self._loop else nullcontext():
            self._run_until(end, until)

    def next_sleeper(self) -> float:
        """The time of the next asyncio timer, or infinity."""
        return self._loop.next_timer() if self._loop else inf

    def _run_until(self, end: float, until: Callable[[], object]) -> None:
        calls = self._calls
        while True:
            if self._from_threads:
                heapq.heappush(calls, (self.now, next(self._order), self._from_threads.popleft()))
            if self._loop and not self._is_due():
                with self._loop.made_current():
                    self._loop.settle()
            if not self._is_due() and until():
                return
            if not calls or calls[0][0] > end:
                self.now = end
                return
            self.now, _, call = heapq.heappop(calls)
            if call.callback:
                call.context.run(call.callback, *call.arguments)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        task = self.create_task(coroutine)
        self.advance(3600, until=task.done)
        return task.result()  # type: ignore[no-any-return]

    def close(self) -> None:
        if self._loop:
            self._loop.cancel_tasks()
            self.advance()
            self._loop.close()
            self._loop = None

    def _is_due(self) -> bool:
        return bool(self._calls) and self._calls[0][0] <= self.now
