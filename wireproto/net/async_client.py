"""`AsyncClient`: the asyncio client."""

import asyncio
import ssl
from collections.abc import Generator
from contextlib import suppress
from typing import Any, Self, cast

from ..errors import ConnectionClosed
from ..schema.protocol import ClientMessage, Protocol, ServerMessage
from ..session.client import ClientSession
from .address import CONNECT_TIMEOUT, PARTING_TIMEOUT, Address, client_tls, server_address

MAX_UNREAD = 1 << 20  # bytes taken in since the inbox was last empty, before reading pauses


class _NotConnected:
    def __getattr__(self, name: str) -> Any:
        kind = AttributeError if name.startswith("__") else RuntimeError
        raise kind("the client is not connected yet: use `async with`, or await it")


class AsyncClient(ClientSession[ClientMessage, ServerMessage]):
    """As `Client`, for asyncio. It connects on `async with`, or when awaited."""

    _transport = cast(asyncio.Transport, _NotConnected())
    _loop = cast(asyncio.AbstractEventLoop, _NotConnected())

    def __init__(
        self,
        protocol: type[Protocol[ClientMessage, ServerMessage]],
        address: Address = "127.0.0.1",
        *,
        text: bool = False,
        timeout: float | None = None,
        tls: ssl.SSLContext | bool = False,
    ) -> None:
        super().__init__(protocol, text)
        self.timeout = timeout
        self._address, self._tls = server_address(protocol, address, text), client_tls(tls)
        self._waiters: list[asyncio.Future[None]] = []
        self._congested = self._lost = False
        self._unread = 0
        self._quiet: asyncio.TimerHandle | None = None

    async def send(self, *messages: ClientMessage) -> None:
        """Send messages, in one write. It waits only while the server is not keeping up."""
        data = self._outgoing(messages)
        if self._transport.is_closing():
            self._too_late()
            return
        self._transport.write(data)
        if self._done_sending:
            self._half_close()
        if self._congested:
            self._resume_reading()  # the server may have stopped reading until we read its replies
            async with asyncio.timeout(self.timeout):
                while self._congested:
                    await self._change()

    async def receive(self, timeout: float | None = None) -> ServerMessage:
        """The next message. After a timeout, a cancellation or `DecodeError`, nothing is lost."""
        if not self._inbox:
            timeout = self.timeout if timeout is None else timeout
            deadline = None if timeout is None else self._loop.time() + timeout
            self._resume_reading()
            while not self._inbox:
                if self._ended:
                    raise ConnectionClosed("the connection has ended")
                if deadline is None:
                    await self._change()
                elif not await self._change_by(deadline) and not self._inbox:
                    raise TimeoutError(f"no message came in {timeout:g} seconds")
        return self._take()

    async def request(self, message: ClientMessage, timeout: float | None = None) -> ServerMessage:
        """Send a message and receive the next one."""
        await self.send(message)
        return await self.receive(timeout)

    async def close(self) -> None:
        """Say the protocol's goodbye, if it has one, and close once the server has read everything."""
        transport = self._transport
        try:
            if not transport.is_closing():
                with suppress(OSError):
                    if farewell := self._farewell():
                        transport.write(self._outgoing(farewell))
                    self._half_close()
            unsent = None
            while unsent != (unsent := transport.get_write_buffer_size()) and not self._lost:
                deadline = self._loop.time() + PARTING_TIMEOUT
                while not self._lost and (unsent or not self._is_over):
                    self._inbox.clear()
                    self._resume_reading()
                    if not await self._change_by(deadline):
                        break
        finally:
            transport.abort()
            self._ended = True
        while not self._lost:
            await self._change()

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        async with asyncio.timeout(self.timeout or CONNECT_TIMEOUT):
            await self._loop.create_connection(lambda: _Callbacks(self), *self._address, ssl=self._tls)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ServerMessage:
        try:
            return await self.receive()
        except ConnectionClosed:
            raise StopAsyncIteration from None

    def _change(self) -> asyncio.Future[None]:
        if len(self._waiters) > 8:  # those that were cancelled would pile up on a silent connection
            self._waiters = [waiter for waiter in self._waiters if not waiter.done()]
        self._waiters.append(waiter := self._loop.create_future())
        return waiter

    async def _change_by(self, deadline: float) -> bool:
        timer = self._loop.call_at(deadline, self._wake)
        try:
            await self._change()
        finally:
            timer.cancel()
        return self._loop.time() < deadline or self._ended

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def _arrived(self, data: bytes) -> None:
        if not self._ended:
            self._incoming(data)
        self._unread += len(data)
        if self._unread > MAX_UNREAD and self._inbox and not self._congested:
            self._transport.pause_reading()
        if self._quiet:
            self._quiet.cancel()
        if self._decoder.missing and (patience := self._decoder.patience):
            self._quiet = self._loop.call_later(patience, self._silence)
        self._wake()

    def _silence(self) -> None:
        self._inbox += self._decoder.flush()
        self._wake()

    def _resume_reading(self) -> None:
        if self._unread > MAX_UNREAD and not self._transport.is_closing():
            self._transport.resume_reading()
        self._unread = 0

    def _half_close(self) -> None:
        if self._transport.can_write_eof():
            self._transport.write_eof()
        else:
            self._transport.close()


class _Callbacks(asyncio.Protocol):
    def __init__(self, client: AsyncClient[Any, Any]) -> None:
        self.client = client
        self.data_received = client._arrived  # type: ignore[method-assign]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.client._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.client._lost, self.client._congested = True, False
        self.client._arrived(b"")

    def pause_writing(self) -> None:
        self.client._congested = True

    def resume_writing(self) -> None:
        self.client._congested = False
        self.client._wake()
