"""Generate the code that reads a frame and its messages, as one piece."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from construct import Array, FocusedSeq, Padding, this

from ..codec.cursor import ALL, GROWING
from ..codec.reader import Reader
from ..codec.scope import Value
from ..codec.source import Source, plus
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.expressions import Steps
from ..schema.message import Message, Unknown, is_wildcard
from ..schema.shapes import may_seek
from .base import TOO_LARGE, UNDECIDED, MessageSet, Scan
from .envelope import Envelope, parts_of, trial_order

MIN_RUN = 8  # like frames in a row, for `_read_run` to pay
_INFALLIBLE = (n.Integer, n.Float, n.Boolean, n.Blob, n.Bitwise, n.Bits, n.Group, n.Padded, n.Nothing)


def generate_scan(envelope: Envelope, message_set: MessageSet, recovers: bool, once: bool) -> Scan:
    """A `Framer.scan`. With `recovers`, it leaves an incomplete frame to the slow path, as it may be a false start."""
    source = Source()
    lead = max(envelope.lead, 1)
    with source.block("def scan(data, frame, found):"):
        source.add(f"{ALL} = len(data)")
        with source.block("try:"), source.block(f"while frame + {lead} <= {ALL}:"):
            if envelope.sync:  # on a mixed wire this is common, and an exception would cost more than a frame
                source.add(f"if data[frame] != {envelope.sync[0]}: break")
            reader = _FrameReader(source, envelope, message_set, "frame")
            reader.too_large = f"return frame, {TOO_LARGE}"
            reader.too_short = f"return frame, {UNDECIDED if recovers else '{end}'}"
            end = source.simple(reader.read_frame(), "stop")
            for cls, message in reader.read_messages():
                source.add(f"found.append({message})")
                if cls and not once:
                    _read_run(source, envelope, cls, end)
            source.add(f"return {end}, {UNDECIDED}" if once else f"frame = {end}")
        source.add(f"except (Exception, NeedsInterpreter): return frame, {UNDECIDED}")
        source.add(f"return frame, {UNDECIDED if envelope.sync else f'frame + {lead}'}")
    return source.compile("scan")  # type: ignore[no-any-return]


def _read_run(source: Source, envelope: Envelope, cls: type[Message], end: str) -> None:
    """If many more frames just like the last follow, as in telemetry, find and unpack them all at C speed."""
    node, lead = describe(Nested(cls)), envelope.lead
    size, never_fails = n.fixed_size(node), all(isinstance(part, _INFALLIBLE) for part in n.walk(node))
    is_plain = not (
        envelope.trail or envelope.is_checked or envelope.is_transformed or envelope.extent is envelope.node
    )
    if not (size and size <= envelope.max_size and never_fails and is_plain and not cls.__layout__.header):
        return
    # Build two frames, to learn the header's bytes and to see that they do not depend on the payload's.
    samples = {bytes([byte]) * size for byte in (0, 1)}
    built = {
        envelope.construct.build(envelope.nest({"type": cls.__tag__, "payload": p})).removesuffix(p) for p in samples
    }
    if hasattr(cls, "__post_init__") or len(built) > 1 or len(head := built.pop()) != lead or not lead:
        return
    step = lead + size
    run = re.compile(b"(?:%s.{%d}){%d,}+" % (re.escape(head), size, MIN_RUN), re.DOTALL)
    is_likely = f"{end} + {MIN_RUN * step} <= {ALL} and data[{end}] == {head[0]} == data[{end} + {step}]"
    with source.block(f"if {is_likely} and (run := {source.bind(run.match, 'run')}(data, {end})):"):
        reader = Reader(source, end, ALL, {"count": Value(f"((run.end() - {end}) // {step})")})
        items = Array(this.count, FocusedSeq("message", Padding(lead), "message" / Nested(cls)))
        source.add(f"found += {reader.read(describe(items), []).code}")
        source.add(f"{end} = run.end()")


def generate_decode(envelope: Envelope, message_set: MessageSet, otherwise: Callable[[Any], Any]) -> Any:
    """A function from one whole frame to its message. It calls `otherwise` for any frame that it cannot accept."""
    source = Source()
    with source.accepting("decode", "data", otherwise):
        source.add(f"{ALL} = len(data)")
        reader = _FrameReader(source, envelope, message_set, "0")
        source.reject_if(f"{reader.read_frame()} != {ALL}")
        for _, message in reader.read_messages():
            source.add(f"return {message}")
    return source.compile("decode")


def generate_peek(envelope: Envelope) -> Callable[[bytes, int], tuple[int, Any, int]]:
    """A function that reads only a header, and gives the frame's end, type and stated length, or raises."""
    source = Source()
    with source.block("def peek(data, frame):"):
        source.add(f"{ALL} = len(data)")
        _HeaderReader(source, envelope, MessageSet(()), "frame").read_frame()
    return source.compile("peek")  # type: ignore[no-any-return]


