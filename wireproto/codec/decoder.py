"""`Decoder`: bytes in, messages out, however the bytes were split. It does no I/O."""

from typing import Any, Generic, TypeVar

from ..errors import DecodeError
from ..schema.message import Message
from .cutter import Cutter, Ending, no_scan

M = TypeVar("M", bound=Message)


class Decoder(Generic[M]):
    """The receiving end of one stream.

    Errors come in the list with the messages, each in its place, so that nothing around them is lost.
    After one that is `fatal`, the stream cannot be followed, and feeding it more gives that error again.
    """

    __slots__ = (
        "_buffer", "_cutter", "_failure", "_flushed", "_later", "_max_errors", "_scan", "backlog",
        "missing", "position", "skipped",
    )  # fmt: skip

    def __init__(self, cutter: Cutter, opening: Cutter | None = None, max_errors: int | None = None) -> None:
        self._cutter = opening or cutter
        self._later = cutter if opening else None
        self._scan = no_scan if opening else cutter.scan
        self._buffer: bytearray | None = None
        self._failure: DecodeError | None = None
        self._flushed = 0
        self._max_errors = max_errors
        self.position = 0
        """How many bytes of the stream have been dealt with."""
        self.missing = 0
        """How many more bytes the message under way needs, as far as is known; 0 between messages."""
        self.skipped = 0
        """How many bytes were passed over: garbage before a sync word, and blank lines."""
        self.backlog = False
        """Whether it stopped at `max_errors` with bytes in hand. Feed it `b""` to go on."""

    def feed(self, data: bytes | bytearray | memoryview) -> list[M | DecodeError]:
        """All that `data` completes."""
        if self._buffer is not None:
            return self._continue(self._buffer, data)
        if type(data) is not bytes:
            data = memoryview(data).tobytes()
        items: list[Any] = []
        stop, why = self._scan(data, 0, items)
        if stop == len(data):
            self.position += stop
            return items
        return self._decode(data, stop, why, items, None)

    def finish(self) -> list[M | DecodeError]:
        """At the end of the stream: a last line with no ending, or an error for a frame cut short."""
        self._max_errors = None
        return self._drain(Ending.EOF)

    @property
    def certainly_missing(self) -> int:
        """How many of the next bytes are sure to belong to the message under way."""
        return 0 if self._cutter.separator else self.missing

    @property
    def patience(self) -> float | None:
        """On a wire where silence can end a message: the seconds of it after which to call `flush`."""
        cutter = self._cutter
        if not self._buffer or (cutter.quiet_until_ended and self.position != self._flushed):
            return None
        return cutter.quiet

    def flush(self) -> list[M | DecodeError]:
        """What the silence has ended."""
        if self.patience is None:
            return []
        items = self._drain(Ending.SILENCE)
        self._flushed = self.position
        return items

    def _drain(self, ending: Ending) -> list[M | DecodeError]:
        return self._decode(bytes(self._buffer), 0, None, [], ending) if self._buffer else []

    def _continue(self, buffer: bytearray, data: bytes | bytearray | memoryview) -> list[M | DecodeError]:
        if self._failure:
            return [self._failure]
        if len(data) >= self.missing:
            return self._decode(b"".join((buffer, data)), 0, None, [], None)
        buffer += data
        self.missing -= len(data)
        separator = self._cutter.separator
        if separator and buffer.find(separator, max(0, len(buffer) - len(data) - len(separator))) >= 0:
            return self._decode(bytes(buffer), 0, None, [], None)
        return []

    def _decode(self, data: bytes, at: int, why: int | None, items: list[Any], ending: Ending | None) -> list[Any]:
        """Scan and judge by turns. `why` is given if a scan has just stopped at `at`."""
        needed = errors = 0
        while at < len(data) and errors != self._max_errors:
            count = len(items)
            if why is None or self._later:
                at, why = self._cutter.scan(data, at, items)
            if at < len(data) and not (self._later and len(items) > count):
                if why > 0 and not ending:
                    needed = why
                    break
                item, stop, needed = self._cutter.judge(data, at, why, ending)
                if isinstance(item, DecodeError):
                    item.position, errors = self.position + at, errors + 1
                    item.__traceback__ = item.__cause__ = item.__context__ = None  # they hold the whole read
                    self._failure = item if item.fatal else None
                if item is not None:
                    items.append(item)
                elif needed:
                    break
                else:
                    self.skipped += stop - at
                at = stop
            if self._later and len(items) > count and not isinstance(items[-1], DecodeError):
                self._cutter, self._scan, self._later = self._later, self._later.scan, None
            why = None
        self.position += at
        self._buffer = bytearray(memoryview(data)[at:]) if at < len(data) or self._failure else None
        self.missing = max(0, needed - len(data))
        self.backlog = at < len(data) and not needed
        return items
