"""Generate the code that decodes an array, at C speed where its items allow."""

from construct import swapbytes

from ..schema import nodes as n
from ..schema.reads import EVERYTHING, expression_reads, reads_earlier_items
from ..schema.shapes import may_seek
from .budget import NUMBERS_PER_STEP, ROWS_PER_STEP
from .cursor import BitCursor, FieldRun
from .generator import byte_order, is_one_word, min_size_to_try, number_format, split_integer
from .guards import MAX_EMPTY_ITEMS
from .interfaces import ReadsNodes
from .runtime import Formats
from .scope import Value
from .source import plus

_CONVERTERS = (
    n.Group,
    n.Labelled,
    n.FlagSet,
    n.Const,
    n.Default,
    n.Rebuild,
    n.Adapted,
    n.Validated,
    n.String,
)


def read_array(reader: ReadsNodes, node: n.Repeat, watched: bool) -> Value:
    source, cursor, item = reader.source, reader.cursor, node.inner
    if reader.in_word:
        unrolled = []
        for index in range(node.count or 0):
            with reader.item(str(index)):
                unrolled.append(reader.read(item, EVERYTHING))
        return reader.sequence(unrolled)
    if node.prefix:
        count = reader.prefix(node.prefix)
    elif node.count is not None:
        count = reader.count(node.count)
    elif all(isinstance(part, n.Integer | n.Float | n.Boolean | n.Group | n.Bits) for part in n.walk(item)):
        cursor.check_bounds()  # such items fail only for want of bytes, so their count is known
        count = source.assign(f"({cursor.end} - ({cursor.here})) // {n.min_size(item)}", "count")
    else:
        count = None
    cursor.flush()
    if node.prefix:  # PrefixedArray has a context of its own, with the count in it
        with reader.inner_scope(node) as scope:
            scope.set("count", Value(str(count)))
            items, frozen = _items(reader, node, count, watched)
    else:
        items, frozen = _items(reader, node, count, watched)
        reader.scope.index = None  # construct leaves its own index in the context
    if not frozen:
        thawed = source.assign(f"ListContainer({items})")
        return Value(f"freeze({thawed})", thawed)
    return Value(items, f"ListContainer({items})", length=f"len({items})")


def read_until(reader: ReadsNodes, node: n.Until, watched: bool) -> Value:
    source, cursor, predicate = reader.source, reader.cursor, node.predicate
    watched |= reads_earlier_items(predicate)
    cursor.store_position()
    items = source.assign("ListContainer()" if watched else "[]", "items")
    index = source.assign("-1", "index") if reader.uses_index(node) else "None"
    with source.block("while True:"), reader.item(index):
        if index != "None":
            source.add(f"{index} += 1")
        if reader.budget:
            source.add(f"{reader.budget}.spend(1)")
        item = reader.read(node.inner, EVERYTHING if watched else expression_reads(predicate))
        cursor.store_position()
        cursor.check_bounds()
        item = Value(source.assign(item.thawed)) if watched else item
        source.add(f"{items}.append({item.code})")
        source.add(f"if {reader.scope.is_last(predicate, item, items)}: break")
    return Value(f"freeze({items})", items) if watched else Value(source.assign(f"tuple({items})"))


def _bit_items(reader: ReadsNodes, node: n.Repeat, count: str) -> str:
    source, cursor, item = reader.source, reader.cursor, node.inner
    assert isinstance(cursor, BitCursor)
    start, size = source.simple(cursor.mark(), "bit"), f"{count} * {n.min_size(item)}"
    cursor.move_to(stop := reader.extent(node, size))
    source.reject_if(f"{stop} > {cursor.end}")
    if isinstance(item, n.Bits):
        return source.assign(f"numbers_at({cursor.covering(start, size)}, {count}, {item.size}, {item.signed})")
    return source.assign(f"flags_at({cursor.covering(start, size)}, {count})")


