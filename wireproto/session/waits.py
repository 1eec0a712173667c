"""How a client's logic waits, with no I/O: it yields `Wait`s, and each kind of client waits in its own way."""

from collections.abc import Generator
from enum import IntEnum, auto
from typing import Protocol, TypeAlias


class Signal(IntEnum):
    ARRIVAL = auto()
    ROOM = auto()
    FREE_ID = auto()


ARRIVAL, ROOM, FREE_ID = Signal


Wait: TypeAlias = tuple[Signal, float]
"""Until the signal or the deadline. Waking sooner does no harm."""

Waiting: TypeAlias = Generator[Wait, None, None]


class Driver(Protocol):
    def time(self) -> float: ...

    def signal(self, signal: Signal, count: int | None = None) -> None:
        """Wake those who wait for `signal`, or the first `count` of them."""

    def deadline_moved(self) -> None:
        """The connection's `next_deadline` may now be sooner."""
