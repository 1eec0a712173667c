"""Generate a frame and its messages as one piece of code."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from construct import Array, FocusedSeq, Padding, this

from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.framing import Frames
from ..schema.message import Message
from ..schema.reads import Steps
from .cursor import ALL
from .cutter import STRAY_SYNC, TOO_LARGE, UNDECIDED, Scan
from .output import Output
from .reader import Reader
from .scope import Scope, Value
from .source import Source, plus
from .text import attribute
from .writer import Writer

MIN_RUN = 8
_INFALLIBLE = (n.Integer, n.Float, n.Boolean, n.Blob, n.Bitwise, n.Bits, n.Group, n.Padded, n.Nothing)


def generate_scan(frames: Frames, messages: Sequence[type[Message]], only_known: bool, once: bool) -> Scan:
    source, lead = Source(), margins(frames)[0]
    with source.block("def scan(data, frame, found):"):
        source.add(f"{ALL} = len(data)")
        with source.block("try:"), source.block(f"while frame + {lead} <= {ALL}:"):
            tags = frozenset(cls.__tag__ for cls in messages) if only_known else None
            reader = _FrameReader(source, frames, "frame", streaming=True, tags=tags)
            end = source.simple(reader.read_frame(), "stop")
            for cls, message in reader.read_messages(messages):
                source.add(f"found.append({message})")
                if not once:
                    _read_run(source, frames, cls, end)
            source.add(f"return {end}, {UNDECIDED}" if once else f"frame = {end}")
        source.add(f"except (Exception, Unsure): return frame, {UNDECIDED}")
        source.add(f"return frame, {UNDECIDED if frames.sync else f'frame + {lead}'}")
    return source.compile("scan")  # type: ignore[no-any-return]


def _read_run(source: Source, frames: Frames, cls: type[Message], end: str) -> None:
    """If many more frames just like the last follow, as in telemetry, find and unpack them all at C speed."""
    node, (lead, trail) = describe(Nested(cls)), margins(frames)
    size, never_fails = n.fixed_size(node), all(isinstance(part, _INFALLIBLE) for part in n.walk(node))
    is_plain = not (trail or cls.__layout__.header or hasattr(cls, "__post_init__") or frames.extent is frames.node)
    if not (size and size <= frames.max_size and never_fails and is_plain):
        return
    samples = {bytes([byte]) * size for byte in (0, 1)}
    built = {frames.construct.build(nest(frames, {"type": cls.__tag__, "payload": p})).removesuffix(p) for p in samples}
    if (
        len(built) > 1
        or len(head := built.pop()) != lead
        or any(isinstance(p, n.Checksum) for p in n.walk(frames.node))
    ):
        return
    step, run = lead + size, re.compile(b"(?:%s.{%d}){%d,}+" % (re.escape(head), size, MIN_RUN), re.DOTALL)
    is_likely = f"{end} + {MIN_RUN * step} <= {ALL} and data[{end}] == {head[0]} == data[{end} + {step}]"
    with source.block(f"if {is_likely} and (run := {source.bind(run.match, 'run')}(data, {end})):"):
        reader = Reader(source, end, ALL, {"count": Value(f"((run.end() - {end}) // {step})")})
        items = Array(this.count, FocusedSeq("message", Padding(lead), "message" / Nested(cls)))
        source.add(f"found += {reader.read(describe(items), []).code}")
        source.add(f"{end} = run.end()")


def generate_decode(frames: Frames, messages: Sequence[type[Message]], otherwise: Any) -> Any:
    source = Source()
    with source.accepting("decode", "data", otherwise):
        source.add(f"{ALL} = len(data)")
        reader = _FrameReader(source, frames, "0", streaming=False)
        source.reject_if(f"{reader.read_frame()} != {ALL}")
        for _, message in reader.read_messages(messages):
            source.add(f"return {message}")
    return source.compile("decode")


def generate_frame(source: Source, frames: Frames, cls: type[Message]) -> str:
    header = _header_values(source, cls)
    body = Writer(source, header)
    body.write_all(describe(Nested(cls)), Value("message"), [])
    size = body.output.measure()
    if not (_always_fits(frames) or (size.isdigit() and int(size) <= frames.max_size)):
        source.reject_if(f"{size} > {frames.max_size}")
    if can_state := frames.can_state:
        source.reject_if(f"not {source.bind(can_state, 'can_state')}({size})")
    payload = Value(f"({body.output.joined()})", length=size)
    given = nest(frames, {"type": Value(source.bind(cls.__tag__, "tag")), "payload": payload, **header})
    writer = _FrameWriter(source, body.output, size)
    writer.write_all(frames.node, _as_value(writer, given), [])
    return writer.output.joined()


def _header_values(source: Source, cls: type[Message]) -> dict[str, Value]:
    scope = Scope(source, building=True).child()
    scope.values = {name: Value(attribute(source, "message", name)) for name in cls.__struct_fields__}
    for name, expression in cls.__layout__.derived.items():
        scope.values[name] = Value(source.simple(scope.evaluate(expression)))
    return {name: scope.values[name] for name in cls.__layout__.header}


def nest(frames: Frames, values: dict[str, Any]) -> dict[str, Any]:
    """Values by field name, arranged as the frame's construct takes them."""
    tree: dict[str, Any] = {}
    for name in values.keys() & frames.paths.keys():
        *parents, last = frames.paths[name]
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = values[name]
    return tree


