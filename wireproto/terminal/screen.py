"""The game in colour, redrawn in place above the line being typed."""

import asyncio
from collections import deque
from typing import Any

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.console import Console
from rich.text import Text

from .layout import RECENT, Scene, lay_out
from .view import View


class LiveScreen:
    def __init__(self) -> None:
        self._console = Console()
        self._notes: deque[Text] = deque(maxlen=RECENT)
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._held: Scene | None = None
        keys = KeyBindings()
        keys.add("enter")(self._submit)
        self._session: PromptSession[str] = PromptSession(
            self._frame, key_bindings=keys, erase_when_done=True, refresh_interval=0.5, reserve_space_for_menu=0
        )

    async def ask(self, question: str) -> str | None:
        try:
            return await PromptSession[str]().prompt_async(question + " ")
        except (EOFError, KeyboardInterrupt):
            return None

    async def open(self, view: View[Any]) -> None:
        self._view, self._lines, started = view, asyncio.Queue(), asyncio.Event()
        self._notes.clear()
        self._editing = asyncio.create_task(self._edit(started))
        await started.wait()

    async def close(self) -> None:
        self._editing.cancel()
        await asyncio.wait([self._editing])
        self._held = None
        self._console.print(self._drawn(), soft_wrap=True)

    def refresh(self) -> None:
        self._session.app.invalidate()

    def hold(self, is_held: bool) -> None:
        self._held = self._scene() if is_held else None
        self._session.default_buffer.reset()
        self.refresh()

    async def read_line(self) -> str | None:
        return await self._lines.get()

    def _scene(self) -> Scene:
        view = self._view
        self._notes += view.notes
        view.notes.clear()
        status = Text("\n").join(filter(None, [view.status(), Text(str(view.turn_clock), "dim")]))
        title, help = Text(view.title, "bold underline"), Text("" if view.over else view.help, "dim")
        return Scene(title, [view.picture(), view.small_picture()], status, list(self._notes), help)

    def _drawn(self) -> Text:
        """It leaves a row for the prompt, and the last column, where a terminal would wrap."""
        scene, size = self._scene(), self._session.app.output.get_size()
        scene = self._held._replace(notes=scene.notes) if self._held else scene
        return lay_out(scene, self._console, max(size.columns - 1, 1), max(size.rows - 1, 1))

    def _frame(self) -> ANSI:
        with self._console.capture() as capture:
            self._console.print(self._drawn(), soft_wrap=True)
        return ANSI(capture.get() + self._view.prompt)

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
