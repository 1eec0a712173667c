"""A Wireshark dissector: the protocol as Lua tables, then `dissector.lua`, which reads packets by them."""

import operator
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from construct.expr import BinExpr, UniExpr
from construct.expr import Path as This

from ..framing.base import Framing
from ..framing.envelope import vagueness
from ..protocol.declaration import SIDES, AnyProtocol
from ..protocol.phases import Phases
from ..schema import nodes as n
from ..schema import text as t
from ..schema.message import is_wildcard
from ..schema.reads import steps_of
from .outline import outline

_INFIX = {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.mod: "%", operator.truediv: "/",
    operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "==", operator.ne: "~=",
}  # fmt: skip
_CALLS = {
    operator.floordiv: "quotient", operator.and_: "bit.band", operator.or_: "bit.bor", operator.xor: "bit.bxor",
    operator.lshift: "bit.lshift", operator.rshift: "bit.rshift",
}  # fmt: skip


class Code(str):
    """Lua, as opposed to a string that is to be quoted."""


class _NotInLua(Exception):
    pass


def export(protocol: AnyProtocol) -> str:
    tables, messages = _Tables(), outline(protocol)
    bodies = {
        message.name: {
            "name": message.name,
            "tag": message.cls.__tag__,
            "takes_any_tag": is_wildcard(message.cls) or None,
            "body": tables.node(message.node, message.name),
        }
        for message in messages
    }
    wires = []
    for text in protocol.wires():
        wire: dict[str, Any] = {
            "port": protocol.text_port if text else protocol.port,
            "suffix": "_text" * text,
        }
        wire |= {side: tables.side(protocol.phases_for(side, text)) for side in SIDES}
        wires.append(wire)
    name = _abbreviation(protocol.name)
    spec: dict[str, Any] = {"name": name, "fields": list(tables.fields.values()), "messages": bodies, "wires": wires}
    spec["extensible"] = protocol.extensible or None
    head = f"-- A Wireshark dissector for {name}, written by `wireproto export`. Try: tshark -X lua_script:THIS_FILE\n"
    reader = Path(__file__).with_name("dissector.lua").read_text(encoding="utf-8")
    return head + reader.replace("local spec = {}", f"local spec = {_lua(spec, 0)}")


class _Tables:
    def __init__(self) -> None:
        self.fields: dict[str, dict[str, Any]] = {}

    def side(self, phases: Phases) -> dict[str, Any]:
        """Lua does not follow the states, so another framing than the usual can only come first."""
        early = [framing for framing in phases.carried if framing is not phases.usual]
        if early[1:] or (early and not phases.openers and _comes_later(phases)):
            return {"unreadable": True}
        opening = {**self.framing(phases, early[0]), "once": bool(phases.openers)} if early else None
        return {**self.framing(phases, phases.usual), "opening": opening}

    def framing(self, phases: Phases, framing: Framing) -> dict[str, Any]:
        repertoire = phases.framer(framing, phases.midstream.states).repertoire
        classes = list(repertoire.messages)
        if framing.envelope:
            classes.sort(key=lambda cls: (is_wildcard(cls), vagueness(cls)))
        table = {
            key: self.node(v, key) if isinstance(v, n.Node) else v for key, v in framing.dissection(classes).items()
        }
        return table | {
            "messages": [cls.__name__ for cls in classes],
            "rivals": {cls.__name__: True for cls in classes if cls in repertoire.rivals},
            "tolerant": repertoire.delivers_unknown,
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
        depends = any(isinstance(value, Code) for value in table.values()) and table["kind"] not in (
            "computed",
            "converted",
            "check",
        )
        if table["kind"] == "opaque" or depends:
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
            case n.Float() if node.size > 2:
                return {
                    **kind,
                    "size": node.size,
                    "little": node.little,
                    "field": self.field(path, "float" if node.size == 4 else "double"),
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
                prefix = self.node(node.prefix, "frame.length" if _holds_payload(node) else f"{path}_length")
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
                return {"kind": "group", "title": path.rpartition(".")[2], "fields": fields, "focus": focus}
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
            allowed, seen_as = None if node.open else list(node.by_code), None if node.members else labels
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
        for name, field in zip(spelling.names, spelling.fields, strict=True):
            is_number = isinstance(field, t.Number | t.Run)
            captures.append(
                {
                    "field": self.field(f"{path}.{name}", "int64" if is_number else "string"),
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
            for name, value in spelling.stated.items()
        ]
        patterns = {
            "pattern": spelling.regex.pattern,
            "lines": spelling.whole_lines.pattern,
            "opening": spelling.literals[0],
        }
        return {**patterns, "loose": spelling.loose, "captures": captures, "stated": stated}


def _comes_later(phases: Phases) -> bool:
    """Whether a state with a framing of its own can follow one where this side speaks in the usual one."""
    table = phases.table
    own = {state: {place[cls] for cls in place if cls in table.rows[state]} for state, place in phases.places.items()}
    everything = {cls for row in table.moves.values() for cls in row}
    later = table.reachable([state for state in own if phases.usual in own[state]], everything)
    return any(own.get(state, set()) - {phases.usual} for state in later)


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
    if isinstance(value, BinExpr) and value.op in _INFIX:
        return f"({_expression(value.lhs)} {_INFIX[value.op]} {_expression(value.rhs)})"
    if isinstance(value, BinExpr) and value.op in _CALLS:
        return f"{_CALLS[value.op]}(number({_expression(value.lhs)}), number({_expression(value.rhs)}))"
    if isinstance(value, UniExpr) and value.op is operator.neg:
        return f"(0 - {_expression(value.operand)})"
    if isinstance(value, UniExpr) and value.op is operator.not_:
        return f"number(not truthy({_expression(value.operand)}))"
    return _lua(_constant(value), 9)


def _constant(value: Any) -> Any:
    if isinstance(value, int):  # in Lua, true is not 1, so both are numbers
        return int(value)
    if isinstance(value, str | bytes):
        return value if isinstance(value, bytes) else str.__str__(value)
    raise _NotInLua


def _abbreviation(name: str) -> str:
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
            if type(key) is str and key.isascii() and key.islower() and key.isidentifier()
            else f"[{_lua(key, 9)}]"
            for key in value
        }
        items = [f"{keys[key]} = {_lua(item, depth + 1)}" for key, item in value.items() if item is not None]
    elif isinstance(value, list):
        items = [_lua(item, depth + 1) for item in value]
    else:
        return str(value).lower() if isinstance(value, bool) else str(int(value))
    if sum(map(len, items)) < 90:
        return "{ " + ", ".join(items) + " }"
    return "{\n" + "".join(f"{'  ' * (depth + 1)}{item},\n" for item in items) + "  " * depth + "}"
