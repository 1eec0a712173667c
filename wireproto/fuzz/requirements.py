"""What the declaration alone demands of a server."""

from collections.abc import Collection
from typing import Any, NamedTuple

from ..lazy import once
from ..protocol.declaration import AnyProtocol
from ..protocol.states import CLOSED
from ..schema.message import Message, Unknown
from ..schema.valid import has_valid_fields, has_valid_rules


class Answer(NamedTuple):
    """What must follow a message."""

    rule: str
    types: tuple[type[Message], ...]
    repeated: tuple[str, ...] = ()
    """The fields that it repeats from that message."""
    is_optional: bool = False
    """Whether the server may stay silent, in place of refusing."""


class Requirements:
    def __init__(self, protocol: AnyProtocol) -> None:
        table, from_client, from_server = protocol.table, protocol.messages["client"], protocol.messages["server"]
        self.protocol, self.errors = protocol, protocol.error_types
        self.must_refuse = bool(self.errors) and protocol.must_refuse
        self.sendable: dict[str, list[type[Message]]] = {
            state: [cls for cls in row if cls in from_client and cls is not Unknown]
            for state, row in table.moves.items()
        }
        self.maybe_allowed = self._sendable_after(from_server)
        """What might be allowed by the time the server reads it, since the server may have moved on."""
        self.may_pipeline = self._sendable_after([cls for cls in from_server if cls not in self.errors])
        """What a client may send before its replies have come. It may count on success, but not on an error."""
        self.servers_turn = {
            state: tuple(row) for state, row in table.rows.items() if row and not any(c in from_client for c in row)
        }
        """The states that only the server can lead out of, with the messages that it has there."""
        prompt = self._prompt_in(table.start)
        self.greeting = Answer(f"{either(prompt)} on connecting", prompt + self.errors) if prompt else None
        self.answer_to = once(self._answer_to)
        self._has_rules = {cls for cls in (*from_client, *from_server) if has_valid_rules(cls)}

    def is_valid(self, message: Message) -> bool:
        cls = type(message)
        if cls in self._has_rules and not has_valid_fields(message):
            return False
        return cls not in self.protocol.valid or bool(self.protocol.valid[cls](message))

    def is_goodbye(self, cls: type[Message], state: str) -> bool:
        return self.protocol.table.moves[state].get(cls) == CLOSED or cls is type(self.protocol.goodbye)

    def _sendable_after(self, replies: Collection[type[Message]]) -> dict[str, set[type[Message]]]:
        table = self.protocol.table
        return {
            state: {cls for other in table.reachable([state], replies) for cls in self.sendable[other]}
            for state in table.moves
        }

    def _answer_to(self, cls: type[Message], state: str) -> Answer | None:
        """The reply owed for a `cls` that led to `state`. With no `replies` declared, the state table decides."""
        protocol = self.protocol
        types = protocol.exchanges[cls].listed if protocol.replies else self._prompt_in(state)
        if not types:
            return None
        types += () if protocol.replies else self.errors
        names = [name for name in (protocol.request_id, *protocol.echoed) if name in cls.__struct_fields__]
        is_optional = not protocol.must_refuse and any(reply in self.errors for reply in types)
        return Answer(f"{either(types)} in reply to {cls.__name__}", types, tuple(filter(None, names)), is_optional)

    def _prompt_in(self, state: str) -> tuple[type[Message], ...]:
        """The messages of which the server owes one in `state`. If none leads onward, it is a subscription: none is
        due.
        """
        options, moves = self.servers_turn.get(state, ()), self.protocol.table.moves[state]
        return options if any(moves[cls] not in (state, CLOSED) for cls in options) else ()


def either(types: tuple[type[Any], ...]) -> str:
    return " or ".join(dict.fromkeys(cls.__name__ for cls in types))
