"""`Connection`: one peer of a server. Its callbacks have the names that asyncio calls."""

import logging
from typing import TYPE_CHECKING, Any

from ..codec.wire import Wire
from ..errors import DecodeError
from .deadlines import check_deadlines
from .handler import Fault, Reason
from .host import Host
from .ports import Timer
from .service import SHUTTING_DOWN, Service

if TYPE_CHECKING:
    from .lobby import Lobby, Table

# How much of one peer's input is handled before the others get a turn.
TURN_BYTES = 8 << 10
TURN_ERRORS = 16
_NOTHING = memoryview(b"")


class Connection(Host):
    __slots__ = (
        "_backlog", "_bad_run", "_frame_position", "_pending", "_quiet", "decoder", "frame_began", "heard",
        "last_active", "lobby", "opened", "table",
    )  # fmt: skip

    def __init__(self, service: Service, wire: Wire[Any, Any], address: tuple[str, int]) -> None:
        super().__init__(service, wire.from_server, address)
        self.decoder = wire.from_client.decoder(TURN_ERRORS)
        self.lobby: Lobby[Any] | None = None
        self.table: Table[Any] | None = None
        self.heard = False
        self.opened = self.last_active = self.frame_began = service.clock.time()
        self._frame_position, self._bad_run = -1, 0
        self._backlog = _NOTHING
        self._pending: list[Any] | None = None
        self._quiet: Timer | None = None

    # What the transport tells us

    def connection_made(self, transport: Any) -> None:
        self.transport, self.service.flush_is_due = transport, True
        fault = self.service.admit(self)
        self.call(self.handler.__init__)  # type: ignore[misc]
        if fault:
            self.fail(fault)
        elif self.state is not self.service.closed:
            self.note(logging.INFO, "connected")
            self.call(self.handler.connected)
            self._check_time()
        self.service.flush()

    def data_received(self, data: bytes) -> None:
        if not self.held and len(data) <= TURN_BYTES:
            self._dispatch(self.decoder.feed(data))
        elif self.state is not self.service.closed:
            self._backlog = memoryview(self._backlog.tobytes() + data if self._backlog else data)
            if self.held:
                self.transport.pause_reading()
            else:
                self.take_turn()

    def eof_received(self) -> bool:
        self.input_ended = True
        if self.ended:
            return False
        if not self.held:
            self.take_turn()
        return self.transport.can_write_eof()  # stay open, to answer what was read

    def connection_lost(self, error: Exception | None) -> None:
        self.input_ended, self.congested = True, False
        if self._timer and self.ended:
            self._timer.cancel()
        self.service.lingering.pop(self, None)
        if not self.ended:
            self.take_turn()
        self.service.on_connection_end()

    def pause_writing(self) -> None:
        self.congested = self.held = self.waited = True

    def resume_writing(self) -> None:
        self.congested = False
        self.service.clock.call_soon(self.take_turn)

    # Input

    def _dispatch(self, items: list[Any]) -> None:
        service, handler, decoder, rest = self.service, self.handler, self.decoder, iter(items)
        service.flush_is_due = self.listed = True
        service.dispatching = self
        for item in rest:
            entry = self.state.accepts.get(type(item))
            if entry is None:
                if self.state is service.closed:
                    break
                self._object_to(item)
                continue
            method, self.state = entry
            self._bad_run, self.heard = 0, True
            try:
                if (result := method(handler, item)) is not None:
                    self.hold_for(result)
            except Exception as error:
                self.crash(error)
            if self.held:
                self._pending = list(rest)
                service.received -= len(self._pending)
        service.received += len(items)
        if decoder.missing or decoder.backlog:
            self._await_more()
        if items:
            self.flush()
        self.listed, service.dispatching = False, None
        if service.unflushed:
            service.flush()
        service.flush_is_due = False

    def take_turn(self) -> None:
        """Handle a fair share of the input that has had to wait."""
        if self.ended or self.task or self.congested:
            return
        if self.service.stopping:
            self.fail(SHUTTING_DOWN)
        if self.state is self.service.closed:
            self.service.flush_later(self)
            return
        if self.waited:  # the peer could not be heard meanwhile, so its frame starts afresh
            self.waited, self.frame_began = False, self.service.clock.time()
        self.held = False
        if self._pending:
            pending, self._pending = self._pending, None
            self._dispatch(pending)
        elif self.decoder.backlog:
            self._dispatch(self.decoder.feed(b""))
        elif self._backlog:
            size = TURN_BYTES + self.decoder.certainly_missing
            share, self._backlog = self._backlog[:size], self._backlog[size:] or _NOTHING
            self._dispatch(self.decoder.feed(share))
        elif self.input_ended and (last := self.decoder.finish()):
            self._dispatch(last)
        elif self.input_ended:
            self.service.flush_is_due = True
            self._end()
            self.service.flush()
        if self.ended or self.held:
            return
        if self._backlog or self.input_ended:
            self._yield_turn()
        else:
            self.transport.resume_reading()

    def _yield_turn(self) -> None:
        self.held = True
        self.service.clock.call_soon(self.take_turn)

    def _await_more(self) -> None:
        decoder, clock = self.decoder, self.service.clock
        if decoder.backlog and not self.held:
            self._yield_turn()
        if decoder.position != self._frame_position:
            self._frame_position, self.frame_began = decoder.position, clock.time()
        if self._quiet:
            self._quiet.cancel()
        self._quiet = clock.call_later(decoder.patience, self._silence) if decoder.patience else None

    def _silence(self) -> None:
        if not (self.held or self.ended):
            self._dispatch(self.decoder.flush())

    def _object_to(self, item: Any) -> None:
        if isinstance(item, DecodeError):
            self.fail(Fault(Reason.MALFORMED, str(item), item))
        else:
            self.fail(Fault(Reason.MISPLACED, f"{type(item).__name__} is not allowed now", item))
        self._bad_run += 1
        if isinstance(item, DecodeError) and item.fatal:
            self.fail(Fault(Reason.BAD_INPUT, item.reason))
        elif 0 < self.service.limits.max_bad_messages < self._bad_run:
            self.fail(Fault(Reason.BAD_INPUT, "too many bad messages in a row"))

    # Endings

    def flush(self) -> None:
        self.listed = False
        self.last_active = self.service.clock.time()
        if self._outbox:
            self.write()
        if self.state is self.service.closed and not self.ended:
            self._end()

    def _check_time(self) -> None:
        if not self.ended:
            self._timer = self.service.clock.call_later(check_deadlines(self), self._check_time)

    def _end(self) -> None:
        self.ended = self.held = True
        for timer in filter(None, [self._timer, self._quiet, *(self.timers or ())]):
            timer.cancel()
        self._backlog, self._pending = _NOTHING, None
        if self in self.service.connections:
            self.service.release(self)
            if self.lobby:
                self.lobby.unseat(self.handler)
            self.call(self.handler.left)
        self.note(logging.INFO, self.ending)
        self.state = self.service.closed
        if self._outbox:
            self.write()
        self.hang_up()
        self.service.on_connection_end()
