"""What is being fuzzed: a server on a socket, perhaps one that we start, or handlers in memory."""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from ..errors import WireError, printable
from ..net.address import Url
from ..net.collector import Collector
from ..protocol.wire import Wire
from ..session.handler import Handler
from ..session.link import STREAM
from ..session.log import log
from ..testing.memory import MemoryServer, traits_for
from .violations import Kind, Violation, died

START_TIMEOUT = 30.0
SERIAL_START = 1.0  # nothing shows when the other end of a serial line is ready
OUTPUT_LINES = 15


class CannotFuzz(WireError):
    """The target cannot be reached or started."""


class Link(Protocol):
    def send(self, data: bytes) -> None: ...
    def half_close(self) -> None: ...
    def reset(self) -> None: ...


class Target:
    can_restart = False
    traits = STREAM

    def start(self) -> None:
        """Start afresh, if this target can."""

    def stop(self) -> None:
        pass

    def connect(self, timeout: float) -> Link:
        """Raises `OSError` if the server does not accept."""
        raise NotImplementedError

    def poll(self, links: Collection[Any], timeout: float) -> list[tuple[Link, bytes]]:
        """What has arrived, waiting up to `timeout` for anything to. Empty bytes are the end of a stream."""
        raise NotImplementedError

    def now(self) -> float:
        return time.monotonic()

    def failure(self) -> Violation | None:
        """How the server has crashed, if that can be seen from here."""
        return None

    def output(self) -> str:
        return ""


class RemoteTarget(Target):
    """`start` raises `OSError` unless it is listening."""

    url: Url


class _Socket(socket.socket):
    patience = 1.0

    def send(self, data: Any, flags: int = 0) -> Any:
        while data:
            try:
                data = data[super().send(data) :]
            except BlockingIOError:
                if not select.select([], [self], [], self.patience)[1]:
                    return
            except OSError:  # a close or a hang shows in what comes back, or does not
                return

    def half_close(self) -> None:
        with suppress(OSError):
            self.shutdown(socket.SHUT_WR)

    def reset(self) -> None:
        with suppress(OSError):
            self.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class SocketTarget(RemoteTarget):
    def __init__(self, url: Url) -> None:
        self.url = url
        self._endpoint: tuple[socket.AddressFamily, Any] | None = None

    def start(self) -> None:
        with socket.create_connection((self.url.host, self.url.port), START_TIMEOUT) as probe:
            self._endpoint = probe.family, probe.getpeername()
            with suppress(OSError):  # if that took a seat, see it freed before the first case
                probe.shutdown(socket.SHUT_WR)
                probe.settimeout(0.1)
                any(not probe.recv(65536) for _ in range(16))

    def connect(self, timeout: float) -> Link:
        assert self._endpoint is not None
        link = _Socket(self._endpoint[0])
        try:
            link.settimeout(timeout)
            link.connect(self._endpoint[1])
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.setblocking(False)
        except OSError:
            link.close()
            raise
        return link

    def poll(self, links: Collection[Any], timeout: float) -> list[tuple[Link, bytes]]:
        if not links:
            time.sleep(timeout)
            return []
        ready = select.select(links, [], [], min(timeout, 0.001))[0]
        if not ready and timeout > 0.001:
            if sys.platform == "linux":
                for link in links:  # a server that writes in pieces may be waiting for our delayed ACK
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            ready = select.select(links, [], [], timeout - 0.001)[0]
        arrived: list[tuple[Link, bytes]] = []
        for link in ready:
            try:
                arrived.append((link, link.recv(65536)))
            except OSError:
                arrived.append((link, b""))
        return arrived


class ProcessTarget(RemoteTarget):
    """A server that a shell command starts."""

    can_restart = True

    def __init__(self, server: RemoteTarget, command: str) -> None:
        self._server, self.url, self.traits, self.command = server, server.url, server.traits, command
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.stop()
        place = self.url.name
        if self._is_listening() and not self.traits.is_permanent:
            raise CannotFuzz(f"something already listens on {place}: stop it, or leave out --run")
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by stop
        self._process = subprocess.Popen(
            self.command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that all it starts can be stopped, and Ctrl-C reaches only us
        )
        deadline = self.now() + START_TIMEOUT
        while not self._is_listening():
            if (failure := self.failure()) or self.now() > deadline:
                why, last_line = failure.detail if failure else "it timed out", self.output().rpartition("\n")[2]
                raise CannotFuzz(f"the command did not listen on {place}: {why}. {last_line}")
            time.sleep(0.002)
        time.sleep(SERIAL_START * self.traits.is_permanent)

    def connect(self, timeout: float) -> Link:
        return self._server.connect(timeout)

    def poll(self, links: Collection[Any], timeout: float) -> list[tuple[Link, bytes]]:
        return self._server.poll(links, timeout)

    def stop(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                if sys.platform == "win32":
                    subprocess.run(["taskkill", "/T", "/F", "/PID", str(self._process.pid)], capture_output=True)
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._output.close()
            self._process, deadline = None, self.now() + 2 * (not self.traits.is_permanent)
            while self._is_listening() and self.now() < deadline:  # the shell's children die a moment after it
                time.sleep(0.002)

    def failure(self) -> Violation | None:
        status = self._process.poll() if self._process else None
        return None if status is None else died(f"it exited with status {status}")

    def output(self) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 4096))
        lines = self._output.read().decode(errors="replace").splitlines()
        return "\n".join(map(printable, lines[-OUTPUT_LINES:]))

    def _is_listening(self) -> bool:
        try:
            self._server.start()
        except OSError:
            return False
        return True


class _MemoryLink(Collector):
    def __init__(self, server: MemoryServer[Any, Any], wire: Wire[Any, Any]) -> None:
        super().__init__()
        self._advance, self._pipe = server.advance, server.open_pipe(wire, self)

    def send(self, data: bytes) -> None:
        self._pipe.write(data)
        self._advance(0)

    def half_close(self) -> None:
        self._pipe.write_eof()
        self._advance(0)

    def reset(self) -> None:
        self._pipe.reset()
        self._advance(0)


class MemoryTarget(Target):
    can_restart = True

    def __init__(self, handler: type[Handler[Any]], text: bool, shared: Any = None) -> None:
        self._handler, self._wire, self._shared = handler, Wire(handler.protocol, text=text), shared
        self._running, self.traits = ExitStack(), traits_for(self._wire)

    def start(self) -> None:
        self.stop()
        self._running.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True  # a crash becomes a finding, not a thousand log lines
        self._server = self._running.enter_context(MemoryServer(self._handler, shared=self._shared))

    def stop(self) -> None:
        self._running.close()

    def connect(self, timeout: float) -> Link:
        return _MemoryLink(self._server, self._wire)

    def poll(self, links: Collection[_MemoryLink], timeout: float) -> list[tuple[Link, bytes]]:
        if timeout:
            self._server.clock.advance(timeout, until=lambda: any(link.unread for link in links))
        return [(link, data) for link in links for data in link.take()]

    def now(self) -> float:
        return self._server.clock.now

    def failure(self) -> Violation | None:
        if (crash := self._server.service.last_crash) is None:
            return None
        what, _, where = crash.removesuffix("]").rpartition(" [")
        return Violation(Kind.CRASHED, f"no exception in {where}", what)
