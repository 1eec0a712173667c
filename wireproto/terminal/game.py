"""Play one game: a person's, or a bot's."""

import asyncio
from contextlib import AsyncExitStack, suppress
from random import Random
from threading import Event, Thread
from typing import Any, Protocol

from ..errors import ConnectionLost, DecodeError, EncodeError, StateError, UnexpectedMessage
from ..net.async_client import AsyncClient
from ..net.base_client import checked
from ..net.client import Client
from ..schema.message import Message
from .keyboard import is_live_terminal
from .plain import PlainScreen
from .view import QUIT_WORDS, View, interpret, take_in

PARTING_TIMEOUT = 1.0


class Screen(Protocol):
    async def ask(self, question: str) -> str | None: ...
    async def __aenter__(self) -> None: ...
    async def __aexit__(self, *exception: object) -> None: ...
    def refresh(self) -> None: ...
    async def read_line(self) -> str | None: ...


def new_view(cls: type[View[Any]], name: str, options: dict[str, Any]) -> View[Any]:
    view = cls(**options)
    view.name, view.notes = name.strip(), []
    return view


async def play_by_hand(view: View[Any], client: AsyncClient[Any, Any]) -> None:
    screen: Screen = PlainScreen(view)
    if is_live_terminal():
        from .screen import LiveScreen  # prompt_toolkit is slow to import

        screen = LiveScreen(view)
    while view.name_question and not view.name:
        if (answer := await screen.ask(view.name_question)) is None:
            return
        view.name = answer.strip()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(_leave, await client)
        await stack.enter_async_context(screen)
        with suppress(ConnectionError):  # the listener will say so
            await client.send(*view.opening())
        tasks = [asyncio.create_task(job(view, client, screen)) for job in (_listen, _type)]
        try:
            for finished in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                finished.result()
        finally:
            for task in tasks:
                task.cancel()
            view.my_turn = False


async def _leave(client: AsyncClient[Any, Any]) -> None:
    client.timeout = PARTING_TIMEOUT
    with suppress(OSError):  # a last move that went unanswered no longer matters
        await client.close()


async def _listen(view: View[Any], client: AsyncClient[Any, Any], screen: Screen) -> None:
    while not view.over:
        try:
            take_in(view, await client.receive())
        except DecodeError as error:
            take_in(view, error)
        except UnexpectedMessage as error:
            view.received(error.message)
        except ConnectionError as error:
            _note_loss(view, error)
            return
        if not client.unread:
            screen.refresh()


async def _type(view: View[Any], client: AsyncClient[Any, Any], screen: Screen) -> None:
    while (line := await screen.read_line()) is not None and line.strip().lower() not in QUIT_WORDS:
        if (message := interpret(view, line.strip())) is not None:
            try:
                view.sent(message)
                await client.send(message)
            except (EncodeError, StateError) as error:
                view.say(str(error), "yellow")
                view.my_turn = True
            except ConnectionError:
                pass  # the listener will say so, after what arrived before it
        screen.refresh()
    view.over = True
    view.say("You left the game.")


def _note_loss(view: View[Any], error: ConnectionError) -> None:
    if not view.over:
        what = str(error) if isinstance(error, ConnectionLost) else "the server closed the connection"
        view.failure = what + (f": {view.complaint}" if view.complaint else "")


class WatchedClient(Client[Any, Any]):
    """A bot's client, which shows the game as it goes and passes over what the bot could not read."""

    view: View[Any]
    screen: PlainScreen | None = None
    heard: Event

    def send(self, *messages: Any) -> None:
        for message in messages:
            self.view.sent(message)
        with suppress(ConnectionError):  # the ending may be waiting to be read
            super().send(*messages)

    def request(self, message: Any, timeout: float | None = None, *, expect: Any = Message) -> Any:
        """The next message, so that the view sees all in their order."""
        self.send(message)
        return checked(self.receive(timeout), expect)

    def receive(self, timeout: float | None = None) -> Any:
        while True:
            try:
                message = super().receive(timeout)
            except DecodeError as error:
                take_in(self.view, error)
                continue
            except UnexpectedMessage as error:
                message = error.message
            except ConnectionError as error:
                _note_loss(self.view, error)
                raise
            take_in(self.view, message)
            self.heard.set()
            if self.screen and not self.unread:
                self.screen.refresh()
            return message


def play_by_bot(view: View[Any], client: WatchedClient, random: Random, heard: Event | None = None) -> None:
    """With `heard`, play unseen, and set it once the server has answered."""
    client.view, client.heard = view, heard or Event()
    client.screen = None if heard else PlainScreen(view)
    try:
        view.bot(client, random)
    except ConnectionError:
        pass
    finally:
        if client.screen:
            client.screen.refresh()
        client.timeout = PARTING_TIMEOUT
        with suppress(OSError):
            client.close()
        client.heard.set()


def seat_opponent(view: View[Any], client: WatchedClient, random: Random) -> None:
    """Start a bot in the background, and wait until it has its seat."""
    heard = Event()
    Thread(target=play_by_bot, args=(view, client, random, heard), daemon=True).start()
    heard.wait(timeout=2)
