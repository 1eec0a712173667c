"""Finding the next frame after noise, with one error for each burst, and in linear time."""

from ..errors import DecodeError
from .base import EXCERPT_SIZE, Ending, Framer, Step, out_of_sync

# A false start may claim to be large, and checking it costs that much. Larger ones draw on a budget.
FREE_SIZE = 1024
CREDIT_PER_BYTE = 512
CREDIT_IN_FRAMES = 64  # the most that is saved up, in frames of the largest size


class Recovery:
    """One stream's search for frames after noise.

    Its attributes are positions in the stream. In its methods, `start` is an index into `data`, and `base` is the
    position of `data` in the stream.
    """

    def __init__(self, max_size: int) -> None:
        self.in_burst = False
        self.suspect_until = 0
        """The furthest end of a false frame. Checking any frame that begins before it draws on the budget."""
        self.began = 0
        """Where the latest burst began."""
        self._credited = 0
        """The position up to which credit has been given."""
        self._noise: bytes | None = None
        """The burst so far, until it has been reported."""
        self._credit = self._most_credit = CREDIT_IN_FRAMES * max_size

    def is_suspect(self, position: int) -> bool:
        return self.in_burst or position < self.suspect_until

    def begin(self, framer: Framer, step: Step, data: bytes, start: int, base: int) -> Step:
        """Begin a burst at `start`. Gives `step`, with the burst's error if it is time to report that."""
        self.in_burst, self.began = True, base + start
        self._noise = None if step.item else b""
        if framer.is_checked:
            self.suspect_until = max(self.suspect_until, base + min(framer.probe(data, start), len(data)))
        return step._replace(item=step.item or self._report(framer, data[start : step.stop]))

    def skip_if_over_budget(self, framer: Framer, data: bytes, start: int, base: int) -> Step | None:
        """Treat the frame at `start` as noise if checking it would pass the budget. Otherwise None."""
        stop = framer.probe(data, start)
        return None if stop > len(data) or self._affords(stop - start, base + start) else out_of_sync(None, start)

    def hunt(self, framer: Framer, data: bytes, start: int, base: int, ending: Ending | None) -> Step:
        """The frame at `start`; or else how far the noise goes, with the burst's error if it is time to report that."""
        at, needed = start, 0
        while (at := framer.candidate(data, at)) < len(data):
            stop = framer.probe(data, at)
            if stop > len(data) and not ending:
                needed = stop
                break
            if 0 < stop <= len(data) and self._affords(stop - at, base + at):
                if step := framer.verify(data, at, stop):
                    if at == start:
                        self.in_burst = False
                        return step
                    self._credit += stop - at  # it will be checked again
                    break
                self.suspect_until = max(self.suspect_until, base + stop)
            at += 1
        return Step(self._report(framer, data[start : min(at, start + EXCERPT_SIZE)]), at, needed)

    def _affords(self, size: int, position: int) -> bool:
        if size <= FREE_SIZE:
            return True
        self._credit = min(self._credit + CREDIT_PER_BYTE * (position - self._credited), self._most_credit)
        self._credited = position
        if size > self._credit:
            return False
        self._credit -= size
        return True

    def _report(self, framer: Framer, more: bytes) -> DecodeError | None:
        """Add to the burst. Gives its one error, as soon as it is long enough to have been a frame."""
        if self._noise is None:
            return None
        self._noise += more
        if len(self._noise) < min(framer.min_frame_size, EXCERPT_SIZE):
            return None
        error, self._noise = DecodeError("noise, where a frame should begin", self._noise[:EXCERPT_SIZE]), None
        return error


def ends_in_a_frame(framer: Framer, data: bytes) -> bool:
    """Whether a valid frame ends just where `data` does, so that an incomplete one before it was a false start."""
    recovery, at = Recovery(framer.max_size), 0
    while at < len(data):
        recovery.in_burst = True
        at = recovery.hunt(framer, data, at, 0, Ending.EOF).stop
    return not recovery.in_burst
