"""`View`: what one game shows, and what typed lines mean in it."""

from collections.abc import Sequence
from random import Random
from typing import Any

from rich.text import Text

from ..errors import DecodeError, printable
from ..net.client import Client
from ..protocol.declaration import Companion, Declared
from ..schema.message import Message, Unknown

QUIT_WORDS = ("sair", "quit", "exit")
HELP_WORDS = ("?", "/help")


class Hint(Exception):
    """Raise it from `View.read`, with advice on a line that makes no sense."""


def styled(text: str, style: str = "") -> Text:
    """`text` for display, with any control character in it made visible."""
    return Text(printable(text, keep="\n"), style)


class View(Companion[Declared]):
    """Subclass it as `View[YourProtocol]`. Keywords of `__init__` become options of `wireproto play`."""

    title = ""
    help = ""
    """How to play, in a line."""
    opponents = 0
    """How many bots a private game needs."""
    name_question: str | None = None
    """Asked before connecting, if the game needs a name and none was given."""

    name = ""
    prompt = "> "
    my_turn = False
    """Whether a typed line is wanted now. Piped lines wait for it."""
    over = False
    failure: str | None = None
    """Why the server sent us away, if it did."""
    complaint: str | None = None
    """The server's last word, if that was a refusal: it explains a close that follows."""
    notes: list[Text]

    def opening(self) -> Sequence[Message]:
        """What to send on connecting."""
        return ()

    def received(self, message: Any) -> None:
        """Take in a message from the server."""

    def sent(self, message: Any) -> None:
        """Take in a message of ours, whether a person or the bot chose it."""

    def read(self, line: str) -> Message | None:
        """The message that a typed line means; or None, after changing `prompt` to ask for more."""
        raise NotImplementedError

    def picture(self) -> Text:
        return Text()

    def status(self) -> Text:
        """Whose turn it is, the score, or the result."""
        return Text()

    def bot(self, client: Client[Any, Any], random: Random) -> None:
        """Play one game, with no person."""
        raise NotImplementedError

    def say(self, text: str, style: str = "") -> None:
        """Add a line to the story of the game."""
        self.notes.append(styled(text, style))


def take_in(view: View[Any], item: Message | DecodeError) -> None:
    if isinstance(item, Unknown):
        if item.tag is None:
            view.say(item.payload.decode(errors="replace").rstrip("\r\n"))
    elif isinstance(item, DecodeError):
        view.say(item.data.decode(errors="replace").strip("\r\n"))
        if item.fatal:
            view.over, view.failure = (
                True,
                f"the server does not speak {view.protocol.name} on this wire: {item.reason}",
            )
    else:
        view.received(item)


def interpret(view: View[Any], line: str) -> Message | None:
    """The message for a typed line, if it makes one. Otherwise the view has been told what to say."""
    try:
        if line.lower() in HELP_WORDS:
            raise Hint(f"{view.help} Type quit to leave.")
        return view.read(line) if line else None
    except Hint as hint:
        view.say(str(hint), "yellow")
        return None
