"""Turn a record's annotations into a construct, and catch the mistakes in them."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Union, get_args, get_origin

import construct as c
import msgspec

from ..errors import DeclarationError
from . import nodes as n
from .constructs import Members, Nested
from .describe import describe, is_optional, with_leading_fields, with_strict_if, wrapped_by
from .reads import reads
from .template import Form, Template
from .text import Choice, Number, Real, Text, TextField
from .valid import Valid
from .values import Anonymous, Frozen


class _Marker(enum.Enum):
    HEADER = enum.auto()


HEADER = _Marker.HEADER
"""Marks a message's field as the frame's field of the same name, outside the payload: `id: Annotated[int, HEADER]`."""


class Layout(NamedTuple):
    """How a record goes on the wire: its construct, the names of its header fields, and what else is annotated."""

    body: Any
    header: tuple[str, ...]
    docs: dict[str, str]
    known_values: dict[str, type[enum.Enum]]
    """For a field with an enum in its `Annotated`: the values that the spec lists. Others are valid too."""
    valid: dict[str, Valid]
    derived: Mapping[str, n.Expression] = {}
    """The expression for each header field that is worked out from the other fields."""


def binary_layout(cls: Any, hints: dict[str, Any], bits: bool) -> Layout:
    for name, value in vars(cls).items():
        if isinstance(value, c.Construct) and name not in hints:
            raise DeclarationError(f"{name!r} has no place on the wire: write `{name}: ClassVar[object] = ...`")
    header: dict[str, Any] = {}
    body: dict[str, Any] = {}
    derived: dict[str, n.Expression] = {}
    for name, hint in hints.items():
        python_type, extras = _unpack(hint)
        if _is_in_header(hint):
            header[name] = _header_field(cls, name, hint, derived)
        elif _is_class_variable(hint):
            if isinstance(hidden := getattr(cls, name, None), c.Construct):
                if not is_optional(hidden):
                    raise DeclarationError(f"{name!r} is a ClassVar, so its construct must need no value")
                body[name] = hidden
        else:
            body[name] = _binary_field(name, python_type, extras)
    struct = c.Struct(*(name / field for name, field in {**header, **body}.items()))
    group = describe(struct)
    _check_fields(group, hints, bits)
    if bits and (width := n.fixed_size(group)) is not None and width % 8:
        raise DeclarationError(f"the fields take {width} bits, which is not a whole number of bytes")
    return Layout(c.Bitwise(struct) if bits else struct, tuple(header), *_extras(hints), derived)


def _is_class_variable(hint: Any) -> bool:
    hint = hint.__origin__ if get_origin(hint) is Annotated else hint
    return ClassVar in (hint, get_origin(hint))


def _is_in_header(hint: Any) -> bool:
    return any(extra is HEADER for extra in _unpack(hint)[1])


def _header_field(cls: Any, name: str, hint: Any, derived: dict[str, n.Expression]) -> Any:
    """The construct that takes a header field's value from the frame. A derived field is also added to `derived`."""
    python_type, extras = _unpack(hint)
    field = c.Computed(c.this._params[name])
    given = [getattr(cls, name, None)] if _is_class_variable(hint) else extras
    match next((describe(extra) for extra in given if isinstance(extra, c.Construct)), None):
        case n.Const(value=value):
            derived[name] = value
            field = c.Const(value, field)
        case n.Rebuild(value=value):
            derived[name] = value
        case _ if _is_class_variable(hint):
            raise DeclarationError(
                f"to derive a field of the header, write `{name}: ClassVar[Annotated[int, HEADER]] = Rebuild(...)`"
            )
    return _with_members(python_type, field)


def struct_in(body: n.Node) -> n.Group:
    group = body.inner if isinstance(body, n.Bitwise) else body
    if type(group) is not n.Group:
        raise DeclarationError("`body` must be a Struct or a BitStruct")
    return group


