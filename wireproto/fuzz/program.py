"""`Program`: a shell command whose output and exit status are watched."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from .crashes import Report, first_report, tail

REPORT_WAIT = 5.0  # seconds for a crash report to be finished: a sanitizer is slow to name its frames
QUIET = 0.01  # seconds with no output, after which a whole report is taken to have ended
TAIL_BYTES = 16 << 10


class Program:
    def __init__(self, command: str) -> None:
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        with (path := Path(self._folder.name, "output")).open("ab") as output:
            self._process = subprocess.Popen(
                command,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # so that all it starts can be stopped, and Ctrl-C reaches only us
            )
        self._output = path.open("rb", buffering=0)
        self._unscanned = self._tail = b""

    def status(self, seconds: float = 0) -> int | None:
        """Its exit status, if it ends within `seconds`."""
        deadline = time.monotonic() + seconds
        while self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.001)
        return self._process.returncode

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            root = psutil.Process(self._process.pid)
            return [root, *root.children(recursive=True)]
        return []

    def report(self) -> Report | None:
        """A crash report in what it has printed since the last call, once that is whole."""
        if not self._read():
            return None
        report, deadline = self._scan(), time.monotonic() + REPORT_WAIT
        while report and time.monotonic() < deadline:
            time.sleep(QUIET)
            if not self._read() and (report.is_whole or self.status() is not None):
                break
            report = self._scan()
            deadline = min(deadline, time.monotonic() + 10 * QUIET) if report and report.is_whole else deadline
        self._unscanned = self._unscanned.rpartition(b"\n")[2][-TAIL_BYTES:]
        return report

    def last_output(self) -> str:
        self._read()
        return tail(self._tail.decode(errors="replace"))

    def whole_output(self) -> bytes:
        self._output.seek(0)
        return self._output.readall()

    def stop(self) -> None:
        others = self.processes()
        with suppress(ProcessLookupError, PermissionError):  # macOS raises EPERM if only zombies are left
            if sys.platform != "win32":
                os.killpg(self._process.pid, signal.SIGKILL)
        for process in others:  # some leave the group
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()
        self._output.close()
        self._folder.cleanup()

    def _read(self) -> bool:
        if data := self._output.readall():
            self._unscanned += data
            self._tail = (self._tail + data)[-TAIL_BYTES:]
        return bool(data)

    def _scan(self) -> Report | None:
        return first_report(self._unscanned.decode(errors="replace"))
