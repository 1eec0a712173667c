"""The names that generated code may use."""

import io
from io import BytesIO
from itertools import starmap
from struct import Struct
from typing import Any

from construct import Container, ExplicitError, ListContainer, StopFieldError

from ..schema.constructs import Window, read_digits
from ..schema.values import Anonymous, Frozen, fields_of, freeze, thaw
from .bits import (
    REVERSED,
    bits_at,
    bytes_swapped,
    bytes_to_bits,
    flags_at,
    number_to_bits,
    numbers_at,
    numbers_to_bits,
    pack_bits,
    rotate,
    signed_as,
    xor,
)
from .budget import GuardError, budget_for, expand

__all__ = [
    "BYTE",
    "CONTAINERS",
    "FROZEN",
    "NO_BACKTRACK",
    "REVERSED",
    "SIZED",
    "BytesIO",
    "Container",
    "ListContainer",
    "NeedsInterpreter",
    "Rejected",
    "Window",
    "as_bytes",
    "as_fields",
    "as_stream",
    "bits_at",
    "budget_for",
    "build_field",
    "build_in_place",
    "bytes_swapped",
    "bytes_to_bits",
    "enter",
    "expand",
    "fields_of",
    "find_end",
    "flags_at",
    "freeze",
    "indexed",
    "length_of",
    "missing",
    "number_to_bits",
    "numbers_at",
    "numbers_to_bits",
    "pack_bits",
    "pack_two",
    "parse_field",
    "read_digits",
    "read_varint",
    "rotate",
    "signed_as",
    "starmap",
    "store",
    "strip_units",
    "thaw",
    "write_varint",
    "xor",
]

BYTE = tuple(bytes([number]) for number in range(256))
pack_two = Struct("BB").pack
CONTAINERS = frozenset({Container, ListContainer})
FROZEN = (Anonymous, tuple)
SIZED = frozenset({bytes, str, tuple, list})
store = dict.__setitem__
NO_BACKTRACK = (ExplicitError, StopFieldError)  # errors after which construct does not try the next option


class Rejected(Exception):
    """The interpreter would fail here too."""


class NeedsInterpreter(BaseException):
    """Only the interpreter can decide. Not an `Exception`, so that generated `except` clauses do not swallow it."""


class Formats(dict[int, Struct]):
    """The `Struct` for each count of one kind of number."""

    def __init__(self, order: str, code: str) -> None:
        self.order, self.code = order, code

    def __missing__(self, count: int) -> Struct:
        if len(self) > 255:
            self.clear()
        self[count] = packer = Struct(f"{self.order}{count:d}{self.code}")
        return packer


class ShortNumbers(dict[bytes, tuple[int, int]]):
    """A cache from the first `reach` bytes of a line to its number and its size, ending included.

    The size is 0 if the line is longer. A look-up takes a third of the time of finding, checking and converting.
    """

    def __init__(self, end: bytes) -> None:
        self.end, self.reach = end, len(end) + 2

    def __missing__(self, head: bytes) -> tuple[int, int]:
        digits, end, _ = head.partition(self.end)
        found = (read_digits(digits), len(digits + end)) if end else (0, 0)
        if len(self) < 1 << 14:
            self[head] = found
        return found


class Context(Container):  # type: ignore[misc]
    """The context that the interpreter would have. A missing key, or a write, raises `NeedsInterpreter`."""

    def __missing__(self, key: Any) -> Any:
        raise NeedsInterpreter

    def __setitem__(self, key: Any, value: Any) -> None:
        if not (key == "_index" or str(key).startswith("_start_")):
            raise NeedsInterpreter
        super().__setitem__(key, value)


def enter(parent: Context | None, building: bool, given: Any, fields: dict[str, Any]) -> Context:
    """The context of a struct inside `parent`, or the outermost one if that is None."""
    context = Context(given) if isinstance(given, dict) else Context()
    if parent is None:
        dict.update(context, fields, _parsing=not building, _building=building, _sizing=False, _params=context)
    else:
        dict.update(
            context,
            fields,
            _=parent,
            _params=parent["_params"],
            _root=parent.get("_root", context),
            _parsing=not building,
            _building=building,
            _sizing=False,
        )
    return context


