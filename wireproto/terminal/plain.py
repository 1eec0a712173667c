"""The game as plain lines, for pipes, logs and `NO_COLOR`."""

import asyncio
import sys
from functools import cached_property
from typing import Any

from .keyboard import StdinLines
from .view import QUIT_WORDS, View

LAST_REPLY = 1.0  # seconds to wait for the answer to the last piped line
LATE_ENDING = 0.7  # and then for an ending that comes in a write of its own


class Printer:
    """Prints what has changed in a view."""

    def __init__(self, view: View[Any]) -> None:
        self._view = view
        self._shown = {"picture": "", "status": "", "prompt": view.prompt}

    def print(self) -> None:
        view = self._view
        lines = [note.plain for note in view.notes]
        view.notes.clear()
        now = {"picture": view.picture().plain, "status": view.status().plain, "prompt": view.prompt}
        if now["picture"] != self._shown["picture"]:
            self._shown["status"] = ""
        if view.my_turn and view.turn_clock.allowed and now["status"] != self._shown["status"]:
            now["clock"] = str(view.turn_clock)
            self._shown["clock"] = ""
        lines += [text for part, text in now.items() if text != self._shown[part] and text not in ("", View.prompt)]
        self._shown = now
        if lines:
            print(*lines, sep="\n", flush=True)


class PlainScreen:
    def __init__(self) -> None:
        self._changed, self._is_held = asyncio.Event(), False

    async def ask(self, question: str) -> str | None:
        print(question, flush=True)
        return await anext(self._lines, None)

    async def open(self, view: View[Any]) -> None:
        self._view, self._printer = view, Printer(view)
        print(f"{view.title}. {view.help}", flush=True)

    async def close(self) -> None:
        self._printer.print()

    def refresh(self) -> None:
        if not self._is_held:
            self._printer.print()
        self._changed.set()

    def hold(self, is_held: bool) -> None:
        self._is_held = is_held
        self._printer.print()

    async def read_line(self) -> str | None:
        line = await anext(self._lines, None)
        if not sys.stdin.isatty():
            is_leaving = line is None or line.strip().lower() in QUIT_WORDS
            await self._my_turn(LAST_REPLY if is_leaving else None)
            await asyncio.sleep(LATE_ENDING if line is None else 0)
        return line

    async def _my_turn(self, timeout: float | None) -> None:
        while not self._view.my_turn:
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), timeout)
            except TimeoutError:
                return

    @cached_property
    def _lines(self) -> StdinLines:
        return StdinLines()
