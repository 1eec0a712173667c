"""A copy of a schema for the interpreter, which refuses what construct lets slip and says where it failed."""

import copy
import io
import zlib
from functools import lru_cache
from typing import Any

import construct as c
from construct.core import BytesIOWithOffsets as Window

from ..schema import nodes as n
from ..schema.constructs import MAX_VARINT_BYTES, BoundedVarInt, Line, Tagged
from ..schema.describe import EQUIVALENTS, describe, is_prefixed_array, map_parts
from ..schema.values import Frozen, fields_of
from .runtime import find_end

MAX_NESTING = 64  # levels of a recursive schema
MAX_EXPANSION = 64 << 20  # bytes from one compressed field
SPARE_ITEMS = 256  # how many items of an array may take no bytes


class Refused(c.ExplicitError):  # type: ignore[misc]
    """Explicit, so that `Optional` does not turn our refusal into a value that construct would not give."""


def guarded(construct: Any) -> Any:
    kind = type(construct)
    if kind in EQUIVALENTS:
        return guarded(EQUIVALENTS[kind](construct))
    if construct is c.VarInt or construct is c.ZigZag:
        return _Varint(construct)
    if kind is c.LazyBound or kind is Tagged:
        return _Recursion(construct)
    parts = map_parts(construct, guarded)
    if not parts:
        return construct
    twin = copy.copy(construct)
    vars(twin).update(parts)
    if is_prefixed_array(construct):
        for part in twin.subcons:
            part.step = None  # "count" and "items" are no names of the user's
        twin.subcons[0].subcon.subcon = _Prefix(twin.subcons[0].subcon.subcon)
    elif kind is c.Renamed and construct.name != construct.subcon.name:
        return _Located(twin.subcon, construct.name) if construct.parsed is None else twin
    elif isinstance(construct, c.Array | c.GreedyRange | c.RepeatUntil):
        twin.subcon = _Item(twin.subcon, backed=type(getattr(construct, "count", None)) is not int)
        twin.__class__ = _STRICTER.get(kind, kind)
    elif kind is c.Prefixed:
        twin.subcon, twin.lengthfield = whole(construct.subcon, twin.subcon), _Prefix(twin.lengthfield)
    elif kind is Line:
        twin.subcon = whole(construct.subcon, twin.subcon)
    elif kind is c.Switch and construct.default is c.Pass:
        twin.default = _NoCase(construct.keyfunc)
    elif kind is c.Select and construct.subcons[1:] == [c.Pass]:
        twin.__class__ = _Optional
    elif kind in _STRICTER:
        twin.__class__ = _STRICTER[kind]
    return twin


def whole(original: Any, twin: Any) -> Any:
    """`twin`, made to use up its stream, unless it may have read some of it from elsewhere."""
    return twin if n.roams(describe(original)) else _Whole(twin)


def _note(error: Exception, step: str | int | None, stream: Any, start: int | None, value: Any = None) -> None:
    if step is None:
        return
    notes = vars(error)
    notes.setdefault("trail", []).insert(0, step)
    notes.setdefault("culprit", value)
    if isinstance(stream, Window):  # other streams count bits, or bytes that were never on the wire
        notes.setdefault("byte", start)


class _Guard(c.Subconstruct):  # type: ignore[misc]
    def _actualsize(self, stream: Any, context: Any, path: str) -> Any:
        return self.subcon._actualsize(stream, context, path)


class _Located(_Guard):
    """Stands in for `Renamed`, and notes its name on any error that passes."""

    def __init__(self, subcon: Any, name: str | None) -> None:
        super().__init__(subcon)
        self.name = self.step = name

    def _step(self, stream: Any, context: Any) -> str | int | None:
        return self.step

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        step, start = self._step(stream, context), stream.tell()
        try:
            return self.subcon._parsereport(stream, context, path)
        except Exception as error:
            _note(error, step, stream, start)
            vars(error)["fields"] = context  # the outermost struct's comes last
            raise

    _parsereport = _parse  # one frame less on Python's stack, for each level of a deep value

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        step = self._step(None, context)
        try:
            return self.subcon._build(value, stream, context, path)
        except Exception as error:
            _note(error, step, None, None, value)
            raise


class _Item(_Located):
    def __init__(self, subcon: Any, backed: bool) -> None:
        super().__init__(subcon, None)
        self.start_key = f"_start_{id(self)}" if backed else None

    def _step(self, stream: Any, context: Any) -> int:
        index = int(context._index)
        if stream is not None and self.start_key:
            if index == 0:
                context[self.start_key] = stream.tell()
            elif index > abs(stream.tell() - context[self.start_key]) + SPARE_ITEMS:
                raise Refused("more items than the input has bytes for")
        return index


class _Prefix(_Guard):
    def _build(self, length: Any, stream: Any, context: Any, path: str) -> Any:
        try:
            return self.subcon._build(length, stream, context, path)
        except (c.FormatFieldError, c.IntegerError):
            raise c.RangeError(f"a length of {length} does not fit its prefix") from None


