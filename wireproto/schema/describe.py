"""Read a construct into nodes, and answer questions about it.

Only this file and `expressions.py` read the attributes of construct's objects. Exceptions:

- `constructs.py` and `template.py` define constructs, so they use what construct offers its subclasses.
- `codec/guards.py` copies a schema and subclasses construct's classes, so it reads and replaces their attributes.
- `codec/interpreter.py`, `runtime.py`, `arriving.py` and `budget.py`, `framing/envelope.py` and `testing/inventor.py`
  run a construct by `_parsereport`, `_build` or `_decode`, since `parse` and `build` take no context.
"""

import enum
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import construct as c
from msgspec.structs import replace

from . import nodes as n
from .constructs import MAX_VARINT_BYTES, Absent, BoundedVarInt, Digits, Line, Members, Nested, NoSuchTag, Tagged
from .template import Template

Kind = TypeVar("Kind", bound=n.Opaque)
_SEEKING = (c.Pointer, c.Seek, c.Union, c.OffsettedEnd)
_GREEDY = (
    type(c.GreedyBytes),
    c.GreedyRange,
    c.Tunnel,
    c.NullStripped,
    c.OffsettedEnd,
    c.ProcessXor,
    c.ProcessRotateLeft,
)
_AMPLIFIERS = (*_SEEKING, c.Array, c.GreedyRange, c.RepeatUntil, c.Tunnel, c.LazyBound)
_TRANSPARENT = (c.Pointer, c.Tunnel, c.Transformed, c.ProcessXor, c.ProcessRotateLeft, c.NullTerminated)
EQUIVALENTS: dict[type, Callable[[Any], Any]] = {  # lazy fields are read at once, so that none can fail later
    c.Compiled: lambda f: f.defersubcon,
    c.Rebuffered: lambda f: f.subcon,  # it would keep one input's bytes for the next, and wait for ever at the end
    c.Lazy: lambda f: f.subcon,
    c.LazyStruct: lambda f: c.Struct(*f.subcons),
    c.LazyArray: lambda f: c.Array(f.count, f.subcon),
}
_ON_BYTES = {"decodefunc", "encodefunc", "decoder", "encoder", "sizecomputer"}  # functions that see no context
_COMPRESSION_ALIASES = {"zlib_codec": "zlib", "zip": "zlib", "bz2": "bzip2", "bz2_codec": "bzip2"}
_PARTS = ("subcon", "lengthfield", "checksumfield", "thensubcon", "elsesubcon", "default")


def describe(construct: Any) -> n.Node:
    """The nodes of any construct. What has no node of its own is `Opaque`."""
    reader = _READERS.get(type(construct))
    if reader is None and _inherits(construct, c.Adapter):
        reader = _adapter
    elif reader is None and _inherits(construct, c.Tunnel):
        reader = _tunnel
    node = reader(construct) if reader and construct.parsed is None else None
    if node is not None:
        return node
    transparent = isinstance(construct, (*_TRANSPARENT, c.Renamed))
    node = _opaque(n.Opaque, construct, describe(construct.subcon) if transparent else None)
    size = 0
    if not (node.may_seek or uses_context(construct)):
        with suppress(c.SizeofError):
            size = construct.sizeof()
    return replace(
        node,
        size=size,
        is_greedy=_contains(construct, _GREEDY) and not size,
        may_amplify=_contains(construct, _AMPLIFIERS),
        is_asymmetric=_is_asymmetric(construct),
    )


def _opaque(kind: type[Kind], construct: Any, inner: n.Node | None = None, **fields: Any) -> Kind:
    return kind(construct, _contains(construct, _SEEKING), inner, stops=_stops(construct), **fields)


def _stops(construct: Any) -> bool:
    """Whether a `StopIf` in it may end the struct around it."""
    catches = isinstance(construct, c.Struct | c.Sequence | c.GreedyRange)
    return isinstance(construct, c.StopIf) or (not catches and any(map(_stops, _parts(construct))))


def _is_asymmetric(construct: Any) -> bool:
    is_odd_ending = isinstance(construct, c.NullTerminated) and (construct.include or not construct.consume)
    return is_odd_ending or isinstance(construct, c.Select | c.StopIf) or any(map(_is_asymmetric, _parts(construct)))


