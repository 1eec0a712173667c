"""A client's requests in flight, and which of them each arrival answers."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from math import inf
from typing import Any, Protocol

import msgspec
from msgspec.structs import force_setattr

from ..errors import ConnectionLost, DecodeError, StateError, UnexpectedMessage
from ..protocol.declaration import AnyProtocol
from ..protocol.exchanges import Exchange, IdField
from ..protocol.states import CLOSED
from ..schema.message import Message
from .ambiguity import Ambiguity, Held, Verdict
from .inbox import PartsInbox


class Waiter(Protocol):
    """Whoever wants a reply. An asyncio future fits as it is; one that is done has lost interest."""

    def done(self) -> bool: ...
    def set_result(self, reply: Any, /) -> None:
        """Takes a message, or an exception to raise."""


class Call(msgspec.Struct, eq=False, gc=False):
    exchange: Exchange
    waiter: Waiter | None
    """None for a message that `send` sent: its reply goes to `receive`."""
    number: int
    notes: int
    """How many notes were sent before it. A note is a message that nothing has to answer."""
    is_simple: bool = False
    """Whether one reply to a future is all there is to it."""
    deadline: float = inf
    end: int = 0
    """Where its frame ends in the stream."""
    opened_at: float = 0
    is_beat: bool = False
    key: Any = None

    @property
    def is_awaited(self) -> bool:
        return self.waiter is not None and not self.waiter.done() and not self.is_beat


class Calls:
    def __init__(self, protocol: AnyProtocol, time: Callable[[], float]) -> None:
        self._protocol, self._id = protocol, protocol.request_id or ""
        self.by_id: dict[Any, Call] = {}
        self.in_order = 0
        """How many calls are in the lines."""
        self._lines: dict[Exchange, deque[Call]] = {}
        """The calls with no id: for each class of request, oldest first."""
        self._lines_for: dict[type[Any], list[deque[Call]]] = {}
        """For each class of reply, the lines that it could answer."""
        self._identified = frozenset(cls for cls in protocol.messages["server"] if self._id in cls.__struct_fields__)
        cycles: dict[IdField, Iterator[Any]] = {}
        fields = {cls: exchange.id for cls, exchange in protocol.exchanges.items() if exchange.id}
        self.ids = {cls: cycles.setdefault(field, field.cycle()) for cls, field in fields.items()}
        """For each class of request, the ids to try in turn."""
        self._number = 0
        self.notes = self.notes_confirmed = 0
        self.owed = 0
        """How many replies are due to `send`."""
        self.answered = 0
        self.ambiguity: Ambiguity | None = None
        self._time, self._waiting_since = time, 0.0
        """When the server last came to owe a reply in order. It is kept only while that may matter."""
        self.guess: tuple[Ambiguity, set[type[Any]]] | None = None
        """The last ambiguity, if it ended in a guess, and the replies that would yet come if that was wrong."""
        self.desync_reason: str | None = None
        """Why replies can no longer be matched by their order, if they cannot."""

    def __iter__(self) -> Iterator[Call]:
        return chain(self.by_id.values(), *self._lines.values())

    @property
    def deadline(self) -> float:
        """When to `settle`."""
        return self.ambiguity.deadline if self.ambiguity else inf

    def clear_at(self, message: Message, now: float) -> float:
        """When `message` may be sent without confusing the replies."""
        return now

    @property
    def is_owed(self) -> bool:
        """Whether a reply is due that somebody still wants."""
        return self.owed > 0 or any(call.is_awaited for call in self)

    # Requests

    def with_id(self, message: Message, field: IdField) -> tuple[Message, Any]:
        """`message` with an id that is not in flight, and that id. One must be free."""
        name, by_id = self._id, self.by_id
        if (key := getattr(message, name)) not in field.unset:
            if key in by_id:
                raise StateError(f"a request with {name}={key!r} is in flight: leave that field for the client to fill")
            return message, key
        while (key := next(self.ids[type(message)])) in by_id:
            pass
        force_setattr(message := message.__copy__(), name, key)  # type: ignore[attr-defined]  # `replace` is slower
        return message, key

    def open(self, exchange: Exchange, key: Any, waiter: Waiter | None, message: Message) -> Call:
        self._number += 1
        call = Call(exchange, waiter, self._number, self.notes)
        if waiter is None:
            self.owed += 1
        if key is not None:
            self.by_id[key] = call
            return call
        if (line := self._lines.get(exchange)) is None:
            line = self._lines[exchange] = deque()
            everything = (*self._protocol.messages["server"], DecodeError)
            for cls in exchange.answers if exchange.listed else everything:
                self._lines_for.setdefault(cls, []).append(line)
        is_wary = self.notes > self.notes_confirmed or self.guess or self.ambiguity
        if is_wary and self.in_order <= (self.ambiguity.count if self.ambiguity else 0):
            self._waiting_since = self._time()
        line.append(call)
        self.in_order += 1
        return call

    def withdraw(self, call: Call, key: Any) -> None:
        """Take back the last call opened, whose message was not sent."""
        self.owed -= call.waiter is None
        if key is not None:
            del self.by_id[key]
        else:
            self._lines[call.exchange].pop()
            self.in_order -= 1

    # Replies

    def match(self, items: list[Any], now: float) -> list[Any]:
        """Give each reply to its waiter. Gives the rest, for the inbox."""
        unread: list[Any] = []
        by_id, identified, name = self.by_id, self._identified, self._id
        for item in items:
            cls = type(item)
            if cls in identified:
                key = getattr(item, name)
            elif isinstance(item, Exception):
                cls, key = self._identify(item)
            else:
                key = None
            call = by_id.get(key)
            if call is None:
                pass
            elif call.is_simple and cls in call.exchange.answers and not (waiter := call.waiter).done():  # type: ignore[union-attr]
                waiter.set_result(item)  # type: ignore[union-attr]
                del by_id[key]
                self.answered += 1
                continue
            elif cls in call.exchange.answers or cls is DecodeError or not call.exchange.listed:
                if self._answer(call, item, unread):
                    del by_id[key]
                continue
            if key is None and by_id and isinstance(item, DecodeError) and cls in identified:
                self._fail_those_answered_by(cls, item)
            if (self.in_order or self.guess) and not self.desync_reason:
                self._match_in_order(item, cls, now, unread)
            else:
                unread.append(item)
        return unread

    def settle(self, is_last_chance: bool = False) -> list[Any]:
        """Act on a ambiguity, since nothing more has come to clear it up. Gives items for the inbox."""
        unread: list[Any] = []
        if self.ambiguity and (verdict := self.ambiguity.guess(self.in_order, is_last_chance)):
            self._resolve(self.ambiguity, verdict, unread)
        return unread

    def fail_all(self, error: Exception, only_in_order: bool = False) -> None:
        for call in chain(*self._lines.values()) if only_in_order else self:
            fail(call, error)

    def _fail_those_answered_by(self, cls: type[Any], error: DecodeError) -> None:
        """A reply is too damaged to show its id. Whoever it was for must not go on as if it were whole."""
        for call in self.by_id.values():
            if cls in call.exchange.answers:
                fail(call, error)

    def _identify(self, error: Exception) -> tuple[type[Any], Any]:
        """The class and the id of the message that an error stands for, as far as they are known."""
        if isinstance(error, UnexpectedMessage):
            return type(error.message), getattr(error.message, self._id, None)
        assert isinstance(error, DecodeError)
        return error.message_type or DecodeError, error.fields.get(self._id)

    def _answer(self, call: Call, item: Any, unread: list[Any] | None) -> bool:
        """Say whether that was all of the reply."""
        waiter, exchange = call.waiter, call.exchange
        is_whole = exchange.parts is None or self._ends(exchange, item)
        if waiter is not None and not waiter.done():
            waiter.set_result(item)
            if is_whole and type(waiter) is PartsInbox:
                waiter.is_complete = True
        else:
            self.owed -= is_whole and waiter is None
            if unread is not None:
                unread.append((item,))
        self.answered += 1
        if call.notes > self.notes_confirmed and exchange.listed:
            self.notes_confirmed = call.notes
        return is_whole

    def _ends(self, exchange: Exchange, item: Any) -> bool:
        if isinstance(item, UnexpectedMessage):
            return exchange.ends_with(item.message)
        if not isinstance(item, DecodeError) or exchange.parts is None:
            return exchange.ends_with(item)
        if exchange.parts.is_last and not exchange.id:
            self.desync_reason = "a part that cannot be read may or may not have ended a reply"
        cls = item.message_type
        return cls is not None and (cls not in exchange.parts.parts or cls in exchange.parts.last)

    def _oldest_for(self, cls: type[Any]) -> deque[Call] | None:
        oldest = None
        for line in self._lines_for.get(cls, ()):
            if line and (oldest is None or line[0].number < oldest[0].number):
                oldest = line
        return oldest

    def _match_in_order(self, item: Any, cls: type[Any], now: float, unread: list[Any]) -> None:
        line, wait = self._oldest_for(cls), now - self._waiting_since
        if line is None and not (cls is DecodeError and self.in_order) and not (self.guess and cls in self.guess[1]):
            unread.append(item)
            return
        self._waiting_since = now
        if guess := self.guess:
            self.guess = None
            if cls in guess[1] and (line is None or wait > guess[0].longest_prompt):
                unread.append((item,))
                self._lose_track("an error that was taken for a reply may have refused an earlier note")
                return
        is_ambiguous = (line is None or cls in self._protocol.error_types) and self._is_ambiguous(item, line)
        if line and self.ambiguity is None and not is_ambiguous:
            self._take(line, item, unread)
            if self.desync_reason:
                self._lose_track(self.desync_reason)
            return
        ambiguity = self.ambiguity = self.ambiguity or Ambiguity(wait)
        is_shown = not any(call.is_awaited for call in chain(*self._lines.values()))
        if is_shown:  # only the count is at stake, so `receive` need not wait
            unread.append((item,))
        ambiguity.hold(
            Held(item, cls, is_ambiguous, is_shown), not line or self._ends(line[0].exchange, item), wait, now
        )
        if verdict := ambiguity.proof(self.in_order):
            self._resolve(ambiguity, verdict, unread)

    def _is_ambiguous(self, item: Any, line: deque[Call] | None) -> bool:
        """Whether it may be no reply at all: a message that cannot be read, or the refusal of a note."""
        if line is None:
            return True
        is_last_word = any(row.get(type(item)) == CLOSED for row in self._protocol.table.moves.values())
        newest = self.notes if self.ambiguity else line[0].notes
        return bool(line[0].exchange.listed) and newest > self.notes_confirmed and not is_last_word

    def _take(self, line: deque[Call], item: Any, unread: list[Any] | None) -> None:
        if self._answer(line[0], item, unread):
            line.popleft()
            self.in_order -= 1

    def _resolve(self, ambiguity: Ambiguity, verdict: Verdict, unread: list[Any]) -> None:
        self.ambiguity = None
        heads = [line for line in self._lines.values() if line]
        if verdict is Verdict.SOME and self.notes > min(line[0].notes for line in heads):
            verdict = Verdict.UNKNOWABLE  # refusals of later notes may be among them
        expected = {cls for line in heads for cls in line[0].exchange.answers}
        for held, is_reply in ambiguity.replay(verdict, self.in_order):
            line = self._oldest_for(held.cls)
            if held.cls is DecodeError:
                line = min((line for line in heads if line), key=lambda line: line[0].number, default=None)
            if is_reply and line:
                self._take(line, held.item, None if held.is_shown else unread)
            elif not held.is_shown:
                unread.append((held.item,))
        if verdict is Verdict.UNKNOWABLE or (verdict is not Verdict.NONE and ambiguity.has_unreadable):
            self._lose_track("the server sent something that may or may not have been a reply")
        elif verdict is not Verdict.NONE:
            self.guess = ambiguity, expected

    def _lose_track(self, why: str) -> None:
        self.desync_reason = why
        self.fail_all(self.desync_error(), only_in_order=True)

    def desync_error(self) -> Exception:
        return ConnectionLost(
            f"replies can no longer be matched to requests, since {self.desync_reason}: connect again"
        )


def fail(call: Call, error: Any) -> None:
    waiter = call.waiter
    if waiter is not None and not waiter.done():
        waiter.set_result(error)
        if type(waiter) is PartsInbox:
            waiter.put(waiter.fresh, 0)
            waiter.fresh, waiter.is_complete = [], True
