"""An event is one run of handlers' code. At its end, each connection that it touched makes one write."""

from collections.abc import Callable
from threading import get_ident
from typing import Any, Protocol

from .endpoint import Endpoint
from .link import Clock


class Touched(Protocol):
    """The output of a connection."""

    endpoint: Endpoint
    owner: Any
    is_touched: bool
    last_active: float

    def write(self) -> None: ...


class Events:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.thread = get_ident()
        self.source: Any = None
        """The output of the connection whose event this is."""
        self.touched: list[Touched] = []
        self.is_open = False
        """Whether `end` is sure to be called."""
        self._is_end_due = False
        self.has_stopped = False
        self.sent = 0
        """How many messages all the writes have held."""

    def begin(self, source: Any = None) -> None:
        self.source, self.is_open = source, True

    def end(self) -> None:
        self.is_open, now = True, self.clock.time()
        for output in self.touched:  # which grows, as players who leave make others speak
            output.is_touched, output.last_active, endpoint = False, now, output.endpoint
            if endpoint.queued:
                output.write()
            if endpoint.state.is_final:
                output.owner.end()
        self.touched.clear()
        self.source, self.is_open = None, False

    def end_with_others(self) -> None:
        """End this event with the others of this turn of the loop.

        A busy server that makes its writes in a row spends far less time refilling the processor's caches.
        """
        self.source = None
        if not self._is_end_due:
            self._is_end_due = True
            self.clock.call_soon(self._end_together)

    def _end_together(self) -> None:
        self._is_end_due = False
        self.end()

    def on_own_thread(self, function: Callable[..., object], *arguments: Any) -> None:
        if get_ident() == self.thread:
            function(*arguments)
        elif not self.has_stopped:
            self.clock.call_soon_threadsafe(function, *arguments)
