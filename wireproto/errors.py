"""Every exception that wireproto raises, split by whose fault it is."""

from typing import Any


def printable(text: str, keep: str = "") -> str:
    """Escape whatever could steer a terminal or forge a log line, except the characters in `keep`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def brief(text: str, limit: int = 200) -> str:
    """One printable line of bounded length, for text that a peer may have chosen."""
    return printable(text if len(text) <= limit else text[:limit] + "...")


class WireError(Exception):
    """The base of all wireproto's errors."""


class DeclarationError(WireError):
    """A message, protocol or handler is declared wrongly."""


class MissingExtra(WireError, ImportError):
    """A feature needs a library that is not installed."""


class DecodeError(WireError):
    """The peer's bytes do not fit the schema."""

    def __init__(
        self,
        reason: str,
        data: bytes = b"",
        offset: int = 0,
        path: str = "",
        message_type: type[Any] | None = None,
        fatal: bool = False,
    ) -> None:
        super().__init__(reason)
        self.reason = brief(reason)
        """One printable line."""
        self.data = data
        """The frame, line or buffer that was being decoded."""
        self.offset = offset
        """Where in `data` the fault lies."""
        self.path = path
        """The field at fault, as `items[9].name`; empty if no one field is."""
        self.message_type = message_type
        """The class of the message, if that is known."""
        self.fatal = fatal
        """Whether the rest of the stream is unreadable too."""
        self.is_noise = False
        """Whether no sound frame was found here, so that the peer may have sent nothing at all."""
        self.is_oversized = False
        """Whether all that is known to be wrong is that it passes `max_size`."""
        self.position = 0
        """Where `data` begins in the stream."""
        self.fields: dict[str, Any] = {}
        """If only the payload is at fault: the frame's fields, and the message's as far as they could be read."""

    def __str__(self) -> str:
        return f"{_locate(self.message_type, self.path)}{self.reason} (at byte {self.offset})"


class EncodeError(WireError):
    """A value of ours cannot be put on the wire."""

    def __init__(
        self, reason: str, value: object = None, path: str = "", message_type: type[Any] | None = None
    ) -> None:
        super().__init__(reason)
        self.reason = brief(reason)
        """One printable line."""
        self.value = value
        """The value of the field at fault, or the whole value if no one field is."""
        self.path = path
        """The field at fault, as `items[9].name`."""
        self.message_type = message_type
        """The class of the message, if it is one."""

    def __str__(self) -> str:
        return _locate(self.message_type, self.path) + self.reason


class StateError(WireError):
    """We tried to send a message that the state table does not allow now."""


class UnexpectedMessage(WireError):
    """The peer sent a message that the state table does not allow now."""

    def __init__(self, message: object, state: str) -> None:
        super().__init__(f"the server sent {type(message).__name__} in state {state}")
        self.message = message
        """What the peer sent."""


class ConnectionClosed(WireError, ConnectionError):
    """The connection has ended, and everything that arrived before that has been received."""


class ConnectionLost(WireError, ConnectionResetError):
    """The connection broke, as by a reset, so something that was on its way may be missing."""


class Refused(WireError):
    """The server's reply was not the one that the caller expected."""

    def __init__(self, reply: Any) -> None:
        super().__init__(reply)
        self.reply = reply
        """What the server sent."""

    def __str__(self) -> str:
        return f"the server answered {brief(repr(self.reply))}"


class TooManyUnread(WireError):
    """A client cannot go on until some of the messages that have arrived are received."""


def _locate(message_type: type[Any] | None, path: str) -> str:
    name = message_type.__name__ if message_type else ""
    place = f"{name}.{path}" if name and path else name or path
    return f"{brief(place, 100)}: " if place else ""
