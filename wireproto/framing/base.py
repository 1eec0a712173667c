"""What every framing provides: a declaration, and a framer that cuts and wraps one side's messages."""

from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from ..codec.interpreter import interpreter_for
from ..codec.source import Source
from ..errors import DecodeError, EncodeError
from ..schema import nodes as n
from ..schema.message import Message, header_of, is_wildcard
from .envelope import Envelope

UNDECIDED, TOO_LARGE = 0, -1
"""Why a scan stopped. A positive value instead is the position up to which it needs bytes."""
EXCERPT_SIZE = 64  # bytes that an error quotes from a frame whose end is not known

Scan: TypeAlias = Callable[[bytes, int, list[Any]], tuple[int, int]]


class Ending(Enum):
    """Why no more bytes should be waited for."""

    SILENCE = "silence falls"
    GAP = "the line falls silent"
    """A silence so long, on a line that may lose bytes, that the rest is not coming."""
    EOF = "the stream ends"
    DATAGRAM = "the datagram ends"


class Step(NamedTuple):
    """The result of reading at one position: a message, an error, or neither."""

    item: Message | DecodeError | None
    stop: int
    """Where to go on from."""
    needed: int = 0
    """If the frame is incomplete, the position up to which bytes are needed."""
    is_out_of_sync: bool = False
    """Whether the next frame's start is unknown. With no error, these bytes are plain noise."""


def out_of_sync(error: DecodeError | None, start: int) -> Step:
    """The bytes at `start` are no frame, so the next one must be searched for."""
    return Step(error, start + 1, is_out_of_sync=True)


class MessageSet(NamedTuple):
    """The messages that one framer reads, and how strictly."""

    messages: tuple[type[Message], ...]
    delivers_unknown: bool = False
    extensible: bool = False
    ambiguous: frozenset[type[Message]] = frozenset()
    """Messages that share a tag, and that only the state tells apart. A frame that fits two of them is an error."""


class Framing:
    """How messages are marked off on a wire."""

    max_size: int
    fields: Mapping[str, n.Field] = {}
    """The frame's own fields."""
    start = b""
    """What every frame begins with."""
    bare_ending: bytes | None = None
    """The line ending that a client leaves off its goodbye, for servers that expect none."""
    needs_datagrams = False
    needs_ending = False
    """Whether a line that a peer never ends was cut short, and is not its last message."""
    detects_corruption = True
    """Whether a corrupted message is sure to give an error."""
    envelope: Envelope | None = None

    def framer(self, message_set: MessageSet) -> "Framer":
        raise NotImplementedError

    def why_unfit(self, cls: type[Message], is_alone: bool) -> str | None:
        """Why this framing cannot carry `cls`, or None. `is_alone` says that it has no other message to carry."""
        return self.envelope.why_unfit(cls, is_alone) if self.envelope else None

    def key(self, cls: type[Message]) -> Hashable:
        """What identifies `cls` on the wire, such as its tag. Messages with one key could be taken for each other."""
        return cls.__tag__ if "type" in self.fields else None

    def why_ambiguous(self, first: type[Message], second: type[Message]) -> str | None:
        """Why two messages with the same key cannot be told apart, or None if they can."""
        return self.envelope.why_ambiguous(first, second) if self.envelope else None

    def part_for(self, cls: type[Message]) -> "Framing":
        """The part of this framing that `cls` travels in."""
        return self

    def describe(self) -> Iterator[str | n.Node]:
        """For the spec: sentences, and the layouts to draw."""
        raise NotImplementedError

    def dissection(self) -> dict[str, Any]:
        """For export/lua/framings.lua. By default, it shows the stream as bytes."""
        return {"kind": "bytes"}


class Duplex(NamedTuple):
    """A framing for each direction: use it wherever a protocol takes a framing."""

    client: Framing
    """The framing of what the client sends."""
    server: Framing
    """The framing of what the server sends."""


