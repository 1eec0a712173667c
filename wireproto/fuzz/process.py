"""A server that a shell command starts."""

import ssl
import time
from collections.abc import Collection
from typing import Any

from .crashes import ending
from .program import Program
from .targets import CannotFuzz, RemoteTarget, Target, TargetConnection
from .violations import NO_EXCEPTION, Kind, Violation, died
from .words import words_of_processes

START_TIMEOUT = 30.0
SERIAL_START = 1.0  # nothing shows when the other end of a serial line is ready
EXIT_WAIT = 1.0  # seconds to wait for the exit of a server that refuses connections
EXIT_WAIT_AFTER_REPORT = 0.1  # seconds to wait for the exit of one that has printed a crash report


class ProcessTarget(Target):
    can_restart = True

    def __init__(self, server: RemoteTarget, command: str) -> None:
        self._server, self.url, self.command = server, server.url, command
        self.traits, self.takes_many = server.traits, server.takes_many
        self.program: Program | None = None
        self.may_exit = False
        """Whether it serves one conversation, and then ends in good order."""
        self._failure: Violation | None = None
        self._survived: set[str] = set()

    def start(self) -> None:
        was_ours = self.program is not None
        self.stop()
        deadline, place = self.now() + (2 if was_ours else 0), self.url.name
        while not self.traits.is_permanent and self._is_listening():  # the shell's children die a moment after it
            self._server.stop()
            if self.now() > deadline:
                raise CannotFuzz(f"something already listens on {place}: stop it, or leave out --run")
            time.sleep(0.002)
        self.program, deadline = Program(self.command), self.now() + START_TIMEOUT
        while not self._is_listening():
            if (status := self.program.status()) is not None or self.now() > deadline:
                why = "it timed out" if status is None else ending(status)
                last_line = self.program.last_output().rpartition("\n")[2]
                raise CannotFuzz(f"the command did not listen on {place}: {why}. {last_line}")
            time.sleep(0.002)
        if self.traits.is_permanent:
            time.sleep(SERIAL_START)

    def stop(self) -> None:
        self._server.stop()
        if self.program:
            self.program.stop()
        self.program = self._failure = None

    def connect(self, timeout: float) -> TargetConnection:
        return self._server.connect(timeout)

    def poll(self, links: Collection[Any], timeout: float) -> None:
        self._server.poll(links, timeout)

    def failure(self, is_expected: bool = False) -> Violation | None:
        if self._failure or (program := self.program) is None:
            return self._failure
        status, report = program.status(EXIT_WAIT if is_expected else 0), program.report()
        status = program.status(EXIT_WAIT_AFTER_REPORT) if report and report.site not in self._survived else status
        if report and status is None:
            self._failure = Violation(Kind.CRASHED, NO_EXCEPTION, report.summary, report.site, report.text)
        elif report and status is not None:
            self._failure = died(f"{ending(status)}, after {report.summary}", report.site, report.text)
        elif status is not None and (status or not self.may_exit):
            self._failure = died(ending(status), output=program.last_output())
            self._failure.ending = ending(status)
        return self._failure

    def dismiss_crash(self) -> None:
        if self._failure and self._failure.kind is Kind.CRASHED:
            self._survived.add(self._failure.site)
            self._failure = None

    def words(self) -> list[bytes | int]:
        return words_of_processes(self.program.processes()) if self.program else []

    def _is_listening(self) -> bool:
        try:
            self._server.start()
        except ssl.SSLCertVerificationError:
            raise
        except OSError:
            return False
        return True


def target_at(server: RemoteTarget, command: str | None) -> Target:
    return ProcessTarget(server, command) if command else server
