"""WebSocket over another link. Each side may finish sending while it goes on reading, as its closing allows."""

import logging
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable
from http import HTTPStatus
from typing import Any

from websockets.client import ClientProtocol
from websockets.frames import BINARY, CONT, TEXT, CloseCode, Frame
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

from ..errors import brief
from ..protocol.wire import Wire
from ..session.link import HIGH_WATER, MESSAGES, Link, Receiver
from .address import Url
from .layer import Layer

SMALLEST_LIMIT = 1 << 20  # on a message, which may hold many frames
FRAME_OVERHEAD = 1 << 16
_GOOD_ENDINGS = (CloseCode.NORMAL_CLOSURE, CloseCode.GOING_AWAY, CloseCode.NO_STATUS_RCVD)
_OWN_ORIGIN = re.compile(r"https?://((?:localhost|[0-9.]+|\[[0-9a-f:]+\]):[0-9]+)")
_UNLOGGED = logging.Logger("websockets", logging.CRITICAL)


class HandshakeFailed(ConnectionError):
    pass


class WebSocketLink(Layer):
    """A receiver to the link below it, and a link to `receiver`, which hears nothing unless the handshake works."""

    traits = MESSAGES

    def __init__(
        self,
        wire: Wire[Any, Any],
        receiver: Receiver,
        handshaken: Callable[[Exception | None], object],
        url: Url | None = None,
        origins: Collection[str] = (),
    ) -> None:
        """With `url`, this is the client's side. The protocol's name is offered, and taken, as a subprotocol."""
        self._receiver, self._handshaken, self._origins, self._is_client = receiver, handshaken, origins, bool(url)
        theirs = wire.from_server if url else wire.from_client
        limit = max(SMALLEST_LIMIT, *(framing.max_size + FRAME_OVERHEAD for framing in theirs.phases.carried))
        name: Any = re.sub(r"[^\w.-]", "_", wire.protocol.name, flags=re.ASCII)
        self._protocol: Any
        if url:
            self._protocol = ClientProtocol(parse_uri(str(url)), subprotocols=[name], max_size=limit, logger=_UNLOGGED)
        else:
            choose: Any = lambda _, offered: name if name in offered else None  # noqa: E731
            self._protocol = ServerProtocol(select_subprotocol=choose, max_size=limit, logger=_UNLOGGED)
        self._pieces, self._arrived = bytearray(), deque[Frame]()
        self._last_words: list[bytes] = []
        """The answer to the peer's closing, which waits until we have nothing more to send."""
        self._is_shaking = self._writes = self._reads = True
        self._is_up = self._speaks_text = False
        self._error: Exception | None = None

    # What the link below reports

    def opened(self, link: Link) -> None:
        self._below, self.address = link, link.address
        if self._is_client:
            self._protocol.send_request(self._protocol.connect())
            self._flush()

    def received(self, data: bytes) -> None:
        protocol = self._protocol
        if not self._reads:
            return
        protocol.receive_data(data)
        events = protocol.events_received()
        if self._is_shaking and (events or protocol.handshake_exc or protocol.parser_exc):
            self._shake(events.pop(0) if events else None)
        if self._is_up:
            self._take(events)

    def input_ended(self, cleanly: bool) -> None:
        if self._reads:
            self._break(ConnectionResetError("the WebSocket ended with no closing message"))

    def congested(self, is_congested: bool) -> None:
        if self._is_up:
            self._receiver.congested(is_congested)

    def closed(self, error: Exception | None) -> None:
        self._writes = False
        if self._is_up:
            self._receiver.closed(self._error or error)
        elif self._is_shaking:
            self._is_shaking = False
            self._handshaken(error or ConnectionResetError("the peer closed during the WebSocket handshake"))

    # The link

    def write(self, data: bytes) -> None:
        self.write_each([data])

    def write_each(self, frames: Iterable[bytes]) -> None:
        if self._writes:  # not through the protocol, which would refuse once the peer has finished sending
            messages = [Frame(TEXT if self._speaks_text and _is_utf8(data) else BINARY, data) for data in frames]
            self._below.write(b"".join([message.serialize(mask=self._is_client) for message in messages]))

    def has_input(self) -> bool:
        return any(frame.opcode in (TEXT, BINARY) for frame in self._arrived)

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

    def reset(self) -> None:
        self._writes = False
        self._below.reset()

    def _shake(self, event: Any) -> None:
        protocol, problem = self._protocol, None
        if isinstance(event, Request):
            if (origin := self._foreign_origin(event)) is not None:
                problem = f"the origin {origin!r} is not allowed"
            response = (
                protocol.reject(HTTPStatus.FORBIDDEN, "Origin not allowed\n") if problem else protocol.accept(event)
            )
            protocol.send_response(response)
        self._flush()
        self._is_shaking = False
        if problem or protocol.handshake_exc or event is None:
            self._reads = self._writes = False
            self._below.close()
            reason = problem or protocol.handshake_exc or protocol.parser_exc
            self._handshaken(HandshakeFailed(f"the WebSocket handshake failed: {brief(str(reason))}"))
            return
        self._is_up = True
        self._handshaken(None)
        self._receiver.opened(self)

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
                if data:
                    self._receiver.received(data)
        closing = protocol.close_rcvd
        if protocol.parser_exc or (closing and closing.code not in _GOOD_ENDINGS):
            self._flush()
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


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data
