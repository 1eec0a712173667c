"""What a decoder and an encoder need from a framing."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from ..errors import DecodeError, EncodeError
from ..schema.constructs import Nested
from ..schema.message import Message, Unknown, header_of
from .interpreter import Interpreter
from .source import Source

UNDECIDED, TOO_LARGE, STRAY_SYNC = 0, -1, -2
"""Why a scan stopped, unless it gives the position up to which it needs bytes."""

Scan: TypeAlias = Callable[[bytes, int, list[Any]], tuple[int, int]]


class Ending(Enum):
    """Why no more bytes should be waited for."""

    SILENCE = auto()
    EOF = auto()


class Step(NamedTuple):
    """A verdict on the bytes at one position: a message, an error, or neither yet."""

    item: Message | DecodeError | None
    stop: int
    """Where to go on from."""
    needed: int = 0
    """If nothing can be said yet, the position up to which bytes are needed."""


class Cutter:
    """Cuts one side's stream into its messages, and wraps those for the stream."""

    max_size: int
    quiet: float | None = None
    quiet_until_ended = False
    """Whether silence stops ending messages, once one has had a proper end."""
    separator: bytes | None = None
    """Bytes whose arrival may complete a message before `needed` is reached."""
    scan: Scan
    """`scan(data, start, found)` appends all that is plainly good. It gives where it stopped, and why."""

    def __init__(self, messages: Sequence[type[Message]]) -> None:
        self.messages = [cls for cls in messages if cls is not Unknown]
        self.delivers_unknown = Unknown in messages

    def judge(self, data: bytes, start: int, why: int, ending: Ending | None) -> Step:
        """Decide what stands at `start`, where a scan stopped."""
        raise NotImplementedError

    def generate_encoder(self, source: Source, cls: type[Message]) -> str:
        """Code for the bytes of the local `message`, of class `cls`."""
        raise NotImplementedError

    def wrap(self, payload: bytes, message: Message) -> bytes:
        """Frame a payload, or raise `EncodeError`."""
        raise NotImplementedError

    def encode_slowly(self, message: Message) -> bytes:
        payload = interpreter_for(type(message)).encode(message, header_of(message))
        self.check_size(payload, message)
        return self.wrap(payload, message)

    def check_size(self, payload: bytes, message: Message) -> None:
        if len(payload) > self.max_size:
            reason = f"a payload of {len(payload)} bytes is over the limit of {self.max_size}"
            raise EncodeError(reason, message, message_type=type(message))


def no_scan(data: bytes, start: int, found: list[Any]) -> tuple[int, int]:
    return start, UNDECIDED


@cache
def interpreter_for(cls: type[Message]) -> Interpreter:
    return Interpreter(Nested(cls), cls)
