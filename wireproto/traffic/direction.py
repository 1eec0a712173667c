"""Read one direction of a captured stream, and find its frames again wherever the capture has lost them."""

from typing import Any

from ..errors import DecodeError
from ..protocol.wire import Channel
from ..schema.message import Unknown
from .account import counted
from .transcript import Entry, Transcript, message_in

MAX_CANDIDATES, MAX_PATCH = 8, 1 << 20
ENOUGH_MESSAGES = 4  # messages that confirm a candidate, if no segment ends where a frame does


class _Candidate:
    """A guess at where a frame begins."""

    def __init__(self, transcript: Transcript, is_patched: bool = False) -> None:
        self.transcript = transcript
        self.position = transcript.decoder.position
        self._is_patched = is_patched
        """Whether its first frame has zeros in place of a gap, and serves only to find the second."""
        self.entries: list[Entry] = []
        self.good = self.bad = self.ends = self.segments = 0

    def feed(self, data: bytes) -> None:
        entries = self.transcript.feed(data)
        if self._is_patched and entries:
            entries = entries[1:]
            self.position = self.transcript.first_stop
            self._is_patched = False
        self.entries += entries
        self.bad += sum(isinstance(entry, DecodeError) for entry in entries)
        self.good += sum(not isinstance(message_in(entry), DecodeError | Unknown) for entry in entries)
        self.segments += 1
        if not self.transcript.decoder.missing:
            self.ends += 1

    @property
    def is_refuted(self) -> bool:
        return self.transcript.is_out_of_sync or self.bad > self.good

    @property
    def is_confirmed(self) -> bool:
        is_at_an_end = not self.transcript.decoder.missing and (self.good > 0 or self.ends >= ENOUGH_MESSAGES)
        return is_at_an_end or self.good >= ENOUGH_MESSAGES * (1 + self.bad)


class DirectionReader:
    """Decodes one direction. Its methods give entries, mixed with strings that say what the capture lacks."""

    def __init__(self, channel: Channel[Any]) -> None:
        self.channel = channel
        self.time = 0.0
        self.transcript: Transcript | None = None
        """None until a frame's start is known."""
        self.skipped_segments = 0
        self._framer = channel.phases.framers(channel.phases.midstream)[0]
        self.has_silence = self._framer.quiet is not None
        """Whether silence can end a message."""
        self._candidates: list[_Candidate] = []
        self._position = self._lost_at = self._segments = self._to_skip = 0
        self._splits_frames = False

    def begin(self) -> None:
        self.transcript = Transcript(self.channel)

    def begin_datagrams(self) -> None:
        self.transcript = Transcript(self.channel, from_start=False)
        self.transcript.decoder.set_link(is_datagram=True, is_reliable=False)

    def take(self, data: bytes, is_whole: bool = True) -> list[Any]:
        """`is_whole` says that `data` is all of its segment."""
        position, self._position = self._position, self._position + len(data)
        if (transcript := self.transcript) is None:
            return self._resync(data, position, is_whole)
        entries = transcript.feed(data)
        if transcript.decoder.missing:
            self._splits_frames |= is_whole
        if transcript.is_out_of_sync:
            self._lose_sync(self._position)
        return entries

    def fall_silent(self, now: float) -> list[Any]:
        if self.transcript and 0 < (self.transcript.decoder.patience or 0) < now - self.time:
            return self.transcript.flush()
        return []

    def gap(self, size: int) -> list[Any]:
        found = self._adopt_best()
        start = self._position
        decoder = self.transcript.decoder if self.transcript else None
        self._to_skip = max(0, (decoder.min_missing if decoder else self._to_skip) - size)
        first = decoder.position if decoder else start
        if self.transcript and self._framer.is_checked:  # whole frames may wait behind a false start
            found += [entry for entry in self.transcript.finish() if not isinstance(entry, DecodeError)]
        transcript = self.transcript
        self._position += size
        self._lose_sync(self._position)
        if transcript and self._to_skip and size <= MAX_PATCH and not self._framer.recovers:
            transcript.feed(bytes(size))
            transcript.unpair()
            self._candidates.append(_Candidate(transcript, is_patched=True))
        with_them = f", and so is the frame that begins at byte {first}" if first < start else ""
        return [*found, f"bytes {start} to {start + size - 1} are missing from the capture{with_them}"]

    def end(self, is_closed: bool) -> list[Any]:
        """The stream ends. Unless its sender closed it, the capture may have cut a last line short."""
        found, transcript = self._adopt_best(), self.transcript
        self._lose_sync(self._position)
        if transcript is None:
            return found
        return found + (transcript.finish() if is_closed or self._framer.is_checked else transcript.cut_off())

    def _lose_sync(self, position: int) -> None:
        self.transcript = None
        self._lost_at = position
        self._segments = 0
        self._candidates = []

    def _resync(self, data: bytes, position: int, is_whole: bool) -> list[Any]:
        """With no known frame start: try the start of each segment as one, until a candidate is confirmed."""
        skip = min(self._to_skip, len(data)) or self._tail_in(data, is_whole)
        self._to_skip = max(0, self._to_skip - skip)
        self._segments += 1
        for each in self._candidates:
            each.feed(data)
        if skip < len(data):
            candidate = _Candidate(Transcript(self.channel, from_start=False, position=position + skip))
            candidate.feed(data[skip:])
            if self._framer.recovers:
                return self._adopt(candidate)
            self._candidates.append(candidate)
            if len(self._candidates) > MAX_CANDIDATES:
                del self._candidates[1]  # keep the oldest, which has lasted longest
        self._candidates = [each for each in self._candidates if not each.is_refuted]
        confirmed = next((each for each in self._candidates if each.is_confirmed), None)
        return self._adopt(confirmed) if confirmed else []

    def _tail_in(self, data: bytes, is_whole: bool) -> int:
        """How many bytes to skip, as they may be the end of a line whose start is not in the capture.

        None need be if a checksum or a start would expose such a line, or if the sender never splits its lines.
        """
        end = self._framer.separator_at(data, 0)
        if not end or self._framer.is_checked or self.channel.framing.start:
            return 0
        self._splits_frames |= is_whole and end in data and not data.endswith(end)
        if not (self._splits_frames or self._framer.leading_delimiter):
            return 0
        return data.index(end) + len(end) if end in data else len(data)

    def _adopt_best(self) -> list[Any]:
        """No more bytes will come to confirm a candidate, so take the first that has messages and no errors."""
        if self.transcript:
            return []
        best = next((each for each in self._candidates if each.good and not each.bad), None)
        return self._adopt(best) if best else self._skipped(self._position, self._segments)

    def _adopt(self, candidate: _Candidate) -> list[Any]:
        self.transcript, self._candidates = candidate.transcript, []
        return [*self._skipped(candidate.position, self._segments - candidate.segments), *candidate.entries]

    def _skipped(self, stop: int, segments: int) -> list[Any]:
        start, self._lost_at = self._lost_at, stop
        self.skipped_segments += segments
        if stop <= start:
            return []
        return [f"byte {start}: {counted(stop - start, 'byte')} passed over, in which no frame is known to begin"]