def margins(frames: Frames) -> tuple[int, int]:
    """The fewest bytes of a frame that come before its length is known, and that follow its extent."""
    node, lead, trail = frames.node, 0, 0
    while node is not frames.extent:
        parts = n.children(node)
        index = next(i for i, part in enumerate(parts) if any(inner is frames.extent for inner in n.walk(part)))
        lead, trail = lead + sum(map(n.min_size, parts[:index])), trail + sum(map(n.min_size, parts[index + 1 :]))
        node = parts[index]
    return lead + (n.min_size(node.prefix) if isinstance(node, n.Prefixed) else 0), trail


def _length_limit(frames: Frames) -> int:
    """The largest length that a frame may state."""
    return frames.max_size + (n.min_size(frames.extent.inner) if isinstance(frames.extent, n.Wrapper) else 0)


def _always_fits(frames: Frames) -> bool:
    prefix = frames.extent.prefix if isinstance(frames.extent, n.Prefixed) else None
    return isinstance(prefix, n.Integer) and 256**prefix.size - 1 <= _length_limit(frames)


def _as_value(writer: Writer, given: Any) -> Value:
    if isinstance(given, Value):
        return given
    return writer.container({name: _as_value(writer, member) for name, member in given.items()})


class _FrameReader(Reader):
    def __init__(
        self, source: Source, frames: Frames, start: str, streaming: bool, tags: frozenset[Any] | None = None
    ) -> None:
        super().__init__(source, start, ALL, {})
        self.frames, self.streaming, self.tags = frames, streaming, tags
        self.header: dict[str, Value] = {}
        self.payload_span = "", ""
        self._extent_stop = ""

    def read(self, node: n.Node, watched: list[Steps]) -> Value:
        value = super().read(node, watched)
        self.header.update((name, value) for name, field in self.frames.fields.items() if field.node is node)
        return value

    def read_frame(self) -> str:
        """Generate code that finds the header's values and the payload. Gives code for where the frame ends."""
        self.read(self.frames.node, [])
        self.cursor.flush()
        if self.cursor.here != self._extent_stop:
            self.cursor.check_bounds()
        return self.cursor.mark("stop")

    def read_messages(self, messages: Sequence[type[Message]]) -> Iterator[tuple[type[Message], str]]:
        """Each class and code for its message, with the source inside the block that handles its tag."""
        tag = self.header["type"].code if "type" in self.header else "None"
        tags = [cls.__tag__ if "type" in self.header else None for cls in messages]
        for index in self.source.choose(tag, tags):
            if index == len(messages):
                self.source.add("raise Unsure")
                continue
            with self.source.temporary_names():
                header = {name: self.header[name] for name in messages[index].__layout__.header}
                body = Reader(self.source, *self.payload_span, header)
                yield messages[index], body.read_all(describe(Nested(messages[index])), []).code

    def extent(self, node: n.Node, length: str) -> str:
        stop = super().extent(node, length)
        if node is self.frames.extent:
            self._extent_stop = stop
            self._check_length(length, stop)
        return stop

    def _check_length(self, length: str, stop: str) -> None:
        source, frames = self.source, self.frames
        limit, always_fits = _length_limit(frames), _always_fits(frames)
        doubts = [] if always_fits else [f"{length} > {limit}"]
        if not self.streaming:
            source.reject_if(" or ".join([*doubts, f"{stop} > {ALL}"]))
            return
        if frames.sync and self.tags and "type" in self.header:
            doubts.append(f"{self.header['type'].code} not in {source.bind(self.tags, 'tags')}")
        if frames.sync and doubts:
            inside = f"data.find({source.bind(frames.sync, 'sync')}, frame + 1, {self.cursor.here}) >= 0"
            source.add(f"if ({' or '.join(doubts)}) and {inside}: return frame, {STRAY_SYNC}")
        if not always_fits:
            source.add(f"if {doubts[0]}: return frame, {TOO_LARGE}")
        end = plus(stop, margins(frames)[1])
        source.add(f"if {end} > {ALL}: return frame, {end}")

    def _payload(self, node: n.Payload, watched: list[Steps]) -> Value:
        if node.length is None:
            self.cursor.check_bounds()
        stop = self.cursor.end if node.length is None else self.extent(node, self.count(node.length))
        start = self.cursor.mark()
        self.payload_span = start, stop
        self.cursor.move_to(stop)
        return Value(f"data[{start}:{stop}]", length=f"{stop} - ({start})")


class _FrameWriter(Writer):
    def __init__(self, source: Source, payload: Output, size: str) -> None:
        super().__init__(source, {})
        self.payload, self.size = payload, size

    def _payload(self, node: n.Payload, value: Value, watched: list[Steps]) -> Value:
        if node.length is not None:
            self.source.reject_if(f"{self.size} != {self.scope.evaluate(node.length)}")
        self.output.extend(self.payload)
        return value
