"""What only the system knows about a connected socket. Where it cannot be asked, nothing is reported as pending."""

import errno
import os
import select
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress

from ..session.link import Receiver

if sys.platform == "linux":
    import fcntl
    import termios

    def unacknowledged(connection: socket.socket) -> int:
        return _count(connection, termios.TIOCOUTQ)

    def unread(connection: socket.socket) -> int:
        return _count(connection, termios.FIONREAD)

    def has_hung_up(connection: socket.socket) -> bool:
        poller = select.poll()
        poller.register(connection.fileno(), select.POLLRDHUP)
        return bool(poller.poll(0))

    def _count(connection: socket.socket, request: int) -> int:
        return int.from_bytes(fcntl.ioctl(connection.fileno(), request, bytes(4)), sys.byteorder)

else:

    def unacknowledged(connection: socket.socket) -> int:
        return 0

    unread = unacknowledged

    def has_hung_up(connection: socket.socket) -> bool:
        return False


def local_address(connection: socket.socket) -> tuple[str, int]:
    """For a peer with no address of its own."""
    name = connection.getsockname()
    return ("0.0.0.0", 0) if isinstance(name, tuple) else (os.fsdecode(name) or "unix", 0)


def is_half_closed(connection: socket.socket) -> bool:
    """A Unix socket has no reset, so only this shows that the peer meant to end where it did."""
    poller = select.poll()
    poller.register(connection.fileno(), 0)
    return not poller.poll(0)


def reset_on_close(connection: socket.socket) -> None:
    with suppress(OSError):
        linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)


def pending_error(connection: socket.socket) -> OSError | None:
    """A reset that an end of the stream hides. libuv reports one that comes right behind data as an end."""
    number = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    return OSError(number, os.strerror(number)) if number else None


def salvage(connection: socket.socket, error: Exception, receiver: Receiver) -> None:
    """Hand on what had arrived at a broken socket. A failed write leaves that unread."""
    for data in _remains(connection):
        receiver.received(data)
    if sys.platform == "linux" and getattr(error, "errno", None) == errno.EPIPE:
        receiver.input_ended(True)  # the peer had closed in good order, before it refused our write


def _remains(connection: socket.socket) -> Iterator[bytes]:
    with suppress(OSError):
        while sys.platform != "win32" and (data := os.read(connection.fileno(), 256 << 10)):
            yield data
