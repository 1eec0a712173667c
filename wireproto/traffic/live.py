"""Relay a connection, and decode it as it passes."""

from collections.abc import Callable
from typing import Any

from ..errors import DecodeError
from ..protocol.wire import Channel
from ..session.linger import Lingering
from ..session.link import Clock, Link, Timer
from .notation import format_message
from .transcript import Entry, Transcript, Verbatim, explain


def describe_entry(entry: Entry) -> str:
    if isinstance(entry, DecodeError):
        return f"! {explain(entry)}"
    return format_message(entry.message if isinstance(entry, Verbatim) else entry)


class RelayEnd:
    """Receives from one peer, and passes on its bytes, its close and its reset to the `other`."""

    other: "RelayEnd"

    def __init__(self, channel: Channel[Any], show: Callable[..., object], clock: Clock, closing: Lingering) -> None:
        self._transcript, self._show, self._clock, self._closing = Transcript(channel), show, clock, closing
        self.link: Link | None = None
        self.has_ended = False
        self._early: list[Callable[[Link], object]] = []
        """What is to be done to our link, once it has opened."""
        self._quiet: Timer | None = None

    def opened(self, link: Link) -> None:
        self.link = link
        for action in self._early:
            action(link)
        if self._early and self.other.link:
            self.other.link.resume_reading()

    def received(self, data: bytes) -> None:
        self.other.act(lambda link: link.write(data))
        if self.link and not self.other.link:
            self.link.pause_reading()
        self._print(self._transcript.feed(data))
        if patience := self._transcript.decoder.patience:
            self._quiet = self._clock.call_later(patience, lambda: self._print(self._transcript.flush()))

    def input_ended(self, cleanly: bool) -> None:
        self.has_ended = True
        self._print(self._transcript.finish())
        self._show("(closed)")
        self.other.act(lambda link: link.write_eof())
        for end in (self, self.other) if self.other.has_ended else ():
            end.act(lambda link: link.close())

    def congested(self, is_congested: bool) -> None:
        self.other.act(lambda link: link.pause_reading() if is_congested else link.resume_reading())

    def closed(self, error: Exception | None) -> None:
        self._print([])
        if self.link:
            self._closing.discard(self.link)
        if error:
            self._show("(reset)")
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
