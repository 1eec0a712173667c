"""A protocol's own handlers as the target: in memory, on a fake clock, with their branches traced."""

import sys
import traceback
from collections.abc import Callable, Collection
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from ..protocol.wire import Wire
from ..session.handler import Handler
from ..session.log import log
from ..testing.memory import MemoryServer, traits_for
from .crashes import first_report
from .targets import Target, TargetConnection
from .violations import NO_EXCEPTION, Kind, Violation
from .words import words_of_file

DRAIN_SECONDS = 2.0  # seconds for which timers and tasks run on, before a case is taken to have passed
_LIBRARY, _PYTHON = Path(__file__).parents[1], Path(traceback.__file__).parent


class _Branches:
    """Records each jump from line to line in the user's own code."""

    def __init__(self, home: Path) -> None:
        self.seen: dict[tuple[CodeType, int, int], None] = {}
        self.files: dict[str, bool] = {}
        """For each file name, whether it is the user's code."""
        self._home = home

    def enter(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if (is_traced := self.files.get(code.co_filename)) is None:
            is_traced = self.files[code.co_filename] = self._is_users(Path(code.co_filename))
        if not is_traced:
            return None
        last, add = 0, self.seen.setdefault

        def step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            add((code, last, last := frame.f_lineno))
            return step

        return step

    def _is_users(self, path: Path) -> bool:
        if not path.is_file() or (path.is_relative_to(_LIBRARY) and "games" not in path.parts):
            return False
        is_installed = "site-packages" in path.parts or path.is_relative_to(_PYTHON)
        return not is_installed or (path.is_relative_to(self._home) and self._home.name != "site-packages")


class _InMemory(TargetConnection):
    def __init__(self, advance: Callable[[float], None]) -> None:
        super().__init__()
        self._advance = advance

    def send(self, data: bytes) -> None:
        super().send(data)
        self._advance(0)

    def half_close(self) -> None:
        super().half_close()
        self._advance(0)

    def reset(self) -> None:
        super().reset()
        self._advance(0)


class MemoryTarget(Target):
    can_restart = True

    def __init__(self, handler: type[Handler[Any]], text: bool, shared: Any = None) -> None:
        self._handler, self._wire, self._shared = handler, Wire(handler.protocol, text=text), shared
        self._running, self.traits = ExitStack(), traits_for(self._wire)
        self._file = Path(getattr(sys.modules.get(handler.__module__), "__file__", None) or "")
        self._branches, self._words_read = _Branches(self._file.parent), set[str]()
        self._failure: Violation | None = None
        self._branches_told = 0

    def start(self) -> None:
        self.stop()
        self._running.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True  # a crash becomes a finding, not a thousand log lines
        self._server = self._running.enter_context(MemoryServer(self._handler, shared=self._shared))
        self._server.service.on_crash = self._crashed
        self._failure, self.has_failed = None, False

    def stop(self) -> None:
        self._running.close()

    def connect(self, timeout: float) -> TargetConnection:
        self._server.open_pipe(self._wire, link := _InMemory(self._advance))
        return link

    def poll(self, links: Collection[TargetConnection], timeout: float) -> None:
        self._advance(max(timeout, 0) + 1e-9, lambda: any(link.unread for link in links))

    def now(self) -> float:
        return self._server.clock.now

    def failure(self, is_expected: bool = False) -> Violation | None:
        if not (self._failure or self._server.service.connections):
            self._advance(DRAIN_SECONDS)
        return self._failure

    def words(self) -> list[bytes | int]:
        """The words in the user's files that have first run since the last call."""
        files = {str(self._file), *(name for name, is_users in self._branches.files.items() if is_users)}
        fresh, self._words_read = sorted(files - self._words_read), files
        return [word for name in fresh if Path(name).is_file() for word in words_of_file(Path(name))]

    def new_code(self) -> list[Any] | None:
        if not (count := len(self._branches.seen) - self._branches_told):
            return None
        self._branches_told += count
        functions = dict.fromkeys(code for code, _, _ in islice(reversed(self._branches.seen), count))
        constants = [
            c for code in functions for each in code.co_consts for c in (each if type(each) is tuple else [each])
        ]
        return list(dict.fromkeys(constant for constant in constants if type(constant) in (int, str, bytes)))

    def _advance(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        other = sys.gettrace()
        sys.settrace(other or self._branches.enter)  # a debugger, or a coverage tool, comes first
        try:
            self._server.advance(seconds, until)
        finally:
            sys.settrace(other)

    def _crashed(self, error: BaseException) -> None:
        if self._failure is None:
            summary = "".join(traceback.format_exception_only(error)).strip()
            report = first_report(text := "".join(traceback.format_exception(error)))
            site, output = (report.site, report.text) if report else (type(error).__name__, text)
            self._failure, self.has_failed = Violation(Kind.CRASHED, NO_EXCEPTION, summary, site, output), True
