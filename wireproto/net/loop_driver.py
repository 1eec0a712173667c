"""One client connection on an asyncio loop: opening it, its timer, and the tasks that wait on it."""

import asyncio
import ssl
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from typing import Any, cast

from ..protocol.wire import Wire
from ..session.client import ClientConnection
from ..session.closing import closing
from ..session.waits import Signal, Waiting
from .address import CONNECT_TIMEOUT, Url
from .layers import PAUSE_TO_REDIAL, REDIAL_TIMEOUT, is_permanent_failure
from .loop_dialing import dial
from .lossy import LossyTransport


class LoopDriver:
    def __init__(self, wire: Wire[Any, Any], max_unread: int, url: Url) -> None:
        self._loop = asyncio.get_running_loop()
        self.time, self.create_future = self._loop.time, self._loop.create_future
        self.connection = ClientConnection(wire, self, max_unread, url.traits)
        self._url, self._transport = url, cast(LossyTransport | None, None)
        self.is_flush_due = False
        self._waiters: dict[Signal, OrderedDict[asyncio.Future[None], None]] = {
            signal: OrderedDict() for signal in Signal
        }
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._redialing: asyncio.Task[None] | None = None

    async def open(self, tls: ssl.SSLContext | None, timeout: float) -> None:
        connect = partial(dial, self._url, tls, self.connection.wire, self.connection)
        if self._url.scheme in ("ws", "wss") and not self._url.opened:
            await self._take_seat(connect, timeout)
        else:
            self._transport = await connect(timeout)

    async def _take_seat(self, connect: Callable[[float, Any], Awaitable[object]], timeout: float) -> None:
        from .seat_handshake import SeatClaim

        async def redial() -> None:
            while seat.is_cut:
                try:
                    await connect(REDIAL_TIMEOUT, claim)
                except OSError as error:
                    seat.give_up(error) if is_permanent_failure(error) else await asyncio.sleep(PAUSE_TO_REDIAL)

        def on_cut() -> None:
            if self._redialing is None or self._redialing.done():
                self._redialing = self._loop.create_task(redial())

        seat = (claim := SeatClaim(self.connection, self._loop)).seat
        seat.on_cut, seat.on_end = on_cut, lambda: self._redialing and self._redialing.cancel()
        await connect(timeout, claim)

    async def close(self, timeout: float | None) -> None:
        try:
            await self.wait(closing(self.connection, timeout))
        finally:
            if self._timer:
                self._timer.cancel()
            await asyncio.sleep(0)  # for the loop to close the socket
            if self._transport:
                await self._transport.wait_closed(timeout or CONNECT_TIMEOUT)  # so that it can be opened again

    async def wait(self, waiting: Waiting) -> None:
        try:
            for signal, deadline in waiting:
                waiters, future = self._waiters[signal], self.create_future()
                waiters[future] = None
                timer = None if deadline == inf else self._loop.call_at(deadline + 0.001, _wake, future)
                try:
                    await future
                finally:
                    waiters.pop(future, None)
                    if timer:
                        timer.cancel()
        finally:
            waiting.close()

    def flush_soon(self) -> None:
        """Write once for all the tasks that ask in this turn of the loop; or now, for a task that is alone."""
        if self.connection.is_alone():
            self.connection.flush()
        else:
            self.is_flush_due = True
            self._loop.call_soon(self._flush)

    def signal(self, signal: Signal, count: int | None = None) -> None:
        waiters, left = self._waiters[signal], inf if count is None else count
        while waiters and left > 0:
            _wake(waiters.popitem(last=False)[0])
            left -= 1

    def deadline_moved(self) -> None:
        if (at := self.connection.next_deadline()) < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._loop.call_at(at + 0.001, self._expire), at

    def _flush(self) -> None:
        self.is_flush_due = False
        self.connection.flush()

    def _expire(self) -> None:
        self._timer, self._timer_at = None, inf
        self.connection.expire(self.time())
        self.deadline_moved()


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
