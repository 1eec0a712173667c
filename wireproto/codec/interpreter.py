"""construct's interpreter, which has the last word on whatever generated code does not accept."""

import io
import re
from functools import cache, cached_property
from math import inf
from typing import Any

from construct import ConstructError, Container, FormatFieldError, StringError

from ..errors import DecodeError, EncodeError, brief
from ..schema import nodes as n
from ..schema.constructs import Nested, Window
from ..schema.describe import describe
from ..schema.reads import reads
from ..schema.shapes import all_parts, is_ambiguous
from ..schema.values import as_containers, freeze, thaw
from .budget import budget_for
from .guards import consuming_all, guarded
from .read_back import Difference, difference_for, is_equal


class Interpreter:
    """Runs a guarded copy of `construct`, and turns any failure into a `DecodeError` or an `EncodeError`.

    With `exactly`, bytes left over are an error. With `reads_back`, what an ambiguous schema encodes is decoded and
    compared.
    """

    def __init__(
        self, construct: Any, message_type: type[Any] | None = None, exactly: bool = True, reads_back: bool = True
    ) -> None:
        self._original, self.message_type = construct, message_type
        self._exactly, self._reads_back = exactly, reads_back

    @cached_property
    def construct(self) -> Any:
        return consuming_all(self._original, self._guarded) if self._exactly else self._guarded

    @cached_property
    def difference(self) -> Difference:
        return difference_for(describe(self._original))

    def decode(self, data: bytes, parameters: dict[str, Any]) -> Any:
        return self._decode(self.construct, Window(data, None, 0), data, parameters, len(data))

    def decode_prefix(self, data: bytes, start: int, parameters: dict[str, Any]) -> tuple[Any, int]:
        if not 0 <= start <= len(data):
            raise DecodeError(f"there is no byte {start} in {len(data)} bytes", data)
        stream = Window(data, None, 0)
        stream.seek(start)
        return self._decode(self._guarded, stream, data, parameters, len(data) - start), stream.tell() - start

    def decode_stream(self, stream: Any, size: int, parameters: dict[str, Any]) -> Any:
        """`size` is about how much the stream holds."""
        return self._decode(self._guarded, stream, b"", parameters, size)

    def encode(self, value: Any, parameters: dict[str, Any]) -> bytes:
        try:
            try:
                data = self._build(thaw(value), parameters)
            except AttributeError:  # a dict may stand for a record, whose fields are attributes
                data = self._build(as_containers(value), parameters)
        except Exception as error:
            failed_value = getattr(error, "failed_value", value)
            raise EncodeError(_reason(error), failed_value, _path(error), self.message_type) from error
        if self._reads_back and self._is_ambiguous:
            self._read_back(value, data, parameters)
        return data

    @cached_property
    def _guarded(self) -> Any:
        return guarded(self._original)

    @cached_property
    def _is_ambiguous(self) -> bool:
        node = describe(self._original)
        has_labels = any(isinstance(part, n.Labelled) and part.members is None for part in all_parts(node))
        return is_ambiguous(node) or (has_labels and bool(reads([node], building=True)))

    def _build(self, value: Any, parameters: dict[str, Any]) -> bytes:
        context = Container(parameters, _parsing=False, _building=True, _sizing=False)
        context._params = context
        stream = io.BytesIO()
        self.construct._build(value, stream, context, budget_for(inf))
        return stream.getvalue()

    def _decode(self, construct: Any, stream: Any, data: bytes, parameters: dict[str, Any], size: int) -> Any:
        try:
            return freeze(parse(construct, stream, parameters, size))
        except Exception as error:
            raise decode_error(error, data, self.message_type) from error

    def _read_back(self, value: Any, data: bytes, parameters: dict[str, Any]) -> None:
        try:
            read = self.decode(data, parameters)
        except DecodeError as error:
            raise EncodeError(f"it would not read back: {error.reason}", value, error.path, self.message_type) from None
        if not is_equal(value, read) and (path := self.difference(value, read)) is not None:
            reason = f"its bytes would read back as {brief(repr(read), 140)}"
            raise EncodeError(reason, value, path.removeprefix("."), self.message_type)


@cache
def interpreter_for(cls: Any, exactly: bool = True) -> Interpreter:
    """Unless `exactly`, bytes may follow the message."""
    return Interpreter(Nested(cls), cls, exactly)


def parse(construct: Any, stream: Any, parameters: dict[str, Any], size: int | None = None) -> Any:
    """As `parse_stream`, except that `CancelParsing` is an error and not the value None."""
    size = len(stream.getvalue()) if size is None else size
    return construct._parsereport(stream, parsing_context(parameters), budget_for(size, parameters))


def parsing_context(parameters: dict[str, Any]) -> Any:
    context = Container(parameters, _parsing=True, _building=False, _sizing=False)
    context._params = context
    return context


def decode_error(error: Exception, data: bytes, message_type: type[Any] | None = None) -> DecodeError:
    result = DecodeError(_reason(error), data, getattr(error, "byte", 0), _path(error), message_type)
    read = getattr(error, "fields", {})
    result.fields = {name: read[name] for name in getattr(message_type, "__struct_fields__", ()) if name in read}
    return result


def _path(error: Exception) -> str:
    steps = getattr(error, "trail", ())
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")


def _reason(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"no value for {error}"
    if isinstance(error, RecursionError):
        return "nested too deep"
    if isinstance(error, FormatFieldError | StringError) and error.__context__:
        return str(error.__context__)  # what `struct` or the text codec said, which construct hides
    if not isinstance(error, ConstructError | ValueError):
        return f"{type(error).__name__}: {error}"
    reason = re.sub(r"^Error in path .*\n", "", str(error)) or type(error).__name__
    return re.sub(r"stream read less .* expected (\d+), found (\d+)", r"cut short: \2 of \1 bytes", reason)