def body_layout(cls: Any, hints: dict[str, Any], body: Any) -> Layout:
    group = struct_in(node := describe(body))
    derived: dict[str, n.Expression] = {}
    header = {name: _header_field(cls, name, hint, derived) for name, hint in hints.items() if _is_in_header(hint)}
    declared = set(cls.__struct_fields__) - set(header)
    if extra := declared - group.named.keys():
        raise DeclarationError(f"{min(extra)!r} is not a field of the body")
    for field in group.fields:
        if field.name not in declared and not field.optional:
            raise DeclarationError(f"the body's field {field.name!r} needs an annotation")
    _check_fields(group, hints, bits=group is not node)
    if header:
        if group is not node:
            raise DeclarationError("header fields need a Struct as `body`; nest the BitStruct in one")
        body = with_leading_fields(header, body)
    return Layout(body, tuple(header), *_extras(hints), derived)


def text_layout(cls: Any, hints: dict[str, Any], text: str | Form | Sequence[str | Form], errors: str) -> Layout:
    listed = [text] if isinstance(text, str | Form) else text
    forms = [Form(form) if isinstance(form, str) else form for form in listed]
    fields = {name: _text_field(name, *_unpack(hints[name])) for name in cls.__struct_fields__}
    optional = {name for name in fields if NoneType in _members(_unpack(hints[name])[0])}
    return Layout(Template(forms, fields, _defaults(cls), optional, errors), (), *_extras(hints))


def _defaults(cls: Any) -> dict[str, Any]:
    """A `default_factory` is called once, since a form stands for one fixed value of each field that it leaves out."""
    with_default = zip(cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1], strict=False)
    return {
        name: value.factory() if type(value).__name__ == "Factory" else value  # msgspec does not export the class
        for name, value in with_default
        if value is not msgspec.NODEFAULT
    }


