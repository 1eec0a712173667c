"""`Endpoint`: one side of one conversation. It is fed bytes and told the time, and does no I/O."""

from collections.abc import Callable, Iterable
from functools import partial
from math import inf
from typing import Any

from msgspec.structs import replace

from ..errors import DecodeError, EncodeError, StateError
from ..protocol.declaration import Side
from ..protocol.decoder import RESTART_SILENCE
from ..protocol.phases import StateTracker
from ..protocol.wire import Wire
from ..schema.message import Message
from .link import STREAM, Traits
from .states import State, first_state


class Endpoint:
    """What a client's connection and a server's have in common: the state, the decoder and the send buffer."""

    __slots__ = (
        "_channel",
        "_frame_position", "_peer_channel",

        "_protocol",
        "_quiet_at",
        "_restart_at",
        "decoder",
        "encode",
        "frame_began",
        "outbox",
        "queued",
        "role",
        "state",
        "tracker",
        "traits",
    )  # fmt: skip

    def __init__(self, wire: Wire[Any, Any], role: Side, max_errors: int | None = None) -> None:
        ours, theirs = (
            (wire.from_client, wire.from_server) if role == "client" else (wire.from_server, wire.from_client)
        )
        self.role, self.traits, self._channel, self._protocol = role, STREAM, ours, wire.protocol
        self._peer_channel, self.state = theirs, first_state(wire.protocol, role)
        self.encode: Callable[[Any], bytes] = ours.encode if ours.phases.is_stateless else self._encode_here
        if name := wire.protocol.sequence:
            self.encode = _Numbering(self.encode, name, wire.protocol.sequence_size)
        self.decoder = decoder = theirs.decoder(max_errors)
        decoder.is_strict = role == "server"
        self.tracker = (
            None if role == "server" or ours.phases.is_stateless else StateTracker(ours.phases, ours.phases.start)
        )
        """Where a client's own messages stand, if that decides their framing."""
        if decoder.tracker or self.tracker:
            self._follow_both_sides()
        self.outbox: list[bytes] = []
        self.queued = 0
        """The size of `outbox`."""
        self.frame_began = 0.0
        """When the first bytes came of the message that is under way, if one is."""
        self._frame_position = -1
        self._quiet_at = self._restart_at = inf

    def check(self, message: Message) -> None:
        """Raise `EncodeError` if `message` cannot be sent at all. Any thread may ask."""
        self._channel.for_message(type(message)).encode(message)

    def set_link(self, traits: Traits) -> None:
        """Make ready for a link that is no plain stream."""
        self.traits = traits
        self.decoder.set_link(traits.is_datagram, traits.is_reliable)
        self.state = first_state(self._protocol, self.role, not traits.is_reliable)
        if traits.max_write:
            self.encode = partial(_encode_within, self.encode, traits.max_write)

    def _follow_both_sides(self) -> None:
        for tracker in filter(None, (self.decoder.tracker, self.tracker)):
            if self.role == "server":
                tracker.ask(lambda: self.state.name)
            else:
                tracker.follow()

    def _encode_here(self, message: Message) -> bytes:
        ours = self._channel
        return (ours.at(self.tracker.point) if self.tracker else ours.in_state(self.state.name)).encode(message)

    def note_received(self, items: Iterable[Any]) -> None:
        """A client's framing may depend on these."""
        for item in items if self.tracker else ():
            if self.tracker and isinstance(item, Message):
                self.tracker.follow(type(item))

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
        self._restart_at = now + RESTART_SILENCE if self.decoder.is_lossy else inf

    def ended(self, cleanly: bool) -> list[Any]:
        """What the end of the stream completes. After any other ending, a message under way may be cut short."""
        is_in_line = self._peer_channel.framing.needs_ending and self.decoder.missing
        items = self.decoder.finish() if cleanly else []
        if is_in_line and items and isinstance(items[-1], Message):
            items[-1] = DecodeError("the stream ended inside a line", message_type=type(items[-1]))
        return items

    def next_deadline(self) -> float:
        """When to call `expire`, on a wire where silence can end a message."""
        return min(self._quiet_at, self._restart_at) if self.decoder.missing else inf

    def expire(self, now: float) -> list[Any]:
        if now < self.next_deadline():
            return []
        self._quiet_at, items = inf, self.decoder.flush() if now >= self._quiet_at else []
        if now >= self._restart_at:
            self._restart_at, items = inf, items + self.decoder.restart()
        return items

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

    def data_to_send(self) -> list[bytes]:
        """A frame in each item."""
        frames, self.outbox, self.queued = self.outbox, [], 0
        return frames


class _Numbering:
    def __init__(self, encode: Callable[[Any], bytes], name: str, size: int) -> None:
        self._encode, self._name, self._size, self._next = encode, name, size, 0

    def __call__(self, message: Message) -> bytes:
        if getattr(message, self._name, None) != 0:
            return self._encode(message)
        frame = self._encode(replace(message, **{self._name: self._next}))
        self._next = (self._next + 1) % self._size
        return frame


def _encode_within(encode: Callable[[Any], bytes], limit: int, message: Message) -> bytes:
    if len(frame := encode(message)) > limit:
        reason = f"a frame of {len(frame):,} bytes is over the {limit:,} that a datagram holds"
        raise EncodeError(reason, message, message_type=type(message))
    return frame
