"""A link over a socket with no event loop: whoever waits polls it."""

import socket
from collections import deque
from time import sleep

from ..session.link import STREAM, Receiver
from . import kernel
from .readiness import READABLE, WRITABLE, Poll

READ_SIZE = 64 << 10


class PolledLink:
    """It is congested whenever anything is unsent, since only polling sends it."""

    certificate = None
    traits = STREAM

    def __init__(self, connection: socket.socket, address: tuple[str, int], receiver: Receiver) -> None:
        connection.setblocking(False)
        self._socket, self.address, self._receiver = connection, address, receiver
        self.fileno = connection.fileno
        self._poll, self._events = Poll(), READABLE
        self._poll.register(connection, self._events)
        self._unsent: deque[memoryview] = deque()
        self._is_open = self._writes = True
        self._is_paused = self._has_eof = self._is_closing = False
        receiver.opened(self)

    def poll(self, seconds: float) -> None:
        """Wait up to `seconds` for the socket, and then read and write once."""
        reads = not (self._is_paused or self._has_eof)
        events = (READABLE if reads else 0) | (WRITABLE if self._unsent else 0)
        if not (events and self._is_open):
            sleep(seconds)
            return
        if events != self._events:
            self._poll.register(self._socket, events)
            self._events = events
        for _, ready in self._poll.poll(seconds * 1000):
            if reads and ready & ~WRITABLE:  # an error counts as both
                self._read()
            if self._unsent and ready & ~READABLE:
                self._send_more()

    def catch_up(self) -> None:
        """Read what has arrived."""
        while self._is_open and not (self._is_paused or self._has_eof) and self._poll.poll(0) and self._read():
            pass

    def write(self, data: bytes) -> None:
        if not self._writes:
            return
        if self._unsent:
            self._unsent.append(memoryview(data))
        elif (sent := self._send(data)) < len(data) and self._is_open:
            self._unsent.append(memoryview(data)[sent:])
            self._receiver.congested(True)

    def unsent(self) -> int:
        return sum(map(len, self._unsent))

    def undelivered(self) -> int:
        return self.unsent() + kernel.unacknowledged(self._socket) if self._is_open else 0

    def pause_reading(self) -> None:
        self._is_paused = True

    def resume_reading(self) -> None:
        self._is_paused = False

    def has_input(self) -> bool:
        return self._is_open and kernel.unread(self._socket) > 0

    def has_hung_up(self) -> bool:
        return not self._is_open or kernel.has_hung_up(self._socket)

    def write_eof(self) -> None:
        if self._writes:
            self._writes = False
            self._finish_if_sent()

    def linger(self) -> None:
        self.write_eof()
        self.resume_reading()

    def close(self) -> None:
        self._writes, self._is_closing = False, True
        self._finish_if_sent()

    def reset(self) -> None:
        kernel.reset_on_close(self._socket)
        self._close(None)

    def _read(self) -> bool:
        try:
            data = self._socket.recv(READ_SIZE)
        except BlockingIOError:
            return False
        except OSError as error:
            self._break(error)
            return False
        if data:
            self._receiver.received(data)
        elif hidden := kernel.pending_error(self._socket):
            self._break(hidden)
        else:
            self._has_eof = True
            self._receiver.input_ended(bool(self.address[1]) or kernel.is_half_closed(self._socket))
        return bool(data)

    def _send(self, data: bytes | memoryview) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError as error:
            self._break(error)
            return 0

    def _send_more(self) -> None:
        unsent = self._unsent
        while unsent and (sent := self._send(unsent[0])):
            unsent[0] = unsent[0][sent:]
            if not unsent[0]:
                unsent.popleft()
        if self._is_open and not unsent:
            self._receiver.congested(False)
            self._finish_if_sent()

    def _finish_if_sent(self) -> None:
        if self._unsent or self._writes or not self._is_open:
            return
        if self._is_closing:
            self._close(None)
            return
        try:
            self._socket.shutdown(socket.SHUT_WR)
        except OSError as error:
            self._break(kernel.pending_error(self._socket) or error)

    def _break(self, error: OSError) -> None:
        self._writes = False
        if not self._has_eof:
            self._has_eof = True
            kernel.salvage(self._socket, error, self._receiver)
        self._close(error)

    def _close(self, error: OSError | None) -> None:
        if self._is_open:
            self._is_open = self._writes = False
            self._unsent.clear()
            self._socket.close()
            self._receiver.closed(error)
