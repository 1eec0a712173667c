"""`Decoder`: bytes in, messages out, however the bytes were split. It does no I/O."""

from collections.abc import Generator
from typing import Any, Generic, NamedTuple, TypeVar

from ..codec.runtime import NeedsInterpreter
from ..errors import DecodeError
from ..framing.base import EXCERPT_SIZE, Ending, Framer, Step, no_scan
from ..framing.recovery import Recovery
from ..schema.message import Message
from .phases import StateTracker

M = TypeVar("M", bound=Message)
RESTART_SILENCE = 0.5  # seconds of silence on a lossy line, after which to `restart`
UNBOUNDED = 1 << 62  # more bytes than any read has


class Span(NamedTuple):
    """A stretch of the stream, and what was read from it."""

    start: int
    data: bytes
    items: list[Any]
    framer: Framer


class Decoder(Generic[M]):
    """Turns one stream's bytes into messages, however they are split. Get one from `Channel.decoder`. It does no I/O.

    Bad input does not raise: each `DecodeError` comes in the list with the messages, in its place. After one that is
    `fatal`, the stream cannot be followed, and feeding more gives that error again.
    """

    __slots__ = (
        "_buffer",
        "_ending",
        "_failure",
        "_flushed",
        "_framer",
        "_max_errors",
        "_measuring",
        "_only_needs_bytes",
        "_recovery",
        "_scan",
        "_separator",
        "_spans",
        "backlog",
        "is_lossy",
        "is_strict",
        "missing",
        "position",
        "skipped",
        "tracker",
    )  # fmt: skip

    def __init__(self, framer: Framer, tracker: StateTracker | None = None, max_errors: int | None = None) -> None:
        self._framer, self._max_errors = framer, max_errors
        self.tracker = tracker
        """Tracks the state, for as long as the framing or the meaning of a tag may still change."""
        self._scan = no_scan if tracker else framer.scan
        self._buffer: bytearray | None = None
        self._failure: DecodeError | None = None
        self._recovery: Recovery | None = None
        self._measuring: Generator[int, None, int] | None = None
        self._spans: list[Span] | None = None
        self._separator: bytes | None = None
        self._ending = Ending.DATAGRAM if framer.needs_datagrams else None
        self._flushed = 0
        """The position after the last `flush`. It differs from `position` once a message has had a real ending."""
        self._only_needs_bytes = False
        """Whether the incomplete frame needs no look until `missing` more bytes have come."""
        self.is_strict = False
        """Whether an overlong line of plain text is fatal, instead of skipped."""
        self.is_lossy = False
        """Whether bytes may go missing, so that no error is fatal: it waits for `restart` instead."""
        self.position = 0
        """How many bytes of the stream have been consumed. Those of an incomplete message do not count yet."""
        self.missing = 0
        """0 between messages. Inside one, how many more bytes it needs; only an estimate if it states no length."""
        self.skipped = 0
        """How many bytes were skipped: noise, and blank lines."""
        self.backlog = False
        """Whether it stopped at `max_errors` with bytes still to decode. Feed it `b""` to go on."""

    def feed(self, data: bytes | bytearray | memoryview) -> list[M | DecodeError]:
        """Take the stream's next bytes, and give the messages and errors that they complete, in order."""
        if (buffer := self._buffer) is not None:
            if not self._only_needs_bytes:
                return self._continue(buffer, data)
            if len(data) < self.missing:
                buffer += data
                self.missing -= len(data)
                return []
            data, self._buffer, self.missing = b"".join((buffer, data)), None, 0
        elif type(data) is not bytes:
            data = memoryview(data).tobytes()
        items: list[Any] = []
        stop, why = self._scan(data, 0, items)
        if stop == len(data):
            self.position += stop
            return items
        if why > 0 and not (self._ending or self._recovery or self._scan is no_scan):
            self._buffer_rest(data, stop, why, None)
            return items
        return self._decode(data, stop, None if self._scan is no_scan else why, items, self._ending)

    def finish(self) -> list[M | DecodeError]:
        """Call it at the end of the stream. Gives a last unended line, say, or an error for an incomplete frame."""
        self._max_errors = None
        return self._drain(Ending.EOF)

    def follow(self, message: Message) -> None:
        """Tell it of a message that the other side sent, for a protocol whose framing or tags depend on the state."""
        if self.tracker:
            self.tracker.follow(type(message))

    def set_link(self, is_datagram: bool, is_reliable: bool = True) -> None:
        """Adapt to a link. With `is_datagram`, each `feed` holds whole frames, and is never joined to the next."""
        if is_datagram:
            self._ending = Ending.DATAGRAM
        self.is_lossy = not is_reliable
        self.is_strict &= is_reliable and not is_datagram

    def peek_whole(self, data: bytes) -> list[M] | None:
        """The messages in `data`, if it is valid frames alone and nothing is pending. It changes nothing."""
        if self._buffer is not None or self.tracker or self._recovery:
            return None
        items: list[Any] = []
        return items if self._framer.scan(data, 0, items)[0] == len(data) else None

    def record(self) -> list[Span]:
        """Gives a list to which, from now on, a `Span` is appended for all that is consumed."""
        self._spans, self._scan = [], no_scan
        return self._spans

    @property
    def min_missing(self) -> int:
        """How many of the next bytes are sure to belong to the message under way."""
        if self._ending:
            return UNBOUNDED
        return 0 if self._separator else self.missing

    @property
    def patience(self) -> float | None:
        """The seconds of silence after which to call `flush`, or None if silence would decide nothing now."""
        framer = self._framer
        if not self.missing or (framer.quiet_until_ended and self.position != self._flushed):
            return None
        return framer.quiet

    def flush(self) -> list[M | DecodeError]:
        """Call it after `patience` seconds of silence. Gives the messages and errors that the silence completes."""
        if self.patience is None or (self._buffer and not self._framer.ends_at_silence(bytes(self._buffer))):
            return []
        items = self._drain(Ending.SILENCE)
        self._flushed = self.position
        return items

    def restart(self) -> list[M | DecodeError]:
        """Call it after a long silence on a lossy line: the next byte begins a frame. Gives what the silence ends."""
        items = self._drain(Ending.GAP)
        if self._failure:
            self._start_afresh()
        return items

    def discard(self) -> list[DecodeError]:
        """Drop the incomplete message, even a line that a person may still be typing. Gives an error for it."""
        rest = bytes(self._buffer or b"")
        error = DecodeError("the rest of this message never came", rest[:EXCERPT_SIZE])
        self._locate(error, 0)
        error.is_noise = True
        self.position += len(rest)
        self._start_afresh()
        return [error] if rest else []

    def _start_afresh(self) -> None:
        self._failure = self._buffer = self._recovery = None
        self.missing = 0

    def _drain(self, ending: Ending) -> list[M | DecodeError]:
        return [] if self._buffer is None or self._failure else self._decode(bytes(self._buffer), 0, None, [], ending)

    def _continue(self, buffer: bytearray, data: bytes | bytearray | memoryview) -> list[M | DecodeError]:
        if self._failure:
            self.position, self.skipped = self.position + len(data), self.skipped + len(data)
            return [self._failure] if self._failure.fatal else []
        # A frame with no length is decoded from its start again only if this read doubles it, so time stays linear.
        if len(data) >= self.missing and (self._measuring is None or len(data) >= len(buffer)):
            return self._decode(b"".join((buffer, data)), 0, None, [], self._ending)
        buffer += data
        self.missing -= len(data)
        if self.missing <= 0:
            self.missing = self._measure_more(len(buffer))
        separator = self._separator
        has_ended = separator and buffer.find(separator, max(0, len(buffer) - len(data) - len(separator))) >= 0
        return self._decode(bytes(buffer), 0, None, [], None) if has_ended or not self.missing else []

    def _measure_more(self, size: int) -> int:
        """How many bytes a frame with no length still lacks, reading only what is new. 0 if it is time to decode it."""
        try:
            needed = next(self._measuring)  # type: ignore[arg-type]
        except (Exception, NeedsInterpreter):
            return 0
        return needed - size if needed <= self._framer.max_size else 0

    def _decode(self, data: bytes, at: int, why: int | None, items: list[Any], ending: Ending | None) -> list[Any]:
        """Alternate between the fast path and the slow one. `why` is given if a scan has just stopped at `at`."""
        needed = errors = 0
        while at < len(data) and errors != self._max_errors and not needed:
            if self.tracker or (self._recovery and self._recovery.is_suspect(self.position + at)):
                step = self._single_step(data, at, ending)
            else:
                if why is None:
                    at, why = self._scan_on(data, at, items)
                if at == len(data):
                    break
                step = (
                    Step(None, at, why) if why > 0 and not ending else self._framer.step_slowly(data, at, why, ending)
                )
            item, stop, needed, _ = self._resync_or_fail(step, data, at, ending) if step.is_out_of_sync else step
            if isinstance(item, DecodeError):
                self._locate(item, at)
                errors += 1
            if item is None:
                self.skipped += stop - at
            else:
                items.append(item)
            if self._spans is not None and stop > at:
                found = [] if item is None else [item]
                self._spans.append(Span(self.position + at, data[at:stop], found, self._framer))
            at, why = stop, None
            if self.tracker and item is not None and self._advance_state(self.tracker, item):
                break
        self._buffer_rest(data, at, needed, ending)
        return items

    def _locate(self, error: DecodeError, at: int) -> None:
        burst = self._recovery if self._recovery and self._recovery.in_burst else None
        error.position = burst.began if burst else self.position + at
        error.is_noise = error.is_noise or bool(burst)
        error.__traceback__ = error.__cause__ = error.__context__ = None  # they would keep the whole read alive

    def _scan_on(self, data: bytes, start: int, items: list[Any]) -> tuple[int, int]:
        count = len(items)
        stop, why = self._framer.scan(data, start, items)
        if self._spans is not None and stop > start:
            self._spans.append(Span(self.position + start, data[start:stop], items[count:], self._framer))
        return stop, why

    def _single_step(self, data: bytes, at: int, ending: Ending | None) -> Step:
        """One message at most, near noise or while the framing may change."""
        if recovery := self._recovery:
            if recovery.in_burst:
                return recovery.hunt(self._framer, data, at, self.position, ending)
            if recovery.is_suspect(self.position + at) and (
                refusal := recovery.skip_if_over_budget(self._framer, data, at, self.position)
            ):
                return refusal
        steps = []
        for framer in self.tracker.framers if self.tracker else [self._framer]:
            steps.append((framer, step := framer.step(data, at, ending)))
            if not step.is_out_of_sync:
                break
        self._framer, step = steps[0] if step.is_out_of_sync else steps[-1]
        return step

    def _advance_state(self, tracker: StateTracker, item: Any) -> bool:
        """Update the state for an item. Gives True to pause until the server has handled it, and knows the state."""
        tracker.step(type(item))
        if tracker.is_framer_final:
            self.tracker, self._framer = None, tracker.framers[0]
            self._scan = self._framer.scan if self._spans is None else no_scan
        return self.tracker is not None and tracker.asks_state

    def _resync_or_fail(self, step: Step, data: bytes, at: int, ending: Ending | None) -> Step:
        """The next frame's start is unknown: begin to look for it, or give up."""
        framer = self._framer
        if framer.recovers and not (self.is_strict and framer.is_human_text):
            self._recovery = self._recovery or Recovery(framer.max_size)
            return self._recovery.begin(framer, step, data, at, self.position)
        error = step.item or DecodeError("noise, where a frame should begin", data[at : at + EXCERPT_SIZE])
        assert isinstance(error, DecodeError)
        error.fatal = not (self.is_lossy or ending is Ending.DATAGRAM)
        error.is_noise = not error.fatal
        self._failure = error
        if self.is_lossy and not ending:
            error.reason += "; with no checksum, nothing is read until the line falls silent"
        return Step(error, len(data))

    def _buffer_rest(self, data: bytes, at: int, needed: int, ending: Ending | None) -> None:
        """Buffer the bytes from `at` on, and note what they wait for."""
        framer, in_burst = self._framer, bool(self._recovery and self._recovery.in_burst)
        self.position += at
        self.backlog = at < len(data) and not needed
        self._buffer = bytearray(memoryview(data)[at:]) if at < len(data) or self._failure or in_burst else None
        self.missing = needed - len(data) if needed else int(in_burst or bool(self._failure and self.is_lossy))
        self._separator = framer.separator_at(data, at) if self.missing else None
        self._measuring = framer.measure(self._buffer, 0) if needed and framer.measure and self._buffer else None
        self._only_needs_bytes = bool(needed) and not (
            self._separator or self._measuring or self._recovery or self._failure
        )
        if self.backlog:
            self.missing = 0
        elif ending is Ending.DATAGRAM or (ending and at == len(data) and not self._failure):
            self._start_afresh()
