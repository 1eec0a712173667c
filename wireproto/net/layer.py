"""`Layer`: a link that stands on another."""

from typing import Any

from ..session.link import Link


class Layer:
    """What it does not change, it passes down."""

    _below: Link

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
