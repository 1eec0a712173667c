"""Tell which request each reply of a captured conversation answers."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec

from ..protocol.declaration import AnyProtocol
from ..protocol.exchanges import Exchange

MAX_WAITING = 1 << 16


class Request(msgspec.Struct, eq=False, gc=False):
    number: int
    time: float | None
    message: Any
    exchange: Exchange
    notes: int
    """How many messages that need no reply were sent before it."""


class Pairing:
    """A reply that could answer either of two requests is paired with neither."""

    def __init__(self, protocol: AnyProtocol, numbers: Iterator[int], is_lossy: bool) -> None:
        self._protocol, self._id, self._numbers = protocol, protocol.request_id or "", numbers
        self._by_id: dict[Any, Request] = {}
        self._in_order: deque[Request] = deque(maxlen=MAX_WAITING)
        self._is_lossy = is_lossy or not protocol.must_refuse
        self.is_in_step = False
        """Whether every request and reply since the start has been seen."""
        self._notes = self._notes_passed = 0

    def ask(self, message: Any, time: float | None) -> Request | None:
        exchange = self._protocol.exchanges[type(message)]
        if not exchange.listed:
            self._notes += 1
            return None
        request = Request(next(self._numbers), time, message, exchange, self._notes)
        if exchange.id and (key := getattr(message, self._id)) is not None:
            self._by_id[key] = request
            if len(self._by_id) > MAX_WAITING:
                self._by_id = dict(list(self._by_id.items())[MAX_WAITING // 2 :])
        else:
            self._in_order.append(request)
        return request

    def answer(self, reply: Any) -> Request | None:
        request = self._by_id.get(key := getattr(reply, self._id, None))
        if request and type(reply) in request.exchange.answers:
            if request.exchange.ends_with(reply):
                del self._by_id[key]
            return request
        return self._answer_in_order(reply) if self._in_order else None

    def lose_step(self) -> None:
        """Something went by that was not read."""
        self.is_in_step = False
        self._in_order.clear()

    def _answer_in_order(self, reply: Any) -> Request | None:
        fitting = (request for request in self._in_order if self._fits(request, reply))
        if (request := next(fitting, None)) is None:
            return None
        is_sure = (self.is_in_step and not self._is_lossy) or next(fitting, None) is None
        may_refuse_a_note = type(reply) in self._protocol.error_types and request.notes > self._notes_passed
        if may_refuse_a_note:
            self._notes_passed = self._notes
            self.lose_step()
            return None
        self._notes_passed = request.notes
        if not is_sure and self._is_lossy:
            self._in_order.clear()
        elif request.exchange.ends_with(reply):
            self._in_order.remove(request)
        return request if is_sure else None

    def _fits(self, request: Request, reply: Any) -> bool:
        return type(reply) in request.exchange.answers and all(
            getattr(request.message, name) == getattr(reply, name)
            for name in self._protocol.echoed
            if hasattr(request.message, name) and hasattr(reply, name)
        )
