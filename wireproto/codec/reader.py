"""Generate the code that decodes a node from the local `data`.

Each method takes `watched`, the paths into the value that an adapter or an expression will look at.
"""

import codecs
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

from construct.core import EnumInteger
from msgspec.structs import replace

from ..schema import nodes as n
from ..schema.describe import decode_method, stop_condition, target_of
from ..schema.expressions import Steps
from ..schema.reads import EVERYTHING, reads_outer_fields
from ..schema.shapes import amplifies, is_greedy_bytes, may_seek
from ..schema.values import BOOKKEEPING, Frozen, record_type
from .arriving import await_end, await_field, await_varint
from .budget import MAX_NESTING, MAX_STEPS, SEARCH_DISCOUNT, STEPS_PER_BYTE, STEPS_PER_CALL
from .cursor import GROWING, BitCursor, Cursor
from .generator import CodeGenerator, is_one_word, min_size_to_try, number_format, split_integer, stop_fields
from .guards import guarded_without_paths
from .read_arrays import read_array, read_until
from .read_indirect import read_end, read_peek, read_pointer, read_seek, read_transform, read_union
from .runtime import ShortNumbers
from .scope import NONE, Scope, Value, dict_of, paths_into
from .source import Source, as_tuple, plus
from .text import instantiate, text_codec

_NO_NODE = n.Node(None)


