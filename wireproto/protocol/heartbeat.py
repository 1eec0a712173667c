"""`Heartbeat`: a message that is sent again and again, to show that its sender is there."""

from ..errors import DeclarationError
from ..schema.message import Message


class Heartbeat:
    """Whichever side may send `message` does so by itself, `every` so many seconds.

    `every` may name the field in which either side announces the longest silence, in seconds. The client then
    beats twice as often as that, or never for 0. If `replies` lists the message, only the client sends it: it
    keeps the replies to itself, and gives the connection up when the server stays silent.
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
