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

    def soonest(
        self, frame_began: float | None, turn_began: float | None, opened: float | None, last_active: float | None
    ) -> tuple[float, Fault | None]:
        """Each is None if that clock is not running. `opened` is given until the first good message has come."""
        found: list[tuple[float, Fault | None]] = [(inf, None)]
        if frame_began is not None:
            found.append((frame_began + self._frame, _SLOW_FRAME))
        if turn_began is not None:
            found.append((turn_began + self._turn, TURN_TOOK_TOO_LONG))
        elif last_active is not None and opened is not None and self._first:
            found.append((opened + self._first, _SILENT))
        elif last_active is not None:
            found.append((last_active + self._idle, _IDLE))
        return min(found, key=lambda deadline: deadline[0])
