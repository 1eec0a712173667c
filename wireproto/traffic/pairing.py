"""Tell which request each reply of a captured conversation answers."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec

from ..protocol.declaration import AnyProtocol
from ..protocol.exchanges import Exchange

MAX_WAITING = 1 << 16
QUIET = 1.0  # seconds of silence, after which no reply to an unseen request is still expected
DUPLICATE_TIMEOUT = 30.0  # seconds for which a reply may be to an earlier request with the same id


class Request(msgspec.Struct, eq=False, gc=False):
    number: int
    time: float | None
    message: Any
    exchange: Exchange
    one_way_before: int
    """How many one-way messages, which need no reply, were sent before it."""
    duplicates: tuple[float, ...] | None = None
    """When the earlier requests with its id were sent that are still unanswered. None if it had no such duplicate."""


class Pairing:
    """A reply that could answer either of two requests is paired with neither."""

    def __init__(self, protocol: AnyProtocol, numbers: Iterator[int], is_lossy: bool) -> None:
        self._protocol, self._numbers = protocol, numbers
        self._id = protocol.request_id or ""
        self._by_id: dict[Any, Request] = {}
        self._in_order: deque[Request] = deque(maxlen=MAX_WAITING)
        self._is_lossy = is_lossy or not protocol.must_refuse
        self.is_in_sync = False
        """Whether every request and reply since the start has been seen."""
        self._has_unseen_request = False
        """Whether the next reply may be to a request that was not read."""
        self._is_pipelined = False
        """Whether requests may overlap."""
        self._one_way_sent = 0
        self._one_way_settled = 0
        """How many of the one-way messages can no longer be what an error answers."""
        self._time = 0.0

    def add_request(self, message: Any, time: float | None) -> Request | None:
        exchange = self._protocol.exchanges[type(message)]
        if not exchange.listed:
            self._one_way_sent += 1
            return None
        request = Request(next(self._numbers), time, message, exchange, self._one_way_sent)
        if exchange.id and (key := getattr(message, self._id)) is not None:
            if earlier := self._by_id.get(key):
                times = (*(earlier.duplicates or ())[-16:], earlier.time or 0)
                request.duplicates = tuple(sent for sent in times if (time or 0) - sent < DUPLICATE_TIMEOUT) or None
            self._by_id[key] = request
            if len(self._by_id) > MAX_WAITING:
                self._by_id = dict(list(self._by_id.items())[MAX_WAITING // 2 :])
        else:
            if time and time - self._time > QUIET and not self._in_order and self._time:
                self.is_in_sync, self._has_unseen_request = True, False
            self._is_pipelined |= self._has_unseen_request or bool(self._in_order)
            self._in_order.append(request)
            self._time = time or 0
        return request

    def add_reply(self, reply: Any, time: float | None) -> Request | None:
        request = self._by_id.get(key := getattr(reply, self._id, None))
        if request and type(reply) in request.exchange.answers:
            if request.exchange.ends_with(reply) and request.duplicates:
                request.duplicates = request.duplicates[1:]
            elif request.exchange.ends_with(reply):
                del self._by_id[key]
            return request if request.duplicates is None else None
        self._has_unseen_request, self._time = False, time or 0
        return self._answer_in_order(reply) if self._in_order else None

    def note_loss(self, may_hide_a_request: bool = False) -> None:
        """Some bytes could not be read, so order no longer shows which request a reply answers."""
        self._is_pipelined |= may_hide_a_request and bool(self._in_order)
        self._has_unseen_request |= may_hide_a_request
        self.is_in_sync = False
        self._in_order.clear()

    def _answer_in_order(self, reply: Any) -> Request | None:
        fitting = (request for request in self._in_order if self._fits(request, reply))
        if (request := next(fitting, None)) is None:
            return None
        is_sure = next(fitting, None) is None if self._is_lossy else self.is_in_sync or not self._is_pipelined
        may_refuse_one_way = (
            type(reply) in self._protocol.error_types and request.one_way_before > self._one_way_settled
        )
        if may_refuse_one_way:
            self._one_way_settled = self._one_way_sent
            self.note_loss()
            return None
        self._one_way_settled = request.one_way_before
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
