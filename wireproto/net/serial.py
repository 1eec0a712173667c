"""Serial ports, on a loop or polled."""

import asyncio
import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import sleep
from typing import Any

from ..lazy import import_extra
from ..session.link import SERIAL, Receiver
from .address import Url
from .lossy import LossyTransport, at_once

WRITE_SIZE = 1024
WRITE_POLL = 0.002  # seconds between tries, while the line is full


def _library() -> Any:
    return import_extra("serialx", "a serial port", "serial")


@contextmanager
def _opening(url: Url) -> Iterator[dict[str, Any]]:
    serialx, settings = _library(), url.serial_settings
    kinds = {"parity": serialx.Parity, "stopbits": serialx.StopBits}
    try:
        yield {name: kinds[name](value) if name in kinds else value for name, value in settings.items()}
    except Exception as error:
        number = getattr(error, "errno", None) or errno.EINVAL
        reason = "it is in use" if number in (errno.EBUSY, errno.EAGAIN) else _reason(error)
        raise OSError(number, f"cannot open the serial port {url.path} ({reason})") from error


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


class _Line(LossyTransport):
    """Its one peer is None."""

    traits = SERIAL
    url: Url

    def address_of(self, peer: Any) -> tuple[str, int]:
        return self.url.path, 0

    def _gone(self, error: Exception) -> OSError:
        self.fail(gone := OSError(errno.EIO, f"the serial port {self.url.path} is gone ({_reason(error)})"))
        return gone


class SerialPort(_Line, asyncio.Protocol):
    on_loss: Callable[[OSError], object] | None = None

    @classmethod
    async def open(cls, url: Url, first: Receiver, new_receiver: Callable[[], Receiver] | None = None) -> "SerialPort":
        port = cls(new_receiver, (loop := asyncio.get_running_loop()).call_soon)
        port.url, port._first = url, first
        with _opening(url) as settings:
            await _library().create_serial_connection(loop, lambda: port, url.path, **settings)
        return port

    _first: Receiver

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.attach(None, self._first)

    def data_received(self, data: bytes) -> None:
        self.arrived(data, None)

    def connection_lost(self, error: Exception | None) -> None:
        self.has_shut.set()
        if error is None:
            self.fail(None)
        elif (gone := self._gone(error)) and self.on_loss:
            self.on_loss(gone)

    def pause_writing(self) -> None:
        self.congest(True)

    def resume_writing(self) -> None:
        self.congest(False)

    def send(self, data: bytes, peer: Any) -> None:
        if not self.transport.is_closing():
            with suppress(OSError):  # it has broken, as `connection_lost` is about to say
                self.transport.write(data)

    def unsent(self) -> int:
        return int(self.transport.get_write_buffer_size())

    def set_paused(self, is_paused: bool) -> None:
        self.transport.pause_reading() if is_paused else self.transport.resume_reading()

    def shut(self, at_once: bool) -> None:
        self.transport.abort() if at_once and self.unsent() else self.transport.close()


class PolledSerial(_Line):
    def __init__(self, url: Url, receiver: Receiver) -> None:
        super().__init__(None, at_once)
        with _opening(url) as settings:
            self._serial = _library().serial_for_url(url.path, **settings)
            self._serial.open()
        self.url, self.fileno = url, self._serial.fileno
        self._unsent, self._buffer, self._is_paused = bytearray(), bytearray(1 << 16), False
        self.attach(None, receiver)

    def poll(self, seconds: float) -> None:
        if self._is_paused or not self.links:
            sleep(min(seconds, WRITE_POLL) if self._unsent else seconds)
        else:
            self._read(min(seconds, WRITE_POLL) if self._unsent else seconds)
        self._send_more()

    def catch_up(self) -> None:
        while self.links and not self._is_paused and self._read(0):
            pass

    def set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused

    def send(self, data: bytes, peer: Any) -> None:
        self._unsent += data
        self._send_more()

    def unsent(self) -> int:
        return len(self._unsent)

    def shut(self, at_once: bool) -> None:
        self._unsent.clear()
        with suppress(OSError):
            self._serial.close()

    def _read(self, seconds: float) -> int:
        try:
            size: int = self._serial.readinto(self._buffer, timeout=seconds)
        except OSError as error:
            self._gone(error)
            return 0
        self.arrived(bytes(self._buffer[:size]), None)
        return size

    def _send_more(self) -> None:
        try:
            while self._unsent:
                chunk = self._unsent[:WRITE_SIZE]
                # serialx's own `write` waits for room, and after a timeout does not say how much has gone.
                del self._unsent[
                    : self._serial.write(chunk) if sys.platform == "win32" else os.write(self.fileno(), chunk)
                ]
        except BlockingIOError:
            pass
        except OSError as error:
            self._gone(error)
        if self.is_congested != bool(self._unsent):
            self.congest(bool(self._unsent))
