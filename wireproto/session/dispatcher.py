"""The receiving half of a server's connection: it puts each message to its method, once nothing holds it back."""

from collections.abc import Awaitable, Iterator
from itertools import chain
from math import inf
from types import CoroutineType
from typing import Any, Protocol

from ..errors import DecodeError
from ..schema.message import Message
from .answers import Request, current_request
from .backlog import Backlog
from .faults import Fault, Reason
from .handler import Handler
from .methods import Methods
from .output import Output
from .runner import GRACE, Runner, checked
from .service import Service

# How much of one peer's input is handled in one time slice, before the others get theirs.
SLICE_BYTES = 8 << 10
SLICE_ERRORS = 16
MANY = 16  # connections, from which several reads are likely in one turn of the loop
_NOTHING: Iterator[Any] = iter(())


class Owner(Protocol):
    """The connection."""

    service: Service
    output: Output
    handler: Handler[Any]
    runner: Runner | None

    @property
    def has_timers(self) -> bool: ...
    def need_runner(self) -> Runner: ...
    def resume(self) -> None: ...
    def wake_at(self, at: float) -> None: ...
    def look_again(self) -> None: ...
    def depart(self) -> None: ...
    def end(self) -> None: ...
    def fail(self, fault: Fault) -> None: ...
    def crash(self, error: BaseException) -> None: ...


