"""Declare a TCP protocol once, in construct; get typed messages, a fast codec, a server and clients."""

from typing import TYPE_CHECKING

from .codec.codec import Codec
from .codec.decoder import Decoder
from .codec.wire import Channel, Wire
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
from .lazy import late_imports
from .schema.constructs import BoundedVarInt, Members, Nested
from .schema.exchanges import Parts
from .schema.framing import FRAME, Duplex, Frames, Lines, Prose
from .schema.layout import HEADER
from .schema.message import Message, Record, Unknown
from .schema.protocol import Protocol
from .schema.states import ANY, CLOSED, SAME
from .schema.template import Form
from .schema.text import Characters, Choice, Grid, Letter, Number, Run, Text, TextField, Word
from .schema.values import to_plain

if TYPE_CHECKING:
    from .net.async_client import AsyncClient
    from .net.client import Client
    from .net.server import Server
    from .session.faults import Fault, Reason
    from .session.handler import Handler, concurrent
    from .session.limits import Limits
    from .session.lobby import Lobby, Table
else:
    # So that a codec alone loads neither asyncio nor sockets.
    __getattr__ = late_imports(
        __name__,
        {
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
    "ANY", "CLOSED", "FRAME", "HEADER", "SAME", "AsyncClient", "BoundedVarInt", "Channel", "Characters", "Choice",
    "Client", "Codec", "ConnectionClosed", "ConnectionLost", "DeclarationError", "DecodeError", "Decoder", "Duplex",
    "EncodeError", "Fault", "Form", "Frames", "Grid", "Handler", "Letter", "Limits", "Lines", "Lobby", "Members",
    "Message", "Nested", "Number", "Parts", "Prose", "Protocol", "Reason", "Record", "Refused", "Run", "Server",
    "StateError", "Table", "Text", "TextField", "TooManyUnread", "UnexpectedMessage", "Unknown", "Wire", "WireError",
    "Word", "concurrent", "printable", "to_plain",
]  # fmt: skip
