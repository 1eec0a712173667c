"""Generate the code that encodes to elsewhere: another place in the output, or a buffer that is then transformed."""

from construct import ProcessRotateLeft, ProcessXor, Tunnel, swapbitsinbytes, swapbytes

from ..schema import nodes as n
from ..schema.describe import encode_method
from ..schema.expressions import Steps
from ..schema.reads import EVERYTHING, function_reads
from .interfaces import WritesNodes
from .scope import Value, dict_of


def write_pointer(writer: WritesNodes, node: n.Pointer, value: Value, watched: list[Steps]) -> Value:
    source, output, offset = writer.source, writer.output, writer.evaluate(node.offset, "offset")
    assert node.inner is not None
    back = source.assign(output.position, "back")
    output.flush(then_to=offset if offset.isdigit() else f"{offset}, 2 if {offset} < 0 else 0")
    result = writer.write(node.inner, value, watched)
    output.flush(then_to=back)
    return result


def write_seek(writer: WritesNodes, node: n.Seek, value: Value, watched: list[Steps]) -> Value:
    output, offset = writer.output, writer.evaluate(node.offset, "offset")
    output.flush(then_to=f"{offset}, {node.whence}")
    return Value(output.before)


def write_union(writer: WritesNodes, node: n.Union, value: Value, watched: list[Steps]) -> Value:
    """construct builds the first field that it is given."""
    source, built = writer.source, writer.source.name()
    given = source.assign(f"{value.code} if type({value.code}) is dict else as_fields({value.code})")
    reachable = next((index + 1 for index, field in enumerate(node.fields) if field.optional), len(node.fields))
    fields = node.fields[:reachable]  # a field that needs no value is always taken
    source.defer_if(f"{value.code} is None")

    chunk = source.name("chunk")
    for index, field in enumerate(fields):
        key = source.bind(field.name, "key")
        is_given = field.optional or f"{key} in {given}"
        with source.block(f"{'elif' if index else 'if'} {is_given}:"), writer.inner_scope(node, given) as scope:
            part = Value(source.assign(f"{given}.get({key})"))
            scope.set(field.name or "", part)
            with writer.alternative(chunk, node):
                result = writer.write(field.node, part, EVERYTHING if watched else [])
            if watched:
                source.add(f"{built} = Container({dict_of(source, {field.name or '': result})})")
    source.add("else: raise Rejected")
    writer.end_alternatives(chunk, node)
    return Value(built) if watched else value


def write_transform(writer: WritesNodes, node: n.Transform, value: Value, watched: list[Steps]) -> Value:
    source, construct, inner = writer.source, node.construct, node.inner
    assert inner is not None
    if node.decode is swapbytes and not writer.is_unpacked and (result := writer.write_reversed(inner, value, watched)):
        return result
    was_unpacked, writer.is_unpacked = writer.is_unpacked, False
    with writer.separate_output("0") as plain:
        result = writer.write_all(inner, value, watched)
    writer.is_unpacked = was_unpacked
    chunk = f"({plain.joined()})"
    if isinstance(construct, Tunnel):
        context = writer.scope.context(function_reads(encode_method(node), 1))
        code = f"as_bytes({source.bind(encode_method(node), 'hook')}({chunk}, {context}, ''))"
    elif isinstance(construct, ProcessXor):
        code = f"xor({chunk}, {writer.evaluate(node.arguments[0])})"
    elif isinstance(construct, ProcessRotateLeft):
        amount, group = map(writer.evaluate, node.arguments)
        code = f"rotate({chunk}, -{amount}, {group})"
    elif was_unpacked:
        code = f"bytes_to_bits({chunk})"
    else:
        known = {swapbytes: f"{chunk}[::-1]", swapbitsinbytes: f"{chunk}.translate(REVERSED)"}
        code = known.get(node.encode) or f"as_bytes({source.bind(node.encode, 'function')}({chunk}))"
    encoded = source.assign(code, "chunk")
    if node.encoded_amount is not None:
        source.reject_if(f"len({encoded}) != {node.encoded_amount}")
    writer.output.add(encoded)
    return value if node.is_stream or isinstance(construct, Tunnel) else result
