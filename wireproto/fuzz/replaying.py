"""Whether a replay that shows no fault has got far enough to say that the fault is gone."""

from collections.abc import Iterable
from typing import Any

from ..protocol.wire import Wire
from ..schema.message import Message
from .findings import Finding
from .notation import show
from .oracle import Oracle
from .requirements import Requirements
from .steps import Case, Send, messages_in


def names_seen(
    steps: Case, events: Iterable[tuple[int, Any]], wire: Wire[Any, Any], requirements: Requirements
) -> list[str]:
    """The class names of the well-formed requests, and of the replies that were not refusals."""
    replies = [
        event for _, event in events if isinstance(event, Message) and not requirements.protocol.is_refusal(event)
    ]
    return list(dict.fromkeys(type(each).__name__ for each in [*messages_in(steps, wire.from_client), *replies]))


def why_inconclusive(finding: Finding, replay: Oracle, requirements: Requirements) -> str | None:
    """Why a replay that passed proves nothing, or None if it does show a fix.

    A fix may well refuse one of the steps. But a refused login more likely means that the password has changed.
    """
    protocol = requirements.protocol
    declared = {cls.__name__ for classes in protocol.messages.values() for cls in classes}
    if 2 * len(foreign := [name for name in finding.seen if name not in declared]) > len(finding.seen):
        return f"it is for another protocol, since {protocol.name} has no {', '.join(foreign)}"
    taken = [step for _, step in replay.events if isinstance(step, Send)]
    is_whole = len(taken) == sum(isinstance(step, Send) for step in finding.steps)
    last = [part for step in taken[-1:] for part in step.parts] if is_whole else []
    accepted = {type(sent.message) for sent in replay.sent if not sent.is_refused}
    for index, sent in enumerate(replay.sent):
        cls = type(sent.message)
        was_accepted = any(reply.__name__ in finding.seen for reply in protocol.exchanges[cls].listed)
        is_login = index == 0 or protocol.table.moves[sent.state][cls] != sent.state
        if is_login and was_accepted and cls not in accepted and not any(sent.part is part for part in last):
            answer = show(sent.reply) if sent.reply else "no answer"
            return f"it stops short of the fault, since {show(sent.message)} was accepted then, and now gets {answer}"
    return None
