"""When a server's connection runs out of time."""

from math import inf
from typing import Any, Protocol

from .faults import TURN_TOOK_TOO_LONG, Fault, Reason
from .limits import Limits

_SLOW_FRAME = Fault(Reason.TIMED_OUT, "the message took too long to arrive")
_SILENT = Fault(Reason.TIMED_OUT, "no first message came in time")
_IDLE = Fault(Reason.TIMED_OUT, "idle for too long")


class Seating(Protocol):
    """The table that a peer sits at."""

    started: bool
    turn: Any
    turn_began: float

    def _unseat(self, player: Any) -> None: ...
    def _pass_from(self, player: Any) -> None: ...


class Deadlines:
    def __init__(self, limits: Limits, expects_messages: bool) -> None:
        self._frame, self._idle = limits.frame_timeout or inf, limits.idle_timeout or inf
        self._turn = limits.turn_timeout or inf
        self._first = limits.first_message_timeout if expects_messages else 0
        self.interval = min(self._frame, self._idle, self._turn, 3600)
        """Looking this often, no deadline that begins in between is missed, so no message has to set a timer."""
        self.first_look = min(self.interval, self._first or inf)

    def for_frame(self, began: float) -> tuple[float, Fault]:
        return began + self._frame, _SLOW_FRAME

    def for_turn(self, table: Seating) -> tuple[float, Fault]:
        return table.turn_began + self._turn, TURN_TOOK_TOO_LONG

    def for_silence(self, opened: float | None, last_active: float) -> tuple[float, Fault]:
        """`opened` is given until the peer has sent a good message."""
        if opened is not None and self._first:
            return opened + self._first, _SILENT
        return last_active + self._idle, _IDLE
