"""`Client`: the blocking client."""

import ssl
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from copy import copy
from math import inf
from time import monotonic, sleep
from typing import Any, Self, overload

from ..errors import ConnectionClosed, ConnectionLost
from ..protocol.declaration import ClientMessage, Protocol, ServerMessage
from ..protocol.wire import Wire
from ..schema.message import Message
from ..session.client import ClientConnection
from ..session.closing import closing, report_loss
from ..session.mailbox import MAX_UNREAD
from ..session.waits import Signal, Waiting
from .address import CONNECT_TIMEOUT, Address, client_tls, server_address
from .background_polling import start_background_polling
from .base_client import BaseClient, Reply, checked, is_wanted
from .dialing import dial_polled

LONGEST_POLL = 3600.0


class Poller:
    """How a blocking client waits, for one connection."""

    connection: ClientConnection
    time: Callable[[], float] = staticmethod(monotonic)
    poll: Callable[[float], None]
    """Wait up to some seconds for the link to report something."""
    catch_up: Callable[[], None]
    """Take in what has arrived."""
    lock: Any = None
    """Held around each use of the connection, if another thread attends to it too."""

    def exclusively(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.lock is None:
            return function(*arguments)
        with self.lock:
            return function(*arguments)

    def wait(self, waiting: Waiting) -> None:
        if self.lock is None:
            self._wait(waiting)
        else:
            self.exclusively(self._wait, waiting)

    def _wait(self, waiting: Waiting) -> None:
        connection = self.connection
        for _, deadline in waiting:
            if (due := connection.next_deadline()) == deadline == inf:
                self.poll(LONGEST_POLL)
                continue
            self.poll(min(max(min(deadline, due) - self.time(), 0), LONGEST_POLL))
            if due <= deadline:
                connection.expire(self.time())

    def signal(self, signal: Signal, count: int | None = None) -> None:
        """Whoever waits looks again after each poll."""

    def deadline_moved(self) -> None:
        pass


class _Outcome:
    __slots__ = ("reply",)

    def __init__(self) -> None:
        self.reply: Any = None

    def done(self) -> bool:
        return self.reply is not None

    def set_result(self, reply: Any) -> None:
        self.reply = reply


class BlockingClient(BaseClient[ClientMessage, ServerMessage]):
    """`Client`, apart from its link."""

    _poller: Poller
    _on_connect: Callable[[Any], object] | None = None

    def send(self, *messages: ClientMessage) -> None:
        """Send messages, in one write. After a timeout the connection is given up, and the rest is not sent."""
        deadline = self._ready(None)
        connection = self._connection
        if self._poller.lock or not connection.try_fast_send(messages):
            self._poller.wait(connection.sending(messages, deadline))
        elif connection.is_congested:
            self._poller.wait(connection.flushing(deadline))

    def receive(self, timeout: float | None = None) -> ServerMessage:
        """The next message that no request is waiting for. After `TimeoutError` or `DecodeError`, nothing is lost."""
        if not self._connection.inbox:
            deadline = self._deadline(timeout, self._poller.time())
            self._poller.wait(self._connection.receiving(deadline))
            while self._reconnects and not self._connection.inbox:
                self._reconnect_by(deadline)
                self._poller.wait(self._connection.receiving(deadline))
        if self._poller.lock:
            return self._poller.exclusively(self._connection.take)  # type: ignore[no-any-return]
        return self._connection.take()  # type: ignore[no-any-return]

    @overload
    def request(self, message: ClientMessage, timeout: float | None = None, *, expect: type[Reply]) -> Reply: ...
    @overload
    def request(self, message: ClientMessage, timeout: float | None = None, *, expect: Any = ...) -> ServerMessage: ...
    def request(self, message: ClientMessage, timeout: float | None = None, *, expect: Any = Message) -> Any:
        """Send a message and give its reply. If that is not an `expect`, raise `Refused`, which holds it.

        A reply in `Parts` needs `stream`, and is a `TypeError` here.
        """
        deadline, outcome = self._ready(timeout), _Outcome()
        if self._connection.is_lossy:
            deadline = self._take_turn(message, timeout)
        self._poller.exclusively(self._exchange, message, outcome, deadline)
        return checked(outcome.reply, expect)

    def _exchange(self, message: Message, outcome: _Outcome, deadline: float) -> None:
        try:
            self._poller.wait(self._connection.requesting(message, outcome, deadline))
            self._poller.wait(self._connection.awaiting(outcome, deadline))
        except BaseException as error:
            self._connection.mailbox.give_back(outcome.reply)
            outcome.reply = error  # so that a late reply goes to `receive`
            raise

    def _take_turn(self, message: Message, timeout: float | None) -> float:
        """Gives the deadline, which counts from when the turn comes."""
        self._poller.wait(self._connection.taking_turn(message))
        return self._poller.time() + self._lossy_timeout(timeout)

    @overload
    def stream(
        self, message: ClientMessage, timeout: float | None = None, *, expect: type[Reply]
    ) -> Iterator[Reply]: ...
    @overload
    def stream(
        self, message: ClientMessage, timeout: float | None = None, *, expect: Any = ...
    ) -> Iterator[ServerMessage]: ...
    def stream(self, message: ClientMessage, timeout: float | None = None, *, expect: Any = Message) -> Iterator[Any]:
        """Once iterated, send a message and yield the parts of its reply as they come. `timeout` is for each part."""
        deadline = self._ready(timeout)
        connection, poller = self._connection, self._poller
        if connection.is_lossy:
            timeout = self._lossy_timeout(timeout)
            deadline = self._take_turn(message, timeout)

        def parts_wanted() -> Generator[Any, None, None]:
            with connection.mailbox.streaming() as parts:
                poller.wait(connection.requesting(message, parts, deadline))
                while parts or not parts.is_complete:
                    if not parts:
                        poller.wait(connection.awaiting_part(parts, self._deadline(timeout, poller.time())))
                    if is_wanted(part := parts.popleft(), parts, expect, self.protocol, message):
                        yield part

        wanted = parts_wanted()
        try:
            yield from iter(lambda: poller.exclusively(next, wanted, None), None) if poller.lock else wanted
        finally:
            poller.exclusively(wanted.close)

    def close(self) -> None:
        """Say the protocol's goodbye, and close once the server has all that was sent. Raises if it may not."""
        self._close(self.timeout)

    def reconnect(self) -> None:
        """Close, and connect again in the first state. No request is repeated."""
        reconnects = self._reconnects
        try:
            self.close()
        finally:
            self._reconnects = reconnects
        self._connect(self.timeout or CONNECT_TIMEOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.close()
        else:
            with suppress(OSError):  # the first error says more
                self._close(1)

    def __iter__(self) -> Iterator[ServerMessage]:
        return self

    def __next__(self) -> ServerMessage:
        try:
            return self.receive()
        except ConnectionLost:
            raise
        except ConnectionClosed:
            raise StopIteration from None

    def _open(self, timeout: float) -> Poller:
        raise NotImplementedError

    def _connect(self, timeout: float) -> None:
        poller, fresh = self._open(timeout), copy(self)
        poller.exclusively(self._prepare, poller.connection)
        fresh._poller, fresh._connection, fresh._reconnects = poller, poller.connection, False
        try:
            if self._on_connect:
                self._on_connect(fresh)
        except BaseException as error:
            poller.connection.abandon(error)
            raise
        self._poller = poller
        poller.exclusively(self._adopt, poller.connection, poller.time())

    def _ready(self, timeout: float | None) -> float:
        """Make ready to send, and give the deadline."""
        deadline = self._deadline(timeout, self._poller.time())
        self._poller.exclusively(self._poller.catch_up)  # what came before a request cannot be its reply
        if self._reconnects and self._connection.ending:
            self._reconnect_by(deadline)
        return deadline

    def _reconnect_by(self, deadline: float) -> None:
        report_loss(self._connection)
        self._connection.link.reset()
        self._connect_with_back_off(deadline, self._connection.calls.answered > 0)

    def _connect_with_back_off(self, deadline: float, has_worked: bool) -> None:
        cause: Exception | None = None
        while True:
            sleep(self._back_off.pause(monotonic(), deadline, has_worked, cause))
            try:
                return self._connect(max(0.1, min(deadline - monotonic(), CONNECT_TIMEOUT)))
            except ssl.SSLError:
                raise
            except OSError as error:
                cause = error

    def _close(self, timeout: float | None) -> None:
        self._reconnects = False
        self._poller.exclusively(self._poller.catch_up)
        self._poller.wait(closing(self._connection, timeout))


class Client(BlockingClient[ClientMessage, ServerMessage]):
    """A connection to a server, for one thread. Iterating over it receives until the server closes.

    `timeout` is the default for every call; None waits for ever. `tls=True` verifies the server as a browser
    would; for anything else, give an `ssl.SSLContext`. With `reconnect`, a call that finds the connection ended
    makes a new one, with back-off. `on_connect` gets a client for each new connection first, to log in with.
    """

    def __init__(
        self,
        protocol: type[Protocol[ClientMessage, ServerMessage]],
        address: Address = "127.0.0.1",
        *,
        text: bool = False,
        timeout: float | None = None,
        tls: ssl.SSLContext | bool = False,
        reconnect: bool = False,
        on_connect: "Callable[[Client[ClientMessage, ServerMessage]], object] | None" = None,
        max_unread: int = MAX_UNREAD,
    ) -> None:
        super().__init__(Wire(protocol, text=text), timeout, max_unread)
        self._url = server_address(protocol, address, text)
        self._tls = client_tls(tls, self._url)
        self._on_connect, self._reconnects = on_connect, reconnect
        if reconnect:
            self._connect_with_back_off(monotonic() + (timeout or CONNECT_TIMEOUT), False)
        else:
            self._connect(timeout or CONNECT_TIMEOUT)

    def _open(self, timeout: float) -> Poller:
        poller, url = Poller(), self._url
        poller.connection = ClientConnection(self._wire, poller, self._max_unread, url.traits)
        dial: Any = dial_polled
        if url.scheme in ("ws", "wss") and not url.opened:
            from .polled_seat import PolledSeat as dial
        link = dial(url, self._tls, self._wire, poller.connection, timeout)
        poller.poll, poller.catch_up = link.poll, link.catch_up
        if poller.connection.heartbeat or url.scheme in (
            "ws",
            "wss",
        ):  # a WebSocket's server expects answers to its pings
            start_background_polling(poller)
        return poller
