"""One run of a client, with the fuzzer as its server."""

import select
import socket
import time
from contextlib import ExitStack, suppress
from random import Random
from typing import Any

from ..errors import DecodeError, EncodeError
from ..net import kernel
from ..protocol.wire import Wire
from ..schema.message import Unknown
from ..session.endpoint import Endpoint
from .crashes import Report
from .demands import Demands
from .mutations import MUTATIONS, Specimen
from .notation import USUAL, show
from .program import Program
from .scripts import VALID, Script, Twist
from .understudies import Inventive, Understudy

START_TIMEOUT = 20.0
GAP = 0.004  # seconds between writes
GATHERING = 0.04  # seconds for which replies are held, to be joined in one write
QUIET = 0.05  # seconds of silence from the client, after which the server may speak unasked
MAX_MESSAGES, MAX_SECONDS = 300, 5.0  # after which a conversation is taken to be endless
MAX_RETURNS = 2  # reconnections, after which a client that always reconnects is let go


class _Seat:
    """One of the client's connections."""

    def __init__(self, connection: socket.socket, number: int, wire: Wire[Any, Any]) -> None:
        self.socket, self.number, self.endpoint = connection, number, Endpoint(wire, "server")
        self.held: list[tuple[bytes, str]] = []
        self.is_closing = self.is_muted = self.may_reorder = False
        self.states = [self.endpoint.state.name]
        """Every state since the client's last message. It may not yet have read what led to the later ones."""
        self.request: Any = None


