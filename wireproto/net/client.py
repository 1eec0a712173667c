"""`Client`: the blocking client."""

import socket
import ssl
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Self

from ..errors import ConnectionClosed
from ..schema.protocol import ClientMessage, Protocol, ServerMessage
from ..session.client import ClientSession
from .address import CONNECT_TIMEOUT, PARTING_TIMEOUT, Address, client_tls, server_address

READ_SIZE = 64 << 10
SLICE = 0.25  # the socket's own timeout; changing that for each call would cost system calls


class Client(ClientSession[ClientMessage, ServerMessage]):
    """A connection to a server. Iterating over it receives until the server closes.

    `timeout` is the default for `receive`, and the limit for `send`; None waits for ever.
    `tls=True` verifies the server as a browser would; for anything else, give an `ssl.SSLContext`.
    """

    def __init__(
        self,
        protocol: type[Protocol[ClientMessage, ServerMessage]],
        address: Address = "127.0.0.1",
        *,
        text: bool = False,
        timeout: float | None = None,
        tls: ssl.SSLContext | bool = False,
    ) -> None:
        super().__init__(protocol, text)
        self.timeout = timeout
        self._socket = open_socket(server_address(protocol, address, text), tls, timeout or CONNECT_TIMEOUT)
        self._socket.settimeout(SLICE)

    def send(self, *messages: ClientMessage) -> None:
        """Send messages, in one write."""
        if not (data := self._outgoing(messages)):
            return
        try:
            try:
                sent = self._socket.send(data)
            except TimeoutError:
                sent = 0
            if sent < len(data):
                self._send_rest(memoryview(data)[sent:])
            if self._done_sending:
                self._half_close()
        except TimeoutError:
            self._abandon()  # part of a frame may have gone out
            raise
        except OSError:
            while not self._ended and self._read(0):  # the server's ending may be waiting
                pass
            self._too_late()

    def receive(self, timeout: float | None = None) -> ServerMessage:
        """The next message. After `TimeoutError` or `DecodeError`, nothing is lost: just call it again."""
        if not self._inbox:
            self._wait(self.timeout if timeout is None else timeout)
        return self._take()

    def request(self, message: ClientMessage, timeout: float | None = None) -> ServerMessage:
        """Send a message and receive the next one."""
        self.send(message)
        return self.receive(timeout)

    def close(self) -> None:
        """Say the protocol's goodbye, if it has one, and close once the server has read everything."""
        with suppress(OSError):
            if farewell := self._farewell():
                self.send(*farewell)
            if not self._is_over:
                self._half_close()
                deadline = monotonic() + PARTING_TIMEOUT
                while not self._ended and monotonic() < deadline:
                    self._read(SLICE)
                    self._inbox.clear()
        self._abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ServerMessage:
        try:
            return self.receive()
        except ConnectionClosed:
            raise StopIteration from None

    def _wait(self, timeout: float | None) -> None:
        now = heard = monotonic()
        deadline = inf if timeout is None else now + timeout
        while not self._ended:
            quiet_at = heard + (self._decoder.patience or inf) if self._decoder.missing else inf
            arrived = self._read(min(deadline, quiet_at) - now)
            if self._inbox:
                return
            now = monotonic()
            if arrived:
                heard = now
            elif now >= quiet_at:
                self._inbox += self._decoder.flush()
                heard = now
            if self._inbox:
                return
            if now >= deadline and not self._ended:
                raise TimeoutError(f"no message came in {timeout:g} seconds")
        raise ConnectionClosed("the connection has ended")

    def _read(self, seconds: float) -> bool:
        """Wait for one read, for `seconds` or a slice of them. Say whether anything came."""
        try:
            if seconds < SLICE:
                self._socket.settimeout(max(seconds, 1e-6))
            data = self._socket.recv(READ_SIZE)
        except TimeoutError:
            return False
        except (ConnectionError, ssl.SSLEOFError):
            data = b""
        finally:
            if seconds < SLICE:
                self._socket.settimeout(SLICE)
        self._incoming(data)
        return True

    def _send_rest(self, rest: memoryview) -> None:
        deadline = monotonic() + (self.timeout or inf)
        while rest:
            # The server may have stopped reading until we read its replies.
            while not self._ended and monotonic() < deadline and self._read(0):
                pass
            with suppress(TimeoutError):
                rest = rest[self._socket.send(rest) :]
            if rest and monotonic() > deadline:
                raise TimeoutError(f"the server did not take the message in {self.timeout} seconds")

    def _half_close(self) -> None:
        socket.socket.shutdown(self._socket, socket.SHUT_WR)  # an SSLSocket's own would stop decrypting

    def _abandon(self) -> None:
        self._ended = True
        self._socket.close()


def open_socket(address: tuple[str, int], tls: ssl.SSLContext | bool, timeout: float) -> socket.socket:
    connection = socket.create_connection(address, timeout)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    context = client_tls(tls)
    return context.wrap_socket(connection, server_hostname=address[0]) if context else connection
