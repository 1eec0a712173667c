"""Runs one connection's async methods: in order, or concurrently where that is declared."""

import logging
import types
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from inspect import isawaitable
from math import inf
from typing import Any, Protocol

from ..schema.message import Message
from .answers import Request, current_request
from .link import Timer
from .output import Output
from .service import Service

GRACE = 2.0  # seconds that one method may keep a peer that has closed from leaving
STREAMING = 3  # a method that has sent to nobody this many times is only streaming
_SIGNALS = ("Event.wait", "Condition.wait")


class Owner(Protocol):
    """The connection."""

    service: Service
    output: Output

    def resume(self) -> None: ...
    def crash(self, error: BaseException) -> None: ...
    def note(self, level: int, event: str) -> None: ...


class _Job:
    """One task. The methods that run in order share one, for as long as they follow each other directly."""

    task: Timer

    def __init__(self, method: Awaitable[Any], cls: type | None, is_in_order: bool, is_cleanup: bool = False) -> None:
        self.method, self.cls, self.is_in_order, self.is_cleanup = method, cls, is_in_order, is_cleanup
        self.is_cancelled = False
        self.watched: object = None
        """The method that `since` and `wasted` are about."""
        self.since = 0.0
        self.wasted = 0


class Runner:
    def __init__(self, owner: Owner, next_method: Callable[[], Awaitable[Any] | None], tasks: set[Timer]) -> None:
        """`next_method` handles more of the input, and gives the async method that it comes to, if any."""
        self._owner, self._output, self._next_method, self._tasks = owner, owner.output, next_method, tasks
        self.jobs: dict[_Job, None] = {}
        self.has_lost_work = False
        self.is_holding = False
        """Whether a method is running that later messages wait for."""
        self.running: Counter[type | None] = Counter()
        """How many concurrent methods are running, for each class of message."""
        self._queue: deque[tuple[Awaitable[Any], Request | None]] | None = None

    def run_in_order(self, method: Awaitable[Any], cls: type | None) -> None:
        if not self.is_holding:
            self.is_holding = True
            self._start(_Job(method, cls, True))
        elif self._queue is None:
            self._queue = deque([(method, current_request.get())])
        else:
            self._queue.append((method, current_request.get()))

    def run_concurrently(self, method: Awaitable[Any], cls: type | None, is_cleanup: bool = False) -> None:
        self.running[cls] += 1
        self._start(_Job(method, cls, False, is_cleanup))

    def review(self, now: float, heard_at: float, timeout: float, is_waiting: bool) -> bool:
        """The peer has closed: cancel the methods that would never end. Say whether all have had their grace.

        A method that works may be storing what the peer sent, so it gets `timeout` seconds. `heard_at` is when
        something last went out to a peer that may still be reading.
        """
        all_stalled = True
        for job in self.jobs:
            if job.watched is not job.method:
                job.watched, job.since, job.wasted = job.method, now, 0
            stalled = now - max(job.since, heard_at)
            if stalled < GRACE:
                all_stalled = False
            elif not job.is_cleanup and (is_waiting or self._never_ends(job)):
                all_stalled &= job.is_cancelled  # so that `left` comes after it, unless it will not end
                self._cancel(job, logging.INFO, "a method that only streams or waits was cancelled")
            elif stalled >= (timeout or inf):
                self.has_lost_work = True
                self._cancel(job, logging.WARNING, f"a method was cancelled, {timeout:g} seconds after its peer left")
        return all_stalled

    def cancel_consumers(self) -> None:
        """Nothing can reach the peer any more, so no method may take an item from a queue for it."""
        for job in self.jobs:
            if not job.is_cleanup and self._owes_reply(job) and "Queue.get" in _awaited_by(job.method):
                self._cancel(job, logging.INFO, "a method that waited on a queue was cancelled")

    def _owes_reply(self, job: _Job) -> bool:
        exchange = self._owner.service.protocol.exchanges.get(job.cls or Message)
        return exchange is not None and bool(exchange.listed)

    def _never_ends(self, job: _Job) -> bool:
        """Whether the method only waits or streams, so that to cancel it loses nothing.

        One that owes a reply and waits on a queue would take an item for a peer that has gone. One that owes none
        may be waiting for a pool, to store what it was sent, and is left alone.
        """
        awaited = _awaited_by(job.method)
        if any(name in awaited for name in _SIGNALS):
            return True
        return "Queue.get" in awaited if self._owes_reply(job) else job.wasted >= STREAMING

    def _cancel(self, job: _Job, level: int, event: str) -> None:
        if not job.is_cancelled:
            self._owner.note(level, event)
        job.is_cancelled = True
        job.task.cancel()

    def _start(self, job: _Job) -> None:
        self.jobs[job] = None
        job.task = self._output.events.clock.create_task(self._run(job))
        self._tasks.add(job.task)

    async def _run(self, job: _Job) -> None:
        try:
            await self._paced(job, self._run_methods(job))
        except GeneratorExit:  # the loop is gone
            raise
        except BaseException as error:
            if not job.is_cancelled:
                self._owner.crash(error)
            self._ended(job)
            raise
        self._ended(job)

    def _ended(self, job: _Job) -> None:
        self._tasks.discard(job.task)
        del self.jobs[job]
        if not job.is_in_order:
            self.running[job.cls] -= 1
        elif self._queue:
            method, request = self._queue.popleft()
            current_request.set(request)
            self._start(_Job(method, None, True))
        else:
            self.is_holding = False
        self._owner.resume()

    async def _run_methods(self, job: _Job) -> None:
        output, method = self._output, job.method
        answers = output.answers
        while True:
            output.drains_after_loss = 0
            try:
                if (result := await method) is not None:
                    raise returned(result)
            except Exception as error:
                self._owner.crash(error)
            finally:
                if answers:
                    answers.finish(current_request.get())
            if not job.is_in_order or job.is_cancelled or self._queue or (following := self._next_method()) is None:
                return
            job.method = method = following

    @types.coroutine
    def _paced(self, job: _Job, steps: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
        """Run `steps` from one wait to the next, each as one event, and pause it while it has sent too much."""
        output, error = self._output, None
        while True:
            try:
                while error is None and output.must_pause(job.cls):
                    yield from output.next_change()
            except BaseException as thrown:
                error = thrown
            discarded, output.handling = output.discarded, job.cls or output.handling
            output.events.begin(output)
            try:
                future = steps.send(None) if error is None else steps.throw(error)
            except StopIteration:
                return
            finally:
                error = None
                output.events.end()
            job.cls = output.handling if job.is_in_order else job.cls
            job.wasted += output.discarded != discarded
            if output.is_cut_off:
                self.cancel_consumers()
            try:
                yield future
            except BaseException as thrown:
                error = thrown


def checked(result: Any) -> Awaitable[Any]:
    """What a handler's method returned, if that can be awaited."""
    if type(result) is not types.CoroutineType and not isawaitable(result):
        raise returned(result)
    return result


def returned(value: object) -> TypeError:
    return TypeError(f"a handler's method returned a {type(value).__name__}; to reply, call self.send()")


def _awaited_by(method: Any) -> list[str]:
    names = []
    while hasattr(method, "cr_code"):
        names.append(method.cr_code.co_qualname)
        method = method.cr_await
    return names
