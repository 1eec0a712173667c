"""Open a client's link to an address, with no loop."""

import socket
import ssl
import struct
from collections.abc import Callable
from math import ceil
from time import monotonic
from typing import Any, Protocol

from ..protocol.wire import Wire
from ..session.link import Receiver
from .address import Url
from .layers import stacked
from .polled import PolledLink


class Polled(Protocol):
    @property
    def fileno(self) -> Callable[[], int]: ...

    def poll(self, seconds: float) -> None:
        """Wait up to `seconds` for the link to report something."""

    def catch_up(self) -> None:
        """Take in what has arrived."""


def dial_polled(
    url: Url, tls: ssl.SSLContext | None, wire: Wire[Any, Any], receiver: Receiver, timeout: float, claim: Any = None
) -> Polled:
    if url.scheme == "serial":
        from .serial import PolledSerial  # these two load asyncio

        return PolledSerial(url, receiver)
    if url.scheme == "udp":
        from .udp import PolledUdp

        return PolledUdp(connected(url, timeout), receiver)
    deadline, outcomes = monotonic() + timeout, list[Exception | None]()
    bottom = stacked(receiver, outcomes.append, url, tls, wire, is_client=True, claim=claim)
    link = PolledLink(connected(url, timeout), (url.host or url.path, url.port), bottom)
    while bottom is not receiver and not outcomes and (left := deadline - monotonic()) > 0:
        link.poll(left)
    if bottom is not receiver and outcomes != [None]:
        error = outcomes[0] if outcomes else None
        link.reset()
        raise error or TimeoutError("the handshake timed out")
    return link


def connected(url: Url, timeout: float) -> socket.socket:
    if url.opened and url.opened.fileno() < 0:
        raise ValueError("a socket that was given cannot be opened again: give an address")
    if url.scheme not in ("udp", "unix"):
        connection = url.opened or socket.create_connection((url.host, url.port), timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    if url.opened:
        return url.opened
    if url.scheme == "udp":  # IPv4 if the name has both, as for a server: no handshake would show a wrong guess
        family, kind, _, _, place = min(socket.getaddrinfo(url.host, url.port, type=socket.SOCK_DGRAM))
    connection = socket.socket(family, kind) if url.scheme == "udp" else socket.socket(socket.AF_UNIX)
    try:
        _wait_for_room(connection, timeout)
        connection.connect(place if url.scheme == "udp" else url.path)
    except OSError as error:
        connection.close()
        raise OSError(error.errno, error.strerror or str(error), url.path or url.name) from None
    return connection


def _wait_for_room(connection: socket.socket, timeout: float) -> None:
    """With Python's own timeout, connecting to a Unix socket whose queue is full would fail at once."""
    if connection.type == socket.SOCK_STREAM:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", ceil(timeout), 0))
