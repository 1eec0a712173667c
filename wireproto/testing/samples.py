"""Valid values and messages: invented, then proved by a trip through the codec."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ..codec.codec import Codec
from ..codec.wire import Channel
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.framing import Frames
from ..schema.message import Message, Record
from .values import Dice, Inventor, Supplied


def value_maker(schema: Any, supplied: Supplied | None = None) -> Callable[[Dice], Any]:
    """Makes values of a construct or a `Record` class, as they are decoded: lengths and checksums filled in."""
    is_record = isinstance(schema, type) and issubclass(schema, Record)
    node, name = (_described(schema), schema.__name__) if is_record else (describe(schema), "")
    header = dict.fromkeys(schema.__layout__.header, 0) if is_record else {}
    codec: Codec[Any] = Codec(schema, **header)
    return lambda dice: Inventor(dice, supplied).invent(node, _trip(codec), header.copy, name)


def invent_message(channel: Channel[Any], cls: type[Message], dice: Dice, supplied: Supplied | None = None) -> Any:
    """A message of class `cls` that can be sent on `channel`."""
    inventor, framing = Inventor(dice, supplied), cls.__opening__ or channel.framing

    def header() -> dict[str, Any]:
        fields = framing.fields if isinstance(framing, Frames) else {}
        return {name: inventor.value(fields[name].node, None) for name in cls.__layout__.header}

    return inventor.invent(_described(cls), _trip(channel), header, cls.__name__)


def _trip(codec: Codec[Any] | Channel[Any]) -> Callable[[Any], Any]:
    return lambda value: codec.decode(codec.encode(value))


@cache
def _described(cls: type[Record]) -> n.Node:
    return describe(Nested(cls))
