"""What stands between a stream and its receiver: TLS, WebSocket, both or neither."""

import ssl
from collections.abc import Callable, Collection
from typing import Any

from ..lazy import import_extra
from ..protocol.wire import Wire
from ..session.link import Receiver
from .address import Url
from .tls import TlsLink

REDIAL_TIMEOUT, PAUSE_TO_REDIAL = 3.0, 0.25  # seconds, for a client whose seat is cut


def is_permanent_failure(error: Exception) -> bool:
    """Whether another try at a seat would end alike."""
    return isinstance(error, ssl.SSLCertVerificationError) or getattr(error, "status", 0) in (400, 403, 410)


def websocket_link() -> Any:
    return import_extra(f"{__package__}.websocket", "WebSocket", "websocket").WebSocketLink


def stacked(
    receiver: Receiver,
    on_handshake: Callable[[Exception | None], object],
    url: Url,
    tls: ssl.SSLContext | None,
    wire: Wire[Any, Any],
    is_client: bool,
    origins: Collection[str] = (),
    registry: Any = None,
    claim: Any = None,
) -> Receiver:
    """The stream's receiver. Unless that is `receiver` itself, `on_handshake` is told once how it went.

    On a WebSocket, a server's `registry` gives rooms and seats, and a client's `claim` asks for a seat.
    """
    is_websocket = url.scheme in ("ws", "wss")

    def secured(error: Exception | None) -> None:
        if error or not is_websocket:
            on_handshake(error)

    if is_websocket:
        receiver = websocket_link()(wire, receiver, on_handshake, url if is_client else None, origins, registry, claim)
    return TlsLink(tls, receiver, secured, (url.host or "localhost") if is_client else None) if tls else receiver
