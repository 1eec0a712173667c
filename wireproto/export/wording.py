"""Nodes in words, and example bytes taken apart, for the spec."""

import re
from collections.abc import Iterator
from typing import Any

from construct import Container, Struct, Tell
from construct.expr import ExprMixin

from ..schema import nodes as n
from ..schema.describe import describe
from ..schema.shapes import may_seek


def expression(value: n.Expression) -> str:
    if isinstance(value, ExprMixin):
        text = re.sub(r"\['(\w+)'\]", r".\1", repr(value))
        text = re.sub(r"this(\._params|\._root|\._\b)*\.", "", text).replace("len_(", "len(")
        return f"`{text[1:-1] if text.startswith('(') else text}`"
    return "a computed number of" if callable(value) else f"{value:,}" if type(value) is int else f"`{value!r}`"


def plural(noun: str, count: int | None) -> str:
    return noun if count == 1 else f"{noun}s"


def words(node: n.Node, bits: bool = False) -> str:
    """How `node` is laid out. A struct's own fields are left to `rows`."""
    unit = "bits" if bits else "bytes"
    inner = words(node.inner, bits) if isinstance(node, n.Wrapper) else ""
    match node:
        case n.Integer() | n.Float():
            kind = "float" if isinstance(node, n.Float) else "int" if node.signed else "uint"
            return f"{kind}{8 * node.size}" + (f" {'little' if node.little else 'big'}-endian" if node.size > 1 else "")
        case n.Bits():
            return f"{node.size} {'bits' if node.size > 1 else 'bit'}{', signed' if node.signed else ''}"
        case n.Boolean():
            return "1 bit, true if set" if bits else "1 byte, true unless 0"
        case n.Varint():
            kind = "zigzag varint" if node.zigzag else "varint"
            return f"{kind} (7 bits a byte, low first; at most {node.max_bytes} bytes)"
        case n.Decimal():
            return "a decimal number in ASCII"
        case n.Variant():
            members = ", ".join(f"{cls.__tag__!r} {cls.__name__}" for cls in node.construct.members)
            return f"a tag ({words(describe(node.construct.tag))}), then the fields of its message: {members}"
        case n.Blob(length=None):
            return "bytes, to the end"
        case n.Blob():
            return f"{expression(node.length)} {plural('byte', n.fixed_size(node))}"
        case n.String():
            return f"{node.encoding} text: {inner}"
        case n.Stripped():
            return f"padded with `{node.pad.hex()}`"
        case n.Terminated():
            return f"{inner.removesuffix(', to the end')}, ended by `{node.end.hex()}`"
        case n.Prefixed():
            counted = " that counts itself" if node.counts_itself else ""
            return f"a length{counted} ({words(node.prefix)}), then that many bytes" + _holding(node.inner, inner)
        case n.Padded(inner=n.Nothing()):
            return f"{expression(node.length)} {unit[:-1] if n.fixed_size(node) == 1 else unit} of padding"
        case n.Sized() | n.Padded():
            return f"{expression(node.length)} {unit}, {inner}"
        case n.Aligned():
            return f"{inner}, padded to a multiple of {expression(node.modulus)} {unit}"
        case n.Bitwise():
            return "bit fields, high bit first"
        case n.Const():
            return f"{inner}, always {expression(node.value)}"
        case n.Rebuild() if isinstance(node.value, ExprMixin):
            return f"{inner}, equal to {expression(node.value)}"
        case n.Rebuild():
            return f"{inner}, derived"
        case n.Checksum():
            name = getattr(node.function, "__name__", "")
            covered = expression(node.subject) if isinstance(node.subject, ExprMixin) else "the frame"
            return f"{inner}, {f'the checksum `{name}`' if name.isidentifier() else 'a checksum'} of {covered}"
        case n.Labelled():
            labels = ", ".join(f"{code!r} {getattr(label, 'name', label)}" for code, label in node.by_code.items())
            return f"{inner}: {labels}"
        case n.FlagSet():
            return f"{inner}, with the flags " + ", ".join(f"{mask:#x} {name}" for name, mask in node.masks.items())
        case n.Validated(allowed=range() as allowed) if allowed.step == 1:
            return f"{inner}, {allowed.start} to {allowed.stop - 1}"
        case n.Validated() if node.allowed:
            return f"{inner}, one of {', '.join(sorted(map(repr, node.allowed)))}"
        case n.Validated():
            return f"{inner}, checked"
        case n.Adapted():
            return f"{inner}, converted by `{type(node.construct).__name__}`"
        case n.Repeat(prefix=n.Node() as prefix):
            return f"a count ({words(prefix, bits)}), then that many of: {inner}"
        case n.Repeat():
            return f"{'any number' if node.count is None else expression(node.count)} of: {inner}"
        case n.Until():
            return f"up to a last one, any number of: {inner}"
        case n.Wrapper():
            return inner
        case n.Branch(by_truth=True):
            otherwise = node.cases[False]
            rest = "" if isinstance(otherwise, n.Nothing) else f"; else {words(otherwise, bits)}"
            return f"if {_condition(node.key)}: {words(node.cases[True], bits)}{rest}"
        case n.Branch():
            cases = [f"{key!r}: {words(case, bits)}" for key, case in node.cases.items()]
            if node.default:
                cases.append(f"else {words(node.default, bits)}")
            return f"by {_condition(node.key)}, " + "; ".join(cases)
        case n.Select():
            return "the first that fits of: " + "; ".join(words(option, bits) for option in node.options)
        case n.Group() | n.Text():
            return node.record.__name__ if node.record else "the fields below"
        case n.Opaque():
            return f"as construct's `{type(node.construct).__name__}` reads it"
    return "nothing"


