"""The game in colour, redrawn in place above the line being typed."""

import asyncio
from collections import deque
from typing import Any

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from .view import View

RECENT = 8  # notes in view


def compose(view: View[Any], notes: list[Text]) -> RenderableType:
    table = Table.grid(padding=(0, 4))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    table.add_row(view.picture(), Group(view.status(), Text(), *notes))
    return Group(Text(view.title, "bold underline"), Text(), table, Text("" if view.over else view.help, "dim"))


class LiveScreen:
    def __init__(self, view: View[Any]) -> None:
        self.view = view
        self._console = Console()
        self._notes: deque[Text] = deque(maxlen=RECENT)
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._frame = ""
        keys = KeyBindings()
        keys.add("enter")(self._submit)
        self._session: PromptSession[str] = PromptSession(
            lambda: ANSI(self._frame + view.prompt), key_bindings=keys, erase_when_done=True
        )

    async def ask(self, question: str) -> str | None:
        try:
            return await PromptSession[str]().prompt_async(question + " ")
        except (EOFError, KeyboardInterrupt):
            return None

    async def __aenter__(self) -> None:
        self.refresh()
        started = asyncio.Event()
        self._editing = asyncio.create_task(self._edit(started))
        await started.wait()

    async def __aexit__(self, *exception: object) -> None:
        self._editing.cancel()
        await asyncio.wait([self._editing])
        self.refresh()
        self._console.print(compose(self.view, list(self._notes)))

    def refresh(self) -> None:
        self._notes += [line for note in self.view.notes for line in note.split()]
        self.view.notes.clear()
        with self._console.capture() as capture:
            self._console.print(compose(self.view, list(self._notes)))
        self._frame = capture.get()
        self._session.app.invalidate()

    async def read_line(self) -> str | None:
        return await self._lines.get()

    async def _edit(self, started: asyncio.Event) -> None:
        try:
            await self._session.prompt_async(pre_run=started.set)
        except (EOFError, KeyboardInterrupt):
            self._lines.put_nowait(None)
        finally:
            started.set()

    def _submit(self, event: KeyPressEvent) -> None:
        """Enter hands the line over and keeps the prompt up, so the terminal never echoes in between."""
        self._lines.put_nowait(event.current_buffer.text)
        event.current_buffer.reset(append_to_history=True)
