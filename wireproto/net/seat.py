"""`Seat`: a link that outlives the WebSockets under it. Each side keeps its messages until the other has taken them.

Binary messages hold frames, and text messages are the link's own: `seat TICKET SECONDS COUNT`, `ack COUNT` and `end`.
Every exported spec has the whole protocol; see `export/seats.py`.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from time import monotonic
from typing import Any, Protocol

from ..session.link import MESSAGES, Clock, Link, Receiver, Timer

SEAT, TICKET = "wireproto-seat.", "wireproto-ticket."  # subprotocols begin so
ROOM_HEADER = "Wireproto-Room"  # from a client: the room's name in its normal form, for a proxy
NODE_HEADER, DRAINED_HEADER = "Wireproto-Node", "Wireproto-Drained"  # from a proxy: this node, and those set to drain
UNCLAIMED_TIMEOUT = 5.0  # seconds that a seat is kept for a client which may never have got its ticket
BEAT, MISSED_BEATS = 2.0, 3
WINDOW = 512 << 10  # bytes sent and not yet acknowledged
ACK_AFTER = WINDOW // 4  # bytes taken, after which an acknowledgement goes even with no message beside it
OVERHEAD = 64  # bytes that each message counts for, besides its own
MAX_JOINED = 8 << 10  # bytes of small frames that go as one message, which is far cheaper
END = None  # among the messages, the end of them


class Socket(Link, Protocol):
    """A WebSocket."""

    bytes_read: int
    may_join: bool
    """Whether the framing lets one message hold several frames."""

    def write_messages(self, messages: Iterable[bytes | str]) -> None: ...
    def abort(self) -> None: ...


class Seat:
    traits = MESSAGES

    def __init__(self, receiver: Receiver, clock: Clock, ticket: str = "", seconds: float = 0) -> None:
        """A server's has a ticket from the start. A client's is told it."""
        self._receiver, self._clock, self.ticket, self._seconds = receiver, clock, ticket, seconds
        self._is_server = bool(ticket)
        self.on_cut: Callable[[], object] = lambda: None
        self.on_end: Callable[[], object] = lambda: None
        self.certificate: dict[str, Any] | None = None
        self.room, self.is_over = "", False
        self.arrived = 0
        """How many of the peer's messages have come."""
        self._attachment: _Attachment | None = None
        self._socket: Socket | None = None
        self._outbox, self._inbox = deque[bytes | None](), deque[bytes | None]()
        self._acknowledged = self._outbox_size = self._written_size = 0
        self._written = 0
        """How many of the outbox's first messages are on the present socket."""
        self._untold_size = self._inbox_size = self._bytes_read = self._silent_beats = 0
        self._is_open = self._is_paused = self._is_congested = self._is_socket_congested = self._is_in_step = False
        self._writes = self._reads = True
        self._is_closing = False
        self._is_final = False
        """Whether the socket's end is the seat's end too, and not a cut."""
        self._timer: Timer | None = None
        self._is_claimed = False
        self._heard_at, self._gap = monotonic(), (0.0, -inf)

    @property
    def delay(self) -> float:
        """At most how many seconds ago the messages that are arriving now were sent, if a cut held them up."""
        (began, ended), now = self._gap, monotonic()
        return now - began if now < ended + 1 else 0

    @property
    def is_cut(self) -> bool:
        return self._socket is None and not self.is_over

    def attach(self, count: int = 0) -> "_Attachment":
        """The receiver for its next socket. A server is told the `count` of its messages that have come."""
        return _Attachment(self, count)

    def may_resume_at(self, count: int) -> bool:
        return self._acknowledged <= count <= self._acknowledged + len(self._outbox)

    def give_up(self, error: Exception) -> None:
        is_harmless = not (self._reads or self._outbox_size)
        self._finish(None if is_harmless else error)

    def leave(self) -> None:
        """Give it up now, with no wait for an answer."""
        if self._socket:
            self._socket.close()

    # The link

    def write(self, data: bytes) -> None:
        self.write_each([data])

    def write_each(self, frames: Sequence[bytes]) -> None:
        if self._writes:
            for message in _joined(frames) if len(frames) > 1 and self._may_join else frames:
                self._outbox.append(message)
                self._outbox_size += len(message)
            self._send()

    def unsent(self) -> int:
        return self._outbox_size

    undelivered = unsent

    def pause_reading(self) -> None:
        self._is_paused = True

    def resume_reading(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self._clock.call_soon(self._deliver)

    def has_input(self) -> bool:
        return any(self._inbox) or (self._socket is not None and self._socket.has_input())

    def has_hung_up(self) -> bool:
        return self.is_over or not self._reads

    def write_eof(self) -> None:
        if self._writes:
            self._writes = False
            self._outbox.append(END)
            self._send()

    def linger(self) -> None:
        self.write_eof()
        self.resume_reading()

    def close(self) -> None:
        self._is_closing = True
        self.linger()
        self._close_if_done()

    def reset(self) -> None:
        if self._socket:
            self._send(must_acknowledge=True)
            self._socket.abort()
        self._inbox.clear()
        self._finish(None)

    # What its sockets report

    def _opened(self, attachment: "_Attachment", socket: Socket, count: int) -> None:
        if self.is_over:
            socket.abort()
            return
        old, self._socket, self._attachment = self._socket, socket, attachment
        if old:
            old.reset()
        if self._is_open:
            self._gap, self._heard_at = (self._heard_at - BEAT, monotonic()), monotonic()
        self._written = self._written_size = self._bytes_read = self._silent_beats = 0
        self._is_socket_congested, self._is_in_step = False, self._is_server or not self._is_open
        if self._is_server:
            socket.write_messages([f"seat {self.ticket} {self._seconds:g} {self.arrived}"])
            self._acknowledge(count)
        self._set_timer(BEAT, self._beat)
        if not self._is_open:
            self._is_open, self.address, self.certificate = True, socket.address, socket.certificate
            self._may_join = socket.may_join
            self._receiver.opened(self)
        self._send()

    def _received(self, message: bytes | None) -> None:
        if not self._reads:
            return
        self._is_claimed = True
        self._reads, self.arrived = message is not END, self.arrived + 1
        self._inbox.append(message)
        self._inbox_size += len(message or b"") + OVERHEAD
        self._deliver()
        if self._inbox_size > 4 * WINDOW and self._socket:  # the peer does not keep to its window
            self._socket.pause_reading()

    def _noted(self, text: str) -> None:
        self._is_claimed = True
        try:
            match text.split():
                case ["end"]:
                    self._received(END)
                case ["ack", count]:
                    self._acknowledge(int(count))
                case ["seat", ticket, seconds, count, *_] if not self._is_server:
                    self.ticket, self._seconds, self._is_in_step = ticket, min(float(seconds), 86_400), True
                    self._acknowledge(int(count))
                    self._send(must_acknowledge=True)
        except ValueError:
            if self._socket:
                self._socket.abort()
            self._finish(ConnectionResetError(f"the peer's {text[:40]!r} makes no sense"))
        self._send()
        self._close_if_done()

    def _peer_has_left(self) -> None:
        self._is_final = True
        self._received(END)
        if self._socket:
            self._socket.close()

    def _closed(self, error: Exception | None, is_deliberate: bool) -> None:
        self._socket = self._attachment = None
        if self._is_final:
            is_whole = not self._outbox_size or self._is_closing
            self._finish(None if is_whole else ConnectionResetError("the peer closed before it had taken all"))
        elif is_deliberate or not self.ticket:
            self._finish(error or ConnectionResetError("the WebSocket ended with no closing message"))
        elif not self.is_over:
            seconds = self._seconds + BEAT * MISSED_BEATS * (not self._is_server)  # the server may notice later
            seconds = seconds if self._is_claimed else min(seconds, UNCLAIMED_TIMEOUT)
            lost = ConnectionResetError(f"it was cut, and could not be made again in {seconds:g} s")
            self._set_timer(seconds, lambda: self.give_up(lost))
            self._is_socket_congested = False
            self._send()
            self.on_cut()

    def _congested(self, is_congested: bool) -> None:
        self._is_socket_congested = is_congested
        self._send()

    # Delivery and acknowledgement

    def _deliver(self, is_last_chance: bool = False) -> None:
        was_full = self._inbox_size > 4 * WINDOW
        while self._inbox and (is_last_chance or not self._is_paused):
            message = self._inbox.popleft()
            size = len(message or b"") + OVERHEAD
            self._inbox_size, self._untold_size = self._inbox_size - size, self._untold_size + size
            if message is END:
                self._send(must_acknowledge=True)
                self._receiver.input_ended(True)
            elif message and not self._is_closing:
                self._receiver.received(message)
        if self._untold_size > ACK_AFTER:
            self._send(must_acknowledge=True)
        if was_full and self._socket and not self._is_paused:
            self._socket.resume_reading()

    def _acknowledge(self, count: int) -> None:
        if count > self._acknowledged + len(self._outbox):
            raise ValueError("more than was sent")
        for _ in range(count - self._acknowledged):
            size, self._acknowledged = len(self._outbox.popleft() or b""), self._acknowledged + 1
            self._outbox_size -= size
            if self._written:
                self._written, self._written_size = self._written - 1, self._written_size - size - OVERHEAD

    def _send(self, must_acknowledge: bool = False) -> None:
        messages: list[bytes | str] = []
        if self._socket and self._is_in_step and self._written < len(self._outbox) and self._written_size < WINDOW:
            for index in range(self._written, len(self._outbox)):
                messages.append("end" if (message := self._outbox[index]) is None else message)
                self._written_size += len(message or b"") + OVERHEAD
                if self._written_size >= WINDOW:
                    break
            self._written += len(messages)
        if must_acknowledge or (messages and (self._untold_size > ACK_AFTER // 4 or not self._writes)):
            messages.insert(0, f"ack {self.arrived - len(self._inbox)}")
            self._untold_size = 0
        if messages and self._socket:
            self._socket.write_messages(messages)
        is_congested = self._is_socket_congested or self._outbox_size + OVERHEAD * len(self._outbox) > WINDOW
        if is_congested != self._is_congested and not self.is_over:
            self._is_congested = is_congested
            self._receiver.congested(is_congested)

    def _beat(self) -> None:
        """Beats are counted, and not seconds, so that a stall of our own is not taken for the peer's silence."""
        if (socket := self._socket) is None:
            return
        is_heard = socket.bytes_read != self._bytes_read or self._inbox_size > 4 * WINDOW
        self._bytes_read, self._silent_beats = socket.bytes_read, 0 if is_heard else self._silent_beats + 1
        self._heard_at = monotonic() if is_heard else self._heard_at
        if self._silent_beats >= MISSED_BEATS - 1:
            self._closed(ConnectionResetError("the peer has fallen silent"), is_deliberate=False)
            socket.reset()
            return
        self._set_timer(BEAT, self._beat)
        self._send(must_acknowledge=not self._is_socket_congested)

    def _close_if_done(self) -> None:
        """A client does not wait to hear that its end has come: closing the socket says the same."""
        if self._is_closing and not (self._outbox if self._is_server else self._outbox_size):
            self._is_final = True
            if self._socket:
                self._send(must_acknowledge=True)
                self._socket.close()
            else:
                self._finish(None)

    def _set_timer(self, seconds: float, callback: Callable[[], object]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._clock.call_later(seconds, callback)

    def _finish(self, error: Exception | None) -> None:
        if self.is_over:
            return
        self.is_over, self._writes, self._socket, self._attachment = True, False, None, None
        if self._timer:
            self._timer.cancel()
        self.on_end()
        self._clock.call_soon(self._report_end, error)

    def _report_end(self, error: Exception | None) -> None:
        self._deliver(is_last_chance=True)
        self._outbox.clear()
        self._outbox_size = 0
        if self._is_open:
            self._receiver.closed(error)


def _joined(frames: Sequence[bytes]) -> Iterator[bytes]:
    start = size = 0
    for index, frame in enumerate(frames):
        if size and size + len(frame) > MAX_JOINED:
            yield b"".join(frames[start:index])
            start, size = index, 0
        size += len(frame)
    yield b"".join(frames[start:])


class _Attachment:
    """Passes on what one socket reports, for as long as it is the seat's."""

    def __init__(self, seat: Seat, count: int) -> None:
        self._seat, self._count = seat, count

    @property
    def _is_current(self) -> bool:
        return self._seat._attachment is self

    def opened(self, socket: Any) -> None:
        self._socket = socket
        self._seat._opened(self, socket, self._count)

    def received(self, data: bytes) -> None:
        if self._is_current:
            self._seat._received(data)

    def noted(self, text: str) -> None:
        if self._is_current:
            self._seat._noted(text)

    def input_ended(self, cleanly: bool) -> None:
        if self._is_current:
            self._seat._peer_has_left()

    def congested(self, is_congested: bool) -> None:
        if self._is_current:
            self._seat._congested(is_congested)

    def closed(self, error: Exception | None) -> None:
        if self._is_current:
            self._seat._closed(error, self._socket.has_failed)
