"""A protocol as the exporters see it: its wires and messages, as nodes, with examples and docstrings."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

import msgspec

from ..errors import WireError
from ..fuzz.paths import name_of, value_at, values_in, with_value
from ..fuzz.requirements import Requirements
from ..protocol.declaration import SIDES, AnyProtocol, Side
from ..protocol.wire import Channel, channel
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Message, Unknown
from ..testing.inventor import CannotInvent, RandomSource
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


class _ShortDice(RandomSource):
    """Short, printable values."""

    def length(self, low: int, high: int, usual: int = 8) -> int:
        return min(high, max(low, 2) + self.below(3))

    def text(self, length: int, without: str = "") -> str:
        return "".join(self.pick("abcdefghijklmnopqrstuvwxyz") for _ in range(length))


class _PlainDice(_ShortDice):
    """Values that a person might write. If those are refused, it takes any."""

    _refusals = _count = 0

    def shake(self) -> None:
        self._refusals += 1

    def below(self, stop: int) -> int:
        return super().below(stop) if self._refusals else 0

    def integer(self, low: int, high: int) -> int:
        self._count = self._count % 9 + 1
        return super().integer(low, high) if self._refusals > 5 else max(low, min(high, self._count))

    def bytes(self, count: int) -> bytes:
        return super().bytes(count) if self._refusals > 5 else bytes(n % 255 + 1 for n in range(count))


def outline(protocol: AnyProtocol) -> list[MessageOutline]:
    messages = []
    for cls in dict.fromkeys(protocol.messages["client"] + protocol.messages["server"]):
        if cls is not Unknown:
            sides = [side for side in SIDES if cls in protocol.messages[side]]
            sender = channel(protocol, sides[0], protocol.wires()[-1])
            first = [message for message in protocol.example if type(message) is cls][:1] or [
                _with_known_values(message, protocol, sender) for message in _invent(sender, cls, _PlainDice, 1)
            ]
            unique = {repr(example): example for example in [*first, *_invent(sender, cls, _ShortDice, 3)]}
            messages.append(MessageOutline(cls, sides, describe(Nested(cls)), list(unique.values())))
    return messages


def _invent(sender: Channel[Any], cls: type[Message], kind: type[RandomSource], count: int) -> Iterator[Message]:
    dice = kind(Random(cls.__name__))
    with suppress(CannotInvent):
        yield from (invent_message(sender, cls, dice) for _ in range(count))


def _with_known_values(message: Message, protocol: AnyProtocol, sender: Channel[Any]) -> Message:
    """`message` with more natural values, where they are valid.

    Each field tries the values that the protocol's `example` has under its name, then its default, and then, for text
    or bytes, its own name.
    """
    cls, sender, requirements = type(message), sender.for_message(type(message)), Requirements(protocol)
    defaults = {field.name: field.default for field in msgspec.structs.fields(cls)}
    known = [(name_of(path), value) for example in protocol.example for path, value in values_in(example)]
    for path, value in list(values_in(message)):
        name, kind = name_of(path), type(value)
        options = [other for key, other in [*known, (name, defaults.get(name))] if key == name and type(other) is kind]
        own_name = [text for text in (name, name.encode()) if type(text) is kind]
        for option in [*filter(None, options), *own_name, *options]:
            with suppress(WireError, AttributeError):
                varied = sender.decode(sender.encode(with_value(message, path, option)))
                if type(varied) is cls and value_at(varied, path) == option and requirements.is_valid(varied):
                    message = varied
                    break
    return message


def doc_of(cls: type[Any]) -> str:
    return inspect.cleandoc(vars(cls).get("__doc__") or "")