def indexed(context: Context, index: int | None) -> Context:
    store(context, "_index", index)
    return context


def missing() -> Any:
    """For an expression in generated code, which cannot hold a `raise`."""
    raise NeedsInterpreter


def length_of(value: Any) -> int:
    """For `len_` in a `Rebuild`."""
    if isinstance(value, dict | Frozen) and value:
        raise GuardError(
            "len_ of a struct counts its fields, not its bytes: use Prefixed, or the `length` of a RawCopy"
        )
    return len(value)


class _Tail(Window):  # type: ignore[misc]
    """The end of a stream whose earlier bytes are held elsewhere. A seek into them raises `NeedsInterpreter`."""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self.tell()}.get(whence)
        if self.parent_stream_offset and (origin is None or origin + offset < self.parent_stream_offset):
            raise NeedsInterpreter
        return int(super().seek(offset, whence))


def parse_field(construct: Any, window: Any, offset: int, context: Context, budget: str) -> tuple[Any, int]:
    """Run the interpreter on one field. Gives its value, and the offset after it."""
    window.seek(offset)
    return construct._parsereport(window, context, budget), window.tell()


def build_field(construct: Any, value: Any, offset: int, context: Context) -> tuple[Any, bytes]:
    """Run the interpreter on one field that starts at `offset`. Gives what it leaves in the context, and its bytes."""
    stream = _Tail(b"", None, offset) if offset else BytesIO()
    return build_in_place(construct, value, stream, context), stream.getvalue()


def build_in_place(construct: Any, value: Any, stream: Any, context: Context) -> Any:
    if hasattr(type(value), "__next__"):  # an iterator used up here would look empty if the interpreter ran again
        raise NeedsInterpreter
    return construct._build(value, stream, context, "")


def as_stream(data: Any) -> bytes:
    """The bytes that construct would read from `BytesIO(data)`."""
    return data if type(data) is bytes else BytesIO(data).getvalue()


def as_bytes(value: Any) -> bytes:
    if not isinstance(value, bytes | bytearray):
        raise Rejected
    return bytes(value)


def as_fields(value: Any) -> dict[str, Any]:
    """Whatever a plain struct can be built from, as a dict."""
    if isinstance(value, Anonymous):
        return fields_of(value)
    if not isinstance(value, dict | None):
        raise Rejected
    return value or {}


def find_end(data: bytes | bytearray, terminator: bytes, start: int, stop: int | None) -> int:
    """Where `terminator` first stands at a whole number of its own lengths from `start`; or -1."""
    found = data.find(terminator, start, stop)
    while found >= 0 and (found - start) % len(terminator):
        found = data.find(terminator, found + 1, stop)
    return found


def strip_units(data: bytes, pad: bytes) -> bytes:
    """As `NullStripped` does, for a pad of several bytes."""
    end, odd = len(data), len(data) % len(pad)
    end -= odd if data.endswith(pad[:odd]) else 0
    for run in (pad * 1024, pad) if end > 1 << 12 else (pad,):
        while data.endswith(run, 0, end):
            end -= len(run)
    return data[:end]


def read_varint(data: bytes, position: int, max_bytes: int) -> tuple[int, int]:
    number = shift = 0
    for byte in data[position : position + max_bytes]:
        position += 1
        if byte < 0x80:
            return number | byte << shift, position
        number |= (byte - 0x80) << shift
        shift += 7
    raise NeedsInterpreter


def write_varint(number: int, max_bytes: int) -> bytes:
    if number >> 7 * max_bytes:
        raise Rejected
    data = b""
    while number > 0x7F:
        data += BYTE[number & 0x7F | 0x80]
        number >>= 7
    return data + BYTE[number]
