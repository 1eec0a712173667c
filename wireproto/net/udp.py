"""UDP, on a loop or polled."""

import asyncio
import errno
import logging
import os
import socket
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..session.link import DATAGRAMS, Receiver
from ..session.log import log_event
from .lossy import LossyTransport, at_once
from .readiness import READABLE, WRITABLE, Poll

RECEIVE_BUFFER = 4 << 20  # the system may allow less
READ_SIZE = 1 << 16
IP_PKTINFO = 8  # Linux's; Python names it only from 3.12


class _UdpTransport(LossyTransport):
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


class UdpTransport(_UdpTransport, asyncio.DatagramProtocol):
    @classmethod
    async def open(cls, opened: socket.socket, new_receiver: Callable[[], Receiver] | None = None) -> "UdpTransport":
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


class WildcardUdpTransport(_UdpTransport):
    """On every address of this machine. A peer takes a reply only from the address that it wrote to.

    asyncio's datagram transport neither reports that address nor sends from it. Here a peer is its own address,
    and the control message that names ours.
    """

    def __init__(self, opened: socket.socket, new_receiver: Callable[[], Receiver]) -> None:
        self._loop = asyncio.get_running_loop()
        super().__init__(opened, new_receiver, self._loop.call_soon)
        self._unsent, self._size, self._is_closing = deque[tuple[bytes, Any]](), 0, False
        opened.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
        if opened.family == socket.AF_INET6:
            opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        self._loop.add_reader(opened.fileno(), self._read)

    @staticmethod
    def suits(opened: socket.socket) -> bool:
        return sys.platform == "linux" and opened.getsockname()[:1] in (("0.0.0.0",), ("::",))

    def address_of(self, peer: Any) -> tuple[str, int]:
        return super().address_of(peer[0] if isinstance(peer[0], tuple) else peer)

    def send(self, data: bytes, peer: Any) -> None:
        self._unsent.append((data, peer))
        self._size += len(data)
        if not self.is_congested:
            self._send_more()

    def unsent(self) -> int:
        return self._size

    def shut(self, at_once: bool) -> None:
        self._is_closing = True
        if (at_once or not self._unsent) and not self.has_shut.is_set():
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
            self.has_shut.set()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            data, controls, _, address = self._socket.recvmsg(READ_SIZE, 128)
            self.datagram_received(data, (address, _source(*min(controls))))

    def _send_more(self) -> None:
        while self._unsent:
            data, (address, source) = self._unsent[0]
            try:
                self._socket.sendmsg([data], [source], 0, address)
            except BlockingIOError:
                break
            except OSError as error:
                self.error_received(error)
            self._size -= len(self._unsent.popleft()[0])
        if self._unsent and not self.is_congested:
            self._loop.add_writer(self._socket.fileno(), self._send_more)
            self.congest(True)
        elif self.is_congested and not self._unsent:
            self._loop.remove_writer(self._socket.fileno())
            self.shut(at_once=False) if self._is_closing else self.congest(False)


def _source(level: int, kind: int, info: bytes) -> tuple[int, int, bytes]:
    """From a datagram's `in_pktinfo` or `in6_pktinfo`, the one for its reply."""
    if level == socket.IPPROTO_IP:
        return level, kind, bytes(4) + info[4:8] + bytes(4)
    return level, kind, bytes(16) + info[16:] if info[0] == 0xFF else info  # no reply comes from a multicast address


class PolledUdp(_UdpTransport):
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
