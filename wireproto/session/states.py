"""Where a conversation stands, as one side can know it."""

from collections.abc import Callable
from typing import Any, TypeAlias

from ..errors import DecodeError
from ..lazy import once
from ..protocol.declaration import SIDES, AnyProtocol, Side
from ..protocol.states import CLOSED

Moves: TypeAlias = dict[type[Any], "State | None"]
"""The state that each class of message leads to, or None if it is not allowed."""


class State:
    __slots__ = ("is_final", "name", "receives", "sends")

    def __init__(self, name: str, sends: Moves, receives: Moves, is_final: bool) -> None:
        self.name, self.sends, self.receives = name, sends, receives
        self.is_final = is_final
        """Whether the server has had its last word."""


class _LazyMoves(Moves):
    def __init__(self, follow: Callable[[type[Any]], State | None]) -> None:
        self._follow = follow

    def __missing__(self, cls: type[Any]) -> State | None:
        self[cls] = state = self._follow(cls)
        return state


@once
def first_state(protocol: AnyProtocol, role: Side, is_lossy: bool = False, /) -> State:
    start = protocol.table.start
    if role == "server":
        return server_states(protocol)[start]
    return _client_state(protocol, frozenset([start]), frozenset([start]), frozenset(), is_lossy)


@once
def server_states(protocol: AnyProtocol, /) -> dict[str, State]:
    """The order in which the server sees messages is the order that counts, so its state is one row of the table."""
    rows = protocol.table.moves
    states = {name: State(name, {}, {DecodeError: None}, name == CLOSED) for name in rows}
    for name, row in rows.items():
        for side, moves in zip(SIDES, (states[name].receives, states[name].sends), strict=True):
            moves.update({cls: states[row[cls]] if cls in row else None for cls in protocol.messages[side]})
    return states


@once
def unchecked_state(protocol: AnyProtocol, /) -> State:
    """A client's state once it has sent bytes that it did not follow: anything may happen."""
    anything = _LazyMoves(
        lambda cls: state if cls in protocol.messages["client"] + protocol.messages["server"] else None
    )
    state = State(" or ".join(sorted(protocol.table.moves)), anything, anything, False)
    return state


@once
def _client_state(
    protocol: AnyProtocol, ours: frozenset[str], theirs: frozenset[str], sent: frozenset[Any], is_lossy: bool
) -> State:
    """Messages cross in flight, so a client's state is a set of rows.

    `ours` follows the order in which we saw things. `theirs` is every row that the server may be in, since it
    may not have read what we `sent`, or may have refused it. On a lossy link, a request may have to be sent again,
    and the server may have moved on unheard.
    """
    table = protocol.table

    def step(states: frozenset[str], cls: type[Any]) -> frozenset[str]:
        return frozenset(table.moves[state][cls] for state in states if cls in table.moves[state])

    def sending(cls: type[Any]) -> State | None:
        ahead = table.reachable(ours, protocol.messages["server"])  # a request may go ahead of earlier replies
        next_ours = step(ours, cls) or step(ahead, cls) or (step(theirs, cls) if is_lossy else None)
        if cls not in protocol.messages["client"] or not next_ours:
            return None
        moves_on = any(row.get(cls, state) != state for state, row in table.moves.items())
        next_sent = sent | {cls} if moves_on else sent
        return _client_state(protocol, next_ours, table.reachable(theirs, next_sent), next_sent, is_lossy)

    def receiving(cls: type[Any]) -> State | None:
        unheard = table.reachable(theirs, {*sent, *protocol.messages["server"]}) if is_lossy else theirs
        if not (stepped := step(theirs, cls) or step(unheard, cls)):
            return None
        next_theirs = table.reachable(stepped, sent)
        return _client_state(
            protocol, (step(ours, cls) or ours) & next_theirs or next_theirs, next_theirs, sent, is_lossy
        )

    return State(" or ".join(sorted(ours)), _LazyMoves(sending), _LazyMoves(receiving), theirs == {CLOSED})
