"""Read from a buffer that is still growing. Each generator yields the length that it needs in order to go on."""

from collections.abc import Generator
from typing import Any

from .runtime import NeedsInterpreter, Window, find_end


class Incomplete(NeedsInterpreter):
    """The input must reach the position `needed` before this can be read."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


class PartialStream(Window):  # type: ignore[misc]
    """`data` from `start` on, for the interpreter. Reading past its end raises `Incomplete`."""

    def __init__(self, data: bytes | bytearray, start: int, position: int = 0) -> None:
        super().__init__(data, None, position - start)
        self.seek(position)

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            raise ValueError("a greedy field has no end here")
        if len(data := super().read(size)) < size:
            raise Incomplete(self.tell() - len(data) + size)
        return data  # type: ignore[no-any-return]


def await_field(
    construct: Any, data: bytearray, at: int, origin: int, context: Any, budget: str
) -> Generator[int, None, Any]:
    """An interpreted field's value, and where it ends."""
    size = 256  # start small, since the stream copies its bytes
    while True:
        stream = PartialStream(data[at : at + size], 0, at - origin)
        try:
            return construct._parsereport(stream, context, budget), origin + stream.tell()
        except Incomplete as incomplete:
            if (needed := origin + incomplete.needed) > len(data):
                yield needed
            size = 2 * (needed - at)


def await_end(data: bytearray, terminator: bytes, start: int, is_line: bool) -> Generator[int, None, int]:
    """Where the next `terminator` starts."""
    while (stop := data.find(terminator, start) if is_line else find_end(data, terminator, start, None)) < 0:
        searched = max(0, len(data) - start - len(terminator) + 1)
        start += searched if is_line else searched - searched % len(terminator)
        yield len(data) + 1
    return stop


def await_varint(data: bytearray, start: int, max_bytes: int) -> Generator[int, None, None]:
    """Wait until all of the varint at `start` has come."""
    for at in range(start, start + max_bytes):
        if at >= len(data):
            yield at + 1
        if data[at] < 0x80:
            return
