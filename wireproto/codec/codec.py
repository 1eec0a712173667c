"""`Codec`: fast decoding and encoding of one value, for any construct."""

import typing
from functools import cached_property, partial
from os import PathLike
from typing import Any, BinaryIO, Generic, TypeVar, overload

from construct import Construct

from ..errors import DeclarationError
from ..schema.message import Record
from .compiled import compiled
from .files import read_value

T = TypeVar("T")
R = TypeVar("R", bound=Record)
Decoded = TypeVar("Decoded", covariant=True)
Encoded = TypeVar("Encoded", contravariant=True)


class _Decode(typing.Protocol[Decoded]):
    def __call__(self, data: bytes | bytearray | memoryview, /, **parameters: Any) -> Decoded: ...


class _Encode(typing.Protocol[Encoded]):
    def __call__(self, value: Encoded, /, **parameters: Any) -> bytes: ...


class Codec(Generic[T]):
    """Decodes and encodes with a `Record` class or any construct. Code is generated on first use, so make it once.

    Keywords, here or in a call, are what construct's own `parse` and `build` take: the values under `this._params`.
    Those of a call win. `_budget=100` allows a decode 100 times the usual work, for input that you trust.

    A schema of any other kind raises `DeclarationError`. A codec and its methods can be pickled.
    """

    @overload
    def __init__(self: "Codec[R]", schema: type[R], /, **parameters: Any) -> None: ...
    @overload
    def __init__(self: "Codec[Any]", schema: object, /, **parameters: Any) -> None: ...
    def __init__(self, schema: Any, /, **parameters: Any) -> None:
        if not (issubclass(schema, Record) if isinstance(schema, type) else isinstance(schema, Construct)):
            raise DeclarationError(f"Codec takes a construct or a Record class, not {schema!r}")
        self._parameters = parameters
        self._compiled = compiled(schema)

    @cached_property
    def decode(self) -> _Decode[T]:
        """`decode(data)` gives the value that is all of `data`. Raises `DecodeError`, also if bytes are left over.

        A plain `Struct` gives an immutable record, and an array gives a tuple.
        """
        return self._with_parameters(self._compiled.decode)  # type: ignore[no-any-return]

    def decode_prefix(
        self, data: bytes | bytearray | memoryview, /, start: int = 0, **parameters: Any
    ) -> tuple[T, int]:
        """The value that begins at `start`, and how many bytes it takes. Bytes may follow it. Raises `DecodeError`."""
        parameters = self._parameters | parameters if parameters else self._parameters
        return self._compiled.decode_prefix(data, start, **parameters)  # type: ignore[no-any-return]

    @cached_property
    def encode(self) -> _Encode[T]:
        """`encode(value)` gives its bytes. A dict may stand for a record.

        Raises `EncodeError` if the value does not fit the schema, or would read back as another.
        """
        return self._with_parameters(self._compiled.encode)  # type: ignore[no-any-return]

    def decode_stream(self, stream: BinaryIO, /, **parameters: Any) -> T:
        """The next value in a binary file or pipe, which is left just after it.

        Raises `DecodeError` for bad input, if the stream ends before the value does, or if the schema has to look
        further past the value than a pipe has buffered.
        """
        parameters = self._parameters | parameters if parameters else self._parameters
        return read_value(self._compiled, stream, parameters)  # type: ignore[no-any-return]

    def decode_file(self, path: str | PathLike[str], /, **parameters: Any) -> T:
        """The value that is all of the file at `path`. Raises `DecodeError`, or `OSError` if it cannot be read."""
        with open(path, "rb") as file:
            return self.decode(file.read(), **parameters)

    @property
    def slow_fields(self) -> list[str]:
        """The paths of the fields left to construct's interpreter, in either direction; "" is the whole."""
        _ = self.decode, self.encode  # generating them is what finds the fields
        return list(self._compiled.slow_fields)

    def _with_parameters(self, function: Any) -> Any:
        if not self._parameters:
            return function
        bound = partial(function, **self._parameters)
        vars(bound)["__wrapped__"] = function  # for `inspect.getsource`
        return bound
