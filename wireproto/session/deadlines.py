"""When a connection runs out of time."""

from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING

from .handler import TURN, Fault, Reason

if TYPE_CHECKING:
    from .connection import Connection


def check_deadlines(connection: "Connection") -> float:
    """Act on a deadline that has passed. Gives the seconds until it is worth looking again.

    That is never longer than the shortest limit, so a deadline that begins in between cannot be missed, and
    no message has to set a timer.
    """
    limits, now = connection.service.limits, connection.service.clock.time()
    deadline, detail = min(_deadlines(connection), default=(inf, ""))
    if deadline <= now and detail == TURN:
        assert connection.table is not None
        connection.table.turn_began = now
        connection.call(connection.handler.turn_expired)
    elif deadline <= now:
        connection.fail(Fault(Reason.TIMED_OUT, detail))
    shortest = min(limits.frame_timeout or inf, limits.idle_timeout or inf, limits.turn_timeout or inf, 3600)
    return max(0.001, min(deadline - now, shortest)) if deadline > now else 0.001


def _deadlines(connection: "Connection") -> Iterator[tuple[float, str]]:
    service, table, handler = connection.service, connection.table, connection.handler
    limits = service.limits
    if limits.frame_timeout and connection.decoder.missing and not connection.held:
        yield connection.frame_began + limits.frame_timeout, "the message took too long to arrive"
    if table is not None and table.turn is handler:
        if limits.turn_timeout:
            yield table.turn_began + limits.turn_timeout, TURN
    elif handler.waiting or connection.task or (table is not None and (table.turn or not table.started)):
        return
    elif not connection.heard and handler.protocol.messages["client"] and limits.first_message_timeout:
        yield connection.opened + limits.first_message_timeout, "no first message came in time"
    elif limits.idle_timeout:
        yield connection.last_active + limits.idle_timeout, "idle for too long"
