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
from .mock_servers import InventingMock, MockServer
from .mutations import MUTATIONS, MutationInput
from .notation import USUAL, show
from .program import Program
from .requirements import Requirements
from .scripts import VALID, Scenario, Script

START_TIMEOUT = 20.0
RESTART_SILENCE = 0.004  # seconds between writes
JOIN_DELAY = 0.04  # seconds for which replies are held, to be joined in one write
QUIET = 0.05  # seconds of silence from the client, after which the server may speak unasked
MAX_MESSAGES, MAX_SECONDS = 300, 5.0  # after which a conversation is taken to be endless
MAX_RECONNECTS = 2  # reconnections, after which a client that always reconnects is let go


class _Peer:
    """One of the client's connections."""

    def __init__(self, connection: socket.socket, number: int, wire: Wire[Any, Any]) -> None:
        self.socket, self.number, self.endpoint = connection, number, Endpoint(wire, "server")
        self.held: list[tuple[bytes, str]] = []
        self.is_closing = self.is_muted = self.may_reorder = False
        self.states = [self.endpoint.state.name]
        """Every state since the client's last message. It may not yet have read what led to the later ones."""
        self.request: Any = None


class ClientRun:
    def __init__(self, wire: Wire[Any, Any], mock: MockServer, script: Script, timeout: float) -> None:
        self._wire, self._mock, self.script, self._timeout = wire, mock, script, timeout
        self._requirements, self._random = Requirements(wire.protocol), Random(script.choice)
        self._peers: dict[socket.socket, _Peer] = {}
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

    def play(self, command: str, idle_timeout: float) -> None:
        """Run the client. It is disconnected after `idle_timeout` seconds of silence, and must then exit."""
        with ExitStack() as stack:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.callback(self._mock.close)
            program = Program(command.replace("{port}", str(listener.getsockname()[1])))
            stack.callback(program.stop)
            self._sockets = stack
            self._serve(listener, program, idle_timeout)
            self.status, self.report = program.status(), program.report()
            self.last_output, self.output = program.last_output(), program.whole_output()

    def _serve(self, listener: socket.socket, program: Program, idle_timeout: float) -> None:
        began = self._active_at = time.monotonic()
        reconnects = 0
        while program.status() is None or self._peers:
            for ready in select.select([listener, *self._peers], (), (), RESTART_SILENCE)[0]:
                if ready is listener:
                    if not self.connections:
                        began = time.monotonic()
                    if not self.is_valid:
                        reconnects += 1
                    self._accept(listener.accept()[0])
                else:
                    self._read(self._peers[ready])
            now = time.monotonic()
            for peer in list(self._peers.values()):
                if not peer.held and now > self._active_at + QUIET:
                    self._queue(peer, self._mock.prompt(peer.number, peer.endpoint.state.name))
                self._flush(peer, now)
            is_endless = self.connections and (self.heard + self.sent > MAX_MESSAGES or now > began + MAX_SECONDS)
            if self._peers and (is_endless or now > self._active_at + idle_timeout):
                self.was_idle |= self.is_valid and not is_endless
                self.was_cut_off, self.is_valid = True, False
                for peer in list(self._peers.values()):
                    self._close(peer, "the server closes" + ("" if is_endless else ", as the client has gone silent"))
            elif not self._peers and now > self._active_at + (3 * self._timeout if self.connections else START_TIMEOUT):
                self.has_hung = program.status() is None
                return
            if reconnects > MAX_RECONNECTS and (self.was_cut_off or is_endless):
                return

    def _accept(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(self._timeout)
        self._sockets.enter_context(connection)
        self._peers[connection] = peer = _Peer(connection, self.connections, self._wire)
        self.connections += 1
        self._active_at = time.monotonic()
        self.lines.append("client connects")
        if self._applies_now(Scenario.CLOSE, Scenario.RESET) and self.script.choice % 2:
            self._queue(peer, [None])
        else:
            self._queue(peer, self._mock.greet(peer.number, peer.endpoint.state.name))

    def _read(self, peer: _Peer) -> None:
        data, decoder = b"", peer.endpoint.decoder
        with suppress(OSError):
            data = peer.socket.recv(1 << 16)
        items = decoder.feed(data) if data else decoder.finish()
        self._active_at = time.monotonic()
        while items:
            for item in items:
                self._hear(peer, item)
            items = decoder.feed(b"") if decoder.backlog else []
        if not data:
            self._release_at = 0
            self._flush(peer, self._active_at)
            self._close(peer, "client closes")

    def _hear(self, peer: _Peer, item: Any) -> None:
        endpoint, cls = peer.endpoint, type(item)
        self.lines.append(f"client -> {show(item.data, 400) if cls is DecodeError else show(item, 4 * USUAL)}")
        self.heard += 1
        if cls is DecodeError and (item.message_type or item.fatal) and not item.is_oversized:
            self._note_breach("each message is well-formed", str(item))
        elif cls is DecodeError or cls is Unknown:  # the declaration may leave it out, and so cannot answer it
            self.is_valid = False
        elif not any(cls in self._requirements.may_pipeline[state] for state in peer.states):
            self._note_breach(
                "each message is allowed in its state", f"it sent {show(item)} in state {peer.states[-1]!r}"
            )
        elif not self._requirements.is_valid(item):
            self._note_breach("each value is valid", f"it sent {show(item)}")
        else:
            endpoint.accept(item)
            peer.states, peer.request = [endpoint.state.name], item
            self._queue(peer, self._mock.answer(peer.number, item, endpoint.state.name))
            peer.is_closing |= endpoint.state.is_final

    def _note_breach(self, rule: str, detail: str) -> None:
        """Only the first counts, and only if the server has kept to the protocol so far."""
        if self.is_valid and not self.breach:
            self.breach = rule, detail
        self.is_valid = False

    def _applies_now(self, *scenarios: Scenario) -> bool:
        """Whether the script has one of `scenarios`, and applies it to the next message."""
        return self.script.scenario in scenarios and self.sent == self.script.at

    def _queue(self, peer: _Peer, messages: list[Any]) -> None:
        endpoint = peer.endpoint
        if messages and self.script.scenario is Scenario.PUSH:
            messages = self._mock.push(endpoint.state.name) + messages
        for message in messages:
            if peer.is_closing or peer.is_muted:
                return
            if self._applies_now(Scenario.REFUSE) and isinstance(self._mock, InventingMock) and peer.request:
                message = next(iter(self._mock.refusal(peer.request, endpoint.state.name)), message)
                self.is_valid = False
            if message is None or self._applies_now(Scenario.CLOSE, Scenario.RESET):
                peer.is_closing = True
                self.is_valid &= self.script.scenario in VALID and endpoint.state.is_final
                self.sent += 1
                return
            with suppress(EncodeError):
                self._hold(peer, message, endpoint.encode(message))
            endpoint.state = endpoint.state.sends[type(message)] or endpoint.state
            peer.states.append(endpoint.state.name)
            peer.is_closing |= endpoint.state.is_final

    def _hold(self, peer: _Peer, message: Any, frame: bytes) -> None:
        scenario, text, now = self.script.scenario, show(message, 4 * USUAL), time.monotonic()
        if self._applies_now(Scenario.MUTATE):
            mutation = MUTATIONS[self.script.choice % len(MUTATIONS)]
            frame = mutation(MutationInput(self._wire.from_server, message, self._random))
            text = f"{show(frame, 400)}  (a bad {type(message).__name__})"
        elif self._applies_now(Scenario.CUT):
            size = min(self._random.choice([1, 2, len(frame) // 2, len(frame) - 1]), len(frame) - 1)
            frame, text = frame[:size], f"the first {size} of the {len(frame)} bytes of {text}"
            peer.is_closing = True
        elif self._applies_now(Scenario.WITHHOLD):
            frame, text = b"", f"nothing, in place of {text}"
            peer.is_muted = True
        self.is_valid &= not self._applies_now(Scenario.MUTATE, Scenario.CUT, Scenario.WITHHOLD)
        is_late = scenario is Scenario.LATE and 0 <= self.sent - self.script.at <= 1
        if not peer.held and (is_late or scenario is Scenario.JOIN):
            self._release_at = now + (0.15 * self._timeout if is_late else JOIN_DELAY)
        peer.may_reorder = (
            (peer.may_reorder or not peer.held) and scenario is Scenario.LATE and self._may_overtake(peer, message)
        )
        peer.held.insert(0 if peer.may_reorder else len(peer.held), (frame, text))
        self.sent += 1
        self._active_at = now

    def _may_overtake(self, peer: _Peer, reply: Any) -> bool:
        """Whether `reply` may go ahead of earlier ones: it has an id, is not one of several, and keeps the state."""
        protocol, state = self._wire.protocol, peer.endpoint.state
        is_whole = peer.request is not None and protocol.exchanges[type(peer.request)].parts is None
        return is_whole and protocol.request_id in reply.__struct_fields__ and state.sends[type(reply)] is state

    def _flush(self, peer: _Peer, now: float) -> None:
        if now < self._release_at:
            return
        held, peer.held = peer.held, []
        if len(held) > 1 and self.script.scenario in (Scenario.JOIN, Scenario.PUSH):
            held = [(b"".join(frame for frame, _ in held), f"{' + '.join(text for _, text in held)}  (in one write)")]
        for frame, text in held:
            cuts = self._cuts(len(frame)) if self.script.scenario is Scenario.SPLIT else []
            note = f"  (split after byte {', '.join(map(str, cuts))})" if cuts else ""
            self.lines.append(f"client <- {text}{note}")
            pause = 3 * RESTART_SILENCE if cuts else RESTART_SILENCE if len(held) > 1 else 0
            for start, stop in zip([0, *cuts], [*cuts, len(frame)], strict=True):
                with suppress(OSError):
                    peer.socket.sendall(frame[start:stop])
                time.sleep(pause)
            self._active_at = time.monotonic()
        if peer.is_closing and peer.socket in self._peers:
            self._close(peer, "the server resets" if self.script.scenario is Scenario.RESET else "the server closes")

    def _cuts(self, size: int) -> list[int]:
        options = [[1], [size - 1], [size // 2], list(range(1, 6)), [self._random.randint(0, size)]]
        return [cut for cut in options[self.script.choice % len(options)] if 0 < cut < size and self.sent < 40]

    def _close(self, peer: _Peer, line: str) -> None:
        if self._peers.pop(peer.socket, None):
            if self.script.scenario is Scenario.RESET:
                kernel.reset_on_close(peer.socket)
            elif kernel.unread(peer.socket):  # or closing would be a reset
                peer.socket.recv(1 << 20)
            peer.socket.close()
            self._mock.disconnected(peer.number)
            self.lines.append(line)
            self._active_at = time.monotonic()
