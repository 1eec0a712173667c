"""One of a case's connections, as the oracle follows it."""

from collections import deque
from typing import Any

import msgspec

from ..protocol.wire import Wire
from ..session.endpoint import Endpoint
from ..session.link import STREAM, Traits
from ..session.states import State
from .requirements import Answer
from .steps import Part


class Sent(msgspec.Struct, eq=False):
    """A valid message in a state that allows it, and what came of it."""

    player: int
    part: Part
    message: Any
    state: str
    reply: Any = None
    is_refused: bool = False


class Due(msgspec.Struct, eq=False):
    """A reply that the declaration demands."""

    answer: Answer
    sent: Sent | None = None
    is_refusal: bool = False
    """Whether it is for a bad message."""
    instead: list[Any] = []
    """What came while we waited."""
    parts: int = 0

    @property
    def is_optional(self) -> bool:
        return self.answer.is_optional and not (self.sent and self.sent.part.needs)


class Peer:
    def __init__(self, number: int, label: int, wire: Wire[Any, Any], traits: Traits) -> None:
        self.number, self.label = number, label
        self.server = Endpoint(wire, "server")
        """Reads what we send, as the server should. Its state is taken as the connection's."""
        self.client = Endpoint(wire, "client")
        """Reads what the server sends."""
        for endpoint in (self.server, self.client) if traits is not STREAM else ():
            endpoint.set_link(traits)
        self.inbox: deque[Any] = deque()
        """What has arrived and is not yet checked. None is the end of the stream."""
        self.due: Due | None = None
        self.last_sent: Sent | None = None
        self.ahead: deque[Any] = deque()
        """The messages that follow the one being checked, in the same write."""
        self.early: list[Any] = []
        """Replies to messages in `ahead` that came before the reply which is due."""
        self.crossed: tuple[State, type[Any]] | None = None
        """Our last message and the state before it, until it is answered: the server may not have read it."""
        self.may_be_dropped = False
        self.is_over_size = False
        """Whether it has sent more than the server is known to take, with no reply since."""
        self.is_large_ahead = False
        """Whether one of `ahead` is large: a reset for that may overtake the replies before it."""
        self.is_tainted = False
        """Whether it has done something after which the declaration promises it nothing."""
        self.optional_errors = 0
        """How many refusals may yet come for messages that the server was free to ignore."""
        self.excused: Any = None
        """The last message that was taken for such a refusal."""

    @property
    def state(self) -> str:
        return self.server.state.name

    @property
    def is_present(self) -> bool:
        return not self.server.state.is_final

    @property
    def is_in_frame(self) -> bool:
        return self.server.decoder.missing > 0