def generate_check(envelope: Envelope) -> Callable[[bytes, int], None]:
    """A function that raises unless a frame's own fields, such as its checksum, are valid. It reads no message."""
    source = Source()
    with source.block("def check(data, frame):"):
        source.add(f"{ALL} = len(data)")
        _FrameReader(source, envelope, MessageSet(()), "frame").read_frame()
    return source.compile("check")  # type: ignore[no-any-return]


@cache
def generate_measure(envelope: Envelope, message_set: MessageSet) -> Any:
    """A generator that reads a frame from a growing buffer. It yields how far it needs bytes, and returns the end."""
    source = Source()
    with source.block("def measure(data, frame):"):
        reader = _Measurer(source, envelope, message_set._replace(ambiguous=frozenset()), "frame", GROWING)
        source.add(f"return {reader.read_frame()}")
        source.add("yield")
    return source.compile("measure")


def by_tag(envelope: Envelope, message_set: MessageSet) -> tuple[dict[Any, list[type[Message]]], list[type[Message]]]:
    """The classes for each tag, in the order to try them; and those that take any tag, which are tried last."""
    tagged: dict[Any, list[type[Message]]] = {}
    for cls in message_set.messages:
        if not is_wildcard(cls):
            tagged.setdefault(cls.__tag__ if "type" in envelope.fields else None, []).append(cls)
    wildcards = [cls for cls in message_set.messages if is_wildcard(cls)]
    for classes in [*tagged.values(), wildcards]:
        if len(classes) > 1:
            classes.sort(key=trial_order)
    return tagged, wildcards


def length_limit(envelope: Envelope) -> int:
    """The largest length that a frame may state."""
    return envelope.max_size + (n.min_size(envelope.extent.inner) if isinstance(envelope.extent, n.Wrapper) else 0)


def always_fits(envelope: Envelope) -> bool:
    """Whether the length field is too narrow to pass `max_size`, so that it needs no check."""
    prefix = envelope.extent.prefix if isinstance(envelope.extent, n.Prefixed) else None
    return (
        isinstance(prefix, n.Integer) and 256**prefix.size - 1 <= length_limit(envelope) and not envelope.is_transformed
    )


class _FrameReader(Reader):
    too_large = too_short = "raise Rejected"

    def __init__(self, source: Source, envelope: Envelope, message_set: MessageSet, start: str, end: str = ALL) -> None:
        super().__init__(source, start, end, {})
        self.envelope, self.message_set, self.frame = envelope, message_set, start
        self.header: dict[str, Value] = {}
        self.payload_span = "", ""
        self._extent_stop = ""

    def read(self, node: n.Node, watched: list[Steps]) -> Value:
        value = super().read(node, watched)
        self.header.update((name, value) for name, field in self.envelope.fields.items() if field.node is node)
        return value

    def read_frame(self) -> str:
        """Generate code that finds the header's values and the payload. Gives code for where the frame ends."""
        if self.envelope.is_inline and any(map(_may_try_again, parts_of(self.message_set.messages))):
            self._defer_if_cut()
        self.open_budget(self.envelope.node)
        self.read(self.envelope.node, [])
        self.cursor.flush()
        if self.cursor.here != self._extent_stop:
            self.cursor.check_bounds()
        if self.envelope.is_transformed:
            self.header["payload"] = payload = Value(self.source.simple(self.header["payload"].code, "chunk"))
            self.source.reject_if(f"len({payload.code}) > {self.envelope.max_size}")
        return self.cursor.mark("stop")

    def _defer_if_cut(self) -> None:
        """Leave an incomplete frame to the slow path, or its missing bytes would make the next option be tried."""
        if self.envelope.is_inline and self.cursor.end != GROWING:
            measure = self.source.bind(generate_measure(self.envelope, self.message_set), "measure")
            self.source.defer_if(f"next({measure}(data, {self.frame}), 0)")

    def read_messages(self) -> Iterator[tuple[type[Message] | None, str]]:
        """For each branch on the type: the class, if only one is possible, and code for the message.

        While each is yielded, the source is open inside that branch.
        """
        if self.envelope.is_inline:
            yield None, "message"
        else:
            yield from self._choices(self._read_payload)

    def _choices(self, read: Callable[[type[Message], bool], str]) -> Iterator[tuple[type[Message] | None, str]]:
        source, message_set = self.source, self.message_set
        tagged, wildcards = by_tag(self.envelope, message_set)
        tag = self.header["type"].code if "type" in self.header else "None"
        options = list(tagged.values())
        for index in source.choose(tag, list(tagged)):
            candidates = (options[index] if index < len(options) else []) + wildcards
            with source.temporary_names():
                if not candidates and message_set.delivers_unknown and not self.envelope.is_inline:
                    yield None, f"{source.bind(Unknown, 'record')}({tag}, {self.header['payload'].code})"
                elif not candidates or message_set.ambiguous.intersection(candidates):
                    source.add("raise NeedsInterpreter")
                elif len(candidates) == 1 and index < len(options):
                    yield candidates[0], read(candidates[0], not message_set.extensible)
                else:
                    self._first_that_fits(candidates, read, is_known=index < len(options))
                    yield None, "message"

    def _first_that_fits(
        self, candidates: list[type[Message]], read: Callable[[Any, bool], str], is_known: bool
    ) -> None:
        source, depth = self.source, self.source.depth
        for cls in candidates:
            with source.block("try:"):
                source.add(f"message = {read(cls, True)}")
            source.add("except Exception:")
            source.depth += 1
            if cls is candidates[0]:
                self._defer_if_cut()
        source.add("raise Rejected" if is_known else "raise NeedsInterpreter")
        source.depth = depth

    def _parameters(self, cls: type[Message]) -> dict[str, Value]:
        return {name: self.header[name] for name in cls.__layout__.header}

    def _read_payload(self, cls: type[Message], exactly: bool) -> str:
        parameters = self._parameters(cls)
        if self.envelope.is_transformed:
            read = self.source.bind(_payload_reader(cls, exactly, self.envelope.trim_zeros), "read")
            return f"{read}({', '.join(value.code for value in [self.header['payload'], *parameters.values()])})"
        return _read_message(Reader(self.source, *self.payload_span, parameters), cls, exactly)

    def extent(self, node: n.Node, length: str) -> str:
        stop = super().extent(node, length)
        if node is self.envelope.extent:
            self._extent_stop = stop
            self._check_length(length, plus(stop, self.envelope.trail))
        return stop

    def _check_length(self, length: str, end: str) -> None:
        if not always_fits(self.envelope):
            self.source.add(f"if {length} > {length_limit(self.envelope)}: {self.too_large}")
        self.source.add(f"if {end} > {ALL}: {self.too_short.format(end=end)}")

    def _payload(self, node: n.Payload, watched: list[Steps]) -> Value:
        cursor, envelope = self.cursor, self.envelope
        if envelope.is_inline:
            start, stop = self._inline_payload()
        else:
            if node.length is not None:
                stop = self.extent(node, self.count(node.length))
            elif envelope.after_payload:
                stop = self.source.assign(f"{cursor.end} - {envelope.after_payload}", "stop")
                self.source.reject_if(f"{cursor.here} > {stop}")
            else:
                cursor.check_bounds()
                stop = cursor.end
            start = cursor.mark()
        if envelope.extent is None and not cursor.waits:
            self.source.reject_if(f"{stop} - ({start}) > {envelope.max_size}")
        self.payload_span = start, stop
        cursor.move_to(stop)
        return Value(f"data[{start}:{stop}]", length=f"{stop} - ({start})")

    def _inline_payload(self) -> tuple[str, str]:
        source, cursor = self.source, self.cursor
        cursor.flush()
        start, stop = cursor.mark(), source.name("stop")

        def read(cls: type[Message], exactly: bool) -> str:
            body = Reader(source, start, cursor.end, self._parameters(cls))
            body.open_budget(node := describe(Nested(cls)))
            message = body.read(node, []).code
            body.cursor.flush()
            source.add(f"{stop} = {body.cursor.here}")
            source.reject_if(f"{stop} > {cursor.end}")
            return message

        for _, message in self._choices(read):
            if message != "message":
                source.add(f"message = {message}")
        return start, stop


