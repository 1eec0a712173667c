"""`AsyncClient`: the asyncio client."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import suppress
from copy import copy
from math import inf
from typing import Any, Self, cast, overload

from ..errors import ConnectionClosed, ConnectionLost
from ..protocol.declaration import ClientMessage, Protocol, ServerMessage
from ..protocol.wire import Wire
from ..schema.message import Message
from ..session.client import ClientConnection
from ..session.closing import report_loss
from ..session.mailbox import MAX_UNREAD
from .address import CONNECT_TIMEOUT, Address, client_tls, server_address
from .base_client import BaseClient, Reply, checked, is_wanted
from .loop_driver import LoopDriver

SENDS_IN_A_ROW = 64  # that need not wait, before the loop gets a turn to read


class _NotConnected:
    def __getattr__(self, name: str) -> Any:
        kind = AttributeError if name.startswith("__") else RuntimeError
        raise kind("the client is not connected yet: use `async with`, or await it")


class AsyncClient(BaseClient[ClientMessage, ServerMessage]):
    """As `Client`, for asyncio. It connects on `async with`, or when awaited. Any number of tasks may share it."""

    def __init__(
        self,
        protocol: type[Protocol[ClientMessage, ServerMessage]],
        address: Address = "127.0.0.1",
        *,
        text: bool = False,
        timeout: float | None = None,
        tls: ssl.SSLContext | bool = False,
        reconnect: bool = False,
        on_connect: "Callable[[AsyncClient[ClientMessage, ServerMessage]], Awaitable[object]] | None" = None,
        max_unread: int = MAX_UNREAD,
    ) -> None:
        super().__init__(Wire(protocol, text=text), timeout, max_unread)
        self._url = server_address(protocol, address, text)
        self._tls = client_tls(tls, self._url)
        self._on_connect, self._reconnects = on_connect, reconnect
        self._driver, self._connection = cast(LoopDriver, _NotConnected()), cast(ClientConnection, _NotConnected())
        self._connecting, self._turn = asyncio.Lock(), asyncio.Lock()
        self._replies = frozenset(protocol.messages["server"])
        self._sends = 0

    async def send(self, *messages: ClientMessage) -> None:
        """Send messages, in one write. After a timeout the connection is given up, and the rest is not sent."""
        self._sends += 1
        if not self._sends % SENDS_IN_A_ROW:
            await asyncio.sleep(0)
        deadline = self._deadline(None, self._driver.time())
        if self._reconnects and self._connection.ending:
            await self._reconnect_by(deadline)
        connection = self._connection
        if not connection.try_fast_send(messages):
            await self._driver.wait(connection.sending(messages, deadline))
        elif connection.is_congested:
            await self._driver.wait(connection.flushing(deadline))

    async def receive(self, timeout: float | None = None) -> ServerMessage:
        """The next message that no request is waiting for. A timeout or a cancellation loses nothing."""
        if not self._connection.inbox:
            deadline = self._deadline(timeout, self._driver.time())
            while True:
                connection = self._connection
                await self._driver.wait(connection.receiving(deadline))
                if self._connection.inbox or (connection is self._connection and not self._reconnects):
                    break
                await self._reconnect_by(deadline)
        return self._connection.take()  # type: ignore[no-any-return]

    @overload
    async def request(self, message: ClientMessage, timeout: float | None = None, *, expect: type[Reply]) -> Reply: ...
    @overload
    async def request(
        self, message: ClientMessage, timeout: float | None = None, *, expect: Any = ...
    ) -> ServerMessage: ...
    async def request(self, message: ClientMessage, timeout: float | None = None, *, expect: Any = Message) -> Any:
        """Send a message and give its reply. If that is not an `expect`, raise `Refused`, which holds it.

        A reply in `Parts` needs `stream`, and is a `TypeError` here.
        """
        connection, driver = self._connection, self._driver
        future = driver.create_future()
        if timeout is not None or self.timeout is not None or not connection.try_fast_request(message, future):
            deadline = self._deadline(timeout, driver.time())
            if self._reconnects and connection.ending:
                await self._reconnect_by(deadline)
                connection, driver = self._connection, self._driver
            if connection.is_lossy:
                deadline = await self._take_turn(message, timeout)
            while not connection.request(message, future, deadline):
                await driver.wait(connection.making_room([message], deadline))
        if not driver.is_flush_due:
            driver.flush_soon()
        try:
            reply = await future
        except asyncio.CancelledError:
            if not future.cancelled():
                connection.mailbox.give_back(future.result())
            raise
        if type(reply) is expect or (expect is Message and type(reply) in self._replies):  # quicker than isinstance
            return reply
        return checked(reply, expect)

    @overload
    def stream(
        self, message: ClientMessage, timeout: float | None = None, *, expect: type[Reply]
    ) -> AsyncIterator[Reply]: ...
    @overload
    def stream(
        self, message: ClientMessage, timeout: float | None = None, *, expect: Any = ...
    ) -> AsyncIterator[ServerMessage]: ...
    async def stream(
        self, message: ClientMessage, timeout: float | None = None, *, expect: Any = Message
    ) -> AsyncIterator[Any]:
        """Once iterated, send a message and yield the parts of its reply as they come. `timeout` is for each part."""
        deadline = self._deadline(timeout, self._driver.time())
        if self._reconnects and self._connection.ending:
            await self._reconnect_by(deadline)
        connection, driver = self._connection, self._driver
        if connection.is_lossy:
            timeout = self._lossy_timeout(timeout)
            deadline = await self._take_turn(message, timeout)
        with connection.mailbox.streaming() as parts:
            await driver.wait(connection.requesting(message, parts, deadline))
            while parts or not parts.is_complete:
                if not parts:
                    await driver.wait(connection.awaiting_part(parts, self._deadline(timeout, driver.time())))
                if is_wanted(part := parts.popleft(), parts, expect, self.protocol, message):
                    yield part

    async def close(self) -> None:
        """Say the protocol's goodbye, and close once the server has all that was sent. Raises if it may not."""
        self._reconnects = False
        await self._driver.close(self.timeout)

    async def reconnect(self) -> None:
        """Close, and connect again in the first state. No request is repeated."""
        async with self._connecting:
            await self._driver.close(self.timeout)
            await self._connect(self.timeout or CONNECT_TIMEOUT)

    async def __aenter__(self) -> Self:
        timeout = self.timeout or CONNECT_TIMEOUT
        async with self._connecting:
            if isinstance(self._driver, LoopDriver) and self._connection.ending is None:
                return self
            if self._reconnects:
                await self._connect_with_back_off(asyncio.get_running_loop().time() + timeout, False)
            else:
                await self._connect(timeout)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            await self.close()
        else:
            self._reconnects = False
            with suppress(OSError):  # the first error says more
                await self._driver.close(1)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ServerMessage:
        try:
            return await self.receive()
        except ConnectionLost:
            raise
        except ConnectionClosed:
            raise StopAsyncIteration from None

    async def _take_turn(self, message: Message, timeout: float | None) -> float:
        """Gives the deadline, which counts from when the turn comes."""
        async with self._turn:
            await self._driver.wait(self._connection.taking_turn(message))
        return self._driver.time() + self._lossy_timeout(timeout)

    async def _connect(self, timeout: float) -> None:
        driver, fresh, reconnects = LoopDriver(self._wire, self._max_unread, self._url), copy(self), self._reconnects
        self._prepare(driver.connection)
        await driver.open(self._tls, timeout)
        fresh._driver, fresh._connection, fresh._reconnects = driver, driver.connection, False
        fresh._turn = asyncio.Lock()
        try:
            if self._on_connect:
                await self._on_connect(fresh)
            if reconnects and not self._reconnects:
                raise ConnectionClosed("the client has been closed")
        except BaseException as error:
            driver.connection.abandon(error)
            raise
        self._driver = driver
        self._adopt(driver.connection, driver.time())

    async def _reconnect_by(self, deadline: float) -> None:
        async with asyncio.timeout_at(None if deadline == inf else deadline):
            await self._connecting.acquire()
        try:
            if self._reconnects and self._connection.ending:  # or another task has seen to it
                report_loss(self._connection)
                self._connection.link.reset()
                await self._connect_with_back_off(deadline, self._connection.calls.answered > 0)
        finally:
            self._connecting.release()

    async def _connect_with_back_off(self, deadline: float, has_worked: bool) -> None:
        time, cause = asyncio.get_running_loop().time, cast(Exception | None, None)
        while self._reconnects:
            await asyncio.sleep(self._back_off.pause(time(), deadline, has_worked, cause))
            try:
                await self._connect(max(0.1, min(deadline - time(), CONNECT_TIMEOUT)))
                return
            except ssl.SSLError:
                raise
            except OSError as error:
                cause = error
