"""`Service`: all that the connections of one server have in common."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from inspect import iscoroutinefunction
from ipaddress import ip_address, ip_network
from random import Random
from types import FunctionType
from typing import TYPE_CHECKING, Any, get_type_hints

from ..errors import DeclarationError
from ..schema.message import Message
from ..schema.states import CLOSED
from .handler import Fault, Handler, Reason
from .limits import Limits
from .ports import Clock, Timer

if TYPE_CHECKING:
    from .connection import Connection

log = logging.getLogger("wireproto")
SHUTTING_DOWN = Fault(Reason.SHUTTING_DOWN, "the server is shutting down")


class State:
    """One row of the state table, ready to dispatch on."""

    __slots__ = ("accepts", "name", "sends")

    def __init__(self, name: str) -> None:
        self.name = name
        self.accepts: dict[type[Any], tuple[Callable[[Any, Any], Any], State]] = {}
        self.sends: dict[type[Any], State] = {}


class Service:
    def __init__(
        self, handler: type[Handler[Any]], shared: Any, limits: Limits, seed: int | None, clock: Clock
    ) -> None:
        states = states_of(handler)
        self.handler, self.shared, self.limits, self.clock = handler, shared, limits, clock
        self.start, self.closed = states[handler.protocol.table.start], states[CLOSED]
        self.random = Random(seed)
        self.connections: dict[Connection, None] = {}
        self.lingering: dict[Connection, None] = {}
        """Ended, but still open so that the last reply arrives. The oldest is first."""
        self.max_lingering = 512
        self.waiting: set[Connection] = set()
        self.tasks: set[Timer] = set()
        self.unflushed: list[Connection] = []
        self.flush_is_due = False
        self.dispatching: Connection | None = None
        self.draining = self.stopping = False
        self.on_connection_end: Callable[[], object] = lambda: None
        self.accepted = self.received = self.sent = self.dropped = 0
        self.faults: Counter[Reason] = Counter()
        self.last_crash: str | None = None
        self._per_origin: Counter[str] = Counter()

    def admit(self, connection: "Connection") -> Fault | None:
        """Count a new connection, or say why there is no room for it."""
        limits, origin = self.limits, _origin(connection.address[0])
        if self.draining:
            return SHUTTING_DOWN
        if 0 < limits.max_connections <= len(self.connections):
            return Fault(Reason.FULL, "the server is full")
        if origin and 0 < limits.max_per_address <= self._per_origin[origin]:
            return Fault(Reason.FULL, "too many connections from this address")
        self.connections[connection] = None
        self._per_origin[origin] += 1
        self.accepted += 1
        return None

    def release(self, connection: "Connection") -> None:
        del self.connections[connection]
        origin = _origin(connection.address[0])
        self._per_origin[origin] -= 1
        if not self._per_origin[origin]:
            del self._per_origin[origin]

    def broadcast(self, message: Message, connections: Iterable["Connection"]) -> None:
        encoded: dict[Any, bytes] = {}  # once for each wire
        for connection in connections:
            if connection.encode not in encoded:
                encoded[connection.encode] = connection.encode(message)
            connection.send(message, encoded[connection.encode])

    def flush_later(self, connection: "Connection") -> None:
        """Have `connection` write at the end of this event; or soon, if none of ours is being handled."""
        self.unflushed.append(connection)
        if not self.flush_is_due:
            self.flush_is_due = True
            self.clock.call_soon(self.flush)

    def flush(self) -> None:
        self.flush_is_due = True
        for connection in self.unflushed:  # which grows, as players who leave make others speak
            connection.flush()
        self.unflushed.clear()
        self.flush_is_due = False

    def drain(self) -> None:
        """Take nobody new, and send away those whose game has not begun."""
        self.draining = True
        self._dismiss([c for c in self.connections if c in self.waiting or (c.state is self.start and not c.heard)])

    def shut_down(self, even_if_busy: bool = True) -> None:
        """Send everyone away. One whose async method is still running may get its answer first."""
        self.draining = self.stopping = True
        self._dismiss([connection for connection in self.connections if even_if_busy or not connection.task])

    def _dismiss(self, connections: list["Connection"]) -> None:
        self.flush_is_due = True
        for connection in connections:  # all are told before any leaves, so that nobody wins by it
            connection.fail(SHUTTING_DOWN)
        self.flush()


def method_name(message_type: type[Message]) -> str:
    return "on_" + re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", message_type.__name__).lower()


def check_handler(handler: Any) -> None:
    if not (isinstance(handler, type) and issubclass(handler, Handler) and hasattr(handler, "protocol")):
        raise DeclarationError(f"a server needs a subclass of Handler[YourProtocol], not {handler!r}")


def shared_type(handler: type[Handler[Any]]) -> type[Any] | None:
    """The class that `handler` annotates `shared` with."""
    check_handler(handler)
    for cls in handler.__mro__[: handler.__mro__.index(Handler)]:
        if "shared" in (annotations := getattr(cls, "__annotations__", {})):
            only_shared = type("_", (), {"__annotations__": {"shared": annotations["shared"]}})
            only_shared.__module__ = cls.__module__
            return get_type_hints(only_shared)["shared"]  # type: ignore[no-any-return]
    return None


def shared_for(handler: type[Handler[Any]], given: Any) -> Any:
    """`given`; or what it makes, if it is a class or a function; or with None, a new one of the annotated class."""
    make = shared_type(handler) if given is None else given
    return make() if isinstance(make, type | FunctionType | partial) else make


def states_of(handler: type[Handler[Any]]) -> dict[str, State]:
    check_handler(handler)
    if iscoroutinefunction(handler.refuse):
        raise DeclarationError(f"{handler.__name__}.refuse cannot be async: the connection may be closed right after")
    protocol, states = handler.protocol, {name: State(name) for name in handler.protocol.table.moves}
    names = {cls: method_name(cls) for cls in protocol.messages["client"]}
    if stray := [name for name in dir(handler) if name.startswith("on_") and name not in names.values()]:
        raise DeclarationError(f"{handler.__name__}.{stray[0]} handles no message; use {', '.join(names.values())}")
    for name, row in protocol.table.moves.items():
        for cls, target in row.items():
            if cls in protocol.messages["server"]:
                states[name].sends[cls] = states[target]
            if cls in names:
                if target != CLOSED and not hasattr(handler, names[cls]):
                    raise DeclarationError(f"{handler.__name__} needs a method {names[cls]}(self, message)")
                states[name].accepts[cls] = getattr(handler, names[cls], _just_close), states[target]
    return states


def _just_close(handler: Handler[Any], message: Message) -> None:
    pass


def _origin(host: str) -> str:
    """What counts as one address: nothing for loopback, and for IPv6 the /64 that one machine may hold."""
    if host.startswith("127.") or host == "::1":
        return ""
    if ":" not in host:
        return host
    mapped = getattr(ip_address(host), "ipv4_mapped", None)
    return _origin(str(mapped)) if mapped else str(ip_network(f"{host.partition('%')[0]}/64", strict=False))
