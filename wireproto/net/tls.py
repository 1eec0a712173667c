"""TLS over another link. Unlike asyncio's, it lets each side finish sending while it goes on reading."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ..session.link import STREAM, Link, Receiver
from .layer import Layer

CHUNK = 64 << 10  # OpenSSL's buffers keep their largest size
HEADER, MAX_RECORD, RECORD_TYPES = 5, 16 << 10, range(20, 25)


class TlsLink(Layer):
    """A receiver to the link below it, and a link to `receiver`, which hears nothing unless the handshake works."""

    name = "TLS"
    traits = STREAM

    def __init__(
        self,
        context: ssl.SSLContext,
        receiver: Receiver,
        on_handshake: Callable[[Exception | None], object],
        server_name: str | None = None,
    ) -> None:
        """With `server_name`, this is the client's side."""
        self._receiver, self._on_handshake = receiver, on_handshake
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._reads, self._partial = True, b""

    # What the link below reports

    def opened(self, link: Link) -> None:
        self._below, self.address = link, link.address
        if not self._tls.server_side:
            self._handshake()

    def received(self, data: bytes) -> None:
        plain: list[bytes] = []
        was_reading = self._reads
        for record in self._whole_records(data):
            self._incoming.write(record)
            if self._is_handshaking:
                self._handshake()
            if self._is_up:
                self._decrypt(plain)
        self._flush()
        if data := b"".join(plain):
            self._receiver.received(data)
        if self._is_up and was_reading and not self._reads:
            if self._error:
                self._below.close()
            else:
                self._receiver.input_ended(True)

    def input_ended(self, cleanly: bool) -> None:
        if not self._is_up:
            self._below.close()
        elif self._reads:
            self._reads = False
            if self._partial:
                self._error, self._writes = ssl.SSLEOFError(ssl.SSL_ERROR_EOF, "TLS was cut inside a record"), False
                self._below.close()
            else:
                self._receiver.input_ended(False)  # many programs skip close_notify, but so does an attacker

    # The link

    @property
    def certificate(self) -> dict[str, Any] | None:
        return self._tls.getpeercert() or None

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            if self._writes:
                self._tls.write(memoryview(data)[start : start + CHUNK])
                self._flush()

    def has_input(self) -> bool:
        return bool(self._partial) or self._below.has_input()

    def write_eof(self) -> None:
        self._notify()
        self._below.write_eof()

    def linger(self) -> None:
        self._notify()
        self._below.linger()

    def close(self) -> None:
        self._notify()
        self._below.close()

    def _handshake(self) -> None:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            self._flush()
            return
        except ssl.SSLError as error:
            self._is_handshaking = self._reads = False
            self._flush()  # the alert
            self._below.close()
            self._on_handshake(error)
            return
        self._is_handshaking, self._is_up = False, True
        self._flush()
        self._on_handshake(None)
        self._receiver.opened(self)

    def _whole_records(self, data: bytes) -> Iterator[bytes]:
        """OpenSSL gets one at a time, since it cannot be asked whether a stream was cut inside one."""
        data, start = self._partial + data, 0
        while self._reads and start + HEADER <= len(data):
            stop = start + HEADER + int.from_bytes(data[start + 3 : start + HEADER])
            if data[start] not in RECORD_TYPES:
                stop = len(data)  # not TLS, as OpenSSL will say
            elif stop > len(data):
                break
            yield data[start:stop]
            start = stop
        self._partial = data[start:] if self._reads else b""

    def _decrypt(self, plain: list[bytes]) -> None:
        try:
            if self._incoming.pending:
                plain.append(data := self._tls.read(MAX_RECORD))
                self._reads = bool(data)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self._reads = False
        except ssl.SSLError as error:
            self._error, self._reads, self._writes = error, False, False

    def _notify(self) -> None:
        if self._writes:
            self._writes = False
            with suppress(ssl.SSLError):  # it would like to wait for the peer's close_notify as well
                self._tls.unwrap()
            self._flush()

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._below.write(self._outgoing.read())
