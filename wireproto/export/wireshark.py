"""A Wireshark dissector: the protocol as Lua tables, and the files in lua/, which read packets by them."""

import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from construct import ProcessXor, swapbitsinbytes, swapbytes
from construct.expr import ExprMixin
from construct.expr import Path as This

from ..framing.base import Framer, Framing, MessageSet
from ..framing.envelope import trial_order
from ..protocol.declaration import SIDES, AnyProtocol
from ..protocol.phases import Phases, Point
from ..schema import nodes as n
from ..schema import text as t
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.expressions import function_of, operands_of, steps_of
from ..schema.message import Message, is_wildcard
from .outline import outline

LUA_FILES = ("integers", "expressions", "fields", "framings", "wireshark")
EXACT = 1 << 53  # Lua's numbers may be doubles, which hold integers exactly only below this
_OPERATORS = (
    "add", "sub", "mul", "mod", "truediv", "floordiv", "pow", "lt", "le", "gt", "ge", "eq", "ne", "and_", "or_", "xor",
    "lshift", "rshift",
)  # fmt: skip
_FILTER_WORDS = (
    "all", "all_eq", "all_ne", "and", "any", "any_eq", "any_ne", "bitand", "bitwise_and", "contains", "eq", "false",
    "ge", "gt", "in", "inf", "infinity", "le", "lt", "matches", "nan", "ne", "not", "or", "true", "xor",
)  # fmt: skip
_LUA_WORDS = (
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in", "local", "nil",
    "not", "or", "repeat", "return", "then", "true", "until", "while",
)  # fmt: skip


class Code(str):
    """Lua, as opposed to a string that is to be quoted."""


class _NotInLua(Exception):
    pass


def export(protocol: AnyProtocol) -> str:
    tables = _Tables()
    name = _abbreviation(protocol.name)
    if len(name) < 2 or name in _FILTER_WORDS or name.isdigit():  # Wireshark would not start
        name += "_wireproto"
    for message in outline(protocol):
        tables.message(message.cls)
    wires = [tables.wire(protocol, text) for text in protocol.wires()]
    spec = {"name": name, "fields": list(tables.fields.values()), "messages": tables.messages, "wires": wires}
    head = (
        f"-- A Wireshark dissector for {name}, written by `wireproto export`. Try: tshark -X lua_script:THIS_FILE\n"
        "-- It needs Wireshark 4.0 or newer. The protocol is the table `spec`; the rest reads packets by it.\n"
    )
    files = [Path(__file__).with_name("lua").joinpath(f"{part}.lua").read_text(encoding="utf-8") for part in LUA_FILES]
    return "\n".join([head, *files]).replace("local spec = {}", f"local spec = {_lua(spec, 0)}")


