"""Waiting for one socket, with no event loop. `selectors` would add a tenth to each request."""

import select
import sys
from typing import Any

if sys.platform == "win32":
    READABLE, WRITABLE = 1, 4

    class Poll:
        def register(self, connection: Any, events: int) -> None:
            self._wanted = [[connection] if events & kind else [] for kind in (READABLE, WRITABLE)]

        def poll(self, milliseconds: float) -> list[tuple[int, int]]:
            readable, writable, _ = select.select(self._wanted[0], self._wanted[1], [], milliseconds / 1000)
            return [(0, READABLE * len(readable) | WRITABLE * len(writable))] if readable or writable else []

else:
    READABLE, WRITABLE = select.POLLIN, select.POLLOUT
    Poll: Any = select.poll
