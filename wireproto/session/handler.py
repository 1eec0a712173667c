"""`Handler`: the server's side of one connection, as a class with a method for each message."""

import typing
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from random import Random
from typing import Any, TypeVar, overload

from ..errors import DeclarationError, DecodeError
from ..protocol.declaration import Declared, Protocol, ProtocolBound, ServerMessage
from .deadlines import Seating
from .faults import TURN_TOOK_TOO_LONG, Fault
from .link import Timer
from .output import Output
from .service import Service

Method = TypeVar("Method", bound=Callable[..., Awaitable[None]])


class Owner(typing.Protocol):
    """The connection that a handler belongs to."""

    service: Service
    output: Output
    address: tuple[str, int]
    room: str
    table: Seating | None
    has_left: bool

    def fail(self, fault: Fault) -> None: ...
    def wake_at(self, at: float) -> None: ...
    def close_after_replies(self) -> None: ...
    def after(self, seconds: float, callback: Callable[[], Any]) -> Timer: ...


class Handler(ProtocolBound[Declared]):
    """Subclass it as `Handler[YourProtocol]`, with `on_set_name(self, message)` for a client's `SetName`.

    Plain methods run inline. `async def` methods run in order for each connection, with its input held, unless
    they are `concurrent`. To share state between connections, annotate `shared: YourClass`: the server makes
    one, and the keywords of that class become options of `wireproto serve`.
    """

    shared: Any
    """The object that all of a server's handlers have in common."""
    waiting = False
    """Set it while the peer waits for something that may take long, so that it is not counted as idle."""
    has_left = False
    """Whether `left` has been called, as it may be while a slow async method is still running."""
    _connection: Owner

    def connected(self) -> Awaitable[None] | None:
        """Called first. A server that speaks first does so here."""

    def left(self) -> Awaitable[None] | None:
        """Called once, however the connection ended. The player is already off its table."""

    def refuse(self, fault: Fault) -> None:
        """Tell the peer, in the protocol's own words, what was wrong. By default close, unless it may be the link."""
        is_noise = isinstance(fault.cause, DecodeError) and fault.cause.is_noise
        if self._connection.output.endpoint.traits.is_reliable and not is_noise:
            self.close()

    def turn_expired(self) -> None:
        """Called when this player's turn has taken too long. By default, the connection times out."""
        self._connection.fail(TURN_TOOK_TOO_LONG)

    def send(self: "Handler[Protocol[Any, ServerMessage]]", message: ServerMessage) -> None:
        """Send to this peer, from any thread. Sending to one that has left does nothing."""
        self._connection.output.send(message)

    def broadcast(
        self: "Handler[Protocol[Any, ServerMessage]]",
        message: ServerMessage,
        to: "Iterable[Handler[Any]] | None" = None,
    ) -> None:
        """Send to the peers of `to`; by default, to all in this room whose state allows it. All get it, or none."""
        outputs = None if to is None else [handler._connection.output for handler in to]
        self._connection.service.broadcast(message, outputs, self._connection.output, self._connection.room)

    async def drain(self) -> None:
        """Wait until this peer, and any that its broadcasts have congested, have caught up.

        If the method goes on streaming to a peer that has gone, raise `ConnectionClosed`, which ends it quietly.
        """
        await self._connection.output.drain()

    def close(self) -> None:
        """End the connection, once what was sent has gone out."""
        self._connection.service.events.on_own_thread(self._connection.close_after_replies)

    def after(self, seconds: float, callback: Callable[[], Awaitable[None] | None]) -> Timer:
        """Call `callback` later, unless the connection has ended or `cancel()` is called on the result."""
        return self._connection.after(seconds, callback)

    @property
    def address(self) -> tuple[str, int]:
        """The peer's host and port; or a Unix socket's or a serial port's path, and 0."""
        return self._connection.address

    @cached_property
    def room(self) -> str:
        """The path of the peer's WebSocket, in lower case. It is "" with no path, and on other links."""
        return self._connection.room

    @cached_property
    def certificate(self) -> dict[str, Any] | None:
        """The peer's verified TLS certificate, as `ssl.SSLSocket.getpeercert` gives it, or None."""
        return self._connection.output.link.certificate

    @property
    def state(self) -> str:
        """Where the connection stands in the state table."""
        return self._connection.output.endpoint.state.name

    @property
    def random(self) -> Random:
        """The server's random numbers, which `--seed` makes repeatable."""
        return self._connection.service.random

    @property
    def draining(self) -> bool:
        """Whether the server is waiting for running games to end, so that no new one should start. Rooms may go on."""
        service = self._connection.service
        return service.draining and not service.keeps_room(self._connection.room)


@overload
def concurrent(method: Method, /) -> Method: ...
@overload
def concurrent(*, limit: int) -> Callable[[Method], Method]: ...
def concurrent(method: Any = None, /, *, limit: int = 64) -> Any:
    """Let later messages be handled while this async method runs, up to `limit` times at once for each connection."""
    if limit < 1 or not (method is None or callable(method)):
        raise DeclarationError("write @concurrent, or @concurrent(limit=N) with N at least 1")

    def mark(method: Any) -> Any:
        method.concurrency = limit
        return method

    return mark if method is None else mark(method)
