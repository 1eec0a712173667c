"""Listen at an address of any kind."""

import asyncio
import errno
import os
import socket
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from ..session.link import Receiver
from .acceptor import Acceptor
from .address import Url, is_connected, url_of
from .layers import websocket_link
from .serial import SerialPort
from .sockets import BACKLOG, tune
from .tcp import TransportLink
from .udp import UdpTransport, WildcardUdpTransport


class CannotListen(OSError):
    """A port is taken, or a host is not this machine."""


class Listener(Protocol):
    async def close(self) -> None:
        """Take nobody new."""


@contextmanager
def bound(url: Url) -> Iterator[Url]:
    """`url` with its socket, if it has one, and its real port."""
    if url.scheme in ("ws", "wss"):
        websocket_link()
    if url.opened or url.scheme == "serial":
        yield url
        return
    try:
        opened = _bind_file(url.path) if url.scheme == "unix" else _bind_port(url)
    except OSError as error:
        reason = str(error.strerror or error).partition(" (while")[0].lower()
        remedy = "stop what has it, or choose another" if error.errno == errno.EADDRINUSE else "choose another"
        raise CannotListen(f"cannot listen on {url.name} ({reason}): {remedy}{' port' * bool(url.port)}") from error
    with opened, _removing(url.path if url.scheme == "unix" else None):
        yield url._replace(host=url_of(opened).host, port=url_of(opened).port, opened=opened)


async def listen(
    url: Url,
    new_receiver: Callable[[], Receiver],
    has_room: Callable[[], bool] | None = None,
    keepalive: int = 0,
    on_loss: Callable[[OSError], object] | None = None,
) -> Listener:
    """At a `bound` address. `on_loss` is told if it can be listened at no longer."""
    if url.opened is None:
        try:
            port = await SerialPort.open(url, new_receiver(), new_receiver)
        except OSError as error:
            raise CannotListen(error.strerror) from error
        port.on_loss = on_loss
        return port
    if url.scheme == "udp" and WildcardUdpTransport.suits(url.opened):
        return WildcardUdpTransport(url.opened, new_receiver)
    if url.scheme == "udp":
        return await UdpTransport.open(url.opened, new_receiver)
    url.opened.setblocking(False)
    if url.scheme != "unix":
        tune(url.opened, keepalive)
    if is_connected(url.opened):
        await asyncio.get_running_loop().connect_accepted_socket(lambda: TransportLink(new_receiver()), url.opened)
        return _Connected()
    url.opened.listen(BACKLOG)
    return Acceptor(url.opened, new_receiver, has_room)


class _Connected:
    async def close(self) -> None:
        """Its one peer has come already."""


def _bind_port(url: Url) -> socket.socket:
    kind = socket.SOCK_DGRAM if url.scheme == "udp" else socket.SOCK_STREAM
    found = socket.getaddrinfo(url.host.strip("[]"), url.port, type=kind)
    family, *_, address = min(found, key=lambda entry: entry[0])  # IPv4, if the name has both
    both = address[0] == "::" and socket.has_dualstack_ipv6()
    if kind == socket.SOCK_STREAM:
        return socket.create_server(address, family=family, backlog=BACKLOG, dualstack_ipv6=both)
    with _closed_on_error(socket.socket(family, kind)) as opened:
        if both:
            opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        opened.bind(address)
    return opened


def _bind_file(path: str) -> socket.socket:
    if os.path.lexists(path):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise OSError(errno.EEXIST, "a file that is no socket is there")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(path) == errno.ECONNREFUSED:  # its server has gone
                os.unlink(path)
    with _closed_on_error(socket.socket(socket.AF_UNIX)) as opened:
        opened.bind(path)
        opened.listen(BACKLOG)
    return opened


@contextmanager
def _closed_on_error(opened: socket.socket) -> Iterator[socket.socket]:
    try:
        yield opened
    except OSError:
        opened.close()
        raise


@contextmanager
def _removing(path: str | None) -> Iterator[None]:
    """Remove our socket file afterwards, unless another server's has taken its place."""
    ours = os.lstat(path) if path else None
    try:
        yield
    finally:
        with suppress(OSError):
            if path and ours and (now := os.lstat(path)).st_ino == ours.st_ino and now.st_ctime == ours.st_ctime:
                os.unlink(path)
