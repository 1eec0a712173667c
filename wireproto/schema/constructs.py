"""The few constructs that wireproto adds to construct's own."""

import enum
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import construct as c
from construct import Adapter, Construct, Container, IntegerError, MappingError, VarInt, stream_read
from construct.core import BytesIOWithOffsets

from ..errors import DeclarationError, brief
from .hints import without_aliases
from .values import Frozen, freeze, thaw

MAX_VARINT_BYTES = 19  # enough for 128 bits

Window: Any = BytesIOWithOffsets
"""Part of a stream, whose positions are those of the whole."""


class Nested(Adapter):  # type: ignore[misc]
    """A `Record` class as a construct, as in `PrefixedArray(Int8ub, Nested(Point))`.

    It decodes to an instance of `record`, and encodes one, or a dict of its fields.
    """

    def __init__(self, record: type[Frozen]) -> None:
        super().__init__(record.__layout__.body)  # type: ignore[attr-defined]
        self.record = record
        self.flagbuildnone = False

    def _decode(self, parsed: Any, context: Any, path: str) -> Frozen:
        return self.record(**{name: freeze(parsed.get(name)) for name in self.record.__struct_fields__})

    def _encode(self, value: Any, context: Any, path: str) -> Any:
        if isinstance(value, Mapping):
            value = self.record(**value)
        if not all(hasattr(value, name) for name in self.record.__struct_fields__):
            raise ValueError(f"expected a {self.record.__name__} or a dict of its fields, not {type(value).__name__}")
        return thaw(Container({name: getattr(value, name) for name in self.record.__struct_fields__}))


class Members(Adapter):  # type: ignore[misc]
    """The members of the Python enum `members`, sent as their values in `subcon`, as in `Members(Int8ub, Unit)`.

    It decodes to a member. It encodes a member or its value; or its name in any case, unless the enum is of `str`. A
    value that the enum refuses is an error. `None` passes through, for optional fields.
    """

    def __init__(self, subcon: Any, members: type[enum.Enum]) -> None:
        super().__init__(subcon)
        self.members = members

    def _decode(self, value: Any, context: Any, path: str) -> enum.Enum | None:
        try:
            return None if value is None else self.members(value)
        except ValueError:
            raise MappingError(f"{value!r} is not a {self.members.__name__}") from None

    def _encode(self, value: Any, context: Any, path: str) -> Any:
        if type(value) is str and not issubclass(self.members, str):
            by_name = self.members.__members__
            by_lower_name = {name.lower(): member for name, member in by_name.items()}
            value = by_name.get(value, by_lower_name.get(value.lower(), value))
        member = self._decode(value, context, path)
        return None if member is None else member.value


