"""Declare a wire protocol once, in construct; get typed messages, a fast codec, a server and clients."""

from typing import TYPE_CHECKING

from .codec.codec import Codec
from .errors import (
    ConnectionClosed,
    ConnectionLost,
    DeclarationError,
    DecodeError,
    EncodeError,
    Refused,
    StateError,
    TooManyUnread,
    UnexpectedMessage,
    WireError,
    printable,
)
from .framing.base import Duplex
from .framing.envelope import FRAME, MESSAGE
from .framing.frames import Frames
from .framing.lines import Lines
from .lazy import late_imports
from .protocol.declaration import Protocol
from .protocol.decoder import Decoder
from .protocol.exchanges import Parts
from .protocol.heartbeat import Heartbeat
from .protocol.states import CLOSED, SAME
from .protocol.wire import Channel, Wire
from .schema.constructs import BoundedVarInt, Digits, Line, Members, Nested, Tagged
from .schema.layout import HEADER
from .schema.message import ANY, Message, Record, Unknown
from .schema.template import Form
from .schema.text import Body, Characters, Choice, Grid, Letter, Number, Real, Run, Text, TextField, Word
from .schema.valid import Valid
from .schema.values import to_plain

if TYPE_CHECKING:
    from .framing.escaped import Escaped
    from .framing.mixed import Mixed
    from .framing.prose import Prose
    from .framing.stuffing import COBS, HDLC, SLIP, Escaping, Stuffing
    from .framing.whole import Datagrams, Delimited
    from .net.async_client import AsyncClient
    from .net.client import Client
    from .net.server import Server
    from .session.faults import Fault, Reason
    from .session.handler import Handler, concurrent
    from .session.limits import Limits
    from .session.lobby import Lobby, Table
else:
    # So that a codec alone loads no asyncio, no sockets and no framing that it does not use.
    __getattr__ = late_imports(
        __name__,
        {
            ".framing.escaped": ["Escaped"],
            ".framing.mixed": ["Mixed"],
            ".framing.prose": ["Prose"],
            ".framing.stuffing": ["COBS", "HDLC", "SLIP", "Escaping", "Stuffing"],
            ".framing.whole": ["Datagrams", "Delimited"],
            ".net.async_client": ["AsyncClient"],
            ".net.client": ["Client"],
            ".net.server": ["Server"],
            ".session.faults": ["Fault", "Reason"],
            ".session.handler": ["Handler", "concurrent"],
            ".session.limits": ["Limits"],
            ".session.lobby": ["Lobby", "Table"],
        },
    )

__all__ = [
    "ANY", "CLOSED", "COBS", "FRAME", "HDLC", "HEADER", "MESSAGE", "SAME", "SLIP", "AsyncClient", "Body",
    "BoundedVarInt", "Channel", "Characters", "Choice", "Client", "Codec", "ConnectionClosed", "ConnectionLost",
    "Datagrams", "DeclarationError", "DecodeError", "Decoder", "Delimited", "Digits", "Duplex", "EncodeError",
    "Escaped", "Escaping", "Fault", "Form", "Frames", "Grid", "Handler", "Heartbeat", "Letter", "Limits", "Line",
    "Lines", "Lobby", "Members", "Message", "Mixed", "Nested", "Number", "Parts", "Prose", "Protocol", "Real", "Reason",
    "Record", "Refused", "Run", "Server", "StateError", "Stuffing", "Table", "Tagged", "Text", "TextField",
    "TooManyUnread", "UnexpectedMessage", "Unknown", "Valid", "Wire", "WireError", "Word", "concurrent", "printable",
    "to_plain",
]  # fmt: skip
