"""Relay a connection, and decode it as it passes."""

from collections.abc import Callable
from typing import Any, cast

from ..errors import DecodeError, printable
from ..protocol.wire import Channel
from ..session.linger import Lingering
from ..session.link import Clock, Link, Timer, UnreliableLink
from .notation import format_message
from .transcript import Entry, Transcript, explain, message_in

IDLE = 600.0  # seconds with no datagram, after which a relay ends
LAST_WAIT = 1.0  # seconds to wait for last replies, on a link that cannot be half-closed


def describe_entry(entry: Entry) -> str:
    if isinstance(entry, DecodeError):
        return f"! {explain(entry)}"
    return format_message(message_in(entry))


class RelayEnd:
    """Receives from one peer, and passes on its bytes, its close and its reset to the `other`."""

    other: "RelayEnd"

    def __init__(self, channel: Channel[Any], show: Callable[..., object], clock: Clock, closing: Lingering) -> None:
        self._transcript = Transcript(channel)
        self._show, self._clock, self._closing = show, clock, closing
        self.link: Link | None = None
        self.has_ended = False
        self._early: list[Callable[[Link], object]] = []
        """What is to be done to our link, once it has opened."""
        self._quiet: Timer | None = None
        self._idle: Timer | None = None

    def pair(self, other: "RelayEnd") -> None:
        self.other, other.other = other, self
        self._transcript.pair(other._transcript)

    def opened(self, link: Link) -> None:
        self.link = link
        self._transcript.decoder.set_link(link.traits.is_datagram, link.traits.is_reliable)
        if not (link.traits.is_reliable or link.traits.is_permanent):
            self._end_if_idle()
        for action in self._early:
            action(link)
        if self._early and self.other.link:
            self.other.link.resume_reading()

    def received(self, data: bytes) -> None:
        self.other.act(lambda link: link.write(data))
        if self.link and not self.other.link:
            self.link.pause_reading()
        self._print(self._transcript.feed(data))
        self._watch_for_silence()

    def _fall_silent(self) -> None:
        self._print(self._transcript.fall_silent())
        self._watch_for_silence()

    def _watch_for_silence(self) -> None:
        if timeout := self._transcript.silence_timeout:
            self._quiet = self._clock.call_later(timeout, self._fall_silent)

    @property
    def silence(self) -> float:
        """Seconds since a datagram was relayed, either way."""
        links = [end.link for end in (self, self.other) if end.link and not end.link.traits.is_reliable]
        return min((cast(UnreliableLink, link).silence for link in links), default=0)

    def _end_if_idle(self) -> None:
        """Nothing else ends a relay of datagrams."""
        if self.silence > IDLE:
            self.close_both()
        else:
            self._idle = self._clock.call_later(IDLE / 4, self._end_if_idle)

    def close_both(self) -> None:
        for end in (self, self.other):
            end.act(lambda link: link.close())

    def input_ended(self, cleanly: bool) -> None:
        self.has_ended = True
        self._print(self._transcript.finish())
        self._show("(closed)")
        self.other.act(lambda link: link.write_eof())
        if self.other.has_ended:
            self.close_both()
        elif self.other.link is None or not self.other.link.traits.is_reliable:
            self.other.act(self._close_soon_if_unreliable)

    def _close_soon_if_unreliable(self, link: Link) -> None:
        if not link.traits.is_reliable:
            self._clock.call_later(LAST_WAIT, self.close_both)

    def congested(self, is_congested: bool) -> None:
        self.other.act(lambda link: link.pause_reading() if is_congested else link.resume_reading())

    def closed(self, error: Exception | None) -> None:
        self._print([])
        if self._idle:
            self._idle.cancel()
        if self.link:
            self._closing.discard(self.link)
        if error:
            self._show("(reset)" if self.link and self.link.traits.is_reliable else f"({printable(str(error))})")
            self.other.act(lambda link: self._closing.add(link, peer_has_closed=False, reset=True))

    def act(self, action: Callable[[Link], object]) -> None:
        if self.link:
            action(self.link)
        else:
            self._early.append(action)

    def _print(self, entries: list[Entry]) -> None:
        if self._quiet:
            self._quiet.cancel()
        if entries:
            self._show(*map(describe_entry, entries))