class _Measurer(_FrameReader):
    """Finds only where a frame ends, so it verifies no checksum."""

    def _checksum(self, node: n.Checksum, watched: list[Steps]) -> Value:
        return self.read(node.inner, watched)

    def _check_length(self, length: str, end: str) -> None:
        """No check is needed: the cursor has already waited for these bytes."""


class _HeaderReader(_FrameReader):
    """Returns as soon as the length is known."""

    def _check_length(self, length: str, end: str) -> None:
        self.cursor.flush()
        self.source.add(f"return {end}, {self.header['type'].code if 'type' in self.header else None}, {length}")

    def _inline_payload(self) -> tuple[str, str]:
        self._check_length("0", self.cursor.here)
        return "0", "0"


def _may_try_again(node: n.Node) -> bool:
    return isinstance(node, n.Select | n.Opaque) and not isinstance(node, n.Variant)


def _read_message(reader: Reader, cls: type[Message], exactly: bool) -> str:
    reader.open_budget(node := describe(Nested(cls)))
    message = reader.read(node, []).code
    reader.cursor.flush()
    if not exactly or may_seek(node):
        reader.cursor.check_bounds()
    elif reader.cursor.here != reader.cursor.end:
        reader.source.reject_if(f"{reader.cursor.here} != {reader.cursor.end}")
    return message


@cache
def _payload_reader(cls: type[Message], exactly: bool, is_trimmed: bool) -> Any:
    """A function that reads `cls` from a payload that was transformed, and so is not a slice of the stream."""
    source, header = Source(), cls.__layout__.header
    parameters = {name: Value(source.name()) for name in header}
    with source.block(f"def read_payload({', '.join(['data', *(value.code for value in parameters.values())])}):"):
        if is_trimmed:
            source.add(f"data = data.ljust({n.min_size(describe(Nested(cls)))}, b'\\0')")
        source.add(f"{ALL} = len(data)")
        source.add(f"return {_read_message(Reader(source, '0', ALL, parameters), cls, exactly)}")
    return source.compile("read_payload")
