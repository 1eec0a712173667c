"""Fit recorded steps to the server as it is now: the tokens and handles that it chose, and the names that are free."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from random import Random
from typing import Any, TypeAlias

from msgspec.structs import replace

from ..errors import DecodeError, EncodeError
from ..protocol.wire import Channel
from .paths import value_at, values_in, with_value
from .steps import Case, Part, Send
from .variations import name_like

Replies: TypeAlias = Mapping[tuple[int, str], Any]
"""The latest message of each name that followed each label."""
_random = Random()


def carry_into(part: Part, replies: Replies, channel: Channel[Any]) -> Part | None:
    """None if a reply that it needs has not come."""
    frame = part.original or part.data
    try:
        message = recorded = channel.decode(frame)
        for carried in part.carried:
            if (value := value_at(replies.get((carried.label, carried.reply)), carried.source)) is None:
                return None
            if value != value_at(message, carried.field):
                message = with_value(message, carried.field, value)
        if message is recorded:
            return part
        fresh = channel.suiting(type(message)).encode(message)
    except (DecodeError, EncodeError):
        return part
    if not part.original:
        return replace(part, data=fresh)
    if len(fresh) != len(frame):
        return part
    patched = bytes(new if bad == old else bad for bad, old, new in zip(part.data, frame, fresh, strict=False))
    return replace(part, data=patched + part.data[len(patched) :], original=fresh)


def renamed(case: Case, refused: Iterable[Any], channel: Channel[Any]) -> Case:
    """`case` with new names for those in the `refused` messages, which an earlier run of it may have taken."""
    values = {value for message in refused for _, value in values_in(message) if type(value) in (str, bytes)}
    names = {value: name_like(value, _random) for value in values if 4 <= len(value) <= 12 and value.isalpha()}

    def rename(part: Part) -> Part:
        with suppress(DecodeError, EncodeError):
            message = recorded = channel.decode(part.data)
            for path, value in values_in(recorded):
                if type(value) in (str, bytes) and value in names:
                    message = with_value(message, path, names[value])
            if message is not recorded:
                return replace(part, data=channel.suiting(type(message)).encode(message))
        return part

    return [replace(s, parts=tuple(map(rename, s.parts))) if isinstance(s, Send) and names else s for s in case]
