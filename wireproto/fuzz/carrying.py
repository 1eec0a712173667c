"""Adapt recorded steps to the server as it is now: put in its current tokens and handles, and unused names."""

from collections import Counter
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


def carry_into(part: Part, replies: Replies, channel: Channel[Any]) -> Part:
    """`part`, with its carried fields taken from `replies`.

    If a reply has not come, the field is blanked: the recorded value might still work on this server, but would not on
    a fresh one.
    """
    frame = part.original or part.data
    try:
        message = recorded = channel.decode(frame)
        for carried in part.carried:
            value = value_at(replies.get((carried.label, carried.reply)), carried.source)
            if value != (old := value_at(message, carried.field)):
                message = with_value(message, carried.field, blank(old) if value is None else value)
        if message is recorded:
            return part
        fresh = channel.for_message(type(message)).encode(message)
    except (DecodeError, EncodeError):
        return part
    if not part.original:
        return replace(part, data=fresh)
    if len(fresh) != len(frame):
        return part
    # A mutated frame: take the new bytes, except where the mutation changed them.
    patched = bytes(new if bad == old else bad for bad, old, new in zip(part.data, frame, fresh, strict=False))
    return replace(part, data=patched + part.data[len(patched) :], original=fresh)


def blank(value: Any) -> Any:
    return bytes(len(value)) if type(value) is bytes else type(value)()


def names_in(messages: Iterable[Any]) -> set[str | bytes]:
    """The texts that look like names, or that are used as names: in more than one message."""
    texts = Counter(
        v for m in messages for v in {v for _, v in values_in(m) if type(v) in (str, bytes) and 0 < len(v) < 64}
    )
    return {text for text, count in texts.items() if count > 1 or (4 <= len(text) <= 12 and text.isalpha())}


def renamed(case: Case, old_names: Iterable[str | bytes], channel: Channel[Any]) -> Case:
    """`case` with random names in place of `old_names`, so that it does not meet what an earlier run of it stored."""
    names = {name: name_like(name, _random) for name in old_names}

    def rename(part: Part) -> Part:
        with suppress(DecodeError, EncodeError):
            message = recorded = channel.decode(part.data)
            for path, value in values_in(recorded):
                if type(value) in (str, bytes) and value in names and not part.original:
                    message = with_value(message, path, names[value])
            if message is not recorded:
                return replace(part, data=channel.for_message(type(message)).encode(message))
        return part

    return [replace(s, parts=tuple(map(rename, s.parts))) if isinstance(s, Send) and names else s for s in case]
