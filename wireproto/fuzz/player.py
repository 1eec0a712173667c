"""One of a case's connections."""

from collections import deque
from typing import Any

from ..protocol.states import CLOSED
from ..protocol.wire import Wire
from ..session.link import Traits
from .targets import Link


class Player:
    def __init__(self, number: int, link: Link, wire: Wire[Any, Any], state: str, traits: Traits) -> None:
        self.number, self.link, self.state = number, link, state
        self.as_server_reads = wire.from_client.decoder()
        self.as_server_reads.is_strict = True
        self.decoder = wire.from_server.decoder()
        for decoder in self.as_server_reads, self.decoder:
            decoder.suit(traits.is_datagram, traits.is_reliable)
        if course := self.as_server_reads.course:
            course.ask(lambda: self.state)
        if course := self.decoder.course:
            course.follow()
        self.inbox: deque[Any] = deque()
        """What has arrived and is not yet judged. None is the end of the stream."""
        self.crossed: tuple[str, type[Any]] | None = None
        """Our last message and the state before it, until it is answered: the server may not have read it."""
        self.may_be_dropped = False
        self.optional_errors = 0
        """How many refusals may yet come for messages that the server was free to ignore."""
        self.excused: Any = None
        """The last message taken for one of those."""
        self.due: Due | None = None

    @property
    def is_present(self) -> bool:
        return self.state != CLOSED


class Due:
    """A reply that the declaration demands."""

    def __init__(self, rule: str, types: tuple[type[Any], ...], is_refusal: bool = False) -> None:
        self.rule, self.types, self.is_refusal = rule, types, is_refusal
        self.instead: list[str] = []
        """What came while we waited."""
