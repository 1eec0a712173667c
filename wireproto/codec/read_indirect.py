"""Generate the code that decodes from elsewhere: another place in the input, or a transformed copy of it."""

from construct import ProcessRotateLeft, ProcessXor, Tunnel, swapbitsinbytes, swapbytes

from ..schema import nodes as n
from ..schema.describe import decode_method
from ..schema.expressions import Steps
from ..schema.reads import EVERYTHING, function_reads
from .budget import STEPS_PER_CALL
from .cursor import Cursor
from .generator import min_size_to_try
from .interfaces import ReadsNodes
from .scope import NONE, Value
from .source import plus


def read_pointer(reader: ReadsNodes, node: n.Pointer, watched: list[Steps]) -> Value:
    back, offset = _bookmark(reader), reader.evaluate(node.offset, "offset")
    cursor = reader.cursor
    from_start = f"{cursor.origin} + {offset}"
    _jump(reader, from_start if offset.isdigit() else f"{from_start} if {offset} >= 0 else {cursor.end} + {offset}")
    value = _read_overlapping(reader, node.inner, watched)
    cursor.move_to(back)
    return value


def read_seek(reader: ReadsNodes, node: n.Seek, watched: list[Steps]) -> Value:
    cursor, back = reader.cursor, _bookmark(reader)
    _jump(reader, f"{[cursor.origin, back, cursor.end][node.whence]} + {reader.evaluate(node.offset, 'offset')}")
    if reader.budget:  # what lies between may be read again
        reader.source.add(f"{reader.budget}.spend({STEPS_PER_CALL}, max(0, {back} - {cursor.here}))")
    return Value(reader.source.assign(f"{cursor.here} - {cursor.origin}"))


def read_peek(reader: ReadsNodes, node: n.Peek, watched: list[Steps]) -> Value:
    source, cursor = reader.source, reader.cursor
    back = _bookmark(reader)
    name = source.name()
    assert node.inner is not None
    source.add(f"{name} = None")
    with source.block(f"if {plus(back, min_size_to_try(node.inner))} <= {cursor.end}:"):
        with source.block("try:"):
            cursor.move_to(back)
            value = _read_overlapping(reader, node.inner, EVERYTHING if watched else [])
            source.add(f"{name} = {value.thawed if watched else value.code}")
        source.add("except NO_BACKTRACK: raise NeedsInterpreter")
        with source.block("except Exception:"):  # construct lets some errors through, and only it can tell which
            cursor.move_to(back)
            slow = reader.interpreted(node)
            source.add(f"{name} = {slow.thawed if watched else slow.code}")
    cursor.move_to(back)
    return reader.freeze_if_container(name) if watched else Value(name)


def read_union(reader: ReadsNodes, node: n.Union, watched: list[Steps]) -> Value:
    source, cursor = reader.source, reader.cursor
    back = _bookmark(reader)
    ends: dict[object, str] = {}
    with reader.inner_scope(node) as scope:
        for index, (field, paths) in enumerate(reader.fields(node, EVERYTHING if callable(node.choice) else watched)):
            cursor.move_to(back)
            value = _read_overlapping(reader, field.node, paths)
            ends[index] = ends[field.name or index] = source.assign(cursor.here, "stop")
            if field.name:
                scope.set(field.name, value)
        choice = reader.evaluate(node.choice)
    if callable(node.choice) or node.choice not in (None, *ends):
        table = ", ".join(f"{source.bind(key, 'key')}: {end}" for key, end in {**ends, None: back}.items())
        cursor.move_to(source.assign(f"{{{table}}}[{choice}]", "stop"))
    else:
        cursor.move_to(ends.get(node.choice, back))
    return reader.record(scope.values)


def read_end(reader: ReadsNodes, node: n.End, watched: list[Steps]) -> Value:
    if reader.cursor.here != reader.cursor.end:
        reader.source.reject_if(f"{reader.cursor.here} != {reader.cursor.end}")
    return NONE


def read_transform(reader: ReadsNodes, node: n.Transform, watched: list[Steps]) -> Value:
    source, outer, construct = reader.source, reader.cursor, node.construct
    assert node.inner is not None
    if node.is_stream:
        assert isinstance(node.inner, n.Bitwise)
        return reader.read_bit_by_bit(node.inner, watched, is_reflected=True)
    if node.decode is swapbytes and not outer.is_bits and (value := reader.read_reversed(node.inner, watched)):
        return value
    start = outer.mark()
    if outer.is_bits:  # `Bytewise`
        outer.move_to(reader.extent(node, str(node.amount)))
        code = f"bits_at({outer.data}, {start}, {node.amount}).to_bytes({(node.amount or 0) // 8})"
    else:
        chunk = reader.rest() if node.amount is None else reader.take_bytes(node.amount)
        code = _decoding(reader, node, chunk)
    outer.flush()
    outer.check_bounds()
    data = source.assign(code, "buffer")
    keeps_offsets = isinstance(construct, ProcessXor)  # in the others, offsets count from 0 again
    origin = source.assign(f"{outer.origin} - ({start})", "origin") if keeps_offsets else "0"
    reader.cursor = inner = Cursor(source, "0", source.assign(f"len({data})", "size"), data)
    inner.origin = origin
    back = source.assign(outer.here, "stop") if outer.anchor == "at" else None
    value = reader.read(node.inner, watched)
    inner.flush()
    inner.check_bounds()
    reader.cursor = outer
    if back:
        outer.move_to(back)
    return value


def _decoding(reader: ReadsNodes, node: n.Transform, chunk: str) -> str:
    """Code that applies the node's transform to `chunk`."""
    construct, bind = node.construct, reader.source.bind
    if isinstance(construct, Tunnel):
        context = reader.scope.context(function_reads(decode_method(node), 1))
        return f"expand({bind(construct, 'tunnel')}, {chunk}, {context}, {reader.budget})"
    if isinstance(construct, ProcessXor):
        return f"xor({chunk}, {reader.evaluate(node.arguments[0])})"
    if isinstance(construct, ProcessRotateLeft):
        amount, group = map(reader.evaluate, node.arguments)
        return f"rotate({chunk}, {amount}, {group})"
    known = {swapbytes: f"{chunk}[::-1]", swapbitsinbytes: f"{chunk}.translate(REVERSED)"}
    return known.get(node.decode) or f"as_stream({bind(node.decode, 'function')}({chunk}))"


def _bookmark(reader: ReadsNodes) -> str:
    """A local that holds the present position, to come back to."""
    reader.cursor.flush()
    reader.cursor.check_bounds()
    return reader.source.assign(reader.cursor.here, "back")


def _jump(reader: ReadsNodes, code: str) -> None:
    cursor, place = reader.cursor, reader.source.assign(code, "start")
    reader.source.defer_if(f"not {cursor.floor()} <= {place} <= {cursor.end}")
    cursor.move_to(place)


def _read_overlapping(reader: ReadsNodes, node: n.Node | None, watched: list[Steps]) -> Value:
    """Read bytes that another field may read too, and charge the budget for them."""
    assert node is not None
    cursor = reader.cursor
    start = cursor.mark()
    value = reader.read(node, watched)
    cursor.flush()
    cursor.check_bounds()
    if reader.budget:
        reader.source.add(f"{reader.budget}.spend(1, abs({cursor.here} - ({start})))")
    return value
