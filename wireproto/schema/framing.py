"""How a byte stream is cut into messages."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from construct import GreedyBytes, Int8ub, Int16ub, Prefixed, Struct

from ..errors import DeclarationError
from . import nodes as n
from .describe import describe

FRAME = Struct("type" / Int8ub, "payload" / Prefixed(Int16ub, GreedyBytes))
"""The default frame."""


class Framing:
    """The base of `Frames`, `Lines` and `Prose`."""

    max_size: int


class Frames(Framing):
    """Frames declared as a construct, whose payloads are at most `max_size` bytes.

    The construct has a field `payload` of plain bytes whose length the header gives, and usually a field
    `type`. Either may be nested. A leading `Const` is a sync word: after garbage, decoding resumes at the
    next one.
    """

    def __init__(self, construct: Any = FRAME, max_size: int = 65_535) -> None:
        self.construct = construct
        self.max_size = max_size
        self.node = describe(construct)
        fields = list(_fields(self.node))
        self.paths = {field.name: path for path, field in fields if field.name}
        """The keys that lead to each field in a parsed frame."""
        self.fields = {field.name: field for _, field in fields if field.name}
        if "payload" not in self.fields or len(self.paths) != sum(bool(field.name) for _, field in fields):
            raise DeclarationError("a frame is a Struct with a field 'payload', and no two fields of one name")
        self.payload = _mark_payload(self.fields["payload"])
        self.extent = _extent(self.node, self.payload)
        """The outermost node whose length takes in the payload."""
        self.sync = _sync_word(self.node)
        self.can_state = _length_check(self.extent)
        """If the length is converted, as to words: whether a payload's size survives that."""
        inside = {id(node) for node in n.walk(self.extent)}
        if any(_is_open_ended(node) for node in n.walk(self.node) if id(node) not in inside):
            raise DeclarationError("an optional or greedy field of a frame must be inside what its length counts")

    @property
    def header_names(self) -> list[str]:
        """The fields, other than `type`, that a message may show."""
        return [
            name
            for name, field in self.fields.items()
            if name not in ("type", "payload") and not any(_fields(field.node))
        ]


class Lines(Framing):
    """One message on each line of at most `max_size` bytes.

    A line ends at `end` or at the end of the stream, and the usual `\\n` and `\\r\\n` are both read as either.
    Blank lines are skipped. For peers that send no line ending at all, `quiet` is the silence in seconds
    that also ends a line, until the first real ending is seen; a client then sends its goodbye bare as well.
    """

    def __init__(self, max_size: int = 1024, *, end: bytes = b"\n", quiet: float | None = None) -> None:
        if not end:
            raise DeclarationError("a line's `end` must be at least one byte")
        self.max_size = max_size
        self.end = end
        self.quiet = quiet


class Prose(Framing):
    """Text messages back to back, told apart by their templates alone: the longest that fits wins.

    A message that could still grow into a longer one is delivered after `quiet` seconds of silence.
    """

    def __init__(self, max_size: int = 4096, *, quiet: float = 0.5) -> None:
        self.max_size = max_size
        self.quiet = quiet


class Duplex(NamedTuple):
    """One framing for what the client sends, and another for what the server sends."""

    client: Framing
    server: Framing


def _fields(node: n.Node, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], n.Field]]:
    if type(node) is n.Group and node.record is None:
        for field in node.fields:
            inner_path = (*path, field.name or "")
            yield inner_path, field
            yield from _fields(field.node, inner_path)
    elif isinstance(node, n.Raw):
        yield from _fields(node.inner, (*path, "value"))
    elif isinstance(node, n.Prefixed | n.Sized | n.Bitwise | n.Aligned | n.Padded):
        yield from _fields(node.inner, path)


def _mark_payload(field: n.Field) -> n.Payload:
    holder: n.Wrapper | None = None
    node = field.node
    while isinstance(node, n.Prefixed | n.Sized | n.Aligned):
        holder, node = node, node.inner
    if not isinstance(node, n.Blob):
        raise DeclarationError(
            "a frame's 'payload' is plain bytes, such as Prefixed(Int16ub, GreedyBytes) or Bytes(this.length); "
            "for frames that end at a delimiter, use Lines"
        )
    payload = n.Payload(*msgspec.structs.astuple(node))
    if holder is None:
        field.node = payload
    else:
        holder.inner = payload
    return payload


def _extent(frame: n.Node, payload: n.Payload) -> n.Node:
    for node in n.walk(frame):
        is_sized = isinstance(node, n.Prefixed | n.Sized) or (node is payload and payload.length is not None)
        if is_sized and any(part is payload for part in n.walk(node)):
            return node
    raise DeclarationError("nothing in the frame gives the length of its 'payload'")


def _length_check(extent: n.Node) -> Callable[[int], bool] | None:
    if not (isinstance(extent, n.Prefixed) and any(isinstance(part, n.Adapted) for part in n.walk(extent.prefix))):
        return None
    prefix = extent.prefix.construct
    overhead = n.min_size(extent.inner) + extent.counts_itself * n.min_size(extent.prefix)

    @lru_cache(1024)
    def can_state(size: int) -> bool:
        try:
            return bool(prefix.parse(prefix.build(size + overhead)) == size + overhead)
        except Exception:
            return True  # building the frame will say what is wrong, if anything is

    return can_state


def _is_open_ended(node: n.Node) -> bool:
    if isinstance(node, n.Repeat):
        return node.count is None and node.prefix is None
    return isinstance(node, n.Select)


def _sync_word(node: n.Node) -> bytes:
    while isinstance(node, n.Group | n.Raw):
        node = n.children(node)[0]
    return bytes(node.construct.build(None)) if isinstance(node, n.Const) else b""
