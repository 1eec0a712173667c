"""A server's replies: which request each answers, what it repeats from it, and when it may go."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from itertools import islice
from typing import Any

from msgspec.structs import replace

from ..errors import DecodeError, StateError
from ..lazy import once
from ..protocol.declaration import AnyProtocol
from ..protocol.exchanges import Exchange, unset_values
from ..schema.message import Message
from .endpoint import Endpoint

MAX_OPEN = 1024  # requests that are remembered until they are answered


class Request:
    __slots__ = ("answers", "exchange", "held", "is_answered", "is_running", "repeated")

    def __init__(self, answers: "Answers", exchange: Exchange | None, repeated: dict[str, Any]) -> None:
        self.answers, self.exchange = answers, exchange
        self.repeated = repeated
        """The values that its reply repeats."""
        self.is_answered = False
        self.is_running = True
        self.held: deque[tuple[Message, bytes]] | None = None


current_request: ContextVar[Request | None] = ContextVar("current_request", default=None)
"""What is being handled. It follows a method into its tasks, threads and timers."""


class Answers:
    """One connection's requests that are being answered.

    A reply with the `request_id` may go at any time. Any other waits for each earlier request that the client
    could take it for, and so only those that cannot be confused overtake each other.
    """

    def __init__(
        self,
        protocol: AnyProtocol,
        endpoint: Endpoint,
        send: Callable[[Message, bytes], None],
        released: Callable[[], None],
    ) -> None:
        self._protocol, self._send, self._released = protocol, send, released
        self._endpoint = endpoint
        self._inferred: tuple[Request, bytes] | None = None
        """The last request that a reply with no id of its own completed, and that reply."""
        self._id, self._blanks = protocol.request_id, _blanks(protocol)
        self._names = [name for name in (self._id, *protocol.echoed) if name]
        self._echoes_type = "type" in self._names
        self._open: dict[Request, None] = {}
        self._line: dict[Request, None] = {}
        """The requests with no id whose replies others may have to wait for, oldest first."""
        self.held_size = 0

    @property
    def is_owing(self) -> bool:
        return bool(self._open)

    @property
    def is_full(self) -> bool:
        return len(self._line) >= MAX_OPEN

    def begin(self, item: Any) -> Request:
        """Start on a message, or on an error that stands for one."""
        if isinstance(item, DecodeError):
            repeated = {name: item.fields[name] for name in self._names if name in item.fields}
            exchange = self._protocol.exchanges.get(item.message_type or Message)
        else:
            repeated = {name: getattr(item, name) for name in self._names if name in item.__struct_fields__}
            exchange = self._protocol.exchanges[type(item)]
            if self._echoes_type:
                repeated.setdefault("type", item.__tag__)
        request = Request(self, exchange, repeated)
        if exchange and exchange.listed:
            self._open[request] = None
            if len(self._open) > MAX_OPEN:
                self.forget(next(iter(self._open)))
            if self._id not in repeated:
                self._line[request] = None
        current_request.set(request)
        return request

    def finish(self, request: Request | None) -> None:
        """Its method has returned. It may yet be answered."""
        if request and request.answers is self:
            request.is_running = False
            if not self._endpoint.traits.is_reliable:  # here a client expects some replies never to come
                self._dequeue(request)

    def forget(self, request: Request) -> None:
        """It was refused, and will get nothing more."""
        self._open.pop(request, None)
        self._dequeue(request)

    def give_up(self) -> None:
        """The connection is closing, so its last words wait for nothing."""
        for request in self._line:
            request.held = None
        self._line.clear()
        self.held_size = 0
        self._open.clear()
        self._released()

    def send(self, message: Message) -> None:
        encode = self._endpoint.encode
        if (request := self._answered_by(message)) is None:
            self._send(message, encode(message))
            return
        blanks = self._blanks[type(message)]
        if filled := {k: v for k, v in request.repeated.items() if k in blanks and getattr(message, k) in blanks[k]}:
            message = replace(message, **filled)
        data = encode(message)
        if self._id not in request.repeated and (request.held or self._must_wait(request, message)):
            self._hold(request, message, data)
        else:
            self._send(message, data)
        if request in self._open and request.exchange and request.exchange.ends_with(message):
            request.is_answered, self._inferred = True, (request, data) if self._id in filled else None
            del self._open[request]
            self._dequeue(request)

    def is_reply(self, message: Message) -> bool:
        """Whether `message` is listed as the reply to what is being handled."""
        request = current_request.get()
        return request is not None and request in self._open and _lists(request, message)

    def _answered_by(self, message: Message) -> Request | None:
        cls, request = type(message), current_request.get()
        if cls not in self._blanks:
            return None  # encoding it will say that it is no message of ours
        name, blanks = self._id or "", self._blanks[cls]
        given = getattr(message, name) if name in blanks and getattr(message, name) not in blanks[name] else None
        is_current = request is not None and request.answers is self and not request.is_answered
        if (
            request
            and is_current
            and self._may_answer(request, message)
            and given in (None, request.repeated.get(name))
        ):
            return request
        if given is not None:
            return next((other for other in self._open if other.repeated.get(name) == given), None)
        return self._deferred(message)

    def _may_answer(self, request: Request, message: Message) -> bool:
        protocol, cls = self._protocol, type(message)
        if cls in protocol.error_types or request.exchange is None:
            return True
        if request.exchange.listed:
            return cls in request.exchange.listed
        return not protocol.replies or cls not in protocol.exchanges  # what either side sends is likely a push

    def _deferred(self, message: Message) -> Request | None:
        """The request for a reply that comes from outside its method, as from a worker or another connection."""
        candidates = [*islice((request for request in self._open if _lists(request, message)), 2)]
        is_plain = len(candidates) < 2 or not any(self._id in each.repeated or each.is_running for each in candidates)
        if not is_plain or (candidates and self._withdraw_guess(message)):
            remedy = f"give it that request's {self._id!r}" if self._id else "send it from the method, or `to_thread`"
            raise StateError(f"{type(message).__name__} could answer several requests: {remedy}")
        return candidates[0] if candidates else None

    def _withdraw_guess(self, message: Message) -> bool:
        """If one event answers two requests alike, the first reply may not have been for its own: take it back."""
        request, data = self._inferred or (None, b"")
        if request is None or request is not current_request.get() or not _lists(request, message):
            return False
        endpoint = self._endpoint
        index = next((index for index, frame in enumerate(endpoint.outbox) if frame is data), None)
        if index is not None:
            endpoint.unsend(index, endpoint.state)
        return index is not None

    def _must_wait(self, request: Request, message: Message) -> bool:
        for earlier in self._line:
            if earlier is request:
                break
            if type(message) in self._could_get(earlier):
                return True
        return False

    def _could_get(self, request: Request) -> Collection[type[Any]]:
        return request.exchange.answers if request.exchange else self._protocol.error_types

    def _hold(self, request: Request, message: Message, data: bytes) -> None:
        if request.held is None:
            request.held = deque()
        request.held.append((message, data))
        self._line[request] = None
        self.held_size += len(data)

    def _dequeue(self, done: Request) -> None:
        """Take a request out of the line, and send what was waiting for it."""
        if done.held or done not in self._line:
            return
        del self._line[done]
        if not self.held_size:
            return
        self._released()
        owed: set[type[Any]] = set()
        for request in list(self._line):
            while request.held and type(request.held[0][0]) not in owed:
                message, data = request.held.popleft()
                self.held_size -= len(data)
                self._send(message, data)
            if request.held or (request in self._open and (request.is_running or self._endpoint.traits.is_reliable)):
                owed.update(self._could_get(request))
            else:
                del self._line[request]


def _lists(request: Request, message: Message) -> bool:
    return request.exchange is not None and type(message) in request.exchange.listed


@once
def _blanks(protocol: AnyProtocol) -> Mapping[type[Message], Mapping[str, tuple[Any, ...]]]:
    """For each of the server's messages and each field that it repeats, the values that leave it to be filled in."""
    names = [name for name in (protocol.request_id, *protocol.echoed) if name]
    return {
        cls: {name: unset_values(cls, name) for name in names if name in cls.__struct_fields__}
        for cls in protocol.messages["server"]
    }
