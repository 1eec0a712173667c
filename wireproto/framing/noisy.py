"""The framer of `Frames` that can resynchronise after noise."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from math import inf
from typing import Any

from ..codec.runtime import NeedsInterpreter
from ..errors import DecodeError
from ..schema import nodes as n
from ..schema.constructs import Nested, Window
from ..schema.describe import describe
from ..schema.message import Unknown
from .base import EXCERPT_SIZE, TOO_LARGE, UNDECIDED, Ending, Framing, MessageSet, Step, find_start, out_of_sync
from .envelope import Envelope
from .frame_codec import unknown_type
from .frame_source import generate_check, generate_peek, length_limit
from .plain import PlainFramer
from .recovery import ends_in_a_frame

QUIET = 0.05  # seconds of silence, after which an incomplete frame may be dropped as a false start
LOOKAHEAD = 512  # bytes of a frame of unknown type, within which a valid frame inside it shows it to be noise


class NoisyFramer(PlainFramer):
    """Checks that a header is plausible before it waits for the frame or reports an error in it."""

    recovers = True
    quiet = QUIET

    def __init__(self, frames: Framing, envelope: Envelope, message_set: MessageSet) -> None:
        super().__init__(frames, envelope, message_set)
        self.is_checked, self._sync = self.envelope.is_checked, self.envelope.sync
        self.min_frame_size = n.min_size(self.envelope.node) if self._sync else 1

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        if not self._may_be_sync(data, start):
            return out_of_sync(None, start)
        if (header := self._header(data, start)) is None:
            return super().step_slowly(data, start, why, ending)
        stop, tag, length = header
        if tag is not None and not self.frame_codec.knows(tag):
            return self._step_unknown(data, start, stop, tag, length, ending)
        if length > length_limit(self.envelope):
            return super().step_slowly(data, start, TOO_LARGE, ending)
        low, high = self._lengths(tag)
        if low <= length <= high and stop > len(data) and not self.envelope.is_inline:
            return self._incomplete(data, start, stop, ending)
        if low <= length <= high or (stop <= len(data) and self._is_valid(data, start)):
            return super().step_slowly(data, start, UNDECIDED, ending)
        reason = f"no message of this type has a length of {length}"
        return out_of_sync(DecodeError(reason, data[start : start + EXCERPT_SIZE]), start)

    def candidate(self, data: bytes, start: int) -> int:
        return find_start(data, self._sync, start) if self._sync else start

    def probe(self, data: bytes, start: int) -> int:
        if (header := self._header(data, start)) is None:
            return len(data) + 1 if self._may_be_cut(data, start) else 0
        stop, tag, length = header
        if not (tag is None or self.frame_codec.knows(tag) or (self.delivers_unknown and not self.envelope.is_inline)):
            return 0
        if self.envelope.is_inline:
            stop = self._measured(data, start)
            return stop if stop - start <= self.max_frame_size else 0
        low, high = self._lengths(tag)
        return stop if low <= length <= high else 0

    def verify(self, data: bytes, start: int, stop: int) -> Step | None:
        found: list[Any] = []
        if not (self.envelope.is_inline or self._is_valid(data, start)):
            return None
        end, _ = self.scan_one(data, start, found)
        if found or self.envelope.is_inline:
            return Step(found[0], end) if found else None
        step = super().step_slowly(data, start, UNDECIDED, Ending.EOF)
        return None if step.is_out_of_sync else step

    def ends_at_silence(self, data: bytes) -> bool:
        return self._is_whole_unknown(data) or ends_in_a_frame(self, data)

    def _step_unknown(self, data: bytes, start: int, stop: int, tag: Any, length: int, ending: Ending | None) -> Step:
        """Decide whether a header of unknown type begins a real frame, or is noise."""
        if self.envelope.is_inline:  # only a silence can show where it ends
            if ending and (step := self._to_the_end(data, start)):
                return step
            is_noise = ending or len(data) - start > LOOKAHEAD or self._holds_a_frame(data, start, len(data))
            return out_of_sync(None, start) if is_noise else Step(None, start, len(data) + 1)
        if length > length_limit(self.envelope):
            return out_of_sync(None, start)
        if stop > len(data):
            is_watched = not self.delivers_unknown and len(data) - start < LOOKAHEAD
            if ending or (is_watched and self._holds_a_frame(data, start, start + self.envelope.lead + 1)):
                return out_of_sync(None, start)
            return Step(None, start, len(data) + 1 if is_watched else stop)
        if is_valid := self._is_valid(data, start):
            return super().step_slowly(data, start, UNDECIDED, ending)
        if is_valid is False or not self._sync or not self._may_be_sync(data, stop):
            return out_of_sync(None, start)
        if stop + len(self._sync) > len(data) and not ending:  # it cannot be checked, so wait for the next sync word
            return Step(None, start, stop + len(self._sync))
        payload = data[stop - self.envelope.trail - length : stop - self.envelope.trail]
        item = Unknown(tag, payload) if self.delivers_unknown else unknown_type(tag)
        if isinstance(item, DecodeError):
            item.data = data[start:stop]
        return Step(item, stop)

    def _may_be_sync(self, data: bytes, start: int) -> bool:
        """Whether the sync word is at `start`, as far as `data` goes."""
        return self._sync.startswith(data[start : start + len(self._sync)])

    def _is_whole_unknown(self, data: bytes) -> bool:
        header = self._header(data, 0)
        if header is None or header[1] is None or self.frame_codec.knows(header[1]):
            return False
        return bool(self._to_the_end(data, 0)) if self.envelope.is_inline else header[0] == len(data)

    def _to_the_end(self, data: bytes, start: int) -> Step | None:
        """Read all the rest of `data` as one frame with no length, if its checksum is then right."""
        with suppress(Exception):
            if self.is_checked and len(data) - start <= LOOKAHEAD:
                fields = self.frame_codec.parse(Window(data[start:], None, 0), to_the_end=True)
                return Step(self.frame_codec.read_message(data[start:], fields), len(data))
        return None

    def _holds_a_frame(self, data: bytes, start: int, before: int) -> bool:
        """Whether a valid frame begins between `start` and `before`."""
        stops = ((at, self.probe(data, at)) for at in range(start + 1, min(before, len(data))))
        return any(
            0 < stop <= len(data) and stop - at <= LOOKAHEAD and self.verify(data, at, stop) for at, stop in stops
        )

    def _header(self, data: bytes, start: int) -> tuple[int, Any, int] | None:
        """The frame's end, type and stated length, or None if its header cannot be read."""
        try:
            stop, tag, length = self._peek(data, start)
        except (Exception, NeedsInterpreter):
            return None
        if self.envelope.has_varying_trail and not self.envelope.is_inline and stop <= len(data):
            stop = self._measured(data, start) or stop
        return stop, tag, length

    def _may_be_cut(self, data: bytes, start: int) -> bool:
        """Whether a header that cannot be read may only be unfinished."""
        if len(data) - start > self.envelope.lead + EXCERPT_SIZE or not self._may_be_sync(data, start):
            return False
        return bool(super().step_slowly(data, start, UNDECIDED, None).needed)

    def _is_valid(self, data: bytes, start: int) -> bool | None:
        """Whether the frame's own fields are valid. None if its checksum depends on its type, which is unknown."""
        try:
            self._check(data, start)
        except LookupError:
            return None
        except (Exception, NeedsInterpreter):
            return False
        return True

    def _lengths(self, tag: Any) -> tuple[float, float]:
        return self._lengths_by_tag.get(tag) or (0, length_limit(self.envelope))

    @cached_property
    def _lengths_by_tag(self) -> dict[Any, tuple[float, float]]:
        """The least and greatest length of each type, so that a false length is rejected and not waited for."""
        envelope, limit = self.envelope, length_limit(self.envelope)
        lengths: dict[Any, tuple[float, float]] = {}
        if envelope.is_inline or self.frame_codec.wildcards or (envelope.is_transformed and not envelope.trim_zeros):
            return {}
        inner = envelope.extent.inner if isinstance(envelope.extent, n.Wrapper) else envelope.payload
        if any(isinstance(part, n.Aligned | n.Padded | n.Branch | n.Varint | n.Sized) for part in n.walk(inner)):
            return {}
        for tag, classes in self.frame_codec.tagged.items():
            sizes = [n.size_range(describe(Nested(cls))) for cls in classes]
            low = 0 if envelope.trim_zeros else min(size for size, _ in sizes)
            high = max(size if is_fixed and not self.message_set.extensible else inf for size, is_fixed in sizes)
            lengths[tag] = low + n.min_size(inner), min(high + n.min_size(inner), limit)
        return lengths if "type" in envelope.fields or len(lengths) == 1 else {}

    @cached_property
    def _peek(self) -> Callable[[bytes, int], tuple[int, Any, int]]:
        return generate_peek(self.envelope)

    @cached_property
    def _check(self) -> Callable[[bytes, int], None]:
        return generate_check(self.envelope)
