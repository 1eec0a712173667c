"""Read and write frames that are declared as a construct, once it is known where they begin."""

import operator
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any

from construct import StreamError

from ..codec.compiled import compiled
from ..codec.guards import guarded
from ..codec.interpreter import Interpreter, decode_error, interpreter_for, parse
from ..codec.output import Output
from ..codec.scope import Scope, Value, dict_of
from ..codec.source import Source
from ..codec.text import attribute
from ..codec.writer import Writer
from ..errors import DecodeError, EncodeError
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.expressions import Steps
from ..schema.message import Message, Unknown, header_of, is_wildcard
from ..schema.values import freeze
from .base import MessageSet, choose
from .envelope import READ_PAYLOAD, Envelope
from .frame_source import always_fits, by_tag, generate_decode


class FrameCodec:
    """Reads a frame through the interpreter, which gives the errors, and encodes frames by either path."""

    def __init__(self, envelope: Envelope, message_set: MessageSet) -> None:
        self.envelope, self.message_set = envelope, message_set
        self.tagged, self.wildcards = by_tag(envelope, message_set)

    def knows(self, tag: Any) -> bool:
        return tag in self.tagged or bool(self.wildcards)

    # Reading

    def parse(self, stream: Any, to_the_end: bool = False) -> dict[str, Any]:
        """A frame's fields. Raises as construct does. With `to_the_end`, a payload with no length takes all it can."""
        read = self._read_inline if self.envelope.is_inline and not to_the_end else self._read_rest
        parsed = parse(self._parser, stream, {READ_PAYLOAD: read})
        fields = {name: reduce(operator.getitem, path, parsed) for name, path in self.envelope.paths.items()}
        return fields | {"type": freeze(fields["type"])} if "type" in fields else fields

    def read_message(self, frame: bytes, fields: dict[str, Any]) -> Message | DecodeError:
        """The message in a frame that `parse` has accepted, or the error in its payload."""
        tag, payload = fields.get("type"), fields["payload"]
        try:
            if len(payload) > self.envelope.max_size:
                raise self.too_large(frame)
            return self._message(tag, payload, fields)
        except DecodeError as error:
            if error.message_type and not self.envelope.is_transformed:
                error.offset += frame.rfind(payload, 0, len(frame) - self.envelope.trail)
            error.data = frame
            error.fields |= {name: fields[name] for name in ("type", *self.envelope.header_names) if name in fields}
            return error

    def too_large(self, header: bytes) -> DecodeError:
        error = DecodeError(f"the frame is over the limit of {self.envelope.max_size} bytes", header)
        error.is_oversized = True
        return error

    def decoding(self, otherwise: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return generate_decode(self.envelope, self.message_set, otherwise)  # type: ignore[no-any-return]

    def _message(self, tag: Any, payload: bytes, fields: dict[str, Any]) -> Message:
        def read(cls: type[Message], exactly: bool = True) -> Any:
            data = payload.ljust(n.min_size(describe(Nested(cls))), b"\0") if self.envelope.trim_zeros else payload
            return interpreter_for(cls, exactly).decode(data, {name: fields[name] for name in cls.__layout__.header})

        own, ambiguous = self.tagged.get(tag, []), self.message_set.ambiguous
        try:
            if own or self.wildcards:
                return choose(own + self.wildcards, ambiguous, read)  # type: ignore[no-any-return]
        except DecodeError:
            if own and self.message_set.extensible:
                longest_first = sorted(own, key=lambda cls: -n.min_size(describe(Nested(cls))))
                return choose(longest_first, ambiguous, partial(read, exactly=False))  # type: ignore[no-any-return]
            if own:
                raise
        if self.message_set.delivers_unknown:
            return Unknown(tag, payload)
        raise unknown_type(tag)

    def _read_rest(self, stream: Any, context: Any) -> bytes:
        start, data = stream.tell(), stream.read()
        if (size := len(data) - self.envelope.after_payload) < 0:
            raise StreamError(f"cut short: the frame needs {-size} more bytes")
        stream.seek(start + size)
        return data[:size]  # type: ignore[no-any-return]

    def _read_inline(self, stream: Any, context: Any) -> bytes:
        fields, start = _visible(context), stream.tell()

        def measure(cls: type[Message]) -> Any:
            stream.seek(start)
            try:
                parse(
                    interpreter_for(cls, False).construct,
                    stream,
                    {name: fields[name] for name in cls.__layout__.header},
                )
            except Exception as error:
                raise decode_error(error, b"", cls) from None
            return stream.tell() - start

        if not self.knows(tag := freeze(fields.get("type"))):
            raise unknown_type(tag)
        size = choose(self.tagged.get(tag, []) + self.wildcards, frozenset(), measure)
        stream.seek(start)
        return stream.read(size)  # type: ignore[no-any-return]

    @cached_property
    def _parser(self) -> Any:
        return guarded(self.envelope.construct)

    # Writing

    def wrap(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        envelope, header = self.envelope, header_of(message)
        own_tag = message.tag if isinstance(message, Unknown) else header.get("type", message.__tag__)
        if envelope.trim_zeros:
            payload = _trimmed(payload)
        if envelope.length_can_express and not envelope.length_can_express(len(payload)):
            raise EncodeError(f"the frame's length cannot say {len(payload)} bytes", message, "", type(message))
        if tag is None and (size := envelope.size_needed(type(message))) not in (None, len(payload)):
            reason = f"it does not show where it ends, so it must fill the frame's {size} bytes, not {len(payload)}"
            raise EncodeError(reason, message, "", type(message))
        try:
            fields = {**header, "type": own_tag if tag is None else tag, "payload": payload}
            return self._builder.encode(envelope.nest(fields), {})
        except EncodeError as error:
            error.message_type, error.path = type(message), error.path.rpartition(".")[2]
            raise

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        envelope, header = self.envelope, _header_values(source, cls)
        body = Writer(source, header)
        compiled(cls).write(body, describe(Nested(cls)), "message", f"**{dict_of(source, header)}")
        output = body.output
        if envelope.is_transformed:
            output, joined = Output(source), body.output.joined()
            output.add(f"{source.bind(_trimmed, 'trim')}({joined})" if envelope.trim_zeros else joined)
        size = output.measure()
        if not (always_fits(envelope) or (size.isdigit() and int(size) <= envelope.max_size)):
            source.reject_if(f"{size} > {envelope.max_size}")
        if (needed := envelope.size_needed(cls)) is not None:
            source.reject_if(f"{size} != {needed}")
        if length_can_express := envelope.length_can_express:
            source.reject_if(f"not {source.bind(length_can_express, 'length_can_express')}({size})")
        tag = {} if is_wildcard(cls) else {"type": Value(source.bind(cls.__tag__, "tag"))}
        given = envelope.nest({**tag, "payload": Value(f"({output.joined()})", length=size), **header})
        writer = _FrameWriter(source, None if envelope.is_transformed else output, size)
        writer.write_all(envelope.node, _as_value(writer, given), [])
        return writer.output.joined()

    @cached_property
    def _builder(self) -> Interpreter:
        return Interpreter(self.envelope.construct, reads_back=False)


class _FrameWriter(Writer):
    def __init__(self, source: Source, payload: Output | None, size: str) -> None:
        super().__init__(source, {})
        self.payload, self.size = payload, size

    def _payload(self, node: n.Payload, value: Value, watched: list[Steps]) -> Value:
        if self.payload is None:
            return self._blob(node, value, watched)
        if node.length is not None:
            self.source.reject_if(f"{self.size} != {self.scope.evaluate(node.length)}")
        self.output.extend(self.payload)
        return value


def unknown_type(tag: Any) -> DecodeError:
    return DecodeError(f"unknown type {f'{tag:#04x}' if type(tag) is int else repr(tag)}")


def _trimmed(payload: bytes) -> bytes:
    return payload.rstrip(b"\0") or payload[:1]


def _visible(context: Any) -> dict[str, Any]:
    """The frame's fields that have been read, wherever they are nested."""

    def flatten(container: dict[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in dict.items(container) if not str(name).startswith("_")}
        return reduce(operator.or_, [flatten(value) for value in own.values() if isinstance(value, dict)], own)

    return (_visible(context["_"]) if "_" in context else {}) | flatten(context)


def _header_values(source: Source, cls: type[Message]) -> dict[str, Value]:
    scope = Scope(source, building=True).child()
    scope.values = {name: Value(attribute(source, "message", name)) for name in cls.__struct_fields__}
    for name, expression in cls.__layout__.derived.items():
        scope.values[name] = Value(source.simple(scope.evaluate(expression)))
    return {name: scope.values[name] for name in cls.__layout__.header}


def _as_value(writer: Writer, given: Any) -> Value:
    if isinstance(given, Value):
        return given
    return writer.container({name: _as_value(writer, member) for name, member in given.items()})
