"""`Connection`: one peer of a server. It puts what arrives to a handler, and sees the peer off."""

import logging
from collections.abc import Awaitable, Callable
from itertools import chain
from math import inf
from threading import get_ident
from typing import Any

from ..codec.wire import Wire
from ..errors import DecodeError
from ..schema.message import Message
from ..schema.states import CLOSED
from .answers import Answers, Request, current_request
from .deadlines import Seating
from .endpoint import Endpoint
from .faults import SHUTTING_DOWN, TURN_TOOK_TOO_LONG, Fault, Reason
from .handler import Handler
from .intake import NOTHING, TURN_BYTES, TURN_ERRORS, Intake
from .link import Link, Timer
from .log import log_crash
from .methods import Methods, concurrency
from .output import Output
from .runner import Runner, checked
from .service import Service, Undeliverable
from .states import server_state
from .timers import HandlerTimer, Timers

REVIEW_INTERVAL = 0.25  # seconds between looks at a peer that has closed, or may have, while its methods run


class Connection:
    __slots__ = (
        "_bad_run",
        "_ending",
        "_endpoint",
        "_has_crashed",
        "_has_ended",
        "_has_left",
        "_intake",
        "_is_careful",
        "_is_departing",
        "_is_greeted",
        "_is_held",
        "_is_stuck",
        "_is_unexplained",
        "_methods",
        "_opened",
        "_request",
        "_runner",
        "_timers",
        "_turn_is_due",
        "address",
        "alarm",
        "handler",
        "output",
        "service",
        "table",
    )  # fmt: skip

    def __init__(self, service: Service, methods: Methods, wire: Wire[Any, Any], address: tuple[str, int]) -> None:
        self.service, self._methods, self.address = service, methods, address
        self._endpoint = endpoint = Endpoint(wire, "server", TURN_ERRORS)
        self._intake = Intake(endpoint)
        self.output = output = Output(self, endpoint, service.events, service.flow)
        if methods.tracks_requests:
            output.answers = Answers(wire.protocol, output.queue, output.resume_soon)
        cls = methods.handler
        self.handler: Handler[Any] = cls.__new__(cls)  # so that its __init__ can use these:
        self.handler._connection, self.handler.shared = self, service.shared
        if cls.send is Handler.send:
            setattr(self.handler, "send", output.send)  # noqa: B010 - one call less for each reply
        self.table: Seating | None = None
        self.alarm = inf
        self._runner: Runner | None = None
        self._timers: Timers | None = None
        self._request: Request | None = None
        """The request that a plain method is handling."""
        self._is_held = False
        """Whether input has to queue."""
        self._is_careful = methods.tracks_requests
        """Whether each message has to be checked against all that could make it wait."""
        self._is_greeted = self._is_stuck = self._turn_is_due = False
        self._is_departing = self._has_left = self._has_ended = self._has_crashed = self._is_unexplained = False
        self._bad_run = 0
        self._ending = "left"
        """Why it ended, for the log."""

    @property
    def is_busy(self) -> bool:
        """Whether an async method is running."""
        return self._runner is not None and bool(self._runner.jobs)

    @property
    def has_begun(self) -> bool:
        return self.output.handling is not None or self._endpoint.state.name != self.service.protocol.table.start

    # What the link reports

    def opened(self, link: Link) -> None:
        service, output = self.service, self.output
        output.link = link
        self._opened = output.last_active = now = service.clock.time()
        service.events.begin(output)
        fault = service.admit(self, self.address[0])
        if type(self.handler).__init__ is not object.__init__:
            self.call(self.handler.__init__)  # type: ignore[misc]
        if fault:
            self.fail(fault)
        elif not self._endpoint.state.is_final:
            service.log(logging.INFO, self.address, "connected")
            service.alarms.set(self, now + service.deadlines.first_look, now)
            self._greet()
        service.events.end()

    def received(self, data: bytes) -> None:
        if self._is_held or len(data) > TURN_BYTES:
            self._queue(data)
            return
        service, decoder = self.service, self._endpoint.decoder
        service.events.begin(self.output)
        self._handle(self._endpoint.receive(data, service.clock.time()))
        if self._is_held or decoder.missing or decoder.backlog:
            self._plan()
        service.events.end()

    def input_ended(self, cleanly: bool) -> None:
        if self._intake.ending is None:
            self._intake.ending = cleanly
        if self._has_ended:
            self.output.link.close()
        else:
            self._depart()
            self.resume()

    def congested(self, is_congested: bool) -> None:
        self.output.congested(is_congested)

    def closed(self, error: Exception | None) -> None:
        self.output.cut_off()
        self.service.lingering.discard(self.output.link)
        if not self._has_ended:
            self._ending = "left" if error is None else "left: the connection was reset"
            self.input_ended(cleanly=False)
        if self.service.on_change:
            self.service.on_change()

    # Input

    def hold(self) -> None:
        self._is_careful = True

    def resume(self) -> None:
        """Handle a fair share of the input, if nothing keeps it waiting any more."""
        service, intake = self.service, self._intake
        service.events.begin(self.output)
        self.output.touch()
        if self._has_ended:
            self._see_off()
        elif self._endpoint.state.is_final:
            pass  # flushing ends it
        elif service.stopping:
            if not self.is_busy:
                self.fail(SHUTTING_DOWN)
        elif (self._is_greeted or self._greet()) and not (self._runner and self._runner.is_holding):
            now = service.clock.time()
            if self._is_stuck:  # the peer could not be heard meanwhile, so its frame starts afresh
                self._is_stuck, self._endpoint.frame_began = False, now
            self._is_careful = self._methods.tracks_requests or self.output.is_backed_up
            self._handle(intake.decode(now) if intake.items is NOTHING and intake.has_bytes else None)
            self._plan()
        service.events.end()

    def next_method(self) -> Awaitable[Any] | None:
        """Handle the decoded messages in turn, until one has to wait. Gives its async method, if that is why."""
        intake, endpoint, output, methods = self._intake, self._endpoint, self.output, self._methods.by_message
        items = intake.items
        if intake.refused is not None:
            items, intake.refused = chain((intake.refused,), items), None
        if self.service.flow.is_crowded:
            self._is_careful = True
        for item in items:
            if self._is_careful and not self._begin(item):
                intake.refused = item
                return None
            if not endpoint.accept(item):
                if endpoint.state.is_final:
                    intake.refused = item
                    return None
                self._object_to(item)
                continue
            output.handling = cls = type(item)
            self._bad_run = 0
            try:
                if (method := methods[cls](self.handler, item)) is not None:
                    self._request = None
                    if cls not in self._methods.limits:
                        return checked(method)
                    self._started().run_concurrently(checked(method), cls)
            except Exception as error:
                self.crash(error)
        intake.items = NOTHING
        if self._request:
            self._finish_request()
        return None

    def _queue(self, data: bytes) -> None:
        if not self._has_ended:
            self._intake.add(data, self.output.link)
            if not self._is_held:
                self.resume()
            elif self._intake.is_paused and self.is_busy:
                self._look_again()

    def _handle(self, items: list[Any] | None) -> None:
        if items:
            self.service.received += len(items)
            self._intake.items = iter(items)
            self.output.touch()
        if (method := self.next_method()) is not None:
            self._run_in_order(method, self.output.handling)
        elif self._intake.refused is not None:
            self._is_held = self._is_stuck = True
        if self.output.answers:
            current_request.set(None)

    def _plan(self) -> None:
        """Decide what comes after a turn."""
        intake, service = self._intake, self.service
        self._is_held = True
        if self._is_stuck:
            return
        if intake.has_bytes:
            if not self._turn_is_due:
                self._turn_is_due = True
                service.clock.call_soon(self._take_turn)
        elif intake.ending is None:
            self._is_held = False
            if intake.is_paused:
                intake.read_on(self.output.link)
            service.alarms.set(self, self._endpoint.next_deadline(), service.clock.time())
        elif not self.is_busy:
            self.end()

    def _take_turn(self) -> None:
        self._turn_is_due = False
        self.resume()

    def _begin(self, item: Any) -> bool:
        """Start on `item`, unless it has to wait."""
        service, output, cls = self.service, self.output, type(item)
        if self._request:
            self._finish_request()
        if service.stopping or output.is_backed_up or service.flow.must_wait_for_room(output, cls):
            return False
        if (answers := output.answers) is None:
            return True
        if (runner := self._runner) and runner.jobs:
            if self._is_goodbye(item):  # what was asked before it is answered first
                self._depart()
                return False
            if runner.running[cls] >= self._methods.limits.get(cls, inf):
                return False
            if answers.is_full or 0 < service.limits.max_unsent < answers.held_size:
                return False
        self._request = answers.begin(item)
        return True

    def _finish_request(self) -> None:
        request, self._request = self._request, None
        self.method_ended(request)

    def _object_to(self, item: Any) -> None:
        if isinstance(item, DecodeError):
            self.fail(Fault(Reason.MALFORMED, str(item), item))
        else:
            self.fail(Fault(Reason.MISPLACED, f"{type(item).__name__} is not allowed now", item))
        if self._request:
            self._request.answers.forget(self._request)
        self._bad_run += 1
        if isinstance(item, DecodeError) and item.fatal:
            self.fail(Fault(Reason.BAD_INPUT, item.reason))
        elif 0 < self.service.limits.max_bad_messages < self._bad_run:
            self.fail(Fault(Reason.BAD_INPUT, "too many bad messages in a row"))

    def _is_goodbye(self, item: Any) -> bool:
        state = self._endpoint.state.receives[type(item)]
        return state is not None and (state.is_final or type(item) is type(self.service.protocol.goodbye))

    # The handler's code. A failure there ends this connection only.

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        try:
            if (method := function(*arguments)) is None:
                return
            if concurrency(function):
                self._started().run_concurrently(checked(method), None)
            else:
                self._run_in_order(checked(method), None)
        except Exception as error:
            self.crash(error)

    def after(self, seconds: float, callback: Callable[[], Any]) -> Timer:
        if get_ident() != self.service.events.thread:
            raise RuntimeError("after() must be called on the server's own thread")
        if self._timers is None:
            self._timers = Timers(self.service.clock, self._run_timer)
        return HandlerTimer(self._timers, seconds, callback)

    def begin_step(self, cls: type | None) -> Any:
        if self.output.must_pause(cls):
            return self.output.next_change()
        self.output.handling = cls or self.output.handling
        self.service.events.begin(self.output)
        return None

    def end_step(self) -> type | None:
        self.service.events.end()
        return self.output.handling

    def method_ended(self, request: Request | None) -> None:
        if request and request.answers is self.output.answers:
            request.answers.finish(request)

    def fail(self, fault: Fault) -> None:
        """Let the handler tell the peer; then close, if the fault is of that kind."""
        endpoint, output = self._endpoint, self.output
        if endpoint.state.is_final:
            return
        self.service.faults[fault.reason] += 1
        self.note(logging.DEBUG, f"{fault.reason}: {fault.detail}")
        if fault.closing and output.answers:
            output.answers.give_up()
        sent = output.written + endpoint.queued
        self.call(self.handler.refuse, fault)
        if fault.closing or endpoint.state.is_final:
            self._is_unexplained = output.written + endpoint.queued == sent
            self.close(fault.detail)
            self._ending = f"closed: {fault.detail}"

    def crash(self, error: BaseException) -> None:
        if isinstance(error, Undeliverable):  # the peer's doing, and nobody has got the message
            self.note(logging.WARNING, f"a broadcast was not sent, since one wire cannot carry it: {error}")
            if type(self.handler).refuse is not Handler.refuse:
                self.fail(Fault(Reason.MALFORMED, f"cannot be passed on: {error}", error))
            return
        self.service.last_crash = log_crash(self.address, error)
        if not self._has_crashed:  # or `refuse` itself is failing
            self._has_crashed = True
            self.fail(Fault(Reason.INTERNAL, "the server failed", error))
        self.close("closed: the server failed")

    def note(self, level: int, event: str) -> None:
        self.service.log(level, self.address, event)

    @property
    def discarded(self) -> int:
        return self.output.discarded

    def _greet(self) -> bool:
        if self.service.flow.must_wait_for_room(self.output, None):
            self._is_held = True
            return False
        self._is_greeted = True
        self.call(self.handler.connected)
        return True

    def _run_timer(self, callback: Callable[[], Any]) -> None:
        if not self._has_ended:
            self.service.events.begin(self.output)
            self.call(callback)
            self.service.events.end()

    def _run_in_order(self, method: Awaitable[Any], cls: type | None) -> None:
        self._is_held = self._is_stuck = True
        self._started().run_in_order(method, cls)

    def _started(self) -> Runner:
        if self._runner is None:
            self._runner = Runner(self, self.service.clock, self.service.tasks)
        if self._is_departing or self._intake.is_paused:
            self._look_again()
        return self._runner

    # Time

    def check_time(self) -> None:
        service, now = self.service, self.service.clock.time()
        service.events.begin(self.output)
        if self.is_busy:
            self._review_methods(now)
        if not self._has_ended:
            if not self._is_held and (items := self._endpoint.expire(now)):
                self._handle(items)
                self._plan()
            self._check_deadline(now)
        service.events.end()

    def _look_again(self) -> None:
        now = self.service.clock.time()
        self.service.alarms.set(self, now + REVIEW_INTERVAL, now)

    def _check_deadline(self, now: float) -> None:
        service, table, endpoint = self.service, self.table, self._endpoint
        deadlines, found = service.deadlines, []
        if endpoint.decoder.missing and not self._is_held:
            found.append(deadlines.for_frame(endpoint.frame_began))
        if table is not None and table.turn is self.handler:
            found.append(deadlines.for_turn(table))
        elif not (
            self.handler.waiting or self.is_busy or self._is_stuck or (table and (table.turn or not table.started))
        ):
            found.append(deadlines.for_silence(None if self.output.handling else self._opened, self.output.last_active))
        at, fault = min(found, key=lambda deadline: deadline[0], default=(inf, None))
        if at <= now and table is not None and fault is TURN_TOOK_TOO_LONG:
            table.turn_began = now
            self.call(self.handler.turn_expired)
        elif at <= now and fault:
            self.fail(fault)
        quiet_at = inf if self._is_held else endpoint.next_deadline()
        service.alarms.set(self, min(at, quiet_at, now + deadlines.interval), now)

    def _review_methods(self, now: float) -> None:
        service, output, intake = self.service, self.output, self._intake
        if intake.is_paused and output.link.has_hung_up():
            intake.read_to_end(output.link)
        if self._is_departing:
            service.places.vacate(self)
        if self._is_departing and self._runner and not output.is_backed_up:
            heard_at = -inf if output.is_cut_off or self._has_ended else output.last_active
            is_stalled = self._runner.review(now, heard_at, service.limits.departure_timeout, self.handler.waiting)
            if is_stalled and all(map(self._is_goodbye, self._unhandled(now))) and not intake.has_bytes:
                self._leave()
        if self._is_departing or intake.is_paused:
            self._look_again()

    def _unhandled(self, now: float) -> list[Any]:
        intake = self._intake
        if not intake.waiting() and intake.has_bytes:
            intake.items = iter(items := intake.decode(now))
            self.service.received += len(items)
        return intake.waiting()

    # Endings

    def close(self, why: str) -> None:
        if not self._endpoint.state.is_final:
            self._endpoint.state, self._ending = server_state(self.service.protocol, CLOSED), why
            self.output.touch()

    def drop(self) -> None:
        self.service.dropped += 1
        self.output.cut_off()
        self.output.link.reset()
        self.close("dropped for not reading")

    def end(self) -> None:
        """Stop talking to the peer. Its async methods may still be running."""
        if self._has_ended:
            return
        service, output, intake = self.service, self.output, self._intake
        now = service.clock.time()
        # With no word from the handler, only a reset tells the peer that we did not take all it sent.
        reset = self._is_unexplained and (
            any(isinstance(item, Message) for item in self._unhandled(now))
            or (not self._is_greeted and output.link.has_input())
        )
        self._has_ended = self._is_held = True
        intake.clear()
        if self._timers:
            self._timers.cancel_all()
        self._see_off()
        service.log(logging.INFO, self.address, self._ending)
        self._endpoint.state = server_state(service.protocol, CLOSED)
        if self._endpoint.queued:
            output.write()
        if not output.is_cut_off:
            service.lingering.add(output.link, now, peer_has_closed=intake.ending is not None, reset=reset)

    def _depart(self) -> None:
        self._is_departing = True
        if self.is_busy:
            self.service.places.vacate(self)
            self._look_again()

    def _see_off(self) -> None:
        """Run `left` and free the place, each as soon as the methods before it have ended."""
        service = self.service
        if not self.is_busy:
            self._leave()
        if self.is_busy:
            self._depart()
            return
        service.places.release(self)
        service.alarms.clear(self)
        if service.on_change:
            service.on_change()

    def _leave(self) -> None:
        if self._has_left:
            return
        self._has_left, handler, table = True, self.handler, self.table
        self.service.connections.pop(self, None)
        if table is not None:
            table._unseat(handler)
        try:
            if self._is_greeted and (method := handler.left()) is not None:
                self._started().run_concurrently(
                    _then_pass_turn(checked(method), table, handler), None, is_cleanup=True
                )
                return
        except Exception as error:
            self.crash(error)
        if table is not None:
            self.call(table._pass_from, handler)


async def _then_pass_turn(left: Awaitable[Any], table: Seating | None, player: Handler[Any]) -> Any:
    try:
        return await left
    finally:
        if table is not None:
            table._pass_from(player)
