"""The client's side of a conversation, which the blocking, async and in-memory clients share."""

from collections import deque
from typing import Any, Generic

from ..codec.wire import Wire
from ..errors import ConnectionClosed, DecodeError, StateError, UnexpectedMessage
from ..lazy import once
from ..schema.framing import Lines
from ..schema.protocol import AnyProtocol, ClientMessage, Protocol, ServerMessage
from ..schema.states import CLOSED


class Belief:
    """What a client can know of the state, given that messages cross in flight.

    `ours` is the state in the order that we saw things. `theirs` is every state that the server may be in,
    since it may not have read what we sent, or may have refused it.
    """

    def __init__(
        self, protocol: AnyProtocol, ours: frozenset[str], theirs: frozenset[str], sent: frozenset[Any]
    ) -> None:
        self.protocol, self.ours, self.theirs, self.sent = protocol, ours, theirs, sent
        self.name = " or ".join(sorted(ours))
        self.after_sending: dict[type[Any], Belief] = {}
        self.after_receiving: dict[type[Any], Belief] = {}

    def sending(self, cls: type[Any]) -> "Belief | None":
        table = self.protocol.table
        # It is fair to send ahead of replies that are on their way.
        ahead = table.reachable(self.ours, self.protocol.messages["server"])
        if not (ours := self._step(self.ours, cls) or self._step(ahead, cls)):
            return None
        moves_on = any(row.get(cls, state) != state for state, row in table.moves.items())
        sent = self.sent | {cls} if moves_on else self.sent
        self.after_sending[cls] = _belief(self.protocol, ours, table.reachable(self.theirs, sent), sent)
        return self.after_sending[cls]

    def receiving(self, cls: type[Any]) -> "Belief | None":
        if not (theirs := self._step(self.theirs, cls)):
            return None
        ours = self._step(self.ours, cls) or self.ours
        theirs = self.protocol.table.reachable(theirs, self.sent)
        self.after_receiving[cls] = _belief(self.protocol, ours & theirs or theirs, theirs, self.sent)
        return self.after_receiving[cls]

    def _step(self, states: frozenset[str], cls: type[Any]) -> frozenset[str]:
        moves = self.protocol.table.moves
        return frozenset(moves[state][cls] for state in states if cls in moves[state])


_belief = once(Belief)


class ClientSession(Generic[ClientMessage, ServerMessage]):
    def __init__(self, protocol: type[Protocol[ClientMessage, ServerMessage]], text: bool) -> None:
        wire = Wire(protocol, text=text)
        start = frozenset([protocol.table.start])
        self.protocol = protocol
        self._encode = wire.from_client.encode
        self._decoder = wire.from_server.decoder()
        self._belief = _belief(protocol, start, start, frozenset())
        self._inbox: deque[Any] = deque()
        self._ended = False
        """Whether nothing more will arrive."""
        self._done_sending = False
        framing = wire.from_client.framing
        self._bare_goodbye = framing.end if isinstance(framing, Lines) and framing.quiet else None

    @property
    def state(self) -> str:
        """Where the conversation stands in the state table."""
        return self._belief.name

    @property
    def unread(self) -> int:
        """How many messages have arrived that `receive` has not yet given."""
        return len(self._inbox)

    @property
    def _is_over(self) -> bool:
        """Whether the server has had its last word, so that it needs nothing more of ours."""
        return self._ended or self._belief.theirs == {CLOSED}

    def _trust_server(self) -> None:
        """After sending bytes that we did not follow, any state is possible."""
        anywhere = frozenset(self.protocol.table.moves)
        self._belief = _belief(self.protocol, anywhere, anywhere, frozenset(self.protocol.messages["client"]))

    def _outgoing(self, messages: tuple[ClientMessage, ...]) -> bytes:
        """The bytes for `messages`. If one cannot be sent, none is."""
        if self._ended:
            self._too_late()
            return b""
        belief, data = self._belief, []
        for message in messages:
            data.append(self._encode(message))
            following = belief.after_sending.get(type(message)) or belief.sending(type(message))
            if following is None or self._done_sending:
                raise StateError(f"the client cannot send {type(message).__name__} in state {belief.name!r}")
            belief = following
        self._belief = belief
        if self._bare_goodbye and messages and type(messages[-1]) is type(self.protocol.goodbye):
            self._done_sending = True  # the end of the stream stands for the end of the line
            return b"".join(data).removesuffix(self._bare_goodbye)
        return b"".join(data)

    def _farewell(self) -> tuple[Any, ...]:
        """The protocol's goodbye, if this is a time to say it."""
        goodbye, belief = self.protocol.goodbye, self._belief
        if goodbye is None or self._ended or self._done_sending or type(goodbye) in belief.sent:
            return ()
        return (goodbye,) if belief.sending(type(goodbye)) and not self._ending_is_unread() else ()

    def _too_late(self) -> None:
        """A send has found the connection ended. If it only crossed the server's ending, that is no fault."""
        if not self._ending_is_unread():
            raise ConnectionClosed("the connection has ended")

    def _ending_is_unread(self) -> bool:
        rows = self.protocol.table.moves.values()
        return any(row.get(cls) == CLOSED for cls in set(map(type, self._inbox)) for row in rows)

    def _incoming(self, data: bytes) -> None:
        """Take in one read; an empty one is the end of the stream."""
        self._inbox += self._decoder.feed(data) if data else self._decoder.finish()
        last = self._inbox[-1] if self._inbox else None
        if not data or (type(last) is DecodeError and last.fatal):
            self._ended = True

    def _take(self) -> ServerMessage:
        item = self._inbox.popleft()
        following = self._belief.after_receiving.get(type(item))
        if following is None:
            if isinstance(item, DecodeError):
                raise item
            if (following := self._belief.receiving(type(item))) is None:
                raise UnexpectedMessage(item, repr(self._belief.name))
        self._belief = following
        return item  # type: ignore[no-any-return]
