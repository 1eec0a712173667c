"""`Wire`: a protocol's messages to and from a byte stream, with no socket."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Generic

from ..codec.source import Source
from ..codec.text import text_codec
from ..errors import DeclarationError, DecodeError, EncodeError
from ..framing.base import Ending, Framer
from ..framing.text import template_of
from ..lazy import once
from ..schema.message import Message
from .declaration import AnyProtocol, ClientMessage, Protocol, ServerMessage, Side
from .decoder import Decoder, M
from .phases import Point, StateTracker


class Channel(Generic[M]):
    """Encodes and decodes what one side sends on one wire. Get one from a `Wire`. Code is generated on first use."""

    def __init__(self, protocol: AnyProtocol, side: Side, text: bool, point: Point | None = None) -> None:
        if not (isinstance(protocol, type) and issubclass(protocol, Protocol)):
            raise DeclarationError(f"{protocol!r} is not a Protocol class")
        self.side = side
        """Who sends on it: "client" or "server"."""
        self.is_text = text
        self.messages = protocol.messages[side]
        """The message classes that this side sends."""
        self.framing = protocol.framing_for(side, text)
        self.phases = protocol.phases_for(side, text)
        self._protocol, self._point = protocol, point
        self._views: dict[Point, Channel[M]] = {}

    def decoder(self, max_errors: int | None = None) -> Decoder[M]:
        """A new decoder for one stream.

        With `max_errors`, a `feed` stops after that many errors and sets `backlog`, which bounds its time on bad
        input.
        """
        tracker = None if self.phases.is_stateless else StateTracker(self.phases, self._point or self.phases.start)
        return Decoder(self._framers[0], tracker, max_errors)

    def in_state(self, state: str) -> "Channel[M]":
        """This channel in `state`, for a protocol whose framing or tags depend on the state.

        Raises `DeclarationError` if the protocol has no such state.
        """
        if state not in self.phases.table.moves:
            raise DeclarationError(f"{self._protocol.name} has no state {state!r}")
        return self if self.phases.is_stateless else self.at(Point((state,), has_opened=True, is_followed=True))

    def for_message(self, cls: type[Message]) -> "Channel[M]":
        """This channel in the nearest state that allows `cls`."""
        if self.phases.is_stateless:
            return self
        return self.at(self.phases.point_for(cls, self._point.states if self._point else ()))

    def at(self, point: Point) -> "Channel[M]":
        if self.phases.is_stateless:
            return self
        if point not in self._views:
            self._views[point] = Channel(self._protocol, self.side, self.is_text, point)
        return self._views[point]

    def framer_for(self, cls: type[Message]) -> Framer:
        if self._point is None and len(self.phases.framings_of(cls)) > 1:
            reason = (
                'its frame depends on the state: encode it with channel.in_state(name), or in JSON give its "state"'
            )
            raise EncodeError(reason, message_type=cls)
        return self.phases.framer_for(cls, self._point.states if self._point else ())

    @cached_property
    def decode(self) -> Callable[[bytes | bytearray | memoryview], M]:
        """`decode(data)` gives the one message whose frame is all of `data`, or raises `DecodeError`."""
        return self._readers[0].decoding(self._decode_slowly)

    @cached_property
    def encode(self) -> Callable[[M], bytes]:
        """`encode(message)` gives its frame, or raises `EncodeError`."""
        source = Source()
        classes = [cls for cls in self.phases.messages if self._point or len(self.phases.framings_of(cls)) == 1]
        with source.accepting("encode", "message", self._encode_slowly):
            for index in source.choose("type(message)", classes, "is"):
                if index < len(classes):
                    with source.temporary_names():
                        source.add(f"return {self._generate(source, classes[index])}")
        return source.compile("encode")  # type: ignore[no-any-return]

    @cached_property
    def _framers(self) -> tuple[Framer, ...]:
        return self.phases.framers(self._point or self.phases.start)

    @cached_property
    def _readers(self) -> tuple[Framer, ...]:
        """The framers to try on a lone frame, which may come from any state unless one was given."""
        if self._point:
            return self._framers
        return tuple(self.phases.framer(framing, self.phases.midstream.states) for framing in self.phases.carried)

    def _generate(self, source: Source, cls: type[Message]) -> str:
        if template_of(cls) and text_codec(cls).encoded:
            return f"{source.bind(_FrameCache(self._encode_slowly), 'frames')}[message]"  # it has only a few values
        framer = self.framer_for(cls)
        code = framer.generate_encoder(source, cls)
        if framer.may_be_misread(cls):
            return f"{source.bind(partial(_verified, framer), 'verify')}({code}, message)"
        return code

    def _encode_slowly(self, message: Any) -> bytes:
        if isinstance(message, type):
            raise EncodeError(f"{message.__name__} is a class: send {message.__name__}(...)", message)
        if type(message) not in self.messages:
            raise EncodeError(f"{type(message).__name__} is not a message that the {self.side} sends", message)
        frame = (framer := self.framer_for(type(message))).encode_slowly(message)
        return _verified(framer, frame, message) if framer.may_be_misread(type(message)) else frame

    def _decode_slowly(self, data: bytes | bytearray | memoryview) -> M:
        outcomes = []
        for framer in self._readers:
            decoder: Decoder[M] = Decoder(framer)
            outcomes.append(items := decoder.feed(data) + decoder.finish())
            if len(items) == 1 and not isinstance(items[0], DecodeError):
                return items[0]
        nearest = next((items for items in outcomes if items and _is_message_error(items[0])), outcomes[0])
        errors = [item for item in nearest if isinstance(item, DecodeError)]
        raise errors[0] if errors else DecodeError(f"expected one message, found {len(nearest)}", bytes(data))


class Wire(Generic[ClientMessage, ServerMessage]):
    """A protocol's two channels, with no socket: of its framed wire, or with `text=True` of its text wire.

    Raises `DeclarationError` if `protocol` is not a `Protocol` class, or has no such wire.
    """

    def __init__(self, protocol: type[Protocol[ClientMessage, ServerMessage]], *, text: bool = False) -> None:
        self.protocol = protocol
        """The protocol's class."""
        self.from_client: Channel[ClientMessage] = channel(protocol, "client", text)
        """The channel of what the client sends."""
        self.from_server: Channel[ServerMessage] = channel(protocol, "server", text)
        """The channel of what the server sends."""


@once
def channel(protocol: AnyProtocol, side: Side, text: bool, /) -> Channel[Any]:
    return Channel(protocol, side, text)


class _FrameCache(dict[Message, bytes]):
    def __init__(self, encode: Callable[[Message], bytes]) -> None:
        self.encode = encode

    def __missing__(self, message: Message) -> bytes:
        self[message] = data = self.encode(message)
        return data


def _verified(framer: Framer, frame: bytes, message: Message) -> bytes:
    if type(item := framer.step(frame, 0, Ending.EOF).item) is not type(message):
        raise EncodeError(f"it would read back as {type(item).__name__}", message, message_type=type(message))
    return frame


def _is_message_error(item: Any) -> bool:
    """Whether `item` is an error in a known message, which says more than an error in the framing."""
    return isinstance(item, DecodeError) and item.message_type is not None