def _items(reader: ReadsNodes, node: n.Repeat, count: str | None, watched: bool) -> tuple[str, bool]:
    """The local that holds the items, and whether it is a tuple of final values."""
    source, cursor, item = reader.source, reader.cursor, node.inner
    size, is_plain = n.fixed_size(item), isinstance(item, n.Integer | n.Float | n.Boolean | n.Bits)
    if reader.budget and count is not None:
        is_row = bool(size) and all(number_format(child) for child in n.children(item) or [item])
        per_step = NUMBERS_PER_STEP if is_plain else ROWS_PER_STEP if is_row and type(item) is n.Group else 1
        source.add(f"{reader.budget}.spend({count} // {per_step})")
    if cursor.is_bits and is_plain and count is not None:
        return _bit_items(reader, node, count), True
    if count is None or not size or cursor.is_bits or not _is_one_run(reader, item) or reader.uses_index(item):
        return _loop(reader, node, count, watched)
    start = cursor.mark()
    stop = reader.extent(node, count if size == 1 else f"{count} * {size}")
    source.reject_if(f"{stop} > {cursor.end}")
    if single := number_format(item):
        formats = source.bind(Formats(single[0] or ">", single[1]), "formats")
        code = (
            f"tuple({cursor.data}[{start}:{stop}])"
            if single[1] == "B"
            else f"{formats}[{count}].unpack_from({cursor.data}, {start})"
        )
        cursor.move_to(stop)
        return source.assign(code), True
    first_line = len(source.lines)
    items = source.assign("[]", "items")
    cursor.run = run = FieldRun(source.reserve(), start)
    source.depth += 1
    with reader.item("None"):
        value = reader.read(item, EVERYTHING if watched else [])
    code = value.thawed if watched else value.code
    source.add(f"{items}.append({code})")
    source.depth -= 1
    cursor.run = None
    cursor.move_to(stop)
    rows = f"{source.bind(run.format.iter_unpack, 'rows')}({cursor.data}[{start}:{stop}])"
    names = ", ".join(run.names)
    maker, _, arguments = code.partition("(")
    if len(source.lines) == first_line + 3 and maker and arguments == names + ")":
        del source.lines[first_line:]  # the loop would only pass each row to a constructor, which starmap does faster
        return source.assign(f"tuple(starmap({maker}, {rows}))"), code == value.code
    source.fill(run.place, f"for {names + ',' if names else '_'} in {rows}:")
    return source.assign(f"tuple({items})"), code == value.code


def _is_one_run(reader: ReadsNodes, item: n.Node) -> bool:
    """Whether one `struct` format reads all of an item."""
    orders: set[str] = set()

    def fits(node: n.Node) -> bool:
        match node:
            case _ if not reader.can_generate(node) or reader.source.depth > 60:
                return False
            case n.Integer():
                orders.update(byte_order(piece) for piece, _ in split_integer(node))
            case n.Float():
                orders.add(byte_order(node))
            case n.Bitwise() if is_one_word(node):
                orders.add(">" if n.min_size(node) > 1 else "")
            case n.Transform(inner=n.Bitwise() as bits) if node.decode is swapbytes and is_one_word(bits):
                orders.add("<" if n.min_size(node) > 1 else "")
            case n.Sized():
                return isinstance(node.inner, n.Stripped) and reader.can_generate(node.inner)
            case n.Padded():
                return isinstance(node.inner, n.Nothing)
            case _ if isinstance(node, _CONVERTERS):
                return all(map(fits, n.children(node)))
            case _:
                return isinstance(node, n.Boolean | n.Blob | n.Nothing | n.Computed | n.Check)
        return True

    return fits(item) and len(orders - {""}) <= 1


def _loop(reader: ReadsNodes, node: n.Repeat, count: str | None, watched: bool) -> tuple[str, bool]:
    """As `_items`, reading them one by one."""
    source, cursor, least = reader.source, reader.cursor, n.min_size(node.inner)
    cursor.store_position()
    items = source.assign("[]", "items")

    def read_item(index: str) -> bool:
        with reader.item(index):
            value = reader.read(node.inner, EVERYTHING if watched else [])
        cursor.store_position()
        if count is None:
            cursor.check_bounds()
        source.add(f"{items}.append({value.thawed if watched else value.code})")
        return not watched or value.thawed == value.code

    if count is None:
        first = "" if least else cursor.mark()
        with source.block(f"while {plus('at', min_size_to_try(node.inner))} <= {cursor.end}:"):
            start = cursor.mark()
            if reader.budget:
                source.add(f"{reader.budget}.spend(1)")
            if not least:
                source.defer_if(
                    f"len({items}) > {cursor.end if may_seek(node.inner) else f'at - {first}'} + {MAX_EMPTY_ITEMS}"
                )
            with source.block("try:"):
                frozen = read_item(f"len({items})")
            source.add("except NO_BACKTRACK: raise NeedsInterpreter")
            with source.block("except Exception:"):
                reader.charge_failure(node.inner, start)
                source.add(f"at = {start}; break")
    else:
        may_be_empty = not (least or count.isdigit() or may_seek(node.inner))
        start, index = cursor.mark() if may_be_empty else "", source.name("index")
        soonest_end = f"at + {count}" if least == 1 else f"at + {count} * {least}"
        cursor.wait_for(soonest_end)
        source.reject_if(f"{'at' if may_seek(node.inner) else soonest_end} > {cursor.end}")
        with source.block(f"for {index} in range({count}):"):
            if may_be_empty:
                source.defer_if(f"at > {cursor.end} or {index} > at - {start} + {MAX_EMPTY_ITEMS}")
            frozen = read_item(index)
    return source.assign(f"tuple({items})"), frozen
