"""Values as a report shows them. A long repetition is written as a product, such as `b'a' * 300`."""

import enum
from typing import Any

from ..schema.values import Frozen, fields_of
from .paths import Path, spelled

USUAL, WHOLE = 60, 10_000  # characters for one value
MAX_DIFFERENCES = 4


def show(value: Any, limit: int = WHOLE) -> str:
    if isinstance(value, Frozen):
        fields = ", ".join(f"{name}={show(item, limit)}" for name, item in fields_of(value).items())
        return f"{type(value).__name__}({fields})"
    if isinstance(value, enum.Enum):
        return str(value.name)
    if not isinstance(value, str | bytes | tuple):
        return repr(value)
    if len(value) > 16 and (period := next((n for n in range(1, 9) if value[n:] == value[:-n]), 0)):
        count, rest = divmod(len(value), period)
        return f"{show(value[:period], limit)} * {count}" + (f" + {show(value[:rest], limit)}" if rest else "")
    text = _items(value[:limit], limit) if isinstance(value, tuple) else repr(value[:limit])
    return text if len(text) <= limit else f"{text[: limit - 10]}... ({len(value):,} long)"


def contrast(got: Any, expected: Any) -> str:
    """What came, and where it differs if a message was expected."""
    if type(got) is not type(expected) or not isinstance(got, Frozen):
        return f"got {show(got)}" + ("" if callable(expected) else f", not {show(expected, USUAL)}")
    differences = _differences(got, expected, ())
    more = f", and {len(differences) - MAX_DIFFERENCES} more" if len(differences) > MAX_DIFFERENCES else ""
    return f"got {type(got).__name__} whose {'; '.join(differences[:MAX_DIFFERENCES])}{more}"


def _items(items: tuple[Any, ...], limit: int) -> str:
    if items and all(isinstance(item, enum.StrEnum) and len(item) == 1 for item in items):  # a row of a grid
        return repr("".join(items))
    return f"({', '.join(show(item, limit) for item in items)}{',' if len(items) == 1 else ''})"


def _differences(got: Any, expected: Any, path: Path) -> list[str]:
    if got == expected:
        return []
    steps: Any = ()
    if type(got) is type(expected) and isinstance(got, Frozen):
        steps = fields_of(got)
    elif type(got) is type(expected) is tuple and len(got) == len(expected):
        steps = range(len(got))
    found = [text for step in steps for text in _differences(got[step], expected[step], (*path, step))]
    return found or [f"{spelled(path)} is {show(got)}, not {show(expected)}"]
