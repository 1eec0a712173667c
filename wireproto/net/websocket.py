"""WebSocket over another link. Each side may finish sending while it goes on reading, as its closing allows."""

import logging
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from websockets.client import ClientProtocol
from websockets.frames import Close, CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

from ..errors import brief
from ..framing.frames import Frames
from ..protocol.wire import Wire
from ..session.link import HIGH_WATER, MESSAGES, Link, Receiver
from .address import Url, is_plainly_spelled, room_in
from .layer import Layer
from .seat import ROOM_HEADER
from .seat_handshake import Admitted, HandshakeRefused, SeatClaim, SeatRegistry

BINARY, CLOSE, CONT, TEXT = Opcode.BINARY, Opcode.CLOSE, Opcode.CONT, Opcode.TEXT
SMALLEST_LIMIT = 1 << 20  # on a message, which may hold many frames
FRAME_OVERHEAD = 1 << 16
_GOOD_ENDINGS = (CloseCode.NORMAL_CLOSURE, CloseCode.GOING_AWAY, CloseCode.NO_STATUS_RCVD)
_OWN_ORIGIN = re.compile(r"https?://((?:localhost|[0-9.]+|\[[0-9a-f:]+\]):[0-9]+)")
_UNLOGGED = logging.Logger("websockets", logging.CRITICAL)


class HandshakeFailed(ConnectionError):
    status = 0


