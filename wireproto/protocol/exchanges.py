"""What answers each request, and the field that ties a reply to it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, repeat
from typing import Any

import msgspec

from ..errors import DeclarationError
from ..framing.base import Framing
from ..schema import nodes as n
from ..schema.constructs import Nested, classes_in, is_function
from ..schema.describe import describe
from ..schema.message import Message
from ..schema.text import Number

MAX_IDS = 1 << 29  # larger numbers are slower in Python, and no connection has this many requests in flight


class Parts:
    """A reply in several parts, as a value in `Protocol.replies`: any number of `parts`, and then the last one.

    `parts` is a message class or a union. `last` is the class or union that ends the reply, or a function that says
    whether a part does. An error ends the reply too, unless it is listed in `parts`.
    """

    def __init__(self, parts: Any, *, last: Any) -> None:
        self.parts = classes_in(parts)
        self.last = () if is_function(last) else classes_in(last)
        self.is_last: Callable[[Any], object] | None = last if is_function(last) else None


class IdField(msgspec.Struct, frozen=True):
    """A request's id: the values that a client may choose."""

    first: int
    count: int
    unset: tuple[Any, ...]
    """The values that ask the client to choose an id."""
    spell: Callable[[int], Any] | None
    """For a field that holds text or bytes, how a number is written in it."""

    def cycle(self) -> Iterator[Any]:
        numbers = chain.from_iterable(repeat(range(self.first, self.first + self.count)))
        return (key for key in map(self.spell, numbers) if key not in self.unset) if self.spell else numbers


class Exchange(msgspec.Struct, frozen=True, eq=False):
    """What the declaration says about the reply to one class of request."""

    listed: tuple[type[Message], ...]
    """Its entry in `replies`. With none, nothing has to answer it."""
    answers: frozenset[type[Any]]
    """What may answer it: `listed` and the errors."""
    parts: Parts | None
    id: IdField | None

    def ends_with(self, reply: Any) -> bool:
        if (parts := self.parts) is None or type(reply) not in parts.parts or type(reply) in parts.last:
            return True
        return parts.is_last is not None and bool(parts.is_last(reply))


def listed_in(entry: Any) -> tuple[type[Message], ...]:
    """The classes in one value of `replies`."""
    return tuple(dict.fromkeys(entry.parts + entry.last)) if isinstance(entry, Parts) else classes_in(entry)


def exchange_for(
    request: type[Message],
    entry: Any,
    errors: tuple[type[Message], ...],
    request_id: str | None,
    framings: list[Framing],
) -> Exchange:
    listed = () if entry is None else listed_in(entry)
    id_field = None
    if request_id in request.__struct_fields__:
        id_field = _id_field(request, request_id, framings[0].part_for(request))
        for reply in listed:
            if request_id not in reply.__struct_fields__:
                raise DeclarationError(
                    f"{reply.__name__} answers {request.__name__}, so it needs the field {request_id!r} to repeat"
                )
    return Exchange(listed, frozenset(listed + errors), entry if isinstance(entry, Parts) else None, id_field)


def unset_values(cls: type[Message], name: str) -> tuple[Any, ...]:
    """The values of a field that mean "fill this in": None, and its default or else zero."""
    defaults = dict(zip(cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1], strict=False))
    default = defaults.get(name, msgspec.NODEFAULT)
    return (0, "", None) if default is msgspec.NODEFAULT else (default, None)


def _id_field(cls: type[Message], name: str, framing: Framing) -> IdField:
    if (values := numbers_in(cls, name, framing)) is None:
        raise DeclarationError(
            f"{cls.__name__}.{name} is the `request_id`, so it must be a plain number, text or bytes"
        )
    (low, high, spell), unset = values, unset_values(cls, name)
    first = max(low, 1)  # many protocols keep 0 for pushes
    if unset[0] == high:
        high -= 1
    elif type(unset[0]) is int and first <= unset[0] < high:
        first = unset[0] + 1
    return IdField(first, min(high + 1 - first, MAX_IDS) - bool(spell), unset, spell)


def numbers_in(cls: type[Message], name: str, framing: Framing) -> tuple[int, int, Callable[[int], Any] | None] | None:
    """The lowest and highest number that the field can hold, and for text or bytes, how to write one in it.

    None if the field cannot hold a plain number.
    """
    body = describe(Nested(cls))
    if isinstance(body, n.Text):
        field = body.template.fields[name]
        if isinstance(field, Number):
            return field.low, field.high, None
        return _digits(getattr(field, "longest", None)) if field.python_type is str and not field.values else None
    fields: Mapping[str, n.Node] = next(part.named for part in n.walk(body) if isinstance(part, n.Group))
    if name in cls.__layout__.header:
        fields = {name: framing.fields[name].node}
    for part in n.walk(fields[name]):
        if isinstance(part, n.Integer | n.Bits | n.Varint):
            return *n.integer_range(part), None
        if isinstance(part, n.String):
            return _digits(n.fixed_size(part))
        if isinstance(part, n.Blob | n.Prefixed):
            size = n.fixed_size(part) or 4
            return 0, 256**size - 1, partial(int.to_bytes, length=size)
        if isinstance(part, n.Adapted | n.Labelled | n.Group | n.Repeat | n.Rebuild | n.Const):
            break
    return None


def _digits(width: int | None) -> tuple[int, int, Callable[[int], str]]:
    return 1, 10 ** min(width or 9, 9) - 1, str
