"""What the library refuses a peer for."""

from enum import StrEnum
from typing import NamedTuple

from ..schema.message import Message


class Reason(StrEnum):
    """Why the library refuses a message or a peer. The first two let the connection go on."""

    MALFORMED = "malformed"
    MISPLACED = "misplaced"
    BAD_INPUT = "too much bad input"
    FULL = "server full"
    TIMED_OUT = "timed out"
    SHUTTING_DOWN = "shutting down"
    INTERNAL = "server error"


class Fault(NamedTuple):
    """What `Handler.refuse` is to tell the peer."""

    reason: Reason
    """Which kind of fault it is."""
    detail: str
    """One printable line."""
    cause: BaseException | Message | None = None
    """The error, if malformed; the message, if misplaced; the exception, if a handler failed."""

    @property
    def closing(self) -> bool:
        """Whether the connection is closed next."""
        return self.reason not in (Reason.MALFORMED, Reason.MISPLACED)


SHUTTING_DOWN = Fault(Reason.SHUTTING_DOWN, "the server is shutting down")
TURN_TOOK_TOO_LONG = Fault(Reason.TIMED_OUT, "the turn took too long")