class BoundedVarInt(Construct):  # type: ignore[misc]
    """A `VarInt` of at most `max_bytes` bytes, such as MQTT's length of at most 4. A longer one is an error."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__()
        self.max_bytes = max_bytes

    def _parse(self, stream: Any, context: Any, path: str) -> int:
        number = 0
        for index in range(self.max_bytes):
            byte: int = stream_read(stream, 1, path)[0]
            number |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return number
        raise self._too_long()

    def _build(self, number: Any, stream: Any, context: Any, path: str) -> Any:
        if isinstance(number, int) and number >= 1 << 7 * self.max_bytes:
            raise self._too_long()
        return VarInt._build(number, stream, context, path)

    def _too_long(self) -> Any:
        return IntegerError(f"a varint of more than {self.max_bytes} bytes")


class Absent(Construct):  # type: ignore[misc]
    """As `Pass`, but it refuses a value instead of dropping it."""

    def __init__(self) -> None:
        super().__init__()
        self.flagbuildnone = True

    def _parse(self, stream: Any, context: Any, path: str) -> None:
        return None

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> None:
        if value is not None:
            raise ValueError("its condition is false, so the value would be lost")

    def _sizeof(self, context: Any, path: str) -> int:
        return 0


class _Digits(Construct):  # type: ignore[misc]
    def _parse(self, stream: Any, context: Any, path: str) -> int:
        return read_digits(c.stream_read_entire(stream, path))

    def _build(self, number: Any, stream: Any, context: Any, path: str) -> Any:
        if not isinstance(number, int):
            raise IntegerError(f"{brief(repr(number), 40)} is not an integer")
        stream.write(b"%d" % number)
        return number


Digits = _Digits()
"""A signed integer in ASCII decimal digits. It takes all that is left, so bound it, as in `Line(Digits)`."""


def read_digits(data: bytes) -> int:
    if not re.fullmatch(rb"[-+]?[0-9]+", data):
        raise IntegerError(f"{data[:40]!r} is not a decimal number")
    return int(data)


class Line(c.Subconstruct):  # type: ignore[misc]
    """A field that runs up to the first `end`, which it consumes. `subcon` must read all that comes before.

    Encoding a value whose bytes hold `end` is an error. An empty `end` raises `DeclarationError`.
    """

    def __init__(self, subcon: Any, end: bytes = b"\r\n") -> None:
        super().__init__(subcon)
        self.end = end
        if not end:
            raise DeclarationError("a line's `end` must be at least one byte")

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        start, data = stream.tell(), bytearray()
        while not data.endswith(self.end):
            data += stream_read(stream, 1, path)
        return self.subcon._parsereport(Window(data[: -len(self.end)], stream, start), context, path)

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        line = Window(b"", stream, stream.tell())
        result = self.subcon._build(value, line, context, path)
        data = line.getvalue() + self.end
        if data.index(self.end) != len(data) - len(self.end):
            raise ValueError(f"the value holds its own ending, {self.end!r}")
        stream.write(data)
        return result

    def _sizeof(self, context: Any, path: str) -> int:
        raise c.SizeofError(path=path)


class Tagged(c.LazyBound):  # type: ignore[misc]
    """Any message of `union`, after its tag in the construct `tag`, as in `Tagged(Int8ub, Point | Circle)`.

    For messages that hold each other, up to 64 deep, give a function: `Tagged(Bytes(1), lambda: Value)`. An unknown
    tag, or a value of another class, is an error. Each message needs a tag of its own, or the first use raises
    `DeclarationError`.
    """

    def __init__(self, tag: Any, union: Any) -> None:
        super().__init__(lambda: self.body)
        self.tag, self._union = tag, union

    @cached_property
    def members(self) -> tuple[Any, ...]:
        """The message classes of the union."""
        return classes_in(self._union() if is_function(self._union) else self._union)

    @cached_property
    def body(self) -> Any:
        """The plain construct that it stands for: the tag, then a `Switch` on it."""
        tags = {cls: getattr(cls, "__tag__", None) for cls in self.members}
        if None in tags.values() or len(set(tags.values())) < len(tags):
            raise DeclarationError("Tagged takes messages, each with a tag of its own")

        def tag_of(this: Any) -> Any:
            if (kind := type(this.value)) not in tags:
                raise ValueError(f"expected {' or '.join(cls.__name__ for cls in tags)}, not {kind.__name__}")
            return tags[kind]

        cases = c.Switch(c.this.tag, {tag: Nested(cls) for cls, tag in tags.items()}, default=NoSuchTag())
        return c.FocusedSeq("value", "tag" / c.Rebuild(self.tag, tag_of), "value" / cases)


class NoSuchTag(Construct):  # type: ignore[misc]
    """The default case of a `Tagged` field, which always fails."""

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        raise MappingError(f"unknown tag {context.tag!r}")


def classes_in(union: Any) -> tuple[type[Any], ...]:
    """The classes in one class or in a union of them."""
    union = without_aliases(union)
    return tuple(getattr(union, "__args__", None) or [union])


def is_function(given: Any) -> bool:
    """Whether it is a function that gives a union, rather than a class or the union itself."""
    return callable(given) and not isinstance(given, type) and not hasattr(without_aliases(given), "__args__")