class WebSocketLink(Layer):
    """A receiver to the link below it, and a link to `receiver`, which hears nothing unless the handshake works."""

    name = "WebSocket"
    traits = MESSAGES

    def __init__(
        self,
        wire: Wire[Any, Any],
        receiver: Receiver,
        on_handshake: Callable[[Exception | None], object],
        url: Url | None = None,
        origins: Collection[str] = (),
        registry: SeatRegistry | None = None,
        claim: SeatClaim | None = None,
    ) -> None:
        """With `url`, this is the client's side. The protocol's name is offered, and taken, as a subprotocol."""
        self._receiver, self._on_handshake, self._origins, self._is_client = receiver, on_handshake, origins, bool(url)
        theirs = wire.from_server if url else wire.from_client
        limit = max(SMALLEST_LIMIT, *(framing.max_size + FRAME_OVERHEAD for framing in theirs.phases.carried))
        ours = wire.from_client if url else wire.from_server
        has_lengths = type(framing := ours.framing) is Frames and not (framing.envelope.is_inline or framing.recovers)
        self.may_join = ours.phases.is_stateless and has_lengths  # so that a bad frame costs no other
        name: Any = re.sub(r"[^\w.-]", "_", wire.protocol.name, flags=re.ASCII)
        self._registry, self._claim, self._name, self._offered = registry, claim, name, list[str]()
        self._protocol: Any
        if url:
            offers = [name, *(claim.offers if claim else ())]
            self._protocol = ClientProtocol(parse_uri(str(url)), subprotocols=offers, max_size=limit, logger=_UNLOGGED)
        else:
            choose: Any = lambda _, offered: self._offered.extend(offered)  # noqa: E731
            self._protocol = ServerProtocol(select_subprotocol=choose, max_size=limit, logger=_UNLOGGED)
        self._pieces, self._arrived = bytearray(), deque[Frame]()
        self._last_words: list[bytes] = []
        """The answer to the peer's closing, which waits until we have nothing more to send."""
        self._reads, self._speaks_text = True, False
        self.has_failed = False
        """Whether the peer broke the protocol, or closed with the code for a failure."""
        self._note: Callable[[str], object] | None = None
        """Takes the text messages, if those are a seat's own."""
        self.room, self.bytes_read = "", 0

    # What the link below reports

    def opened(self, link: Link) -> None:
        self._below, self.address = link, link.address
        if self._is_client:
            request = self._protocol.connect()
            with suppress(ValueError):  # another kind of server may take any path
                if not is_plainly_spelled(request.path):
                    request.headers[ROOM_HEADER] = quote(room_in(request.path))
            self._protocol.send_request(request)
            self._flush()

    def received(self, data: bytes) -> None:
        protocol = self._protocol
        if not self._reads:
            return
        self.bytes_read += len(data)
        protocol.receive_data(data)
        events = protocol.events_received()
        if self._is_handshaking and (events or protocol.handshake_exc or protocol.parser_exc):
            self._handshake(events.pop(0) if events else None)
        if self._is_up:
            self._take(events)

    def input_ended(self, cleanly: bool) -> None:
        if self._reads:
            self._break(ConnectionResetError("the WebSocket ended with no closing message"))

    # The link

    def write(self, data: bytes) -> None:
        self.write_each([data])

    def write_each(self, frames: Iterable[bytes]) -> None:
        self._write([Frame(TEXT if self._speaks_text and _is_utf8(data) else BINARY, data) for data in frames])

    def write_messages(self, messages: Iterable[bytes | str]) -> None:
        self._write([Frame(TEXT, each.encode()) if isinstance(each, str) else Frame(BINARY, each) for each in messages])

    def abort(self) -> None:
        """As `reset`, but so that the peer can tell it from a cut, if there is room to say that."""
        if not self._writes or self._below.unsent():
            return self.reset()
        self._write([Frame(CLOSE, Close(CloseCode.INTERNAL_ERROR, "given up").serialize())])
        self._reads = self._writes = False
        return self._below.close()

    def _write(self, frames: list[Frame]) -> None:
        if self._writes:  # not through the protocol, which would refuse once the peer has finished sending
            self._below.write(b"".join([frame.serialize(mask=self._is_client) for frame in frames]))

    def has_input(self) -> bool:
        return any(frame.opcode is BINARY or (frame.opcode is TEXT and not self._note) for frame in self._arrived)

    def write_eof(self) -> None:
        if self._writes:
            self._writes = False
            if self._protocol.state is State.OPEN:
                self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
            self._below.write(b"".join(self._last_words + self._protocol.data_to_send()))

    def linger(self) -> None:
        self.write_eof()
        self.resume_reading()

    def close(self) -> None:
        self.write_eof()
        self._below.close()

    def _handshake(self, event: Any) -> None:
        protocol, refusal = self._protocol, None
        try:
            if isinstance(event, Request):
                self._answer(event)
            elif event and not protocol.handshake_exc and self._claim:
                self._receiver = self._claim.answered(self._receiver, protocol.subprotocol)
        except HandshakeRefused as error:
            refusal = error
            if not self._is_client:
                protocol.send_response(protocol.reject(error.status, f"{error}\n"))
        self._flush()
        self._is_handshaking = False
        if refusal or protocol.handshake_exc or event is None:
            self._reads = self._writes = False
            self._on_handshake(_failure(refusal, event, protocol.handshake_exc or protocol.parser_exc))
            self._below.close()
            return
        self._is_up, self._note = True, getattr(self._receiver, "noted", None)
        self._on_handshake(None)
        self._receiver.opened(self)

    def _answer(self, request: Request) -> None:
        if (origin := self._foreign_origin(request)) is not None:
            raise HandshakeRefused(HTTPStatus.FORBIDDEN, f"the origin {brief(repr(origin))} is not allowed")
        response = self._protocol.accept(request)
        if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
            admitted = Admitted(self._receiver, "")
            if self._registry:
                admitted = self._registry.admit(self._receiver, self, request.path, self._offered, request.headers)
            self._receiver, self.room = admitted.receiver, admitted.room
            if subprotocol := admitted.subprotocol or (self._name if self._name in self._offered else None):
                response.headers["Sec-WebSocket-Protocol"] = subprotocol
        self._protocol.send_response(response)

    def _foreign_origin(self, request: Request) -> str | None:
        """Any web page can reach us. Some programs name our own address instead, from which no page is served."""
        for origin in request.headers.get_all("Origin"):
            own = _OWN_ORIGIN.fullmatch(origin.lower())
            if origin.lower() not in self._origins and not (own and [own[1]] == request.headers.get_all("Host")):
                return origin
        return None

    def _take(self, frames: list[Frame]) -> None:
        protocol = self._protocol
        self._arrived = deque(frames)
        while self._arrived:
            frame = self._arrived.popleft()
            if frame.opcode in (TEXT, BINARY):
                self._speaks_text = frame.opcode is TEXT
            if frame.opcode is CONT or not frame.fin:
                self._pieces += frame.data
            if frame.fin and frame.opcode in (TEXT, BINARY, CONT):
                data, self._pieces = bytes(self._pieces if frame.opcode is CONT else frame.data), bytearray()
                if self._note and self._speaks_text:
                    self._note(data[:1000].decode(errors="replace"))
                elif data or self._note:  # a seat counts even an empty one
                    self._receiver.received(data)
        closing = protocol.close_rcvd
        if protocol.parser_exc or (closing and closing.code not in _GOOD_ENDINGS):
            self._flush()
            self.has_failed = True
            self._break(ConnectionResetError(f"the WebSocket failed: {brief(str(protocol.parser_exc or closing))}"))
        elif closing:
            self._reads, self._last_words = False, protocol.data_to_send()
            self._receiver.input_ended(True)
        elif self._below.unsent() > HIGH_WATER:
            protocol.data_to_send()  # the answers to pings, from a peer that does not read them
        else:
            self._flush()

    def _break(self, error: Exception) -> None:
        self._error, self._reads, self._writes = error, False, False
        self._below.close()

    def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._below.write(data)


def _failure(refusal: HandshakeRefused | None, event: Any, cause: Exception | None) -> HandshakeFailed:
    status = getattr(event, "status_code", 0)
    is_explained = status >= 400 and event.headers.get_all("Content-Type")[:1] == ["text/plain; charset=utf-8"]
    said = f"HTTP {status}: {event.body.decode(errors='replace').strip()}" if is_explained else None
    failure = HandshakeFailed(f"the WebSocket handshake failed: {brief(str(refusal or said or cause))}")
    failure.status = refusal.status if refusal else status
    return failure


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data
