"""`Endpoint`: one side of one conversation. It is fed bytes and told the time, and does no I/O."""

from math import inf
from typing import Any

from ..errors import StateError
from ..protocol.declaration import Side
from ..protocol.wire import Wire
from ..schema.message import Message
from .states import State, first_state


class Endpoint:
    """What a client's connection and a server's have in common: the state, the decoder and the send buffer."""

    __slots__ = (
        "_frame_position", "_quiet_at", "decoder", "encode", "frame_began", "outbox", "queued", "role", "state",
    )  # fmt: skip

    def __init__(self, wire: Wire[Any, Any], role: Side, max_errors: int | None = None) -> None:
        ours, theirs = (
            (wire.from_client, wire.from_server) if role == "client" else (wire.from_server, wire.from_client)
        )
        self.role = role
        self.state = first_state(wire.protocol, role)
        self.encode = ours.encode
        self.decoder = theirs.decoder(max_errors)
        self.decoder.is_strict = role == "server"
        self.outbox: list[bytes] = []
        self.queued = 0
        """The size of `outbox`."""
        self.frame_began = 0.0
        """When the first bytes came of the message that is under way, if one is."""
        self._frame_position = -1
        self._quiet_at = inf

    def receive(self, data: bytes | memoryview, now: float) -> list[Any]:
        """The messages and errors that `data` completes. Each is then put to `accept`, in turn."""
        items = self.decoder.feed(data)
        if self.decoder.missing:
            self.note_unfinished(now)
        return items

    def note_unfinished(self, now: float) -> None:
        """The decoder has just been fed, and is inside a message."""
        if self.decoder.position != self._frame_position:
            self._frame_position, self.frame_began = self.decoder.position, now
        self._quiet_at = now + (self.decoder.patience or inf)

    def ended(self, cleanly: bool) -> list[Any]:
        """What the end of the stream completes. After any other ending, a message under way may be cut short."""
        return self.decoder.finish() if cleanly else []

    def next_deadline(self) -> float:
        """When to call `expire`, on a wire where silence can end a message."""
        return self._quiet_at if self.decoder.missing else inf

    def expire(self, now: float) -> list[Any]:
        if now < self.next_deadline():
            return []
        self._quiet_at = inf
        return self.decoder.flush()

    def accept(self, item: object) -> bool:
        """Follow the peer's message through the state table. False if it is not allowed now."""
        if (state := self.state.receives[type(item)]) is None:
            return False
        self.state = state
        return True

    def send(self, message: Message, data: bytes | None = None) -> None:
        """Queue `message`, whose frame is `data` if that is known. If it raises, nothing has changed."""
        if data is None:
            data = self.encode(message)
        if (state := self.state.sends.get(type(message)) or self.state.sends[type(message)]) is None:
            raise self.misplaced(message)
        self.state = state
        self.outbox.append(data)
        self.queued += len(data)

    def send_bytes(self, data: bytes) -> None:
        self.outbox.append(data)
        self.queued += len(data)

    def unsend(self, count: int, state: State) -> None:
        """Go back to `state`, with only the first `count` frames queued."""
        self.queued -= sum(map(len, self.outbox[count:]))
        del self.outbox[count:]
        self.state = state

    def misplaced(self, message: Message) -> StateError:
        return StateError(f"the {self.role} cannot send {type(message).__name__} in state {self.state.name!r}")

    def data_to_send(self) -> bytes:
        data = b"".join(self.outbox)
        self.outbox.clear()
        self.queued = 0
        return data