class Dispatcher:
    __slots__ = (
        "_bad_run",
        "_items",
        "_methods",
        "_next",
        "_output",
        "_owner",
        "_request",
        "_service",
        "_slice_is_due",
        "backlog",
        "checks_each_message",
        "ending",
        "is_closing",
        "is_held",
        "is_stopped",
        "is_stuck",
    )  # fmt: skip

    def __init__(self, owner: Owner, methods: Methods) -> None:
        self._owner, self._methods, self._service, self._output = owner, methods, owner.service, owner.output
        self._items = _NOTHING
        """What has been decoded and not handled."""
        self._next: Any = None
        """The item that has had to wait. It comes before the others."""
        self.backlog: Backlog | None = None
        self.ending: bool | None = None
        """Once the input has ended: whether it did so cleanly."""
        self._request: Request | None = None
        """The request that a plain method is handling."""
        self.checks_each_message = methods.tracks_requests
        """Whether each message has to be checked against all that could make it wait."""
        self.is_held = False
        """Whether reads have to queue."""
        self.is_stuck = False
        """Whether they wait for more than the next slice."""
        self.is_closing = self.is_stopped = self._slice_is_due = False
        self._bad_run = 0

    def received(self, data: bytes) -> None:
        if self.is_held or len(data) > SLICE_BYTES:
            self._queue(data)
            return
        output, service = self._output, self._service
        decoder, events = output.endpoint.decoder, output.events
        events.source, events.is_open = output, True
        if items := decoder.feed(data):
            service.received += len(items)
            if not output.is_touched:
                output.is_touched = True
                events.touched.append(output)
            if (
                method := self._dispatch(self._one_by_one(items) if decoder.backlog else iter(items))
            ) is not None or self.checks_each_message:
                self._stopped_at(method)
        if decoder.missing or decoder.backlog:
            output.endpoint.note_unfinished(events.clock.time())
            self._plan()
        if len(service.connections) < MANY or output.endpoint.state.is_final or service.flow.lags:
            events.end()  # with a peer congested, each write must be put down to whoever caused it
        else:
            events.end_with_others()

    def run_slice(self) -> None:
        """Handle a fair share of the input that has had to wait."""
        now = self._service.clock.time()
        if self.is_stuck:  # the peer could not be heard meanwhile, so its frame starts afresh
            self.is_stuck, self._output.endpoint.frame_began = False, now
        self.checks_each_message = self._methods.tracks_requests or self._output.is_backed_up
        if self._items is _NOTHING and self.has_bytes:
            self._take_in(self._decode(now))
        self._stopped_at(self.next_method())
        self._plan()

    def expire(self, now: float) -> None:
        if not self.is_held and (items := self._output.endpoint.expire(now)):
            self._take_in(items)
            self._output.touch()
            self.run_slice()

    def next_method(self) -> Awaitable[Any] | None:
        """Go on with what has been decoded, as `_dispatch` does."""
        items, self._items = self._items, _NOTHING
        if self._next is None:
            return self._dispatch(items)
        first, self._next = self._next, None
        method = self._dispatch(chain((first,), items))
        self._items = _NOTHING if self._items is _NOTHING else items
        return method

    @property
    def has_bytes(self) -> bool:
        """Whether there is more to decode."""
        decoder = self._output.endpoint.decoder
        return bool(self.backlog) or decoder.backlog or (self.ending is True and decoder.missing > 0)

    def unhandled(self) -> list[Any]:
        """The next items, if any have arrived. They stay to be handled."""
        items = list(self._items)
        self._items = iter(items) if items or self._next is not None else _NOTHING
        if self._items is _NOTHING and self.has_bytes:
            self._take_in(items := self._decode(self._service.clock.time()))
        return items if self._next is None else [self._next, *items]

    def is_goodbye(self, item: Any) -> bool:
        state = self._output.endpoint.state.receives[type(item)]
        return state is not None and (state.is_final or type(item) is type(self._service.protocol.goodbye))

    def end_if_done(self) -> None:
        """End the connection if all its input is handled, unless a timer may yet answer a request."""
        output, runner = self._output, self._owner.runner
        if self.ending is None or self.is_stuck or self.has_bytes or (runner and runner.jobs):
            return
        is_owing = output.answers and output.answers.is_owing and self._owner.has_timers and not output.is_cut_off
        if is_owing and (output.is_congested or self._service.clock.time() < output.last_active + GRACE):
            self._owner.look_again()
        else:
            self._owner.end()

    def wait(self) -> None:
        """Handle nothing until the next slice."""
        self.is_held = self.is_stuck = True

    def stop(self) -> None:
        self.is_held = self.is_stuck = self.is_stopped = True
        self._items, self._next, self.backlog = _NOTHING, None, None

    def _dispatch(self, items: Iterator[Any]) -> Awaitable[Any] | None:
        """Handle messages in turn, until one has to wait. Gives its async method, if that is why."""
        output, handler, methods = self._output, self._owner.handler, self._methods.by_message
        endpoint = output.endpoint
        if self._service.flow.is_crowded:
            self.checks_each_message = True
        for item in items:
            if self.checks_each_message and not self._begin(item):
                self._next, self._items = item, items
                return None
            cls = type(item)
            if (state := endpoint.state.receives[cls]) is None:
                if endpoint.state.is_final:
                    self._next, self._items = item, items
                    return None
                self._reject(item)
                continue
            endpoint.state = state
            output.handling = cls
            self._bad_run = 0
            try:
                if (method := methods[cls](handler, item)) is None:
                    continue
                if type(method) is not CoroutineType:
                    method = checked(method)
            except Exception as error:
                self._owner.crash(error)
                continue
            self._request = None
            if cls not in self._methods.limits:
                self._items = items
                return method  # type: ignore[no-any-return]
            self._owner.need_runner().run_concurrently(method, cls)
        if self._request:
            self._finish_request()
        return None

    def _begin(self, item: Any) -> bool:
        """Start on `item`, unless it has to wait."""
        service, output, runner, cls = self._service, self._output, self._owner.runner, type(item)
        if self._request:
            self._finish_request()
        if service.stopping or self.is_closing or output.is_backed_up or service.flow.must_wait_for_room(output, cls):
            return False
        if (answers := output.answers) is None:
            return True
        if runner and runner.jobs:
            if self.is_goodbye(item):  # what was asked before it is answered first
                self._owner.depart()
                return False
            if runner.running[cls] >= self._methods.limits.get(cls, inf):
                return False
            if answers.is_full or 0 < service.limits.max_unsent < answers.held_size:
                return False
        self._request = answers.begin(item)
        return True

    def _finish_request(self) -> None:
        if request := self._request:
            self._request = None
            request.answers.finish(request)

    def _reject(self, item: Any) -> None:
        fail = self._owner.fail
        if isinstance(item, DecodeError):
            fail(Fault(Reason.MALFORMED, str(item), item))
        else:
            fail(Fault(Reason.MISPLACED, f"{type(item).__name__} is not allowed now", item))
        if self._request:
            self._request.answers.forget(self._request)
        self._bad_run += not self._output.endpoint.traits.is_permanent
        if isinstance(item, DecodeError) and item.fatal:
            fail(Fault(Reason.BAD_INPUT, item.reason))
        elif 0 < self._service.limits.max_bad_messages < self._bad_run:
            fail(Fault(Reason.BAD_INPUT, "too many bad messages in a row"))

    def _stopped_at(self, method: Awaitable[Any] | None) -> None:
        if method is not None:
            self._owner.need_runner().run_in_order(method, self._output.handling)
        if method is not None or self._next is not None:
            self.wait()
        if self._output.answers:
            current_request.set(None)

    def _queue(self, data: bytes) -> None:
        if self.is_stopped:
            return
        if self.backlog is None:
            self.backlog = Backlog(self._output.link)
        self.backlog.add(data)
        if not self.is_held:
            self._owner.resume()
        elif self.is_stuck and self.backlog.is_paused:
            self._owner.look_again()

    def _take_in(self, items: list[Any]) -> None:
        self._service.received += len(items)
        self._items = self._one_by_one(items) if self._output.endpoint.decoder.backlog else iter(items)

    def _one_by_one(self, items: list[Any]) -> Iterator[Any]:
        """While its reading depends on the state, each message is decoded only once the last has been handled."""
        endpoint = self._output.endpoint
        yield from items
        while endpoint.decoder.backlog and endpoint.decoder.tracker and items and isinstance(items[-1], Message):
            items = endpoint.receive(b"", self._service.clock.time())
            self._service.received += len(items)
            yield from items

    def _decode(self, now: float) -> list[Any]:
        endpoint = self._output.endpoint
        if endpoint.decoder.backlog:
            return endpoint.receive(b"", now)
        if self.backlog:
            return endpoint.receive(self.backlog.take(SLICE_BYTES + endpoint.decoder.min_missing), now)
        return endpoint.ended(self.ending is True)

    def _plan(self) -> None:
        """Decide what comes after a slice."""
        self.is_held = True
        if self.is_stuck:
            return
        if self.has_bytes:
            if not self._slice_is_due:
                self._slice_is_due = True
                self._service.clock.call_soon(self._next_slice)
        elif self.ending is None:
            backlog, self.backlog, self.is_held = self.backlog, None, False
            if backlog is not None:
                backlog.read_on()
            self._owner.wake_at(self._output.endpoint.next_deadline())
        else:
            self.end_if_done()

    def _next_slice(self) -> None:
        self._slice_is_due = False
        self._owner.resume()
