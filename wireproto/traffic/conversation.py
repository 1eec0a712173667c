"""Both directions of one captured connection, which share its state."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..errors import DecodeError
from ..protocol.wire import Wire
from ..schema.message import Unknown
from .account import counted
from .pairing import Pairing
from .reading import Reading
from .transcript import Heard, Transcript, message_in

LATE = "too far out of order"


class Conversation:
    """Decodes both directions, pairs replies with requests, and appends the results to `heard`.

    `is_ours` is None while it is not known whether the connection speaks this protocol. The first frame decides.
    """

    def __init__(
        self,
        wire: Wire[Any, Any],
        label: str | None,
        heard: list[Heard],
        exchanges: Iterator[int],
        is_ours: bool | None = True,
        is_datagram: bool = False,
    ) -> None:
        self._label, self._heard, self.is_ours = label, heard, is_ours
        self._readings = Reading(wire.from_client), Reading(wire.from_server)
        self._pairing = Pairing(wire.protocol, exchanges, is_lossy=is_datagram)
        self._shared: tuple[Transcript | None, ...] = (None, None)
        self._has_silence = any(reading.has_silence for reading in self._readings)
        self.passed: Counter[str] = Counter()
        """Its packets that were not read, by a phrase that says why."""
        for reading in self._readings if is_datagram else ():
            reading.begin_datagrams()
        self._share_state()

    @property
    def skipped(self) -> int:
        return sum(reading.skipped_segments for reading in self._readings)

    def begins_here(self, is_server: bool) -> None:
        self._readings[is_server].begin()
        self._pairing.is_in_step = all(reading.transcript for reading in self._readings)
        self._share_state()

    def take(self, is_server: bool, time: float, data: bytes, is_whole: bool = True) -> None:
        if self.is_ours is False:
            return
        for side in (not is_server, is_server) if self._has_silence else ():
            self._tell(side, self._readings[side].fall_silent(time))
        reading = self._readings[is_server]
        reading.time = time
        self._tell(is_server, reading.take(data, is_whole))
        if reading.transcript is not self._shared[is_server]:
            self._share_state()

    def gap(self, is_server: bool, size: int) -> None:
        self._tell(is_server, self._readings[is_server].gap(size))
        self._share_state()

    def note_late(self, is_server: bool, time: float, size: int) -> None:
        self.passed[LATE] += 1
        self._tell(is_server, [f"{counted(size, 'byte')} came too long after those that follow them, and are not read"])

    def note_cut(self, is_server: bool, captured: int, size: int) -> None:
        self.passed["cut short by the capture"] += 1
        self._tell(is_server, [f"the capture has only {captured} of a datagram's {size} bytes"])

    def end(self, is_server: bool, time: float, is_closed: bool) -> None:
        reading = self._readings[is_server]
        self._tell(is_server, reading.fall_silent(time) + reading.end(is_closed))

    def _share_state(self) -> None:
        self._shared = one, other = self._readings[0].transcript, self._readings[1].transcript
        if one and other:
            one.pair(other)
        elif lone := one or other:
            lone.unpair()

    def _tell(self, is_server: bool, entries: list[Any]) -> None:
        if not self.is_ours and not self._is_borne_out(entries):
            return
        reading, pairing = self._readings[is_server], self._pairing
        time = reading.time or None
        for entry in entries:
            heard = Heard(entry, reading.channel, time, self._label, reading.channel.side)
            self._heard.append(heard)
            if isinstance(entry, str | DecodeError):
                pairing.lose_step(may_hide_a_request=not is_server)
            elif request := (pairing.answer if is_server else pairing.ask)(message_in(entry), time):
                heard.exchange = request.number
                if is_server and time and request.time:
                    heard.elapsed = round(time - request.time, 6)

    def _is_borne_out(self, entries: list[Any]) -> bool:
        if self.is_ours is None and (found := [entry for entry in entries if not isinstance(entry, str)]):
            self.is_ours = not isinstance(message_in(found[0]), DecodeError | Unknown)
        return bool(self.is_ours)