class _Whole(_Guard):
    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        value = self.subcon._parsereport(stream, context, path)
        position = stream.tell()
        if left := len(stream.read()):
            error = Refused(f"{left} byte{'s' * (left != 1)} left unread")
            error.byte, error.fields = position, fields_of(value) if isinstance(value, Frozen) else {}
            raise error
        return value


class _Varint(_Guard):
    limit = BoundedVarInt(MAX_VARINT_BYTES)

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        try:
            number = self.limit._parse(stream, context, path)
        except c.IntegerError as error:
            raise Refused(str(error)) from None
        return number >> 1 ^ -(number & 1) if self.subcon is c.ZigZag else number

    def _build(self, number: Any, stream: Any, context: Any, path: str) -> Any:
        if len(self.subcon.build(number)) > MAX_VARINT_BYTES:
            raise Refused(f"a varint of more than {MAX_VARINT_BYTES} bytes")
        return self.subcon._build(number, stream, context, path)


class _NoCase(_Guard):
    def __init__(self, key: Any) -> None:
        super().__init__(c.Pass)
        self.key = key

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        key = c.evaluate(self.key, context)
        raise Refused(f"the Switch has no case for {key!r} (to allow that, give it default=Computed(None))")

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        return self._parse(stream, context, path)


class _Recursion(_Guard):
    def target(self) -> Any:
        return _guarded_once(self.subcon.subconfunc())

    def _context(self, context: Any) -> Any:
        """A tagged message is whole in itself, and sees none of the fields around it."""
        return context._params if isinstance(self.subcon, Tagged) else context

    def _descend(self, path: str) -> str:
        if path.count("\0") >= MAX_NESTING:  # the path is the one thing that every construct passes down
            raise Refused(f"nested more than {MAX_NESTING} deep")
        return path + "\0"

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        return self.target()._parsereport(stream, self._context(context), self._descend(path))

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        return self.target()._build(value, stream, self._context(context), self._descend(path))


_guarded_once = lru_cache(256)(guarded)


class _Optional(c.Select):  # type: ignore[misc]
    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        if value is None:
            return super()._build(value, stream, context, path)
        stream.write(self.subcons[0].build(value, **context))  # construct would drop a value that fails here
        return value


class _Terminated(c.NullTerminated):  # type: ignore[misc]
    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        if not (isinstance(stream, io.BytesIO) and self.term and self.consume and not self.include):
            return super()._parse(stream, context, path)
        start, data = stream.tell(), stream.getvalue()  # construct's own search takes quadratic time
        first = io.BytesIO.tell(stream)
        if (stop := find_end(data, self.term, first, None)) < 0:
            if self.require:
                stream.read(len(data) - first + 1)  # so that a stream still arriving can say so
                raise c.StreamError(f"no {self.term!r} ends the field")
            return super()._parse(stream, context, path)
        stream.read(stop - first + len(self.term))
        return self.subcon._parsereport(Window(data[first:stop], stream, start), context, path)

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        if not (isinstance(stream, io.BytesIO) and self.term and not self.include):
            return super()._build(value, stream, context, path)
        first = io.BytesIO.tell(stream)
        result = super()._build(value, stream, context, path)
        data = bytes(stream.getbuffer()[first : io.BytesIO.tell(stream)])
        if find_end(data, self.term, 0, None) != len(data) - len(self.term):
            raise Refused(f"the value holds its own terminator, {self.term!r}")
        return result


class _Until(c.RepeatUntil):  # type: ignore[misc]
    def _build(self, items: Any, stream: Any, context: Any, path: str) -> Any:
        result = super()._build(items, stream, context, path)
        if isinstance(items, tuple | list) and not self.discard and len(result) < len(items):
            raise Refused(f"item {len(result) - 1} ends the list, so those after it would be lost")
        return result


class _Stripped(c.NullStripped):  # type: ignore[misc]
    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        if self.subcon is c.GreedyBytes and isinstance(value, bytes | bytearray) and value.endswith(self.pad):
            raise Refused(f"the value ends in its own padding, {self.pad!r}")
        return super()._build(value, stream, context, path)


class _Compressed(c.Compressed):  # type: ignore[misc]
    def _decode(self, data: bytes, context: Any, path: str) -> Any:
        if self.encoding == "zlib":
            start = zlib.decompressobj().decompress(data, MAX_EXPANSION + 1)
        elif self.encoding in ("gzip", "bzip2", "lzma"):
            start = self.lib.open(io.BytesIO(data)).read(MAX_EXPANSION + 1)
        else:
            start = b""
        if len(start) > MAX_EXPANSION:
            raise Refused(f"expands to more than {MAX_EXPANSION} bytes")
        return super()._decode(data, context, path)


_STRICTER = {c.RepeatUntil: _Until, c.NullTerminated: _Terminated, c.NullStripped: _Stripped, c.Compressed: _Compressed}
