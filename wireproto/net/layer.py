"""`Layer`: a link that stands on another."""

from collections.abc import Callable
from typing import Any

from ..session.link import Link, Receiver


class Layer:
    """It begins with a handshake. What it does not change, it passes on."""

    name: str
    _below: Link
    _receiver: Receiver
    _on_handshake: Callable[[Exception | None], object]
    _is_handshaking = _writes = True
    _is_up = False
    _error: Exception | None = None

    def congested(self, is_congested: bool) -> None:
        if self._is_up:
            self._receiver.congested(is_congested)

    def closed(self, error: Exception | None) -> None:
        self._writes = False
        if self._is_up:
            self._receiver.closed(self._error or error)
        elif self._is_handshaking:
            self._is_handshaking = False
            self._on_handshake(error or ConnectionResetError(f"the peer closed during the {self.name} handshake"))

    def reset(self) -> None:
        self._writes = False
        self._below.reset()

    @property
    def certificate(self) -> dict[str, Any] | None:
        return self._below.certificate

    def unsent(self) -> int:
        return self._below.unsent()

    def undelivered(self) -> int:
        return self._below.undelivered()

    def pause_reading(self) -> None:
        self._below.pause_reading()

    def resume_reading(self) -> None:
        self._below.resume_reading()

    def has_input(self) -> bool:
        return self._below.has_input()

    def has_hung_up(self) -> bool:
        return self._below.has_hung_up()
