"""`Heartbeat`: a message that is sent periodically, to show that its sender is alive."""

from ..errors import DeclarationError
from ..schema.message import Message


class Heartbeat:
    """A protocol's `heartbeat`: whichever side may send `message` does so by itself, `every` so many seconds.

    `every` may instead name the field in which either side announces the longest silence, in seconds. The client then
    beats twice as often as that, or never for 0. If `replies` lists the message, only the client sends it: it does
    not deliver the replies, and drops the connection when the server stays silent.

    Raises `DeclarationError` unless `message` is a message, not a class, and `every` is positive or a name.
    """

    def __init__(self, message: Message, every: float | str) -> None:
        if not isinstance(message, Message) or not (isinstance(every, str) or every > 0):
            raise DeclarationError("write Heartbeat(YourMessage(), every=SECONDS), or name a field for `every`")
        self.message = message
        self.field = every if isinstance(every, str) else None
        self.interval = 0 if isinstance(every, str) else every

    def __str__(self) -> str:
        when = f"within the seconds that `{self.field}` announces" if self.field else f"every {self.interval:g} s"
        return f"{type(self.message).__name__} is a heartbeat, sent {when}."
