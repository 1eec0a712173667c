"""`ClientConnection`: a client's side of one connection, under the blocking, async and in-memory clients."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any, cast

from msgspec.structs import force_setattr

from ..errors import ConnectionClosed, ConnectionLost, DecodeError, StateError, TooManyUnread, UnexpectedMessage, brief
from ..protocol.decoder import RESTART_SILENCE
from ..protocol.exchanges import Exchange
from ..protocol.wire import Wire
from ..schema.message import Message
from .calls import Call, Calls, Waiter, fail
from .endpoint import Endpoint
from .heartbeat_timer import HeartbeatTimer
from .inbox import PartsInbox
from .link import HIGH_WATER, STREAM, DatagramLink, Link, Traits, UnreliableLink
from .lossy_calls import SHORTEST_GUARD, LossyCalls
from .mailbox import Mailbox
from .states import State, unchecked_state
from .waits import ARRIVAL, FREE_ID, ROOM, Driver, Signal, Waiting

MAX_ABANDONED = 1 << 16  # requests that are remembered in case their replies still come
TURN_POLL = 0.05
_NOT_TAKEN = "the server did not take the message in time, and may lack earlier ones too"
_NO_TURN = "the server did not take earlier messages in time, so nothing was sent"
_NO_REPLY = "no reply came in time"


class GivenUp(ConnectionLost, ConnectionClosed):
    """We ended it ourselves, and not in good order."""


class ClientConnection:
    link: Link

    def __init__(self, wire: Wire[Any, Any], driver: Driver, max_unread: int, traits: Traits = STREAM) -> None:
        self.wire, self.driver = wire, driver
        self._protocol, self._exchanges = wire.protocol, wire.protocol.exchanges
        self.endpoint = Endpoint(wire, "client")
        self.endpoint.set_link(traits)
        self.is_lossy = not traits.is_reliable
        self.calls = (
            LossyCalls(wire.protocol, driver.time, may_duplicate=traits.is_datagram)
            if self.is_lossy
            else Calls(wire.protocol, driver.time)
        )
        heartbeat = wire.protocol.heartbeat_of("client")
        self.heartbeat = HeartbeatTimer(heartbeat, driver.time()) if heartbeat else None
        self.mailbox = Mailbox(wire.from_server, self.calls, driver, max_unread)
        self.inbox = self.mailbox.inbox
        self._follows_state = wire.protocol.table.declared
        self._seen = self.endpoint.state
        """The state as of the messages that have been received, while there are others in the inbox."""
        self._bare_goodbye = wire.from_client.framing.bare_ending
        self._inspects_messages = bool(self.heartbeat or self.endpoint.tracker or self.endpoint.decoder.tracker)
        """Whether something needs to see each message."""
        self._needs_slow_path = bool(self._bare_goodbye) or self._inspects_messages or traits != STREAM
        """Whether a message needs more than encoding and a look at the state table."""
        self.ending: Exception | None = None
        """Why nothing more will arrive, once that is so."""
        self.is_ending_reported = False
        """Whether the user knows of the ending."""
        self.has_crossed = False
        """Whether something was sent too late for the server, which had closed."""
        self.has_heard = False
        """Whether anything has arrived since the last `send`."""
        self.is_congested = self._is_closed = self._is_done_sending = self._has_said_goodbye = False
        self._last_word: type[Any] | None = None
        self._written = self._last_batch = 0
        self._call_deadline = inf
        self._fast_requests = {
            cls: (exchange, wire.protocol.request_id or "", exchange.id.unset, self.calls.ids[cls])
            for cls, exchange in self._exchanges.items()
            if exchange.id and not exchange.parts and not self._follows_state
        }
        self._plain_notes = frozenset(
            cls
            for cls, exchange in self._exchanges.items()
            if not (exchange.listed or self._follows_state or cls is type(wire.protocol.goodbye))
        )
        self._plain_pushes = frozenset(
            () if self._follows_state or self._inspects_messages else wire.protocol.messages["server"]
        )

    @property
    def state(self) -> str:
        return (self._seen if self.inbox else self.endpoint.state).name

    @property
    def shortfall(self) -> str:
        if owed := self.calls.owed:
            return f"{owed:,} of the requests that were sent got no reply"
        return "the server may not have all that was sent"

    def inherit(self, earlier: "ClientConnection") -> None:
        if self.endpoint.traits.is_permanent:
            cast(LossyCalls, self.calls).inherit(cast(LossyCalls, earlier.calls))

    def is_alone(self) -> bool:
        """Whether requests seem to come one at a time."""
        return self._last_batch <= 1 and len(self.calls.by_id) + self.calls.in_order <= 1

    # What the link reports

    def opened(self, link: Link) -> None:
        self.link = self.mailbox.link = link
        self.driver.deadline_moved()

    def received(self, data: bytes) -> None:
        if self.ending is not None:
            return
        decoder, calls = self.endpoint.decoder, self.calls
        position, items = decoder.position, decoder.feed(data)
        if decoder.missing:
            self.endpoint.note_unfinished(self.driver.time())
            if self.heartbeat:
                self.heartbeat.heard()
        if items and type(items[-1]) in self._plain_pushes and not (calls.by_id or calls.in_order or calls.guess):
            self.has_heard, self._last_batch, self._last_word = True, len(items), type(items[-1])
            self.mailbox.store(items, decoder.position - position)
        elif items:
            self._deliver(items, decoder.position - position, self.driver.time())
        if decoder.missing:
            self.driver.deadline_moved()

    def input_ended(self, cleanly: bool) -> None:
        if self.ending is None and not cleanly and self.endpoint.decoder.missing:
            self.end(ConnectionLost("the connection was cut inside a message"))
        elif self.ending is None:
            if items := self.endpoint.ended(cleanly):
                self._deliver(items, 0, self.driver.time())
            self.has_crossed |= not self._is_done_sending and self.link.undelivered() > 0
            is_explained = self.endpoint.state.is_final or self._last_word in self._protocol.error_types
            if self.calls.owed and not is_explained:
                self.end(ConnectionLost(f"the server closed the connection, and {self.shortfall}"))
            self.end(ConnectionClosed("the connection has ended"))
        self.link.close()

    def congested(self, is_congested: bool) -> None:
        self.is_congested = is_congested
        if not is_congested:
            self.driver.signal(ROOM)

    def closed(self, error: Exception | None) -> None:
        self._is_closed = True
        if error is None or self.endpoint.state.is_final:
            self.end(ConnectionClosed("the connection has ended"))
        else:
            lost = ConnectionLost(f"the connection was lost: {getattr(error, 'strerror', None) or error}")
            lost.__cause__ = error
            self.end(lost)

    # Time

    def next_deadline(self, beats: bool = True) -> float:
        beat_at = self.heartbeat.due if self.heartbeat and beats and self.ending is None else inf
        if self.ending or self.mailbox.is_paused:  # with reading paused, silence is our own doing
            return min(self._call_deadline, beat_at)
        return min(self._call_deadline, self.endpoint.next_deadline(), self.calls.deadline, beat_at)

    def expire(self, now: float, beats: bool = True) -> None:
        if not (self.ending or self.mailbox.is_paused):
            if items := self.endpoint.expire(now):
                self._deliver(items, 0, now)
            if self.calls.deadline != inf and min(self.calls.deadline, self._call_deadline) <= now:
                self.mailbox.store(self.calls.settle())
        if self._call_deadline <= now:
            self._time_out_calls(now)
        if self.heartbeat and beats and self.heartbeat.due <= now and self.ending is None:
            self._beat(self.heartbeat, now)

    def _beat(self, heartbeat: HeartbeatTimer, now: float) -> None:
        message, exchange = heartbeat.message, self._exchanges[type(heartbeat.message)]
        if self.mailbox.is_paused:
            heartbeat.heard()
        if heartbeat.has_stopped(now):
            self.end(ConnectionLost(f"the server has answered no heartbeat for {heartbeat.timeout:g} seconds"))
            self.link.reset()
            return
        is_allowed = self.endpoint.state.sends[type(message)] and not (self._is_done_sending or self.is_congested)
        is_clear = not exchange.listed or (self.calls.clear_at(message, now) <= now and not self.calls.desync_reason)
        has_id = not (exchange.listed and exchange.id) or len(self.calls.by_id) < getattr(exchange.id, "count", 0)
        heartbeat.beat(
            now, wants_reply=bool(is_allowed and is_clear and has_id and exchange.listed and not self.is_lossy)
        )
        if is_allowed and is_clear and has_id:
            message, key = (
                self.calls.with_id(message, exchange.id) if exchange.id and exchange.listed else (message, None)
            )
            self._queue(message)
            self._note_sent([message])
            if exchange.listed:
                call = self.calls.open(exchange, key, heartbeat, message)
                call.is_beat, call.deadline = True, now + SHORTEST_GUARD
            self.flush()

    def _time_out_calls(self, now: float) -> None:
        late = [call for call in self.calls if call.deadline <= now and call.is_awaited]
        is_cut_short = any(call.end > self._written - self.link.unsent() for call in late) and self.is_congested
        for call in late:
            fail(call, TimeoutError(_NOT_TAKEN if is_cut_short else _NO_REPLY))
        if is_cut_short:
            self.abandon(TimeoutError(_NOT_TAKEN))
        elif sum(call.waiter is not None and not call.is_awaited for call in self.calls) > MAX_ABANDONED:
            self.abandon(TimeoutError(f"over {MAX_ABANDONED:,} requests were never answered"))
        soonest = min((call.deadline for call in self.calls if call.is_awaited), default=inf)
        self._call_deadline = max(soonest, now + 0.01)  # not at once, since each check visits every call

    # Sending

    def try_fast_send(self, messages: Sequence[Message]) -> bool:
        """The fast path of `sending`, for notes with no state to follow. Then wait by `flushing`, if congested.

        False if this is not that case.
        """
        if self.is_congested or self._needs_slow_path or self.endpoint.queued:
            return False
        if not self._plain_notes.issuperset(map(type, messages)):
            return False
        data = b"".join(map(self.endpoint.encode, messages))
        self.calls.notes += len(messages)
        self.has_heard = False
        self._written += len(data)
        self.link.write(data)
        return True

    def taking_turn(self, message: Message) -> Waiting:
        """On a lossy link, wait until the reply to `message` could not be taken for another's."""
        calls, decoder, time = self.calls, self.endpoint.decoder, self.driver.time
        link, position, began = cast(UnreliableLink, self.link), decoder.position, time()

        def is_stale() -> bool:  # a reply must not be joined to the rest of an earlier one either
            return bool(decoder.missing) and decoder.position == position and decoder.patience is None

        def is_clear() -> bool:
            return bool(self.ending) or (
                calls.clear_at(message, time()) <= time() and not (is_stale() and time() < began + 2 * RESTART_SILENCE)
            )

        while not is_clear():
            with suppress(TimeoutError):
                yield from self.mailbox.until(is_clear, ARRIVAL, time() + TURN_POLL, "")
        if decoder.missing and link.silence >= RESTART_SILENCE:
            self.mailbox.store(decoder.discard())
        rested = time() + self.endpoint.traits.turnaround - link.silence
        while time() < rested:
            yield ARRIVAL, rested

    def sending(self, messages: Sequence[Message], deadline: float) -> Waiting:
        if self.is_congested or self._protocol.request_id:
            yield from self.making_room([message for message in messages if self._exchange(message).listed], deadline)
        if self._may_send():
            self._queue_all(messages)
            self.flush()
            if self.is_congested:
                yield from self.flushing(deadline)
        else:
            self.calls.notes += len(messages)

    def sending_bytes(self, data: bytes, deadline: float) -> Waiting:
        """Send bytes that are not followed. The state is then unknown, and so anything is allowed."""
        self.stop_checking()
        if self._may_send():
            self.endpoint.send_bytes(data)
            self.flush()
            yield from self.flushing(deadline)

    def stop_checking(self) -> None:
        self._seen = self.endpoint.state = unchecked_state(self._protocol)

    def send_last(self, goodbye: Message | None) -> None:
        if self.ending is None and not self._is_done_sending:
            if goodbye is not None and self.endpoint.state.sends[type(goodbye)] and not self._has_said_goodbye:
                self._queue(goodbye)
            self._is_done_sending = self._needs_slow_path = True
            self.flush()
            self.link.write_eof()

    def try_fast_request(self, message: Message, future: Waiter) -> bool:
        """The fast path of `request`, for the commonest case: a fresh id, no states, no deadline.

        False if this is not that case.
        """
        if (prepared := self._fast_requests.get(type(message))) is None or self.is_congested or self._needs_slow_path:
            return False
        (exchange, name, unset, ids), calls, endpoint = prepared, self.calls, self.endpoint
        if getattr(message, name) not in unset or (key := next(ids)) in calls.by_id:
            return False
        if calls.notes != calls.notes_confirmed or self.mailbox.is_paused or endpoint.queued > HIGH_WATER:
            return False
        force_setattr(message := message.__copy__(), name, key)  # type: ignore[attr-defined]
        endpoint.outbox.append(data := endpoint.encode(message))
        endpoint.queued += len(data)
        calls.by_id[key] = Call(exchange, future, 0, 0, True)
        return True

    def request(self, message: Message, waiter: Waiter, deadline: float) -> bool:
        """Queue `message`, and have its reply given to `waiter`. False if it must wait for `making_room`."""
        calls, endpoint, key = self.calls, self.endpoint, None
        exchange = self._exchanges.get(type(message)) or self._exchange(message)
        if exchange.parts and type(waiter) is not PartsInbox:
            raise TypeError(f"the reply to {type(message).__name__} comes in parts: use stream(), not request()")
        if self.ending is None:
            if self.is_congested:
                return False
            if field := exchange.id:
                if len(calls.by_id) >= field.count:
                    return False
                message, key = calls.with_id(message, field)
            elif calls.desync_reason:
                raise calls.desync_error()
        if not (self._needs_slow_path or self.inbox or self.mailbox.is_paused):
            endpoint.send(message)
        elif (reply := self._request_checked(message, exchange)) is not None:
            fail(Call(exchange, waiter, 0, 0), reply)
            return True
        call = calls.open(exchange, key, waiter, message)
        if deadline != inf:
            call.deadline, call.end = deadline, self._written + endpoint.queued
            if deadline < self._call_deadline:
                self._call_deadline = deadline
                self.driver.deadline_moved()
        if endpoint.queued > HIGH_WATER:
            self.flush()
        return True

    def requesting(self, message: Message, waiter: Waiter, deadline: float) -> Waiting:
        """As `request`, with the waiting done and the message written."""
        is_timed = self.is_lossy and type(waiter) is not PartsInbox  # so that it is known when it was given up
        while not self.request(message, waiter, deadline if is_timed else inf):
            yield from self.making_room([message], deadline)
        self.flush()
        if self.is_congested:
            with suppress(ConnectionClosed, ConnectionLost):  # the waiter has that, or the refusal that came first
                yield from self.flushing(deadline)

    def making_room(self, requests: Sequence[Message], deadline: float) -> Waiting:
        """Wait until the server has taken what was sent before, and there are ids for `requests`."""
        calls, counts = self.calls, [field.count for message in requests if (field := self._exchange(message).id)]
        if (spare_ids := min(counts) - len(counts) if counts else inf) < 0:
            name = self._protocol.request_id
            raise StateError(f"{len(counts):,} requests cannot be in flight, since {name!r} has {min(counts):,} values")

        def has_ids() -> bool:
            return self.ending is not None or len(calls.by_id) <= spare_ids

        while self.is_lossy and requests and self.driver.time() < deadline:  # ids come free with time, too
            calls.clear_at(requests[0], self.driver.time())
            if has_ids():
                break
            yield FREE_ID, self.driver.time() + TURN_POLL
        while self.ending is None and (self.is_congested or not has_ids()):
            yield from self.mailbox.until(lambda: self.ending or not self.is_congested, ROOM, deadline, _NO_TURN)
            is_exhausted, answered = not has_ids() and not calls.is_owed, calls.answered
            try:
                yield from self.mailbox.until(has_ids, FREE_ID, deadline, "every id was in flight, so nothing was sent")
            except TimeoutError:
                # To use an id again could give a wrong reply.
                if is_exhausted and calls.answered == answered and not self.is_lossy:
                    self.abandon(TimeoutError("every id is held by a request that was never answered"))
                raise
            finally:
                if len(calls.by_id) < spare_ids + len(counts):
                    self.driver.signal(FREE_ID, 1)  # in case this caller does not take the one that it was woken for

    def flush(self) -> None:
        if self.endpoint.queued:
            self._written += self.endpoint.queued
            if self.endpoint.traits.is_datagram:
                cast(DatagramLink, self.link).write_each(self.endpoint.data_to_send())
            else:
                self.link.write(b"".join(self.endpoint.data_to_send()))
            if self._is_done_sending:
                self.link.write_eof()

    def _exchange(self, message: Message) -> Exchange:
        if type(message) not in self._exchanges:
            self.endpoint.encode(message)  # which says why it cannot be sent
        return self._exchanges[type(message)]

    def _may_send(self) -> bool:
        """False for the first send after a close that the user has yet to receive. `close` reports its loss."""
        if self.ending is None:
            if self._is_done_sending:
                raise StateError("the client has said goodbye, and can send nothing more")
            return True
        if self.has_crossed or not (self.inbox and (self.endpoint.state.is_final or self._unread_refusal())):
            raise self._report()
        self.has_crossed = True
        return False

    def _request_checked(self, message: Message, exchange: Exchange) -> Any:
        """Gives the reply, if that is known already."""
        if self._may_send():
            self.mailbox.read_on()
            self._queue(message)
            self._note_sent([message])
        reply = None if exchange.listed or exchange.id else self.mailbox.take_stray()
        if reply is None and (self.ending or self.endpoint.state.is_final):
            reply = self._take_refusal(exchange) or self._report()
        self.calls.notes += reply is not None
        return reply

    def _queue_all(self, messages: Sequence[Message]) -> None:
        """Queue all of `messages`, or none."""
        calls, endpoint, exchanges = self.calls, self.endpoint, self._exchanges
        before, opened = (len(endpoint.outbox), endpoint.state, self._seen, calls.notes), []
        point = endpoint.tracker.point if endpoint.tracker else None
        queue = self._queue if self._needs_slow_path or (self.inbox and self._follows_state) else endpoint.send
        try:
            for message in messages:
                exchange = exchanges.get(type(message))
                if exchange is None or not exchange.listed:
                    queue(message)
                    calls.notes += 1
                else:
                    message, key = calls.with_id(message, exchange.id) if exchange.id else (message, None)
                    queue(message)
                    opened.append((calls.open(exchange, key, None, message), key))
        except BaseException:
            count, state, self._seen, calls.notes = before
            endpoint.unsend(count, state)
            self._is_done_sending = False
            if endpoint.tracker and point:
                endpoint.tracker.point = point
            for call, key in reversed(opened):
                calls.withdraw(call, key)
            raise
        self.has_heard = False
        self._note_sent(messages)
        if messages and type(messages[-1]) is type(self._protocol.goodbye):
            self._has_said_goodbye = True
            calls.notes -= not exchanges[type(messages[-1])].listed  # nothing is lost with it

    def _queue(self, message: Message) -> None:
        endpoint, cls = self.endpoint, type(message)
        data, seen = endpoint.encode(message), self._seen.sends[cls] if self.inbox else None
        if self._is_done_sending:
            raise endpoint.misplaced(message)
        if is_bare := bool(self._bare_goodbye) and cls is type(self._protocol.goodbye):
            data = data.removesuffix(self._bare_goodbye or b"")  # the end of the stream stands for the line's
        if seen and not endpoint.state.sends[cls]:  # it crosses a message that has not been received yet
            endpoint.send_bytes(data)
        else:
            endpoint.send(message, data)
        self._seen, self._is_done_sending = seen or endpoint.state, is_bare
        if endpoint.tracker:
            endpoint.tracker.step(cls)

    def _note_sent(self, messages: Sequence[Message]) -> None:
        for message in messages if self.endpoint.decoder.tracker else ():
            self.endpoint.decoder.follow(message)
        if self.heartbeat:
            self.heartbeat.see(messages, self.driver.time())
            self.driver.deadline_moved()

    def flushing(self, deadline: float) -> Waiting:
        try:
            yield from self.mailbox.until(lambda: not self.is_congested or self._is_closed, ROOM, deadline, _NOT_TAKEN)
        except (TimeoutError, TooManyUnread) as error:
            self.abandon(error)  # part of a frame has gone out, and the rest must not follow unseen
            raise
        if self.is_congested and not (self.inbox and self.endpoint.state.is_final):
            raise self._report()

    # Receiving

    def receiving(self, deadline: float) -> Waiting:
        """Wait until `take` has something, or the connection has ended."""
        return self.mailbox.until_message(lambda: self.inbox or self.ending, deadline)

    def awaiting(self, waiter: Waiter, deadline: float) -> Waiting:
        try:
            yield from self.mailbox.until(waiter.done, ARRIVAL, deadline, _NO_REPLY)
        except TimeoutError:
            self.mailbox.store(self.calls.settle())
            if not waiter.done():
                raise

    def awaiting_part(self, parts: PartsInbox, deadline: float) -> Waiting:
        return self.mailbox.until(lambda: parts or parts.is_complete, ARRIVAL, deadline, _NO_REPLY)

    def take(self) -> Any:
        if not self.inbox:
            raise self._report()
        if type(item := self.inbox.popleft()) in self._plain_pushes:
            return item
        if type(item) is tuple:
            item = item[0]
        if self._follows_state:
            self._seen = self._seen.receives[type(item)] or self._seen
            self.is_ending_reported |= self.endpoint.state.is_final and not self.inbox
        if isinstance(item, Exception):
            raise item
        return item

    def _deliver(self, items: list[Any], size: int, now: float) -> None:
        endpoint, calls, count, in_flight = self.endpoint, self.calls, len(items), len(self.calls.by_id)
        self.has_heard, self._last_batch, before = True, count, endpoint.state
        self._last_word = type(items[-1])
        fatal = items.pop() if type(items[-1]) is DecodeError and items[-1].fatal else None
        if self._inspects_messages:
            self._note_received(items, now)
        if self._follows_state:
            items = [item if endpoint.accept(item) else self._misplaced(item) for item in items]
        unread = calls.match(items, now) if calls.by_id or calls.in_order or calls.guess else items
        if unread and self._follows_state and not self.inbox:
            self._seen = _state_before(unread[0], items, before)
        if unread or self.mailbox.blocked or self.mailbox.streams or self.mailbox.discards:
            self.mailbox.store(unread, size if len(unread) == count else None, size / count)
            if self.mailbox.blocked and (freed := in_flight - len(calls.by_id)):
                self.driver.signal(FREE_ID, freed)
        if fatal:
            self._give_up(fatal)
        elif endpoint.state.is_final:
            self.is_ending_reported |= not self.inbox
            self._needs_slow_path = True
            self._fail_calls()
        if calls.ambiguity or self.is_lossy:
            self.driver.deadline_moved()

    def _note_received(self, items: list[Any], now: float) -> None:
        self.endpoint.note_received(items)
        if self.heartbeat:
            self.heartbeat.heard()
            self.heartbeat.see(items, now)
            self.driver.deadline_moved()

    def _misplaced(self, item: Any) -> Exception:
        return item if isinstance(item, DecodeError) else UnexpectedMessage(item, repr(self.endpoint.state.name))

    # Endings

    def abandon(self, cause: BaseException) -> None:
        """Reset the connection, so that the server takes nothing that is cut short for whole."""
        self.end(GivenUp(f"the connection was given up: {cause}"))
        self.is_ending_reported = True
        self.link.reset()

    def end(self, ending: Exception) -> None:
        if self.ending is None:
            self.mailbox.store(self.calls.settle(is_last_chance=True))
            self.ending, self._needs_slow_path, self._call_deadline = ending, True, inf
            self.mailbox.is_paused = False
            self._fail_calls()
        for signal in Signal:
            self.driver.signal(signal)

    def _give_up(self, error: DecodeError) -> None:
        """The rest of the stream cannot be read."""
        if any(call.is_awaited for call in self.calls):
            self.calls.fail_all(error)
            self.is_ending_reported = True
        else:
            self.mailbox.store([error])
        self.end(ConnectionClosed(f"the connection has ended: {error}"))
        self.link.close()

    def _fail_calls(self) -> None:
        for call in sorted((call for call in self.calls if call.is_awaited), key=lambda call: call.number):
            fail(call, self._take_refusal(call.exchange) or self._report())

    def _unread_refusal(self) -> Any:
        """The server's last message, if that is an error and has not been received."""
        return self.mailbox.last if type(self.mailbox.last) in self._protocol.error_types else None

    def _take_refusal(self, exchange: Exchange) -> Any:
        """A server that sends a client away may do so before the request arrives."""
        if self._unread_refusal() and type(self.inbox[-1]) in exchange.listed:
            self.is_ending_reported = True
            return self.inbox.pop()
        return None

    def _report(self) -> Exception:
        """The ending, to raise. Each raise gets a copy, since an exception gathers the tracebacks of all."""
        ending = self.ending or ConnectionClosed("the server has ended the conversation")
        self.is_ending_reported, refusal = True, self._unread_refusal()
        error = type(ending)(f"{ending}, after {brief(repr(refusal))}" if refusal else str(ending))
        error.__cause__ = ending.__cause__
        return error


def _state_before(first_unread: Any, items: list[Any], state: State) -> State:
    for item in items:
        if item is first_unread or (type(first_unread) is tuple and item is first_unread[0]):
            break
        state = state.receives[type(item)] or state
    return state
