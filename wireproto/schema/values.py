"""Immutable decoded values, and their conversion to and from construct's containers."""

from functools import lru_cache
from keyword import iskeyword
from typing import Any, ClassVar

import msgspec
from construct import Container, ListContainer

_RAW_COPY = ("data", "value", "offset1", "offset2", "length")
SCALARS = frozenset({int, float, bool, str, bytes, type(None)})
BOOKKEEPING = ("_io", "_flagsenum")  # keys that construct adds to what it parses


class Frozen(msgspec.Struct, frozen=True, gc=False):
    """Fields by attribute or by key. It has no public methods, so any field name is free."""

    __iter__: ClassVar[None] = None

    def __getitem__(self, name: str) -> Any:
        try:
            return getattr(self, name) if name[:2] != "__" else fields_of(self)[name]
        except AttributeError:
            raise KeyError(name) from None

    def __contains__(self, name: object) -> bool:
        return name in self.__struct_fields__


class Anonymous(Frozen, frozen=True):
    """What a plain `Struct` decodes to."""

    __names__: ClassVar[tuple[str, ...]]

    def __contains__(self, name: object) -> bool:
        return name in self.__names__

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={value!r}' for name, value in fields_of(self).items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return freeze, (Container(fields_of(self)),)


def is_plain_name(name: str) -> bool:
    """Whether `value.name` is valid Python that means just that."""
    return name.isascii() and name.isidentifier() and not iskeyword(name) and not name.startswith("__")


@lru_cache(maxsize=4096)  # bounded, since an adapter may take its keys from the peer
def record_type(names: tuple[str, ...]) -> type[Anonymous]:
    """The class of records with these fields."""
    slots = [name if is_plain_name(name) else f"_field_{index}" for index, name in enumerate(names)]
    cls: Any = msgspec.defstruct("Record", slots, bases=(Anonymous,), namespace={"__names__": names})
    for name, slot in zip(names, slots, strict=True):
        if name != slot and not (name.startswith("__") and name.endswith("__")):
            setattr(cls, name, vars(cls)[slot])
    return cls  # type: ignore[no-any-return]


def fields_of(record: Frozen) -> dict[str, Any]:
    names = record.__names__ if isinstance(record, Anonymous) else record.__struct_fields__
    return dict(zip(names, msgspec.structs.astuple(record), strict=True))


def freeze(value: Any) -> Any:
    """Turn construct's containers into records and tuples. What an adapter made stays as it is."""
    if type(value) is ListContainer:
        return tuple(value if SCALARS.issuperset(map(type, value)) else map(freeze, value))
    if type(value) is Container and (shape := _shape_of(tuple(value))):
        return shape[0](*[item if type(item := value[name]) in SCALARS else freeze(item) for name in shape[1]])
    return value


@lru_cache(maxsize=4096)
def _shape_of(keys: tuple[Any, ...]) -> tuple[type[Anonymous], tuple[str, ...]] | None:
    """The record class and the field names for a container with these keys; or None if any key is not a string."""
    names = tuple(str(key) for key in keys if key not in BOOKKEEPING)
    return (record_type(names), names) if all(isinstance(key, str) for key in keys) else None


def thaw(value: Any) -> Any:
    """Turn records back into the containers that construct builds from. A dict or a list stays one."""
    kind = type(value)
    if kind is tuple or kind is list:
        return value if SCALARS.issuperset(map(type, value)) else kind(map(thaw, value))
    if kind is dict or kind is Container:
        is_flat = SCALARS.issuperset(map(type, dict.values(value)))
        return value if is_flat else kind({key: thaw(item) for key, item in dict.items(value)})
    if isinstance(value, Anonymous):
        return thaw(Container(fields_of(value)))
    return value


def as_containers(value: Any) -> Any:
    """As `thaw`, but dicts become containers too, for a function that reads their keys as attributes."""
    value = thaw(value)
    if type(value) in (tuple, list):
        return type(value)(map(as_containers, value))
    if isinstance(value, Frozen):
        return msgspec.structs.replace(value, **as_containers(fields_of(value)))
    is_fields = type(value) in (dict, Container)
    return Container({key: as_containers(item) for key, item in dict.items(value)}) if is_fields else value


def editable_fields(record: Frozen) -> dict[str, Any]:
    """A record's fields. Of a `RawCopy`, only `value`: construct would build from the stale bytes beside it."""
    fields = fields_of(record)
    return {"value": fields["value"]} if tuple(fields) == _RAW_COPY else fields


def to_plain(value: Any) -> Any:
    """A decoded value as nested dicts and lists, to edit and encode again. Anything else in it stays as it is.

    Of a `RawCopy` it keeps only `value`, since construct would otherwise build from the old `data`.
    """
    if isinstance(value, Frozen):
        return {name: to_plain(item) for name, item in editable_fields(value).items()}
    if type(value) is tuple:
        return [to_plain(item) for item in value]
    return value
