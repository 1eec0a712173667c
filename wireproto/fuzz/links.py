"""A target on any link but plain TCP."""

import select
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..net.address import Url, client_tls
from ..net.collector import Collector
from ..net.dialing import connected, dial_polled
from ..protocol.wire import Wire
from .targets import START_TIMEOUT, Link, RemoteTarget

SEND_TIMEOUT = 1.0
REFUSAL_WAIT = 0.02  # for the system to say that nothing has a UDP port


class _DialedLink(Collector):
    def __init__(self, url: Url, wire: Wire[Any, Any], timeout: float) -> None:
        super().__init__()
        self.polled = dial_polled(url, client_tls(False, url), wire, self, timeout)
        self.fileno, goodbye = self.polled.fileno, wire.protocol.goodbye
        is_needed = goodbye is not None and not url.traits.is_reliable  # the server would never see us leave
        self._goodbye = wire.from_client.suiting(type(goodbye)).encode(goodbye) if goodbye and is_needed else b""

    def send(self, data: bytes) -> None:
        self.link.write(data)
        deadline = time.monotonic() + SEND_TIMEOUT
        while self.link.unsent() and time.monotonic() < deadline:
            self.polled.poll(0.01)

    def half_close(self) -> None:
        goodbye, self._goodbye = self._goodbye, b""
        if goodbye:
            self.send(goodbye)
        self.link.write_eof()

    def reset(self) -> None:
        if self._goodbye:
            self.half_close()
        self.link.reset()


class LinkTarget(RemoteTarget):
    def __init__(self, url: Url, wire: Wire[Any, Any]) -> None:
        self.url, self._wire, self.traits = url, wire, url.traits
        self._last: _DialedLink | None = None

    def start(self) -> None:
        if self.url.scheme != "udp":
            _DialedLink(self.url, self._wire, START_TIMEOUT).link.close()
            return
        with connected(self.url, START_TIMEOUT) as probe, suppress(socket.timeout):
            probe.settimeout(REFUSAL_WAIT)
            probe.send(b"")
            probe.recv(1)

    def connect(self, timeout: float) -> Link:
        if self._last and self.traits.is_permanent:  # a serial port has room for one
            self._last.reset()
        self._last = _DialedLink(self.url, self._wire, timeout)
        return self._last

    def poll(self, links: Collection[_DialedLink], timeout: float) -> list[tuple[Link, bytes]]:
        deadline = time.monotonic() + timeout
        while not any(link.unread for link in links):
            left = max(0, deadline - time.monotonic())
            ready = select.select(links, [], [], left)[0]
            for link in ready:
                link.polled.poll(0)
            if not (ready and left):
                break
        return [(link, data) for link in links for data in link.take()]
