"""Tell from a value alone that an option of a `Select` cannot build it, which saves trying."""

from ..schema import nodes as n
from ..schema.values import Anonymous
from .source import Source

_NOT_NUMBERS = frozenset[type]({str, bytes, dict, list, tuple, type(None)})
_NOT_BYTES = frozenset[type]({str, float, dict, list, tuple, type(None)})
_NOT_STRUCTS = frozenset[type]({int, float, bool})
_NOT_ARRAYS = frozenset[type]({int, float, bool, type(None)})


def cannot_build(source: Source, node: n.Node, value: str) -> str:
    """Code that is true only if construct would fail to build `node` from the local `value`."""

    def is_among(kinds: frozenset[type]) -> str:
        return f"type({value}) in {source.bind(kinds, 'kinds')}"

    is_record = f"isinstance({value}, {source.bind(Anonymous, 'record')})"
    match node:
        case n.Integer() | n.Varint():
            low, high = n.integer_range(node)
            is_bounded = isinstance(node, n.Integer)
            out_of_range = f"not {source.bind(low)} <= {value} <= {source.bind(high)}" if is_bounded else "False"
            return f"({out_of_range} if type({value}) is int else {is_among(_NOT_NUMBERS | {float})} or {is_record})"
        case n.Float():
            return f"{is_among(_NOT_NUMBERS)} or {is_record}"
        case n.String():
            return f"not isinstance({value}, str)"
        case n.Blob():
            wrong_type = f"{is_among(_NOT_BYTES)} or {is_record}"
            if (size := n.fixed_size(node)) is None:
                return wrong_type
            return f"{wrong_type} or type({value}) is bytes and len({value}) != {size}"
        case n.Const():
            return f"{value} is not None and {value} != {source.bind(node.value)}"
        case n.Prefixed() | n.Sized() | n.Padded() | n.Aligned() | n.Terminated():
            return cannot_build(source, node.inner, value)
        case n.Focused():
            return cannot_build(source, node.named[node.focus], value)
        case n.Repeat():
            return is_among(_NOT_ARRAYS)
        case n.Group(record=None) if type(node) is n.Group:
            return _lacks_fields(source, node, value, is_among(_NOT_STRUCTS))
        case n.Group(record=type() as record):
            lacks = " or ".join(f"not hasattr({value}, {source.bind(key, 'key')})" for key in record.__struct_fields__)
            is_no_record = is_among(_NOT_STRUCTS | {str, bytes, tuple, list, type(None)})
            is_unlike = f"{is_no_record} or hasattr({value}, '__struct_fields__') and ({lacks})"
            return f"type({value}) is not {source.bind(record, 'record')} and ({is_unlike})" if lacks else "False"
    return "False"


def _lacks_fields(source: Source, node: n.Group, value: str, is_no_struct: str) -> str:
    lacks = []
    keys = {field.name: source.bind(field.name, "key") for field in node.fields}
    for field in (field for field in node.fields if field.name):
        key = keys[field.name]
        if not field.optional:
            lacks.append(f"{key} not in {value}")
        if isinstance(field.node, n.Const):
            lacks.append(f"{key} in {value} and {value}[{key}] not in (None, {source.bind(field.node.value)})")
    has_fields = f"(type({value}) is dict or isinstance({value}, {source.bind(Anonymous, 'record')}))"
    is_text = f"type({value}) in (str, bytes) and {any(not field.optional for field in node.fields)}"
    return f"{is_no_struct} or {is_text} or {has_fields} and ({' or '.join(lacks) or False})"
