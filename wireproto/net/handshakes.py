"""New connections that have yet to get through the PROXY header, TLS and WebSocket's handshake."""

import logging
from collections.abc import Callable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address
from math import inf
from typing import TypeAlias

from ..errors import brief
from ..session.link import Link, Receiver
from ..session.service import Service
from .proxy import parse_proxy_header

Layers: TypeAlias = Callable[[Receiver, Callable[[Exception | None], object]], Receiver]

TIMEOUT = 10.0
MAX_AT_ONCE = 2048
STALLED = 2.0  # seconds of silence after which a handshake gives way, if another needs its room


class Handshakes:
    def __init__(self, service: Service, proxies: Sequence[IPv4Network | IPv6Network], spare: int) -> None:
        """They use `spare` descriptors, and those of the places that are free."""
        self.service, self._proxies, self._spare = service, proxies, spare
        self.pending: dict[Handshake, float] = {}
        """When each was last heard from. The longest silent is first."""

    def is_proxy(self, host: str) -> bool:
        return any(ip_address(host.removeprefix("::ffff:")) in network for network in self._proxies)

    def make_room(self) -> bool:
        if not self.pending:
            return True
        service = self.service
        if len(self.pending) < min(MAX_AT_ONCE, service.limits.max_connections - len(service.admission) + self._spare):
            return True
        oldest, heard_at = next(iter(self.pending.items()))
        if service.clock.time() < heard_at + STALLED:
            return False
        oldest.refuse("the handshake stalled, and others were waiting")
        return True

    def stop(self) -> None:
        for handshake in list(self.pending):
            handshake.refuse("the server is shutting down")


class Handshake:
    """Stands between a link and its connection."""

    _link: Link

    def __init__(self, handshakes: Handshakes, new_connection: Callable[[], Receiver], layers: Layers | None) -> None:
        self._layers = layers
        self._handshakes, self._service, self._new_connection = handshakes, handshakes.service, new_connection
        self._header = b""
        self._next: Receiver | None = None
        self.alarm = inf

    def opened(self, link: Link) -> None:
        handshakes, self._link = self._handshakes, link
        self._is_proxied = bool(link.address[1]) and handshakes.is_proxy(link.address[0])
        if self._is_proxied or self._layers:
            now = handshakes.pending[self] = self._service.clock.time()
            self._service.alarms.set(self, now + TIMEOUT, now)
        else:
            self._begin(link, b"")

    def received(self, data: bytes) -> None:
        pending = self._handshakes.pending
        if pending.pop(self, None) is not None:
            pending[self] = self._service.clock.time()
            if self._next is None:
                data = self._begin(self._link, data)
        if self._next and data:
            self._next.received(data)

    def input_ended(self, cleanly: bool) -> None:
        if self._next:
            self._next.input_ended(cleanly)
        else:
            self._link.close()

    def congested(self, is_congested: bool) -> None:
        if self._next:
            self._next.congested(is_congested)

    def closed(self, error: Exception | None) -> None:
        self._finish()
        if self._next:
            self._next.closed(error)

    def check_time(self) -> None:
        self.refuse("the handshake timed out")

    def refuse(self, why: str) -> None:
        self._service.log(logging.INFO, self._link.address, f"refused: {brief(why)}")
        self._finish()
        self._link.close()

    def _begin(self, link: Link, data: bytes) -> bytes:
        """Gives what follows the PROXY header. TLS starts only now, so that a silent peer costs little."""
        if self._is_proxied:
            self._header += data
            try:
                if (header := parse_proxy_header(self._header)) is None:
                    return b""
            except ValueError as error:
                self.refuse(str(error))
                return b""
            data, self._header, link.address = self._header[header.size :], b"", header.client or link.address
        self._next = self._new_connection()
        if self._layers:
            self._next = self._layers(self._next, self._on_handshake)
        else:
            self._finish()
        self._next.opened(link)
        return data

    def _on_handshake(self, error: Exception | None) -> None:
        has_peer_left = isinstance(error, ConnectionResetError | BrokenPipeError)
        if error and not has_peer_left:
            self.refuse(str(error))
        self._finish()

    def _finish(self) -> None:
        self._handshakes.pending.pop(self, None)
        self._service.alarms.clear(self)