def _parts(construct: Any) -> list[Any]:
    parts: list[Any] = []
    map_parts(construct, parts.append)
    return parts


def stop_condition(node: n.Node) -> n.Expression | None:
    """The condition of a `StopIf`, or None for any other node."""
    return node.construct.condfunc if type(node.construct) is c.StopIf and node.construct.parsed is None else None


def map_parts(construct: Any, change: Callable[[Any], Any]) -> dict[str, Any]:
    """The attributes of `construct` that hold other constructs, with `change` applied to each of those."""
    held = vars(construct)
    parts = {name: change(held[name]) for name in _PARTS if isinstance(held.get(name), c.Construct)}
    if isinstance(held.get("subcons"), list):
        parts["subcons"] = [change(part) for part in held["subcons"]]
    if isinstance(construct, c.Switch):
        parts["cases"] = {key: change(case) for key, case in construct.cases.items()}
    return parts


def is_prefixed_array(construct: Any) -> bool:
    return type(construct) is c.FocusedSeq and "_actualsize" in vars(construct)


def sets_index(construct: Any) -> bool:
    """Whether it may change `_index` in the context, as construct's arrays do."""
    return _contains(construct, (c.Array, c.GreedyRange, c.RepeatUntil, c.LazyBound))


def may_hold_containers(construct: Any) -> bool:
    """Whether any part of it is built from a `Container`, so that a record given for it must be thawed."""
    return _contains(construct, (c.Struct, c.LazyStruct, c.Union, c.FlagsEnum, c.RawCopy, c.LazyBound))


def uses_context(construct: Any) -> bool:
    """False only for construct's own classes, with no expression or function that could be given the context."""
    functions = {name for name, value in vars(construct).items() if callable(value) and not name.startswith("_emit")}
    is_known = type(construct).__module__ == c.core.__name__ and construct is not c.Index
    return not is_known or bool(functions - _ON_BYTES) or any(map(uses_context, _parts(construct)))


def is_optional(construct: Any) -> bool:
    """Whether it can be built with no value."""
    return bool(construct.flagbuildnone)


def wrapped_by(construct: Any) -> Any:
    return construct.subcon


def with_leading_fields(fields: Mapping[str, Any], struct: Any) -> Any:
    """A `Struct` of `fields`, followed by those of `struct`."""
    return c.Struct(*(name / field for name, field in fields.items()), *struct.subcons)


def with_strict_if(construct: Any) -> Any:
    """An `If` that refuses a value when its condition is false, where construct drops it. Others stay as they are."""
    if type(construct) is c.IfThenElse and construct.elsesubcon is c.Pass:
        return c.IfThenElse(construct.condfunc, construct.thensubcon, Absent())
    return construct


def leaf_method(construct: Any, building: bool) -> Any:
    """Its `_build` or `_parse`, if nothing else of its own is given the context; or None."""
    is_leaf = (
        not _parts(construct) and construct.parsed is None and type(construct)._parsereport is c.Construct._parsereport
    )
    if not is_leaf:
        return None
    return construct._build if building else construct._parse


def compression_of(tunnel: Any) -> str:
    """The format that one of construct's own tunnels decompresses, such as "zlib"; or "" for any other."""
    method = type(tunnel)._decode
    if method is c.Compressed._decode:
        return str(_COMPRESSION_ALIASES.get(tunnel.encoding, tunnel.encoding))
    return "lz4" if method is c.CompressedLZ4._decode else ""


def decode_method(node: n.Node) -> Any:
    """The function of (value, context, path) with which the node's adapter or tunnel decodes."""
    return node.construct._decode


def encode_method(node: n.Node) -> Any:
    """The function of (value, context, path) with which the node's adapter or tunnel encodes."""
    return node.construct._encode


def codes_by_label(node: n.Labelled) -> Any:
    """The reverse of `node.by_code`."""
    return node.construct.encmapping if node.members is None else {m: code for code, m in node.by_code.items()}


def named_subcons(node: n.Node) -> Any:
    """What `this._subcons` gives inside the node, or None."""
    struct = getattr(node.construct, "subcon", None) if getattr(node, "record", None) else node.construct
    return vars(struct).get("_subcons") if struct else None


