"""Reach a value inside a message, by field names and indexes."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from msgspec.structs import replace

from ..schema.values import Frozen

Path: TypeAlias = tuple[str | int, ...]


def values_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each field, at any depth; and of each array, the whole, the first items and the last."""
    if isinstance(value, Frozen):
        for name in value.__struct_fields__:
            yield from values_in(getattr(value, name), (*path, name))
        return
    yield path, value
    if type(value) is tuple and len(path) < 6:
        for index in (0, 1, -1)[: len(value)]:
            yield from values_in(value[index], (*path, index))


def value_at(value: Any, path: Path) -> Any:
    """The value at `path`, or None if there is none."""
    try:
        for step in path:
            value = getattr(value, step) if isinstance(step, str) else value[step]
    except (AttributeError, IndexError, TypeError):
        return None
    return value


def with_value(whole: Any, path: Path, value: Any) -> Any:
    step = path[0]
    if len(path) > 1:
        value = with_value(value_at(whole, path[:1]), path[1:], value)
    if isinstance(step, str):
        return replace(whole, **{step: value}) if hasattr(whole, step) else whole
    if type(whole) is not tuple or not -len(whole) <= step < len(whole):
        return whole
    return (*whole[:step], value, *whole[step:][1:])


def name_of(path: Path) -> str:
    """The last field name in `path`."""
    return next(step for step in reversed(path) if isinstance(step, str))


def spelled(path: Path) -> str:
    return "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in path).removeprefix(".")
