"""Both directions of one captured connection, which share its state."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..errors import DecodeError
from ..protocol.wire import Wire
from ..schema.message import Unknown
from .account import counted
from .direction import DirectionReader
from .pairing import Pairing
from .transcript import TROUBLE, Observed, Transcript, message_in

LATE = "too far out of order"


class Conversation:
    """Decodes both directions, pairs replies with requests, and appends the results to `heard`.

    `is_ours` is None while it is not known whether the connection speaks this protocol. The first frame decides.
    """

    def __init__(
        self,
        wire: Wire[Any, Any],
        label: str | None,
        heard: list[Observed],
        exchanges: Iterator[int],
        is_ours: bool | None = True,
        is_datagram: bool = False,
    ) -> None:
        self._label, self._heard, self.is_ours = label, heard, is_ours
        self._readers = DirectionReader(wire.from_client), DirectionReader(wire.from_server)
        self._pairing = Pairing(wire.protocol, exchanges, is_lossy=is_datagram)
        self._shared: tuple[Transcript | None, ...] = (None, None)
        self._has_silence = any(reader.has_silence for reader in self._readers)
        self.passed: Counter[str] = Counter()
        """Its packets that were not read, by a phrase that says why."""
        for reader in self._readers if is_datagram else ():
            reader.begin_datagrams()
        self._share_state()

    @property
    def skipped(self) -> int:
        return sum(reader.skipped_segments for reader in self._readers)

    def begins_here(self, is_server: bool) -> None:
        self._readers[is_server].begin()
        self._pairing.is_in_sync = all(reader.transcript for reader in self._readers)
        self._share_state()

    def take(self, is_server: bool, time: float, data: bytes, is_whole: bool = True) -> None:
        if self.is_ours is False:
            return
        for side in (not is_server, is_server) if self._has_silence else ():
            self._emit(side, self._readers[side].fall_silent(time))
        reader = self._readers[is_server]
        reader.time = time
        self._emit(is_server, reader.take(data, is_whole))
        if reader.transcript is not self._shared[is_server]:
            self._share_state()

    def gap(self, is_server: bool, size: int) -> None:
        self._emit(is_server, self._readers[is_server].gap(size))
        self._share_state()

    def note_late(self, is_server: bool, time: float, size: int) -> None:
        self.passed[LATE] += 1
        self._emit(is_server, [f"{counted(size, 'byte')} came too long after those that follow them, and are not read"])

    def note_cut(self, is_server: bool, captured: int, size: int) -> None:
        self.passed["cut short by the capture"] += 1
        self._emit(is_server, [f"the capture has only {captured} of a datagram's {size} bytes"])

    def end(self, is_server: bool, time: float, is_closed: bool) -> None:
        reader = self._readers[is_server]
        self._emit(is_server, reader.fall_silent(time) + reader.end(is_closed))

    def _share_state(self) -> None:
        self._shared = one, other = self._readers[0].transcript, self._readers[1].transcript
        if one and other:
            one.pair(other)
        elif lone := one or other:
            lone.unpair()

    def _emit(self, is_server: bool, entries: list[Any]) -> None:
        if not self.is_ours and not self._confirm_protocol(entries):
            return
        reader, pairing = self._readers[is_server], self._pairing
        time, channel = reader.time or None, reader.channel
        for entry in entries:
            heard = Observed(entry, channel, time, self._label, channel.side)
            self._heard.append(heard)
            if isinstance(entry, TROUBLE):
                pairing.note_loss(may_hide_a_request=not is_server)
            elif request := (pairing.add_reply if is_server else pairing.add_request)(message_in(entry), time):
                heard.exchange = request.number
                if is_server:
                    heard.elapsed = round((time - request.time) * 1e6) / 1e6 if time and request.time else None
                    heard.is_assumed = not (request.exchange.id or pairing.is_in_sync)

    def _confirm_protocol(self, entries: list[Any]) -> bool:
        if self.is_ours is None and (found := [entry for entry in entries if not isinstance(entry, str)]):
            self.is_ours = not isinstance(message_in(found[0]), DecodeError | Unknown)
        return bool(self.is_ours)
