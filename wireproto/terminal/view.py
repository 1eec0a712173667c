"""`View`: what one game shows, and what typed lines mean in it."""

from collections.abc import Sequence
from random import Random
from time import monotonic
from typing import Any

from rich.text import Text

from ..errors import ConnectionLost, DecodeError, printable
from ..net.client import Client
from ..protocol.declaration import Declared, ProtocolBound
from ..schema.message import Message, Unknown
from .turn_clock import TurnClock

QUIT_WORDS = ("sair", "quit", "exit")
HELP_WORDS = ("?", "help", "/help", "ajuda")
PARTING_TIMEOUT = 1.0


class Hint(Exception):
    """Raise it from `View.read`, with advice on a line that makes no sense."""


def styled(text: str, style: str = "") -> Text:
    """`text` for display, with any control character in it made visible."""
    return Text(printable(text.expandtabs(), keep="\n"), style)


class View(ProtocolBound[Declared]):
    """Subclass it as `View[YourProtocol]`. Keywords of `__init__` become options of `wireproto play`."""

    title = ""
    """The game's name, as it is shown."""
    help = ""
    """How to play, in a line."""
    opponents = 0
    """How many bots a private game needs."""
    name_question: str | None = None
    """Asked before connecting, if the game needs a name and none was given."""

    name = ""
    """The player's."""
    prompt = "> "
    """Shown before the line that is being typed."""
    my_turn = False
    """Whether a typed line is wanted now. Piped lines wait for it."""
    over = False
    """Set it to end the game."""
    failure: str | None = None
    """Why the server sent us away, if it did."""
    complaint: str | None = None
    """The server's last word, if that was a refusal: it explains a close that follows."""
    turn_clock: TurnClock
    """Call its `start()` when anyone's turn begins, and it is shown."""
    notes: list[Text]
    _unanswered_since: float | None = None
    _pause = 0.0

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
        """The board."""
        return Text()

    def small_picture(self) -> Text:
        """For a terminal that `picture` does not fit."""
        return self.picture()

    def status(self) -> Text:
        """Whose turn it is, the score, or the result."""
        return Text()

    def bot(self, client: Client[Any, Any], random: Random) -> None:
        """Play one game, with no person."""
        raise NotImplementedError

    def say(self, text: str, style: str = "") -> None:
        """Add a line to the story of the game."""
        self.notes.append(styled(text, style))

    def pause(self, seconds: float) -> None:
        """Let a person see the game as it stands, as when a round ends. Lines typed meanwhile are not sent."""
        self._pause = seconds

    def await_server(self) -> None:
        """Say that the server should speak next, as it should on connecting and after each request."""
        if self._unanswered_since is None:
            self._unanswered_since = monotonic()


def new_view(cls: type[View[Any]], options: dict[str, Any], name: str = "", turn_timeout: float = 0) -> View[Any]:
    view = cls(**options)
    view.name, view.notes, view.turn_clock = name.strip(), [], TurnClock(turn_timeout)
    return view


def note_sent(view: View[Any], message: Message) -> None:
    if (exchange := view.protocol.exchanges.get(type(message))) and exchange.listed:
        view.await_server()
    view.sent(message)


def note_loss(view: View[Any], error: ConnectionError) -> None:
    if not view.over:
        what = str(error) if isinstance(error, ConnectionLost) else "the server closed the connection"
        view.failure = what + (f": {view.complaint}" if view.complaint else "")


def take_in(view: View[Any], item: Message | DecodeError) -> None:
    if isinstance(item, Unknown):
        if item.tag is None:
            view.say(item.payload.decode(errors="replace").rstrip("\r\n"))
    elif isinstance(item, DecodeError):
        view.say(item.data.decode(errors="replace").strip("\r\n"))
        if item.fatal:
            view.over = True
            view.failure = f"the server does not speak {view.protocol.name} on this wire: {item.reason}"
    else:
        view._unanswered_since = None
        view.received(item)
        if view.over:
            view.turn_clock.stop()


def interpret(view: View[Any], line: str) -> Message | None:
    """The message for a typed line, if it makes one. Otherwise the view has been told what to say."""
    try:
        if line.lower() in HELP_WORDS:
            raise Hint(f"{view.help} Type quit to leave.")
        return view.read(line) if line else None
    except Hint as hint:
        view.say(str(hint), "yellow")
        return None
