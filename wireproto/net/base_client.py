"""What the blocking, async and in-memory clients have in common, apart from their connection."""

from math import inf
from random import random
from typing import Any, Generic, TypeVar

from ..errors import Refused
from ..protocol.declaration import AnyProtocol, ClientMessage, ServerMessage
from ..protocol.wire import Wire
from ..schema.message import Message
from ..session.client import ClientConnection
from ..session.inbox import PartsInbox
from ..session.lossy_calls import TIMEOUT

Reply = TypeVar("Reply", bound=Message)

FIRST_DELAY, LONGEST_DELAY = 0.05, 5.0


class BackOff:
    """Pauses between attempts to connect. They double, until a connection has proved itself."""

    def __init__(self) -> None:
        self._delay, self._connected_at = 0.0, inf

    def connected(self, now: float) -> None:
        self._connected_at = now

    def pause(self, now: float, deadline: float, has_worked: bool, cause: Exception | None) -> float:
        if cause is None and (has_worked or now > self._connected_at + LONGEST_DELAY):
            self._delay = 0
        pause = self._delay * (1 + random()) / 2  # so that many clients do not come back in step
        self._delay = min(2 * self._delay or FIRST_DELAY, LONGEST_DELAY)
        if cause and now >= deadline:
            raise TimeoutError(f"could not connect again in time: {cause}") from cause
        return max(0, min(pause, deadline - now))


class BaseClient(Generic[ClientMessage, ServerMessage]):
    _connection: ClientConnection

    def __init__(self, wire: Wire[ClientMessage, ServerMessage], timeout: float | None, max_unread: int) -> None:
        self.protocol, self.timeout = wire.protocol, timeout
        self._wire, self._max_unread = wire, max_unread
        self._reconnects = False
        self._back_off = BackOff()

    @property
    def state(self) -> str:
        """Where the conversation stands in the state table."""
        return self._connection.state

    @property
    def unread(self) -> int:
        """How many messages have arrived that `receive` has not yet given."""
        return len(self._connection.inbox)

    @property
    def is_resuming(self) -> bool:
        """Whether its WebSocket has been cut, and it is trying to take its seat again."""
        return bool(getattr(self._connection.link, "is_cut", False))

    @property
    def _delay(self) -> float:
        """At most how long a cut has held up the messages that are arriving now."""
        return float(getattr(self._connection.link, "delay", 0))

    def _prepare(self, connection: ClientConnection) -> None:
        """Before anything is sent on a new connection."""
        if isinstance(getattr(self, "_connection", None), ClientConnection):
            connection.inherit(self._connection)

    def _adopt(self, connection: ClientConnection, now: float) -> None:
        """Go on with a new connection. What the old one left unread is still there to receive."""
        if isinstance(getattr(self, "_connection", None), ClientConnection):
            connection.mailbox.inherit(self._connection.mailbox)
        self._connection = connection
        self._back_off.connected(now)

    def _lossy_timeout(self, timeout: float | None) -> float:
        """A reply may never come, so a request must not wait for ever."""
        return next(seconds for seconds in (timeout, self.timeout, TIMEOUT) if seconds is not None)

    def _deadline(self, timeout: float | None, now: float) -> float:
        timeout = self.timeout if timeout is None else timeout
        return inf if timeout is None else now + timeout


def checked(reply: Any, expect: Any) -> Any:
    """`reply`, if it is a message of the class that the caller expects."""
    if isinstance(reply, expect):
        return reply
    raise reply if isinstance(reply, Exception) else Refused(reply)


def is_wanted(part: Any, parts: PartsInbox, expect: Any, protocol: AnyProtocol, request: Message) -> bool:
    """Whether to yield `part`. The last of several need not be of the class expected, unless it says no."""
    only_ends = parts.is_complete and not parts and protocol.exchanges[type(request)].parts is not None
    only_ends = only_ends and isinstance(part, Message) and not protocol.is_refusal(part)
    if only_ends and not isinstance(part, expect):
        return False
    checked(part, expect)
    return True