def _unpack(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """A hint's Python type, and what it is annotated with; `Annotated[int, ...] | None` included."""
    if get_origin(hint) is ClassVar:
        return _unpack(get_args(hint)[0])
    if get_origin(hint) is Annotated:
        return hint.__origin__, hint.__metadata__
    annotated = [member for member in _members(hint) if get_origin(member) is Annotated]
    return hint, annotated[0].__metadata__ if annotated else ()


def _members(hint: Any) -> list[Any]:
    return list(get_args(hint)) if get_origin(hint) in (Union, UnionType) else [hint]


def _main_type(hint: Any) -> Any:
    """`hint` without `| None`."""
    members = [member for member in _members(hint) if member is not NoneType]
    if len(members) != 1:
        return hint
    return members[0].__origin__ if get_origin(members[0]) is Annotated else members[0]


def _is_subclass(hint: Any, base: type) -> bool:
    return isinstance(hint, type) and get_origin(hint) is None and issubclass(hint, base)


def _extras(hints: dict[str, Any]) -> tuple[dict[str, str], dict[str, type[enum.Enum]], dict[str, Valid]]:
    """The `docs`, `known_values` and `valid` of a layout."""
    extras = [(name, extra) for name, hint in hints.items() for extra in _unpack(hint)[1]]
    docs = {name: extra for name, extra in extras if type(extra) is str}
    known_values = {name: extra for name, extra in extras if _is_subclass(extra, enum.Enum)}
    return docs, known_values, {name: extra for name, extra in extras if isinstance(extra, Valid)}


def _binary_field(name: str, python_type: Any, extras: tuple[Any, ...]) -> Any:
    for extra in extras:
        if isinstance(extra, c.Construct):
            return _with_members(python_type, with_strict_if(extra))
    if _is_subclass(python_type, Frozen):
        return Nested(python_type)
    raise DeclarationError(f"{name!r} needs a construct, as in `{name}: Annotated[{_name(python_type)}, ...]`")


def _with_members(python_type: Any, field: Any) -> Any:
    members = _main_type(python_type)
    if not _is_subclass(members, enum.Enum):
        return field
    if type(field) in (c.Enum, c.FlagsEnum):
        return Members(wrapped_by(field), members)
    converts = any(isinstance(node, n.Labelled | n.Adapted) for node in n.walk(describe(field)))
    return field if converts else Members(field, members)


def _text_field(name: str, python_type: Any, extras: tuple[Any, ...]) -> TextField:
    main = _main_type(python_type)
    for extra in extras:
        if isinstance(extra, TextField):
            if not _accepts(main, extra.python_type):
                raise DeclarationError(f"{name!r} is annotated {_name(main)}, but its field is {extra}")
            return extra
        if isinstance(extra, c.Construct) or extra is HEADER:
            raise DeclarationError(f"{name!r} is in a text message, so it needs a text field such as Number")
    if _is_subclass(main, enum.Enum):
        return Choice(main)
    if get_origin(main) is Literal or main is bool:
        return Choice(get_args(main) or (False, True))
    if main in (int, float, str):
        return Number() if main is int else Real() if main is float else Text()
    raise DeclarationError(f"{name!r} needs a text field, as in `{name}: Annotated[int, Number(0, 9)]`")


def _check_fields(group: Any, hints: dict[str, Any], bits: bool) -> None:
    for index, field in enumerate(group.fields):
        if not bits and _has_loose_bits(field.node):
            raise DeclarationError(f"{field.name!r} is a bit field: declare its class with `bits=True`")
        hint = hints.get(field.name, ClassVar)
        if _is_class_variable(hint):
            continue
        python_type = _unpack(hint)[0]
        if (problem := _mismatch(python_type, field.node)) is not None:
            raise DeclarationError(f"{field.name!r} is annotated {_name(python_type)}, but {problem}")
        members = _main_type(python_type)
        if _is_subclass(members, enum.Enum) and not issubclass(members, int | str):
            later = reads([other.node for other in group.fields[index + 1 :]], building=False)
            if any(steps[:1] == (field.name,) for steps in later):
                raise DeclarationError(
                    f"later fields depend on {field.name!r}, and would see a {members.__name__} that equals "
                    "no number: make it an IntEnum"
                )


def _has_loose_bits(node: n.Node) -> bool:
    if isinstance(node, n.Bitwise):
        return False
    return isinstance(node, n.Bits) or any(map(_has_loose_bits, n.children(node)))


def _mismatch(hint: Any, node: n.Node) -> str | None:
    """How what `node` decodes to differs from `hint`, if that can be told."""
    for outcome in _outcomes(node):
        given = _python_type(outcome)
        if given is None:
            continue
        fitting = [member for member in _members(hint) if _accepts(_main_type(member), given)]
        if not fitting:
            if given is Anonymous:
                return "a plain Struct decodes to a record: annotate it Any, or use Nested(YourRecord)"
            remedy = f": use Members(..., {_name(hint)})" if _is_subclass(hint, enum.Enum) else ""
            return f"its construct decodes to {_name(given)}{remedy}"
        item_hints = get_args(fitting[0])
        if isinstance(outcome, n.Repeat) and item_hints and (problem := _mismatch(item_hints[0], outcome.inner)):
            return f"for its items, {problem}"
    return None


def _outcomes(node: n.Node) -> Iterator[n.Node]:
    """The nodes that may give `node` its value."""
    match node:
        case n.Branch() | n.Select():
            for child in n.children(node):
                yield from _outcomes(child)
        case n.String() | n.Labelled() | n.FlagSet() | n.Adapted() | n.Repeat() | n.Until() | n.Raw():
            yield node
        case n.Wrapper():
            yield from _outcomes(node.inner)
        case _:
            yield node


def _python_type(node: n.Node) -> type | None:
    match node:
        case n.Labelled():
            return node.members
        case n.Focused():
            return None
        case n.Repeat() | n.Until() | n.Series():
            return tuple
        case n.Group() | n.Text():
            return node.record or Anonymous
    return _SCALARS.get(type(node))


_SCALARS: dict[type, type] = {
    n.Integer: int,
    n.Bits: int,
    n.Varint: int,
    n.Decimal: int,
    n.Float: float,
    n.Boolean: bool,
    n.Blob: bytes,
    n.String: str,
    n.Nothing: NoneType,
}


def _accepts(hint: Any, given: type) -> bool:
    expected = get_origin(hint) or hint
    if expected is Any or not isinstance(expected, type) or getattr(expected, "_is_protocol", False):
        return True
    return issubclass(given, expected) or (expected is float and given is int)


def _name(hint: Any) -> str:
    if hint is NoneType:
        return "None"
    return hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", "")