class _Tables:
    def __init__(self) -> None:
        self.fields: dict[str, dict[str, Any]] = {}
        self.messages: dict[str, dict[str, Any]] = {}

    def message(self, cls: type[Message]) -> str:
        if (name := cls.__name__) not in self.messages:
            node, tag = describe(Nested(cls)), cls.__tag__
            table = self.messages[name] = dict[str, Any](name=name, size=n.fixed_size(node))
            table["tag"] = ",".join(map(str, tag)) if isinstance(tag, tuple) else tag
            table |= {"takes_any_tag": is_wildcard(cls) or None, "body": self.node(node, name)}
        return name

    def wire(self, protocol: AnyProtocol, text: bool) -> dict[str, Any]:
        phases = {side: protocol.phases_for(side, text) for side in SIDES}
        follows_states = not all(each.is_stateless for each in phases.values())
        table: dict[Any, Any] = {
            "port": protocol.text_port if text else protocol.port,
            "suffix": "_text" if text else "",
            "transports": ["udp"] if phases["client"].usual.needs_datagrams else ["tcp", "udp"],
            **{side: self._sender(each, follows_states) for side, each in phases.items()},
        }
        if not follows_states:
            return table
        moves = {state: {cls.__name__: to for cls, to in row.items()} for state, row in protocol.table.moves.items()}
        targets = {name: {row[name] for row in moves.values() if name in row} for row in moves.values() for name in row}
        leads_to = {name: states.pop() for name, states in targets.items() if len(states) == 1}
        return table | {"start": protocol.table.start, "moves": moves, "leads_to": leads_to}

    def _sender(self, phases: Phases, follows_states: bool) -> dict[str, Any]:
        numbers: dict[Framer, int] = {}

        def choices(framers: Iterable[Framer]) -> list[int]:
            return [numbers.setdefault(framer, len(numbers) + 1) for framer in framers]

        table: dict[str, Any] = {"anywhere": choices(phases.framers(phases.midstream))}
        if follows_states:
            table["by_state"] = {
                state: choices(phases.framers(Point((state,), True, True))) for state in phases.by_state
            }
            table["opening"] = choices(phases.framers(phases.start)) if phases.opening_messages else None
        return table | {"framings": [self._framing(framer.framing, framer.message_set) for framer in numbers]}

    def _framing(self, framing: Framing, message_set: MessageSet) -> dict[str, Any]:
        classes = list(message_set.messages)
        if framing.envelope:
            classes.sort(key=lambda cls: (is_wildcard(cls), trial_order(cls)))
        table = framing.dissection()
        if "frame" in table:
            table["frame"] = self.node(table["frame"], "frame")
        if "parts" in table:
            carried = {part: [cls for cls in classes if framing.part_for(cls) is part] for part in table["parts"]}
            table["parts"] = [
                self._framing(part, message_set._replace(messages=tuple(own))) for part, own in carried.items()
            ]
        return table | {
            "start": framing.start or None,
            "max_size": framing.max_size,
            "messages": [cls.__name__ for cls in classes],
            "rivals": {cls.__name__: True for cls in classes if cls in message_set.ambiguous},
            "tolerant": message_set.delivers_unknown,
            "extensible": message_set.extensible or None,
        }

    def field(self, path: str, kind: str, labels: Any = None) -> str:
        """Register a filterable field. One name cannot serve two types, so a second gets a suffix."""
        key = ".".join(map(_abbreviation, path.split(".")))
        key = key if self.fields.get(key, {"type": kind})["type"] == kind else f"{key}_{kind}"
        labels = labels if isinstance(labels, dict) else None
        self.fields[key] = {"key": key, "title": path.rpartition(".")[2], "type": kind, "labels": labels}
        return key

    def node(self, node: n.Node, path: str, labels: Any = None) -> dict[str, Any]:
        """A node's table. `bytes` names the field that shows it, if Lua turns out unable to read it."""
        try:
            table = self._table(node, path, labels)
        except _NotInLua:
            table = {"kind": "opaque", "size": n.fixed_size(node)}
        has_code = any(isinstance(value, Code) for value in table.values())
        if table["kind"] == "opaque" or (has_code and table["kind"] not in ("computed", "converted", "check")):
            table["bytes"] = self.field(path, "bytes")
        return table

    def _table(self, node: n.Node, path: str, labels: Any) -> dict[str, Any]:
        kind = {"kind": type(node).__name__.lower()}
        match node:
            case n.Integer() | n.Bits() if node.size <= (8 if isinstance(node, n.Integer) else 64):
                is_wide = node.size > (4 if isinstance(node, n.Integer) else 32)
                field = self.field(
                    path,
                    f"{'' if node.signed else 'u'}int{64 if is_wide else 32}",
                    None if is_wide else labels,
                )
                return {
                    **kind,
                    "size": node.size,
                    "signed": node.signed,
                    "little": getattr(node, "little", None),
                    "field": field,
                }
            case n.Float():
                return {
                    **kind,
                    "size": node.size,
                    "little": node.little,
                    "field": self.field(path, "float" if node.size <= 4 else "double"),
                }
            case n.Boolean():
                return {**kind, "field": self.field(path, "bool")}
            case n.Varint():
                return {
                    **kind,
                    "most": node.max_bytes,
                    "zigzag": node.zigzag,
                    "field": self.field(path, "int64" if node.zigzag else "uint64"),
                }
            case n.Decimal():
                return {**kind, "field": self.field(path, "int64")}
            case n.Variant():
                members = [self.message(cls) for cls in node.construct.members]
                return {**kind, "tag": self.node(describe(node.construct.tag), f"{path}_tag"), "members": members}
            case n.Until() if isinstance(node.predicate, ExprMixin):
                return {**kind, "is_last": _function(node.predicate), "inner": self.node(node.inner, path)}
            case n.Transform(inner=n.Node() as inner, is_stream=False):
                is_xor = isinstance(node.construct, ProcessXor)
                if how := "xor" if is_xor else {swapbytes: "reversed", swapbitsinbytes: "reflected"}.get(node.decode):
                    table = {**kind, "how": how, "key": _function(node.arguments[0]) if is_xor else None}
                    inner = n.Payload(inner.construct, None) if _is_in_frame(path, "payload") else inner
                    return {**table, "size": node.amount, "inner": self.node(inner, path, labels)}
            case n.Adapted() if _holds_payload(node):
                pass
            case n.Payload():
                return {**kind, "length": _function(node.length)}
            case n.Blob():
                return {
                    **kind,
                    "length": _function(node.length),
                    "is_text": labels is str,
                    "field": self.field(path, "string" if labels is str else "bytes"),
                }
            case n.String() if node.encoding.lower().replace("-", "").replace("_", "") in ("utf8", "ascii"):
                return self.node(node.inner, path, str)
            case n.Stripped() if len(node.pad) == 1 and isinstance(node.inner, n.Blob):
                return {**self.node(node.inner, path, labels), "pad": node.pad}
            case n.Prefixed():
                is_the_frames = _is_in_frame(path, "payload") or _holds_payload(node)
                prefix = self.node(node.prefix, "frame.length" if is_the_frames else f"{path}_length")
                return {
                    **kind,
                    "prefix": prefix,
                    "counts_itself": node.counts_itself,
                    "inner": self.node(node.inner, path, labels),
                }
            case n.Sized(length=amount) | n.Padded(length=amount) | n.Aligned(modulus=amount):
                return {**kind, "amount": _function(amount), "inner": self.node(node.inner, path, labels)}
            case n.Terminated():
                return {
                    **kind,
                    "ending": node.end,
                    "is_line": node.is_line or None,
                    "inner": self.node(node.inner, path, labels),
                }
            case n.Bitwise() if (size := n.fixed_size(node)) is not None:
                return {**kind, "size": size, "inner": self.node(node.inner, path)}
            case n.Const() | n.Labelled() | n.Validated():
                return self._constrained(node, path)
            case n.Adapted() | n.FlagSet():
                return {"kind": "converted", "convert": _conversion(node), "inner": self.node(node.inner, path)}
            case n.Raw():
                return {**kind, "inner": self.node(node.inner, path, labels)}
            case n.Rebuild() | n.Default() | n.Checksum():
                return self.node(node.inner, path, labels)
            case n.Repeat():
                prefix = self.node(node.prefix, f"{path}_count") if node.prefix else {}
                return {
                    **kind,
                    "count": _function(node.count),
                    "prefix": prefix or None,
                    "is_tag": _is_in_frame(path, "type") or None,
                    "inner": self.node(node.inner, path),
                }
            case n.Group():
                focus = getattr(node, "focus", None)
                fields = [
                    {
                        "name": f.name,
                        "node": self.node(
                            f.node,
                            path if f.name == focus and focus else f"{path}.{(f.name or 'constant').replace('.', '_')}",
                        ),
                    }
                    for f in node.fields
                ]
                table = {"kind": "group", "title": path.rpartition(".")[2], "fields": fields, "focus": focus}
                return {**table, "is_tag": _is_in_frame(path, "type") or None}
            case n.Branch():
                cases = [
                    {"key": _constant(key), "node": self.node(case, path, labels)} for key, case in node.cases.items()
                ]
                default = self.node(node.default, path, labels) if node.default else None
                return {
                    **kind,
                    "key": _function(node.key),
                    "by_truth": node.by_truth,
                    "cases": cases,
                    "default": default,
                }
            case n.Select():
                return {**kind, "options": [self.node(option, path, labels) for option in node.options]}
            case n.Computed() if not callable(node.value) or isinstance(node.value, This):
                return {**kind, "value": _function(node.value)}
            case n.Check():
                with suppress(_NotInLua):
                    return {**kind, "condition": _function(node.condition)}
                return {"kind": "nothing"}
            case n.Nothing() | n.Computed() | n.Position():
                return {"kind": "nothing"}
            case n.Text():
                return {**kind, "forms": [self._form(spelling, path) for spelling in node.template.spellings]}
        raise _NotInLua

    def _constrained(self, node: n.Const | n.Labelled | n.Validated, path: str) -> dict[str, Any]:
        labels = allowed = seen_as = None
        if isinstance(node, n.Labelled):
            labels = {
                code: str(getattr(label, "name", label)) for code, label in node.by_code.items() if type(code) is int
            }
            allowed = None if node.open else list(node.by_code)
            seen_as = None if node.members else labels
        elif isinstance(node, n.Const):
            allowed = [node.value]
        elif node.allowed is not None and len(node.allowed) <= 1024:
            allowed = sorted(node.allowed, key=repr)
        allowed = allowed and [_constant(value) for value in allowed]
        return {
            "kind": "constrained",
            "allowed": allowed,
            "seen_as": seen_as,
            "inner": self.node(node.inner, path, labels),
        }

    def _form(self, spelling: Any, path: str) -> dict[str, Any]:
        captures = []
        for name, given in zip(spelling.names, spelling.fields, strict=True):
            field = given.field if isinstance(given, t.OrEmpty) else given
            kinds = {t.Number: "int64", t.Run: "int64", t.Real: "double", t.Body: "bytes"}
            kind = "uint64" if getattr(field, "high", 0) >> 63 > 0 else kinds.get(type(field), "string")
            captures.append(
                {
                    "field": self.field(f"{path}.{name}", kind),
                    "may_be_empty": field is not given or None,
                    "is_unsigned": kind == "uint64" or None,
                    "is_real": kind == "double" or None,
                    "is_body": kind == "bytes" or None,
                    "low": getattr(field, "low", None),
                    "high": getattr(field, "high", None),
                    "is_run": isinstance(field, t.Run) or None,
                    "words": list(field.by_word) if isinstance(field, t.Choice) else None,
                }
            )
        stated = [
            {
                "field": self.field(f"{path}.{name}", "bool" if type(value) is bool else "string"),
                "value": value if type(value) is bool else str(value),
            }
            for name, value in spelling.fixed_by_form.items()
        ]
        patterns = {
            "pattern": spelling.regex.pattern,
            "lines": spelling.whole_lines.pattern,
            "opening": spelling.literals[0],
        }
        return {**patterns, "loose": spelling.loose, "captures": captures, "stated": stated}


