"""A whole server in memory, on a clock that moves only when told to."""

import asyncio
import heapq
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from itertools import count
from typing import Any, Generic, Self

from ..codec.wire import Wire
from ..errors import ConnectionClosed
from ..schema.protocol import ClientMessage, Protocol, ServerMessage
from ..session.client import ClientSession
from ..session.connection import Connection
from ..session.handler import Handler
from ..session.limits import Limits
from ..session.service import Service, shared_for

ASYNC_TIMEOUT = 1.0  # real seconds for async methods to finish, before the test goes on without them


class _Call:
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None


class FakeClock:
    """Timers run in order of their time. Async methods run on a real loop, which is made if one is needed."""

    def __init__(self) -> None:
        self.now = 0.0
        self.runner = asyncio.Runner()
        self._calls: list[tuple[float, int, _Call]] = []
        self._order = count()
        self._tasks: list[asyncio.Task[None]] = []

    def time(self) -> float:
        return self.now

    def call_soon(self, callback: Callable[[], object]) -> _Call:
        return self.call_later(0, callback)

    def call_later(self, delay: float, callback: Callable[[], object]) -> _Call:
        heapq.heappush(self._calls, (self.now + delay, next(self._order), call := _Call(callback)))
        return call

    def create_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(self.runner.get_loop().create_task(coroutine))
        return self._tasks[-1]

    def advance(self, seconds: float = 0, until: Callable[[], object] = lambda: False) -> None:
        """Run all that falls due in the next `seconds`, stopping the time early once `until()` holds."""
        end = self.now + seconds
        while True:
            while self._tasks:
                tasks, self._tasks = self._tasks, []
                self.runner.get_loop().run_until_complete(asyncio.wait(tasks, timeout=ASYNC_TIMEOUT))
            if until():
                end = self.now
            if not self._calls or self._calls[0][0] > end:
                break
            self.now, _, call = heapq.heappop(self._calls)
            if call.callback:
                call.callback()
        self.now = end


class Pipe:
    """One connection in memory: a transport to the server, and a socket of sorts to the client."""

    def __init__(self, service: Service, wire: Wire[Any, Any], address: tuple[str, int], clock: FakeClock) -> None:
        self.unread: list[bytes] = []
        """What the server wrote, an item for each write; an empty one is the end of the stream."""
        self._clock, self._closing, self._shut = clock, False, False
        self._connection = Connection(service, wire, address)
        self._tell(self._connection.connection_made, self)

    def send(self, data: bytes) -> None:
        if not (self._closing or self._shut):
            self._tell(self._connection.data_received, data)

    def half_close(self) -> None:
        if not (self._closing or self._shut):
            self._shut = True
            if not self._connection.eof_received():
                self.close()
            self._clock.advance()

    def reset(self) -> None:
        self._tell(self.close)

    def _tell(self, callback: Callable[..., object], *arguments: Any) -> None:
        callback(*arguments)
        self._clock.advance()

    # The transport's side

    def write(self, data: bytes) -> None:
        self.unread.append(data)

    def write_eof(self) -> None:
        self.unread.append(b"")

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self.write_eof()
            self._clock.call_soon(lambda: self._connection.connection_lost(None))

    abort = close

    def is_closing(self) -> bool:
        return self._closing

    def can_write_eof(self) -> bool:
        return True

    def get_write_buffer_size(self) -> int:
        return 0

    def pause_reading(self) -> None:
        """A test's own sends are all the input there is, so nothing needs holding back."""

    resume_reading = pause_reading


class MemoryServer(Generic[ClientMessage, ServerMessage]):
    """Runs a handler with no sockets and no waiting. Use it with `with` if `shared` is a context manager."""

    def __init__(
        self,
        handler: type[Handler[Protocol[ClientMessage, ServerMessage]]],
        *,
        shared: Any = None,
        limits: Limits | None = None,
        seed: int = 0,
    ) -> None:
        self.shared = shared_for(handler, shared)
        self.clock = FakeClock()
        self.service = Service(handler, self.shared, limits or Limits(), seed, self.clock)
        self._ports = count(1)
        self._stack = AsyncExitStack()

    def connect(self, *, text: bool = False, host: str = "127.0.0.1") -> "MemoryClient[ClientMessage, ServerMessage]":
        return MemoryClient(self, self.open_pipe(text, host), text)

    def advance(self, seconds: float) -> None:
        """Let time pass."""
        self.clock.advance(seconds)

    def open_pipe(self, text: bool, host: str = "127.0.0.1") -> Pipe:
        wire = Wire(self.service.handler.protocol, text=text)
        return Pipe(self.service, wire, (host, next(self._ports)), self.clock)

    def __enter__(self) -> Self:
        if isinstance(self.shared, AbstractAsyncContextManager):
            self.clock.runner.run(self._stack.enter_async_context(self.shared))
        elif isinstance(self.shared, AbstractContextManager):
            self._stack.enter_context(self.shared)
        return self

    def __exit__(self, *exception: object) -> None:
        self.service.shut_down()
        self.clock.advance()
        if isinstance(self.shared, AbstractAsyncContextManager | AbstractContextManager):
            self.clock.runner.run(self._stack.aclose())
        self.clock.runner.close()


class MemoryClient(ClientSession[ClientMessage, ServerMessage]):
    """As `Client`, except that a timeout passes on the server's clock, at once."""

    def __init__(self, server: MemoryServer[Any, Any], pipe: Pipe, text: bool) -> None:
        super().__init__(server.service.handler.protocol, text)
        self._clock, self._pipe = server.clock, pipe

    def send(self, *messages: ClientMessage) -> None:
        self._pipe.send(self._outgoing(messages))
        if self._done_sending:
            self._pipe.half_close()

    def send_bytes(self, data: bytes) -> None:
        """Send anything at all, as one read of the server's."""
        self._pipe.send(data)
        self._trust_server()

    def receive(self, timeout: float = 0) -> ServerMessage:
        if not self._inbox:
            self._clock.advance(timeout, until=self._collect)
            self._inbox += self._decoder.flush() if not self._inbox else ()
        if self._inbox:
            return self._take()
        raise ConnectionClosed("the connection has ended") if self._ended else TimeoutError("no message came")

    def request(self, message: ClientMessage, timeout: float = 0) -> ServerMessage:
        self.send(message)
        return self.receive(timeout)

    def __iter__(self) -> Iterator[ServerMessage]:
        """All that has arrived so far."""
        while self._collect() and self._inbox:
            yield self._take()

    @property
    def closed(self) -> bool:
        """Whether the server has closed the connection."""
        self._collect()
        return self._ended

    def close(self) -> None:
        self._collect()
        if farewell := self._farewell():
            self.send(*farewell)
        self._pipe.half_close()

    def reset(self) -> None:
        """Vanish, with no goodbye."""
        self._pipe.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _collect(self) -> bool:
        for data in self._pipe.unread:
            if not self._ended:
                self._incoming(data)
        self._pipe.unread.clear()
        return bool(self._inbox) or self._ended
