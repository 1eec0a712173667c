"""`Wire`: a protocol's messages to and from a byte stream, with no socket."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic

from ..errors import DeclarationError, DecodeError, EncodeError
from ..lazy import once
from ..schema.framing import Frames, Framing, Lines, Prose
from ..schema.message import Message, Unknown
from ..schema.protocol import AnyProtocol, ClientMessage, Protocol, ServerMessage, Side
from ..schema.template import Template
from .cutter import Cutter
from .decoder import Decoder, M
from .frame_source import generate_decode
from .frames import FrameCutter
from .lines import LineCutter, ProseCutter
from .source import Source
from .text import text_codec


class Channel(Generic[M]):
    """What one side sends. Code is generated on first use."""

    def __init__(self, protocol: AnyProtocol, side: Side, text: bool) -> None:
        if not (isinstance(protocol, type) and issubclass(protocol, Protocol)):
            raise DeclarationError(f"{protocol!r} is not a Protocol class")
        self.side = side
        self.messages = protocol.messages[side]
        self.framing = protocol.framing_for(side, text)
        first = [cls for cls in self.messages if cls.__opening__]
        self._usual = _cutter(self.framing, [cls for cls in self.messages if cls not in first], once=False)
        self._opening = _cutter(first[0].__opening__, first, once=True) if first else None

    def decoder(self, max_errors: int | None = None) -> Decoder[M]:
        """A decoder for one stream. With `max_errors`, one call does a bounded amount of slow work."""
        return Decoder(self._usual, self._opening, max_errors)

    @cached_property
    def decode(self) -> Callable[[bytes | bytearray | memoryview], M]:
        """`decode(data)` gives the one message whose frame is all of `data`, or raises `DecodeError`."""
        if isinstance(self.framing, Frames):
            return generate_decode(self.framing, self._usual.messages, self._decode_slowly)  # type: ignore[no-any-return]
        return self._decode_slowly

    @cached_property
    def encode(self) -> Callable[[M], bytes]:
        """`encode(message)` gives its frame, or raises `EncodeError`."""
        source, classes = Source(), [cls for cls in self.messages if cls is not Unknown]
        with source.accepting("encode", "message", self._encode_slowly):
            for index in source.choose("type(message)", classes, "is"):
                if index < len(classes):
                    with source.temporary_names():
                        source.add(f"return {self._generate(source, classes[index])}")
        return source.compile("encode")  # type: ignore[no-any-return]

    def decoder_for(self, cls: type[Message]) -> Decoder[M]:
        """A decoder for a stream that is at the point where `cls` may come."""
        return self.decoder() if cls.__opening__ else Decoder(self._usual)

    def cutter_for(self, cls: type[Message]) -> Cutter:
        return self._opening if self._opening and cls.__opening__ else self._usual

    def _generate(self, source: Source, cls: type[Message]) -> str:
        if isinstance(cls.__layout__.body, Template) and text_codec(cls).encoded:
            return f"{source.bind(_Remembered(self._encode_slowly), 'frames')}[message]"  # there are only a few
        return self.cutter_for(cls).generate_encoder(source, cls)

    def _encode_slowly(self, message: Any) -> bytes:
        if isinstance(message, type):
            raise EncodeError(f"{message.__name__} is a class: send {message.__name__}(...)", message)
        if type(message) not in self.messages:
            raise EncodeError(f"{type(message).__name__} is not a message that the {self.side} sends", message)
        return self.cutter_for(type(message)).encode_slowly(message)

    def _decode_slowly(self, data: bytes | bytearray | memoryview) -> M:
        for cutter in filter(None, (self._opening, self._usual)):
            decoder: Decoder[M] = Decoder(cutter)
            items = decoder.feed(data) + decoder.finish()
            if len(items) == 1 and not isinstance(items[0], DecodeError):
                return items[0]
        errors = [item for item in items if isinstance(item, DecodeError)]
        raise errors[0] if errors else DecodeError(f"expected one message, found {len(items)}", bytes(data))


class Wire(Generic[ClientMessage, ServerMessage]):
    """A protocol's codec on its framed wire, or with `text=True` on its plain one."""

    def __init__(self, protocol: type[Protocol[ClientMessage, ServerMessage]], *, text: bool = False) -> None:
        self.protocol = protocol
        self.from_client: Channel[ClientMessage] = channel(protocol, "client", text)
        self.from_server: Channel[ServerMessage] = channel(protocol, "server", text)


@once
def channel(protocol: AnyProtocol, side: Side, text: bool, /) -> Channel[Any]:
    return Channel(protocol, side, text)


class _Remembered(dict[Message, bytes]):
    def __init__(self, encode: Callable[[Message], bytes]) -> None:
        self.encode = encode

    def __missing__(self, message: Message) -> bytes:
        self[message] = data = self.encode(message)
        return data


def _cutter(framing: Framing | None, messages: Any, once: bool) -> Cutter:
    if isinstance(framing, Lines):
        return LineCutter(framing, messages, once)
    if isinstance(framing, Prose):
        return ProseCutter(framing, messages)
    assert isinstance(framing, Frames)
    return FrameCutter(framing, messages, once)
