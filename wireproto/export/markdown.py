"""The spec: all that someone needs to implement a protocol in another language."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from ..codec.interpreter import interpreter_for
from ..framing.base import Duplex, Framing
from ..framing.envelope import MESSAGE
from ..protocol.declaration import SIDES, AnyProtocol, Side
from ..protocol.exchanges import Exchange
from ..protocol.states import CLOSED, SAME
from ..protocol.wire import channel
from ..schema import nodes as n
from ..schema.message import Message, Unknown, header_of, is_wildcard
from ..session.limits import Limits
from ..traffic.notation import format_message
from .outline import MessageOutline, doc_of, outline
from .seats import SEATS_SPEC
from .wording import plural, rows, split_fields, words

MAX_ROWS = 3  # of hex, for one field
LOOSE = (
    "A message of one line is sent just as shown. We also read it in any letter case, with extra blanks and "
    "leading zeros. A text with several forms is read as the first that fits."
)


def export(protocol: AnyProtocol) -> str:
    messages = outline(protocol)
    summary, heading, prose = doc_of(protocol).partition("\n## ")
    blocks = [
        f"# {protocol.name}",
        "<!-- Written by `wireproto export`. Change the declaration, not this file. -->",
    ]
    blocks += [summary.strip(), *_wires(protocol), "## Messages", _index(messages), " ".join(_repeated(protocol))]
    if any(isinstance(message.node, n.Text) for message in messages):
        blocks.append(f"All text is UTF-8, and `{{name}}` stands for a field. {LOOSE}")
    for side in SIDES:
        if Unknown in protocol.messages[side]:
            blocks.append(f"The {side} may send other types, or text that is none of these: they are no error.")
    blocks += [block for message in messages for block in _message(protocol, message)]
    blocks += [*_states(protocol), *_conversation(protocol), *_limits(protocol), (heading + prose).strip()]
    blocks.append(SEATS_SPEC)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(headings: Sequence[str], body: Iterable[Sequence[Any]]) -> str:
    def line(cells: Iterable[Any]) -> str:
        return "| " + " | ".join(" ".join(str(cell).split("\n")).replace("|", "\\|") for cell in cells) + " |"

    lines = [line(cells) for cells in body]
    return "\n".join([line(headings), "|" + "---|" * len(headings), *lines]) if lines else ""


def _code(lines: Iterable[str], language: str = "text") -> str:
    return "\n".join([f"```{language}", *lines, "```"])


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _wires(protocol: AnyProtocol) -> Iterator[str]:
    for text in protocol.wires():
        port = protocol.text_port if text else protocol.port
        yield f"## The {'plain wire' if text else 'framed wire' if protocol.text_framing else 'wire'}"
        remark = " It carries the same messages as bare text, with no frame." if text else ""
        yield (f"Port {port}." if port else "") + remark
        yield from _both_ways(protocol.text_framing or protocol.framing if text else protocol.framing)
        for state, framing in {} if text else protocol.framings.items():
            yield f"**In the state `{state}`**, the framing is another."
            yield from _both_ways(framing, protocol.framing)
    for cls in protocol.messages["client"] + protocol.messages["server"]:
        if cls.__opening__:
            yield f"**{cls.__name__}** comes first, in a framing of its own."
            yield from _framing(cls.__opening__)
    if protocol.extensible:
        yield "A newer peer may append fields to any message. Ignore the bytes that follow those listed here."


def _both_ways(framing: Framing | Duplex, known: object = None) -> Iterator[str]:
    if not isinstance(framing, Duplex) or framing.client is framing.server:
        yield from _framing(framing.client if isinstance(framing, Duplex) else framing)
        return
    for side, one_way in zip(SIDES, framing, strict=True):
        if one_way is not (getattr(known, side) if isinstance(known, Duplex) else known):
            yield f"**From the {side}.**"
            yield from _framing(one_way)


def _framing(framing: Framing) -> Iterator[str]:
    for part in framing.describe():
        yield from [part] if isinstance(part, str) else _layout(part)


def _layout(frame: n.Node) -> Iterator[str]:
    boxes = list(_boxes(frame, "frame"))
    width = [max(len(name), len(size)) + 2 for name, size in boxes]
    rule = "+" + "+".join("-" * size for size in width) + "+"
    lines = [
        "|" + "|".join(box[row].center(size) for box, size in zip(boxes, width, strict=True)) + "|" for row in (0, 1)
    ]
    yield _code([rule, *lines, rule])
    yield "" if isinstance(frame, n.Group) else f"The frame is {words(frame)}."
    yield _table(["field", "layout"], [(f"`{path}`" if path else "", layout) for path, layout, _ in rows(frame)])


def _boxes(node: n.Node, name: str, unit: str = "byte") -> Iterator[tuple[str, str]]:
    if isinstance(node, n.Group):
        for field in node.fields:
            yield from _boxes(field.node, field.name or "constant", unit)
    elif isinstance(node, n.Prefixed):
        yield from _boxes(node.prefix, "length", unit)
        yield from _boxes(node.inner, name, unit)
    elif isinstance(node, n.Raw | n.Bitwise):
        yield from _boxes(node.inner, name, "bit" if isinstance(node, n.Bitwise) else unit)
    elif (size := n.fixed_size(node)) != 0:
        yield name, "varies" if size is None else f"{size} {plural(unit, size)}"


def _tag(cls: type[Message]) -> str:
    if is_wildcard(cls):
        return "any other"
    return f"{cls.__tag__:#04x}" if type(cls.__tag__) is int else "" if cls.__tag__ is None else f"`{cls.__tag__!r}`"


def _index(messages: list[MessageOutline]) -> str:
    body = [(_tag(m.cls), f"[{m.name}](#{m.name.lower()})", " and ".join(m.sides)) for m in messages]
    return _table(["type", "message", "from"], body)


def _message(protocol: AnyProtocol, message: MessageOutline) -> Iterator[str]:
    cls, node = message.cls, message.node
    yield f"### {message.name}"
    yield " ".join(filter(None, [doc_of(cls), _answered_by(protocol.exchanges.get(cls))]))
    if isinstance(node, n.Text):
        yield _code(
            _quoted(spelling.text)
            + "".join(
                f"  ({name} is {getattr(value, 'name', value)})" for name, value in spelling.fixed_by_form.items()
            )
            + ("  (read, but never sent)" if spelling.read_only else "")
            for spelling in node.template.spellings
        )
    fields = [(f"`{path}`" if path else "", layout, note) for path, layout, note in rows(node)]
    yield _table(["field", "layout", "note"], fields) or ("" if isinstance(node, n.Text) else "The payload is empty.")
    for name, members in cls.__layout__.known_values.items():
        yield f"Values of `{name}`. {doc_of(members)}".strip()
        yield _table(
            ["value", "meaning"],
            [(member.value, member.name.lower().replace("_", " ")) for member in members],
        )
    for example in message.examples[:1]:
        yield f"Example: `{_shortened(format_message(example))}`"
        yield _code(_annotated(protocol, message, example))


def _answered_by(exchange: Exchange | None) -> str:
    def either(classes: Iterable[type[Message]]) -> str:
        return " or ".join(cls.__name__ for cls in classes)

    if exchange is None or not exchange.listed:
        return ""
    if (parts := exchange.parts) is None:
        return f"Answered by {either(exchange.listed)}."
    return f"Answered by any number of {either(parts.parts)}, up to {either(parts.last) or 'one that ends the reply'}."


def _repeated(protocol: AnyProtocol) -> Iterator[str]:
    if protocol.request_id:
        yield f"A reply repeats its request's `{protocol.request_id}`, so replies may come in any order."
    for name in protocol.echoed:
        yield f"A reply repeats its request's `{name}`."
    if protocol.sequence:
        yield f"Each side numbers its messages in `{protocol.sequence}`, from 0 and round again."
    if protocol.heartbeat:
        yield str(protocol.heartbeat)


def _shortened(text: str) -> str:
    return text if len(text) <= 160 else text[:157] + "..."


def _annotated(protocol: AnyProtocol, message: MessageOutline, example: Message) -> Iterator[str]:
    """The example's frame as rows of hex, with each field's name beside its bytes."""
    sender = channel(protocol, message.sides[0], False).for_message(message.cls)
    framing = sender.framer_for(message.cls).framing.part_for(message.cls)
    frame = sender.encode(example)
    envelope = framing.envelope if framing.envelope and framing.envelope.payload.construct is not MESSAGE else None
    header = header_of(example)
    payload = interpreter_for(message.cls).encode(example, header)
    inside = split_fields(message.node, payload, header, "payload")
    pieces: list[tuple[str, bytes]] = []
    for name, data in split_fields(envelope.node, frame, {}, "header") if envelope else [("", frame)]:
        if name in ("payload", "header", "", *(envelope.paths["payload"] if envelope else ())) and payload in data:
            before, _, after = data.rpartition(payload) if payload else (data, b"", b"")
            pieces += [("length" if name == "payload" else name or "header", before), *inside, ("end", after)]
        else:
            pieces.append((name, data))
    for name, data in filter(lambda piece: piece[1], pieces):
        if name == "payload" and isinstance(message.node, n.Text):
            digits = data[:16].hex(" ") + (" ..." if len(data) > 16 else "")
            text = _quoted(data.decode(errors="replace")[:32]) + ("..." if len(data) > 32 else "")
            yield f"{digits:52} payload {text}"
        else:
            for start in range(0, min(len(data), 16 * MAX_ROWS), 16):
                yield f"{data[start : start + 16].hex(' '):52} {'' if start else name}".rstrip()
            if len(data) > 16 * MAX_ROWS:
                yield f"... ({len(data):,} bytes in all)"


def _states(protocol: AnyProtocol) -> Iterator[str]:
    table = protocol.table
    if not table.declared:
        return

    def label(cls: type[Message]) -> str:
        return f"{cls.__name__} ({'/'.join(side for side in SIDES if cls in protocol.messages[side])})"

    names = {state: re.sub(r"\W", "_", state) for state in table.moves}
    arrows: dict[tuple[str, str], list[str]] = {}
    for state, row in table.rows.items():
        for cls in row:
            arrows.setdefault((state, table.moves[state][cls]), []).append(label(cls))
    lines = [
        f"    {names[a]} --> {'[*]' if b == CLOSED else names[b]}: {', '.join(by)}" for (a, b), by in arrows.items()
    ]
    yield "## States"
    yield _code(["stateDiagram-v2", f"    [*] --> {names[table.start]}", *lines], "mermaid")
    effects = {SAME: "the state stays", CLOSED: "the connection closes"}
    anytime = [
        f"- {label(cls)}: {effects.get(to, f'to {to}')}" for cls, to in table.anytime.items() if cls is not Unknown
    ]
    if anytime:
        yield "In any state:"
        yield "\n".join(anytime)
    yield "Messages can cross in flight: one sent just before an ending arrives is nobody's fault."


def _conversation(protocol: AnyProtocol) -> Iterator[str]:
    lines: list[str] = []
    state = protocol.table.start
    awaited: tuple[type[Message], ...] = ()  # a class that both sides send is the server's where it is a reply
    for message in protocol.example:
        cls = type(message)
        side: Side = "client" if cls in protocol.messages["client"] and cls not in awaited else "server"
        lines.append(f"{side}: {_shortened(format_message(message))}")
        for text in protocol.wires():
            data = channel(protocol, side, text).in_state(state).for_message(cls).encode(message)
            is_text = text or (data.isascii() and data.decode().replace("\r", "").replace("\n", "").isprintable())
            shown = _quoted(data.decode(errors="replace")[:64]) if is_text else data[:24].hex(" ")
            if len(data) > (64 if is_text else 24):
                shown += f" ... ({len(data):,} bytes)"
            label = f"{'plain' if text else 'framed'}: " if protocol.text_framing else ""
            lines.append(f"    {label}{shown}")
        awaited = protocol.exchanges[cls].listed if side == "client" else ()
        state = protocol.table.moves[state].get(cls, state)
    if lines:
        yield "## A conversation"
        yield _code(lines)


def _limits(protocol: AnyProtocol) -> Iterator[str]:
    limits = Limits()
    yield "## Limits"
    yield "These are a wireproto server's defaults. Another server may choose otherwise."
    after_bad = f"gets an error, and the session goes on, for up to {limits.max_bad_messages} in a row"
    yield (
        f"- A bad message, or one under the wrong type, {after_bad if protocol.errors else 'ends the session'}.\n"
        f"- Input after which the next message cannot be found ends the session.\n"
        f"- It closes after {limits.first_message_timeout:g} s with no first message, {limits.frame_timeout:g} s in "
        f"one frame, or {limits.idle_timeout:g} s idle.\n"
        f"- Where players take turns, one that takes over {limits.turn_timeout:g} s for its turn is disconnected."
    )