def _is_in_frame(path: str, name: str) -> bool:
    return path.startswith("frame.") and path.endswith(f".{name}")


def _holds_payload(node: n.Node) -> bool:
    return any(isinstance(part, n.Payload) for part in n.walk(node))


def _function(expression: n.Expression | None) -> Any:
    if not callable(expression):
        return None if expression is None else _constant(expression)
    return Code(f"function(c) return {_expression(expression)} end")


def _conversion(node: n.Node) -> Any:
    """An adapter that is only an expression, as `obj_ * 4` is, for the lengths and keys that depend on it."""
    with suppress(_NotInLua):
        return _function(node.decode.function) if isinstance(node, n.Adapted) else None
    return None


def _expression(value: Any) -> str:
    if isinstance(value, This):
        return f"get({', '.join(['c', *(_lua(_constant(step), 9) for step in steps_of(value))])})"
    match operands_of(value):
        case [left, right] if (name := function_of(value).__name__) in _OPERATORS:
            return f"number(int.{name}({_expression(left)}, {_expression(right)}))"
        case [operand] if function_of(value) is operator.neg:
            return f"int.sub(0, {_expression(operand)})"
        case [operand] if function_of(value) is operator.not_:
            return f"number(not truthy({_expression(operand)}))"
    return _lua(_constant(value), 9)


