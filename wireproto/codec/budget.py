"""`Budget`: what one decode may spend, so that a few bytes never buy much time or memory."""

import io
import zlib
from math import inf
from typing import Any, Self

from construct import Compressed, CompressedLZ4, ExplicitError

MAX_NESTING = 64  # levels of a recursive schema
MAX_BYTES, BYTES_PER_BYTE = 64 << 20, 4  # expanded, or read again
MAX_STEPS, STEPS_PER_BYTE = 1 << 18, 32  # items, as generated code reads them
MAX_SLOW_STEPS, SLOW_STEPS_PER_BYTE = 1 << 15, 12  # and as the interpreter does
CALL = 8  # steps, for a recursion, a jump, or an option that fails
NUMBERS_PER_STEP = 8
SEARCH_DISCOUNT = 16  # to look through bytes costs far less than to keep them
RATIOS = {"zlib": 1032, "gzip": 1032, "lz4": 256, "bzip2": inf, "lzma": inf}  # the most that each can expand


class Refused(ExplicitError):  # type: ignore[misc]
    """Explicit, so that `Optional` does not turn our refusal into a value that construct would not give."""


class Budget(str):
    """It stands in for construct's `path`, which is the one thing that every construct passes down."""

    depth = 0
    size: float
    steps: float
    slow_steps: float
    bytes_left: float

    def __add__(self, step: str) -> Self:
        return self

    def spend(self, steps: int, size: int = 0) -> None:
        self.steps -= steps
        self.bytes_left -= size
        if self.steps < 0:
            raise self._over(f"{MAX_STEPS + STEPS_PER_BYTE * self.size:,} steps")
        if self.bytes_left < 0:
            raise self._over(f"{MAX_BYTES + BYTES_PER_BYTE * self.size:,} bytes, expanded or read again")

    def spend_slowly(self, size: int = 0) -> None:
        self.slow_steps -= 1
        if self.slow_steps < 0:
            raise self._over(f"{MAX_SLOW_STEPS + SLOW_STEPS_PER_BYTE * self.size:,} steps of construct's interpreter")
        if size:
            self.spend(0, size)

    def _over(self, allowed: str) -> Exception:
        return Refused(f"over the budget for {self.size:,} bytes of input, which is {allowed}")


def budget_for(size: float) -> Budget:
    budget = Budget()
    budget.size, budget.bytes_left = size, MAX_BYTES + BYTES_PER_BYTE * size
    budget.steps, budget.slow_steps = MAX_STEPS + STEPS_PER_BYTE * size, MAX_SLOW_STEPS + SLOW_STEPS_PER_BYTE * size
    return budget


def expand(tunnel: Any, data: bytes, context: Any, budget: Budget) -> bytes:
    """What a `Tunnel` makes of `data`. Construct's own are stopped at the budget; any other is charged afterwards."""
    room = int(min(budget.bytes_left, 1 << 60)) + 1
    method = type(tunnel)._decode
    name = "lz4" if method is CompressedLZ4._decode else tunnel.encoding if method is Compressed._decode else ""
    name = {"zlib_codec": "zlib", "zip": "zlib", "bz2": "bzip2", "bz2_codec": "bzip2"}.get(name, name)
    expanded = _decompressed(name, data, room) if len(data) * RATIOS.get(name, 0) >= room else None
    expanded = tunnel._decode(data, context, budget) if expanded is None else expanded
    budget.spend(CALL, len(expanded))
    return bytes(expanded)


def _decompressed(name: str, data: bytes, room: int) -> Any:
    """No more than `room` bytes. None if that is safe to leave to construct, which knows what to say of bad data."""
    decompressor = _decompressor(name)
    expanded = decompressor.decompress(data, room)
    if len(expanded) >= room or (decompressor.eof and not decompressor.unused_data):
        return expanded
    if name in ("gzip", "bzip2", "lzma") and decompressor.eof:  # more streams may follow
        expanded = _module(name).open(io.BytesIO(data)).read(room)
    return expanded if len(expanded) >= room else None


def _module(name: str) -> Any:
    from importlib import import_module

    return import_module({"bzip2": "bz2", "lz4": "lz4.frame"}.get(name, name))


def _decompressor(name: str) -> Any:
    if name in ("zlib", "gzip"):
        return zlib.decompressobj(zlib.MAX_WBITS + 16 * (name == "gzip"))
    if name == "lzma":
        return _module(name).LZMADecompressor(memlimit=4 * MAX_BYTES)
    return _module(name).BZ2Decompressor() if name == "bzip2" else _module(name).LZ4FrameDecompressor()
