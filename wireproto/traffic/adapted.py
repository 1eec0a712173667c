"""Values that adapters make, such as times and arrays: to plain data, and back to the type of an example value."""

import array
import dataclasses
import enum
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address, IPv6Address, ip_address
from random import Random
from typing import Any, TypeAlias

from ..errors import WireError
from ..lazy import once
from ..schema.message import Message
from ..schema.values import Frozen, editable_fields

Examples: TypeAlias = Mapping[tuple[str, ...], Any]
"""Example values, by the path of field names that leads to each. The items of an array all have the name ""."""
SAMPLES = 12
_PLAIN = (int, float, str, bytes, type(None))


def as_plain(value: Any) -> Any:
    """`value` in types that are nearer to JSON's, with nothing left out."""
    if isinstance(value, memoryview):
        return value.tobytes()
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, set | frozenset | deque):
        return list(value) if isinstance(value, deque) else sorted(value, key=repr)
    if isinstance(value, Mapping):
        return dict(value)
    return str(value) if (fields := _attributes(value)) is None else fields


def revive(value: Any, examples: Examples, path: tuple[str, ...] = ()) -> Any:
    """`value`, which came from JSON, with each part in the type of its example."""
    if isinstance(value, dict):
        value = {name: revive(item, examples, (*path, name)) for name, item in value.items()}
    elif isinstance(value, tuple):
        value = tuple(revive(item, examples, (*path, "")) for item in value)
    if value is None or path not in examples:
        return value
    if isinstance(example := examples[path], timedelta) and example.total_seconds() == value:
        return example  # a float may be too coarse for it
    if (hasattr(example, "dtype") or isinstance(example, array.array)) and isinstance(value, tuple):
        return _array_like(example, value, path)
    with suppress(TypeError, ValueError, ArithmeticError, AttributeError):  # it may be of another case of a Switch
        return _like(example, value)
    return value


def leaves_in(message: Message | None) -> Examples:
    return dict(_typed_values(message, ()))


def refuse_changes(given: Message, read: Message) -> None:
    """Raise `ValueError` if a value reads back as another type: its adapter misread it. Rounding is allowed."""
    leaves = leaves_in(read)
    for path, value in leaves_in(given).items():
        if not isinstance(value, (type(leaves.get(path, value)), dict, enum.Enum)):
            raise ValueError(f"{'.'.join(filter(None, path))}: {value} would read back as {leaves[path]}")


@once
def examples_for(cls: type[Message]) -> Examples:
    from ..testing.inventor import RandomSource  # slow to import
    from ..testing.samples import value_maker

    examples: dict[tuple[str, ...], Any] = {}
    with suppress(WireError):
        make, dice = value_maker(cls), RandomSource(Random(0))
        for _ in range(SAMPLES):
            examples |= leaves_in(make(dice))
    return examples


def _attributes(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "__struct_fields__"):
        return {name: getattr(value, name) for name in value.__struct_fields__}
    has_own_text = any("__str__" in vars(cls) for cls in type(value).__mro__[:-1])
    return vars(value) if hasattr(value, "__dict__") and not has_own_text else None


def _typed_values(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The values that JSON would not give back in their own type."""
    if isinstance(value, _PLAIN) and not isinstance(value, enum.Enum):
        return
    if type(value) is not tuple and not isinstance(value, Frozen):
        yield path, value
    parts = editable_fields(value) if isinstance(value, Frozen) else value if isinstance(value, dict) else None
    if isinstance(value, tuple | list | set | frozenset | deque):
        for item in value:
            yield from _typed_values(item, (*path, ""))
    elif not isinstance(value, enum.Enum):
        for name, item in dict.items(parts or _attributes(value) or {}):
            yield from _typed_values(item, (*path, str(name)))


def _array_like(example: Any, value: Any, path: tuple[str, ...]) -> Any:
    """`value` as an array of the example's type. Raises `ValueError` where numpy would round or wrap."""
    try:
        if isinstance(example, array.array):
            return array.array(example.typecode, value)
        numpy = sys.modules["numpy"]
        made = numpy.array(value, example.dtype)
        if made.dtype.kind in "iub" and not numpy.array_equal(made, numpy.array(value, object)):
            raise ValueError(f"not every item fits {made.dtype}")
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"{'.'.join(filter(None, path))}: {error}") from None
    return made


def _like(example: Any, value: Any) -> Any:
    kind: Any = type(example)
    if hasattr(example, "dtype"):
        return _array_like(example, value, ())[()]
    if isinstance(example, Decimal | Fraction):
        return kind(str(value))
    if hasattr(example, "isoformat"):
        parse = getattr(kind, "fromisoformat", None)
        return parse(value) if parse else kind.fromdatetime(datetime.fromisoformat(value))  # as arrow has it
    if isinstance(example, timedelta):
        return timedelta(seconds=value)
    if isinstance(example, dict):
        key_type = type(next(iter(example), ""))
        return kind({key if issubclass(key_type, str) else key_type(key): item for key, item in value.items()})
    if hasattr(example, "_make"):
        return kind._make(value)
    if hasattr(example, "__struct_fields__"):
        return kind(**value)
    if isinstance(value, dict):
        revived = object.__new__(kind)
        for name, item in value.items():
            object.__setattr__(revived, name, item)
        return revived
    if isinstance(example, IPv4Address | IPv6Address):
        return ip_address(value)
    is_of_its_form = isinstance(example, enum.Enum) or type(value) in (str, tuple, bytes)
    return kind(value) if is_of_its_form else value
