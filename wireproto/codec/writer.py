"""Generate the code that encodes a node.

Each method returns what construct would leave in the context for later fields, and takes `watched`, the
paths into that result which they look at.
"""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..schema import nodes as n
from ..schema.constructs import Absent
from ..schema.describe import describe
from ..schema.reads import EVERYTHING, Steps, reads
from ..schema.values import record_type
from .generator import Generator, Subroutines, number_format, pieces
from .guards import MAX_NESTING, guarded
from .output import Output
from .scope import NONE, Value, dict_of, narrow
from .source import Source, plus
from .text import attribute, text_codec
from .write_arrays import write_array
from .write_structs import write_focused, write_group, write_series


class Writer(Generator):
    building = True

    def __init__(self, source: Source, parameters: dict[str, Value]) -> None:
        super().__init__(source, parameters)
        self.output = Output(source)
        self._bit_fields: list[tuple[str, int]] = []

    def write(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        return self.method_for(node)(node, value, watched)

    def write_all(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        """Write a node that has a stream to itself."""
        if n.roams(node):  # it may write anywhere in that stream
            self.slow_fields.append(self.path.lstrip("."))
            return self._interpreted(node, value)
        return self.write(node, value, watched)

    @contextmanager
    def apart(self, before: str | None = None) -> Iterator[Output]:
        """Collect output separately. It starts at the present position in the stream, or at `before`."""
        outer, self.output = self.output, Output(self.source, before or self.output.position)
        yield self.output
        self.output = outer

    def _interpreted(self, node: n.Node, *arguments: Any) -> Value:
        result, chunk = self.source.name(), self.source.name("chunk")
        call = f"{self.source.bind(guarded(node.construct), 'field')}, {arguments[0].code}, {self.output.position}"
        self.source.add(f"{result}, {chunk} = build_field({call}, {self.context_for(node)})")
        self.output.add(chunk)
        return Value(result)

    def _local(self, code: str) -> Value:
        return Value(self.source.assign(code))

    # Numbers

    def _float(self, node: n.Node, value: Value, watched: list[Steps]) -> Value:
        self.output.pack(*number_format(node) or ("", ""), value.code, value.is_size)
        return value

    def _integer(self, node: n.Integer, value: Value, watched: list[Steps]) -> Value:
        parts = pieces(node)
        if len(parts) == 1:
            return self._float(node, value, watched)
        number = self.source.simple(value.code)
        for piece, shift in parts:
            is_top = shift + 8 * piece.size == 8 * node.size  # left unmasked, so that `struct` checks the range
            code = number + (f" >> {shift}" if shift else "") + ("" if is_top else f" & {256**piece.size - 1}")
            self._float(piece, Value(code), [])
        return value

    def _boolean(self, node: n.Boolean, value: Value, watched: list[Steps]) -> Value:
        if not self.in_bits:
            return self._float(node, value, watched)
        self._bit_fields.append((f"(1 if {value.code} else 0)", 1))
        return value

    def _bitwise(self, node: n.Bitwise, value: Value, watched: list[Steps]) -> Value:
        self._bit_fields, self.in_bits = [], True
        result = self.write(node.inner, value, watched)
        self.in_bits, terms, shift = False, [], 8 * n.min_size(node)
        for code, size in self._bit_fields:
            shift -= size
            if code.startswith("(1 if "):
                terms.append(f"({1 << shift}{code[2:]}")
            elif code != "0":
                terms.append(f"{code} << {shift}" if shift else code)
        self._integer(n.Integer(None, n.min_size(node), False, False), Value(f"({' | '.join(terms) or 0})"), [])
        return result

    def _bits(self, node: n.Bits, value: Value, watched: list[Steps]) -> Value:
        number, span = self.source.simple(value.code), 1 << node.size
        low = -span // 2 if node.signed else 0
        if self._bit_fields or node.signed:  # `struct` checks the highest field, along with the word
            self.source.reject_if(f"not {low} <= {number} < {low + span}")
        self._bit_fields.append((f"({number} & {span - 1})" if node.signed else number, node.size))
        return value

    def _varint(self, node: n.Varint, value: Value, watched: list[Steps]) -> Value:
        v = self.source.simple(value.code)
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
        if value.length is None:  # or else we made these bytes ourselves
            chunk = self.source.assign(chunk, "chunk")
            self.source.add(f"if type({chunk}) is not bytes: {chunk} = as_bytes({chunk})")
        if node.length is not None:
            self.source.reject_if(f"len({chunk}) != {self.scope.evaluate(node.length)}")
        if (size := n.fixed_size(node)) is not None and size <= 1024:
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
            code = f"{self.source.bind(node.construct._encode, 'hook')}({value.code}, None, '')"
        self.write(node.inner, self._made_bytes(code), [])
        return value

    def _stripped(self, node: n.Stripped, value: Value, watched: list[Steps]) -> Value:
        result = self.write(node.inner, value, [])
        self.source.reject_if(f"{result.code}.endswith({self.source.bind(node.pad, 'pad')})")
        return result

    def _text(self, node: n.Text, value: Value, watched: list[Steps]) -> Value:
        self.output.add(text_codec(node.record).writing(self.source, value.code))
        return value

    # Regions

    def _prefixed(self, node: n.Prefixed, value: Value, watched: list[Steps]) -> Value:
        with self.apart("0") as inner:
            result = self.write_all(node.inner, value, watched)
        length = plus(inner.size, n.min_size(node.prefix) * node.counts_itself)
        self.write(node.prefix, Value(length if length.isdigit() else f"({length})", is_size=True), [])
        self.output.extend(inner)
        return result

    def _sized(self, node: n.Sized, value: Value, watched: list[Steps]) -> Value:
        length = self.count(node.length)
        with self.apart("0") as inner:
            result = self.write_all(node.inner, value, watched)
        if length.isdigit() and int(length) <= 1024:
            self.source.reject_if(f"{inner.size} > {length}")
            self.output.pack("", f"{length}s", inner.joined())
        else:
            self._fill(inner, f"{length} - ({inner.size})", b"\0")
        return result

    def _fill(self, inner: Output, missing: str, pattern: bytes) -> None:
        self.output.extend(inner)
        count = self.source.assign(missing, "count")
        self.source.reject_if(f"{count} < 0")
        self.output.add(f"{self.source.bind(pattern, 'pad')} * {count}")

    def _padded(self, node: n.Padded, value: Value, watched: list[Steps]) -> Value:
        if self.in_bits:
            self._bit_fields.append((str(node.pattern[0] * ((1 << node.length) - 1)), node.length))
            return value
        length = self.count(node.length)
        with self.apart() as inner:
            result = self.write(node.inner, value, watched)
        if length.isdigit() and int(length) <= 1024 and not inner.pieces:
            self.output.constant(node.pattern * int(length))
        else:
            self._fill(inner, f"{length} - ({inner.size})", node.pattern)
        return result

    def _aligned(self, node: n.Aligned, value: Value, watched: list[Steps]) -> Value:
        modulus = self.count(node.modulus, least=2)
        with self.apart() as inner:
            result = self.write(node.inner, value, watched)
        self._fill(inner, f"-({inner.size}) % {modulus}", node.pattern)
        return result

    def _terminated(self, node: n.Terminated, value: Value, watched: list[Steps]) -> Value:
        with self.apart() as inner:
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
        source, start, data, result = (
            self.source,
            self.output.position,
            self.source.name("chunk"),
            self.source.name(),
        )

        def from_value(given: Value) -> Value:
            with self.apart() as inner:
                built = self.write(node.inner, given, narrow(watched, "value"))
            source.add(f"{data} = {inner.joined()}")
            return built

        if value.members:
            built = from_value(value.members["value"])
        else:
            given, built = source.assign(f"thaw({value.code})"), Value(result)
            source.add(f"{result} = {given}.get('value')")
            with source.block(f"if 'data' in {given}:"):
                source.add(f"{data} = as_bytes({given}['data'])")
            with source.block("else:"):
                code = from_value(self._local(f"{given}['value']")).code
                if narrow(watched, "value"):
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
        return self.write(node.inner, Value(self.evaluate(node.value)), watched)

    def _default(self, node: n.Default, value: Value, watched: list[Steps]) -> Value:
        if value is NONE:
            return self._rebuild(node, value, watched)
        code = f"{self.scope.evaluate(node.value)} if {value.code} is None else {value.code}"
        return self.write(node.inner, self._local(code), watched)

    def _checksum(self, node: n.Checksum, value: Value, watched: list[Steps]) -> Value:
        digest = self._local(f"{self.source.bind(node.function, 'checksum')}({self.scope.evaluate(node.subject)})")
        self.write(node.inner, digest, [])
        return digest

    def _for_user(self, node: n.Wrapper, value: Value) -> Value:
        """`value` as an adapter expects it. Over a number or text, it cannot be a record of ours."""
        holds_records = any(isinstance(part, n.Group | n.FlagSet | n.Raw | n.Opaque) for part in n.walk(node))
        return self._local(f"thaw({value.code})") if holds_records else value

    def _validated(self, node: n.Validated, value: Value, watched: list[Steps]) -> Value:
        if not (value.code.isdigit() and node.allowed is not None and int(value.code) in node.allowed):
            self.source.reject_if(f"not {self.scope.call(node.test, self._for_user(node, value))}")
        self.write(node.inner, value, [])
        return value

    def _adapted(self, node: n.Adapted, value: Value, watched: list[Steps]) -> Value:
        self.write(node.inner, self._local(self.scope.call(node.encode, self._for_user(node, value))), [])
        return value

    def _labelled(self, node: n.Labelled, value: Value, watched: list[Steps]) -> Value:
        codes = node.construct.encmapping if node.members is None else {m: code for code, m in node.by_code.items()}
        table, label = self.source.bind(codes, "codes"), self.source.simple(value.code)
        other = f"{self.source.bind(node.construct._encode, 'hook')}({label}, None, '')"
        self.write(node.inner, self._local(f"{table}[{label}] if {label} in {table} else {other}"), [])
        return value

    def _flagset(self, node: n.FlagSet, value: Value, watched: list[Steps]) -> Value:
        source, flags = self.source, self.source.simple(value.code)
        terms = [
            f"({source.bind(mask)} if {attribute(source, flags, name)} else 0)"
            for name, mask in node.masks.items()
            if not name.startswith("_")
        ]
        is_ours = f"type({flags}) is {source.bind(record_type(tuple(node.masks)), 'record')}"
        other = f"{source.bind(node.construct._encode, 'hook')}(thaw({flags}), None, '')"
        self.write(node.inner, self._local(f"{' | '.join(terms) or 0} if {is_ours} else {other}"), [])
        return value

    # Fields that hold others

    def container(self, members: dict[str, Value]) -> Value:
        return Value(f"Container({dict_of(self.source, members)})", members=members)

    _group, _series, _focused = write_group, write_series, write_focused

    def _repeat(self, node: n.Repeat, value: Value, watched: list[Steps]) -> Value:
        return write_array(self, node, value, bool(watched))

    def _variant(self, node: n.Variant, value: Value, watched: list[Steps]) -> Value:
        write = self.source.bind(_VARIANT_WRITERS[node.construct], "write")
        self.output.add(f"{write}[0]({value.code}, {self.output.position}, {self.nesting})")
        return value

    def _branch(self, node: n.Branch, value: Value, watched: list[Steps]) -> Value:
        chunk, built = self.source.name("chunk"), self.source.name()
        for case in self.cases(node):
            with self.apart() as inner:
                result = self.write(case, value, EVERYTHING if watched else [])
            self.source.add(f"{chunk} = {inner.joined()}")
            if watched:
                self.source.add(f"{built} = {result.code}")
        self.output.add(chunk)
        return Value(built) if watched else value

    def can_generate(self, node: n.Node) -> bool:
        if isinstance(node, n.Select):  # construct builds its options in a context of another shape
            is_optional = [type(option) for option in node.options[1:]] == [n.Nothing]
            if not is_optional or n.roams(node) or any(s[:1] in ((), ("_index",)) for s in reads([node], True)):
                return False
        return super().can_generate(node)

    def _select(self, node: n.Select, value: Value, watched: list[Steps]) -> Value:
        chunk = self.source.name("chunk")
        with self.source.block(f"if {value.code} is None:"):
            with self.apart() as absent:
                if reads([node], building=True):
                    self._interpreted(node, NONE)
                else:
                    absent.add(self.source.bind(node.construct.build(None)))
            self.source.add(f"{chunk} = {absent.joined()}")
        with self.source.block("else:"):
            with self.apart("0") as present:
                self.write(node.options[0], value, [])
            self.source.add(f"{chunk} = {present.joined()}")
        self.output.add(chunk)
        return value


def _variant_writer(tagged: Any) -> Any:
    source = Source()
    with source.block("def write_variant(value, before, nesting):"):
        source.defer_if(f"nesting >= {MAX_NESTING}")
        writer = Writer(source, {})
        writer.nesting, writer.output = "nesting + 1", Output(source, "before")
        writer.write_all(describe(tagged.body), Value("value"), [])
        source.add(f"return {writer.output.joined()}")
    return source.compile("write_variant")


_VARIANT_WRITERS = Subroutines(_variant_writer)
