"""The state table: which message may be sent when, for both peers."""

from collections.abc import Collection, Mapping
from typing import Any

from ..errors import DeclarationError
from ..schema.constructs import classes_in
from ..schema.message import ANY, Message, Unknown

SAME = "="
"""As a next state in `Protocol.states`: the state stays as it is."""
CLOSED = "closed"
"""As a next state in `Protocol.states`: nothing more is sent, and the server closes the connection."""


class StateTable:
    """`moves[state][message_type]` is the next state. With nothing declared, anything goes at any time."""

    def __init__(self, declared: Mapping[str, Mapping[Any, str]], messages: Collection[type[Message]]) -> None:
        self.declared = bool(declared)
        rows = {
            state: {cls: target for key, target in row.items() for cls in classes_in(key)}
            for state, row in declared.items()
        }
        self.anytime = rows.pop(ANY, {}) if declared else dict.fromkeys(messages, SAME)
        if Unknown in messages:
            self.anytime.setdefault(Unknown, SAME)
        if rows.pop(CLOSED, None):
            raise DeclarationError(f"nothing can be sent in the state {CLOSED!r}")
        self.rows = rows or {"open": {}}
        """The table as declared, without the row for `ANY`."""
        self.start = next(iter(self.rows))
        self.moves = {
            state: {cls: state if to == SAME else to for cls, to in {**self.anytime, **row}.items()}
            for state, row in self.rows.items()
        }
        self.moves[CLOSED] = {}
        self._check(messages)

    def reachable(self, states: Collection[str], by: Collection[type[Message]]) -> frozenset[str]:
        """`states`, and all that any run of the messages in `by` leads to from them."""
        found, fresh = set(states), list(states)
        while fresh:
            for cls, target in self.moves[fresh.pop()].items():
                if cls in by and target not in found:
                    found.add(target)
                    fresh.append(target)
        return frozenset(found)

    def _check(self, messages: Collection[type[Message]]) -> None:
        for state, row in self.moves.items():
            for cls, target in row.items():
                name = getattr(cls, "__name__", cls)
                if cls not in messages:
                    raise DeclarationError(f"state {state!r} lists {name}, which neither side sends")
                if target not in self.moves:
                    raise DeclarationError(f"{name} leads from {state!r} to {target!r}, which is not a state")
        if unreachable := self.rows.keys() - self.reachable([self.start], messages):
            raise DeclarationError(f"state {min(unreachable)!r} is unreachable from {self.start!r}")
        for cls in messages:
            if not any(cls in row for row in self.moves.values()):
                raise DeclarationError(f"no state allows {cls.__name__}")
