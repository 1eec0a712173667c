"""`Codec`: fast decoding and encoding of one value, for any construct."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar, overload

from construct import Construct

from ..errors import DeclarationError
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Record
from .cursor import ALL
from .interpreter import Interpreter
from .reader import Reader
from .scope import Value
from .source import Source
from .writer import Writer

T = TypeVar("T")
R = TypeVar("R", bound=Record)


class Codec(Generic[T]):
    """Decodes and encodes with a `Record` class or any construct. Code is generated on first use.

    Keywords are what construct's own `parse` and `build` take: the values under `this._params`.
    """

    @overload
    def __init__(self: "Codec[R]", schema: type[R], /, **parameters: Any) -> None: ...
    @overload
    def __init__(self: "Codec[Any]", schema: object, /, **parameters: Any) -> None: ...
    def __init__(self, schema: Any, /, **parameters: Any) -> None:
        self._record = schema if isinstance(schema, type) and issubclass(schema, Record) else None
        self._construct = Nested(schema) if self._record else schema
        if not isinstance(self._construct, Construct):
            raise DeclarationError(f"Codec takes a construct or a Record class, not {schema!r}")
        self._parameters = parameters
        self._slow_fields: dict[str, None] = {}

    @cached_property
    def decode(self) -> Callable[[bytes | bytearray | memoryview], T]:
        """`decode(data)` gives the value that is all of `data`, or raises `DecodeError`."""
        source = Source()
        with source.accepting("decode", "data", self._interpret_bytes):
            source.add(f"{ALL} = len(data)")
            reader = Reader(source, "0", ALL, self._bound(source))
            source.add(f"return {reader.read_all(describe(self._construct), []).code}")
        self._slow_fields |= dict.fromkeys(reader.slow_fields)
        return source.compile("decode")  # type: ignore[no-any-return]

    @cached_property
    def encode(self) -> Callable[[T], bytes]:
        """`encode(value)` gives its bytes, or raises `EncodeError`. A dict may stand for any record."""
        source = Source()
        with source.accepting("encode", "value", self._interpret_value):
            writer = Writer(source, self._bound(source))
            writer.write_all(describe(self._construct), Value("value"), [])
            source.add(f"return {writer.output.joined()}")
        self._slow_fields |= dict.fromkeys(writer.slow_fields)
        return source.compile("encode")  # type: ignore[no-any-return]

    @property
    def slow_fields(self) -> list[str]:
        """The paths of the fields left to construct's interpreter, in either direction; "" is the whole."""
        _ = self.decode, self.encode
        return list(self._slow_fields)

    @cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self._construct, self._record)

    def _interpret_bytes(self, data: bytes) -> Any:
        return self._interpreter.decode(data, self._parameters)

    def _interpret_value(self, value: Any) -> bytes:
        return self._interpreter.encode(value, self._parameters)

    def _bound(self, source: Source) -> dict[str, Value]:
        return {name: Value(source.bind(value)) for name, value in self._parameters.items()}
