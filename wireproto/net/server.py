"""`Server`: a handler class, on sockets."""

import asyncio
import signal
import socket
import ssl
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, suppress
from functools import partial
from ipaddress import ip_network
from threading import Thread
from typing import Any, Self

from msgspec.structs import replace

from ..codec.wire import Wire
from ..session.handler import Handler
from ..session.limits import Limits
from ..session.service import Service, log, shared_for, states_of
from .acceptor import Doorway, accept_forever
from .sockets import listen, raise_descriptor_limit, run, tune

HANDLER_TIMEOUT = 5.0  # for running async methods to answer, at shutdown
FLUSH_TIMEOUT = 2.0  # for the last messages to go out at shutdown
SPARE_DESCRIPTORS = 1024  # for ended connections, handshakes and the handlers' own files


class Server:
    """Serves a handler's protocol: with `run()`, with `async with`, or in a thread of its own with `with`.

    Ports default to the protocol's, and 0 picks a free one. `shared` replaces the object that handlers share;
    if that is a context manager, it is entered for as long as the server runs. `proxies` are the addresses or
    networks whose connections begin with a PROXY header, `agent_port` answers HAProxy's checks, and
    `metrics_port` serves Prometheus.
    """

    address: tuple[str, int]
    """Where it listens, once it has started. The others are set only if they are served."""
    text_address: tuple[str, int]
    agent_address: tuple[str, int]
    metrics_address: tuple[str, int]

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
        states_of(handler)  # so that a mistake in the handler shows here
        protocol = handler.protocol
        self._ports = {"address": protocol.port if port is None else port}
        if protocol.text_framing or text_port is not None:
            default = 0 if port == 0 else protocol.text_port
            self._ports["text_address"] = default if text_port is None else text_port
        self._wires = {name: Wire(protocol, text=name != "address") for name in self._ports}
        if agent_port is not None:
            self._ports["agent_address"] = agent_port
        self._metrics_port = metrics_port
        self._handler, self._host, self._limits, self._seed, self._tls = (
            handler,
            host,
            limits or Limits(),
            seed,
            tls,
        )
        self._proxies = [ip_network(proxy, strict=False) for proxy in proxies]
        self.shared = shared_for(handler, shared)

    def run(self, *, drain: float = 0, ready: Callable[[], object] = lambda: None) -> None:
        """Serve until SIGTERM or Ctrl-C. Running games get `drain` seconds to end, or until a second signal."""

        async def serve() -> None:
            signals: asyncio.Queue[None] = asyncio.Queue()
            loop = asyncio.get_running_loop()
            for number in (signal.SIGINT, signal.SIGTERM):
                if sys.platform == "win32":
                    signal.signal(number, lambda *_: loop.call_soon_threadsafe(signals.put_nowait, None))
                else:
                    loop.add_signal_handler(number, signals.put_nowait, None)
            async with self:
                ready()
                await signals.get()
                if drain:
                    waits = [loop.create_task(self.drain(drain)), loop.create_task(signals.get())]
                    for waiting in (await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED))[1]:
                        waiting.cancel()

        run(serve())

    async def drain(self, seconds: float) -> None:
        """Stop accepting, and wait up to `seconds` for the running games to end."""
        await _cancel(self._accepting)
        self._service.drain()
        log.info("draining: %d connections have up to %g seconds", len(self._service.connections), seconds)
        await self._until(lambda: not self._service.connections, seconds)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            listeners = {name: stack.enter_context(listen(self._host, port)) for name, port in self._ports.items()}
            if isinstance(self.shared, AbstractAsyncContextManager):
                await stack.enter_async_context(self.shared)
            elif isinstance(self.shared, AbstractContextManager):
                stack.enter_context(self.shared)
            self._start(listeners)
            stack.push_async_callback(self._stop)
            if self._metrics_port is not None:
                from .metrics import serve_metrics  # an extra

                self.metrics_address = stack.enter_context(serve_metrics(self._service, self._host, self._metrics_port))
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

    def _start(self, listeners: dict[str, socket.socket]) -> None:
        loop, wanted = asyncio.get_running_loop(), self._limits.max_connections or 1_000_000
        descriptors = raise_descriptor_limit(wanted + SPARE_DESCRIPTORS)
        spare = min(SPARE_DESCRIPTORS, descriptors // 4)
        limits = replace(self._limits, max_connections=min(wanted, descriptors - spare))
        if limits.max_connections < self._limits.max_connections:
            log.info("the descriptor limit leaves room for %d connections", limits.max_connections)
        self._service = Service(self._handler, self.shared, limits, self._seed, loop)
        self._service.max_lingering = spare // 2
        self._doorway = Doorway(self._service, self._tls, self._proxies)
        self._accepting: list[asyncio.Task[None]] = []
        self._answering: list[asyncio.Task[None]] = []
        for name, listener in listeners.items():
            setattr(self, name, listener.getsockname()[:2])
            tune(listener, limits.keepalive)
            if wire := self._wires.get(name):
                _ = (
                    wire.from_client.decoder(),
                    wire.from_server.encode,
                )  # generate now, not for the first peer
                self._accepting.append(loop.create_task(accept_forever(listener, partial(self._doorway.welcome, wire))))
            else:
                self._answering.append(loop.create_task(accept_forever(listener, self._answer_agent)))

    def _answer_agent(self, connection: socket.socket, address: Any) -> None:
        """A doubled weight tells HAProxy that someone here is waiting for an opponent."""
        service = self._service
        with connection, suppress(OSError):
            connection.send(
                b"drain 100%\n" if service.draining else b"ready %d%%\n" % (200 if service.waiting else 100)
            )

    async def _stop(self) -> None:
        service = self._service
        await _cancel([*self._accepting, *self._answering])
        await _cancel(self._doorway.handshakes)
        service.shut_down(even_if_busy=False)
        await self._until(lambda: not service.connections, HANDLER_TIMEOUT)
        service.shut_down()
        await self._until(lambda: not (service.lingering or service.tasks), FLUSH_TIMEOUT)
        await _cancel(service.tasks)
        for connection in list(service.lingering):
            connection.transport.abort()
        await self._until(lambda: not service.lingering, FLUSH_TIMEOUT)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        changed = asyncio.Event()
        self._service.on_connection_end = changed.set
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await changed.wait()
                    changed.clear()


async def _cancel(tasks: Iterable[Any]) -> None:
    if cancelled := [task for task in list(tasks) if task.cancel()]:
        await asyncio.wait(cancelled)
