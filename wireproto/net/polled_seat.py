"""A blocking client's seat, which is kept and taken again by whoever polls it."""

import os
import socket
import ssl
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from math import inf
from threading import Thread
from time import monotonic, sleep
from typing import Any

from ..protocol.wire import Wire
from ..session.link import Receiver
from .address import Url
from .dialing import connected, dial_polled
from .layers import PAUSE_TO_REDIAL, REDIAL_TIMEOUT, is_permanent_failure, stacked
from .polled import PolledLink
from .seat_handshake import SeatClaim

CONNECT_POLL = 0.02  # seconds between looks at a socket that is connecting


class _Timer:
    def __init__(self, at: float, callback: Callable[[], object]) -> None:
        self.at, self.callback = at, callback

    def cancel(self) -> None:
        self.at = inf


def _leave_at_exit(reference: "weakref.ref[PolledSeat]", process: int) -> None:
    """Or the server would keep the seat of a program that never called `close`."""
    if (polled := reference()) and process == os.getpid():
        polled._claim.seat.leave()


class PolledSeat:
    """A polled link that redials. With no event loop, it keeps the seat's timers too."""

    def __init__(
        self, url: Url, tls: ssl.SSLContext | None, wire: Wire[Any, Any], receiver: Receiver, timeout: float
    ) -> None:
        self._url, self._timer = url, _Timer(inf, lambda: None)
        self._soon: list[Callable[[], object]] = []
        self._claim = SeatClaim(receiver, self)  # type: ignore[arg-type]
        self._stack = partial(stacked, receiver, self._on_handshake, url, tls, wire, True, claim=self._claim)
        self._connecting: Future[socket.socket] | None = None
        self._redial_at = 0.0
        self._link: Any = dial_polled(url, tls, wire, receiver, timeout, self._claim)
        weakref.finalize(self, _leave_at_exit, weakref.ref(self), os.getpid())

    def call_later(self, delay: float, callback: Callable[[], object]) -> _Timer:
        self._timer = _Timer(monotonic() + delay, callback)
        return self._timer

    def call_soon(self, callback: Callable[..., object], *arguments: Any) -> None:
        self._soon.append(partial(callback, *arguments))

    def poll(self, seconds: float) -> None:
        is_cut = self._claim.seat.ticket and self._claim.seat.is_cut
        seconds = (
            0 if self._soon else max(0, min(seconds, self._timer.at - monotonic(), CONNECT_POLL if is_cut else inf))
        )
        if self._link.fileno() >= 0:
            self._link.poll(seconds)
        else:
            sleep(seconds)
        self._do_what_is_due()

    def catch_up(self) -> None:
        self._link.catch_up()
        self._do_what_is_due()

    def _do_what_is_due(self) -> None:
        if self._timer.at <= monotonic():
            self._timer.cancel()
            self._timer.callback()
        if self._claim.seat.ticket and self._claim.seat.is_cut:
            self._redial()
        while self._soon:
            self._soon.pop(0)()

    def _redial(self) -> None:
        if self._connecting is None and monotonic() >= self._redial_at:
            if self._link.fileno() >= 0:  # its handshake has stalled
                self._link.reset()
            self._connecting = Future()
            Thread(target=self._connect, args=(self._connecting,), daemon=True).start()
        elif self._connecting and self._connecting.done():
            connecting, self._connecting, self._redial_at = self._connecting, None, monotonic() + PAUSE_TO_REDIAL
            with suppress(OSError):
                opened, self._redial_at = connecting.result(), monotonic() + REDIAL_TIMEOUT
                self._link = PolledLink(opened, (self._url.host, self._url.port), self._stack())

    def _connect(self, connecting: Future[socket.socket]) -> None:
        try:
            opened = connected(self._url, REDIAL_TIMEOUT)
        except OSError as error:
            connecting.set_exception(error)
            return
        connecting.set_result(opened)
        sleep(REDIAL_TIMEOUT)
        if self._connecting is connecting and self._claim.seat.is_over:  # nobody came for it
            opened.close()

    def _on_handshake(self, error: Exception | None) -> None:
        self._redial_at = monotonic() + PAUSE_TO_REDIAL * bool(error)
        if error and is_permanent_failure(error):
            self._claim.seat.give_up(error)
