"""What stands between a stream and its receiver: TLS, WebSocket, both or neither."""

import ssl
from collections.abc import Callable, Collection
from typing import Any

from ..lazy import import_extra
from ..protocol.wire import Wire
from ..session.link import Receiver
from .address import Url
from .tls import TlsLink


def websocket_link() -> Any:
    return import_extra(f"{__package__}.websocket", "WebSocket", "websocket").WebSocketLink


def stacked(
    receiver: Receiver,
    handshaken: Callable[[Exception | None], object],
    url: Url,
    tls: ssl.SSLContext | None,
    wire: Wire[Any, Any],
    is_client: bool,
    origins: Collection[str] = (),
) -> Receiver:
    """The stream's receiver. Unless that is `receiver` itself, `handshaken` is told once how it went."""
    is_websocket = url.scheme in ("ws", "wss")

    def secured(error: Exception | None) -> None:
        if error or not is_websocket:
            handshaken(error)

    if is_websocket:
        receiver = websocket_link()(wire, receiver, handshaken, url if is_client else None, origins)
    return TlsLink(tls, receiver, secured, (url.host or "localhost") if is_client else None) if tls else receiver
