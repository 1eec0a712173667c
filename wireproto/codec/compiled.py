"""The generated functions of one schema, each with the interpreter behind it."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from types import MethodType
from typing import Any

from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.shapes import all_parts, is_ambiguous, may_seek, takes_the_rest
from .cursor import ALL, GROWING
from .interpreter import Interpreter
from .read_back import is_equal
from .reader import Reader
from .scope import KEYWORDS, Value
from .source import Source
from .writer import Writer


class Compiled:
    def __init__(self, schema: Any) -> None:
        self._record = schema if isinstance(schema, type) else None
        self._construct = Nested(schema) if self._record else schema
        self.slow_fields: dict[str, None] = {}

    @cached_property
    def node(self) -> n.Node:
        return describe(self._construct)

    @cached_property
    def interpreter(self) -> Interpreter:
        return Interpreter(self._construct, self._record)

    @cached_property
    def decode(self) -> Any:
        source = Source()
        with source.accepting("decode", f"_, data, /, **{KEYWORDS}", self.interpreter.decode, f"data, {KEYWORDS}"):
            source.add(f"{ALL} = len(data)")
            reader = self._reader(source, "0", ALL)
            source.add(f"return {reader.read_all(self.node, []).code}")
        self.slow_fields |= dict.fromkeys(reader.slow_fields)
        return self._as_method(source, "decode")

    @cached_property
    def decode_prefix(self) -> Any:
        source, otherwise = Source(), self.interpreter.decode_prefix
        with source.accepting(
            "decode_prefix", f"_, data, first=0, /, **{KEYWORDS}", otherwise, f"data, first, {KEYWORDS}"
        ):
            source.add(f"{ALL} = len(data)")
            source.defer_if(f"not 0 <= first <= {ALL}")
            reader = self._reader(source, "first", ALL)
            reader.cursor.count_from_zero()
            self._return_prefix(reader, "first")
        return self._as_method(source, "decode_prefix")

    @cached_property
    def encode(self) -> Any:
        source = Source()
        with source.accepting("encode", f"_, value, /, **{KEYWORDS}", self.interpreter.encode, f"value, {KEYWORDS}"):
            writer = Writer(source, {})
            writer.scope.outer = KEYWORDS
            self.write(writer, self.node, "value", f"**{KEYWORDS}")
            source.add(f"return {writer.output.joined()}")
        self.slow_fields |= dict.fromkeys(writer.slow_fields)
        return self._as_method(source, "encode")

    def write(self, writer: Writer, node: n.Node, value: str, keywords: str) -> None:
        """Generate a whole encoding. If the schema is ambiguous, add a check that the bytes read back as the value."""
        writer.write_all(node, Value(value), [])
        if is_ambiguous(node):
            source, data = writer.source, writer.output.join_into_local()
            read = source.assign(f"{source.bind(self.decode, 'decode')}({data}, {keywords})")
            difference = source.bind(self.interpreter.difference, "difference")
            is_same = f"{source.bind(is_equal, 'is_equal')}({value}, {read})"
            source.reject_if(f"not {is_same} and {difference}({value}, {read}) is not None")

    @cached_property
    def has_offsets(self) -> bool:
        """Whether a decoded value holds positions in the stream, from `Tell` or `RawCopy`."""
        return self._has(n.Position, n.Raw)

    @cached_property
    def try_prefix(self) -> Callable[..., Any] | None:
        """A function that gives the value at the start of some bytes and its size, or None if it cannot.

        There is none for a schema in which later bytes could change a value that has been found.
        """
        if self._has(n.End, n.Peek, n.Select) or may_seek(self.node) or takes_the_rest(self.node):
            return None
        source = Source()
        with source.accepting("try_prefix", f"data, origin, {KEYWORDS}", lambda *_: None):
            source.add(f"{ALL} = len(data)")
            reader = self._reader(source, "0", ALL)
            reader.cursor.origin = "origin"
            self._return_prefix(reader, "0")
        return None if reader.slow_fields or not n.min_size(self.node) else source.compile("try_prefix")

    @cached_property
    def measure(self) -> Callable[..., Any] | None:
        """A generator function that yields how many bytes it needs, until it has a whole value.

        There is none for a schema that seeks, peeks, reads to the end, holds offsets or has interpreted fields.
        """
        if self.has_offsets or self._has(n.End, n.Peek) or may_seek(self.node) or takes_the_rest(self.node):
            return None
        source = Source()
        with source.block(f"def measure(data, {KEYWORDS}):"):
            reader = self._reader(source, "0", GROWING)
            reader.read(self.node, [])
            reader.cursor.flush()
            source.add("return")
            source.add("yield")  # makes it a generator even if it never waits
        return None if reader.slow_fields else source.compile("measure")

    def __reduce__(self) -> tuple[Any, ...]:
        from .pickling import dumps  # slow to import

        return _unpickled, (dumps(self._record or self._construct),)

    def _as_method(self, source: Source, name: str) -> Any:
        """Compile `source` as a method, since that can be pickled and a generated function cannot."""
        return MethodType(source.compile(name), self)

    def _has(self, *kinds: type[n.Node]) -> bool:
        return any(isinstance(part, kinds) for part in all_parts(self.node))

    def _return_prefix(self, reader: Reader, start: str) -> None:
        value = reader.read(self.node, [])
        reader.cursor.flush()
        reader.cursor.check_bounds()
        reader.source.add(f"return {value.code}, {reader.cursor.here} - {start}")

    def _reader(self, source: Source, start: str, end: str) -> Reader:
        reader = Reader(source, start, end, {})
        reader.scope.outer = KEYWORDS
        reader.open_budget(self.node)
        return reader


compiled = lru_cache(1024)(Compiled)


def _unpickled(data: bytes) -> Compiled:
    import pickle

    return compiled(pickle.loads(data))
