"""Standard input: whether a person is at it, and its lines for asyncio."""

import asyncio
import os
import sys
from contextlib import suppress
from threading import Semaphore, Thread
from typing import Self


def is_attended() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def is_live_terminal() -> bool:
    return is_attended() and not (os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb")


class StdinLines:
    """A line is read only when one is wanted, and a cancelled wait loses none."""

    def __init__(self) -> None:
        self._lines, self._wanted, self._is_asked = asyncio.Queue[str](), Semaphore(0), False
        Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        if not self._is_asked:
            self._is_asked = True
            self._wanted.release()
        line, self._is_asked = await self._lines.get(), False
        if not line:
            raise StopAsyncIteration
        return line

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        # A stream of its own: a thread still blocked in sys.stdin would hold a lock that the interpreter needs to exit.
        stream = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        with suppress(RuntimeError):  # the loop has closed
            while self._wanted.acquire():
                loop.call_soon_threadsafe(self._lines.put_nowait, stream.readline())
