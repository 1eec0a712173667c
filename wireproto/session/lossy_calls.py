"""A client's requests on a link that may lose them, or their replies.

With no id, order says nothing once a reply may be missing. So requests take turns, and one that got no reply keeps
out those that could be given its reply, for a while. If that comes later still, the true one follows it: so the
first reply after a loss is held until its request's deadline, to see whether a second comes. So is an error that
could refuse an earlier note.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import chain
from math import inf
from typing import Any

import msgspec

from ..errors import DecodeError, UnexpectedMessage
from ..protocol.declaration import AnyProtocol
from ..protocol.exchanges import Exchange, IdField
from ..schema.message import Message
from .calls import Call, Calls, Waiter

TIMEOUT = 5.0  # for a request that is given none
SHORTEST_GUARD, LONGEST_GUARD = 1.0, 5.0  # seconds more that a reply is waited for, before a like request may go
MEMORY = 60.0  # seconds after which a reply is taken never to come
MAX_REMEMBERED = 1024


class _Pending(msgspec.Struct, eq=False):
    call: Call
    echoed: dict[str, Any]
    guarded_until: float | None = None
    """Set once nobody waits for it."""
    forgotten_at: float = inf
    has_seen_late_reply: bool = False
    is_answered_slowly: bool = False

    def guard(self, since: float) -> None:
        timeout = self.call.deadline - self.call.opened_at
        self.guarded_until = since + min(max(timeout, SHORTEST_GUARD), LONGEST_GUARD)
        self.forgotten_at = self.guarded_until + MEMORY


class LossyCalls(Calls):
    def __init__(self, protocol: AnyProtocol, time: Callable[[], float], may_duplicate: bool) -> None:
        super().__init__(protocol, time)
        self._pending: list[_Pending] = []
        self._held: tuple[_Pending, Any] | None = None
        self._hold_until, self._has_doubted = inf, False
        self._may_duplicate = may_duplicate
        self._resting: OrderedDict[Any, float] = OrderedDict()
        """Ids whose replies could yet come a second time, and until when."""
        self.unanswered = 0
        """How many of the requests that `send` sent have had no reply."""

    def __iter__(self) -> Iterator[Call]:
        return chain(self.by_id.values(), (turn.call for turn in self._pending))

    @property
    def deadline(self) -> float:
        return self._hold_until

    @property
    def is_owed(self) -> bool:
        now = self._time()
        return any(call.is_awaited or (call.waiter is None and now < call.opened_at + TIMEOUT) for call in self)

    def inherit(self, earlier: "LossyCalls") -> None:
        """The line is the same as before, so the replies to an earlier connection may still come."""
        self._pending, self.by_id, self.ids, self._number = (
            earlier._pending,
            earlier.by_id,
            earlier.ids,
            earlier._number,
        )
        self.in_order = len(self._pending)
        for call in self:
            call.notes = 0

    def clear_at(self, message: Message, now: float) -> float:
        """When `message` may be sent, as far as is known."""
        exchange = self._protocol.exchanges.get(type(message))
        self._review(now)
        if exchange is None:
            return now
        if exchange.id:
            self._forget_ids(exchange.id.count, now)
            return now if self._has_rested(exchange.id) else next(iter(self._resting.values()), now)
        if self._held or any(turn.guarded_until is None for turn in self._pending):
            return inf
        return max((turn.guarded_until or now for turn in self._like(exchange, self._echoed(message))), default=now)

    def with_id(self, message: Message, field: IdField) -> tuple[Message, Any]:
        while True:
            filled, key = super().with_id(message, field)
            if filled is message or not self._has_rested(field) or key not in self._resting:
                return filled, key

    def open(self, exchange: Exchange, key: Any, waiter: Waiter | None, message: Message) -> Call:
        now, self._number = self._time(), self._number + 1
        call = Call(exchange, waiter, self._number, self.notes, opened_at=now, key=key)
        self.unanswered += waiter is None
        if key is None:
            self._pending.append(_Pending(call, self._echoed(message)))
            self.in_order += 1
        else:
            self.by_id[key] = call
            self._resting.pop(key, None)
        if waiter is None:
            self._review(now)
        return call

    def withdraw(self, call: Call, key: Any) -> None:
        self.unanswered -= call.waiter is None
        self.by_id.pop(key, None)
        self._remove([turn for turn in self._pending if turn.call is call])

    def settle(self, is_last_chance: bool = False) -> list[Any]:
        unread: list[Any] = []
        if not self._held:
            return unread
        (turn, item), self._held, self._hold_until = self._held, None, inf
        call, now = turn.call, self._time()
        earlier = [other for other in self._like(call.exchange, turn.echoed) if other.call.number < call.number]
        # A reply that came just before the deadline left no time for a second, so it may be an earlier request's.
        self._has_doubted = bool(earlier) and turn.is_answered_slowly and not self._has_doubted
        if turn.has_seen_late_reply or self._has_doubted:
            self._take_unwanted(earlier or [turn], item, now, unread)
            return unread
        self._answer(call, item, unread)
        self.notes_confirmed = max(self.notes_confirmed, call.notes)
        self._remove(earlier[:1])
        for other in (*earlier[1:], turn):  # if this guess is wrong, more replies follow, and they must shift no other
            other.guarded_until = other.forgotten_at = now + min(call.deadline - call.opened_at, SHORTEST_GUARD)
        return unread

    def _answer(self, call: Call, item: Any, unread: list[Any] | None) -> bool:
        is_whole, self.owed = super()._answer(call, item, unread), 0  # nothing can be owed here
        self.unanswered -= is_whole and call.waiter is None
        if is_whole and call.key is not None and self._may_duplicate:
            self._resting[call.key] = self._time() + SHORTEST_GUARD
        return is_whole

    def _fail_those_answered_by(self, cls: type[Any], error: DecodeError) -> None:
        """Whoever it was for times out, as for any other loss."""

    def _match_in_order(self, item: Any, cls: type[Any], now: float, unread: list[Any]) -> None:
        self._review(now)
        if not (turns := [turn for turn in self._pending if self._fits(turn, item, cls)]):
            unread.append(item)
            return
        if (live := next((turn for turn in turns if turn.guarded_until is None), None)) is None:
            self._take_unwanted(turns, item, now, unread)
            return
        if self._held and self._held[0] is live:  # so the one before was a late one
            unread.append((self._held[1],))
            self._held, self._hold_until = None, inf
            if turns[0] is live:
                self.notes_confirmed += 1
            else:
                self._remove([turns.pop(0)])
                live.has_seen_late_reply = turns[0] is not live
        may_refuse_a_note = cls in self._protocol.error_types and live.call.notes > self.notes_confirmed
        if may_refuse_a_note or (turns[0] is not live and not live.call.exchange.parts):
            self._held, self._hold_until = (live, item), min(live.call.deadline, now + LONGEST_GUARD)
            live.is_answered_slowly = now - live.call.opened_at > self._hold_until - now
        elif self._answer(live.call, item, unread):
            self._remove([live])

    def _take_unwanted(self, turns: list[_Pending], item: Any, now: float, unread: list[Any]) -> None:
        """A reply that nobody waits for shows that the peer is still at work, so more may follow."""
        guarded = [turn for turn in turns if now < (turn.guarded_until or now)]
        turn = (guarded or turns)[0]
        for waiting in {turn, *guarded}:
            waiting.guard(now)
        if self._answer(turn.call, item, unread):
            self._remove([turn])

    def _fits(self, turn: _Pending, item: Any, cls: type[Any]) -> bool:
        exchange = turn.call.exchange
        if cls is DecodeError or (exchange.listed and cls not in exchange.answers):
            return False
        values = item.fields if isinstance(item, DecodeError) else self._echoed(item)
        return _agree(values, turn.echoed)

    def _like(self, exchange: Exchange, echoed: dict[str, Any]) -> list[_Pending]:
        """Those whose replies could be taken for that of such a request."""

        def overlaps(other: Exchange) -> bool:
            return not (exchange.listed and other.listed and exchange.answers.isdisjoint(other.answers))

        return [turn for turn in self._pending if overlaps(turn.call.exchange) and _agree(echoed, turn.echoed)]

    def _echoed(self, item: Any) -> dict[str, Any]:
        message: Any = item.message if isinstance(item, UnexpectedMessage) else item
        values = {name: getattr(message, name) for name in self._protocol.echoed if hasattr(message, name)}
        return {"type": message.__tag__, **values} if "type" in self._protocol.echoed else values

    def _review(self, now: float) -> None:
        for turn in self._pending:
            if turn.guarded_until is None and not turn.call.is_awaited:
                turn.guard(turn.call.opened_at if turn.call.is_beat else min(now, turn.call.deadline))
        self._pending = [turn for turn in self._pending[-MAX_REMEMBERED:] if now < turn.forgotten_at]
        self.in_order = len(self._pending)

    def _remove(self, turns: list[_Pending]) -> None:
        self._pending = [turn for turn in self._pending if turn not in turns]
        self.in_order = len(self._pending)

    def _has_rested(self, field: IdField) -> bool:
        """Whether some id is neither in flight nor resting."""
        now = self._time()
        while self._resting and next(iter(self._resting.values())) <= now:
            self._resting.popitem(last=False)
        return len(self.by_id) + len(self._resting) < field.count

    def _forget_ids(self, count: int, now: float) -> None:
        """Free the oldest ids that nobody waits on: sooner, if they run short."""
        age = MEMORY if len(self.by_id) < min(count // 2, MAX_REMEMBERED) else SHORTEST_GUARD
        forgotten = []
        for key, call in self.by_id.items():
            if now < call.opened_at + age:
                break
            if not call.is_awaited and now >= min(call.deadline, call.opened_at + TIMEOUT) + age:
                forgotten.append(key)
        for key in forgotten:
            del self.by_id[key]


def _agree(some: dict[str, Any], others: dict[str, Any]) -> bool:
    return all(others.get(name, value) == value for name, value in some.items())
