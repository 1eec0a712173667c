"""`Frames`: frames back to back, whose length is in their header or follows from their message."""

from collections.abc import Iterator
from typing import Any

from ..errors import DeclarationError
from ..schema import nodes as n
from .base import Framer, Framing, MessageSet
from .envelope import FRAME, Envelope
from .noisy import NoisyFramer
from .plain import PlainFramer


class Frames(Framing):
    """Frames back to back, declared as a construct, whose payloads are at most `max_size` bytes.

    The construct has a field `payload` and usually a field `type`, which holds the message's tag. Either may be
    nested. With a `Checksum`, decoding recovers from noise by itself. With `resync=True` it recovers at the leading
    `Const` even with no checksum, though bytes in a payload may then be taken for a frame. With `trim_zeros=True`, a
    payload is sent without its trailing zeros, but keeps at least one byte; every message must then have a fixed
    size.

    Raises `DeclarationError` if the construct is not such a frame, or if `resync` has no leading `Const`.
    """

    envelope: Envelope

    def __init__(
        self, construct: Any = FRAME, max_size: int = 65_535, *, trim_zeros: bool = False, resync: bool = False
    ) -> None:
        self.envelope = Envelope(construct, is_whole=False, max_size=max_size, trim_zeros=trim_zeros)
        self.max_size, self.fields, self.start = max_size, self.envelope.fields, self.envelope.sync
        self.recovers = resync or self.envelope.is_checked
        if resync and not self.start:
            raise DeclarationError("resync=True needs a sync word: a Const as the frame's first field")

    def framer(self, message_set: MessageSet) -> Framer:
        return (NoisyFramer if self.recovers else PlainFramer)(self, self.envelope, message_set)

    def describe(self) -> Iterator[str | n.Node]:
        yield self.envelope.node
        sentences = [f"A payload is at most {self.max_size:,} bytes."]
        if self.envelope.is_inline:
            sentences.append("It has no length: it ends where its message does.")
        if self.envelope.trim_zeros:
            sentences.append("Its trailing zeros are not sent, but for its first byte; the reader puts them back.")
        if self.recovers:
            sentences.append(f"After noise, look for the next {'sync word' if self.start else 'frame that checks'}.")
        yield " ".join(sentences)

    def dissection(self) -> dict[str, Any]:
        return {**self.envelope.dissection(), "kind": "frames", "sync": self.start or None}