def is_restreamed(node: n.Bitwise) -> bool:
    """Whether construct reads its bits as they are needed, which it does when it cannot tell their number."""
    construct = node.construct.subcon if isinstance(node.construct, Nested) else node.construct
    return isinstance(construct, c.Restreamed)


def as_written(node: n.Node) -> n.Node:
    """`node`, for encoding. A `NullTerminated` whose options matter only in reading is then a plain one."""
    if type(node) is n.Opaque and type(field := node.construct) is c.NullTerminated and node.inner:
        return n.Terminated(field, node.inner, field.term) if field.term and not field.include else node
    return node


def target_of(node: n.Recursion | n.Variant) -> n.Node:
    """The nodes of what a `LazyBound` or a `Tagged` leads to."""
    return describe(node.construct.subconfunc())


def recursion_key(node: n.Recursion | n.Variant) -> Any:
    """What a walk remembers a recursion by, so as to follow it once.

    That is its target; or its function's code, if the function makes a new schema at each call.
    """
    function = node.construct.subconfunc
    if isinstance(node, n.Variant) or function() is function():
        return function()
    return getattr(function, "__code__", function)


def _contains(construct: Any, kinds: tuple[type, ...]) -> bool:
    return isinstance(construct, kinds) or any(_contains(part, kinds) for part in _parts(construct))


def _inherits(construct: Any, base: Any) -> bool:
    """Whether it parses and builds just as `base` does."""
    return type(construct)._parse is base._parse and type(construct)._build is base._build


def _closure(function: Any, name: str) -> Any:
    """A value that one of construct's factories has closed over, or None."""
    if getattr(function, "__module__", None) != c.core.__name__ or not hasattr(function, "__code__"):
        return None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return cells[name].cell_contents if name in cells else None


def _hook(method: Any, wrapped: str) -> n.Hook:
    """The user's own function, if `method` is construct's wrapper that holds it as `wrapped`; or else `method`."""
    function = _closure(method, wrapped)
    return n.Hook(method, takes_path=True) if function is None else n.Hook(function, takes_path=False)


def _adapter(adapter: Any) -> n.Node:
    inner = describe(adapter.subcon)
    decode, encode = (getattr(method, "__func__", None) for method in (adapter._decode, adapter._encode))
    symmetric = encode is c.SymmetricAdapter._encode
    if symmetric and decode is c.Validator._decode:
        test = _hook(adapter._validate, "validator")
        allowed = None if isinstance(test.function, c.expr.ExprMixin) else _closure(test.function, "valids")
        return n.Validated(adapter, inner, test, allowed if isinstance(allowed, Collection) else None)
    decoder = _hook(adapter._decode, "decoder")
    if type(adapter) is c.Hex and n.fixed_size(inner) is not None and isinstance(inner, n.Integer | n.Blob):
        decoder.uses_context = False  # it asks only for a size, which is constant
    return n.Adapted(adapter, inner, decoder, decoder if symmetric else _hook(adapter._encode, "encoder"))


def _format_field(field: Any) -> n.Node | None:
    order, code = field.fmtstr
    little = order == "<" or (order == "=" and sys.byteorder == "little")
    if code in "efd":
        return n.Float(field, field.length, little)
    return n.Boolean(field) if code == "?" else n.Integer(field, field.length, code.islower(), little)


def _is_constant_width(field: Any) -> bool:
    return type(field.length) is int and 0 < field.length <= 128 and not callable(field.swapped)


def _number(field: Any) -> n.Node:
    is_bits = isinstance(field, c.BitsInteger)
    return _opaque(
        n.Number, field, length=field.length, signed=bool(field.signed), swapped=field.swapped, is_bits=is_bits
    )


def _bytes_integer(field: Any) -> n.Node | None:
    if not _is_constant_width(field):
        return _number(field)
    return n.Integer(field, field.length, bool(field.signed), bool(field.swapped))


def _bits_integer(field: Any) -> n.Node | None:
    if not _is_constant_width(field) or field.swapped:
        return _number(field)
    return n.Bits(field, field.length, bool(field.signed))


