"""construct's interpreter, which has the last word on whatever generated code does not accept."""

import re
from functools import cache
from typing import Any

from construct import ConstructError, Container, FormatFieldError, StringError
from construct.core import BytesIOWithOffsets as Window

from ..errors import DecodeError, EncodeError
from ..schema.constructs import Nested
from ..schema.values import freeze, thaw
from .guards import guarded, whole


class Interpreter:
    def __init__(self, construct: Any, message_type: type[Any] | None = None, exactly: bool = True) -> None:
        self.construct = whole(construct, guarded(construct)) if exactly else guarded(construct)
        self.message_type = message_type

    def decode(self, data: bytes, parameters: dict[str, Any]) -> Any:
        try:
            return freeze(parse(self.construct, Window(data, None, 0), parameters))
        except Exception as error:
            raise decode_error(error, data, self.message_type) from error

    def encode(self, value: Any, parameters: dict[str, Any]) -> bytes:
        try:
            return bytes(self.construct.build(thaw(value), **parameters))
        except Exception as error:
            culprit = getattr(error, "culprit", value)
            raise EncodeError(_reason(error), culprit, _path(error), self.message_type) from error


@cache
def interpreter_for(cls: Any, exactly: bool = True) -> Interpreter:
    """Unless `exactly`, bytes may follow the message."""
    return Interpreter(Nested(cls), cls, exactly)


def parse(construct: Any, stream: Any, parameters: dict[str, Any]) -> Any:
    """As `parse_stream`, except that `CancelParsing` is an error and not the value None."""
    return construct._parsereport(stream, parsing_context(parameters), "")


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
