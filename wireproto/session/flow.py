"""Flow control for a whole server: senders wait for peers that read slowly, and those that stop are dropped."""

from collections import Counter
from math import inf
from typing import Protocol

from .limits import Limits
from .link import HIGH_WATER, Clock, Link, Timer

INTERVAL = 0.25  # seconds between looks at the congested peers
FIRST_READ_TIMEOUT = 2.0  # for a peer to show that it reads at all, while others wait for room


class Peer(Protocol):
    link: Link
    handling: type | None
    """The class of the last message that it sent."""
    last_active: float

    def hold(self) -> None: ...
    def resume(self) -> None: ...
    def drop(self) -> None: ...


class _Lag:
    """How far behind one congested peer is."""

    def __init__(self, undelivered: int, now: float) -> None:
        self.unsent = 0
        self.undelivered = undelivered
        """What the link would report, had the peer read nothing since we last looked."""
        self.began = self.progressed = now
        self.is_in_the_way = False
        """Whether other peers, or an async method, are waiting for it."""
        self.sent_by: Counter[Peer] = Counter()
        self.waiting: dict[Peer, None] = {}


class Flow:
    def __init__(self, limits: Limits, clock: Clock) -> None:
        self._limits, self._clock = limits, clock
        self._max_unsent, self._max_total = limits.max_unsent or inf, limits.max_unsent_total or inf
        self.lags: dict[Peer, _Lag] = {}
        self._waits: Counter[Peer] = Counter()
        self._timer: Timer | None = None
        self._total = self._last_total = 0
        self.is_crowded = False
        """Whether so much is unsent that messages with large answers must wait."""
        self._bulky: set[type | None] = set()
        self._awaiting_room: dict[Peer, None] = {}

    def congested(self, reader: Peer) -> None:
        self.lags[reader] = _Lag(reader.link.undelivered(), self._clock.time())
        if self._timer is None:
            self._timer = self._clock.call_later(INTERVAL, self._review)

    def caught_up(self, reader: Peer) -> None:
        if lag := self.lags.pop(reader, None):
            self._measured(lag, 0)
            self._release(lag)

    def wrote(self, reader: Peer, size: int, sender: Peer | None) -> None:
        """`size` bytes were written to a congested peer, because of something that `sender` did."""
        lag = self.lags[reader]
        lag.undelivered += size if lag.unsent else 0  # the first write came before we looked
        self._measured(lag, reader.link.unsent())
        if sender and size >= HIGH_WATER // 4:
            self._bulky.add(sender.handling)
        if sender is not reader and self._is_over(lag):
            lag.is_in_the_way = True
            if sender:
                lag.sent_by[sender] += size
                if lag.sent_by[sender] > HIGH_WATER:  # a few small messages do not make their sender wait
                    self._make_wait(sender, lag)
        if lag.unsent > 2 * self._max_total:
            self._drop(reader)

    def holds(self, sender: Peer) -> bool:
        """Whether `sender` waits for peers that it has congested."""
        return sender in self._waits

    def must_wait_for_room(self, peer: Peer, cls: type | None) -> bool:
        """Whether handling a `cls` would add too much. If so, `peer` is resumed when there is room."""
        if self.is_crowded and cls in self._bulky:
            self._awaiting_room[peer] = None
            return True
        return False

    def must_pause(self, peer: Peer, cls: type | None) -> bool:
        """Whether an async method that is handling a `cls` has sent too much to go on."""
        if (lag := self.lags.get(peer)) and self._is_over(lag):
            lag.is_in_the_way = True  # the method may hold a lock
            return True
        return peer in self._waits or self.must_wait_for_room(peer, cls)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _is_over(self, lag: _Lag) -> bool:
        return self.is_crowded or lag.unsent > self._max_unsent

    def _make_wait(self, sender: Peer, lag: _Lag) -> None:
        if sender not in lag.waiting:
            lag.waiting[sender] = None
            self._waits[sender] += 1
            sender.hold()

    def _release(self, lag: _Lag) -> None:
        for sender in lag.waiting:
            self._waits[sender] -= 1
            if not self._waits[sender]:
                del self._waits[sender]
                self._clock.call_soon(sender.resume)
        lag.waiting.clear()
        lag.sent_by.clear()
        lag.is_in_the_way = False

    def _measured(self, lag: _Lag, unsent: int) -> None:
        self._total += unsent - lag.unsent
        lag.unsent = unsent
        self.is_crowded = self._total > self._max_total / 4
        if self._awaiting_room and not self.is_crowded:
            for peer in reversed(self._awaiting_room):  # so that a crowd that never reads keeps no newcomer waiting
                self._clock.call_soon(peer.resume)
            self._awaiting_room.clear()

    def _review(self) -> None:
        now, limits = self._clock.time(), self._limits
        for reader, lag in list(self.lags.items()):
            self._measured(lag, reader.link.unsent())
            if (undelivered := reader.link.undelivered()) < lag.undelivered:
                lag.progressed = reader.last_active = now
            lag.undelivered = undelivered
            timeout = limits.send_timeout or inf
            if not self._is_over(lag):
                self._release(lag)
            elif self._awaiting_room and lag.progressed < lag.began + 2 * INTERVAL:  # that was only buffers filling
                timeout = min(timeout, FIRST_READ_TIMEOUT)
            elif lag.is_in_the_way or self.is_crowded:
                timeout = min(timeout, limits.stall_timeout or inf)
            if now - lag.progressed >= timeout:
                self._drop(reader)
        if self._total > self._last_total > self._max_total:
            self._shed()
        self._last_total = self._total
        self._timer = self._clock.call_later(INTERVAL, self._review) if self.lags else None

    def _shed(self) -> None:
        """What cannot be made to wait, such as a task of the user's own, goes on adding: drop those furthest behind."""
        while self._total > self._max_total:
            self._drop(max(self.lags, key=lambda reader: self.lags[reader].unsent))

    def _drop(self, reader: Peer) -> None:
        self.caught_up(reader)
        reader.drop()
