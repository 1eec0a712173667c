"""Standard input: whether a person is at it, and its lines for asyncio."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from threading import Semaphore, Thread


def is_live_terminal() -> bool:
    is_dumb = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return sys.stdin.isatty() and sys.stdout.isatty() and not is_dumb


async def stdin_lines() -> AsyncIterator[str]:
    loop, lines, wanted = asyncio.get_running_loop(), asyncio.Queue[str](), Semaphore(0)
    # A stream of its own: a thread still blocked in sys.stdin would hold a lock that the interpreter needs to exit.
    stream = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            while wanted.acquire():
                loop.call_soon_threadsafe(lines.put_nowait, stream.readline())

    Thread(target=read, daemon=True).start()
    while True:
        wanted.release()
        if not (line := await lines.get()):
            return
        yield line
