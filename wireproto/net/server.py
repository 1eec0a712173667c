"""`Server`: a handler class, on sockets."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import partial
from ipaddress import ip_network
from threading import Thread
from typing import Any, Self

from msgspec.structs import replace

from ..protocol.wire import Wire
from ..session.connection import Connection
from ..session.handler import Handler
from ..session.limits import Limits
from ..session.log import EventLog, log, log_event
from ..session.methods import Methods
from ..session.service import Service
from ..session.shared import enter_shared, make_shared
from .acceptor import Acceptor
from .handshakes import Handshake, Handshakes
from .side_ports import SidePort
from .signals import StopSignals
from .sockets import listen, raise_descriptor_limit, run, tune

HANDLER_TIMEOUT = 5.0  # for running async methods to answer, at shutdown
FLUSH_TIMEOUT = 2.0  # for the last messages to go out at shutdown
LONGEST_FLUSH = 30.0  # likewise, while peers go on reading
HURRIED_TIMEOUT = 0.3  # for each of those, after a second signal
SPARE_DESCRIPTORS = 1024  # for ended connections, handshakes and the handlers' own files


class Server:
    """Serves a handler's protocol: with `run()`, with `async with`, or in a thread of its own with `with`.

    Ports default to the protocol's, and 0 picks a free one. `shared` is the object that handlers share, or a
    callable that makes it; a context manager is entered while the server runs, and what it yields is shared.
    `proxies` are the addresses or
    networks whose connections begin with a PROXY header, `agent_port` answers HAProxy's checks, and
    `metrics_port` serves Prometheus.
    """

    address: tuple[str, int]
    """Where it listens, once it has started. The others are set only if they are served."""
    text_address: tuple[str, int]
    agent_address: tuple[str, int]
    metrics_address: tuple[str, int]
    _log: EventLog = staticmethod(log_event)

    def __init__(
        self,
        handler: type[Handler[Any]],
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        text_port: int | None = None,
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
        self._ports = {"address": protocol.port if port is None else port}
        if protocol.text_framing or text_port is not None:
            default = 0 if port == 0 else protocol.text_port
            self._ports["text_address"] = default if text_port is None else text_port
        self._wires = {name: Wire(protocol, text=name != "address") for name in self._ports}
        for name, number in {"agent_address": agent_port, "metrics_address": metrics_port}.items():
            if number is not None:
                self._ports[name] = number
        self._host, self._limits, self._seed, self._tls = host, limits or Limits(), seed, tls
        self._proxies = [ip_network(proxy, strict=False) for proxy in proxies]
        self._is_hurried = False
        self.shared = self._unentered = make_shared(handler, shared)

    def run(self, *, drain: float = 0, ready: Callable[[], object] = lambda: None) -> None:
        """Serve until SIGTERM or Ctrl-C. Running games get `drain` seconds to end. A second signal ends the process."""

        async def serve() -> None:
            stopped = asyncio.Event()
            signals.notify(asyncio.get_running_loop(), first=stopped.set, second=self._hurry)
            async with self:
                ready()
                await stopped.wait()
                if drain:
                    await self.drain(drain)

        with StopSignals() as signals:
            run(serve())

    async def drain(self, seconds: float) -> None:
        """Stop accepting, and wait up to `seconds` for the running games to end."""
        for name in self._wires:
            await self._acceptors[name].close()
        self._service.drain()
        log.info("draining: %d connections have up to %g seconds", len(self._service.connections), seconds)
        await self._until(lambda: not self._service.connections or self._is_hurried, seconds)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            listeners = {name: stack.enter_context(listen(self._host, port)) for name, port in self._ports.items()}
            self.shared = await enter_shared(self._methods.handler, self._unentered, stack)
            self._prepare()
            stack.push_async_callback(self._stop)
            for name, listener in listeners.items():
                setattr(self, name, listener.getsockname()[:2])
                tune(listener, self._limits.keepalive)
                self._acceptors[name] = self._acceptor(name, listener)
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
        self._handshakes = Handshakes(self._service, self._tls, self._proxies, spare // 8)
        self._acceptors: dict[str, Acceptor] = {}
        self._side_ports: list[SidePort] = []

    def _acceptor(self, name: str, listener: socket.socket) -> Acceptor:
        if wire := self._wires.get(name):
            _ = wire.from_client.decoder(), wire.from_server.encode  # generate now, not for the first peer
            new_connection = partial(Connection, self._service, self._methods, wire)
            if self._tls or self._proxies:
                return Acceptor(
                    listener, partial(Handshake, self._handshakes, new_connection), self._handshakes.make_room
                )
            return Acceptor(listener, new_connection)
        answer: Callable[[bytes], bytes | None] = self._answer_agent
        if name == "metrics_address":
            from .metrics import metrics_page  # an extra

            answer = metrics_page(self._service)
        self._side_ports.append(port := SidePort(self._service.clock, answer))
        return Acceptor(listener, port.visit)

    def _answer_agent(self, request: bytes) -> bytes:
        """A doubled weight tells HAProxy that someone here is waiting for an opponent."""
        service = self._service
        return b"drain 100%\n" if service.draining else b"ready %d%%\n" % (200 if service.waiting else 100)

    def _hurry(self) -> None:
        self._is_hurried = True
        if hasattr(self, "_service") and self._service.on_change:
            self._service.on_change()

    async def _stop(self) -> None:
        service = self._service
        for acceptor in self._acceptors.values():
            await acceptor.close()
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
