"""A case as a conversation to read."""

from string import ascii_uppercase
from typing import Any

from ..errors import DecodeError, brief
from ..protocol.wire import Channel
from ..schema.message import Message
from .notation import USUAL, WHOLE, show
from .paths import spelled
from .steps import Case, Connect, Leave, Part, Send, parts_of

SHOWN_EVENTS, SHOWN_PARTS = 60, 4


def narrate(events: list[tuple[int, Any]], channel: Channel[Any]) -> list[str]:
    """The last thing sent, and what follows it, are shown whole."""
    last = max((index for index, (_, event) in enumerate(events) if isinstance(event, Send)), default=0)
    hidden = range(10, max(10, len(events) - SHOWN_EVENTS + 10))
    lines = [
        f"{_player_name(player)} {_describe_event(event, channel, WHOLE if index >= last else USUAL)}"
        for index, (player, event) in enumerate(events)
        if index not in hidden
    ]
    return [*lines[:10], f"({len(hidden):,} more)", *lines[10:]] if hidden else lines


def last_request(case: Case, channel: Channel[Any]) -> str:
    for part in list(parts_of(case))[-1:]:
        try:
            return type(channel.decode(part.data)).__name__
        except DecodeError as error:
            return f"a bad {getattr(error.message_type, '__name__', 'frame')}"
    return "a client that sends nothing"


def describe_part(part: Part, channel: Channel[Any], limit: int) -> str:
    sources = ", ".join(f"{spelled(each.field)} from {each.reply}" for each in part.carried)
    try:
        message = channel.decode(part.data)
        is_plain = channel.for_message(type(message)).encode(message) == part.data
        return show(message if is_plain else part.data, limit) + (f"  ({sources})" if sources else "")
    except DecodeError as error:
        return f"{show(part.data, min(limit, 400))}  ({brief(str(error), 100)})"


def _player_name(player: int) -> str:
    return f"{ascii_uppercase[player % 26]}{player // 26 or ''}"


def _describe_event(event: Any, channel: Channel[Any], limit: int) -> str:
    match event:
        case Connect():
            return "connects"
        case Leave():
            return "resets its connection" if event.how == "reset" else "closes its side"
        case Send(parts=parts, cuts=cuts):
            shown = [describe_part(part, channel, limit) for part in parts[: 1 if event.times > 1 else SHOWN_PARTS]]
            if len(shown) < len(parts):
                shown.append("...")
            notes = []
            if cuts:
                notes.append(f"split after byte {', '.join(map(str, cuts))}")
            elif len(parts) > 1:
                notes.append(f"{len(parts)} in one write")
            if event.times > 1:
                notes.append(f"{event.times:,} times")
            if not event.waits:
                notes.append("at the same moment as the next")
            return f"-> {' + '.join(shown)}" + (f"  ({', '.join(notes)})" if notes else "")
        case DecodeError():
            return f"<- {show(event.data, min(limit, 400))}"
        case Message():
            return f"<- {show(event, limit)}"
    return "is disconnected by the server"
