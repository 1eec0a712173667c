"""Logging to stderr that never stalls the server, even when nothing reads it."""

import logging
import os
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from copy import copy
from functools import lru_cache
from threading import Event, Thread

from ..session.link import format_address
from ..session.log import log

MAX_WAITING = 20_000  # lines
INTERVAL = 0.05  # a thread woken for every line would cost more than the line


class BackgroundLog(logging.Handler):
    def __init__(self, level: str) -> None:
        super().__init__(level)
        self.setFormatter(logging.Formatter())
        self._entries: deque[tuple[float, int, tuple[str, int] | None, str]] = deque()
        self._dropped = 0
        self._closing = Event()
        self._writer = Thread(target=self._write_forever, daemon=True)
        self._writer.start()

    def event(self, level: int, address: tuple[str, int] | None, text: str) -> None:
        """Take a line without a `LogRecord`, which would cost more than the connection that it tells of."""
        if level >= self.level:
            if len(self._entries) < MAX_WAITING:
                self._entries.append((time.time(), level, address, text))
            else:
                self._dropped += 1

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == log.name and self.level > logging.DEBUG:  # the line has the gist of the traceback
            record = copy(record)
            record.exc_info = record.exc_text = None
        self.event(record.levelno, None, self.format(record))

    def close(self) -> None:
        """`logging` calls this at exit."""
        self._closing.set()
        self._writer.join(timeout=1)
        super().close()

    def _write_forever(self) -> None:
        if sys.platform != "win32":  # a signal that came here would not wake the main thread
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        is_last, reported = False, 0
        while not is_last:
            is_last = self._closing.wait(INTERVAL)
            lines = [
                f"{_stamp(int(at * 1000), level)}{format_address(address)} {text}\n"
                if address
                else f"{_stamp(int(at * 1000), level)}{text}\n"
                for at, level, address, text in [self._entries.popleft() for _ in range(len(self._entries))]
            ]
            if dropped := self._dropped - reported:
                lines.append(f"{dropped} log lines were dropped, since stderr was not being read\n")
                reported += dropped
            data = "".join(lines).encode(errors="backslashreplace")
            with suppress(OSError):
                while data:  # not through sys.stderr: blocked there, we would hold a lock that exiting needs
                    data = data[os.write(sys.stderr.fileno(), data) :]


@lru_cache(4)
def _stamp(milliseconds: int, level: int) -> str:
    return f"{_second(milliseconds // 1000)},{milliseconds % 1000:03} {logging.getLevelName(level)} "


@lru_cache(1)
def _second(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))