class ClientRun:
    def __init__(self, wire: Wire[Any, Any], understudy: Understudy, script: Script, timeout: float) -> None:
        self._wire, self._understudy, self.script, self._timeout = wire, understudy, script, timeout
        self._demands, self._random = Demands(wire.protocol), Random(script.choice)
        self._seats: dict[socket.socket, _Seat] = {}
        self._release_at = self._active_at = 0.0
        self.lines: list[str] = []
        self.connections = self.sent = self.heard = 0
        self.is_valid = True
        """Whether all that the server has done is what the declaration allows."""
        self.was_idle = self.was_cut_off = False
        self.breach: tuple[str, str] | None = None
        self.status: int | None = None
        self.has_hung = False
        self.report: Report | None = None
        self.output, self.last_output = b"", ""

    def play(self, command: str, patience: float) -> None:
        """Run the client. It is disconnected after `idle_timeout` seconds of silence, and must then exit."""
        with ExitStack() as stack:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.callback(self._understudy.close)
            program = Program(command.replace("{port}", str(listener.getsockname()[1])))
            stack.callback(program.stop)
            self._sockets = stack
            self._serve(listener, program, patience)
            self.status, self.report = program.status(), program.report()
            self.last_output, self.output = program.last_output(), program.whole_output()

    def _serve(self, listener: socket.socket, program: Program, patience: float) -> None:
        began = self._active_at = time.monotonic()
        returns = 0
        while program.status() is None or self._seats:
            for ready in select.select([listener, *self._seats], (), (), GAP)[0]:
                if ready is listener:
                    if not self.connections:
                        began = time.monotonic()
                    if not self.is_valid:
                        returns += 1
                    self._accept(listener.accept()[0])
                else:
                    self._read(self._seats[ready])
            now = time.monotonic()
            for seat in list(self._seats.values()):
                if not seat.held and now > self._active_at + QUIET:
                    self._queue(seat, self._understudy.prompt(seat.number, seat.endpoint.state.name))
                self._flush(seat, now)
            is_endless = self.connections and (self.heard + self.sent > MAX_MESSAGES or now > began + MAX_SECONDS)
            if self._seats and (is_endless or now > self._active_at + patience):
                self.was_idle |= self.is_valid and not is_endless
                self.was_cut_off, self.is_valid = True, False
                for seat in list(self._seats.values()):
                    self._close(seat, "the server closes" + ("" if is_endless else ", as the client has gone silent"))
            elif not self._seats and now > self._active_at + (3 * self._timeout if self.connections else START_TIMEOUT):
                self.has_hung = program.status() is None
                return
            if returns > MAX_RETURNS and (self.was_cut_off or is_endless):
                return

    def _accept(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(self._timeout)
        self._sockets.enter_context(connection)
        self._seats[connection] = seat = _Seat(connection, self.connections, self._wire)
        self.connections += 1
        self._active_at = time.monotonic()
        self.lines.append("client connects")
        if self._is_turn_of(Twist.CLOSE, Twist.RESET) and self.script.choice % 2:
            self._queue(seat, [None])
        else:
            self._queue(seat, self._understudy.greet(seat.number, seat.endpoint.state.name))

    def _read(self, seat: _Seat) -> None:
        data, decoder = b"", seat.endpoint.decoder
        with suppress(OSError):
            data = seat.socket.recv(1 << 16)
        items = decoder.feed(data) if data else decoder.finish()
        self._active_at = time.monotonic()
        while items:
            for item in items:
                self._hear(seat, item)
            items = decoder.feed(b"") if decoder.backlog else []
        if not data:
            self._release_at = 0
            self._flush(seat, self._active_at)
            self._close(seat, "client closes")

    def _hear(self, seat: _Seat, item: Any) -> None:
        endpoint, cls = seat.endpoint, type(item)
        self.lines.append(f"client -> {show(item.data, 400) if cls is DecodeError else show(item, 4 * USUAL)}")
        self.heard += 1
        if cls is DecodeError and (item.message_type or item.fatal) and not item.is_oversized:
            self._note_breach("each message is well-formed", str(item))
        elif cls is DecodeError or cls is Unknown:  # the declaration may leave it out, and so cannot answer it
            self.is_valid = False
        elif not any(cls in self._demands.hoped_for[state] for state in seat.states):
            self._note_breach(
                "each message is allowed in its state", f"it sent {show(item)} in state {seat.states[-1]!r}"
            )
        elif not self._demands.is_valid(item):
            self._note_breach("each value is valid", f"it sent {show(item)}")
        else:
            endpoint.accept(item)
            seat.states, seat.request = [endpoint.state.name], item
            self._queue(seat, self._understudy.answer(seat.number, item, endpoint.state.name))
            seat.is_closing |= endpoint.state.is_final

    def _note_breach(self, rule: str, detail: str) -> None:
        """Only the first counts, and only if the server has kept to the protocol so far."""
        if self.is_valid and not self.breach:
            self.breach = rule, detail
        self.is_valid = False

    def _is_turn_of(self, *twists: Twist) -> bool:
        """Whether the script has one of `scenarios`, and applies it to the next message."""
        return self.script.twist in twists and self.sent == self.script.at

    def _queue(self, seat: _Seat, messages: list[Any]) -> None:
        endpoint = seat.endpoint
        if messages and self.script.twist is Twist.PUSH:
            messages = self._understudy.push(endpoint.state.name) + messages
        for message in messages:
            if seat.is_closing or seat.is_muted:
                return
            if self._is_turn_of(Twist.REFUSE) and isinstance(self._understudy, Inventive) and seat.request:
                message = next(iter(self._understudy.refusal(seat.request, endpoint.state.name)), message)
                self.is_valid = False
            if message is None or self._is_turn_of(Twist.CLOSE, Twist.RESET):
                seat.is_closing = True
                self.is_valid &= self.script.twist in VALID and endpoint.state.is_final
                self.sent += 1
                return
            with suppress(EncodeError):
                self._hold(seat, message, endpoint.encode(message))
            endpoint.state = endpoint.state.sends[type(message)] or endpoint.state
            seat.states.append(endpoint.state.name)
            seat.is_closing |= endpoint.state.is_final

    def _hold(self, seat: _Seat, message: Any, frame: bytes) -> None:
        twist, text, now = self.script.twist, show(message, 4 * USUAL), time.monotonic()
        if self._is_turn_of(Twist.SPOIL):
            spoil = MUTATIONS[self.script.choice % len(MUTATIONS)]
            frame = spoil(Specimen(self._wire.from_server, message, self._random))
            text = f"{show(frame, 400)}  (a bad {type(message).__name__})"
        elif self._is_turn_of(Twist.CUT):
            size = min(self._random.choice([1, 2, len(frame) // 2, len(frame) - 1]), len(frame) - 1)
            frame, text = frame[:size], f"the first {size} of the {len(frame)} bytes of {text}"
            seat.is_closing = True
        elif self._is_turn_of(Twist.WITHHOLD):
            frame, text = b"", f"nothing, in place of {text}"
            seat.is_muted = True
        self.is_valid &= not self._is_turn_of(Twist.SPOIL, Twist.CUT, Twist.WITHHOLD)
        is_late = twist is Twist.LATE and 0 <= self.sent - self.script.at <= 1
        if not seat.held and (is_late or twist is Twist.JOIN):
            self._release_at = now + (0.15 * self._timeout if is_late else GATHERING)
        seat.may_reorder = (
            (seat.may_reorder or not seat.held) and twist is Twist.LATE and self._may_overtake(seat, message)
        )
        seat.held.insert(0 if seat.may_reorder else len(seat.held), (frame, text))
        self.sent += 1
        self._active_at = now

    def _may_overtake(self, seat: _Seat, reply: Any) -> bool:
        """Whether `reply` may go ahead of earlier ones: it has an id, is not one of several, and keeps the state."""
        protocol, state = self._wire.protocol, seat.endpoint.state
        is_whole = seat.request is not None and protocol.exchanges[type(seat.request)].parts is None
        return is_whole and protocol.request_id in reply.__struct_fields__ and state.sends[type(reply)] is state

    def _flush(self, seat: _Seat, now: float) -> None:
        if now < self._release_at:
            return
        held, seat.held = seat.held, []
        if len(held) > 1 and self.script.twist in (Twist.JOIN, Twist.PUSH):
            held = [(b"".join(frame for frame, _ in held), f"{' + '.join(text for _, text in held)}  (in one write)")]
        for frame, text in held:
            cuts = self._cuts(len(frame)) if self.script.twist is Twist.SPLIT else []
            note = f"  (split after byte {', '.join(map(str, cuts))})" if cuts else ""
            self.lines.append(f"client <- {text}{note}")
            pause = 3 * GAP if cuts else GAP if len(held) > 1 else 0
            for start, stop in zip([0, *cuts], [*cuts, len(frame)], strict=True):
                with suppress(OSError):
                    seat.socket.sendall(frame[start:stop])
                time.sleep(pause)
            self._active_at = time.monotonic()
        if seat.is_closing and seat.socket in self._seats:
            self._close(seat, "the server resets" if self.script.twist is Twist.RESET else "the server closes")

    def _cuts(self, size: int) -> list[int]:
        options = [[1], [size - 1], [size // 2], list(range(1, 6)), [self._random.randint(0, size)]]
        return [cut for cut in options[self.script.choice % len(options)] if 0 < cut < size and self.sent < 40]

    def _close(self, seat: _Seat, line: str) -> None:
        if self._seats.pop(seat.socket, None):
            if self.script.twist is Twist.RESET:
                kernel.reset_on_close(seat.socket)
            elif kernel.unread(seat.socket):  # or closing would be a reset
                seat.socket.recv(1 << 20)
            seat.socket.close()
            self._understudy.part(seat.number)
            self.lines.append(line)
            self._active_at = time.monotonic()
