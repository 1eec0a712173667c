"""The sending half of a connection: one write for each event, bounded memory, and a close that loses nothing."""

from typing import Any

from ..codec.wire import Channel
from ..errors import StateError
from ..schema.message import Message
from .ports import Timer, Transport
from .service import Service

BATCH_BYTES = 64 << 10  # more than this is written without waiting for the end of the event
ANSWER_FACTOR = 64
LINGER = 5.0  # seconds that an ended connection may go without progress


class Outlet:
    __slots__ = (
        "_outbox", "_queued", "_timer", "_unsent", "congested", "encode", "ending", "input_ended", "listed",
        "service", "state", "transport",
    )  # fmt: skip
    transport: Transport

    def __init__(self, service: Service, channel: Channel[Any]) -> None:
        self.service = service
        self.state = service.start
        self.encode = channel.encode
        self.ending = "left"
        """Why the connection ended, for the log."""
        self.listed = False
        """Whether `flush` is sure to be called."""
        self.congested = self.input_ended = False
        self._outbox: list[bytes] = []
        self._queued = self._unsent = 0
        self._timer: Timer | None = None

    def send(self, message: Message, data: bytes | None = None) -> None:
        state = self.state.sends.get(type(message))
        if state is None:
            if self.state is self.service.closed:
                return
            self.encode(message)  # for the better error, if it is no message of the server's
            raise StateError(f"the server cannot send {type(message).__name__} in state {self.state.name!r}")
        if data is None:
            data = self.encode(message)
        self.state = state
        self._outbox.append(data)
        self._queued += len(data)
        if self._queued > BATCH_BYTES:
            self.write()
        if not self.listed:
            self._list()

    def close(self, why: str) -> None:
        if self.state is not self.service.closed:
            self.state, self.ending = self.service.closed, why
            if not self.listed:
                self._list()

    def write(self) -> None:
        outbox, transport = self._outbox, self.transport
        if self.congested and 0 < self._most_unsent() < transport.get_write_buffer_size():
            self.service.dropped += 1
            self.close("dropped for not reading")
            transport.abort()
        if not transport.is_closing():
            transport.write(b"".join(outbox))
            self.service.sent += len(outbox)
        outbox.clear()
        self._queued = 0

    def _most_unsent(self: Any) -> int:
        """A peer's own request may have a large answer: its next one is held until it has read that."""
        is_answering = self.service.dispatching is self or self.task is not None
        return int(self.service.limits.max_unsent * (ANSWER_FACTOR if is_answering else 1))

    def hang_up(self: Any) -> None:
        """Close so that the peer gets all we wrote. A plain close, with its input unread, would be a reset."""
        transport, lingering = self.transport, self.service.lingering
        if transport.is_closing():
            return
        lingering[self] = None
        try:
            if self.input_ended or not transport.can_write_eof():
                transport.close()
            else:
                transport.write_eof()
                transport.resume_reading()
        except OSError:  # the peer has gone already
            transport.abort()
        self._unsent = transport.get_write_buffer_size()
        self._timer = self.service.clock.call_later(LINGER, self._give_up)
        if len(lingering) > self.service.max_lingering:
            oldest = next(iter(lingering))
            del lingering[oldest]
            oldest.transport.abort()

    def _give_up(self) -> None:
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if self._unsent < before:
            self._timer = self.service.clock.call_later(LINGER, self._give_up)
        else:
            self.transport.abort()

    def _list(self: Any) -> None:
        self.listed = True
        self.service.flush_later(self)