def _constant(value: Any) -> Any:
    if isinstance(value, int):  # in Lua, true is not 1, so both are numbers
        return int(value)
    if isinstance(value, str | bytes):
        return value if isinstance(value, bytes) else str.__str__(value)
    raise _NotInLua


def _abbreviation(name: str) -> str:
    """`name` as it may stand in a Wireshark filter: in snake case, and ASCII."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[^a-z0-9_]", "_", words).strip("_") or "field"


def _lua(value: Any, depth: int) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, str | bytes):  # every byte that could end the string is written as a number
        data = value.encode() if isinstance(value, str) else value
        return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03}" for b in data) + '"'
    if isinstance(value, dict):
        keys = {
            key: key
            if type(key) is str and key.isascii() and key.islower() and key.isidentifier() and key not in _LUA_WORDS
            else f"[{_lua(key, 9)}]"
            for key in value
        }
        items = [f"{keys[key]} = {_lua(item, depth + 1)}" for key, item in value.items() if item is not None]
    elif isinstance(value, list):
        items = [_lua(item, depth + 1) for item in value]
    elif abs(value) >= EXACT:
        if abs(value) >> 99:
            return "{}"  # equal to nothing that Lua can read
        limbs = [*(value >> shift & 0xFFFFFF for shift in (0, 24, 48)), value >> 72]
        return f"wide({_lua(limbs, 9)})"
    else:
        return str(value).lower() if isinstance(value, bool) else str(int(value))
    if sum(map(len, items)) < 90:
        return "{ " + ", ".join(items) + " }"
    return "{\n" + "".join(f"{'  ' * (depth + 1)}{item},\n" for item in items) + "  " * depth + "}"
