"""Decode one value from a file or a pipe, and leave the stream just after it."""

import io
from contextlib import suppress
from math import inf
from typing import Any

from ..errors import DecodeError
from .compiled import Compiled
from .runtime import NeedsInterpreter

CHUNK_SIZE = 1 << 20  # the most to read at once, so that a false length cannot allocate much
SMALL_FILE_SIZE = 1 << 16  # a file up to this size is read whole for each value, if a value may lie anywhere in it


def read_value(compiled: Compiled, stream: Any, parameters: dict[str, Any]) -> Any:
    if type(stream) is io.BytesIO:
        value, taken = compiled.decode_prefix(stream.getvalue(), start := stream.tell(), **parameters)
        stream.seek(start + taken)
        return value
    has_offsets = compiled.has_offsets
    if compiled.try_prefix and hasattr(stream, "peek") and (not has_offsets or stream.seekable()):
        found = compiled.try_prefix(stream.peek(1), -stream.tell() if has_offsets else 0, parameters)
        if found:
            stream.read(found[1])
            return found[0]
    if compiled.measure and (compiled.try_prefix or stream.seekable()):  # an option may look past the value
        return _read_measured(compiled, stream, parameters)
    if not stream.seekable():
        return _interpret(compiled, stream, b"", parameters)
    if not isinstance(getattr(stream, "raw", stream), io.FileIO):  # seeking to its end may decompress it all
        return compiled.interpreter.decode_stream(stream, CHUNK_SIZE, parameters)
    start, size = stream.tell(), stream.seek(0, io.SEEK_END)
    if start > 0 and size > SMALL_FILE_SIZE:
        stream.seek(start)
        return compiled.interpreter.decode_stream(stream, size - start, parameters)
    stream.seek(0)
    value, taken = compiled.decode_prefix(stream.read(), start, **parameters)
    stream.seek(start + taken)
    return value


def _read_measured(compiled: Compiled, stream: Any, parameters: dict[str, Any]) -> Any:
    """Read only as many bytes as `compiled.measure` asks for, and decode those."""
    data = bytearray()
    assert compiled.measure is not None
    measuring = compiled.measure(data, parameters)
    while (needed := _next_need(measuring)) and _fill(data, stream, needed):
        pass
    if needed is None:  # only the interpreter can tell what it needs
        return _interpret(compiled, stream, bytes(data), parameters)
    value, taken = compiled.decode_prefix(bytes(data), **parameters)
    _give_back(stream, data[taken:])
    return value


def _interpret(compiled: Compiled, stream: Any, taken: bytes, parameters: dict[str, Any]) -> Any:
    rewindable = _Rewindable(stream, taken)
    value = compiled.interpreter.decode_stream(rewindable, len(taken) + CHUNK_SIZE, parameters)
    _give_back(stream, rewindable.finish())
    return value


def _give_back(stream: Any, data: bytearray) -> None:
    if data and not stream.seekable():
        raise DecodeError(f"{len(data)} bytes past the value had to be read, and a pipe cannot go back", bytes(data))
    if data:
        stream.seek(-len(data), io.SEEK_CUR)


def _next_need(measuring: Any) -> int | None:
    """The length that `measuring` needs next; 0 if it is done, or None if it failed."""
    with suppress(Exception, NeedsInterpreter):
        return next(measuring, 0)
    return None


def _fill(data: bytearray, stream: Any, size: float) -> bool:
    """Read until `data` has `size` bytes. Gives False if the stream ends first."""
    while len(data) < size:
        if not (chunk := stream.read(min(size - len(data), CHUNK_SIZE))):
            return False
        data += chunk
    return True


class _Rewindable(io.RawIOBase):
    """A stream that keeps what is read from it, so that the interpreter can seek there.

    Where it can, it only peeks at the last bytes, since they may turn out to lie past the value.
    """

    def __init__(self, stream: Any, data: bytes) -> None:
        self._stream = stream
        self._data = bytearray(data)
        self._at = 0
        self._peeked = 0
        """How many bytes at the end of `_data` are still in the stream."""

    def finish(self) -> bytearray:
        """Consume the peeked bytes up to the present position. Gives any that were consumed beyond it."""
        taken = len(self._data) - self._peeked
        self._stream.read(max(0, self._at - taken))
        return self._data[self._at : taken]

    def read(self, size: int = -1) -> bytes:
        self._reach(self._at + size if size >= 0 else inf)
        chunk = bytes(self._data[self._at : self._at + size if size >= 0 else None])
        self._at += len(chunk)
        return chunk

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self._reach(inf)
        self._at = offset + [0, self._at, len(self._data)][whence]
        return self._at

    def tell(self) -> int:
        return self._at

    def _reach(self, size: float) -> None:
        if not hasattr(self._stream, "peek"):
            _fill(self._data, self._stream, size)
        while len(self._data) < size and hasattr(self._stream, "peek"):
            self._stream.read(self._peeked)
            chunk = self._stream.peek(1)
            self._data += chunk
            self._peeked = len(chunk)
            if not chunk:
                break
