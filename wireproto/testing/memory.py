"""A whole server in memory, on a clock that moves only when told to."""

from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, suppress
from inspect import iscoroutinefunction
from itertools import count
from math import inf
from threading import get_ident
from typing import Any, Generic, Self

from ..errors import ConnectionClosed
from ..net.client import BlockingClient, Poller
from ..protocol.declaration import ClientMessage, Protocol, ServerMessage
from ..protocol.wire import Wire
from ..session.client import ClientConnection
from ..session.connection import Connection
from ..session.handler import Handler
from ..session.limits import Limits
from ..session.link import MESSAGES, STREAM, Receiver, Traits
from ..session.mailbox import MAX_UNREAD
from ..session.methods import Methods
from ..session.service import Service
from ..session.shared import enter_shared, make_shared, needs_entering
from ..session.waits import Signal, Waiting
from .clock import FakeClock
from .pipes import Pipe

LONGEST_WAIT = 3600.0  # on the fake clock, for a call with no timeout


def traits_for(wire: Wire[Any, Any]) -> Traits:
    return MESSAGES if wire.from_client.framing.needs_datagrams else STREAM


class MemoryServer(Generic[ClientMessage, ServerMessage]):
    """Runs `handler` with no sockets, on a fake clock that starts at 0.

    `shared`, `limits` and `seed` are as for `Server`. Use it in `with` or `async with` to shut it down at the end; that
    is required if `shared` is a context manager or a coroutine.
    """

    pipe: Callable[[FakeClock, Receiver], Pipe] = Pipe
    """Makes each end of a connection. A subclass of `Pipe` can delay and split writes."""

    def __init__(
        self,
        handler: type[Handler[Protocol[ClientMessage, ServerMessage]]],
        *,
        shared: Any = None,
        limits: Limits | None = None,
        seed: int = 0,
    ) -> None:
        self._methods = Methods(handler)
        self.shared = make_shared(handler, shared)
        """The object that the handlers share."""
        self.clock = FakeClock()
        self.service = Service(handler.protocol, self.shared, limits or Limits(), seed, self.clock)
        if any(map(iscoroutinefunction, (getattr(handler, name, None) for name in dir(handler)))):
            _ = self.clock.loop  # its plain methods may use asyncio too
        self._ports = count(1)
        self._stack: AsyncExitStack | None = None

    def connect(
        self, *, text: bool = False, host: str = "127.0.0.1", max_unread: int = MAX_UNREAD
    ) -> "MemoryClient[ClientMessage, ServerMessage]":
        """Connect a new client and return it. The handler has seen it connect by then.

        `text` chooses the plain wire, `host` is the address that the server sees, and `max_unread` is as for `Client`.
        """
        return MemoryClient(self, Wire(self.service.protocol, text=text), host, max_unread)

    def advance(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        """Move the clock on by `seconds`, running the timers, timeouts and `asyncio.sleep`s that fall due.

        The clock stops early once `until()` is true. Work in a thread is waited for, and takes no time on this clock.
        """
        self.service.events.thread = get_ident()  # a test may drive it from any one thread at a time
        self.clock.advance(seconds, until)

    def open_pipe(self, wire: Wire[Any, Any], receiver: Receiver, host: str = "127.0.0.1") -> Pipe:
        """Connect `receiver`, and give its end of the connection."""
        self.service.events.thread = get_ident()
        ours = self.pipe(self.clock, Connection(self.service, self._methods, wire))
        ours.address, ours.traits = (host, next(self._ports)), traits_for(wire)
        ours.join(pipe := self.pipe(self.clock, receiver))
        self.advance(0)
        return pipe

    def __enter__(self) -> Self:
        if needs_entering(self.shared):
            self._stack = AsyncExitStack()
            self.shared = self.clock.run(enter_shared(self._methods.handler, self.shared, self._stack))
            self.service.shared = self.shared
        return self

    def __exit__(self, *exception: object) -> None:
        service = self.service
        self.advance(0)
        service.shut_down()
        self.advance(LONGEST_WAIT, until=lambda: not service.tasks)
        service.stop()
        if self._stack:
            self.clock.run(self._stack.aclose())
        self.clock.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()


class _MemoryPoller(Poller):
    def __init__(self, server: MemoryServer[Any, Any]) -> None:
        self.time, self._server, self._has_news = server.clock.time, server, False
        self.poll, self.catch_up = self._poll, lambda: server.advance(0)

    def wait(self, waiting: Waiting) -> None:
        super().wait(self._with_limits(waiting))
        self.catch_up()

    def _with_limits(self, waiting: Waiting) -> Waiting:
        """Pass on the waits, but raise `TimeoutError` where one would last for ever."""
        clock = self._server.clock
        limit = clock.now + LONGEST_WAIT
        for signal, deadline in waiting:
            self._has_news = False
            self.catch_up()
            is_quiet = not self._has_news and clock.next_sleeper() == inf and deadline in (inf, clock.now)
            if is_quiet and (at := self.connection.next_deadline(beats=False)) != inf:
                self.connection.expire(at, beats=False)  # nothing more is on its way
            if self._has_news:
                continue
            if deadline != inf:
                yield signal, deadline
            elif (until := limit if signal is Signal.ROOM else clock.next_sleeper()) <= limit and clock.now < limit:
                yield signal, until
            else:
                waiting.throw(TimeoutError("nothing came"))

    def keep_beating(self) -> None:
        """Send heartbeats from a timer on the server's clock, so that they go on while this client is not waiting."""
        if (heartbeat := self.connection.heartbeat) and self.connection.ending is None:
            self.connection.expire(self.time())
            self._server.clock.call_later(min(heartbeat.due - self.time(), 0.5), self.keep_beating)

    def signal(self, signal: object, count: int | None = None) -> None:
        self._has_news = True

    def deadline_moved(self) -> None:
        self._has_news = True

    def _poll(self, seconds: float) -> None:
        self._has_news = False
        self._server.advance(seconds, until=lambda: self._has_news)


class MemoryClient(BlockingClient[ClientMessage, ServerMessage]):
    """A client of a `MemoryServer`, made by its `connect`.

    It works as `Client` does, except that a timeout passes on the server's clock, in no real time. With no timeout,
    `request` lets time pass only for async methods that sleep, and then raises `TimeoutError`.
    """

    def __init__(self, server: MemoryServer[Any, Any], wire: Wire[Any, Any], host: str, max_unread: int) -> None:
        super().__init__(wire, None, max_unread)
        self._server, self._host = server, host
        self._sent_at = server.clock.now
        self._connect(0)

    def send(self, *messages: ClientMessage) -> None:
        """Send `messages` in one write, and let the server handle them before returning."""
        self._sent_at = self._server.clock.now
        super().send(*messages)
        self._server.advance(0)

    def send_bytes(self, data: bytes) -> None:
        """Send raw bytes, valid or not, as one read of the server's. A closed connection raises nothing."""
        self._sent_at = self._server.clock.now
        with suppress(ConnectionClosed):
            self._poller.wait(self._connection.sending_bytes(data, self._ready(None)))

    def receive(self, timeout: float | None = None) -> ServerMessage:
        """Return the next message. Raises `TimeoutError` if none comes, and `ConnectionClosed` after the last.

        With no `timeout`, time passes only for async methods whose sleep ends within a second of the last send.
        """
        if timeout is None:
            self._collect()
        return super().receive(timeout or 0)

    def __iter__(self) -> Iterator[ServerMessage]:
        """Yield the messages that `receive` would give with no timeout, and then stop."""
        while self._collect():
            yield self.receive(0)

    @property
    def closed(self) -> bool:
        """Whether the connection has ended. Messages that came before that may still be unread."""
        self._server.advance(0)
        return self._connection.ending is not None

    def pause_reading(self) -> None:
        """Stop reading, so that what the server sends backs up as it does for a slow client."""
        self._connection.link.pause_reading()

    def resume_reading(self) -> None:
        """Undo `pause_reading`, and take in what was held back."""
        self._connection.link.resume_reading()
        self._server.advance(0)

    def reset(self) -> None:
        """Drop the connection as a TCP reset does, without sending the protocol's goodbye."""
        self._connection.abandon(ConnectionResetError("the client was reset"))
        self._server.advance(0)

    def _collect(self) -> bool:
        clock, inbox = self._server.clock, self._connection.inbox
        if not inbox:
            self._connection.mailbox.read_on()
        self._server.advance(0)
        while not inbox and (until := clock.next_sleeper()) < self._sent_at + 1:
            self._server.advance(until - clock.now)
        return bool(inbox)

    def _open(self, timeout: float) -> Poller:
        poller = _MemoryPoller(self._server)
        poller.connection = ClientConnection(self._wire, poller, self._max_unread, traits_for(self._wire))
        self._server.open_pipe(self._wire, poller.connection, self._host)
        if poller.connection.heartbeat:
            poller.keep_beating()
        return poller
