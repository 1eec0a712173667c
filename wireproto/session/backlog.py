"""The reads of a server's connection that have had to wait, and are not yet decoded."""

from collections import deque
from math import inf

from .link import Link

READ_AHEAD = 64 << 10  # we go on reading this far, to see the peer leave
OVERHEAD = 200  # bytes that it takes to keep one read


class Backlog:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._reads: deque[memoryview] = deque()
        self._room: float = READ_AHEAD
        self.is_paused = False

    def __len__(self) -> int:
        return len(self._reads)

    def add(self, data: bytes) -> None:
        self._reads.append(memoryview(data))
        self._room -= len(data) + OVERHEAD
        if self._room < 0:
            self.is_paused = True
            self._link.pause_reading()

    def take(self, size: int) -> memoryview:
        read = self._reads.popleft()
        if len(read) > size:
            self._reads.appendleft(read[size:])
        self._room += size if len(read) > size else len(read) + OVERHEAD
        return read[:size]

    def read_on(self) -> None:
        if self.is_paused:
            self.is_paused = False
            self._link.resume_reading()

    def read_on_if_hung_up(self) -> None:
        """What is left of such a peer's input is no more than the system's buffer holds."""
        if self.is_paused and self._link.has_hung_up():
            self._room = inf
            self.read_on()
