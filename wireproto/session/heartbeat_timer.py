"""When a client's next heartbeat is due, and whether the server has answered the last."""

from collections.abc import Iterable
from math import inf
from typing import Any

from ..protocol.heartbeat import Heartbeat

SHORTEST_TIMEOUT = 2.0


class HeartbeatTimer:
    """It is the waiter for each beat's reply, too."""

    def __init__(self, heartbeat: Heartbeat, now: float) -> None:
        self.message, self._field, self._interval = heartbeat.message, heartbeat.field, heartbeat.interval or inf
        self.due = now + self._interval
        self._unanswered_since = inf

    @property
    def timeout(self) -> float:
        return max(2 * self._interval, SHORTEST_TIMEOUT)

    def see(self, messages: Iterable[Any], now: float) -> None:
        """Look for an announcement among either side's messages."""
        for message in messages if self._field else ():
            if (seconds := getattr(message, self._field or "", None)) is not None:
                self._interval = seconds / 2 if seconds > 0 else inf
                self.due = now + self._interval

    def heard(self) -> None:
        self._unanswered_since = inf

    def beat(self, now: float, wants_reply: bool) -> None:
        self.due = now + self._interval
        if wants_reply:
            self._unanswered_since = min(self._unanswered_since, now)

    def has_stopped(self, now: float) -> bool:
        return now >= self._unanswered_since + self.timeout

    def done(self) -> bool:
        return False

    def set_result(self, reply: Any) -> None:
        pass
