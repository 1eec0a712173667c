"""`Connection`: one peer of a server, from its admission until it has left."""

import logging
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from math import inf
from threading import get_ident
from typing import Any, cast

from ..protocol.wire import Wire
from ..schema.message import Message
from .deadlines import Seating
from .dispatcher import SLICE_ERRORS, Dispatcher
from .endpoint import Endpoint
from .faults import SHUTTING_DOWN, TURN_TOOK_TOO_LONG, Fault, Reason
from .handler import Handler
from .link import STREAM, Link, Timer, UnreliableLink
from .log import log_crash
from .methods import Methods, concurrency
from .output import Output, PeerHasGone
from .runner import Runner, checked
from .service import Service, Undeliverable
from .timers import HandlerTimer, Timers

REVIEW_INTERVAL = 0.25  # seconds between looks at a peer that has closed, or may have, while its methods run


class Connection:
    __slots__ = (
        "_beat_at", "_dispatcher", "_ending", "_has_crashed", "_is_departing", "_is_greeted", "_is_unexplained",
        "_opened", "_timers", "address", "alarm", "handler", "has_left",
        "output", "received", "room", "runner", "service", "table",
    )  # fmt: skip

    def __init__(self, service: Service, methods: Methods, wire: Wire[Any, Any]) -> None:
        self.service = service
        self.output = output = Output(self, Endpoint(wire, "server", SLICE_ERRORS), service.events, service.flow)
        if methods.tracks_requests:
            output.track_requests(wire.protocol)
        self._dispatcher = Dispatcher(self, methods)
        self.received = self._dispatcher.received
        cls = methods.handler
        self.handler: Handler[Any] = cls.__new__(cls)  # so that its __init__ can use these:
        self.handler._connection, self.handler.shared = self, service.shared
        if cls.send is Handler.send:
            self.handler.send = output.send  # type: ignore[method-assign]  # one call less for each reply
        self.table: Seating | None = None
        self.room = ""
        self.runner: Runner | None = None
        self._timers: Timers | None = None
        self.alarm = self._beat_at = inf
        self._is_greeted = self._is_departing = self.has_left = self._has_crashed = self._is_unexplained = False
        self._ending = "left"
        """Why it ended, for the log."""

    @property
    def is_busy(self) -> bool:
        """Whether an async method is running."""
        return self.runner is not None and bool(self.runner.jobs)

    @property
    def has_timers(self) -> bool:
        return self._timers is not None and bool(self._timers.pending)

    @property
    def has_begun(self) -> bool:
        return self.output.handling is not None or self.output.endpoint.state.name != self.service.protocol.table.start

    # What the link reports

    def opened(self, link: Link) -> None:
        service, output = self.service, self.output
        output.link, self.address = link, link.address
        self._opened = output.last_active = now = service.clock.time()
        if link.traits is not STREAM:
            output.endpoint.set_link(link.traits)
            self.room = getattr(link, "room", "")
        service.events.begin(output)
        fault = service.admit(self, self.address[0] if self.address[1] else "")
        if type(self.handler).__init__ is not object.__init__:
            self.call(self.handler.__init__)  # type: ignore[misc]
        if fault:
            self.fail(fault)
        elif not output.endpoint.state.is_final:
            service.log(logging.INFO, self.address, "connected")
            service.alarms.set(self, now + service.deadlines.first_look, now)
            if service.heartbeat:
                self._beat_at = now + service.heartbeat.interval
                self.wake_at(self._beat_at)
            self._greet()
        service.events.end()

    def input_ended(self, cleanly: bool) -> None:
        if self._dispatcher.ending is None:
            self._dispatcher.ending = cleanly
        if self._dispatcher.is_stopped:
            self.service.lingering.peer_has_closed(self.output.link)
        else:
            self.depart()
            self.resume()

    def congested(self, is_congested: bool) -> None:
        self.output.congested(is_congested)

    def closed(self, error: Exception | None) -> None:
        self.output.cut_off()
        self.service.lingering.discard(self.output.link)
        if self.runner:
            self.runner.cancel_consumers()
        if not self._dispatcher.is_stopped:
            self._ending += "" if error is None or self._ending != "left" else ": the connection was lost"
            self.input_ended(cleanly=False)
        if self.service.on_change:
            self.service.on_change()

    # Waiting

    def hold(self) -> None:
        self._dispatcher.checks_each_message = True

    def resume(self) -> None:
        """Go on, if nothing keeps it waiting any more."""
        service, output = self.service, self.output
        service.events.begin(output)
        output.touch()
        if self._dispatcher.is_stopped:
            self._release()
        elif service.stopping:
            if not self.is_busy:
                self.fail(SHUTTING_DOWN)
        elif self._dispatcher.is_closing:
            self.close_after_replies()
        elif not output.endpoint.state.is_final and (self._is_greeted or self._greet()) and not self._is_holding:
            self._dispatcher.run_slice()
        service.events.end()

    @property
    def _is_holding(self) -> bool:
        return self.runner is not None and self.runner.is_holding

    # The handler's code. A failure there ends this connection only.

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        try:
            if (method := function(*arguments)) is None:
                return
            if concurrency(function):
                self.need_runner().run_concurrently(checked(method), None)
            else:
                self.need_runner().run_in_order(checked(method), None)
                self._dispatcher.wait()
        except Exception as error:
            self.crash(error)

    def need_runner(self) -> Runner:
        if self.runner is None:
            self.runner = Runner(self, self._dispatcher.next_method, self.service.tasks)
        if self._is_departing or self._dispatcher.backlog is not None:
            self.look_again()
        return self.runner

    def after(self, seconds: float, callback: Callable[[], Any]) -> Timer:
        if get_ident() != self.service.events.thread:
            raise RuntimeError("after() must be called on the server's own thread")
        if self._timers is None:
            self._timers = Timers(self.service.clock, self._run_timer)
        return HandlerTimer(self._timers, seconds, callback)

    def fail(self, fault: Fault) -> None:
        """Let the handler tell the peer; then close, if the fault is of that kind."""
        output, endpoint = self.output, self.output.endpoint
        if endpoint.state.is_final:
            return
        self.service.faults[fault.reason] += 1
        self.note(logging.DEBUG, f"{fault.reason}: {fault.detail}")
        if fault.closing and output.answers:
            output.answers.give_up()
        sent = output.events.sent + len(endpoint.outbox)
        self.call(self.handler.refuse, fault)
        if fault.closing or endpoint.state.is_final:
            self.close(fault.detail)
            self._is_unexplained = output.events.sent + len(endpoint.outbox) == sent
            self._ending = f"closed: {fault.detail}"

    def crash(self, error: BaseException) -> None:
        if isinstance(error, PeerHasGone):
            return
        if isinstance(error, Undeliverable):  # the peer's input caused it, and the broadcast went to nobody
            self.note(logging.WARNING, f"a broadcast was not sent, since one wire cannot carry it: {error}")
            if type(self.handler).refuse is not Handler.refuse:
                self.fail(Fault(Reason.MALFORMED, f"cannot be passed on: {error}", error))
            return
        log_crash(self.address, error)
        if self.service.on_crash:
            self.service.on_crash(error)
        if not self._has_crashed:  # or `refuse` itself is failing
            self._has_crashed = True
            self.fail(Fault(Reason.INTERNAL, "the server failed", error))
        self.close("closed: the server failed")

    def note(self, level: int, event: str) -> None:
        self.service.log(level, self.address, event)

    def _greet(self) -> bool:
        if self.service.flow.must_wait_for_room(self.output, None):
            self._dispatcher.wait()
            return False
        self._is_greeted = True
        self.call(self.handler.connected)
        return True

    def _run_timer(self, callback: Callable[[], Any]) -> None:
        service, output = self.service, self.output
        if self._dispatcher.is_stopped:
            return
        if service.flow.must_wait_for_room(output, Timers):
            output.on_change(partial(copy_context().run, self._run_timer, callback))
            return
        handling, output.handling = output.handling, Timers  # so that a large answer is put down to timers
        service.events.begin(output)
        self.call(callback)
        service.events.end()
        output.handling = handling

    # Time

    def wake_at(self, at: float) -> None:
        if at < self.alarm:
            self.service.alarms.set(self, at, self.service.clock.time())

    def look_again(self) -> None:
        self.wake_at(self.service.clock.time() + REVIEW_INTERVAL)

    def check_time(self) -> None:
        service, now = self.service, self.service.clock.time()
        service.events.begin(self.output)
        if self.runner and self.runner.jobs:
            self._review(self.runner, now)
        elif self._is_departing and not self._dispatcher.is_stopped:
            self._dispatcher.end_if_done()
        self._dispatcher.expire(now)
        if not self._dispatcher.is_stopped:
            self._beat(now)
            self._check_deadlines(now)
        service.events.end()

    def _beat(self, now: float) -> None:
        """It is written at once, so that it does not count as activity."""
        if (heartbeat := self.service.heartbeat) and now >= self._beat_at:
            self._beat_at, output = now + heartbeat.interval, self.output
            if output.endpoint.state.sends[type(heartbeat.message)] and not output.is_congested:
                self.call(output.endpoint.send, heartbeat.message)
                output.write()

    def _check_deadlines(self, now: float) -> None:
        deadlines, table, output, dispatcher = self.service.deadlines, self.table, self.output, self._dispatcher
        is_waiting_for_others = table is not None and (table.turn is not None or not table.started)
        may_idle = self.handler.waiting or self.is_busy or dispatcher.is_stuck or is_waiting_for_others
        endpoint, last_active = output.endpoint, output.last_active
        if not endpoint.traits.is_reliable:  # nothing else would show that a peer which only listens has gone
            last_active, may_idle = now - cast(UnreliableLink, output.link).silence, endpoint.traits.is_permanent
            may_idle |= table is not None and table.started and is_waiting_for_others
        is_in_frame = endpoint.decoder.missing and not (dispatcher.is_held or endpoint.traits.is_permanent)
        at, fault = deadlines.soonest(
            frame_began=endpoint.frame_began if is_in_frame else None,
            turn_began=table.turn_began if table is not None and table.turn is self.handler else None,
            opened=None if output.handling else self._opened,
            last_active=None if may_idle else last_active,
        )
        if at <= now and table is not None and fault is TURN_TOOK_TOO_LONG:
            table.turn_began = now
            self.call(self.handler.turn_expired)
        elif at <= now and fault:
            self.fail(fault)
        quiet_at = inf if dispatcher.is_held else endpoint.next_deadline()
        self.wake_at(min(at, quiet_at, self._beat_at, now + deadlines.interval))

    def _review(self, runner: Runner, now: float) -> None:
        """See that a method which never ends cannot keep a peer that has closed from leaving."""
        service, output, dispatcher = self.service, self.output, self._dispatcher
        if (backlog := dispatcher.backlog) is not None and backlog.is_paused:
            backlog.read_on_if_hung_up()
            self.look_again()
        if not self._is_departing:
            return
        self.depart()
        heard_at = -inf if output.is_cut_off or dispatcher.is_stopped else output.last_active
        timeout, is_waiting = service.limits.departure_timeout, self.handler.waiting
        is_stalled = not output.is_backed_up and runner.review(now, heard_at, timeout, is_waiting)
        if is_stalled and all(map(dispatcher.is_goodbye, dispatcher.unhandled())) and not dispatcher.has_bytes:
            self._leave()

    # Endings

    def close(self, why: str) -> None:
        if not self.output.endpoint.state.is_final:
            self.output.endpoint.state, self._ending = self.service.closed, why
            self._is_unexplained = not self.output.endpoint.queued
            self.output.touch()

    def close_after_replies(self) -> None:
        """As the handler asks: once the replies that are held back have gone."""
        if self.output.answers and self.output.answers.held_size:
            self._dispatcher.is_closing = True
        else:
            self.close("closed by the server")

    def drop(self) -> None:
        self.service.dropped += 1
        self.output.cut_off()
        self.output.link.reset()
        self.close("dropped for not reading")

    def depart(self) -> None:
        """The peer has closed, or said goodbye."""
        self._is_departing = True
        if self.is_busy or self.has_timers:
            self.service.admission.vacate(self)
            self.look_again()

    def end(self) -> None:
        """Stop talking to the peer. Its async methods may still be running."""
        service, output, dispatcher = self.service, self.output, self._dispatcher
        if dispatcher.is_stopped:
            return
        goodbye = type(service.protocol.goodbye)
        # With no word from the handler, only a reset tells the peer that we did not take all that it sent.
        reset = self._is_unexplained and (
            any(isinstance(item, Message) and type(item) is not goodbye for item in dispatcher.unhandled())
            or ((not self._is_greeted or output.endpoint.traits.is_datagram) and output.link.has_input())
            or self._has_crashed
        )
        reset |= self.runner is not None and self.runner.has_lost_work
        dispatcher.stop()
        if self._timers:
            self._timers.cancel_all()
        self._release()
        service.log(logging.INFO, self.address, self._ending)
        output.endpoint.state = service.closed
        if output.endpoint.queued:
            output.write()
        if not output.is_cut_off:
            service.lingering.add(output.link, peer_has_closed=dispatcher.ending is not None, reset=reset)

    def _release(self) -> None:
        """Run `left` and free the place, each as soon as the methods before it have ended."""
        service = self.service
        if self.runner is None or not self.runner.jobs:
            self._leave()
        if self.runner is not None and self.runner.jobs:
            self.depart()
            return
        service.admission.release(self)
        service.alarms.clear(self)
        if service.on_change:
            service.on_change()

    def _leave(self) -> None:
        if self.has_left:
            return
        self.has_left, handler, table = True, self.handler, self.table
        handler.has_left = True
        self.service.remove(self)
        if table is not None:
            table._unseat(handler)
        try:
            if self._is_greeted and (method := handler.left()) is not None:
                cleanup = _then_pass_turn(checked(method), table, handler)
                self.need_runner().run_concurrently(cleanup, None, is_cleanup=True)
                return
        except Exception as error:
            self.crash(error)
        if table is not None and table.turn is handler:
            self.call(table._pass_from, handler)


async def _then_pass_turn(left: Awaitable[Any], table: Seating | None, player: Handler[Any]) -> Any:
    try:
        return await left
    finally:
        if table is not None:
            table._pass_from(player)
