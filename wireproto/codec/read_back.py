"""Whether what was decoded is what was encoded, for the schemas in which it may not be."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ..schema import nodes as n
from ..schema.describe import encode_method, is_optional, target_of
from ..schema.shapes import below
from ..schema.values import Frozen, fields_of, thaw

Difference = Callable[[Any, Any], str | None]
"""Takes the value given and the one read. Gives None if they agree; or the path to what differs, "" for the whole."""
_DERIVED = (n.Rebuild, n.Checksum, n.Computed, n.Position, n.Const, n.Check, n.Peek, n.Seek, n.End)


def difference_for(node: n.Node) -> Difference:
    """The function that compares a value given for `node` with the one read back.

    Derived fields are skipped. A float, which is rounded, or an adapter's value need only be of the same kind.
    """
    match node:
        case _ if isinstance(node, _DERIVED) or (isinstance(node, n.Padded) and isinstance(node.inner, n.Nothing)):
            return lambda given, read: None
        case n.Recursion() | n.Variant():
            resolved = cache(lambda: difference_for(target_of(node)))
            return lambda given, read: resolved()(given, read)
        case n.Default():
            inner = difference_for(node.inner)
            return lambda given, read: None if given is None else inner(given, read)
        case n.Focused():
            return difference_for(node.named[node.focus])
        case n.Series():
            parts = [difference_for(field.node) for field in node.fields]
            return lambda given, read: _in_items(parts, given, read)
        case n.Group() | n.Union():
            return _in_fields({field.name: difference_for(field.node) for field in node.fields if field.name})
        case n.Repeat() | n.Until():
            item = difference_for(node.inner)
            return lambda given, read: _in_items([item] * len(read) if type(read) is tuple else [], given, read)
        case n.Raw():
            return _in_fields({"data": _in_value, "value": difference_for(node.inner)}, first_only=True)
        case n.Branch() | n.Select():
            options = [difference_for(option) for option in below(node)]
            return lambda given, read: None if any(each(given, read) is None for each in options) else ""
        case n.Float():
            return lambda given, read: None if type(read) is float and isinstance(given, int | float) else ""
        case n.Boolean():
            return lambda given, read: None if read is bool(given) else ""
        case n.Labelled() | n.FlagSet():
            return partial(_in_code, encode_method(node))
        case n.Adapted() | n.Opaque(inner=None):
            needs_value = not is_optional(node.construct)
            return lambda given, read: "" if needs_value and read is None and given is not None else None
        case n.Wrapper(inner=child) | n.Opaque(inner=n.Node() as child) if not isinstance(node, n.String):
            return difference_for(child)
    return _in_value


def is_equal(given: Any, read: Any) -> bool:
    try:
        return bool(given == read)
    except ValueError:  # as numpy's arrays raise
        return False


def _in_value(given: Any, read: Any) -> str | None:
    is_number_as_bytes = type(given) is int and type(read) is bytes and int.from_bytes(read) == given
    is_dict_for_record = type(given) is dict and isinstance(read, Frozen)
    return None if is_equal(given, read) or is_number_as_bytes or is_dict_for_record else ""


def _in_code(encode: Any, given: Any, read: Any) -> str | None:
    """Labels and flags are the same if they encode to the same code."""
    try:
        return None if encode(thaw(given), None, "") == encode(thaw(read), None, "") else ""
    except Exception:  # it is another option's value
        return ""


def _in_items(parts: list[Difference], given: Any, read: Any) -> str | None:
    if type(read) is not tuple:
        return ""
    if not hasattr(given, "__len__"):  # None or an iterator, which leaves nothing to compare
        return None
    if len(given) != len(read):
        return ""
    for index, (part, one, other) in enumerate(zip(parts, given, read, strict=False)):
        if not is_equal(one, other) and (path := part(one, other)) is not None:
            return f"[{index}]{path}"
    return None


def _in_fields(fields: dict[str, Difference], first_only: bool = False) -> Difference:
    parts = tuple(fields.items())

    def difference(given: Any, read: Any) -> str | None:
        if not isinstance(read, Frozen):
            return ""
        if type(given) is not dict:
            if not isinstance(given, Frozen | dict | None):
                return ""
            given = fields_of(given) if isinstance(given, Frozen) else given or {}
        for name, part in parts:
            if name in given:
                one, other = given[name], getattr(read, name, None) if name[:2] != "__" else read[name]
                if not is_equal(one, other) and (path := part(one, other)) is not None:
                    return f".{name}{path}"
                if first_only:
                    break
        return None

    return difference
