"""What a run never got to test, where it was stopped, and what would take it further."""

from collections.abc import Collection
from typing import Any

from ..schema.message import Message
from .notation import USUAL, show
from .requirements import Requirements
from .tally import Tally


def gaps(requirements: Requirements, classes: Collection[type[Message]], tally: Tally) -> list[str]:
    """A paragraph for the messages that were never validly sent, and one for each that was always refused."""
    table, exchanges = requirements.protocol.table, requirements.protocol.exchanges
    unsent = [cls for cls in classes if not any(tally.reached[state, cls] for state in table.moves)]
    unsent = [cls for cls in unsent if cls not in tally.latest]
    # `reached` also counts what the server sent, so it proves nothing for a class that both sides send.
    unsent += [
        cls
        for cls in classes
        if cls not in (*tally.latest, *unsent) and cls in requirements.protocol.messages["server"]
    ]
    may_succeed = [
        cls for cls in classes if not exchanges[cls].listed or set(exchanges[cls].listed) - {*requirements.errors}
    ]
    refused = [cls for cls in may_succeed if tally.refused[cls] and not tally.accepted[cls]]
    found = [f"{cls.__name__} was refused all {tally.refused[cls]:,} times.\n{_advice(cls, tally)}" for cls in refused]
    if not unsent:
        return found
    visited = {state for state, _ in tally.reached} | {table.start}
    visited |= {table.moves[state][cls] for state, cls in tally.reached if cls in table.moves[state]}
    homes = [state for state in table.rows if any(cls in table.moves[state] for cls in unsent)]
    names = ", ".join(cls.__name__ for cls in unsent)
    if visited.intersection(homes):
        return [*found, f"Never validly sent: {names}. Give more --seconds, or values for their fields by --supply."]
    gates = [
        (state, cls)
        for state in table.rows
        for cls in requirements.sendable[state]
        if tally.reached[state, cls] and table.moves[state][cls] != state and not requirements.is_goodbye(cls, state)
    ]
    gates = [gate for gate in gates if gate[1] in refused] or [gate for gate in gates if gate[1] in tally.latest][-1:]
    lines = [f"Never validly sent: {names}. No conversation reached the state {' or '.join(map(repr, homes))}."]
    for state, cls in gates:
        lines += [f"They were stopped in {state!r}, at {cls.__name__}."]
        if cls not in refused:
            lines.append(_advice(cls, tally))
    return [*found, "\n".join([*lines, "If this server is not meant to get there, --skip them."])]


def _advice(cls: type[Any], tally: Tally) -> str:
    sent = tally.latest[cls]
    reply = "no reply" if sent.reply is None else show(sent.reply, 2 * USUAL)
    names = [name for name in cls.__struct_fields__ if name not in cls.__layout__.derived]
    names = [name for name in names if name not in cls.__layout__.header] or names
    supply = " ".join(f"--supply {cls.__name__}.{name}=VALUE" for name in names)
    remedy = f"Supply what it needs, of: {supply}" if names else f"If that is right, --skip {cls.__name__}."
    return f"The last, {show(sent.message, USUAL)}, got {reply}.\n{remedy}"
