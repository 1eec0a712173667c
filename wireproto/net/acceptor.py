"""Accept connections. The loops' own servers cannot read a PROXY header, or run out of descriptors quietly."""

import asyncio
import errno
import socket
import ssl
from collections.abc import Callable, Sequence
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Any

from ..codec.wire import Wire
from ..errors import brief
from ..session.connection import Connection
from ..session.host import format_address
from ..session.service import Service, log
from .proxy import read_proxy_header

BATCH = 32  # accepted at once, before those already connected get a turn
HANDSHAKE_TIMEOUT = 10.0
MAX_HANDSHAKES = 256
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


async def accept_forever(listener: socket.socket, welcome: Callable[[socket.socket, Any], None]) -> None:
    loop, logged_at = asyncio.get_running_loop(), None
    with listener:
        while True:
            try:
                welcome(*await loop.sock_accept(listener))
                for _ in range(BATCH):
                    welcome(*listener.accept())
                await asyncio.sleep(0)
            except OSError as error:
                if error.errno in _EXHAUSTED:
                    if logged_at is None or loop.time() > logged_at + 60:
                        log.error("cannot accept connections (%s); they wait until others end", error.strerror)
                    logged_at = loop.time()
                    await asyncio.sleep(0.05)


class Doorway:
    """Takes a new socket through the PROXY header and TLS, to a connection."""

    def __init__(
        self, service: Service, tls: ssl.SSLContext | None, proxies: Sequence[IPv4Network | IPv6Network]
    ) -> None:
        self.service, self.tls, self.proxies = service, tls, proxies
        self.handshakes: dict[asyncio.Task[None], None] = {}

    def welcome(self, wire: Wire[Any, Any], connection: socket.socket, address: Any) -> None:
        connection.setblocking(False)
        task = asyncio.get_running_loop().create_task(self._open(wire, connection, address[:2]))
        self.handshakes[task] = None
        task.add_done_callback(partial(self._done, connection))
        if len(self.handshakes) > MAX_HANDSHAKES:  # those who stall make room for those who don't
            oldest = next(iter(self.handshakes))
            del self.handshakes[oldest]
            oldest.cancel()

    async def _open(self, wire: Wire[Any, Any], connection: socket.socket, address: tuple[str, int]) -> None:
        try:
            if self.proxies and self._is_proxy(address[0]):
                client = await asyncio.wait_for(read_proxy_header(connection), HANDSHAKE_TIMEOUT)
                if client is None:
                    raise EOFError
                address = client
            factory: Any = partial(Connection, self.service, wire, address)
            await asyncio.get_running_loop().connect_accepted_socket(
                factory,
                connection,
                ssl=self.tls,
                ssl_handshake_timeout=HANDSHAKE_TIMEOUT if self.tls else None,
            )
        except (EOFError, ConnectionError):  # a health check, or a peer that changed its mind
            connection.close()
        except (OSError, ValueError) as error:
            log.info("%s refused: %s", format_address(address), brief(str(error) or "the handshake timed out"))
            connection.close()

    def _done(self, connection: socket.socket, task: asyncio.Task[None]) -> None:
        self.handshakes.pop(task, None)
        if task.cancelled():
            connection.close()

    def _is_proxy(self, host: str) -> bool:
        address = ip_address(host.removeprefix("::ffff:"))
        return any(address in network for network in self.proxies)
