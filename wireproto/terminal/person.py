"""A person's games, one after another."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, Protocol, cast

from ..errors import DecodeError, EncodeError, StateError, UnexpectedMessage
from ..net.async_client import AsyncClient
from ..schema.message import Message
from .keyboard import is_attended, is_live_terminal
from .plain import PlainScreen
from .reminders import TICK, Reminders
from .view import PARTING_TIMEOUT, QUIT_WORDS, View, interpret, note_loss, note_sent, take_in

YES, NO = ("", "y", "yes", "s", "sim"), ("n", "no", "não", "nao", *QUIT_WORDS)


class Screen(Protocol):
    async def ask(self, question: str) -> str | None: ...
    async def open(self, view: View[Any]) -> None: ...
    async def close(self) -> None: ...
    def refresh(self) -> None: ...
    async def read_line(self) -> str | None: ...

    def hold(self, is_held: bool) -> None:
        """Keep showing the game as it stands now, or go on."""


async def play_by_hand(
    new_view: Callable[[str], View[Any]], name: str, connect: Callable[[], AsyncClient[Any, Any]], advice: str
) -> str | None:
    """Gives the failure that ended the last game, if any. `advice` is for a server that does not answer."""
    screen: Screen = PlainScreen()
    if is_live_terminal():
        from .screen import LiveScreen  # prompt_toolkit is slow to import

        screen = LiveScreen()
    view = new_view(name)
    while view.name_question and not view.name:
        if (answer := await screen.ask(view.name_question)) is None:
            return None
        view.name = name = answer.strip()
    while await _Game(view, connect(), screen, advice).play() and is_attended() and await _wants_another(screen):
        view = new_view(name)
    return view.failure


async def _wants_another(screen: Screen) -> bool:
    while (answer := await screen.ask("Play again? [Y/n]")) is not None:
        if (word := answer.strip().lower()) in (*YES, *NO):  # anything else may be a late move
            return word in YES
    return False


class _Game:
    def __init__(self, view: View[Any], client: AsyncClient[Any, Any], screen: Screen, advice: str) -> None:
        self._reminders = Reminders(view, advice)
        self._view, self._client, self._screen = view, client, screen
        self._hold: asyncio.TimerHandle | None = None
        self._has_quit = False

    async def play(self) -> bool:
        """Gives whether it came to an end after which another may be wanted."""
        view, client = self._view, self._client
        async with AsyncExitStack() as stack:
            await client
            stack.push_async_callback(self._leave)
            await self._screen.open(view)
            stack.push_async_callback(self._screen.close)
            view.await_server()
            with suppress(ConnectionError):  # the listener will say so
                await client.send(*view.opening())
            tasks = list(map(asyncio.create_task, (self._listen(), self._type(), self._remind())))
            try:
                for finished in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                    finished.result()
            finally:
                for task in tasks:
                    task.cancel()
                if self._hold:
                    self._hold_for(0)
                was_too_slow, view.my_turn = view.turn_clock.stopped_empty, False
                view.turn_clock.stop()
                if was_too_slow and view.failure:
                    view.say(view.failure, "yellow")
        return not self._has_quit and (was_too_slow or not view.failure)

    async def _leave(self) -> None:
        self._client.timeout = PARTING_TIMEOUT
        with suppress(OSError):  # a last move that went unanswered no longer matters
            await self._client.close()

    async def _listen(self) -> None:
        view = self._view
        while not view.over:
            try:
                message = await self._client.receive()
                view.turn_clock.delay = self._client._delay
                self._reminders.check(is_cut=self._client.is_resuming)
                take_in(view, message)
            except DecodeError as error:
                take_in(view, error)
            except UnexpectedMessage as error:
                take_in(view, cast(Message, error.message))
            except ConnectionError as error:
                note_loss(view, error)
                return
            if view._pause and is_attended():
                self._hold_for(view._pause)
            if view._pause or not self._client.unread:
                self._screen.refresh()
            view._pause = 0

    async def _type(self) -> None:
        view = self._view
        while (line := await self._screen.read_line()) is not None and line.strip().lower() not in QUIT_WORDS:
            if self._hold:
                if line.strip():
                    view.say(f"Too late: {line.strip()} was not sent.", "yellow")
                else:
                    self._hold_for(0)
            elif (message := interpret(view, line.strip())) is not None:
                await self._send(message)
            self._screen.refresh()
        view.over = self._has_quit = True
        view.say("You left the game.")

    async def _send(self, message: Message) -> None:
        try:
            note_sent(self._view, message)
            await self._client.send(message)
        except (EncodeError, StateError) as error:
            self._view.say(str(error), "yellow")
            self._view.my_turn, self._view._unanswered_since = True, None
        except ConnectionError:
            pass  # the listener will say so, after what arrived before it

    async def _remind(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            if self._reminders.check(self._client.is_resuming):
                self._screen.refresh()

    def _hold_for(self, seconds: float) -> None:
        if self._hold:
            self._hold.cancel()
        self._hold = asyncio.get_running_loop().call_later(seconds, self._hold_for, 0) if seconds else None
        self._screen.hold(bool(seconds))
