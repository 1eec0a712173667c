"""`Budget`: what one decode may spend, so that a few bytes never buy much time or memory."""

import operator
import zlib
from math import inf
from typing import Any, Self

from construct import ExplicitError

from ..schema.describe import compression_of

MAX_NESTING = 64  # levels of a recursive schema
MAX_BYTES, BYTES_PER_BYTE = 64 << 20, 4  # expanded, or read again
MAX_STEPS, STEPS_PER_BYTE = 1 << 18, 32  # items, as generated code reads them
MAX_INTERPRETER_STEPS, INTERPRETER_STEPS_PER_BYTE = 1 << 15, 12  # items, as the interpreter reads them
STEPS_PER_CALL = 8  # steps, for a recursion, a jump, or an option that fails
NUMBERS_PER_STEP, ROWS_PER_STEP = 8, 4
MAX_EXPONENT = 4096
BUDGET_KEYWORD = "_budget"  # the parameter that multiplies the budget
SEARCH_DISCOUNT = 16  # to look through bytes costs far less than to keep them
MAX_RATIOS = {"zlib": 1032, "gzip": 1032, "lz4": 256, "bzip2": inf, "lzma": inf}  # the most that each can expand
_NEXT_STREAM = {"gzip": (b"\x1f\x8b",), "bzip2": (b"BZh",), "lzma": (b"\xfd7zXZ", b"]")}


class GuardError(ExplicitError):  # type: ignore[misc]
    """Input or a value that a guard refuses. An `ExplicitError`, so that `Optional` and `Select` do not swallow it."""


class Budget(str):
    """What one decode has left to spend. A `str`, so that it can travel as the `path` that all constructs pass down."""

    depth = 0
    size: float
    factor: float
    steps: float
    interpreter_steps: float
    bytes_left: float

    def __add__(self, step: str) -> Self:
        return self  # construct appends each field's name to its path

    def spend(self, steps: int, size: int = 0) -> None:
        self.steps -= steps
        self.bytes_left -= size
        if self.steps < 0:
            raise self._over(MAX_STEPS + STEPS_PER_BYTE * self.size, "steps")
        if self.bytes_left < 0:
            raise self.exhausted()

    def spend_interpreted(self, size: int = 0) -> None:
        self.interpreter_steps -= 1
        if self.interpreter_steps < 0:
            raise self._over(
                MAX_INTERPRETER_STEPS + INTERPRETER_STEPS_PER_BYTE * self.size, "steps of construct's interpreter"
            )
        if size:
            self.spend(0, size)

    def exhausted(self) -> Exception:
        return self._over(MAX_BYTES + BYTES_PER_BYTE * self.size, "bytes, expanded or read again")

    def _over(self, allowed: float, unit: str) -> Exception:
        return GuardError(
            f"over the budget for {self.size:,} bytes of input, which is {self.factor * allowed:,} {unit}"
        )


def budget_for(size: float, parameters: dict[str, Any] | None = None) -> Budget:
    """The budget for `size` bytes of input."""
    budget = Budget()
    budget.size = size
    budget.factor = factor = parameters.get(BUDGET_KEYWORD, 1) if parameters else 1
    budget.bytes_left = factor * (MAX_BYTES + BYTES_PER_BYTE * size)
    budget.steps = factor * (MAX_STEPS + STEPS_PER_BYTE * size)
    budget.interpreter_steps = factor * (MAX_INTERPRETER_STEPS + INTERPRETER_STEPS_PER_BYTE * size)
    return budget


def power(base: Any, exponent: Any) -> Any:
    return base ** _checked_exponent(exponent)


def shifted(number: Any, places: Any) -> Any:
    return number << _checked_exponent(places)


def _checked_exponent(exponent: Any) -> Any:
    if exponent > MAX_EXPONENT:
        raise GuardError(f"an exponent or a shift of {exponent}, which is over {MAX_EXPONENT}")
    return exponent


BOUNDED = {operator.pow: power, operator.lshift: shifted}


def expand(tunnel: Any, data: bytes, context: Any, budget: Budget) -> bytes:
    """What a `Tunnel` makes of `data`. construct's own stop at the budget; any other is charged afterwards."""
    room = int(min(budget.bytes_left, 1 << 60)) + 1
    name = compression_of(tunnel)
    expanded = _decompressed(name, data, budget, room) if len(data) * MAX_RATIOS.get(name, 0) >= room else None
    expanded = tunnel._decode(data, context, budget) if expanded is None else expanded
    budget.spend(STEPS_PER_CALL, len(expanded))
    return bytes(expanded)


def _decompressed(name: str, data: bytes, budget: Budget, room: int) -> Any:
    """The data, expanded to less than `room` bytes. None if it is malformed, which is left for construct to report."""
    pieces = []
    while True:
        decompressor = _decompressor(name)
        pieces.append(decompressor.decompress(data, room))
        room -= len(pieces[-1]) + len(decompressor.unused_data or b"") // SEARCH_DISCOUNT
        data = (decompressor.unused_data or b"").lstrip(b"\0" if name == "gzip" else b"")
        if room <= 0:
            raise budget.exhausted()
        if decompressor.eof and not data:
            return b"".join(pieces)
        if not (decompressor.eof and data.startswith(_NEXT_STREAM.get(name, ()))):
            return None


def _module(name: str) -> Any:
    from importlib import import_module

    return import_module({"bzip2": "bz2", "lz4": "lz4.frame"}.get(name, name))


def _decompressor(name: str) -> Any:
    if name in ("zlib", "gzip"):
        return zlib.decompressobj(zlib.MAX_WBITS + 16 if name == "gzip" else zlib.MAX_WBITS)
    if name == "lzma":
        return _module(name).LZMADecompressor(memlimit=4 * MAX_BYTES)
    return _module(name).BZ2Decompressor() if name == "bzip2" else _module(name).LZ4FrameDecompressor()
