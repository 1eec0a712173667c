"""Generate the code that encodes an array."""

from collections.abc import Callable

from ..schema import nodes as n
from ..schema.expressions import is_item_expression
from ..schema.reads import EVERYTHING, reads_earlier_items
from ..schema.values import record_type
from .generator import number_format
from .interfaces import WritesNodes
from .runtime import Formats
from .scope import Value
from .source import as_tuple, plus
from .text import attribute

ROWS_AT_ONCE = 4


def write_array(writer: WritesNodes, node: n.Repeat, value: Value, watched: bool) -> Value:
    source = writer.source
    items = source.simple(value.code)
    count = source.assign(f"len({items})", "count")  # an iterator fails here, before it is used up
    if node.count is not None:
        source.reject_if(f"{count} != {writer.scope.evaluate(node.count)}")
    if writer.in_word:
        return _unrolled(writer, node, items)
    if not node.prefix:
        built = _items(writer, node.inner, items, count, watched)
        writer.scope.index = None  # construct leaves its own index in the context
        return built
    with writer.inner_scope(node) as scope:  # PrefixedArray has a context of its own
        scope.set("items", Value(items))
        scope.set("count", Value(count))
        writer.write(node.prefix, Value(count, is_size=True), [])
        return _items(writer, node.inner, items, count, watched)


def write_until(writer: WritesNodes, node: n.Until, value: Value, watched: bool) -> Value:
    source, predicate = writer.source, node.predicate
    watched |= reads_earlier_items(predicate)
    items = source.simple(value.code)
    ends = source.assign("0", "count")  # how many items satisfy the predicate: only the last one may
    count = source.assign(f"len({items})", "count")
    is_last = source.assign("False", "found")

    def apply_predicate(item: str, built: str) -> None:
        given = Value(item) if is_item_expression(predicate) else writer.thaw_if_record(node.inner, Value(item))
        with source.block(f"if {is_last} := {writer.scope.is_last(predicate, given, built)}:"):
            source.add(f"{ends} += 1")

    result = _loop(writer, node.inner, items, count, watched, apply_predicate, writer.uses_index(node))
    source.reject_if(f"{ends} != 1 or not {is_last}")
    return result


def _unrolled(writer: WritesNodes, node: n.Repeat, items: str) -> Value:
    names, results = [writer.source.name() for _ in range(node.count or 0)], []
    writer.source.add(f"{as_tuple(names)} = {items}")
    for index, name in enumerate(names):
        with writer.item(str(index)):
            results.append(writer.write(node.inner, Value(name), EVERYTHING).code)
    return Value(f"ListContainer({as_tuple(results)})")


def _items(writer: WritesNodes, node: n.Node, items: str, count: str, watched: bool) -> Value:
    source = writer.source
    if single := number_format(node):
        formats = source.bind(Formats(single[0] or ">", single[1]), "formats")
        writer.output.add(f"{formats}[{count}].pack(*{items})")
        return Value(f"ListContainer({items})", length=count)
    if isinstance(node, n.Bits) and writer.is_unpacked:
        writer.output.add(f"numbers_to_bits({items}, {node.size}, {node.signed})")
        return Value(f"ListContainer({items})", length=count)
    if watched or writer.is_unpacked or not _is_flat(node) or not writer.can_generate(node):
        return _loop(writer, node, items, count, watched)
    assert isinstance(node, n.Group)
    return _flat_records(writer, node, items, count)


def _flat_records(writer: WritesNodes, node: n.Group, items: str, count: str) -> Value:
    """Records of plain numbers, several to a call. The few left over, and any dicts, go one by one."""
    source, names = writer.source, [writer.source.name("item") for _ in range(ROWS_AT_ONCE)]
    with writer.separate_output() as rows:
        for name in names:
            members = {field: Value(attribute(source, name, field)) for field in node.named}
            writer.write(node, Value(name, members=members), [])
    record = source.bind(node.record or record_type(tuple(node.named)), "record")
    chunk, rest = source.assign('b""', "chunk"), source.assign(items, "items")
    with source.block(f"if {count} >= {ROWS_AT_ONCE} and type({items}) in SIZED and type({items}[0]) is {record}:"):
        groups = f"zip({', '.join([source.assign(f'iter({items})', 'rows')] * ROWS_AT_ONCE)})"
        with source.block("try:"):
            source.add(f'{chunk} = b"".join([{rows.joined()} for {", ".join(names)} in {groups}])')
            source.add(f"{rest} = {items}[{count} - {count} % {ROWS_AT_ONCE} :]")
        source.add("except AttributeError: pass")
    writer.output.add(chunk)
    _loop(writer, node, rest, count, watched=False)
    return Value(items, length=count)


def _is_flat(node: n.Node) -> bool:
    """Whether it is a struct of plain numbers, with no name that a dict has as an attribute too."""
    return type(node) is n.Group and all(
        field.name and number_format(field.node) and not hasattr(dict, field.name) for field in node.fields
    )


def _loop(
    writer: WritesNodes,
    node: n.Node,
    items: str,
    count: str,
    watched: bool,
    after_each: Callable[[str, str], None] = lambda item, built: None,
    is_indexed: bool = False,
) -> Value:
    source, needs_stream = writer.source, writer.needs_stream(node)
    if needs_stream:
        writer.output.flush()
    buffer, item, index = source.name("buffer"), source.name("item"), source.name("index")
    first_line = source.reserve()
    stream = writer.output.stream
    built = source.assign("ListContainer()") if watched else items
    loop = f"{index}, {item} in enumerate({items})" if is_indexed or writer.uses_index(node) else f"{item} in {items}"
    with source.block(f"for {loop}:"), writer.item(index):
        with writer.separate_output(plus(writer.output.position, f"len({buffer})")) as inner:
            if needs_stream:
                inner.stream = stream
                inner.flush()
            result = writer.write(node, Value(item), EVERYTHING if watched else [])
            if needs_stream:
                inner.flush()
        if watched:
            source.add(f"{built}.append({result.code})")
        after_each(item, built)
        parts = inner.parts()
        # A list of parts is faster, but a field that needs its position needs the length of a bytearray.
        is_measured = f"len({buffer})" in "".join(source.lines[first_line:] + parts)
        for part in parts:
            source.add(f"{buffer} += {part}" if is_measured else f"{buffer}.append({part})")
    source.fill(first_line, f"{buffer} = {'bytearray()' if is_measured else '[]'}")
    if needs_stream:
        writer.output.flush()
    else:
        writer.output.add(f"bytes({buffer})" if is_measured else f'b"".join({buffer})')
    return Value(built, length=count)
