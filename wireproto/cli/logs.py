"""Logging to stderr that never stalls the server, even when nothing reads it."""

import logging
import os
import sys
from collections import deque
from contextlib import suppress
from threading import Event, Thread

MAX_WAITING = 20_000  # lines
INTERVAL = 0.05  # a thread woken for every line would cost more than the line


class BackgroundLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[str] = deque()
        self._dropped = 0
        self._closing = Event()
        self._writer = Thread(target=self._write_forever, daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._lines) >= MAX_WAITING:
            self._dropped += 1
            return
        if self._dropped:
            self._lines.append(f"{self._dropped} log lines were dropped, since stderr was not being read\n")
            self._dropped = 0
        self._lines.append(self.format(record) + "\n")

    def close(self) -> None:
        """`logging` calls this at exit."""
        self._closing.set()
        self._writer.join(timeout=1)
        super().close()

    def _write_forever(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(INTERVAL)
            data = "".join([self._lines.popleft() for _ in range(len(self._lines))]).encode(errors="backslashreplace")
            with suppress(OSError):
                while data:  # not through sys.stderr: blocked there, we would hold a lock that exiting needs
                    data = data[os.write(sys.stderr.fileno(), data) :]
