"""The part of a connection that runs its handler's code, so that a failure there ends this connection only."""

import logging
import traceback
from collections import deque
from collections.abc import Awaitable, Callable
from inspect import isawaitable
from pathlib import PurePath
from typing import Any

from ..codec.wire import Channel
from ..errors import brief
from .handler import Fault, Handler, Reason
from .outlet import Outlet
from .ports import Timer
from .service import Service, log

_LIBRARY = tuple(str(PurePath(__file__).parents[1] / layer) for layer in ("session", "codec", "schema"))


class Host(Outlet):
    __slots__ = ("_crashed", "_work", "address", "ended", "handler", "held", "task", "timers", "waited")

    def __init__(self: Any, service: Service, channel: Channel[Any], address: tuple[str, int]) -> None:
        super().__init__(service, channel)
        self.address: tuple[str, int] = address
        self.handler: Handler[Any] = service.handler.__new__(service.handler)  # so that __init__ can use these:
        self.handler._connection, self.handler.shared = self, service.shared
        if service.handler.send is Handler.send:
            setattr(self.handler, "send", self.send)  # noqa: B010 - one call less for each reply
        self.held: bool = False
        """Whether input must wait: for an async method, for the peer to read, or for the others' turn."""
        self.waited: bool = False
        self.ended: bool = False
        self.task: Timer | None = None
        self.timers: set[Timer] | None = None
        self._work: deque[Awaitable[Any]] | None = None
        self._crashed: bool = False

    def take_turn(self) -> None:
        raise NotImplementedError

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        try:
            if (result := function(*arguments)) is not None:
                self.hold_for(result)
        except Exception as error:
            self.crash(error)

    def fail(self, fault: Fault) -> None:
        """Let the handler tell the peer; then close, if the fault is of that kind."""
        if self.state is self.service.closed:
            return
        self.service.faults[fault.reason] += 1
        self.note(logging.DEBUG, f"{fault.reason}: {fault.detail}")
        self.call(self.handler.refuse, fault)
        if fault.closing or self.state is self.service.closed:
            self.close(fault.detail)
            self.ending = f"closed: {fault.detail}"

    def crash(self, error: BaseException) -> None:
        calls = list(traceback.extract_tb(error.__traceback__))
        calls = [call for call in calls if not call.filename.startswith((*_LIBRARY, "<wireproto"))][-6:] or calls[-1:]
        where = " > ".join(f"{PurePath(call.filename).name}:{call.lineno} {call.name}" for call in calls)
        summary = f"{type(error).__name__}: {brief(str(error))} [{where}]"
        self.note(logging.ERROR, summary)
        self.service.last_crash = summary
        if not self._crashed:  # or `refuse` itself is failing
            self._crashed = True
            self.fail(Fault(Reason.INTERNAL, "the server failed"))
        self.close("closed: the server failed")

    def note(self, level: int, event: str) -> None:
        if log.isEnabledFor(level):
            log.log(level, "%s %s", format_address(self.address), event)

    def hold_for(self, result: Any) -> None:
        """Run an async method's work after any earlier, with the input held until all is done."""
        if not isawaitable(result):
            raise _returned(result)
        self.held = self.waited = True
        if self._work is None:
            self._work = deque([result])
            self.task = self.service.clock.create_task(self._run(self._work))
            self.service.tasks.add(self.task)
        else:
            self._work.append(result)

    async def _run(self, work: deque[Awaitable[Any]]) -> None:
        try:
            while work:
                try:
                    if (result := await work.popleft()) is not None:
                        raise _returned(result)
                except Exception as error:
                    self.crash(error)
        except BaseException:
            self.note(logging.ERROR, "an async method was cancelled before it had finished")
            self.close("closed: the server failed")
            raise
        finally:
            self.service.tasks.discard(self.task)
            self.task = self._work = None
            self.service.on_connection_end()
        self.take_turn()

    def after(self, seconds: float, callback: Callable[[], Any]) -> Timer:
        if self.timers is None:
            self.timers = set()
        return _HandlerTimer(self, self.timers, seconds, callback)


class _HandlerTimer:
    def __init__(self, host: Host, timers: set[Timer], seconds: float, callback: Callable[[], Any]) -> None:
        self._host, self._timers, self._callback = host, timers, callback
        self._handle = host.service.clock.call_later(seconds, self._fire)
        timers.add(self)

    def cancel(self) -> None:
        self._timers.discard(self)
        self._handle.cancel()

    def _fire(self) -> None:
        self._timers.discard(self)
        if not self._host.ended:
            self._host.call(self._callback)


def _returned(value: object) -> TypeError:
    return TypeError(f"a handler's method returned a {type(value).__name__}; to reply, call self.send()")


def format_address(address: tuple[str, int]) -> str:
    host, port = address[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