def _transformed(field: Any) -> n.Node | None:
    decode = field.decodefunc if type(field) is c.Transformed else field.decoder
    inner = describe(field.subcon)
    if decode is c.bytes2bits:
        return n.Bitwise(field, inner)
    if decode is c.bits2bytes and isinstance(inner, n.Integer) and (inner.size == 1 or not inner.little):
        return n.Bits(field, 8 * inner.size, inner.signed)
    if type(field) is c.Restreamed:
        is_reflection = decode is c.swapbitsinbytes is field.encoder and field.decoderunit == field.encoderunit == 1
        return (
            _opaque(n.Transform, field, inner, decode=decode, encode=decode, is_stream=True) if is_reflection else None
        )
    amounts = {"amount": field.decodeamount, "encoded_amount": field.encodeamount}
    if not all(amount is None or (type(amount) is int and amount >= 0) for amount in amounts.values()):
        return None
    return _opaque(
        n.Transform, field, inner, decode=decode, encode=field.encodefunc, size=field.decodeamount or 0, **amounts
    )


def _tunnel(field: Any) -> n.Node:
    return _opaque(n.Transform, field, describe(field.subcon), may_expand=isinstance(field, c.Tunnel))


def _xor(field: Any) -> n.Node:
    return _opaque(n.Transform, field, describe(field.subcon), arguments=(field.padfunc,))


def _rotation(field: Any) -> n.Node:
    return _opaque(n.Transform, field, describe(field.subcon), arguments=(field.amount, field.group))


def _pointer(field: Any) -> n.Node | None:
    return _opaque(n.Pointer, field, describe(field.subcon), offset=field.offset) if field.stream is None else None


def _seek(field: Any) -> n.Node | None:
    is_plain = type(field.whence) is int and 0 <= field.whence <= 2
    return _opaque(n.Seek, field, offset=field.at, whence=field.whence) if is_plain else None


def _fields(group: Any) -> Iterator[n.Field]:
    for part in group.subcons:
        yield n.Field(part.name, describe(part), part.docs, part.flagbuildnone)


def _focused(group: Any) -> n.Node | None:
    if is_prefixed_array(group):
        count, items = (part.subcon for part in group.subcons)
        return n.Repeat(group, describe(items.subcon), prefix=describe(count.subcon))
    if callable(group.parsebuildfrom) or group.parsebuildfrom not in group._subcons:
        return None
    return n.Focused(group, list(_fields(group)), focus=group.parsebuildfrom)


def _nested(nested: Any) -> n.Node | None:
    body = nested.subcon
    if isinstance(body, Template):
        return n.Text(nested, body, nested.record)
    node = describe(body)
    group = node.inner if isinstance(node, n.Bitwise) else node
    if type(group) is not n.Group:
        return None
    typed = n.Group(nested, group.fields, nested.record)
    return typed if node is group else n.Bitwise(nested, typed)


def plain_body(body: Any) -> Any:
    """The `Struct` in construct-typing's `DataclassStruct` or `DataclassBitStruct`; or else `body` itself."""
    if "dc_type" in getattr(body, "__dict__", ()):
        return body.subcon
    is_typed_bits = isinstance(body, c.Transformed | c.Restreamed) and "dc_type" in vars(body.subcon)
    return c.Bitwise(body.subcon.subcon) if is_typed_bits and isinstance(describe(body), n.Bitwise) else body


def _members(adapter: Any) -> n.Node:
    by_code = {member.value: member for member in adapter.members}
    is_open = issubclass(adapter.members, enum.Flag)
    return n.Labelled(adapter, describe(adapter.subcon), by_code, adapter.members, is_open)


def _switch(switch: Any) -> n.Node:
    # `default=Pass` cannot be told from no default, so both refuse a key that has no case.
    default = None if switch.default is c.Pass else describe(switch.default)
    return n.Branch(switch, switch.keyfunc, {k: describe(case) for k, case in switch.cases.items()}, default)


def _terminated(field: Any) -> n.Node | None:
    usual = field.term and field.consume and field.require and not field.include
    return n.Terminated(field, describe(field.subcon), field.term) if usual else None


