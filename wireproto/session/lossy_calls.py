"""A client's requests on a link that may lose them, or their replies.

With no id, order says nothing once a reply may be missing. So requests take turns, and one that got no reply keeps
out those that could be given its reply, for a while. If that comes later still, it is followed at once by the
true one: so the first reply after a loss is held briefly, to see whether a second comes. So is an error
that could refuse an earlier note.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from math import inf
from typing import Any

import msgspec

from ..errors import DecodeError, UnexpectedMessage
from ..protocol.declaration import AnyProtocol
from ..protocol.exchanges import Exchange
from ..schema.message import Message
from .calls import Call, Calls, Waiter

TIMEOUT = 5.0  # for a request that is given none
SHORTEST_GUARD, LONGEST_GUARD = 1.0, 5.0  # seconds more that a reply is waited for, before a like request may go
HOLD = 0.3
MEMORY = 60.0  # seconds after which a reply is taken never to come
MAX_REMEMBERED = 1024


class _Turn(msgspec.Struct, eq=False):
    call: Call
    echoed: dict[str, Any]
    sent_at: float
    guarded_until: float | None = None
    """Set once nobody waits for it."""


class LossyCalls(Calls):
    def __init__(self, protocol: AnyProtocol, time: Callable[[], float]) -> None:
        super().__init__(protocol, time)
        self._turns: list[_Turn] = []
        self._held: tuple[_Turn, Any] | None = None
        self._hold_until = inf

    def __iter__(self) -> Iterator[Call]:
        return chain(self.by_id.values(), (turn.call for turn in self._turns))

    @property
    def deadline(self) -> float:
        return self._hold_until

    @property
    def is_owed(self) -> bool:
        now = self._time()
        return any(call.is_awaited or (call.waiter is None and now < call.opened_at + TIMEOUT) for call in self)

    def clear_at(self, message: Message, now: float) -> float:
        """When `message` may be sent, as far as is known."""
        exchange = self._protocol.exchanges.get(type(message))
        self._review(now)
        if exchange is None:
            return now
        if exchange.id:
            self._forget_ids(exchange.id.count, now)
            return now
        if any(turn.guarded_until is None for turn in self._turns):
            return inf
        return max((turn.guarded_until or now for turn in self._like(exchange, self._echoed(message))), default=now)

    def open(self, exchange: Exchange, key: Any, waiter: Waiter | None, message: Message) -> Call:
        now, self._number = self._time(), self._number + 1
        call = Call(exchange, waiter, self._number, self.notes, opened_at=now)
        if key is None:
            self._turns.append(_Turn(call, self._echoed(message), now))
            self._review(now)
        else:
            self.by_id[key] = call
        return call

    def withdraw(self, call: Call, key: Any) -> None:
        self.by_id.pop(key, None)
        self._remove([turn for turn in self._turns if turn.call is call])

    def settle(self, is_last_chance: bool = False) -> list[Any]:
        unread: list[Any] = []
        if self._held:
            (turn, item), self._held, self._hold_until = self._held, None, inf
            self._remove(self._like(turn.call.exchange, turn.echoed))  # the earlier replies were lost, then
            self._answer(turn.call, item, unread)
            self.notes_confirmed = max(self.notes_confirmed, turn.call.notes)
        return unread

    def _answer(self, call: Call, item: Any, unread: list[Any] | None) -> bool:
        is_whole, self.owed = super()._answer(call, item, unread), 0  # nothing can be owed here
        return is_whole

    def _fail_those_answered_by(self, cls: type[Any], error: DecodeError) -> None:
        """Whoever it was for times out, as for any other loss."""

    def _match_in_order(self, item: Any, cls: type[Any], now: float, unread: list[Any]) -> None:
        self._review(now)
        if not (turns := [turn for turn in self._turns if self._fits(turn, item, cls)]):
            unread.append(item)
            return
        live = next((turn for turn in turns if turn.guarded_until is None), None)
        if live and self._held and self._held[0] is live:  # so the one before was a late one
            unread.append((self._held[1],))
            self._held, self._hold_until = None, inf
            if turns[0] is live:
                self.notes_confirmed += 1
            else:
                self._remove([turns.pop(0)])
        may_refuse_a_note = live and cls in self._protocol.error_types and live.call.notes > self.notes_confirmed
        if live and (may_refuse_a_note or (turns[0] is not live and not live.call.exchange.parts)):
            self._held, self._hold_until = (live, item), now + HOLD
        elif self._answer((turn := live or turns[0]).call, item, unread):
            self._remove([turn])

    def _fits(self, turn: _Turn, item: Any, cls: type[Any]) -> bool:
        exchange = turn.call.exchange
        if cls is DecodeError or (exchange.listed and cls not in exchange.answers):
            return False
        values = item.fields if isinstance(item, DecodeError) else self._echoed(item)
        return _agree(values, turn.echoed)

    def _like(self, exchange: Exchange, echoed: dict[str, Any]) -> list[_Turn]:
        """Those whose replies could be taken for that of such a request."""

        def overlaps(other: Exchange) -> bool:
            return not (exchange.listed and other.listed and exchange.answers.isdisjoint(other.answers))

        return [turn for turn in self._turns if overlaps(turn.call.exchange) and _agree(echoed, turn.echoed)]

    def _echoed(self, item: Any) -> dict[str, Any]:
        message: Any = item.message if isinstance(item, UnexpectedMessage) else item
        values = {name: getattr(message, name) for name in self._protocol.echoed if hasattr(message, name)}
        return {"type": message.__tag__, **values} if "type" in self._protocol.echoed else values

    def _review(self, now: float) -> None:
        for turn in self._turns:
            if turn.guarded_until is None and (not turn.call.is_awaited or now > turn.call.deadline + HOLD):
                given_up = min(now, turn.call.deadline)
                turn.guarded_until = given_up + min(max(given_up - turn.sent_at, SHORTEST_GUARD), LONGEST_GUARD)
        self._turns = [turn for turn in self._turns[-MAX_REMEMBERED:] if now < (turn.guarded_until or now) + MEMORY]
        self.in_order = len(self._turns)

    def _remove(self, turns: list[_Turn]) -> None:
        self._turns = [turn for turn in self._turns if turn not in turns]
        self.in_order = len(self._turns)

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
