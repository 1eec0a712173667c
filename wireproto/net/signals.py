"""SIGTERM and Ctrl-C. The first asks a server to stop, and the second ends the process."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Timer
from typing import Self

from ..session.log import log

LAST_SECONDS = 2.0  # between a second signal and the end of the process, whatever is running


class StopSignals:
    """The handlers are Python's own and not the loop's, so they work while the loop is blocked or closing."""

    def __init__(self) -> None:
        self._count = 0
        self._callbacks: list[Callable[[], object]] = []

    def notify(
        self, loop: asyncio.AbstractEventLoop, first: Callable[[], object], second: Callable[[], object]
    ) -> None:
        self._loop, self._callbacks = loop, [first, second]
        if sys.platform != "win32":
            # A signal may land on another thread, and wakes asyncio's loop only if that has a handler for some signal.
            loop.add_signal_handler(signal.SIGURG, lambda: None)
        for callback in self._callbacks[: self._count]:
            callback()

    def __enter__(self) -> Self:
        self._earlier = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: object) -> None:
        self._count += 1
        for callback in self._callbacks[self._count - 1 : self._count]:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(callback)
        if self._count == 2:  # a thread cannot be cancelled, and Python would wait for it
            timer = Timer(LAST_SECONDS, _exit_now, [number])
            timer.daemon = True
            timer.start()


def _exit_now(number: int) -> None:
    log.error("exiting on a second signal, with work still running")
    logging.shutdown()
    os._exit(128 + number)