def _holding(node: n.Node, inner: str) -> str:
    return "" if isinstance(node, n.Blob) and node.length is None else f", holding {inner}"


def _condition(key: n.Expression) -> str:
    return expression(key) if isinstance(key, ExprMixin) or not callable(key) else "a computed value"


def _note(layout: Any, name: str | None) -> str:
    rule = layout.valid.get(name)
    valid = f"Valid: {rule.wording or 'only some values'}." if rule else ""
    return f"{layout.docs.get(name, '')} {valid}".strip()


def rows(node: n.Node, prefix: str = "", bits: bool = False) -> Iterator[tuple[str, str, str]]:
    """Each field under `node`, in wire order: its path, its layout and its note."""
    if isinstance(node, n.Text):
        layout: Any = node.record.__layout__  # type: ignore[attr-defined]
        yield from ((prefix + name, str(field), _note(layout, name)) for name, field in node.template.fields.items())
    elif isinstance(node, n.Group):
        layout = getattr(node.record, "__layout__", None)
        for field in node.fields:
            name, note = field.name or "", field.doc or (_note(layout, field.name) if layout else "")
            if layout and name in layout.header:
                constant = f", always {expression(field.node.value)}" if isinstance(field.node, n.Const) else ""
                yield prefix + name, f"in the frame{constant}", note
            elif isinstance(field.node, n.Check):
                yield "", f"only if {_condition(field.node.condition)}", note
            elif not isinstance(field.node, n.Computed | n.Position):
                yield prefix + name if name else "", words(field.node, bits), note
                yield from rows(field.node, f"{prefix}{name}.", bits)
    elif isinstance(node, n.Branch) and not node.by_truth:
        for key, case in [*node.cases.items(), *([("else", node.default)] if node.default else [])]:
            yield from rows(case, f"{prefix[:-1]}({key}).", bits)
    else:
        below = f"{prefix[:-1]}[]." if isinstance(node, n.Repeat | n.Until) else prefix
        for child in n.children(node):
            yield from rows(child, below, bits or isinstance(node, n.Bitwise))


def split_fields(node: n.Node, data: bytes, parameters: dict[str, Any], whole: str) -> list[tuple[str, bytes]]:
    """The bytes of each of a struct's fields. Anything else is one piece, named `whole`."""
    if type(node) is not n.Group or may_seek(node):
        return [(whole, data)]
    parts = [(field.name / field.node.construct if field.name else field.node.construct) for field in node.fields]
    marked = Struct(*(item for index, part in enumerate(parts) for item in (part, f"_end_{index}" / Tell)))
    ends: Container = marked.parse(data, **parameters)
    stops = [0, *(ends[f"_end_{index}"] for index in range(len(parts)))]
    pieces = [(field.name or "", data[stops[i] : stops[i + 1]]) for i, field in enumerate(node.fields)]
    return [piece for piece in pieces if piece[1]]
