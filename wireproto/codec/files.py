"""Decode one value from a file or a pipe, and leave that just after it."""

import io
from contextlib import suppress
from typing import Any

from ..errors import DecodeError
from ..schema.shapes import takes_the_rest
from .compiled import Compiled
from .runtime import Unsure

PIECE = 1 << 20  # read at once, so that a false length allocates nothing
SMALL = 1 << 16  # a file up to this size is read whole for each value, if a value may lie anywhere in it


def read_value(compiled: Compiled, stream: Any, parameters: dict[str, Any]) -> Any:
    if compiled.measure is not None:
        return _read_measured(compiled, stream, parameters)
    if not stream.seekable():
        if not takes_the_rest(compiled.node):
            return compiled.interpreter.decode_stream(_Rewindable(stream), PIECE, parameters)
        return compiled.decode_prefix(stream.read(), **parameters)[0]
    start, size = stream.tell(), stream.seek(0, io.SEEK_END)
    if start > 0 and size > SMALL:
        stream.seek(start)
        return compiled.interpreter.decode_stream(stream, size - start, parameters)
    stream.seek(0)
    value, taken = compiled.decode_prefix(stream.read(), start, **parameters)
    stream.seek(start + taken)
    return value


def _read_measured(compiled: Compiled, stream: Any, parameters: dict[str, Any]) -> Any:
    data = bytearray()
    assert compiled.measure is not None
    measuring = compiled.measure(data, parameters)
    while (needed := _next_need(measuring)) and _fill(data, stream, needed):
        pass
    if needed is None:  # only the interpreter can tell what it needs
        rewindable = _Rewindable(stream, bytes(data))
        value = compiled.interpreter.decode_stream(rewindable, len(data) + PIECE, parameters)
        left = rewindable.left
    else:
        value, taken = compiled.decode_prefix(bytes(data), **parameters)
        left = len(data) - taken
    if left and not stream.seekable():
        raise DecodeError(f"{left} bytes past the value had to be read, and the stream cannot seek back", bytes(data))
    if left:
        stream.seek(-left, io.SEEK_CUR)
    return value


def _next_need(measuring: Any) -> int | None:
    with suppress(Exception, Unsure):
        return next(measuring, 0)
    return None


def _fill(data: bytearray, stream: Any, size: float) -> bool:
    """Say whether the stream had that much."""
    while len(data) < size:
        if not (piece := stream.read(min(size - len(data), PIECE))):
            return False
        data += piece
    return True


class _Rewindable(io.RawIOBase):
    """A stream that keeps what is read from it, so that the interpreter can seek there."""

    def __init__(self, stream: Any, data: bytes = b"") -> None:
        self._stream, self._data, self._at = stream, bytearray(data), 0

    @property
    def left(self) -> int:
        return max(0, len(self._data) - self._at)

    def read(self, size: int = -1) -> bytes:
        _fill(self._data, self._stream, self._at + size if size >= 0 else float("inf"))
        piece = bytes(self._data[self._at : self._at + size if size >= 0 else None])
        self._at += len(piece)
        return piece

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            _fill(self._data, self._stream, float("inf"))
        self._at = offset + [0, self._at, len(self._data)][whence]
        return self._at

    def tell(self) -> int:
        return self._at
