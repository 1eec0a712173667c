"""A connection in memory: two links, each of which delivers to the other on a clock."""

from collections import deque
from collections.abc import Iterable

from ..session.link import HIGH_WATER, STREAM, Clock, Receiver


class Pipe:
    """One end. What it writes stays with it for as long as the other end is not reading."""

    certificate = None
    traits = STREAM
    address = ("127.0.0.1", 0)
    peer: "Pipe"

    def __init__(self, clock: Clock, receiver: Receiver) -> None:
        self._clock, self._receiver = clock, receiver
        self._writes: deque[bytes] = deque()
        """An empty one is the end of the stream."""
        self._size = 0
        self._is_congested = self._is_paused = self._is_due = self._is_closing = self._is_closed = False
        self._has_sent_eof = False

    def join(self, peer: "Pipe") -> None:
        self.peer, peer.peer = peer, self
        for end in (peer, self):
            end._receiver.opened(end)

    def write(self, data: bytes) -> None:
        if data and not (self._has_sent_eof or self._is_closed):
            self._writes.append(data)
            self._size += len(data)
            self.deliver_soon()
            if self._size > HIGH_WATER and not self._is_congested:
                self._is_congested = True
                self._receiver.congested(True)

    def write_each(self, frames: Iterable[bytes]) -> None:
        for frame in frames:
            self.write(frame)

    def unsent(self) -> int:
        return self._size

    undelivered = unsent

    def pause_reading(self) -> None:
        self._is_paused = True

    def resume_reading(self) -> None:
        self._is_paused = False
        self.peer.deliver_soon()

    def has_input(self) -> bool:
        return self.peer._size > 0

    def has_hung_up(self) -> bool:
        return self.peer._has_sent_eof or self.peer._is_closed

    def write_eof(self) -> None:
        if not (self._has_sent_eof or self._is_closed):
            self._has_sent_eof = True
            self._writes.append(b"")
            self.deliver_soon()

    def linger(self) -> None:
        self.write_eof()
        self.resume_reading()

    def close(self) -> None:
        self.write_eof()
        self._is_closing = True
        self.deliver_soon()
        self.peer.deliver_soon()

    def reset(self) -> None:
        if not self._is_closed:
            self._finish(None)
            self._clock.call_soon(self.peer._finish, ConnectionResetError("reset by the peer"))

    def deliver_soon(self) -> None:
        if not self._is_due and (self._writes or self._is_closing) and not self._is_closed:
            self._is_due = True
            self._clock.call_later(self.delay(), self._deliver)

    def delay(self) -> float:
        """Seconds until the next delivery."""
        return 0

    def share(self, data: bytes) -> int:
        """How much of one write arrives as one read."""
        return len(data)

    def _deliver(self) -> None:
        self._is_due, peer = False, self.peer
        is_refused = peer._is_closing or peer._is_closed
        if self._writes and is_refused and self._writes[0]:  # as TCP does
            self._finish(ConnectionResetError("the peer has closed"))
            peer._finish(None)
        elif self._writes and (is_refused or not peer._is_paused):
            self._hand_over(is_refused)
            self.deliver_soon()
        elif self._is_closing and not self._writes:
            self._finish(None)

    def _hand_over(self, is_refused: bool) -> None:
        data = self._writes.popleft()
        if data and (size := self.share(data)) < len(data):
            self._writes.appendleft(data[size:])
            data = data[:size]
        self._size -= len(data)
        if data:
            self.peer._receiver.received(data)
        elif not is_refused:
            self.peer._receiver.input_ended(True)
        if self._is_congested and not self._size and not self._is_closed:
            self._is_congested = False
            self._receiver.congested(False)

    def _finish(self, error: Exception | None) -> None:
        if not self._is_closed:
            self._is_closed, self._size = True, 0
            self._writes.clear()
            self._clock.call_soon(self._receiver.closed, error)
