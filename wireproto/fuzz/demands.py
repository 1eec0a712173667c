"""What the declaration alone demands of a server."""

from typing import Any

from ..protocol.declaration import AnyProtocol
from ..protocol.states import CLOSED
from ..schema.message import Message, Unknown


class Demands:
    def __init__(self, protocol: AnyProtocol) -> None:
        table, from_client, from_server = (
            protocol.table,
            protocol.messages["client"],
            protocol.messages["server"],
        )
        self.protocol = protocol
        self.refusals = protocol.error_types if protocol.must_refuse else ()
        self.sendable: dict[str, list[type[Message]]] = {
            state: [cls for cls in row if cls in from_client and cls is not Unknown]
            for state, row in table.moves.items()
        }
        self.maybe_allowed = {
            state: {cls for other in table.reachable([state], from_server) for cls in self.sendable[other]}
            for state in table.moves
        }
        """What might be allowed by the time the server reads it, since the server may have moved on."""
        self.servers_turn = {
            state: tuple(row) for state, row in table.rows.items() if row and not any(c in from_client for c in row)
        }
        """The states that only the server can lead out of, with the messages that it has there."""

    def greeting(self) -> tuple[type[Message], ...]:
        return self._prompt_in(self.protocol.table.start)

    def replies(self, message: type[Message], state: str) -> tuple[type[Message], ...]:
        """What must answer `message`, which led to `state`. With no `replies` declared, the table decides."""
        protocol = self.protocol
        if state == CLOSED:
            return ()
        if not protocol.replies:
            implied = self._prompt_in(state)
            return (*implied, *protocol.error_types) if implied else ()
        return protocol.exchanges[message].listed

    def may_ignore(self, replies: tuple[type[Message], ...]) -> bool:
        return not self.protocol.must_refuse and any(cls in self.protocol.error_types for cls in replies)

    def _prompt_in(self, state: str) -> tuple[type[Message], ...]:
        """A state that the server can never leave is a subscription, where nothing is ever due."""
        options, moves = self.servers_turn.get(state, ()), self.protocol.table.moves[state]
        return options if any(moves[cls] not in (state, CLOSED) for cls in options) else ()


def either(types: tuple[type[Any], ...]) -> str:
    return " or ".join(dict.fromkeys(cls.__name__ for cls in types))
