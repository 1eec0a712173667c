"""What is being fuzzed, as the runner sees it; and a server at an address."""

import select
import socket
import ssl
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..errors import WireError
from ..net.address import CONNECT_TIMEOUT, Url
from ..net.collector import Collector
from ..net.dialing import connected, dial_polled
from ..protocol.wire import Wire
from ..session.link import STREAM
from .violations import Violation

REFUSAL_WAIT = 0.02  # for the system to say that nothing has a UDP port
ACK_DELAY = 0.001


class CannotFuzz(WireError):
    """The target cannot be reached or started, or what was supplied does not fit."""


class TargetConnection(Collector):
    """A connection to the target. Nothing raises: a close or a hang shows in what comes back, or does not."""

    has_ended = False

    def send(self, data: bytes) -> None:
        self.link.write(data)

    def half_close(self) -> None:
        self.link.write_eof()

    def reset(self) -> None:
        self.link.reset()


class Target:
    can_restart = False
    takes_many = False
    """Whether anything is gained by several cases at once."""
    has_failed = False
    """Whether `failure` would report something. Only a target that knows this without polling sets it."""
    traits = STREAM

    def start(self) -> None:
        """Start afresh, if this target can."""

    def stop(self) -> None:
        pass

    def connect(self, timeout: float) -> TargetConnection:
        """Raises `OSError` if the server does not accept."""
        raise NotImplementedError

    def poll(self, links: Collection[Any], timeout: float) -> None:
        """Wait up to `timeout` for one of `links` to have something unread."""
        raise NotImplementedError

    def now(self) -> float:
        return time.monotonic()

    def failure(self, is_expected: bool = False) -> Violation | None:
        """How the server has crashed, if that can be seen. With `is_expected`, wait a little for it to exit."""
        return None

    def dismiss_crash(self) -> None:
        """Go on with a server that has reported a crash, if it is still running."""

    def words(self) -> list[bytes | int]:
        """What the program holds that it may treat specially."""
        return []

    def new_code(self) -> list[Any] | None:
        """If a branch of its code has run for the first time since the last call: the constants around it."""
        return None


class _Remote(TargetConnection):
    def __init__(self, url: Url, tls: ssl.SSLContext | None, wire: Wire[Any, Any], timeout: float) -> None:
        super().__init__()
        self.is_congested = False
        self.socket = connected(url, timeout) if url.scheme == "tcp" else None
        self.polled = dial_polled(url._replace(opened=self.socket or url.opened), tls, wire, self, timeout)
        self.descriptor, goodbye = self.polled.fileno(), wire.protocol.goodbye
        is_needed = goodbye is not None and not url.traits.is_reliable  # the server would never see us leave
        self._goodbye = wire.from_client.for_message(type(goodbye)).encode(goodbye) if goodbye and is_needed else b""

    def congested(self, is_congested: bool) -> None:
        self.is_congested = is_congested

    def half_close(self) -> None:
        goodbye, self._goodbye = self._goodbye, b""
        if goodbye:
            self.send(goodbye)
        super().half_close()

    def reset(self) -> None:
        if self._goodbye:
            self.half_close()
        super().reset()


class RemoteTarget(Target):
    """A server that is already running. `start` raises `OSError` unless it is listening."""

    def __init__(self, url: Url, wire: Wire[Any, Any], tls: ssl.SSLContext | None = None) -> None:
        self.url, self._wire, self._tls, self.traits = url, wire, tls, url.traits
        self.takes_many = not url.traits.is_permanent
        self._last: _Remote | None = None
        self._spare: _Remote | None = None

    def start(self) -> None:
        """Connect, and keep that connection for the first case: a server might count a mere probe as a player."""
        self.stop()
        if self.url.scheme != "udp":
            self._spare = _Remote(self.url, self._tls, self._wire, CONNECT_TIMEOUT)
            return
        with connected(self.url, CONNECT_TIMEOUT) as probe, suppress(socket.timeout):
            probe.settimeout(REFUSAL_WAIT)
            probe.send(b"")
            probe.recv(1)

    def stop(self) -> None:
        if self._spare:
            self._spare.reset()
        self._spare = None

    def connect(self, timeout: float) -> TargetConnection:
        if self._last and self.traits.is_permanent:  # a serial port has room for one
            self._last.reset()
        self._last, self._spare = self._spare or _Remote(self.url, self._tls, self._wire, 3 * timeout), None
        return self._last

    def poll(self, links: Collection[_Remote], timeout: float) -> None:
        readers = {link.descriptor: link for link in links if not link.unread}
        writers = [link.descriptor for link in readers.values() if link.is_congested]
        timeout = max(timeout, 0) if len(readers) == len(links) else 0
        if not readers:
            time.sleep(timeout)
            return
        readable, writable, _ = select.select(readers, writers, (), min(timeout, ACK_DELAY))
        if not (readable or writable) and timeout > ACK_DELAY:
            for link in links if sys.platform == "linux" else ():
                if link.socket:  # a server that writes in pieces may be waiting for our delayed ACK
                    link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            readable, writable, _ = select.select(readers, writers, (), timeout - ACK_DELAY)
        for descriptor in readable + writable:
            readers[descriptor].polled.poll(0)
