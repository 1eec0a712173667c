"""A protocol as the exporters see it: its wires and messages, as nodes, with examples and docstrings."""

import inspect
from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

from ..protocol.declaration import SIDES, AnyProtocol, Side
from ..protocol.wire import Channel, channel
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Message, Unknown
from ..testing.inventor import CannotInvent, Dice
from ..testing.samples import invent_message


class MessageOutline(NamedTuple):
    cls: type[Message]
    sides: list[Side]
    node: n.Node
    examples: list[Message]
    """The protocol's own first, then invented ones. Empty if a field cannot be invented."""

    @property
    def name(self) -> str:
        return self.cls.__name__


class _ModestDice(Dice):
    """Short, printable values, which read well in a spec."""

    def length(self, low: int, high: int, usual: int = 8) -> int:
        return min(high, max(low, 2) + self.below(3))

    def text(self, length: int, without: str = "") -> str:
        return "".join(self.pick("abcdefghijklmnopqrstuvwxyz") for _ in range(length))


def outline(protocol: AnyProtocol) -> list[MessageOutline]:
    messages = []
    for cls in dict.fromkeys(protocol.messages["client"] + protocol.messages["server"]):
        if cls is not Unknown:
            sides = [side for side in SIDES if cls in protocol.messages[side]]
            given = [message for message in protocol.example if type(message) is cls]
            examples = given[:1] + list(_invent(channel(protocol, sides[0], protocol.wires()[-1]), cls))
            unique = {repr(example): example for example in examples}
            messages.append(MessageOutline(cls, sides, describe(Nested(cls)), list(unique.values())))
    return messages


def _invent(sender: Channel[Any], cls: type[Message]) -> Iterator[Message]:
    dice = _ModestDice(Random(cls.__name__))
    try:
        yield from (invent_message(sender, cls, dice) for _ in range(3))
    except CannotInvent:
        return


def doc_of(cls: type[Any]) -> str:
    return inspect.cleandoc(vars(cls).get("__doc__") or "")
