"""Generate the code that encodes a node.

Each method returns what construct would leave in the context for later fields, and takes `watched`, the
paths into that result which they look at.
"""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace

from ..schema import nodes as n
from ..schema.constructs import Absent
from ..schema.describe import as_written, codes_by_label, encode_method, may_hold_containers, target_of
from ..schema.expressions import Steps
from ..schema.reads import EVERYTHING, reads, reads_outer_fields
from ..schema.shapes import all_parts, holds_nothing
from ..schema.values import record_type
from .budget import MAX_NESTING
from .generator import CodeGenerator, has_own_parameters, is_one_word, number_format, split_integer
from .guards import guarded_without_paths
from .options import cannot_build
from .output import Output
from .scope import NONE, Value, dict_of, paths_into
from .source import Source, plus
from .text import attribute, text_codec
from .write_arrays import write_array, write_until
from .write_indirect import write_pointer, write_seek, write_transform, write_union
from .write_structs import write_focused, write_group, write_series


class Writer(CodeGenerator):
    building = True

    def __init__(self, source: Source, parameters: dict[str, Value]) -> None:
        super().__init__(source, parameters)
        self.output = Output(source)
        self.is_unpacked = False
        """Whether the output has a byte for each bit, for `pack_bits` to pack later."""
        self._bit_fields: list[tuple[str, int]] = []

    def write(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        node = as_written(node)
        return self.method_for(node)(node, value, watched)

    def write_all(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        """Write a node that has a stream to itself."""
        if not _seeks(node):
            return self.write(node, value, watched)
        with self.separate_output("0") as inner:
            inner.stream = self.source.assign("BytesIO()", "stream")
            result = self.write(node, value, watched)
            inner.write_out()
        self.output.add(f"{inner.stream}.getvalue()")
        return result

    @property
    def counts_bits(self) -> bool:
        return self.is_unpacked

    def needs_stream(self, node: n.Node) -> bool:
        """Whether it seeks, and so must be written straight to the stream."""
        return bool(self.output.stream) and _seeks(node)

    @contextmanager
    def alternative(self, chunk: str, node: n.Node) -> Iterator[None]:
        """One of several ways to write `node`, each of which leaves its bytes in the local `chunk`."""
        outer, needs_stream = self.output, self.needs_stream(node)
        with self.separate_output() as inner:
            if needs_stream:  # each alternative first writes the pending pieces, so that its position is right
                inner.stream, inner.before = outer.stream, outer.before
                inner.extend(outer)
            yield
            if needs_stream:
                inner.flush()
            else:
                self.source.add(f"{chunk} = {inner.joined()}")

    def end_alternatives(self, chunk: str, node: n.Node) -> None:
        """Carry on after the last `alternative`, with the bytes of whichever one ran."""
        if self.needs_stream(node):
            self.output.pieces.clear()
            self.output.flush()
        else:
            self.output.add(chunk)

    @contextmanager
    def separate_output(self, before: str | None = None) -> Iterator[Output]:
        """Collect output separately. It starts at the present position in the stream, or at `before`."""
        outer, self.output = self.output, Output(self.source, before or self.output.position)
        yield self.output
        self.output = outer

    def interpreted(self, node: n.Node, *arguments: Any) -> Value:
        result, chunk = self.source.name(), self.source.name("chunk")
        construct = self.source.bind(guarded_without_paths(node.construct), "field")
        call = f"{construct}, {self.thaw_if_record(node, arguments[0]).code}"
        if self.needs_stream(node):
            self.output.flush()
            stream, context = self.output.stream, self.context_for(node)
            self.source.add(f"{result} = build_in_place({call}, {stream}, {context})")
            self.output.flush()
        else:
            self.source.add(
                f"{result}, {chunk} = build_field({call}, {self.output.position}, {self.context_for(node)})"
            )
            self.output.add(chunk)
        return Value(result)

    def _local(self, code: str) -> Value:
        return Value(self.source.assign(code))

    # Numbers

    def _float(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        self.output.pack(*number_format(node) or ("", ""), value.code, value.is_size)
        return value

    def _integer(self, node: n.Integer, value: Value, watched: list[Steps]) -> Value:
        parts = split_integer(node)
        if len(parts) == 1:
            return self._float(node, value, watched)
        number = self.source.simple(value.code)
        for piece, shift in parts:
            is_top = shift + 8 * piece.size == 8 * node.size  # left unmasked, so that `struct` checks the range
            code = number + (f" >> {shift}" if shift else "") + ("" if is_top else f" & {256**piece.size - 1}")
            self._float(piece, Value(code), [])
        return value

    def _boolean(self, node: n.Boolean, value: Value, watched: list[Steps]) -> Value:
        if not self.in_word:
            return self._float(node, value, watched)
        self._bit_fields.append((f"(1 if {value.code} else 0)", 1))
        return value

    def _bitwise(self, node: n.Bitwise, value: Value, watched: list[Steps], is_little: bool = False) -> Value:
        if not is_one_word(node):
            return self._bit_by_bit(node, value, watched)
        self._bit_fields, self.in_word = [], True
        result = self.write(node.inner, value, watched)
        self.in_word = False
        terms = []
        shift = 8 * n.min_size(node)
        for code, size in self._bit_fields:
            shift -= size
            if code.startswith("(1 if "):  # a flag: shift its constant now, and not at run time
                terms.append(f"({1 << shift}{code[2:]}")
            elif code != "0":
                terms.append(f"{code} << {shift}" if shift else code)
        self._integer(n.Integer(None, n.min_size(node), False, is_little), Value(f"({' | '.join(terms) or 0})"), [])
        return result

    def write_reversed(self, node: n.Node, value: Value, watched: list[Steps]) -> Value | None:
        """Write it with its bytes in the other order. None if that would need a copy of them."""
        if isinstance(node, n.Integer | n.Float):
            return self.write(replace(node, little=not node.little), value, watched)
        if isinstance(node, n.Bitwise) and is_one_word(node):
            return self._bitwise(node, value, watched, is_little=True)
        return None

    def _bit_by_bit(self, node: n.Bitwise, value: Value, watched: list[Steps]) -> Value:
        self.is_unpacked = True
        with self.separate_output("0") as bits:
            result = self.write(node.inner, value, watched)
        self.is_unpacked = False
        self.output.add(f"pack_bits({bits.joined()})")
        return result if n.fixed_size(node) else value

    def _number(self, node: n.Number, value: Value, watched: list[Steps]) -> Value:
        size, swapped = self.count(node.length, least=1), self.scope.evaluate(node.swapped)
        if node.is_bits:
            self.output.add(f"number_to_bits({value.code}, {size}, {node.signed}, {swapped})")
        else:
            self.output.add(
                f"int.to_bytes({value.code}, {size}, 'little' if {swapped} else 'big', signed={node.signed})"
            )
        return value

    def _bits(self, node: n.Bits, value: Value, watched: list[Steps]) -> Value:
        if not self.in_word:
            self.output.add(f"number_to_bits({value.code}, {node.size}, {node.signed})")
            return value
        number, span = self.source.simple(value.code), 1 << node.size
        low = -span // 2 if node.signed else 0
        if self._bit_fields or node.signed:  # `struct` checks the highest field, along with the word
            self.source.reject_if(f"not {low} <= {number} < {low + span}")
        self._bit_fields.append((f"({number} & {span - 1})" if node.signed else number, node.size))
        return value

    def _varint(self, node: n.Varint, value: Value, watched: list[Steps]) -> Value:
        v = value.code if value.code.isidentifier() else self.source.assign(value.code)
        if node.zigzag:
            v = self.source.assign(f"{v} << 1 if {v} >= 0 else ~({v} << 1)")
        long = f"write_varint({v}, {node.max_bytes})"
        if node.max_bytes > 1:
            long = f"pack_two({v} & 127 | 128, {v} >> 7) if 0 < {v} < 16384 else {long}"
        self.output.add(f"BYTE[{v}] if 0 <= {v} < 128 else {long}")
        return value

    def _decimal(self, node: n.Decimal, value: Value, watched: list[Steps]) -> Value:
        number = self.source.simple(value.code)
        self.source.defer_if(f"type({number}) is not int")
        self.output.add(f'b"%d" % {number}')
        return value

    # Bytes and text

    def _blob(self, node: n.Blob, value: Value, watched: list[Steps]) -> Value:
        chunk = value.code
        size = n.fixed_size(node)
        is_packed = size is not None and size <= 1024
        if value.length is None:  # the caller's value, which may not be bytes
            chunk = self.source.assign(chunk, "chunk")
            if watched or not is_packed:  # otherwise `struct` checks the type
                self.source.add(f"if type({chunk}) is not bytes: {chunk} = as_bytes({chunk})")
        if node.length is not None:
            self.source.reject_if(f"len({chunk}) != {self.scope.evaluate(node.length)}")
        if is_packed:
            self.output.pack("", f"{size}s", chunk)
        else:
            self.output.add(chunk)
        return Value(chunk)

    def _made_bytes(self, code: str) -> Value:
        name = self.source.assign(code, "chunk")
        return Value(name, length=f"len({name})")

    def _string(self, node: n.String, value: Value, watched: list[Steps]) -> Value:
        if codecs.lookup(node.encoding).name == "utf-8":
            code = f"({value.code}).encode()" if value.code.isdigit() else f"{value.code}.encode()"
        else:
            code = f"{self.source.bind(encode_method(node), 'hook')}({value.code}, None, '')"
        self.write(node.inner, self._made_bytes(code), [])
        return value

    def _stripped(self, node: n.Stripped, value: Value, watched: list[Steps]) -> Value:
        result = self.write(node.inner, value, [])
        pad = self.source.bind(node.pad, "pad")
        is_cut = (
            f"{node.pad[0]} in {result.code} and {result.code}.endswith({pad})"
            if len(node.pad) == 1
            else f"strip_units({result.code}, {pad}) != {result.code}"
        )
        self.source.reject_if(is_cut)
        return result

    def _text(self, node: n.Text, value: Value, watched: list[Steps]) -> Value:
        self.output.add(text_codec(node.record).writing(self.source, value.code))
        return value

    # Regions

    def _prefixed(self, node: n.Prefixed, value: Value, watched: list[Steps]) -> Value:
        with self.separate_output("0") as inner:
            result = self.write_all(node.inner, value, watched)
        length = plus(inner.size, n.min_size(node.prefix) if node.counts_itself else 0)
        self.write(node.prefix, Value(length if length.isdigit() else f"({length})", is_size=True), [])
        self.output.extend(inner)
        return result

    def _sized(self, node: n.Sized, value: Value, watched: list[Steps]) -> Value:
        length = self.count(node.length)
        with self.separate_output("0") as inner:
            result = self.write_all(node.inner, value, watched)
        if length.isdigit() and int(length) <= 1024:
            self.source.reject_if(f"{inner.size} > {length}")
            self.output.pack("", f"{length}s", inner.joined())
        else:
            self._fill(inner, f"{length} - ({inner.size})", b"\0")
        return result

    def _fill(self, inner: Output, missing: str, pattern: bytes) -> None:
        """Append `inner`, and then `missing` bytes of `pattern`."""
        self.output.extend(inner)
        count = self.source.assign(missing, "count")
        self.source.reject_if(f"{count} < 0")
        self.output.add(f"{self.source.bind(pattern, 'pad')} * {count}")

    def _padded(self, node: n.Padded, value: Value, watched: list[Steps]) -> Value:
        if self.in_word:
            self._bit_fields.append((str(node.pattern[0] * ((1 << node.length) - 1)), node.length))
            return value
        length = self.count(node.length)
        with self.separate_output() as inner:
            result = self.write(node.inner, value, watched)
        if length.isdigit() and int(length) <= 1024 and not inner.pieces:
            self.output.constant(node.pattern * int(length))
        else:
            self._fill(inner, f"{length} - ({inner.size})", node.pattern)
        return result

    def _aligned(self, node: n.Aligned, value: Value, watched: list[Steps]) -> Value:
        modulus = self.count(node.modulus, least=2)
        with self.separate_output() as inner:
            result = self.write(node.inner, value, watched)
        self._fill(inner, f"-({inner.size}) % {modulus}", node.pattern)
        return result

    def _terminated(self, node: n.Terminated, value: Value, watched: list[Steps]) -> Value:
        with self.separate_output() as inner:
            result = self.write(node.inner, value, watched)
        chunk, end = self.source.simple(inner.joined(), "chunk"), self.source.bind(node.end, "terminator")
        if len(node.end) == 1:
            self.source.reject_if(f"{node.end[0]} in {chunk}")
        elif node.is_line:
            self.source.reject_if(f"{node.end[0]} in {chunk} and ({chunk} + {end}).index({end}) != len({chunk})")
        else:
            self.source.reject_if(f"find_end({chunk} + {end}, {end}, 0, None) != len({chunk})")
        self.output.add(chunk)
        self.output.constant(node.end)
        return result

    def _raw(self, node: n.Raw, value: Value, watched: list[Steps]) -> Value:
        source = self.source
        start = self.output.position
        data, result = source.name("chunk"), source.name()

        def from_value(given: Value) -> Value:
            with self.separate_output() as inner:
                built = self.write(node.inner, given, paths_into(watched, "value"))
            source.add(f"{data} = {inner.joined()}")
            return built

        if value.members:
            built = from_value(value.members["value"])
        else:
            given, built = source.assign(f"as_fields({value.code})"), Value(result)
            source.add(f"{result} = thaw({given}.get('value'))" if paths_into(watched, "value") else f"{result} = None")
            with source.block(f"if 'data' in {given}:"):
                source.add(f"{data} = as_bytes({given}['data'])")
            with source.block("else:"):
                code = from_value(self._local(f"{given}['value']")).code
                if paths_into(watched, "value"):
                    source.add(f"{result} = {code}")
        self.output.add(data)
        members = {"data": Value(data), "value": built, "length": Value(f"len({data})")}
        return self.container(
            {**members, "offset1": Value(f"({start})"), "offset2": Value(f"({self.output.position})")}
        )

    # Fields that take no bytes

    def _nothing(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        if isinstance(node.construct, Absent):
            self.source.reject_if(f"{value.code} is not None")
        return value

    def _peek(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        return value

    _end = _peek
    _pointer = write_pointer
    _seek = write_seek
    _union = write_union
    _transform = write_transform

    def _position(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        return Value(f"({self.output.position})")

    def _computed(self, node: n.Computed, value: Value, watched: list[Steps]) -> Value:
        return Value(self.evaluate(node.value))

    def _check(self, node: n.Check, value: Value, watched: list[Steps]) -> Value:
        self.source.reject_if(f"not {self.scope.evaluate(node.condition)}")
        return NONE

    # Fields that supply, check or convert another's value

    def _const(self, node: n.Const, value: Value, watched: list[Steps]) -> Value:
        constant = self.source.bind(node.value)
        if value is not NONE:
            self.source.reject_if(f"{value.code} is not None and {value.code} != {constant}")
        if type(node.value) is bytes and type(node.inner) is n.Blob and n.fixed_size(node.inner) == len(node.value):
            self.output.constant(node.value)
            return Value(constant)
        return self.write(node.inner, Value(constant), watched)

    def _rebuild(self, node: n.Rebuild | n.Default, value: Value, watched: list[Steps]) -> Value:
        self.scope.is_rebuilding = isinstance(node, n.Rebuild)
        rebuilt = self.evaluate(node.value)
        self.scope.is_rebuilding = False
        return self.write(node.inner, Value(rebuilt), watched)

    def _default(self, node: n.Default, value: Value, watched: list[Steps]) -> Value:
        if value is NONE:
            return self._rebuild(node, value, watched)
        code = f"{self.scope.evaluate(node.value)} if {value.code} is None else {value.code}"
        return self.write(node.inner, self._local(code), watched)

    def _checksum(self, node: n.Checksum, value: Value, watched: list[Steps]) -> Value:
        digest = self._local(f"{self.source.bind(node.function, 'checksum')}({self.scope.evaluate(node.subject)})")
        self.write(node.inner, digest, [])
        return digest

    def thaw_if_record(self, node: n.Node, value: Value) -> Value:
        """`value` as an adapter expects it, with records as containers. A plain number or text needs no check."""
        if may_hold_containers(node.construct):
            return self._local(f"thaw({value.code})")
        if not any(isinstance(part, n.Opaque | n.Adapted) for part in n.walk(node)) or value is NONE:
            return value
        given = self.source.simple(value.code)  # a user's own code may have made a container, which we froze
        return self._local(f"thaw({given}) if isinstance({given}, FROZEN) else {given}")

    def _validated(self, node: n.Validated, value: Value, watched: list[Steps]) -> Value:
        if not (value.code.isdigit() and node.allowed is not None and int(value.code) in node.allowed):
            self.source.reject_if(f"not {self.scope.call(node.test, self.thaw_if_record(node, value))}")
        self.write(node.inner, value, [])
        return value

    def _adapted(self, node: n.Adapted, value: Value, watched: list[Steps]) -> Value:
        self.write(node.inner, self._local(self.scope.call(node.encode, self.thaw_if_record(node, value))), [])
        return value

    def _labelled(self, node: n.Labelled, value: Value, watched: list[Steps]) -> Value:
        table, label = self.source.bind(codes_by_label(node), "codes"), self.source.simple(value.code)
        if watched and node.members is None:  # a later field would see the code now, and its label when it is read
            self.source.defer_if(f"{label} not in {table} and {label} in {self.source.bind(node.by_code, 'labels')}")
        other = f"{self.source.bind(encode_method(node), 'hook')}({label}, None, '')"
        code = self.source.name()
        self.source.add(f"try: {code} = {table}[{label}]")
        self.source.add(f"except KeyError: {code} = {other}")
        self.write(node.inner, Value(code), [])
        return value

    def _flagset(self, node: n.FlagSet, value: Value, watched: list[Steps]) -> Value:
        source, flags = self.source, self.source.simple(value.code)
        terms = [
            f"({source.bind(mask)} if {attribute(source, flags, name)} else 0)"
            for name, mask in node.masks.items()
            if not name.startswith("_")
        ]
        is_ours = f"type({flags}) is {source.bind(record_type(tuple(node.masks)), 'record')}"
        other = f"{source.bind(encode_method(node), 'hook')}(thaw({flags}), None, '')"
        self.write(node.inner, self._local(f"{' | '.join(terms) or 0} if {is_ours} else {other}"), [])
        return value

    # Fields that hold others

    def container(self, members: dict[str, Value]) -> Value:
        return Value(f"Container({dict_of(self.source, members)})", members=members)

    _group = write_group
    _series = write_series
    _focused = write_focused

    def _repeat(self, node: n.Repeat, value: Value, watched: list[Steps]) -> Value:
        return write_array(self, node, value, bool(watched))

    def _variant(self, node: n.Variant | n.Recursion, value: Value, watched: list[Steps]) -> Value:
        context = self.scope.thawed if isinstance(node, n.Recursion) and reads_outer_fields(node) else "None"
        if context != "None":
            self.scope.index = None  # the subroutine may change it
        is_watched = bool(watched) and isinstance(node, n.Recursion)
        kind = (is_watched, context != "None")
        write = self.subroutine((node.construct, kind), partial(_subroutine, self.subroutines, node, *kind))
        call = f"{write}({value.code}, {self.output.position}, {self.nesting}, {context})"
        result, chunk = self.source.name(), self.source.name("chunk")
        self.source.add(f"{result}, {chunk} = {call}" if is_watched else f"{chunk} = {call}")
        self.output.add(chunk)
        return Value(result) if is_watched else value

    _recursion = _variant

    def _until(self, node: n.Until, value: Value, watched: list[Steps]) -> Value:
        return write_until(self, node, value, bool(watched))

    def _branch(self, node: n.Branch, value: Value, watched: list[Steps]) -> Value:
        chunk, built = self.source.name("chunk"), self.source.name()
        for case in self.cases(node):
            if holds_nothing(case) and value is not NONE:  # it would be lost
                self.source.reject_if(f"{value.code} is not None")
            with self.alternative(chunk, node):
                result = self.write(case, value, EVERYTHING if watched else [])
            if watched:
                self.source.add(f"{built} = {result.code}")
        self.end_alternatives(chunk, node)
        return Value(built) if watched else value

    def can_generate(self, node: n.Node) -> bool:
        if isinstance(node, n.Select):  # construct builds its options in a context of another shape
            return not (
                has_own_parameters(node, True) or _seeks(node) or self.uses_index(node) or self.source.is_too_deep
            )
        measures = isinstance(node, n.Padded | n.Aligned | n.Terminated | n.Raw | n.Recursion | n.Variant | n.Bitwise)
        is_unnamed = isinstance(node, n.Union) and not all(field.name for field in node.fields)
        return not (measures and self.needs_stream(node)) and not is_unnamed and super().can_generate(node)

    def _select(self, node: n.Select, value: Value, watched: list[Steps]) -> Value:
        source = self.source
        chunk = source.name("chunk")
        given = Value(source.simple(value.code))
        if [type(option) for option in node.options[1:]] == [n.Nothing]:
            return self._optional(node, given, chunk)
        with source.block("try:"):
            for index, option in enumerate(node.options):
                with source.block(f"{'elif' if index else 'if'} not ({cannot_build(source, option, given.code)}):"):
                    with self.separate_output("0") as inner:
                        self.write(option, given, [])
                    source.add(f"{chunk} = {inner.joined()}")
            source.add("else: raise Rejected" if node.options else "raise Rejected")
        with source.block("except Exception:"), self.alternative(chunk, node):  # construct may yet take a later option
            self.interpreted(node, given)
        self.output.add(chunk)
        return value

    def _optional(self, node: n.Select, value: Value, chunk: str) -> Value:
        with self.source.block(f"if {value.code} is None:"), self.alternative(chunk, node):
            if reads([node], building=True) or any(type(part) is n.Opaque for part in all_parts(node)):
                self.interpreted(node, NONE)
            else:
                self.output.add(self.source.bind(guarded_without_paths(node.construct).build(None)))
        with self.source.block("else:"):
            with self.separate_output("0") as present:
                self.write(node.options[0], value, [])
            self.source.add(f"{chunk} = {present.joined()}")
        self.output.add(chunk)
        return value


def _seeks(node: n.Node) -> bool:
    return any(
        isinstance(part, n.Pointer | n.Seek) or (type(part) is n.Opaque and part.may_seek) for part in all_parts(node)
    )


def _subroutine(others: dict[Any, Any], node: n.Recursion | n.Variant, is_watched: bool, has_context: bool) -> Any:
    """Compile the function that writes the target of a recursion."""
    source = Source()
    with source.block("def write_nested(value, before, nesting, context):"):
        source.defer_if(f"nesting >= {MAX_NESTING}")
        writer = Writer(source, {})
        writer.nesting = "nesting + 1"
        writer.output = Output(source, "before")
        writer.subroutines = others
        writer.scope.outer = "context" if has_context else None
        result = writer.write(target_of(node), Value("value"), EVERYTHING if is_watched else [])
        data = writer.output.joined()
        source.add(f"return {result.code}, {data}" if is_watched else f"return {data}")
    return source.compile("write_nested")
