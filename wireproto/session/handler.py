"""`Handler`: the server's side of one connection, as a class with a method for each message."""

from collections.abc import Awaitable, Callable, Iterable
from enum import StrEnum
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import DecodeError
from ..schema.message import Message
from ..schema.protocol import Companion, Declared, Protocol, ServerMessage
from .ports import Timer

if TYPE_CHECKING:
    from .connection import Connection

TURN = "the turn took too long"


class Reason(StrEnum):
    """Why the library refuses a message or a peer. The first two let the connection go on."""

    MALFORMED = "malformed"
    MISPLACED = "misplaced"
    BAD_INPUT = "too much bad input"
    FULL = "server full"
    TIMED_OUT = "timed out"
    SHUTTING_DOWN = "shutting down"
    INTERNAL = "server error"


class Fault(NamedTuple):
    """What `Handler.refuse` is to tell the peer."""

    reason: Reason
    detail: str
    """One printable line."""
    cause: DecodeError | Message | None = None
    """The error, if malformed; the message, if misplaced."""

    @property
    def closing(self) -> bool:
        """Whether the connection is closed next."""
        return self.reason not in (Reason.MALFORMED, Reason.MISPLACED)


class Handler(Companion[Declared]):
    """Subclass it as `Handler[YourProtocol]`, with `on_set_name(self, message)` for a client's `SetName`.

    Plain methods run inline. `async def` methods run in order for each connection, with its input held.
    To share state between connections, annotate `shared: YourClass`: the server makes one, and the
    keywords of that class become options of `wireproto serve`.
    """

    shared: Any
    waiting = False
    """Set it while the peer waits for something that may take long, so that it is not counted as idle."""
    _connection: "Connection"

    def connected(self) -> Awaitable[None] | None:
        """Called first. A server that speaks first does so here."""

    def left(self) -> Awaitable[None] | None:
        """Called last, once, however the connection ended. The player is already off its table."""

    def refuse(self, fault: Fault) -> None:
        """Tell the peer, in the protocol's own words, what was wrong. By default, just close."""
        self.close()

    def turn_expired(self) -> None:
        """Called when this player's turn has taken too long. By default, the connection times out."""
        self._connection.fail(Fault(Reason.TIMED_OUT, TURN))

    def send(self: "Handler[Protocol[Any, ServerMessage]]", message: ServerMessage) -> None:
        """Send to this peer. Sending to one that has left does nothing."""
        self._connection.send(message)

    def broadcast(
        self: "Handler[Protocol[Any, ServerMessage]]",
        message: ServerMessage,
        to: "Iterable[Handler[Any]] | None" = None,
    ) -> None:
        """Send to the peers of `to`; by default, to every peer whose state allows it."""
        service = self._connection.service
        if to is None:
            service.broadcast(message, [c for c in service.connections if type(message) in c.state.sends])
        else:
            service.broadcast(message, [handler._connection for handler in to])

    def close(self) -> None:
        """End the connection, once what was sent has gone out."""
        self._connection.close("closed by the server")

    def after(self, seconds: float, callback: Callable[[], Awaitable[None] | None]) -> Timer:
        """Call `callback` later, unless the connection has ended or `cancel()` is called on the result."""
        return self._connection.after(seconds, callback)

    @property
    def address(self) -> tuple[str, int]:
        """The peer's host and port."""
        return self._connection.address

    @property
    def state(self) -> str:
        """Where the connection stands in the state table."""
        return self._connection.state.name

    @property
    def random(self) -> Random:
        """The server's random numbers, which `--seed` makes repeatable."""
        return self._connection.service.random

    @property
    def draining(self) -> bool:
        """Whether the server is waiting for running games to end, so that no new one should start."""
        return self._connection.service.draining
