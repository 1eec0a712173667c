"""`Service`: all that the connections of one server have in common."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from random import Random
from threading import get_ident
from typing import Any, Protocol

from ..errors import EncodeError
from ..protocol.declaration import AnyProtocol
from ..protocol.states import CLOSED
from ..protocol.wire import Wire
from ..schema.message import Message
from .admission import Admission
from .alarms import Alarms
from .deadlines import Deadlines
from .events import Events
from .faults import SHUTTING_DOWN, Fault, Reason
from .flow import Flow
from .limits import Limits
from .linger import Lingering
from .link import Clock, Timer
from .log import EventLog, log_event
from .output import Output
from .states import server_states


class Undeliverable(EncodeError):
    """A broadcast that is valid on one of the protocol's wires, and that another cannot carry."""


class Member(Protocol):
    """A connection."""

    output: Output
    room: str

    @property
    def is_busy(self) -> bool: ...
    @property
    def has_begun(self) -> bool: ...
    def hold(self) -> None: ...
    def fail(self, fault: Fault) -> None: ...


class Service:
    def __init__(
        self, protocol: AnyProtocol, shared: Any, limits: Limits, seed: int | None, clock: Clock, spare: int = 1024
    ) -> None:
        """`spare` is how many links may be open beyond those of the connections."""
        self.protocol, self.shared, self.limits, self.clock = protocol, shared, limits, clock
        self.random, self.heartbeat = Random(seed), protocol.heartbeat_of("server")
        self.closed = server_states(protocol)[CLOSED]
        self.log: EventLog = log_event
        self.events, self.alarms = Events(clock), Alarms(clock)
        self.flow = Flow(limits, clock)
        self.deadlines = Deadlines(limits, bool(protocol.messages["client"]))
        self.admission = Admission(limits, spare // 4)
        self.lingering = Lingering(clock, limits.send_timeout, spare // 2)
        self.connections: dict[Member, None] = {}
        """Those that were admitted and have not ended."""
        self.rooms: dict[str, dict[Member, None]] = {}
        """Those that are in a room."""
        self.waiting: set[Any] = set()
        """Those that wait for an opponent."""
        self.tasks: set[Timer] = set()
        self.draining = self.stopping = False
        self.on_change: Callable[[], object] | None = None
        """Called when a connection, a link or a task has ended."""
        self.accepted = self.received = self.dropped = 0
        self.faults: Counter[Reason] = Counter()
        self.on_crash: Callable[[BaseException], object] | None = None

    def admit(self, connection: Member, host: str) -> Fault | None:
        """Count a new connection, or say why there is no room for it."""
        if self.draining and not self.keeps_room(connection.room):
            return SHUTTING_DOWN
        if (room := connection.room) and room not in self.rooms and 0 < self.limits.max_rooms <= len(self.rooms):
            return Fault(Reason.FULL, "there are too many rooms")
        if (fault := self.admission.take(connection, host)) is None:
            self.connections[connection] = None
            self.accepted += 1
            if room:
                self.rooms.setdefault(room, {})[connection] = None
        return fault

    def remove(self, connection: Member) -> None:
        self.connections.pop(connection, None)
        if room := self.rooms.get(connection.room):
            room.pop(connection, None)
            if not room:
                del self.rooms[connection.room]

    def keeps_room(self, room: str) -> bool:
        """Whether it goes on while the server drains."""
        return room in self.rooms and not self.stopping

    def broadcast(self, message: Message, outputs: list[Output] | None, sender: Output | None, room: str = "") -> None:
        """With no `outputs`, to all in `room`."""
        cls, events = type(message), self.events
        if get_ident() != events.thread:
            for output in [sender] if sender else (outputs or [])[:1]:
                output.hand_over(self.broadcast, message, outputs, sender, room)
            return
        if outputs is None:
            everyone = (c.output for c in (self.rooms.get(room, ()) if room else self.connections) if c.room == room)
            outputs = [output for output in everyone if output.endpoint.state.sends.get(cls)]
        frames: dict[object, bytes] = {}  # once for each wire, and before any is sent
        for output in outputs:
            endpoint = output.endpoint
            if endpoint.state.is_final:
                continue
            if endpoint.encode not in frames:
                try:
                    frames[endpoint.encode] = endpoint.encode(message)
                except EncodeError as error:
                    raise self._blame(error, message) from None
            if endpoint.state.sends[cls] is None:
                raise endpoint.misplaced(message)
        if events.source is None and frames:
            events.source = sender
        for output in outputs:
            endpoint = output.endpoint
            if endpoint.state.is_final:
                continue
            if output.answers and output.answers.is_reply(message):
                output.send(message)
            elif not output.is_cut_off:
                output.send(message, frames[endpoint.encode])
            elif state := endpoint.state.sends[cls]:  # what it sent before it went is still to be handled
                endpoint.state = state
                output.touch()

    def _blame(self, error: EncodeError, message: Message) -> EncodeError:
        for text in self.protocol.wires():
            with suppress(EncodeError):
                Wire(self.protocol, text=text).from_server.encode(message)
                return Undeliverable(error.reason, error.value, error.path, error.message_type)
        return error

    def drain(self) -> None:
        """Take nobody new, and send away those whose game has not begun. Rooms go on."""
        self.draining = True
        self._dismiss([c for c in self.connections if not c.room and (c in self.waiting or not c.has_begun)])

    def shut_down(self, even_if_busy: bool = True) -> None:
        """Send everyone away. One whose async method is still running may get its answer first."""
        self.draining = self.stopping = True
        for connection in self.connections:
            connection.hold()
        self._dismiss([connection for connection in self.connections if even_if_busy or not connection.is_busy])

    def stop(self) -> None:
        """Close what is still open, and cancel our timers."""
        self.events.has_stopped = True
        self.lingering.give_up_all()
        self.alarms.stop()
        self.flow.stop()

    def _dismiss(self, connections: Iterable[Member]) -> None:
        self.events.begin()
        for connection in connections:  # all are told before any leaves, so that nobody wins by it
            connection.fail(SHUTTING_DOWN)
        self.events.end()
