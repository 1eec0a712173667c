"""Accept connections, so that when descriptors run out they wait, and are not lost.

uvloop's own server is much the cheapest way to accept, but with no descriptor left it closes all who are
waiting, unseen. So it serves only while descriptors are plentiful.
"""

import asyncio
import errno
import socket
from collections.abc import Callable
from functools import partial
from math import inf

from ..session.link import Receiver
from ..session.log import log
from .sockets import BACKLOG, free_descriptors
from .tcp import TransportLink

BATCH = 32  # accepted at once, before those already connected get a turn
PAUSE = 0.05
PLENTY = 512
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Acceptor:
    def __init__(
        self, listener: socket.socket, new_receiver: Callable[[], Receiver], has_room: Callable[[], bool] | None = None
    ) -> None:
        """While `has_room` says no, new connections wait in the system's queue."""
        self._listener, self._new_receiver, self._has_room = listener, new_receiver, has_room
        self._loop = asyncio.get_running_loop()
        self._fast: asyncio.AbstractServer | None = None
        self._opening: set[asyncio.Task[object]] = set()
        self._logged_at = -inf
        self._task = self._loop.create_task(self._accept_forever())

    async def close(self) -> None:
        """Stop, and let those that were accepted open."""
        self._task.cancel()
        await asyncio.wait([self._task, *self._opening])
        self._leave_fast_path()
        self._listener.close()
        await asyncio.sleep(0)

    async def _accept_forever(self) -> None:
        is_tcp = self._listener.family in (socket.AF_INET, socket.AF_INET6)
        if is_tcp and not (self._has_room or isinstance(self._loop, asyncio.BaseEventLoop)) and self._has_plenty():
            self._fast = await self._loop.create_server(self._fast_link, sock=self._listener.dup(), backlog=BACKLOG)
        while True:
            try:
                await self._accept_some()
            except OSError as error:
                if error.errno in _EXHAUSTED:
                    self._complain(error)
                await asyncio.sleep(PAUSE if self._fast or error.errno in _EXHAUSTED else 0)

    async def _accept_some(self) -> None:
        """Beside uvloop's server too, which takes only one for each turn of a busy loop."""
        if self._fast and not self._has_plenty():
            self._leave_fast_path()
        for count in range(BATCH):
            if self._has_room and not self._has_room():
                await asyncio.sleep(PAUSE)
                return
            connection, _ = (
                self._listener.accept() if self._fast or count else await self._loop.sock_accept(self._listener)
            )
            opening = self._loop.connect_accepted_socket(partial(TransportLink, self._new_receiver()), connection)
            self._opening.add(task := self._loop.create_task(opening))
            task.add_done_callback(self._opening.discard)
        await asyncio.sleep(0)

    def _fast_link(self) -> TransportLink:
        if not self._has_plenty():
            self._loop.call_soon(self._leave_fast_path)
        return TransportLink(self._new_receiver())

    def _has_plenty(self) -> bool:
        return free_descriptors(self._listener) > PLENTY

    def _leave_fast_path(self) -> None:
        if self._fast:
            self._fast.close()
            self._fast = None

    def _complain(self, error: OSError) -> None:
        if self._loop.time() > self._logged_at + 60:
            log.error("cannot accept connections (%s); they wait until others end", error.strerror)
        self._logged_at = self._loop.time()