class Framer:
    """Cuts one side's stream into its messages, and wraps those for the stream. It keeps no state."""

    scan: Scan
    """The fast path: `scan(data, start, found)` appends valid messages, and gives where it stopped and why."""
    scan_one: Scan
    """As `scan`, for one message at most."""
    quiet: float | None = None
    """The seconds of silence that may end an incomplete message."""
    quiet_until_ended = False
    """Whether `quiet` applies only until the peer has sent a real line ending."""
    is_human_text = False
    """Whether these are lines as people type them."""
    measure: Callable[[bytearray, int], Generator[int, None, int]] | None = None
    """For frames with no length: yields how far the growing buffer must reach, until a frame is whole."""
    recovers = False
    """Whether it can find a frame after noise, by `candidate`, `probe` and `verify`."""
    is_checked = False
    """Whether frames have a checksum."""
    filler = b""
    """Bytes that mean nothing between frames."""
    leading_delimiter = b""
    """The delimiter, if it is sent before each frame as well as after it."""
    min_frame_size = 1
    """Noise of fewer bytes than this cannot have been a frame."""

    def __init__(self, framing: Framing, message_set: MessageSet) -> None:
        # Padding after a message is ignored, just as appended fields are.
        is_padded = framing.envelope is not None and framing.envelope.padded_size is not None
        self.framing = framing
        self.message_set = message_set._replace(extensible=message_set.extensible or is_padded)
        self.max_size, self.needs_datagrams = framing.max_size, framing.needs_datagrams
        self.messages, self.delivers_unknown = message_set.messages, message_set.delivers_unknown

    def step_slowly(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        """The slow path: read what a scan stopped at, for the reason `why`, and say what is wrong with it."""
        raise NotImplementedError

    def step(self, data: bytes, start: int, ending: Ending | None) -> Step:
        """Read one message at most: by the fast path, or else by the slow one."""
        found: list[Any] = []
        stop, why = self.scan_one(data, start, found)
        if found or (why > 0 and not ending):
            return Step(found[0], stop) if found else Step(None, start, why)
        return self.step_slowly(data, start, why, ending)

    def separator_at(self, data: bytes, start: int) -> bytes | None:
        """Bytes whose arrival may complete the frame at `start`, before `needed` is reached."""
        return None

    def candidate(self, data: bytes, start: int) -> int:
        """The first position from `start` on where a frame might begin."""
        return start

    def probe(self, data: bytes, start: int) -> int:
        """Cheaply, how far a frame at `start` would reach; or 0 if there can be none."""
        raise NotImplementedError

    def verify(self, data: bytes, start: int, stop: int) -> Step | None:
        """The message or error in the frame that `probe` found, or None if that was a false start."""
        raise NotImplementedError

    def ends_at_silence(self, data: bytes) -> bool:
        """Whether a silence after `data` is reason enough to stop waiting for more."""
        return True

    def decoding(self, otherwise: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A function from one whole frame to its message. It calls `otherwise` for any frame that it cannot accept."""
        return otherwise

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        """Code for the bytes of the local `message`, of class `cls`."""
        raise NotImplementedError

    def wrap(self, payload: bytes, message: Message) -> bytes:
        """Frame a payload, or raise `EncodeError`."""
        raise NotImplementedError

    def wrap_unchecked(self, payload: bytes, message: Message, tag: Any = None) -> bytes:
        """As `wrap`, with fewer checks and perhaps another tag, so that the fuzzer can frame a bad payload."""
        raise NotImplementedError

    def may_be_misread(self, cls: type[Message]) -> bool:
        """Whether a frame of `cls` could be read as another message."""
        carrier, key = self.framing.part_for(cls), self.framing.key(cls)
        others = [other for other in self.messages if other is not cls and self.framing.part_for(other) is carrier]
        if not (carrier.envelope and cls in self.messages):
            return False
        return any(is_wildcard(cls) or self.framing.key(other) == key for other in others)

    def encode_slowly(self, message: Message) -> bytes:
        return self.wrap(interpreter_for(type(message)).encode(message, header_of(message)), message)

    def check_size(self, payload: bytes, message: Message) -> None:
        if len(payload) > self.max_size:
            reason = f"a payload of {len(payload)} bytes is over the limit of {self.max_size}"
            raise EncodeError(reason, message, message_type=type(message))


def no_scan(data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
    return start, UNDECIDED


def find_start(data: bytes, word: bytes, start: int) -> int:
    """Where `word` stands, or could yet stand once more bytes have come."""
    if (found := data.find(word, start)) >= 0:
        return found
    return next(at for at in range(max(start, len(data) - len(word) + 1), len(data) + 1) if word.startswith(data[at:]))


def choose(candidates: Sequence[type[Message]], ambiguous: frozenset[type[Message]], read: Callable[[Any], Any]) -> Any:
    """The message that `read` gives for the first of `candidates` that fits.

    Raises `DecodeError` if two ambiguous ones fit. If none fits, raises the error of the one that got furthest.
    """
    found: list[Message] = []
    errors: list[DecodeError] = []
    for cls in candidates:
        try:
            if not found or (cls in ambiguous and type(found[0]) in ambiguous):
                found.append(read(cls))
        except DecodeError as error:
            errors.append(error)
    if len(found) > 1:
        names = " or ".join(type(message).__name__ for message in found)
        raise DecodeError(f"this is {names}, according to the state, which one direction alone does not show")
    if found:
        return found[0]
    raise max(errors, key=lambda error: (bool(error.path), error.offset, len(error.fields)))
