"""The sending half of a server's connection."""

from collections.abc import Callable
from threading import Semaphore, get_ident
from typing import Any, Protocol

from ..errors import ConnectionClosed
from ..schema.message import Message
from .answers import Answers, current_request
from .endpoint import Endpoint
from .events import Events
from .flow import Flow
from .link import HIGH_WATER, Link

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
        "_events", "_flow", "_handed_over", "_waiters", "answers", "discarded", "endpoint", "handling", "is_congested",
        "is_cut_off", "is_touched", "last_active", "link", "owner", "written",
    )  # fmt: skip
    link: Link

    def __init__(self, owner: Owner, endpoint: Endpoint, events: Events, flow: Flow) -> None:
        self.owner, self.endpoint, self._events, self._flow = owner, endpoint, events, flow
        self.answers: Answers | None = None
        self.handling: type | None = None
        """The class of the peer's last good message."""
        self.last_active = 0.0
        self.written = 0
        self.discarded = 0
        """How many times something was sent that could no longer reach the peer."""
        self.is_touched = self.is_congested = False
        self.is_cut_off = False
        """Whether nothing more can reach the peer."""
        self._waiters: list[Callable[[], object]] | None = None
        self._handed_over: Semaphore | None = None

    def send(self, message: Message) -> None:
        if get_ident() != self._events.thread:
            self.endpoint.encode(message)  # so that the thread gets the error
            self.hand_over(self.send, message)
        elif self.answers is None or self.endpoint.state.is_final:
            self.queue(message)
        else:
            self.answers.send(message, self.endpoint.encode)

    def queue(self, message: Message, data: bytes | None = None) -> None:
        endpoint = self.endpoint
        if endpoint.state.is_final:
            self.discarded += 1
            return
        endpoint.send(message, data)
        if endpoint.queued > HIGH_WATER:
            self.write()
        if not self.is_touched:
            self.touch()

    def touch(self) -> None:
        if not self.is_touched:
            self.is_touched = True
            self._events.touch(self)

    def flush(self) -> None:
        self.is_touched = False
        self.last_active = self._events.clock.time()
        if self.endpoint.queued:
            self.write()
        if self.endpoint.state.is_final:
            self.owner.end()

    def write(self) -> None:
        count, data = len(self.endpoint.outbox), self.endpoint.data_to_send()
        if self.is_cut_off:
            self.discarded += 1
            return
        self.written += len(data)
        self._events.sent += count
        self.link.write(data)
        if self.is_congested:
            self._flow.wrote(self, len(data), self._events.source)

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
        return request is not None and bool(request.held) and not self.endpoint.state.is_final

    async def drain(self) -> None:
        await self.next_change(at_once=True)  # the event ends, so what was sent is written
        while self.is_backed_up or self._is_holding_reply():
            await self.next_change()
        if self.discarded:
            raise PeerHasGone("the peer has gone")

    def next_change(self, at_once: bool = False) -> Any:
        """A future that is done when it is worth looking again."""
        future = self._events.clock.create_future()

        def wake() -> None:
            if not future.done():
                future.set_result(None)

        if at_once:
            self._events.clock.call_soon(wake)
        else:
            self._on_change(wake)
        return future

    def _on_change(self, callback: Callable[[], object]) -> None:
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
        self._events.clock.call_soon(self.resume)

    def drop(self) -> None:
        self.owner.drop()

    # Other threads

    def hand_over(self, function: Callable[..., object], *arguments: Any) -> None:
        """Have the server's thread send something. It waits while earlier messages are backed up."""
        if self._handed_over is None:
            self._handed_over = Semaphore(MAX_HANDED_OVER)
        turns, events = self._handed_over, self._events

        def release() -> None:
            if self.is_backed_up:
                self._on_change(release)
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
