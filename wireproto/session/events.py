"""An event is one run of handlers' code. At its end, each connection that it touched makes one write."""

from collections.abc import Callable
from threading import get_ident
from typing import Any, Protocol

from .link import Clock


class Flushable(Protocol):
    def flush(self) -> None: ...


class Events:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.thread = get_ident()
        self.source: Any = None
        """The output of the connection whose event this is."""
        self.touched: list[Flushable] = []
        self.is_open = False
        """Whether `end` is sure to be called."""
        self.has_stopped = False
        self.sent = 0
        """How many messages all the writes have held."""

    def begin(self, source: Any = None) -> None:
        self.source, self.is_open = source, True

    def touch(self, output: Flushable) -> None:
        """Have `output` flushed at the end of this event; or soon, if code of the user's own is running."""
        self.touched.append(output)
        if not self.is_open:
            self.is_open = True
            self.clock.call_soon(self.end)

    def end(self) -> None:
        self.is_open = True
        for output in self.touched:  # which grows, as players who leave make others speak
            output.flush()
        self.touched.clear()
        self.source, self.is_open = None, False

    def on_own_thread(self, function: Callable[..., object], *arguments: Any) -> None:
        if get_ident() == self.thread:
            function(*arguments)
        elif not self.has_stopped:
            self.clock.call_soon_threadsafe(function, *arguments)
