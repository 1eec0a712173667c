"""The few constructs that wireproto adds to construct's own."""

import enum
from collections.abc import Mapping
from typing import Any

from construct import Adapter, Construct, Container, IntegerError, MappingError, VarInt, stream_read

from .values import Frozen, freeze, thaw

MAX_VARINT_BYTES = 19  # enough for 128 bits


class Nested(Adapter):  # type: ignore[misc]
    """A `Record` class as a construct, as in `PrefixedArray(Int8ub, Nested(Point))`."""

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
    """The members of a Python enum, sent as their values. `None` passes through, for optional fields."""

    def __init__(self, subcon: Any, members: type[enum.Enum]) -> None:
        super().__init__(subcon)
        self.members = members

    def _decode(self, value: Any, context: Any, path: str) -> enum.Enum | None:
        try:
            return None if value is None else self.members(value)
        except ValueError:
            raise MappingError(f"{value!r} is not a {self.members.__name__}") from None

    def _encode(self, value: Any, context: Any, path: str) -> Any:
        by_name = {name.lower(): member for name, member in self.members.__members__.items()}
        is_name = type(value) is str and not issubclass(self.members, str) and value.lower() in by_name
        member = by_name[value.lower()] if is_name else self._decode(value, context, path)
        return None if member is None else member.value


class BoundedVarInt(Construct):  # type: ignore[misc]
    """A `VarInt` of at most `max_bytes` bytes, such as MQTT's length of at most 4."""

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