def _wrapper(kind: Callable[..., n.Node], *attributes: str) -> Callable[[Any], n.Node | None]:
    """A reader that makes a `kind` from a construct's `subcon` and the named attributes."""

    def read(field: Any) -> n.Node | None:
        if vars(field).get("discard"):
            return None
        return kind(field, describe(field.subcon), *(getattr(field, name) for name in attributes))

    return read


_READERS: dict[type, Callable[[Any], n.Node | None]] = {
    c.Renamed: lambda f: describe(f.subcon),
    **{kind: lambda f: describe(EQUIVALENTS[type(f)](f)) for kind in EQUIVALENTS},
    c.FormatField: _format_field,
    c.BytesInteger: _bytes_integer,
    c.BitsInteger: _bits_integer,
    type(c.Flag): n.Boolean,
    type(c.VarInt): lambda f: n.Varint(f, MAX_VARINT_BYTES),
    type(c.ZigZag): lambda f: n.Varint(f, MAX_VARINT_BYTES, zigzag=True),
    BoundedVarInt: lambda f: n.Varint(f, f.max_bytes),
    c.Bytes: lambda f: n.Blob(f, f.length),
    type(c.GreedyBytes): lambda f: n.Blob(f, None),
    type(c.Pass): n.Nothing,
    Absent: n.Nothing,
    type(c.Tell): n.Position,
    type(c.Index): lambda f: n.Computed(f, c.this._index),
    c.Computed: lambda f: n.Computed(f, f.func),
    c.Check: lambda f: n.Check(f, f.func),
    c.StringEncoded: _wrapper(n.String, "encoding"),
    c.NullStripped: _wrapper(n.Stripped, "pad"),
    c.NullTerminated: _terminated,
    Line: lambda f: n.Terminated(f, describe(f.subcon), f.end, is_line=True),
    NoSuchTag: lambda f: n.Check(f, False),
    type(Digits): n.Decimal,
    Tagged: lambda f: n.Variant(f, may_seek=False, size=n.min_size(describe(f.tag))),
    c.Prefixed: lambda f: n.Prefixed(f, describe(f.subcon), describe(f.lengthfield), bool(f.includelength)),
    c.FixedSized: _wrapper(n.Sized, "length"),
    c.Padded: _wrapper(n.Padded, "length", "pattern"),
    c.Aligned: _wrapper(n.Aligned, "modulus", "pattern"),
    c.Transformed: _transformed,
    c.Restreamed: _transformed,
    c.ProcessXor: _xor,
    c.ProcessRotateLeft: _rotation,
    c.Pointer: _pointer,
    c.Seek: _seek,
    c.Peek: lambda f: _opaque(n.Peek, f, describe(f.subcon)),
    c.Union: lambda f: _opaque(n.Union, f, fields=list(_fields(f)), choice=f.parsefrom),
    type(c.Terminated): lambda f: _opaque(n.End, f),
    c.LazyBound: lambda f: _opaque(n.Recursion, f),
    c.RawCopy: _wrapper(n.Raw),
    c.Const: _wrapper(n.Const, "value"),
    c.Rebuild: _wrapper(n.Rebuild, "func"),
    c.Default: _wrapper(n.Default, "value"),
    c.Checksum: lambda f: n.Checksum(f, describe(f.checksumfield), f.hashfunc, f.bytesfunc),
    c.Enum: lambda f: n.Labelled(f, describe(f.subcon), f.decmapping, open=True),
    c.Mapping: _wrapper(n.Labelled, "decmapping"),
    Members: _members,
    c.FlagsEnum: _wrapper(n.FlagSet, "flags"),
    c.Array: _wrapper(n.Repeat, "count"),
    c.GreedyRange: _wrapper(n.Repeat),
    c.RepeatUntil: _wrapper(n.Until, "predicate"),
    c.Struct: lambda f: n.Group(f, list(_fields(f))),
    c.Sequence: lambda f: n.Series(f, list(_fields(f))),
    c.FocusedSeq: _focused,
    Nested: _nested,
    c.Switch: _switch,
    c.IfThenElse: lambda f: n.Branch(
        f, f.condfunc, {True: describe(f.thensubcon), False: describe(f.elsesubcon)}, by_truth=True
    ),
    c.Select: lambda f: n.Select(f, [describe(option) for option in f.subcons]),
}
