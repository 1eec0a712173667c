"""A link over an asyncio transport."""

import asyncio
from typing import Any

from ..session.link import STREAM, Receiver
from . import kernel


class TransportLink(asyncio.Protocol):
    __slots__ = (
        "_error", "_has_eof", "_is_open", "_is_unwanted", "_receiver", "_writes", "address", "data_received",
        "transport",
    )  # fmt: skip
    certificate = None
    traits = STREAM
    transport: asyncio.Transport

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self.data_received = receiver.received  # type: ignore[assignment]
        self._is_open = self._writes = True
        self._has_eof = self._is_unwanted = False
        self._error: Exception | None = None

    @property
    def _socket(self) -> Any:
        return self.transport.get_extra_info("socket")

    # What asyncio calls

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        name = transport.get_extra_info("peername")
        self.address: tuple[str, int] = name[:2] if type(name) is tuple else kernel.local_address(self._socket)
        self._receiver.opened(self)

    def eof_received(self) -> bool:
        if not self._is_unwanted and (error := kernel.pending_error(self._socket)):
            self._error = error
            self.transport.abort()
        else:
            self._has_eof = True
            self._receiver.input_ended(bool(self.address[1]) or kernel.is_half_closed(self._socket))
        return True

    def connection_lost(self, error: Exception | None) -> None:
        error, self._writes = error or self._error, False
        if error and not (self._has_eof or self._is_unwanted):
            kernel.salvage(self._socket, error, self._receiver)
        self._is_open = False
        self._receiver.closed(error)

    def pause_writing(self) -> None:
        self._receiver.congested(True)

    def resume_writing(self) -> None:
        self._receiver.congested(False)

    # The link

    def write(self, data: bytes) -> None:
        if self._writes and not self.transport.is_closing():
            self.transport.write(data)
        elif self._writes:  # it has broken: have the writer wait for that news
            self._receiver.congested(True)

    def unsent(self) -> int:
        return self.transport.get_write_buffer_size() if self._is_open else 0

    def undelivered(self) -> int:
        return self.unsent() + kernel.unacknowledged(self._socket) if self._is_open else 0

    def pause_reading(self) -> None:
        if not self._has_eof:
            self.transport.pause_reading()

    def resume_reading(self) -> None:
        if not self._has_eof:
            self.transport.resume_reading()

    def has_input(self) -> bool:
        return self._is_open and kernel.unread(self._socket) > 0

    def has_hung_up(self) -> bool:
        return not self._is_open or kernel.has_hung_up(self._socket)

    def write_eof(self) -> None:
        if self._writes and not self.transport.is_closing():
            self._writes = False
            try:
                self.transport.write_eof()
            except OSError as error:
                self._error = error
                self.transport.abort()

    def linger(self) -> None:
        self._is_unwanted = True
        self.write_eof()
        self.resume_reading()

    def close(self) -> None:
        self._writes = False
        self.transport.close()

    def reset(self) -> None:
        if self._is_open:
            self._writes = False
            kernel.reset_on_close(self._socket)
            self.transport.abort()
