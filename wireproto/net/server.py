"""`Server`: a handler class, on sockets."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import partial
from ipaddress import ip_network
from threading import Thread
from typing import Any, Self

from msgspec.structs import replace

from ..errors import ConnectionLost
from ..lazy import import_extra
from ..protocol.wire import Wire
from ..session.connection import Connection
from ..session.handler import Handler
from ..session.limits import Limits
from ..session.log import EventLog, log, log_event
from ..session.methods import Methods
from ..session.service import Service
from ..session.shared import enter_shared, make_shared
from .address import Address, Url, parse_origins, server_address
from .handshakes import Handshake, Handshakes
from .layers import stacked
from .listening import Listener, bound, listen
from .lossy import LossyTransport
from .side_ports import SidePort
from .signals import StopSignals
from .sockets import raise_descriptor_limit, run

HANDLER_TIMEOUT = 5.0  # for running async methods to answer, at shutdown
FLUSH_TIMEOUT = 2.0  # for the last messages to go out at shutdown
LONGEST_FLUSH = 30.0  # likewise, while peers go on reading
HURRIED_TIMEOUT = 0.3  # for each of those, after a second signal
DEFAULT_TICKETS = 2  # OpenSSL's number of TLS 1.3 session tickets
SPARE_DESCRIPTORS = 1024  # for ended connections, handshakes and the handlers' own files


class Server:
    """Serves a handler's protocol: with `run()`, with `async with`, or in a thread of its own with `with`.

    Ports default to the protocol's, and 0 picks a free one. In place of the default ports, `listen` and
    `text_listen` take one or more URLs or open sockets; `origins` are the web pages that may open a WebSocket.
    `shared` is the object that handlers share, or a callable that makes it; a context manager is entered while the
    server runs, and what it yields is shared. `proxies` are the addresses or networks whose connections begin with a
    PROXY header, `agent_port` answers HAProxy's checks, and `metrics_port` serves Prometheus.
    """

    address: Any
    """Where a client can reach it, once it has started: a host and a port for TCP, or else a URL."""
    urls: list[str]
    """Everywhere that it serves the protocol."""
    text_address: Any
    """As `address`, for the plain wire, if that is served."""
    agent_address: tuple[str, int]
    """Set if `agent_port` was given."""
    metrics_address: tuple[str, int]
    """Set if `metrics_port` was given."""
    _log: EventLog = staticmethod(log_event)

    def __init__(
        self,
        handler: type[Handler[Any]],
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        text_port: int | None = None,
        listen: Address | Sequence[Address] = (),
        text_listen: Address | Sequence[Address] = (),
        origins: Iterable[str] = (),
        shared: Any = None,
        limits: Limits | None = None,
        seed: int | None = None,
        tls: ssl.SSLContext | None = None,
        proxies: Iterable[str] = (),
        agent_port: int | None = None,
        metrics_port: int | None = None,
    ) -> None:
        self._methods = Methods(handler)
        protocol = handler.protocol
        wanted = {"address": _listed(listen), "text_address": _listed(text_listen)}
        is_default = not any(wanted.values())
        if is_default or port is not None:
            wanted["address"].insert(0, (host, protocol.port if port is None else port))
        if (is_default and protocol.text_framing) or text_port is not None:
            default = 0 if port == 0 else protocol.text_port
            wanted["text_address"].insert(0, (host, default if text_port is None else text_port))
        self._wanted = [
            (name, server_address(protocol, address, name != "address", to_listen=True))
            for name, addresses in wanted.items()
            for address in addresses
        ]
        _check_tls([url for _, url in self._wanted], tls)
        if tls and tls.num_tickets == DEFAULT_TICKETS and tls.protocol == ssl.PROTOCOL_TLS_SERVER:
            tls.num_tickets = 0  # a client that closes with tickets unread sends a reset, and loses its last writes
        self._wires = {name: Wire(protocol, text=name != "address") for name, _ in self._wanted}
        for name, number in {"agent_address": agent_port, "metrics_address": metrics_port}.items():
            if number is not None:
                self._wanted.append((name, Url("tcp", host, number)))
        self._limits, self._seed, self._tls = limits or Limits(), seed, tls
        self._origins = parse_origins(origins)
        self._losses: list[OSError] = []
        self._on_last_loss: Callable[[], object] = lambda: None
        self._proxies = [ip_network(proxy, strict=False) for proxy in proxies]
        self._is_hurried = False
        self.shared = self._unentered = make_shared(handler, shared)

    def run(self, *, drain: float = 0, ready: Callable[[], object] = lambda: None) -> None:
        """Serve until SIGTERM or Ctrl-C. Running games get `drain` seconds to end. A second signal ends the process."""

        async def serve() -> None:
            stopped = asyncio.Event()
            signals.notify(asyncio.get_running_loop(), first=stopped.set, second=self._hurry)
            self._on_last_loss = stopped.set
            async with self:
                ready()
                await stopped.wait()
                if drain:
                    await self.drain(drain)

        with StopSignals() as signals:
            run(serve())
        if len(self._losses) == len(self.urls):
            raise ConnectionLost(self._losses[-1].strerror)

    async def drain(self, seconds: float) -> None:
        """Take nobody new, and wait up to `seconds` for the running games and the rooms to end."""
        for (name, listener), (_, url) in zip(self._listeners, self.served, strict=True):
            if name in self._wires and url.scheme not in ("ws", "wss"):  # there, some may come back, or join a room
                await listener.close()
        (service := self._service).drain()
        log.info("draining: %d connections have up to %g seconds", len(service.connections), seconds)
        await self._until(lambda: not (service.connections or service.lingering.unsent()) or self._is_hurried, seconds)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self.served = [(name, stack.enter_context(bound(url))) for name, url in self._wanted]
            self.urls = [str(url) for name, url in self.served if name in self._wires]
            for name, url in reversed(self.served):
                setattr(self, name, (url.host, url.port) if url.scheme == "tcp" else str(url))
            self.shared = await enter_shared(self._methods.handler, self._unentered, stack)
            self._prepare()
            stack.push_async_callback(self._stop)
            for name, url in self.served:
                self._listeners.append((name, await self._listen(name, url)))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._stack.aclose()

    def __enter__(self) -> Self:
        started: Future[Callable[[], object]] = Future()

        async def serve() -> None:
            stop = asyncio.Event()
            try:
                await self.__aenter__()
            except Exception as error:
                started.set_exception(error)
                return
            started.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stop.set))
            await stop.wait()
            await self.__aexit__()

        self._thread = Thread(target=lambda: run(serve()), name="wireproto server", daemon=True)
        self._thread.start()
        self._stop_thread = started.result()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_thread()
        self._thread.join()

    def _prepare(self) -> None:
        wanted = self._limits.max_connections or 1_000_000
        descriptors = raise_descriptor_limit(wanted + SPARE_DESCRIPTORS)
        spare = min(SPARE_DESCRIPTORS, descriptors // 4)
        limits = replace(self._limits, max_connections=min(wanted, descriptors - spare))
        if limits.max_connections < self._limits.max_connections:
            log.info("the descriptor limit leaves room for %d connections", limits.max_connections)
        protocol = self._methods.handler.protocol
        self._service = Service(protocol, self.shared, limits, self._seed, asyncio.get_running_loop(), spare)
        self._service.log = self._log
        self._handshakes = Handshakes(self._service, self._proxies, spare // 8)
        self._listeners: list[tuple[str, Listener]] = []
        self._side_ports: list[SidePort] = []

    async def _listen(self, name: str, url: Url) -> Listener:
        keepalive = self._limits.keepalive
        if wire := self._wires.get(name):
            _ = wire.from_client.decoder(), wire.from_server.encode  # generate now, not for the first peer
            new_connection = partial(Connection, self._service, self._methods, wire)
            tls = self._tls if url.takes_tls else None
            layers = partial(stacked, url=url, tls=tls, wire=wire, is_client=False, origins=self._origins)
            if url.scheme in ("ws", "wss"):
                from .seat_handshake import SeatRegistry

                layers = partial(layers, registry=SeatRegistry(self._service, bool(self._proxies)))
            has_layers = tls or url.scheme == "ws"
            if has_layers or (self._proxies and url.scheme == "tcp"):
                handshake = partial(Handshake, self._handshakes, new_connection, layers if has_layers else None)
                return await listen(url, handshake, self._handshakes.make_room, keepalive)
            return await listen(url, new_connection, None, keepalive, self._lose)
        answer: Callable[[bytes], bytes | None] = self._answer_agent
        if name == "metrics_address":
            answer = import_extra(f"{__package__}.metrics", "a metrics port", "metrics").metrics_page(self._service)
        self._side_ports.append(port := SidePort(self._service.clock, answer))
        return await listen(url, port.accept, None, keepalive)

    def _lose(self, error: OSError) -> None:
        log.error("%s", error.strerror)
        self._losses.append(error)
        if len(self._losses) == len(self.urls):
            self._on_last_loss()

    def _answer_agent(self, request: bytes) -> bytes:
        """Only a weight, since a state would undo an operator's. It doubles while someone waits for any opponent."""
        service = self._service
        is_wanted = any(not connection.room for connection in service.waiting)
        return b"%d%%\n" % (0 if service.draining else 200 if is_wanted else 100)

    def _hurry(self) -> None:
        self._is_hurried = True
        if hasattr(self, "_service") and self._service.on_change:
            self._service.on_change()

    async def _stop(self) -> None:
        service = self._service
        for _, listener in self._listeners:
            await listener.close()
        self._handshakes.stop()
        for port in self._side_ports:
            port.stop()
        service.shut_down(even_if_busy=False)
        await self._until(lambda: not service.connections, HANDLER_TIMEOUT)
        service.shut_down()
        for _ in range(round(LONGEST_FLUSH / FLUSH_TIMEOUT)):
            unsent = service.lingering.unsent()
            await self._until(lambda: not (service.lingering or service.tasks), FLUSH_TIMEOUT)
            if self._is_hurried or not 0 < service.lingering.unsent() < unsent:
                break
        for _ in ("the methods", "each `left` that was waiting for one"):
            for task in list(service.tasks):
                task.cancel()
            await self._until(lambda: not service.tasks, FLUSH_TIMEOUT)
        service.stop()
        await self._until(lambda: not service.lingering, FLUSH_TIMEOUT)
        for _, listener in self._listeners:
            if isinstance(listener, LossyTransport):
                await listener.wait_closed(FLUSH_TIMEOUT)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()
        self._service.on_change = changed.set
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as timeout:
                while not condition():
                    if self._is_hurried:
                        timeout.reschedule(min(timeout.when() or 0, loop.time() + HURRIED_TIMEOUT))
                    await changed.wait()
                    changed.clear()


def _listed(addresses: Any) -> list[Address]:
    is_one = isinstance(addresses, str | socket.socket) or (len(addresses) == 2 and isinstance(addresses[1], int))
    return [addresses] if is_one else list(addresses)


def _check_tls(urls: list[Url], tls: ssl.SSLContext | None) -> None:
    if tls is None and any(url.scheme == "wss" for url in urls):
        raise ValueError("wss:// needs a TLS certificate")
    if tls and not any(url.takes_tls for url in urls):
        raise ValueError(f"{urls[0].scheme}:// has no TLS" + ": use wss://" * (urls[0].scheme == "ws"))
