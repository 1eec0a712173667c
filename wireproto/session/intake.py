"""The receiving half of a server's connection: input waits here until it may be handled."""

from collections import deque
from collections.abc import Iterator
from math import inf
from typing import Any

from .endpoint import Endpoint
from .link import Link

# How much of one peer's input is handled before the others get a turn.
TURN_BYTES = 8 << 10
TURN_ERRORS = 16
READ_AHEAD = 64 << 10  # we go on reading this far, to see the peer leave
READ_OVERHEAD = 200  # bytes that it takes to keep one read
NOTHING: Iterator[Any] = iter(())


class Intake:
    __slots__ = ("_endpoint", "_reads", "_room", "ending", "is_paused", "items", "refused")

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.items = NOTHING
        """What has been decoded and not handled."""
        self.refused: Any = None
        """An item that was taken and has to wait. It comes before the others."""
        self._reads: deque[memoryview] | None = None
        self._room: float = READ_AHEAD
        self.is_paused = False
        self.ending: bool | None = None
        """Once the input has ended: whether it did so cleanly."""

    def add(self, data: bytes, link: Link) -> None:
        if self._reads is None:
            self._reads = deque()
        self._reads.append(memoryview(data))
        self._room -= len(data) + READ_OVERHEAD
        if self._room < 0:
            self.is_paused = True
            link.pause_reading()

    def read_on(self, link: Link) -> None:
        self.is_paused = False
        link.resume_reading()

    def read_to_end(self, link: Link) -> None:
        """For a peer that has hung up: what is left is no more than the system's buffer holds."""
        self._room = inf
        self.read_on(link)

    @property
    def has_bytes(self) -> bool:
        """Whether `decode` has more to go on."""
        decoder = self._endpoint.decoder
        return self._reads is not None or decoder.backlog or (self.ending is True and decoder.missing > 0)

    def decode(self, now: float) -> list[Any]:
        """The next fair share of the input."""
        endpoint, reads = self._endpoint, self._reads
        if endpoint.decoder.backlog:
            return endpoint.receive(b"", now)
        if reads is None:
            return endpoint.ended(self.ending is True)
        size, read = TURN_BYTES + endpoint.decoder.certainly_missing, reads.popleft()
        if len(read) > size:
            reads.appendleft(read[size:])
        self._room += size if len(read) > size else len(read) + READ_OVERHEAD
        self._reads = reads or None
        return endpoint.receive(read[:size], now)

    def waiting(self) -> list[Any]:
        """The items that have yet to be handled."""
        items = list(self.items)
        self.items = iter(items)
        return items if self.refused is None else [self.refused, *items]

    def clear(self) -> None:
        self.items, self.refused, self._reads = NOTHING, None, None
