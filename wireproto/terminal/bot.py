"""A bot's game, shown as plain lines or not at all."""

from contextlib import suppress
from math import inf
from random import Random
from threading import Event, Thread
from time import monotonic
from typing import Any

from ..errors import DecodeError, UnexpectedMessage
from ..net.base_client import checked
from ..net.client import Client
from ..schema.message import Message
from .plain import Printer
from .reminders import TICK, Reminders
from .view import PARTING_TIMEOUT, View, note_loss, note_sent, take_in


class WatchedClient(Client[Any, Any]):
    """A bot's client, which shows the game as it goes and passes over what the bot could not read."""

    view: View[Any]
    printer: Printer | None
    reminders: Reminders
    heard: Event

    def send(self, *messages: Any) -> None:
        for message in messages:
            note_sent(self.view, message)
        with suppress(ConnectionError):  # the ending may be waiting to be read
            super().send(*messages)

    def request(self, message: Any, timeout: float | None = None, *, expect: Any = Message) -> Any:
        """The next message, so that the view sees all in their order."""
        self.send(message)
        return checked(self.receive(timeout), expect)

    def receive(self, timeout: float | None = None) -> Any:
        deadline = inf if timeout is None else monotonic() + timeout
        while (message := self._next_by(deadline)) is None:
            if self.reminders.check(self.is_resuming) and self.printer:
                self.printer.print()
        self.view.turn_clock.delay = self._delay
        take_in(self.view, message)
        self.heard.set()
        if self.printer and (self.view._pause or not self.unread):
            self.printer.print()
        self.view._pause = 0
        return message

    def _next_by(self, deadline: float) -> Any:
        try:
            return super().receive(max(0, min(TICK, deadline - monotonic())))
        except TimeoutError:
            if monotonic() >= deadline:
                raise
        except DecodeError as error:
            take_in(self.view, error)
        except UnexpectedMessage as error:
            return error.message
        except ConnectionError as error:
            note_loss(self.view, error)
            raise
        return None


def play_by_bot(
    view: View[Any], client: WatchedClient, random: Random, advice: str = "", heard: Event | None = None
) -> str | None:
    """Gives the failure that ended the game, if any. With `heard`, play unseen, and set it once the server answers."""
    client.view, client.heard, client.reminders = view, heard or Event(), Reminders(view, advice)
    client.printer = None if heard else Printer(view)
    view.await_server()
    try:
        view.bot(client, random)
    except ConnectionError:
        pass
    finally:
        if client.printer:
            client.printer.print()
        client.timeout = PARTING_TIMEOUT
        with suppress(OSError):
            client.close()
        client.heard.set()
    return view.failure


def seat_opponent(view: View[Any], client: WatchedClient, random: Random) -> None:
    """Start a bot in the background, and wait until it has its seat."""
    heard = Event()
    Thread(target=play_by_bot, args=(view, client, random, "", heard), daemon=True).start()
    heard.wait(timeout=2)
