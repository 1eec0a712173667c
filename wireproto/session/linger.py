"""Closing a server's links so that each peer gets all that was written to it."""

from math import inf

import msgspec

from .link import Clock, Link, Timer

LINGER = 5.0  # seconds that a peer which has everything gets to close its side
INTERVAL = 0.25


class _Closing(msgspec.Struct, gc=False):
    is_to_reset: bool
    undelivered: float = inf
    progressed: float = 0


class Lingering:
    """Links that are done with, and stay open a while.

    Closing a socket with unread input resets it, which can destroy the last reply. So we half-close, and
    discard input until the peer closes too.
    """

    def __init__(self, clock: Clock, send_timeout: float, most: int) -> None:
        self._clock, self._send_timeout, self._most = clock, send_timeout or inf, most
        self._links: dict[Link, _Closing] = {}
        self._timer: Timer | None = None

    def __len__(self) -> int:
        return len(self._links)

    def add(self, link: Link, *, peer_has_closed: bool, reset: bool) -> None:
        """With `reset`, the peer is to see an error once it has all that was written."""
        self._links[link] = _Closing(reset)
        if reset:
            if not link.undelivered():
                link.reset()
        elif peer_has_closed:
            link.close()
        else:
            link.linger()
        if len(self._links) > self._most:
            self._give_up(next((link for link in self._links if not link.unsent()), link))
        if self._timer is None:
            self._timer = self._clock.call_later(INTERVAL, self._review)

    def unsent(self) -> int:
        return sum(link.unsent() for link in self._links)

    def peer_has_closed(self, link: Link) -> None:
        if link not in self._links or not self._links[link].is_to_reset:
            link.close()
        elif not link.undelivered():
            link.reset()

    def discard(self, link: Link) -> None:
        self._links.pop(link, None)

    def give_up_all(self) -> None:
        for link in self._links:
            _close_now(link)
        if self._timer:
            self._timer.cancel()

    def _review(self) -> None:
        now = self._clock.time()
        for link, closing in list(self._links.items()):
            if (undelivered := link.undelivered()) < closing.undelivered:
                closing.undelivered, closing.progressed = undelivered, now
            if closing.is_to_reset and not undelivered:
                link.reset()
            elif now - closing.progressed >= (self._send_timeout if undelivered else LINGER):
                self._give_up(link)
        self._timer = self._clock.call_later(INTERVAL, self._review) if self._links else None

    def _give_up(self, link: Link) -> None:
        del self._links[link]
        _close_now(link)


def _close_now(link: Link) -> None:
    if link.unsent():
        link.reset()
    else:
        link.close()
