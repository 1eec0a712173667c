"""Accept connections. Out of descriptors, asyncio's own server logs in a loop, and uvloop's drops clients unseen."""

import asyncio
import errno
import socket
from collections.abc import Callable, Coroutine
from functools import partial
from math import inf
from typing import Any

from ..session.link import Receiver, Timer
from ..session.log import log
from .tcp import TransportLink

BATCH = 32  # accepted at once, before those already connected get a turn
RETRY = 0.05
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class _Accepted(socket.socket):
    """Its family and type are plain numbers: the loop asks for them, and making enums of them is slow."""

    __slots__ = ()
    family, type = socket.SocketType.family, socket.SocketType.type  # type: ignore[assignment]


class Acceptor:
    def __init__(
        self,
        listener: socket.socket,
        receiver_for: Callable[[tuple[str, int]], Receiver],
        has_room: Callable[[], bool] = lambda: True,
    ) -> None:
        """While there is no room, new connections wait in the system's queue."""
        self._listener, self._receiver_for, self._has_room = listener, receiver_for, has_room
        self._kind = listener.family, listener.type, listener.proto
        self._loop = asyncio.get_running_loop()
        self._pending: Timer | None = None
        self._logged_at = -inf
        self._listen()

    def close(self) -> None:
        if self._pending:
            self._pending.cancel()
        elif self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _listen(self) -> None:
        try:
            self._loop.add_reader(self._listener.fileno(), self._accept_some)
            self._pending = None
        except NotImplementedError:  # on Windows
            self._pending = self._loop.create_task(self._accept_forever())

    def _accept_some(self) -> None:
        try:
            for _ in range(BATCH):
                if not self._has_room():
                    break
                descriptor, address = self._listener._accept()  # type: ignore[attr-defined]
                self._adopt(_Accepted(*self._kind, descriptor), address)
            else:
                return
        except OSError as error:
            if not self._is_exhausted(error):
                return
        self._loop.remove_reader(self._listener.fileno())
        self._pending = self._loop.call_later(RETRY, self._listen)

    async def _accept_forever(self) -> None:
        while True:
            try:
                if self._has_room():
                    self._adopt(*await self._loop.sock_accept(self._listener))
                    continue
            except OSError as error:
                self._is_exhausted(error)
            await asyncio.sleep(RETRY)

    def _is_exhausted(self, error: OSError) -> bool:
        if error.errno not in _EXHAUSTED:
            return False
        if self._loop.time() > self._logged_at + 60:
            log.error("cannot accept connections (%s); they wait until others end", error.strerror)
        self._logged_at = self._loop.time()
        return True

    def _adopt(self, connection: socket.socket, address: Any) -> None:
        factory = partial(TransportLink, self._receiver_for(address[:2]), connection)
        _run_without_task(self._loop.connect_accepted_socket(factory, connection))


def _run_without_task(steps: Coroutine[Any, Any, Any], awaited: object = None) -> None:
    """A task for each connection would cost more than all else that we do for it."""
    try:
        steps.send(None).add_done_callback(partial(_run_without_task, steps))
    except StopIteration:
        return
