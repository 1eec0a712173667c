"""The game as plain lines, for pipes, logs and `NO_COLOR`."""

import asyncio
import sys
from typing import Any

from .keyboard import stdin_lines
from .view import QUIT_WORDS, View

LAST_REPLY = 1.0  # seconds to wait for the answer to the last piped line
LATE_ENDING = 0.7  # and then for an ending that comes in a write of its own


class PlainScreen:
    def __init__(self, view: View[Any]) -> None:
        self.view = view
        self._shown = {"picture": "", "status": "", "prompt": view.prompt}
        self._changed = asyncio.Event()

    async def ask(self, question: str) -> str | None:
        print(question, flush=True)
        return await self._next_line()

    async def __aenter__(self) -> None:
        print(f"{self.view.title}. {self.view.help}", flush=True)

    async def __aexit__(self, *exception: object) -> None:
        self.refresh()

    def refresh(self) -> None:
        view = self.view
        lines = [note.plain for note in view.notes]
        view.notes.clear()
        now = {"picture": view.picture().plain, "status": view.status().plain, "prompt": view.prompt}
        if now["picture"] != self._shown["picture"]:
            self._shown["status"] = ""
        lines += [text for part, text in now.items() if text != self._shown[part] and text not in ("", View.prompt)]
        self._shown = now
        if lines:
            print(*lines, sep="\n", flush=True)
        self._changed.set()

    async def read_line(self) -> str | None:
        line = await self._next_line()
        if not sys.stdin.isatty():
            is_leaving = line is None or line.strip().lower() in QUIT_WORDS
            await self._my_turn(LAST_REPLY if is_leaving else None)
            await asyncio.sleep(LATE_ENDING if line is None else 0)
        return line

    async def _my_turn(self, patience: float | None) -> None:
        while not self.view.my_turn:
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), patience)
            except TimeoutError:
                return

    async def _next_line(self) -> str | None:
        if not hasattr(self, "_lines"):
            self._lines = stdin_lines()
        return await anext(self._lines, None)
