"""`ClientConnection`: all that a client does on one connection, for the blocking, async and in-memory clients.

Whatever may have to wait is a generator of `Wait`s, and each client waits for those in its own way.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum, auto
from math import inf
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ..codec.wire import Wire
from ..errors import (
    ConnectionClosed,
    ConnectionLost,
    DecodeError,
    EncodeError,
    StateError,
    TooManyUnread,
    UnexpectedMessage,
    brief,
)
from ..schema.exchanges import Exchange
from ..schema.framing import Lines
from ..schema.message import Message
from .calls import Call, Calls, Waiter, fail
from .endpoint import Endpoint
from .inbox import Inbox, PartsInbox
from .link import HIGH_WATER, Link
from .states import State, unchecked_state

T = TypeVar("T")

MAX_UNREAD = 64 << 20
MAX_ABANDONED = 1 << 16  # requests that are remembered in case their replies still come
READ_AHEAD = 1 << 20  # with this much unread, we read more only for someone who is waiting

# How long `close` waits, with no progress, for the server to close too:
CONFIRMED_WAIT = 1.0  # when it is known to have dealt with all that was sent
UNCONFIRMED_WAIT = 10.0  # when its machine has it all
OWED_WAIT = 30.0  # when it has yet to take or answer something, and the client has no timeout


class Signal(IntEnum):
    ARRIVAL = auto()
    ROOM = auto()


class Wait(NamedTuple):
    signal: Signal
    deadline: float


Waiting: TypeAlias = Generator[Wait, None, T]


class Driver(Protocol):
    def time(self) -> float: ...
    def signal(self, signal: Signal) -> None: ...
    def deadline_moved(self) -> None:
        """`next_deadline` may now be sooner."""


class ClientConnection:
    link: Link

    def __init__(self, wire: Wire[Any, Any], driver: Driver, max_unread: int) -> None:
        self.wire, self._driver, self._max_unread = wire, driver, max_unread or inf
        self._protocol, self._exchanges = wire.protocol, wire.protocol.exchanges
        self.endpoint = Endpoint(wire, "client")
        self.calls = Calls(wire.protocol)
        self.inbox = Inbox()
        self._seen = self.endpoint.state
        """The state as of the messages that have been received, while there are others in the inbox."""
        self._follows_state = wire.protocol.table.declared
        self._streams: list[PartsInbox] = []
        self.ending: Exception | None = None
        """Why nothing more will arrive, once that is so."""
        self.is_told = False
        """Whether the user knows of the ending."""
        self.is_congested = self.is_closed = self.is_done_sending = self._has_said_goodbye = False
        self._is_paused = self._is_closing = self._has_crossed = self._has_heard = self._has_strays = False
        self._blocked = self._written = self._last_batch = 0
        self._call_deadline = inf
        framing = wire.from_client.framing
        self._bare_goodbye = framing.end if isinstance(framing, Lines) and framing.quiet else None
        self._is_unusual = bool(self._bare_goodbye)
        """Whether a request needs more than the usual checks."""

    @property
    def state(self) -> str:
        return (self._seen if self.inbox else self.endpoint.state).name

    @property
    def is_alone(self) -> bool:
        """Whether requests seem to come one at a time."""
        return self._last_batch <= 1 and len(self.calls.by_id) + self.calls.in_order <= 1

    # What the link reports

    def opened(self, link: Link) -> None:
        self.link = link

    def received(self, data: bytes) -> None:
        if self.ending is None:
            endpoint, position = self.endpoint, self.endpoint.decoder.position
            if items := endpoint.receive(data, self._driver.time()):
                self._deliver(items, endpoint.decoder.position - position)
            if endpoint.decoder.missing:
                self._driver.deadline_moved()

    def input_ended(self, cleanly: bool) -> None:
        if self.ending is None:
            if not cleanly and self.endpoint.decoder.missing:
                self._end(ConnectionLost("the connection was cut inside a message"))
            else:
                self._deliver(self.endpoint.ended(cleanly), 0)
                self._has_crossed |= not self.is_done_sending and self.link.undelivered() > 0
                self._end(ConnectionClosed("the connection has ended"))
        self.link.close()

    def congested(self, is_congested: bool) -> None:
        self.is_congested = is_congested
        if not is_congested:
            self._driver.signal(Signal.ROOM)

    def closed(self, error: Exception | None) -> None:
        self.is_closed = True
        if error is None or self.endpoint.state.is_final:
            self._end(ConnectionClosed("the connection has ended"))
        else:
            lost = ConnectionLost(f"the connection was lost: {getattr(error, 'strerror', None) or error}")
            lost.__cause__ = error
            self._end(lost)

    # Time

    def next_deadline(self) -> float:
        if self.ending or self._is_paused:  # silence says nothing while we are not listening
            return self._call_deadline
        doubt = self.calls.doubt
        return min(self._call_deadline, self.endpoint.next_deadline(), doubt.deadline if doubt else inf)

    def expire(self, now: float) -> None:
        if not self._is_paused and (items := self.endpoint.expire(now)):
            self._deliver(items, 0)
        if self.calls.doubt and self.calls.doubt.deadline <= now:
            self._store(self.calls.settle(), None)
        if self._call_deadline <= now:
            for call in [call for call in self.calls if call.deadline <= now and call.is_awaited]:
                self._time_out(call)
            if sum(call.waiter is not None and not call.is_awaited for call in self.calls) > MAX_ABANDONED:
                self.abandon(TimeoutError(f"over {MAX_ABANDONED:,} requests were never answered"))
            soonest = min((call.deadline for call in self.calls if call.is_awaited), default=inf)
            self._call_deadline = max(soonest, now + 0.01)  # each look is at every call

    def _time_out(self, call: Call) -> None:
        if call.end <= self._written - self.link.unsent():
            fail(call, TimeoutError("no reply came in time"))
        else:
            fail(call, error := TimeoutError("the server did not take the request in time"))
            self.abandon(error)

    # Sending

    def sending(self, messages: Sequence[Message], deadline: float) -> Waiting[None]:
        if self.is_congested or self._protocol.request_id:
            yield from self.making_room([message for message in messages if self._is_answered(message)], deadline)
        self._queue_all(messages)
        self.flush()
        if self.is_congested:
            yield from self._flushing(deadline)

    def sending_bytes(self, data: bytes, deadline: float) -> Waiting[None]:
        """Send bytes that are not followed. The state is then unknown, and so anything is allowed."""
        self.stop_checking()
        if self._may_send():
            self.calls.notes += 1
            self.endpoint.send_bytes(data)
            self.flush()
            yield from self._flushing(deadline)

    def stop_checking(self) -> None:
        self._seen = self.endpoint.state = unchecked_state(self._protocol)

    def making_room(self, requests: Sequence[Message], deadline: float) -> Waiting[None]:
        """Wait until the server has taken what was sent before, and there are ids for `requests`."""
        fields = [field for message in requests if (field := self._exchange(message).id)]
        narrowest = min(fields, key=lambda field: len(field.numbers), default=None)

        def has_ids() -> bool:
            return narrowest is None or self.calls.has_ids_for(narrowest, len(fields))

        def has_room() -> bool:
            return self.ending is not None or (has_ids() and not self.is_congested)

        is_exhausted, answered = not has_ids() and not self._is_owed(), self.calls.answered
        try:
            yield from self._until(has_room, Signal.ROOM, deadline, "the server did not take the message in time")
        except TimeoutError:
            if is_exhausted and self.calls.answered == answered:  # to use an id again could give a wrong reply
                self.abandon(TimeoutError("every id is held by a request that was never answered"))
            raise

    def request(self, message: Message, waiter: Waiter, deadline: float) -> bool:
        """Queue `message`, and have its reply given to `waiter`. False if it must wait for `making_room`."""
        calls, endpoint, key = self.calls, self.endpoint, None
        exchange = self._exchanges.get(type(message)) or self._exchange(message)
        if exchange.parts and type(waiter) is not PartsInbox:
            raise TypeError(f"the reply to {type(message).__name__} comes in parts: use stream(), not request()")
        if self.is_congested and self.ending is None:
            return False
        if field := exchange.id:
            if len(calls.by_id) >= len(field.numbers) and self.ending is None:
                return False
            message, key = calls.with_id(message, field) if self.ending is None else (message, None)
        elif calls.confusion:
            raise calls.confused()
        if self.inbox or self._is_unusual:
            if not self._request_with_care(message, exchange, waiter):
                return True
        else:
            endpoint.send(message)
        call = calls.open(exchange, key, waiter)
        if deadline != inf:
            call.deadline, call.end = deadline, self._written + endpoint.queued
            if deadline < self._call_deadline:
                self._call_deadline = deadline
                self._driver.deadline_moved()
        if endpoint.queued > HIGH_WATER:
            self.flush()
        return True

    def _request_with_care(self, message: Message, exchange: Exchange, waiter: Waiter) -> bool:
        """Say whether it has yet to be answered."""
        self._read_on()
        if self._may_send():
            self._queue(message)
        stray = self._take_stray() if not exchange.listed and not exchange.id else None
        if stray is None and (self.ending or self.endpoint.state.is_final):
            stray = self._take_refusal(exchange.listed) or self._report()
        if stray is not None:
            self.calls.notes += 1
            fail(Call(exchange, waiter, 0, 0), stray)
        return stray is None

    def requesting(self, message: Message, waiter: Waiter, deadline: float) -> Waiting[None]:
        """As `request`, with the waiting done and the message written."""
        while not self.request(message, waiter, inf):
            yield from self.making_room([message], deadline)
        self.flush()
        if self.is_congested:
            with suppress(ConnectionClosed, ConnectionLost):  # the waiter has that, or the refusal that came first
                yield from self._flushing(deadline)

    def flush(self) -> None:
        if self.endpoint.queued:
            data = self.endpoint.data_to_send()
            self._written += len(data)
            self.link.write(data)
            if self.is_done_sending:
                self.link.write_eof()

    def _exchange(self, message: Message) -> Exchange:
        if type(message) not in self._exchanges:
            self.endpoint.encode(message)  # which says why it cannot be sent
        return self._exchanges[type(message)]

    def _is_answered(self, message: Message) -> bool:
        return bool(self._exchange(message).listed)

    def _may_send(self) -> bool:
        """False for the first send to cross the server's ending, which is nobody's fault. `close` will report it."""
        if self.ending is None:
            if self.is_done_sending:
                raise StateError("the client has said goodbye, and can send nothing more")
            return True
        if self._has_crossed or not (self.inbox and (self.endpoint.state.is_final or self._unread_refusal())):
            raise self._report()
        self._has_crossed = True
        return False

    def _queue_all(self, messages: Sequence[Message]) -> None:
        """Queue all of `messages`, or none."""
        calls, endpoint, exchanges = self.calls, self.endpoint, self._exchanges
        if not self._may_send():
            calls.notes += len(messages)
            return
        before, opened = (len(endpoint.outbox), endpoint.state, self._seen, calls.notes), []
        queue = self._queue if self._is_unusual or (self.inbox and self._follows_state) else endpoint.send
        try:
            for message in messages:
                exchange = exchanges.get(type(message))
                if exchange is None or not exchange.listed:
                    queue(message)
                    calls.notes += 1
                else:
                    message, key = calls.with_id(message, exchange.id) if exchange.id else (message, None)
                    queue(message)
                    opened.append((calls.open(exchange, key, None), key))
        except BaseException:
            count, state, self._seen, calls.notes = before
            endpoint.unsend(count, state)
            self.is_done_sending = False
            for call, key in reversed(opened):
                calls.withdraw(call, key)
            raise
        self._has_heard = False
        if messages and type(messages[-1]) is type(self._protocol.goodbye):
            self._has_said_goodbye = True
            calls.notes -= not self._is_answered(messages[-1])  # nothing is lost with it

    def _queue(self, message: Message) -> None:
        endpoint, cls = self.endpoint, type(message)
        seen = self._seen.sends[cls] if self.inbox else None
        data = endpoint.encode(message)
        if self.is_done_sending:
            raise endpoint.misplaced(message)
        if self._bare_goodbye and cls is type(self._protocol.goodbye):
            data = data.removesuffix(self._bare_goodbye)  # the end of the stream stands for the end of the line
        if seen and not endpoint.state.sends[cls]:  # it crosses a message that has not been received yet
            endpoint.send_bytes(data)
        else:
            endpoint.send(message, data)
        self._seen = seen or endpoint.state
        self.is_done_sending = bool(self._bare_goodbye) and cls is type(self._protocol.goodbye)

    def _flushing(self, deadline: float) -> Waiting[None]:
        try:
            yield from self._until(
                lambda: not self.is_congested or self.is_closed,
                Signal.ROOM,
                deadline,
                "the server did not take the message in time",
            )
        except (TimeoutError, TooManyUnread) as error:
            self.abandon(error)  # part of a frame has gone out, and the rest must not follow unseen
            raise
        if self.is_congested and not (self.inbox and self.endpoint.state.is_final):
            raise self._report()

    # Receiving

    def receiving(self, deadline: float) -> Waiting[None]:
        """Wait until `take` has something, or the connection has ended."""
        return self._until(lambda: self.inbox or self.ending, Signal.ARRIVAL, deadline, "no message came in time")

    def inherit(self, earlier: "ClientConnection") -> None:
        if earlier.inbox:
            self.inbox.extendleft(item if type(item) is tuple else (item,) for item in reversed(earlier.inbox))
            earlier.inbox.clear()

    def take(self) -> Any:
        if not self.inbox:
            raise self._report()
        item = self.inbox.popleft()
        if type(item) is tuple:
            item = item[0]
        if self._follows_state:
            self._seen = self._seen.receives[type(item)] or self._seen
            self.is_told |= self.endpoint.state.is_final and not self.inbox
        if isinstance(item, Exception):
            raise item
        return item

    @contextmanager
    def streaming(self) -> Iterator[PartsInbox]:
        """A waiter for a reply in parts. Those that are not taken from it go to the inbox."""
        self._streams.append(parts := PartsInbox())
        try:
            yield parts
        finally:
            parts.is_abandoned = True
            self._streams = [other for other in self._streams if other is not parts]
            self.give_back(*parts)

    def awaiting(self, waiter: Waiter, deadline: float) -> Waiting[None]:
        return self._until(waiter.done, Signal.ARRIVAL, deadline, "no reply came in time")

    def awaiting_part(self, parts: PartsInbox, deadline: float) -> Waiting[None]:
        yield from self._until(lambda: parts or parts.is_complete, Signal.ARRIVAL, deadline, "no reply came in time")

    def give_back(self, *replies: Any) -> None:
        """Put in the inbox what a caller was given, and did not stay for."""
        self._store([(reply,) for reply in replies if isinstance(reply, Message | DecodeError)], None)

    def _deliver(self, items: list[Any], size: int) -> None:
        endpoint, calls = self.endpoint, self.calls
        if not items:
            return
        self._has_heard, self._last_batch, before = True, len(items), endpoint.state
        fatal = items.pop() if type(items[-1]) is DecodeError and items[-1].fatal else None
        if self._follows_state:
            items = [
                item
                if endpoint.accept(item) or isinstance(item, DecodeError)
                else UnexpectedMessage(item, repr(endpoint.state.name))
                for item in items
            ]
        unread = calls.sort(items, self._driver.time()) if calls.by_id or calls.in_order else items
        if unread and not self.inbox and self._follows_state:
            self._seen = _state_before(unread[0], items, before)
        self._store(unread, size if len(unread) == len(items) else None, size / max(1, len(items)))
        if fatal:
            self._give_up(fatal)
        elif endpoint.state.is_final:
            self.is_told |= not self.inbox
            self._is_unusual = True
            self._fail_calls(ConnectionClosed("the server has ended the conversation"))
        if calls.doubt:
            self._driver.deadline_moved()
        if self._blocked and self._protocol.request_id:
            self._driver.signal(Signal.ROOM)

    def _store(self, unread: list[Any], size: float | None, average: float = 0) -> None:
        if unread:
            self.inbox.put(unread, self._weigh(unread) if size is None else size)
            self._has_strays = True
        for parts in self._streams:
            if parts.fresh:
                parts.put(parts.fresh, average * len(parts.fresh))
                parts.fresh = []
        self._driver.signal(Signal.ARRIVAL)
        if (unread or self._streams) and self._unread_size() > min(READ_AHEAD, self._max_unread):
            self._hold_back()

    def _weigh(self, items: list[Any]) -> int:
        size, encode = 0, self.wire.from_server.encode
        for item in items:
            item = item[0] if type(item) is tuple else item
            with suppress(EncodeError):
                size += len(item.data if isinstance(item, DecodeError) else encode(getattr(item, "message", item)))
        return size

    def _unread_size(self) -> float:
        return self.inbox.size + sum(parts.size for parts in self._streams)

    def _hold_back(self) -> None:
        """Stop reading, so that the server waits; unless someone here needs what lies further on."""
        is_over = self._unread_size() > self._max_unread
        if self._is_closing:
            if is_over:
                self.inbox.clear()
            return
        waiting = (call for call in self.calls if call.is_awaited and type(call.waiter) is not PartsInbox)
        if is_over:
            for call in waiting:
                fail(call, self._too_many())
            self._driver.signal(Signal.ROOM)
        if is_over or not (self._blocked or any(waiting)):
            self._is_paused = self._is_unusual = True
            self.link.pause_reading()

    def _read_on(self) -> None:
        if self._is_paused and self.ending is None:
            if self._unread_size() > self._max_unread and not self._is_closing:
                raise self._too_many()
            self._is_paused, self._is_unusual = False, bool(self._bare_goodbye) or self.is_done_sending
            self.link.resume_reading()
            self._driver.deadline_moved()

    def _too_many(self) -> TooManyUnread:
        count = len(self.inbox) + sum(map(len, self._streams))
        return TooManyUnread(
            f"{count:,} messages are unread, which is over max_unread={self._max_unread:,} bytes: receive some first"
        )

    def _take_stray(self) -> Any:
        """The first unread item that is no request's reply."""
        for index, item in enumerate(self.inbox if self._has_strays else ()):
            if type(item) is not tuple:
                del self.inbox[index]
                return item
        self._has_strays = False
        return None

    def _unread_refusal(self) -> Any:
        """The server's last message, if that is an error and has not been received."""
        last = self.inbox[-1] if self.inbox else None
        last = last[0] if type(last) is tuple else last
        return last if type(last) in self._protocol.error_types else None

    def _take_refusal(self, listed: Sequence[type[Message]]) -> Any:
        """A server that sends a client away may do so before the request arrives."""
        if self._unread_refusal() and type(self.inbox[-1]) in listed:
            self.is_told = True
            return self.inbox.pop()
        return None

    def _until(self, is_done: Callable[[], object], signal: Signal, deadline: float, late: str) -> Waiting[None]:
        self._blocked += 1
        try:
            has_waited = False
            while not is_done():
                self._read_on()
                if has_waited and self._driver.time() >= deadline:
                    raise TimeoutError(late)
                yield Wait(signal, deadline)
                has_waited = True
        finally:
            self._blocked -= 1

    # Endings

    def closing(self, timeout: float | None) -> Waiting[None]:
        """Say goodbye, and wait until the server is known to have all that was sent. Raises if it is not."""
        if self._is_closing:
            return
        self._is_closing = self._is_unusual = True
        try:
            yield from self.finishing(self._protocol.goodbye)
            yield from self._while_progressing(self._is_over, lambda: self._patience(timeout))
            if self.ending is None and (self.calls.owed or self.link.undelivered()):
                error = TimeoutError(f"the server stopped responding, and {self._shortfall()}")
                self.abandon(error)
                raise error
            self.report_loss()
        finally:
            self.is_told = True
            self._end(ConnectionClosed("the client has been closed"))
            if self.link.unsent():
                self.link.reset()
            self.link.close()

    def finishing(self, goodbye: Message | None) -> Waiting[None]:
        """Send `goodbye`, if this is a time to say it, and then nothing more."""
        self._read_on()
        self.flush()
        # Many servers drop what they have yet to send, once a client has closed its side.
        yield from self._while_progressing(lambda: not self._is_owed(), lambda: CONFIRMED_WAIT)
        if self.ending is None and not self.is_done_sending:
            if goodbye is not None and self.endpoint.state.sends[type(goodbye)] and not self._has_said_goodbye:
                self._queue(goodbye)
            self.is_done_sending = self._is_unusual = True
            self.flush()
            self.link.write_eof()

    def report_loss(self) -> None:
        """Raise if the connection has ended with something sent that the server may not have, unless that is known."""
        if self.ending and not self.is_told and (loss := self.loss(self._unread_refusal())):
            self.is_told = True
            raise loss

    def loss(self, last_word: object) -> ConnectionLost | None:
        is_refused = type(last_word) in self._protocol.error_types
        is_suspect = is_refused or self._has_crossed or isinstance(self.ending, ConnectionLost)
        if not (self.calls.owed or (is_suspect and self.calls.notes > self.calls.notes_confirmed)):
            return None
        return ConnectionLost(
            f"{self.ending}{f' after {brief(repr(last_word))}' * is_refused}, and {self._shortfall()}"
        )

    def abandon(self, cause: BaseException) -> None:
        """Reset the connection, so that the server takes nothing that is cut short for whole."""
        self._end(ConnectionClosed(f"the connection was given up: {cause}"))
        self.is_told = True
        self.link.reset()

    def _is_owed(self) -> bool:
        return self.calls.owed > 0 or any(call.is_awaited for call in self.calls)

    def _is_over(self) -> bool:
        return self.endpoint.state.is_final and not self._is_owed()

    def _patience(self, timeout: float | None) -> float:
        if self._is_owed() or self.link.undelivered():
            return timeout or OWED_WAIT
        unconfirmed = self.calls.notes - self.calls.notes_confirmed
        if unconfirmed > self._has_heard:  # a single note, such as a subscription, can be no backlog
            return min(timeout or inf, UNCONFIRMED_WAIT)
        return CONFIRMED_WAIT

    def _while_progressing(self, is_done: Callable[[], bool], patience: Callable[[], float]) -> Waiting[None]:
        mark, since = None, 0.0
        while self.ending is None and not is_done():
            now = self._driver.time()
            if mark != (mark := (self.link.undelivered(), self.calls.answered)):
                since = now
            if now >= (deadline := since + patience()):
                return
            yield Wait(Signal.ARRIVAL, min(deadline, now + 0.1))  # nothing signals what the server's machine takes

    def _shortfall(self) -> str:
        if owed := self.calls.owed:
            return f"{owed:,} of the requests that were sent got no reply"
        return "the server may not have all that was sent"

    def _give_up(self, error: DecodeError) -> None:
        """The rest of the stream cannot be read."""
        if any(call.is_awaited for call in self.calls):
            self.calls.fail_all(error)
            self.is_told = True
        else:
            self._store([error], None)
        self._end(ConnectionClosed(f"the connection has ended: {error}"))
        self.link.close()

    def _end(self, ending: Exception) -> None:
        if self.ending is None:
            self._store(self.calls.settle(is_last_chance=True), None)
            self.ending, self._is_unusual, self._call_deadline = ending, True, inf
            self._fail_calls(ending)
        for signal in Signal:
            self._driver.signal(signal)

    def _fail_calls(self, error: Exception) -> None:
        for call in sorted((call for call in self.calls if call.is_awaited), key=lambda call: call.number):
            fail(call, self._take_refusal(call.exchange.listed) or self._report(error))

    def _report(self, ending: Exception | None = None) -> Exception:
        """The ending, to raise. Each raise gets a copy, since an exception gathers the tracebacks of all."""
        ending = ending or self.ending or ConnectionClosed("the server has ended the conversation")
        self.is_told, refusal = True, self._unread_refusal()
        error = type(ending)(f"{ending}, after {brief(repr(refusal))}" if refusal else str(ending))
        error.__cause__ = ending.__cause__
        return error


def _state_before(first_unread: Any, items: list[Any], state: State) -> State:
    for item in items:
        if item is first_unread or (type(first_unread) is tuple and item is first_unread[0]):
            break
        state = state.receives[type(item)] or state
    return state
