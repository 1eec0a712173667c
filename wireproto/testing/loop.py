"""An asyncio loop whose timers are a fake clock's. Threads and sockets are real, and take no time on it."""

import asyncio
import selectors
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

# Real seconds to wait for a future before the fake clock moves on. Whatever awaits it still resumes once it is done.
THREAD_WAIT = 30.0  # for a future that stands for a thread's work
UNKNOWN_WAIT = 1.0  # for one that a socket may complete, or another client of the test
_ON_OUR_CLOCK = ("asyncio.tasks", "asyncio.locks", "asyncio.queues", "asyncio.taskgroups", "wireproto.")


class _Selector(selectors.DefaultSelector):  # type: ignore[misc,valid-type,unused-ignore]
    idle: Callable[[], float]

    def select(self, timeout: float | None = None) -> Any:
        return super().select(self.idle() if timeout is None else timeout)


class FakeLoop(asyncio.SelectorEventLoop):
    def __init__(self, now: Callable[[], float], call_later: Callable[..., Any], is_due: Callable[[], bool]) -> None:
        self._now, self._schedule, self._is_due = now, call_later, is_due
        self._real: dict[asyncio.Future[Any], float] = {}
        """The futures that the world outside may complete, each with the real time to give up waiting."""
        self._timers: dict[int, asyncio.TimerHandle] = {}
        self._is_awake = False
        selector = _Selector()
        selector.idle = self._idle
        super().__init__(selector)

    def settle(self) -> None:
        """Run until every task waits for the clock, or the clock has something due."""
        self._is_awake |= bool(self._real)
        while self._is_awake:
            asyncio._set_running_loop(None)
            try:
                self.run_forever()
            finally:
                asyncio._set_running_loop(self)

    @contextmanager
    def made_current(self) -> Iterator[None]:
        """Become the running loop, so that sync handler methods can use asyncio. An async test's loop is set aside."""
        outer = asyncio._get_running_loop()
        task = asyncio.current_task(outer) if outer else None
        if outer and task:
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(self)
        try:
            yield
        finally:
            asyncio._set_running_loop(outer)
            if outer and task:
                asyncio._enter_task(outer, task)

    def next_timer(self) -> float:
        return min((timer.when() for timer in self._timers.values()), default=inf)

    def cancel_tasks(self) -> None:
        self._real.clear()
        for task in asyncio.all_tasks(self):
            task.cancel()

    def time(self) -> float:
        return self._now()

    def call_soon(self, *arguments: Any, **keywords: Any) -> asyncio.Handle:  # type: ignore[override]
        self._is_awake = True
        return super().call_soon(*arguments, **keywords)

    def call_soon_threadsafe(self, *arguments: Any, **keywords: Any) -> asyncio.Handle:  # type: ignore[override]
        handle = super().call_soon_threadsafe(*arguments, **keywords)
        self._is_awake = True
        return handle

    def call_at(self, when: float, callback: Any, *arguments: Any, context: Any = None) -> Any:  # type: ignore[override]
        handle = asyncio.TimerHandle(when, callback, arguments, self, context)
        self._timers[id(handle)] = handle
        self._schedule(when - self.time(), self._fire, handle)
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        """Note the futures that something real may complete, going by which module asks for one."""
        future, maker = super().create_future(), sys._getframe(1).f_globals.get("__name__", "")
        if not maker.startswith(_ON_OUR_CLOCK):
            self._real[future] = time.monotonic() + (THREAD_WAIT if maker == "asyncio.futures" else UNKNOWN_WAIT)
        return future

    def __del__(self) -> None:
        """A test need not close a server that holds nothing open."""
        self.close()

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        if "exception" in context:  # and not just a task that the test left waiting
            super().default_exception_handler(context)

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        self._timers.pop(id(handle), None)

    def _fire(self, handle: asyncio.TimerHandle) -> None:
        if self._timers.pop(id(handle), None):
            self.call_soon(lambda: None if handle.cancelled() else handle._run())

    def _idle(self) -> float:
        """How long to wait for the world outside. With nothing to wait for, stop."""
        self._real = {future: until for future, until in self._real.items() if not future.done()}
        if not self._is_due() and (seconds := max(self._real.values(), default=0) - time.monotonic()) > 0:
            return seconds
        self._is_awake = False
        self.stop()
        return 0
