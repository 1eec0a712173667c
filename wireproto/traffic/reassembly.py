"""Put the segments of one TCP connection in the order in which its peers read them."""

import heapq
from bisect import bisect
from itertools import count
from math import inf
from typing import NamedTuple

from .conversation import LATE, Conversation
from .packets import ACK, FIN, PUSH, RST, SYN

# Times are in seconds of the capture.
REORDER_TIMEOUT = 1.0  # to wait for a missing segment that was acknowledged, or that may precede the first one seen
RETRANSMIT_TIMEOUT = 120.0  # to wait for one that was not acknowledged, and so may be sent again
MAX_HELD = 4 << 20  # bytes held behind a missing segment, after which it is given up
OVERHEAD = 200  # bytes that each held segment counts for, besides its data
MAX_GAPS = 1024  # gaps remembered, to tell a late segment from a repeated one
MAX_OPENING = 8  # with no SYN: segments held, before the earliest is taken to be the start
WINDOW = 1 << 30  # no peer takes a segment that is further ahead
_serials = count()


class _Held(NamedTuple):
    start: int
    serial: int
    time: float
    data: bytes
    length: int
    acknowledged: int | None
    is_last: bool


class _Half:
    """One direction. Its offsets count from the sequence number `first`."""

    def __init__(self, is_server: bool) -> None:
        self.is_server = is_server
        self.first: int | None = None
        self.origin: int | None = None
        """Where reading began. None while an earlier segment may yet come."""
        self.offset = self.acknowledged = self.held_size = 0
        self.held: list[_Held] = []
        self.has_syn = self.has_ended = False
        self.time = self.seen_at = -inf
        self.gaps: list[int] = []
        """The start and the end of each gap, alternately."""

    def offset_of(self, sequence: int) -> int:
        """The offset of a 32-bit sequence number: of those that it could mean, the nearest to `offset`."""
        return self.offset + (sequence - (self.first or 0) - self.offset + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


class Reassembly:
    def __init__(self, conversation: Conversation, time: float) -> None:
        self.conversation, self._opened_at = conversation, time
        self._halves = _Half(False), _Half(True)
        self._trusts_acks = self._is_reset = self.is_waiting = False

    @property
    def is_closed(self) -> bool:
        return self._is_reset or (self._halves[0].has_ended and self._halves[1].has_ended)

    def is_new_connection(self, is_server: bool, time: float, sequence: int, flags: int, length: int) -> bool:
        """Whether this segment is of a new connection between the same ports."""
        half, other = self._halves[is_server], self._halves[not is_server]
        if flags & SYN:
            start = half.offset_of(sequence + 1)
            if half.first is None or half.origin is None:
                return self.is_closed or (half.first is not None and not -MAX_HELD < start <= 0)
            is_old = half.offset + other.offset > 0 and time - self._opened_at > REORDER_TIMEOUT and not flags & ACK
            return start != half.origin or self.is_closed or is_old
        if not length or half.first is None or flags & RST:
            return False
        start = half.offset_of(sequence)
        if half.has_ended:
            return start + length > half.offset + 1 or start < (half.origin or 0) - 1
        is_stale = start < half.offset and length > 1 and time - half.seen_at > RETRANSMIT_TIMEOUT
        if half.origin is not None and (is_stale or (half.has_syn and start < half.origin - 1)):
            return True
        return not (half.origin or 0) - MAX_HELD < start < half.offset + (MAX_HELD if self._is_reset else WINDOW)

    def add_in_turn(self, is_server: bool, time: float, sequence: int, acked: int, data: bytes) -> bool:
        """The fast path of `add`: for the very next bytes, which acknowledge all of the other side's. Else False."""
        half, other = self._halves[is_server], self._halves[not is_server]
        if self.is_waiting or half.origin is None or other.origin is None or half.has_ended or self._is_reset:
            return False
        if (sequence - (half.first or 0) - half.offset | acked - (other.first or 0) - other.offset) & 0xFFFFFFFF:
            return False
        self._trusts_acks, other.acknowledged = True, max(other.acknowledged, other.offset)
        half.offset += len(data)
        half.time = half.seen_at = time
        self.conversation.take(is_server, time, data)
        return True

    def add(self, is_server: bool, time: float, sequence: int, acked: int, flags: int, data: bytes, size: int) -> None:
        half, other = self._halves[is_server], self._halves[not is_server]
        if flags & RST:  # a peer accepts a reset only at the next sequence number, and data in flight may still follow
            self._is_reset |= half.first is None or 0 <= half.offset_of(sequence) - half.offset <= half.has_ended
            return
        if half.first is None and size == 1 and not flags & (SYN | FIN | PUSH):  # a keepalive
            return
        half.seen_at = time
        if flags & SYN or (half.first is None and (size or flags & FIN)):
            sequence = self._open(half, sequence, bool(flags & SYN))
        acknowledged = self._note_acknowledged(other, acked) if flags & ACK else None
        start = half.offset_of(sequence)
        is_in_turn = start == half.offset and half.origin is not None and not (self.is_waiting or flags & FIN)
        if is_in_turn and size == len(data) and (acknowledged is None or acknowledged <= other.offset):
            if size:
                half.offset, half.time = start + size, time
                self.conversation.take(is_server, time, data)
        elif size or flags & FIN:
            heapq.heappush(half.held, _Held(start, next(_serials), time, data, size, acknowledged, bool(flags & FIN)))
            half.held_size += len(data) + OVERHEAD
            self._fix_origin(half if len(half.held) > MAX_OPENING else other)
            self.advance(time)
        elif self.is_waiting:
            self.advance(time)

    def pause(self) -> None:
        """The capture is live, and nothing more has come."""
        for half in self._halves:
            self._fix_origin(half)
        self.advance(-inf)

    def advance(self, now: float) -> None:
        """Deliver the segments that are in order, and those that have waited long enough."""
        while halves := sorted((half for half in self._halves if half.held), key=lambda half: half.held[0].serial):
            if ready := next(filter(self._is_ready, halves), None):
                self._deliver(ready)
            elif overdue := next((half for half in halves if self._has_waited(half, now)), None):
                self._stop_waiting(overdue)
            else:
                break
        self.is_waiting = bool(halves)

    def finish(self, now: float) -> None:
        self.advance(inf)
        for half in self._halves:
            if half.origin is not None and half.acknowledged > half.offset + 1 and not half.has_ended:
                self._skip_to(half, half.acknowledged)
            if not half.has_ended:
                self.conversation.end(half.is_server, now, is_closed=False)

    def _open(self, half: _Half, sequence: int, is_syn: bool) -> int:
        sequence += is_syn
        half.first = sequence if half.first is None else half.first
        if is_syn and half.origin is None:
            half.origin = half.offset = half.offset_of(sequence)
            half.has_syn = True
            self.conversation.begins_here(half.is_server)
        return sequence

    def _note_acknowledged(self, half: _Half, number: int) -> int | None:
        """The offset in `half` that `number` acknowledges, or None if it cannot be trusted.

        Synthetic captures have arbitrary numbers, so none is trusted until one has matched the stream.
        """
        if half.first is None:
            return None
        place = half.offset_of(number)
        if half.origin is None and half.held and place > half.held[0].start:
            self._fix_origin(half)
        self._trusts_acks |= place == half.offset
        if not self._trusts_acks or place > half.offset + WINDOW:
            return None
        if place > half.acknowledged:
            half.acknowledged = place
        return place

    def _fix_origin(self, half: _Half) -> None:
        """Stop waiting for an earlier segment: reading begins at the first one held."""
        if half.origin is None and half.held:
            half.origin = half.offset = half.held[0].start

    def _is_ready(self, half: _Half) -> bool:
        """A segment waits for what it acknowledges, since it may be the reply to that."""
        head, other = half.held[0], self._halves[not half.is_server]
        is_early = head.acknowledged is not None and head.acknowledged > other.offset and not other.has_ended
        return half.origin is not None and head.start <= half.offset and not is_early

    def _has_waited(self, half: _Half, now: float) -> bool:
        head = half.held[0]
        may_be_resent = half.origin is not None and head.start > max(half.offset, half.acknowledged)
        return half.held_size > MAX_HELD or now - head.time > (RETRANSMIT_TIMEOUT if may_be_resent else REORDER_TIMEOUT)

    def _stop_waiting(self, half: _Half) -> None:
        """Stop waiting, and skip what the first held segment lacks: it is not in the capture."""
        other, acknowledged = self._halves[not half.is_server], half.held[0].acknowledged
        self._fix_origin(half)
        self._fix_origin(other)
        if acknowledged is not None and acknowledged > other.offset + 1 and not other.has_ended:  # 1 may be a FIN
            if other.held and other.held[0].start < acknowledged and half.held[0].start <= half.offset:
                return self._deliver(other)
            self._skip_to(other, min([acknowledged, *(held.start for held in other.held[:1])]))
            if half.held[0].start > half.offset:
                return self._skip_to(half, half.held[0].start)
        return self._deliver(half)

    def _deliver(self, half: _Half) -> None:
        start, _, time, data, length, _, is_last = heapq.heappop(half.held)
        half.held_size -= len(data) + OVERHEAD
        half.time = max(time, half.time)
        if start < (half.origin or 0) and length > 1 and not half.has_syn:
            self.conversation.note_late(half.is_server, time, min(length, (half.origin or 0) - start))
        elif length and (start + length <= half.offset or half.has_ended):
            self.conversation.passed[LATE if bisect(half.gaps, start) % 2 else "sent again"] += 1
        if half.has_ended:
            return
        self._skip_to(half, start)
        if fresh := data[half.offset - start :]:
            half.offset += len(fresh)
            self.conversation.take(half.is_server, half.time, fresh, is_whole=len(data) == length)
        self._skip_to(half, start + length)
        if is_last and start + length == half.offset:
            half.has_ended = True
            self.conversation.end(half.is_server, half.time, is_closed=True)

    def _skip_to(self, half: _Half, stop: int) -> None:
        if stop > half.offset:
            self.conversation.gap(half.is_server, stop - half.offset)
            half.gaps = [*half.gaps[2 - 2 * MAX_GAPS :], half.offset, stop]
            half.offset = stop
