"""UDP, on a loop or polled."""

import asyncio
import errno
import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..session.link import DATAGRAMS, Receiver
from ..session.log import log_event
from .lossy import Port, at_once
from .readiness import READABLE, WRITABLE, Poll

RECEIVE_BUFFER = 4 << 20  # the system may allow less
READ_SIZE = 1 << 16


class _UdpPort(Port):
    """A client's socket is connected, and its one peer is None."""

    traits = DATAGRAMS

    def __init__(self, opened: socket.socket, new_receiver: Callable[[], Receiver] | None, soon: Any) -> None:
        super().__init__(new_receiver, soon)
        self._socket, self._is_client, self._has_heard, self._has_complained = opened, not new_receiver, False, False
        opened.setblocking(False)
        with suppress(OSError):
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)

    def address_of(self, peer: Any) -> tuple[str, int]:
        name = self._socket.getpeername() if self._is_client else peer
        return name[:2] if isinstance(name, tuple) else (os.fsdecode(name or "unix"), 0)

    def datagram_received(self, data: bytes, peer: Any) -> None:
        self._has_heard = True
        self.arrived(data, None if self._is_client else peer)

    def error_received(self, error: Exception) -> None:
        """A server that was heard before may only be restarting, which is a loss like any other."""
        is_refusal = isinstance(error, ConnectionError) or getattr(error, "errno", 0) == errno.EHOSTUNREACH
        if self._is_client and not (is_refusal and self._has_heard):
            self.fail(error)
        elif not (is_refusal or self._has_complained):
            self._has_complained = True
            log_event(logging.WARNING, self.address_of(self._socket.getsockname()), f"could not send: {error}")


class UdpPort(_UdpPort, asyncio.DatagramProtocol):
    @classmethod
    async def open(cls, opened: socket.socket, new_receiver: Callable[[], Receiver] | None = None) -> "UdpPort":
        loop = asyncio.get_running_loop()
        return (await loop.create_datagram_endpoint(lambda: cls(opened, new_receiver, loop.call_soon), sock=opened))[1]

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self.fail(error)
        self.has_shut.set()

    def pause_writing(self) -> None:
        self.congest(True)

    def resume_writing(self) -> None:
        self.congest(False)

    def send(self, data: bytes, peer: Any) -> None:
        if not self._transport.is_closing():
            self._transport.sendto(data, peer)

    def unsent(self) -> int:
        return int(self._transport.get_write_buffer_size())

    def shut(self, at_once: bool) -> None:
        self._transport.abort() if at_once else self._transport.close()


class PolledUdp(_UdpPort):
    def __init__(self, opened: socket.socket, receiver: Receiver) -> None:
        super().__init__(opened, None, at_once)
        self.fileno, self._poll, self._is_paused = opened.fileno, Poll(), False
        self._poll.register(opened, READABLE)
        self.attach(None, receiver)

    def poll(self, seconds: float) -> None:
        if self.links and self._poll.poll(seconds * 1000):
            self._read()

    def catch_up(self) -> None:
        while self.links and not self._is_paused and self._poll.poll(0):
            self._read()

    def set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused

    def send(self, data: bytes, peer: Any) -> None:
        try:
            self._socket.send(data)
        except BlockingIOError:  # for as long as the network takes to send a datagram or two
            (room := Poll()).register(self._socket, WRITABLE)
            if room.poll(1000):
                self.send(data, peer)
        except OSError as error:  # it is about an earlier datagram, and this one has not gone
            self.error_received(error)
            if self.links and isinstance(error, ConnectionError):
                self.send(data, peer)

    def unsent(self) -> int:
        return 0

    def shut(self, at_once: bool) -> None:
        self._socket.close()

    def _read(self) -> None:
        try:
            data = self._socket.recv(READ_SIZE)
        except BlockingIOError:
            return
        except OSError as error:
            self.error_received(error)
        else:
            self.datagram_received(data, None)
