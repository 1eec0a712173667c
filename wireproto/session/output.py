"""The sending half of a server's connection."""

from collections.abc import Callable
from threading import Semaphore, get_ident
from typing import Any, Protocol, cast

from ..errors import ConnectionClosed
from ..protocol.declaration import AnyProtocol
from ..schema.message import Message
from .answers import Answers, current_request
from .endpoint import Endpoint
from .events import Events
from .flow import Flow
from .link import HIGH_WATER, DatagramLink, Link

MAX_HANDED_OVER = 64  # messages from other threads that have not yet gone out; past this, a thread waits


class PeerHasGone(ConnectionClosed):
    """Raised by `drain`. It ends the method, and is no failure."""


class Owner(Protocol):
    """The connection."""

    def hold(self) -> None: ...
    def resume(self) -> None: ...
    def drop(self) -> None: ...
    def end(self) -> None: ...
    def call(self, function: Callable[..., Any], *arguments: Any) -> None: ...


class Output:
    __slots__ = (
        "_flow",
        "_handed_over",
        "_thread",
        "_waiters",
        "answers",
        "discarded",
        "drains_after_loss",
        "endpoint",
        "events",
        "handling",
        "is_congested",
        "is_cut_off",
        "is_touched",
        "last_active",
        "link",
        "owner",
    )  # fmt: skip
    link: Link

    def __init__(self, owner: Owner, endpoint: Endpoint, events: Events, flow: Flow) -> None:
        self.owner, self.endpoint, self.events, self._flow = owner, endpoint, events, flow
        self.answers: Answers | None = None
        self._thread: int | None = events.thread
        """The thread that may send with no further checks."""
        self.handling: type | None = None
        """The class of the peer's last good message."""
        self.last_active = 0.0
        self.drains_after_loss = 0
        self.discarded = 0
        """How many times something was sent that could no longer reach the peer."""
        self.is_touched = self.is_congested = False
        self.is_cut_off = False
        """Whether nothing more can reach the peer."""
        self._waiters: list[Callable[[], object]] | None = None
        self._handed_over: Semaphore | None = None

    def track_requests(self, protocol: AnyProtocol) -> None:
        self.answers, self._thread = Answers(protocol, self.endpoint, self.send, self.resume_soon), None

    def send(self, message: Message, data: bytes | None = None) -> None:
        """`data` is its frame, if it is to go just as it is. This runs for every reply, so it calls little."""
        endpoint = self.endpoint
        if data is None:
            if get_ident() != self._thread:
                self._send_checked(message)
                return
            data = endpoint.encode(message)
        if (state := endpoint.state.sends[type(message)]) is None:
            if not endpoint.state.is_final:
                raise endpoint.misplaced(message)
            self.discarded += 1
            return
        endpoint.state = state
        endpoint.outbox.append(data)
        endpoint.queued = queued = endpoint.queued + len(data)
        if queued > HIGH_WATER:
            self.write()
        if not self.is_touched:
            self.touch()

    def _send_checked(self, message: Message) -> None:
        if get_ident() != self.events.thread:
            self.endpoint.check(message)  # so that the thread gets the error
            self.hand_over(self.send, message)
        elif self.answers and not self.endpoint.state.is_final:
            self.answers.send(message)
        else:
            self.send(message, self.endpoint.encode(message))

    def touch(self) -> None:
        """Have it flushed at the end of this event; or outside any event, on the loop's next iteration."""
        if not self.is_touched:
            self.is_touched, events = True, self.events
            events.touched.append(self)
            if not events.is_open:
                events.is_open = True
                events.clock.call_soon(events.end)

    def write(self) -> None:
        endpoint = self.endpoint
        outbox = endpoint.outbox
        if self.is_cut_off:
            self.discarded += 1
        else:
            self.events.sent += len(outbox)
            if endpoint.traits.is_datagram:
                cast(DatagramLink, self.link).write_each(outbox)
            else:
                self.link.write(b"".join(outbox))
            if self.is_congested:
                self._flow.wrote(self, endpoint.queued, self.events.source)
        outbox.clear()
        endpoint.queued = 0

    # Waiting for readers

    def congested(self, is_congested: bool) -> None:
        if is_congested != self.is_congested:
            self.is_congested = is_congested
            if is_congested:
                self._flow.congested(self)
                self.hold()
            else:
                self._flow.caught_up(self)
                self.resume_soon()

    def cut_off(self) -> None:
        self.is_cut_off = True
        if self.is_congested or self._waiters:
            self.congested(False)
            self.wake()

    @property
    def is_backed_up(self) -> bool:
        """Whether what it has sent is waiting for a reader."""
        return self.is_congested or self._flow.holds(self)

    def must_pause(self, cls: type | None) -> bool:
        """Whether the async method that is running, for a `cls`, has sent too much to go on."""
        if self.answers and self.answers.held_size > HIGH_WATER and self._is_holding_reply():
            return True
        return self._flow.must_pause(self, cls)

    def _is_holding_reply(self) -> bool:
        request = current_request.get()
        return request is not None and bool(request.held) and not (self.is_cut_off or self.endpoint.state.is_final)

    async def drain(self) -> None:
        await self.next_change(at_once=True)  # the event ends, so what was sent is written
        while self.is_backed_up or self._is_holding_reply():
            await self.next_change()
        self.drains_after_loss += self.discarded > 0
        if self.drains_after_loss > 1:  # after just one, such as for a receipt, the method may have work to do
            raise PeerHasGone("the peer has gone")

    def next_change(self, at_once: bool = False) -> Any:
        """A future that is done when it is worth looking again."""
        future = self.events.clock.create_future()

        def wake() -> None:
            if not future.done():
                future.set_result(None)

        if at_once:
            self.events.clock.call_soon(wake)
        else:
            self.on_change(wake)
        return future

    def on_change(self, callback: Callable[[], object]) -> None:
        if self._waiters is None:
            self._waiters = []
        self._waiters.append(callback)

    def wake(self) -> None:
        waiters, self._waiters = self._waiters, None
        for callback in waiters or ():
            callback()

    def hold(self) -> None:
        self.owner.hold()

    def resume(self) -> None:
        self.wake()
        self.owner.resume()

    def resume_soon(self) -> None:
        self.events.clock.call_soon(self.resume)

    def drop(self) -> None:
        self.owner.drop()

    # Other threads

    def hand_over(self, function: Callable[..., object], *arguments: Any) -> None:
        """Have the server's thread send something. It waits while earlier messages are backed up."""
        if self._handed_over is None:
            self._handed_over = Semaphore(MAX_HANDED_OVER)
        turns, events = self._handed_over, self.events

        def release() -> None:
            if self.is_backed_up:
                self.on_change(release)
            else:
                turns.release()

        def run() -> None:
            events.begin(self)
            self.owner.call(function, *arguments)
            events.end()
            release()

        while not events.has_stopped:
            if turns.acquire(timeout=1):
                events.on_own_thread(run)
                return
