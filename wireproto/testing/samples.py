"""Valid values and messages: invented, then checked by encoding and decoding them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ..codec.codec import Codec
from ..protocol.wire import Channel
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Message, Record
from .inventor import Inventor, RandomSource, Supplied

_DERIVED = (n.Rebuild, n.Checksum, n.Position)


def value_maker(schema: Any, supplied: Supplied | None = None) -> Callable[[RandomSource], Any]:
    """Makes values of a construct or a `Record` class, as they are decoded: lengths and checksums filled in."""
    is_record = isinstance(schema, type) and issubclass(schema, Record)
    node, name = (_described(schema), schema.__name__) if is_record else (describe(schema), "")
    header = dict.fromkeys(schema.__layout__.header, 0) if is_record else {}
    codec: Codec[Any] = Codec(schema, **header)
    return lambda dice: Inventor(dice, supplied).invent(node, _round_trip(codec, _derives(node)), header.copy, name)


def invent_message(
    channel: Channel[Any], cls: type[Message], dice: RandomSource, supplied: Supplied | None = None
) -> Any:
    """A message of class `cls` that can be sent on `channel`."""
    inventor, channel, layout = Inventor(dice, supplied), channel.for_message(cls), cls.__layout__
    fields = channel.framer_for(cls).framing.part_for(cls).fields

    def header_value(name: str) -> Any:
        inventor.path = f"{cls.__name__}.{name}"
        choices, inventor.path = inventor.supplied_here(), cls.__name__
        make = partial(inventor.value, fields[name].node, None, small=name in layout.derived)
        return dice.pick(choices) if choices else inventor.valid(cls, name, make)

    def header() -> dict[str, Any]:
        constants = {name: value for name, value in layout.derived.items() if not callable(value)}
        return {name: header_value(name) for name in layout.header} | constants

    node = _described(cls)
    derives = _derives(node) or any(
        name in layout.derived or isinstance(fields[name].node, _DERIVED) for name in layout.header
    )
    return inventor.invent(node, _round_trip(channel, derives), header, cls.__name__)


def _round_trip(codec: Codec[Any] | Channel[Any], derives: bool) -> Callable[[Any], Any]:
    """A check that a value encodes and decodes.

    It returns the value as invented, so that a test can see an adapter lose something; or as decoded, if the codec
    `derives` some fields.
    """

    def check(value: Any) -> Any:
        decoded = codec.decode(codec.encode(value))
        if derives:
            codec.decode(codec.encode(decoded))
        return decoded if derives else value

    return check


@cache
def _derives(schema: n.Node) -> bool:
    """Whether a value of `schema` has parts that only encoding it can settle."""
    for node in n.walk(schema):
        if isinstance(node, n.Select | n.FlagSet | n.Opaque | n.Raw):
            return True
        shown = node.record.__struct_fields__ if isinstance(node, n.Group) and node.record else None
        for field in node.fields if isinstance(node, n.Group) else ():
            is_shown = field.name and (shown is None or field.name in shown)
            if is_shown and any(isinstance(p, _DERIVED) for p in _own_nodes(field.node)):
                return True
    return False


def _own_nodes(node: n.Node) -> list[n.Node]:
    below = [] if isinstance(node, n.Group) else n.children(node)
    return [node, *(part for child in below for part in _own_nodes(child))]


@cache
def _described(cls: type[Record]) -> n.Node:
    return describe(Nested(cls))
