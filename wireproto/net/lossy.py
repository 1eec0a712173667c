"""Links with no connection beneath them: a peer of a UDP socket, or the far end of a serial line."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any

from ..session.link import Receiver, Traits
from ..session.log import log_event

MAX_WAITING, MAX_WAITING_IN_ALL = 4 << 20, 64 << 20  # bytes kept for receivers that have paused
OVERHEAD = 100


class LossyTransport:
    """One socket or line, and a link for each peer that is heard on it. It closes once it has and takes none."""

    traits: Traits

    def __init__(self, new_receiver: Callable[[], Receiver] | None, soon: Callable[..., object]) -> None:
        self._new_receiver, self.soon = new_receiver, soon
        self.links: dict[Any, LossyLink] = {}
        self.waiting = 0
        self.is_congested = False
        self.has_shut = asyncio.Event()

    def send(self, data: bytes, peer: Any) -> None:
        raise NotImplementedError

    def unsent(self) -> int:
        raise NotImplementedError

    def shut(self, at_once: bool) -> None:
        raise NotImplementedError

    def address_of(self, peer: Any) -> tuple[str, int]:
        raise NotImplementedError

    def set_paused(self, is_paused: bool) -> None:
        """A transport with one peer can leave its bytes unread."""

    def attach(self, peer: Any, receiver: Receiver) -> "LossyLink":
        self.links[peer] = link = LossyLink(self, peer, receiver)
        receiver.opened(link)
        if self.is_congested:
            receiver.congested(True)
        return link

    def arrived(self, data: bytes, peer: Any) -> None:
        if data and (link := self.links.get(peer)):
            link.arrived(data)
        elif data and self._new_receiver:
            self.attach(peer, self._new_receiver()).arrived(data)

    def release(self, peer: Any, at_once: bool) -> None:
        del self.links[peer]
        self.set_paused(False)
        if not (self.links or self._new_receiver):
            self.shut(at_once)

    def congest(self, is_congested: bool) -> None:
        self.is_congested = is_congested
        for link in list(self.links.values()):
            link.receiver.congested(is_congested)

    def fail(self, error: Exception | None) -> None:
        self._new_receiver = None
        for link in list(self.links.values()):
            link.end(error, at_once=True)

    async def close(self) -> None:
        """Take no new peers."""
        self._new_receiver = None
        if not self.links:
            self.shut(at_once=False)

    async def wait_closed(self, seconds: float) -> None:
        """Give what is unsent that long to go."""
        for attempt in range(2):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.has_shut.wait(), seconds)
                return
            if not attempt:
                self.shut(at_once=True)


class LossyLink:
    certificate = None

    def __init__(self, transport: LossyTransport, peer: Any, receiver: Receiver) -> None:
        self._transport, self._peer, self.receiver = transport, peer, receiver
        self.traits, self.address = transport.traits, transport.address_of(peer)
        self._heard_at = monotonic()
        self._waiting: deque[bytes] | None = None
        self._size = 0
        self._is_open, self._is_paused, self._has_dropped = True, False, False

    @property
    def silence(self) -> float:
        """Seconds since the peer was last heard."""
        return monotonic() - self._heard_at

    def arrived(self, data: bytes) -> None:
        self._heard_at, transport = monotonic(), self._transport
        if not (self._is_paused or self._waiting):
            if self._is_open:
                self.receiver.received(data)
        elif self._size < MAX_WAITING and transport.waiting < MAX_WAITING_IN_ALL:
            self._waiting = self._waiting or deque()
            self._waiting.append(data)
            self._count(len(data) + OVERHEAD)
        elif not self._has_dropped:
            self._has_dropped = True
            log_event(logging.WARNING, self.address, "sends faster than it is read, so datagrams are being dropped")

    def write(self, data: bytes) -> None:
        if self._is_open:
            self._transport.send(data, self._peer)

    def write_each(self, frames: Iterable[bytes]) -> None:
        for frame in frames:
            self.write(frame)

    def unsent(self) -> int:
        return self._transport.unsent() if self._is_open else 0

    undelivered = unsent

    def pause_reading(self) -> None:
        self._is_paused = True
        self._transport.set_paused(self._is_open)

    def resume_reading(self) -> None:
        if self._is_paused and self._is_open:
            self._is_paused = False
            self._transport.set_paused(False)
            self._transport.soon(self._hand_over)

    def has_input(self) -> bool:
        return bool(self._waiting)

    def has_hung_up(self) -> bool:
        return not self._is_open

    def write_eof(self) -> None:
        """There is no way to say so."""

    def close(self) -> None:
        self.end(None, at_once=False)

    linger = close

    def reset(self) -> None:
        self.end(None, at_once=True)

    def end(self, error: Exception | None, at_once: bool) -> None:
        if self._is_open:
            self._is_open, self._waiting = False, None
            self._count(-self._size)
            self._transport.release(self._peer, at_once)
            self._transport.soon(self.receiver.closed, error)

    def _hand_over(self) -> None:
        while self._waiting and not self._is_paused:
            data = self._waiting.popleft()
            self._count(-len(data) - OVERHEAD)
            self.receiver.received(data)

    def _count(self, size: int) -> None:
        self._size += size
        self._transport.waiting += size


def at_once(callback: Callable[..., object], *arguments: Any) -> None:
    """In place of a loop's `call_soon`, where there is no loop."""
    callback(*arguments)