class Reader(CodeGenerator):
    building = False

    def __init__(self, source: Source, start: str, end: str, parameters: dict[str, Value]) -> None:
        super().__init__(source, parameters)
        self.cursor = Cursor(source, start, end)
        self._word = ""
        """Code for the integer that bit fields are being cut from."""
        self._word_size = self._bits_left = 0

    @property
    def counts_bits(self) -> bool:
        return self.cursor.is_bits

    def open_budget(self, node: n.Node) -> None:
        """Make a budget, if `node` needs one. Call it before reading a whole message or value."""
        if amplifies(node):
            cursor = self.cursor
            size = f"{MAX_STEPS // STEPS_PER_BYTE}" if cursor.is_growing else f"{cursor.end} - ({cursor.here})"
            self.budget = self.source.assign(f"budget_for({size}, {self.scope.outer})", "budget")

    def can_generate(self, node: n.Node) -> bool:
        looks_around = isinstance(node, n.Pointer | n.Seek | n.Peek | n.Union | n.End)
        looks_around |= isinstance(node, n.Recursion) and (not self.cursor.waits or may_seek(node))
        takes_all = isinstance(node, n.Transform) and node.amount is None and not node.is_stream
        return not (self.cursor.is_growing and (looks_around or takes_all)) and super().can_generate(node)

    def read(self, node: n.Node, watched: list[Steps]) -> Value:
        return self.method_for(node)(node, watched)

    def read_all(self, node: n.Node, watched: list[Steps]) -> Value:
        """Read a node that must use up the present region."""
        value = self.read(node, watched)
        self.cursor.flush()
        if may_seek(node):
            self.cursor.check_bounds()
        elif self.cursor.here != self.cursor.end:
            self.source.defer_if(f"{self.cursor.here} != {self.cursor.end}")
        return value

    def extent(self, node: n.Node, length: str) -> str:
        """Where `node` ends, if it takes `length` bytes from here."""
        if self.cursor.offset and not length.isdigit():  # the start is needed again, so add it up once
            self.cursor.move_to(self.source.assign(self.cursor.here, "start"))
        stop = self.source.assign(plus(self.cursor.anchor, self.cursor.offset, length), "stop")
        self.cursor.wait_for(stop)
        return stop

    def _local(self, code: str) -> Value:
        return Value(self.source.assign(code))

    def freeze_if_container(self, name: str) -> Value:
        """The value of a local that may hold one of construct's containers, as a user's function may give."""
        return Value(f"(freeze({name}) if type({name}) in CONTAINERS else {name})", name)

    def interpreted(self, node: n.Node, *arguments: object) -> Value:
        """Generate a call to construct's interpreter for this field."""
        cursor, name = self.cursor, self.source.name()
        cursor.check_bounds()
        construct, context = self.source.bind(guarded_without_paths(node.construct), "field"), self.context_for(node)
        budget = self.budget or '""'
        if cursor.waits:
            waiting = self._awaited(await_field, construct, "data", cursor.here, cursor.origin, context, budget)
            self.source.add(f"{name}, at = {waiting}")
        else:
            offset = f"{cursor.here} - {cursor.origin}"
            self.source.add(f"{name}, at = parse_field({construct}, {cursor.window()}, {offset}, {context}, {budget})")
            self.source.add(f"at += {cursor.origin}")
        cursor.move_to("at")
        return self.freeze_if_container(name)

    def _awaited(self, generator: object, *arguments: object) -> str:
        return f"yield from {self.source.bind(generator, 'await')}({', '.join(map(str, arguments))})"

    # Numbers

    def _float(self, node: n.Node, watched: list[Steps]) -> Value:
        return Value(self.cursor.take(*number_format(node) or ()))

    def _integer(self, node: n.Integer, watched: list[Steps]) -> Value:
        terms = [(self._float(piece, []).code, shift) for piece, shift in split_integer(node)]
        return Value(self.source.simple(" + ".join(f"{v} * {1 << shift}" if shift else v for v, shift in terms)))

    def _boolean(self, node: n.Boolean, watched: list[Steps]) -> Value:
        if self.cursor.is_bits and not self.in_word:
            return self._local(f"{self._next_bits('1')} == 1")
        if not self.in_word:
            return self._float(node, watched)
        self._bits_left -= 1
        return Value(f"({self._word} & {1 << self._bits_left} != 0)")

    def _bitwise(self, node: n.Bitwise, watched: list[Steps], is_little: bool = False) -> Value:
        if not is_one_word(node):
            return self.read_bit_by_bit(node, watched)
        self._word = self._integer(n.Integer(None, n.min_size(node), False, is_little), []).code
        self._bits_left = self._word_size = 8 * n.min_size(node)
        self.in_word = True
        value = self.read(node.inner, watched)
        self.in_word = False
        return value

    def read_reversed(self, node: n.Node, watched: list[Steps]) -> Value | None:
        """Read it with its bytes in the other order. None if that would need a copy of them."""
        if isinstance(node, n.Integer | n.Float):
            return self.read(replace(node, little=not node.little), watched)
        if isinstance(node, n.Bitwise) and is_one_word(node):
            return self._bitwise(node, watched, is_little=True)
        return None

    def read_bit_by_bit(self, node: n.Bitwise, watched: list[Steps], is_reflected: bool = False) -> Value:
        source, outer = self.source, self.cursor
        outer.flush()
        outer.check_bounds()
        self.cursor = cursor = BitCursor(outer, source.assign(f"8 * ({outer.here})", "bit"), is_reflected)
        value = self.read(node.inner, watched)
        cursor.check_bounds()
        source.reject_if(f"({cursor.here}) & 7")
        outer.move_to(source.assign(f"{cursor.here} >> 3", "stop"))
        self.cursor = outer
        return value

    def _next_bits(self, size: str) -> str:
        cursor = self.cursor
        assert isinstance(cursor, BitCursor)
        start = self.source.simple(cursor.mark(), "bit")
        if size.isdigit():
            cursor.take("", f"{size}x")
        else:
            cursor.move_to(self.extent(_NO_NODE, size))
            cursor.check_bounds()
        if size == "1":
            shift = f"({start} & 7)" if cursor.is_reflected else f"(~{start} & 7)"
            return f"{cursor.data}[{start} >> 3] >> {shift} & 1"
        return f"bits_at({cursor.covering(start, size)}, {size})"

    def _number(self, node: n.Number, watched: list[Steps]) -> Value:
        size = self.count(node.length, least=1)
        if not node.is_bits:
            order = f"'little' if {self.scope.evaluate(node.swapped)} else 'big'"
            return self._local(f"int.from_bytes({self._slice(self.extent(node, size))}, {order}, signed={node.signed})")
        number = self.source.assign(self._next_bits(size))
        if node.swapped:
            self.source.add(f"if {self.scope.evaluate(node.swapped)}: {number} = bytes_swapped({number}, {size})")
        return self._local(f"signed_as({number}, {size})") if node.signed else Value(number)

    def _bits(self, node: n.Bits, watched: list[Steps]) -> Value:
        if not self.in_word:
            number = self._next_bits(str(node.size))
            return self._local(f"signed_as({number}, {node.size})" if node.signed else number)
        mask = "" if self._bits_left == self._word_size else f" & {(1 << node.size) - 1}"
        self._bits_left -= node.size
        code = f"({self._word}{f' >> {self._bits_left}' if self._bits_left else ''}{mask})"
        sign = 1 << node.size - 1
        return Value(f"(({code} ^ {sign}) - {sign})" if node.signed else code)

    def _varint(self, node: n.Varint, watched: list[Steps]) -> Value:
        if self.cursor.waits:
            self.source.add(self._awaited(await_varint, "data", self.cursor.here, node.max_bytes))
        name = self.cursor.take("", "B")
        self.cursor.store_position()
        with self.source.block(f"if {name} > 127:"):
            data = self.cursor.data
            limit = 128 if node.max_bytes > 1 else 0  # two bytes are read in line, where two are allowed
            self.source.add(f"if {data}[at] < {limit}: {name} += ({data}[at] << 7) - 128; at += 1")
            self.source.add(f"else: {name}, at = read_varint({data}, at - 1, {node.max_bytes})")
        return Value(f"({name} >> 1 ^ -({name} & 1))" if node.zigzag else name)

    def _decimal(self, node: n.Decimal, watched: list[Steps]) -> Value:
        digits = self.source.assign(self.rest(), "chunk")
        return self._local(f"int({digits}) if {digits}.isdigit() else read_digits({digits})")

    # Bytes and text

    def _slice(self, stop: str) -> str:
        code = f"{self.cursor.data}[{self.cursor.here}:{stop}]"
        self.cursor.move_to(stop)
        return f"bytes({code})" if self.cursor.is_growing else code

    def rest(self) -> str:
        """Code for all the bytes left in the region."""
        if self.cursor.waits:
            self.source.add("raise NeedsInterpreter")
        self.cursor.check_bounds()
        return self._slice(self.cursor.end)

    def take_bytes(self, size: int) -> str:
        return self.cursor.take("", f"{size}s")

    def _blob(self, node: n.Blob, watched: list[Steps]) -> Value:
        if node.length is None:
            return self._local(self.rest())
        if (size := n.fixed_size(node)) is not None:
            return Value(self.take_bytes(size))
        return self._local(self._slice(self.extent(node, self.count(node.length))))

    def _string(self, node: n.String, watched: list[Steps]) -> Value:
        encoding = "" if codecs.lookup(node.encoding).name == "utf-8" else self.source.bind(node.encoding)
        return self._local(f"{self.source.inline(self.read(node.inner, []).code)}.decode({encoding})")

    def _stripped(self, node: n.Stripped, watched: list[Steps]) -> Value:
        return self._without_padding(self.rest(), node.pad)

    def _without_padding(self, chunk: str, pad: bytes) -> Value:
        code = self.source.bind(pad, "pad")
        return self._local(f"{chunk}.rstrip({code})" if len(pad) == 1 else f"strip_units({chunk}, {code})")

    def _text(self, node: n.Text, watched: list[Steps]) -> Value:
        name = self.source.assign(text_codec(node.record).reading(self.source, self.source.assign(self.rest())))
        self.source.reject_if(f"{name} is None")
        return Value(name)

    # Regions

    def _within(self, stop: str, inner: n.Node, watched: list[Steps], exactly: bool) -> Value:
        """Read `inner` from the region that ends at `stop`. With `exactly`, it must take all of that."""
        cursor = self.cursor
        if is_greedy_bytes(inner):
            return self._local(self._slice(stop))
        if not isinstance(inner, n.Payload):
            self.source.reject_if(f"{stop} > {cursor.end}")
        with cursor.region(stop):
            value = self.read_all(inner, watched) if exactly else self.read(inner, watched)
            if not exactly:
                cursor.check_bounds()
        cursor.move_to(stop)
        return value

    def prefix(self, node: n.Node, less: int = 0) -> str:
        """Read a length or a count."""
        code = self.read(node, []).code
        count = self.source.simple(f"{code} - {less}" if less else code, "count")
        is_unsigned = (isinstance(node, n.Integer) and not node.signed) or (
            isinstance(node, n.Varint) and not node.zigzag
        )
        if less or not is_unsigned:
            self.source.reject_if(f"{count} < 0")
        return count

    def _prefixed(self, node: n.Prefixed, watched: list[Steps]) -> Value:
        length = self.prefix(node.prefix, n.min_size(node.prefix) if node.counts_itself else 0)
        return self._within(self.extent(node, length), node.inner, watched, exactly=True)

    def _sized(self, node: n.Sized, watched: list[Steps]) -> Value:
        inner, size = node.inner, n.fixed_size(node)
        if size is not None and isinstance(inner, n.Stripped) and self.can_generate(inner):
            return self._without_padding(self.take_bytes(size), inner.pad)
        return self._within(self.extent(node, self.count(node.length)), inner, watched, exactly=False)

    def _terminated(self, node: n.Terminated, watched: list[Steps]) -> Value:
        source, cursor = self.source, self.cursor
        if not (node.is_line and isinstance(node.inner, n.Decimal)) or cursor.is_growing or source.is_too_deep:
            return self._up_to_terminator(node, watched)
        cursor.store_position()
        table = _short_numbers(node.end)
        number, size = source.name(), source.name("count")
        source.add(f"{number}, {size} = {source.bind(table, 'numbers')}[{cursor.data}[at : at + {table.reach}]]")
        source.add(f"if {size}: at += {size}")
        with source.block("else:"):
            source.add(f"{number} = {self._up_to_terminator(node, watched).code}")
            cursor.store_position()
        return Value(number)

    def _up_to_terminator(self, node: n.Terminated, watched: list[Steps]) -> Value:
        end, cursor = self.source.bind(node.end, "terminator"), self.cursor
        if cursor.waits:
            stop = self.source.assign(self._awaited(await_end, "data", end, cursor.here, node.is_line), "stop")
        elif len(node.end) == 1 or node.is_line:
            stop = self.source.assign(f"{cursor.data}.index({end}, {cursor.here}, {cursor.end})", "stop")
        else:
            stop = self.source.assign(f"find_end({cursor.data}, {end}, {cursor.here}, {cursor.end})", "stop")
            self.source.reject_if(f"{stop} < 0")
        value = self._within(stop, node.inner, watched, exactly=node.is_line)
        self.cursor.move_to(stop, len(node.end))
        return value

    def _padded(self, node: n.Padded, watched: list[Steps]) -> Value:
        size, used = n.fixed_size(node), n.fixed_size(node.inner)
        if self.in_word:
            self._bits_left -= node.length
            return NONE
        if size is not None and used is not None and used <= size:
            value = self.read(node.inner, watched)
            self.cursor.take("", f"{size - used}x")
            return value
        stop = self.extent(node, self.count(node.length))
        value = self.read(node.inner, watched)
        self.source.reject_if(f"{self.cursor.here} > {stop}")
        self.cursor.move_to(stop)
        return value

    def _aligned(self, node: n.Aligned, watched: list[Steps]) -> Value:
        modulus, start = self.count(node.modulus, least=2), self.cursor.mark()
        value = self.read(node.inner, watched)
        self.cursor.move_to(self.extent(node, f"({start} - ({self.cursor.here})) % {modulus}"))
        return value

    def _raw(self, node: n.Raw, watched: list[Steps]) -> Value:
        start, origin = self.cursor.mark(), self.cursor.origin
        value = self.read(node.inner, paths_into(watched, "value"))
        stop = self.cursor.mark("stop")
        self.source.reject_if(f"not {start} <= {stop} <= {self.cursor.end}")
        members = {"data": Value(f"{self.cursor.data}[{start}:{stop}]"), "value": value}
        members |= {"offset1": Value(f"({start} - {origin})"), "offset2": Value(f"({stop} - {origin})")}
        return self.record({**members, "length": Value(f"({stop} - ({start}))")})

    # Fields that take no bytes

    def _nothing(self, node: n.Node, watched: list[Steps]) -> Value:
        return NONE

    def _position(self, node: n.Node, watched: list[Steps]) -> Value:
        return self._local(f"{self.cursor.here} - {self.cursor.origin}")

    def _computed(self, node: n.Computed, watched: list[Steps]) -> Value:
        known = self.scope.field_at(node.value)
        is_settled = known and (known.code.isidentifier() or known.code.isdigit())
        if known and is_settled and known.code == known.thawed and known.code not in self.source.constants:
            return known
        if type(node.value) is int:
            return Value(self.source.bind(node.value))
        return self.freeze_if_container(self.evaluate(node.value))

    def _check(self, node: n.Check, watched: list[Steps]) -> Value:
        self.source.reject_if(f"not {self.scope.evaluate(node.condition)}")
        return NONE

    # Fields that check or convert another

    def _default(self, node: n.Wrapper, watched: list[Steps]) -> Value:
        return self.read(node.inner, watched)

    _rebuild = _default

    def _const(self, node: n.Const, watched: list[Steps]) -> Value:
        value = self.read(node.inner, EVERYTHING)
        self.source.reject_if(f"{value.thawed} != {self.source.bind(node.value)}")
        return value

    def _checksum(self, node: n.Checksum, watched: list[Steps]) -> Value:
        value = self.read(node.inner, EVERYTHING)
        expected = f"{self.source.bind(node.function, 'checksum')}({self.scope.evaluate(node.subject)})"
        self.source.reject_if(f"{value.thawed} != {expected}")
        return value

    def _validated(self, node: n.Validated, watched: list[Steps]) -> Value:
        value = self.read(node.inner, EVERYTHING)
        if node.allowed is None:
            self.source.reject_if(f"not {self.scope.call(node.test, value)}")
        else:
            self.source.reject_if(f"{value.thawed} not in {self.source.bind(node.allowed, 'allowed')}")
        return value

    def _adapted(self, node: n.Adapted, watched: list[Steps]) -> Value:
        value = self.read(node.inner, EVERYTHING)
        return self.freeze_if_container(self.source.assign(self.scope.call(node.decode, value)))

    def _labelled(self, node: n.Labelled, watched: list[Steps]) -> Value:
        bind, code = self.source.bind, self.source.simple(self.read(node.inner, EVERYTHING).thawed)
        labels = bind(node.by_code, "labels")
        if node.members:
            other = f"{bind(decode_method(node), 'hook')}({code}, None, '')"
        elif node.open:
            other = f"{bind(EnumInteger, 'unlabelled')}({code})"
        else:
            return self._local(f"{labels}[{code}]")
        return self._local(f"{labels}[{code}] if {code} in {labels} else {other}")

    def _flagset(self, node: n.FlagSet, watched: list[Steps]) -> Value:
        bind, code = self.source.bind, self.source.simple(self.read(node.inner, []).code)
        flags = self.record({name: Value(f"({code} & {bind(m)} == {bind(m)})") for name, m in node.masks.items()})
        return Value(flags.code, f"{bind(decode_method(node), 'hook')}({code}, None, '')", flags.members)

    # Fields that hold others

    def record(self, members: dict[str, Value]) -> Value:
        kept = {name: value.code for name, value in members.items() if name not in BOOKKEEPING}
        code = f"{self.source.bind(record_type(tuple(kept)), 'record')}({', '.join(kept.values())})"
        return Value(code, f"Container({dict_of(self.source, members)})", members)

    def _declared(self, cls: type[Frozen], members: dict[str, Value]) -> Value:
        codes = {name: members[name].code if name in members else "None" for name in cls.__struct_fields__}
        return Value(instantiate(self.source, cls, codes), members={k: Value(v) for k, v in codes.items()})

    def _read_fields(self, node: n.Group, watched: list[Steps]) -> tuple[list[Value], dict[str, Value]]:
        values = []
        with self.inner_scope(node) as scope:
            for field, paths in self.fields(node, watched):
                values.append(self.read(field.node, paths or (watched if type(node) is not n.Group else [])))
                if field.name:
                    scope.set(field.name, values[-1])
        return values, scope.values

    def _group(self, node: n.Group, watched: list[Steps]) -> Value:
        watched = [] if node.record else watched
        if stop_fields(node):
            return self._stopping_group(node, watched)
        return self._struct(node, self._read_fields(node, watched)[1])

    def _struct(self, node: n.Group, members: dict[str, Value]) -> Value:
        return self._declared(node.record, members) if node.record else self.record({"_io": NONE, **members})

    def _stopping_group(self, node: n.Group, watched: list[Steps]) -> Value:
        source, name = self.source, self.source.name()

        def finish(members: dict[str, Value]) -> None:
            value = self._struct(node, members)
            source.add(f"{name} = {value.thawed if watched else value.code}")
            self.cursor.store_position()

        with self.inner_scope(node) as scope, ExitStack() as blocks:
            for field, paths in self.fields(node, EVERYTHING if watched else []):
                value = NONE
                if (condition := stop_condition(field.node)) is None:
                    value = self.read(field.node, paths)
                else:
                    self.cursor.store_position()
                    with source.block(f"if {scope.evaluate(condition)}:"):
                        finish(scope.values)
                    blocks.enter_context(source.block("else:"))
                if field.name:
                    scope.set(field.name, value)
            finish(scope.values)
        return self.freeze_if_container(name) if watched else Value(name)

    def _series(self, node: n.Series, watched: list[Steps]) -> Value:
        return self.sequence(self._read_fields(node, EVERYTHING if watched else [])[0])

    def _focused(self, node: n.Focused, watched: list[Steps]) -> Value:
        return self._read_fields(node, EVERYTHING if watched else [])[1][node.focus]

    def sequence(self, items: list[Value]) -> Value:
        return Value(as_tuple([v.code for v in items]), f"ListContainer({as_tuple([v.thawed for v in items])})")

    def _repeat(self, node: n.Repeat, watched: list[Steps]) -> Value:
        return read_array(self, node, bool(watched))

    def _until(self, node: n.Until, watched: list[Steps]) -> Value:
        return read_until(self, node, bool(watched))

    _pointer = read_pointer
    _seek = read_seek
    _peek = read_peek
    _union = read_union
    _end = read_end
    _transform = read_transform

    def _recursion(self, node: n.Recursion, watched: list[Steps]) -> Value:
        context = self.scope.thawed if reads_outer_fields(node) else "None"
        if context != "None":
            self.scope.index = None  # the subroutine may change it
        name = self._call(node, bool(watched), context)
        return self.freeze_if_container(name) if watched else Value(name)

    def _call(self, node: n.Recursion | n.Variant, is_watched: bool, context: str) -> str:
        """Generate a call to the subroutine that reads a recursion. Gives the local with its value."""
        cursor, name = self.cursor, self.source.name()
        cursor.flush()
        cursor.check_bounds()
        kind = (is_watched, cursor.waits, bool(self.budget), context != "None")
        read = self.subroutine((node.construct, kind), partial(_subroutine, self.subroutines, node, *kind))
        floor = cursor.floor() if may_seek(node) else "0"
        place = f"{cursor.data}, {cursor.here}, {floor}, {cursor.end}, {cursor.origin}"
        call = f"{read}({place}, {self.nesting}, {self.budget or None}, {context})"
        self.source.add(f"{name}, at = {'yield from ' if cursor.waits else ''}{call}")
        cursor.move_to("at")
        return name

    def _variant(self, node: n.Variant, watched: list[Steps]) -> Value:
        cursor = self.cursor
        if cursor.is_growing and not cursor.waits:  # its subroutine would slice a bytearray
            return self.interpreted(node)
        if self.nesting == "0" and not cursor.waits and not self.source.is_too_deep:
            return self._outermost_variant(node)
        return Value(self._call(node, False, "None"))

    def _outermost_variant(self, node: n.Variant) -> Value:
        """Most values nest no further, so this one is read in place, which saves a call for each."""
        outer = self.scope
        self.scope, self.nesting = Scope(self.source, building=False), "1"
        value = self.read(target_of(node), [])
        self.scope, self.nesting = outer, "0"
        return value

    def charge_failure(self, node: n.Node, start: str) -> None:
        """Charge for an attempt that failed. How far it got is not known, so it pays for all it may have searched."""
        if self.budget:
            searches = any(
                isinstance(part, n.Terminated | n.Blob | n.Text) and n.fixed_size(part) is None for part in n.walk(node)
            )
            size = f"({self.cursor.end} - {start}) // {SEARCH_DISCOUNT}" if searches else "0"
            self.source.add(f"{self.budget}.spend({STEPS_PER_CALL}, {size})")

    def _alternative(self, name: str, node: n.Node, watched: list[Steps]) -> bool:
        """Read one case or option into the local `name`. Gives whether that still needs freezing."""
        value = self.read(node, EVERYTHING if watched else [])
        self.source.add(f"{name} = {value.thawed if watched else value.code}")
        self.cursor.store_position()
        return bool(watched) and value.thawed != value.code

    def _branch(self, node: n.Branch, watched: list[Steps]) -> Value:
        name = self.source.name()
        self.cursor.store_position()
        unfrozen = [self._alternative(name, case, watched) for case in self.cases(node)]
        return self.freeze_if_container(name) if any(unfrozen) else Value(name)

    def _select(self, node: n.Select, watched: list[Steps]) -> Value:
        source, cursor = self.source, self.cursor
        name = source.name()
        unfrozen = []
        cursor.check_bounds()
        cursor.store_position()
        start, found = cursor.mark(), source.assign("False", "found")
        for option in node.options:
            has_room = "" if cursor.waits else f" and {plus('at', min_size_to_try(option))} <= {cursor.end}"
            with source.block(f"if not {found}{has_room}:"):
                with source.block("try:"):
                    unfrozen.append(self._alternative(name, option, watched))
                    cursor.check_bounds()
                    source.add(f"{found} = True")
                source.add("except NO_BACKTRACK: raise NeedsInterpreter")
                with source.block("except Exception:"):
                    self.charge_failure(option, start)
                    source.add(f"at = {start}")
        source.reject_if(f"not {found}")
        return self.freeze_if_container(name) if any(unfrozen) else Value(name)


def _subroutine(
    others: dict[Any, Any],
    node: n.Recursion | n.Variant,
    is_watched: bool,
    waits: bool,
    spends: bool,
    has_context: bool,
) -> Any:
    """Compile the function that reads the target of a recursion."""
    source = Source()
    with source.block("def read_nested(data, first, floor, end, origin, nesting, budget, context):"):
        source.defer_if(f"nesting >= {MAX_NESTING}")
        if spends:
            source.add(f"budget.spend({STEPS_PER_CALL})")
        reader = Reader(source, "first", GROWING if waits else "end", {})
        reader.nesting = "nesting + 1"
        reader.budget = "budget" if spends else ""
        reader.subroutines = others
        reader.scope.outer = "context" if has_context else None
        reader.cursor.origin = "origin"
        reader.cursor.set_floor("floor")
        value = reader.read(target_of(node), EVERYTHING if is_watched else [])
        reader.cursor.flush()
        reader.cursor.check_bounds()
        source.add(f"return {value.thawed if is_watched else value.code}, {reader.cursor.here}")
    return source.compile("read_nested")


_short_numbers = cache(ShortNumbers)
