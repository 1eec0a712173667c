"""Generate the code that encodes an array."""

from typing import TYPE_CHECKING

from ..schema import nodes as n
from ..schema.reads import EVERYTHING
from .generator import number_format
from .runtime import Formats
from .scope import Value
from .source import as_tuple, plus

if TYPE_CHECKING:
    from .writer import Writer


def write_array(writer: "Writer", node: n.Repeat, value: Value, watched: bool) -> Value:
    source = writer.source
    items = source.simple(value.code)
    count = source.assign(f"len({items})", "count")  # an iterator fails here, before it is used up
    if node.count is not None:
        source.reject_if(f"{count} != {writer.scope.evaluate(node.count)}")
    if writer.in_bits:
        return _unrolled(writer, node, items)
    if not node.prefix:
        return _items(writer, node.inner, items, count, watched)
    with writer.inner_scope() as scope:  # PrefixedArray has a context of its own
        scope.values.update(items=Value(items), count=Value(count))
        writer.write(node.prefix, Value(count, is_size=True), [])
        return _items(writer, node.inner, items, count, watched)


def _unrolled(writer: "Writer", node: n.Repeat, items: str) -> Value:
    names, results = [writer.source.name() for _ in range(node.count or 0)], []
    writer.source.add(f"{as_tuple(names)} = {items}")
    for index, name in enumerate(names):
        with writer.item(str(index)):
            results.append(writer.write(node.inner, Value(name), EVERYTHING).code)
    return Value(f"ListContainer({as_tuple(results)})")


def _items(writer: "Writer", node: n.Node, items: str, count: str, watched: bool) -> Value:
    source = writer.source
    if single := number_format(node):
        formats = source.bind(Formats(single[0] or ">", single[1]), "formats")
        writer.output.add(f"{formats}[{count}].pack(*{items})")
        return Value(f"ListContainer({items})", length=count)
    buffer, item, index = source.name("buffer"), source.name("item"), source.name("index")
    first_line = source.reserve()
    built = source.assign("ListContainer()") if watched else items
    loop = f"{index}, {item} in enumerate({items})" if writer.uses_index(node) else f"{item} in {items}"
    with source.block(f"for {loop}:"), writer.item(index):
        with writer.apart(plus(writer.output.position, f"len({buffer})")) as inner:
            result = writer.write(node, Value(item), EVERYTHING if watched else [])
        if watched:
            source.add(f"{built}.append({result.code})")
        parts = inner.parts()
        # A list is faster, but only a bytearray knows its size to tell a field where it stands.
        is_measured = f"len({buffer})" in "".join(source.lines[first_line:] + parts)
        for part in parts:
            source.add(f"{buffer} += {part}" if is_measured else f"{buffer}.append({part})")
    source.fill(first_line, f"{buffer} = {'bytearray()' if is_measured else '[]'}")
    writer.output.add(f"bytes({buffer})" if is_measured else f'b"".join({buffer})')
    return Value(built, length=count)
