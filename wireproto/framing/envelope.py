"""A frame that is declared as a construct: where its type, its payload and its length are."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

from construct import Construct, GreedyBytes, Int8ub, Int16ub, Prefixed, Struct

from ..errors import DeclarationError
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import ANY, Message
from ..schema.reads import reads
from ..schema.values import freeze

FRAME = Struct("type" / Int8ub, "payload" / Prefixed(Int16ub, GreedyBytes))
"""The default frame: a 1-byte `type`, a 2-byte big-endian length, and the `payload`."""
READ_PAYLOAD = "_read_payload"  # the parse parameter that holds the function by which `MESSAGE` reads


class _Message(Construct):  # type: ignore[misc]
    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        return context._params[READ_PAYLOAD](stream, context)

    def _build(self, payload: Any, stream: Any, context: Any, path: str) -> Any:
        return GreedyBytes._build(payload, stream, context, path)


MESSAGE = _Message()
"""A frame's payload that has no length of its own, as in `"payload" / MESSAGE`.

Where a delimiter, a datagram or an outer length ends the frame, it takes all but the fields after it, which must have
a fixed size. Otherwise it ends where its message does.
"""


class Envelope:
    """What a frame's construct says about its layout. Raises `DeclarationError` if it cannot serve as a frame."""

    def __init__(self, construct: Any, *, is_whole: bool, max_size: int, trim_zeros: bool = False) -> None:
        """`is_whole` says that a delimiter or a datagram shows where the frame ends."""
        self.construct, self.max_size, self.trim_zeros = construct, max_size, trim_zeros
        self.node = describe(construct)
        fields = list(_fields(self.node))
        self.paths = {field.name: path for path, field in fields if field.name}
        """The keys that lead to each field in a parsed frame."""
        self.fields = {field.name: field for _, field in fields if field.name}
        if "payload" not in self.fields or len(self.paths) != sum(bool(field.name) for _, field in fields):
            raise DeclarationError("a frame is a Struct with a field 'payload', and no two fields of one name")
        self.payload, is_plain = _mark_payload(self.fields["payload"])
        self.is_transformed = not is_plain or trim_zeros
        path = _path_to(self.node, self.payload)
        sized = [node for node in path if isinstance(node, n.Prefixed | n.Sized) or _has_length(node)]
        self.extent = sized[0] if sized else None
        """The outermost node whose length counts the payload."""
        self.is_inline = not (sized or is_whole)
        """Whether only reading the message shows where it ends."""
        outer_path = path[: path.index(self.extent) + 1] if self.extent else path  # from the frame to `extent`
        inner_path = path[path.index(sized[-1]) :] if sized else path  # from the innermost length to the payload
        self.lead, self.trail = _margins(outer_path)
        """The least sizes of the header, which ends once the length is known, and of the trailer."""
        self.after_payload = _margins(inner_path)[1]
        """How many bytes follow the payload inside the innermost length."""
        self.has_varying_trail = _varies_after(outer_path)
        self._varies_after_payload = _varies_after(inner_path)
        box = sized[-1] if sized and isinstance(sized[-1], n.Sized) and type(sized[-1].length) is int else None
        self.padded_size = box.length - n.min_size(box.inner) if isinstance(box, n.Sized) else None
        """If each payload is padded to one size: that size."""
        self.is_checked = any(isinstance(node, n.Checksum) for node in n.walk(self.node))
        self.sync = _sync_word(self.node)
        self.length_can_express = _length_check(self.extent)
        """For a length in other units than bytes: a function that says whether it can express a payload's size."""
        self._check(is_whole)

    @property
    def header_names(self) -> list[str]:
        """The fields, other than `type`, that a message may show."""
        names = [name for name, field in self.fields.items() if not any(_fields(field.node))]
        return [name for name in names if name not in ("type", "payload")]

    def nest(self, values: dict[str, Any]) -> dict[str, Any]:
        """Values by field name, arranged as the frame's construct takes them."""
        tree: dict[str, Any] = {}
        for name in values.keys() & self.paths.keys():
            *parents, last = self.paths[name]
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[last] = values[name]
        return tree

    def why_unfit(self, cls: type[Message], is_alone: bool) -> str | None:
        name, header, body = cls.__name__, cls.__layout__.header, describe(Nested(cls))
        if "type" not in self.fields and not is_alone and cls.__tag__ is not None:
            return "the frame has no field 'type', so its messages can have no tags"
        if "type" in self.fields and (problem := _tag_problem(self.fields["type"].node, cls)):
            return problem
        for field in header:
            if field not in self.header_names and not (field == "type" and cls.__tag__ == ANY):
                return f"{name}.{field} is marked HEADER, but the frame has no such field"
        for field in self.header_names:
            if field not in header and not self.fields[field].optional:
                return (
                    f"nothing gives the frame's {field!r} a value for {name}: declare `{field}: "
                    "Annotated[int, HEADER]` in it, or make the field a Rebuild or a Default"
                )
        held = [member for part in parts_of([cls]) if type(part) is n.Variant for member in part.construct.members]
        if self.is_inline and not all(_delimits_itself(describe(Nested(each))) for each in [cls, *held]):
            return f"the frame has no length, so {name} must show where it ends: it has a greedy or an optional field"
        if self.trim_zeros and n.fixed_size(body) is None:
            return f"the frame trims zeros, so {name} must have a fixed size"
        return None

    def size_needed(self, cls: type[Message]) -> int | None:
        """The one size that a payload of `cls` may have, if padding would be read as part of it."""
        return None if self.padded_size is None or _delimits_itself(describe(Nested(cls))) else self.padded_size

    def why_ambiguous(self, first: type[Message], second: type[Message]) -> str | None:
        first, second = sorted((first, second), key=trial_order)
        (least, is_fixed), (other_least, is_other_fixed) = (n.size_range(describe(Nested(c))) for c in (first, second))
        takes_its_sizes = (is_other_fixed and least == other_least) if is_fixed else least <= other_least
        if _has_constraints(first) or not (takes_its_sizes or self.is_inline or self.trim_zeros or self.padded_size):
            return None
        names = f"{first.__name__} and {second.__name__}"
        if "type" not in self.fields:
            return f"the frame has no field 'type', and nothing else tells {names} apart"
        return f"{names} have the same tag, {first.__tag__!r}, and no constant, check, size or state tells them apart"

    def dissection(self) -> dict[str, Any]:
        table = {"frame": self.node, "trail": self.after_payload if self.payload.construct is MESSAGE else 0}
        return table | {"inline": self.is_inline or None, "trims_zeros": self.trim_zeros or None}

    def _check(self, is_whole: bool) -> None:
        is_message = self.payload.construct is MESSAGE
        if self.is_inline and not is_message:
            raise DeclarationError(
                "nothing in the frame gives the length of its 'payload': if each message shows its own end, write "
                '"payload" / MESSAGE'
            )
        if not (is_message or _has_length(self.payload)) and self.after_payload:
            raise DeclarationError('a greedy payload would take the fields after it too: write "payload" / MESSAGE')
        if is_message and self._varies_after_payload and not self.is_inline:
            raise DeclarationError("MESSAGE is all but the fields after it, so those must have a fixed size")
        names = list(self.fields)
        for index, name in enumerate(names):
            node = self.fields[name].node
            read = [steps[0] for steps in reads([node], False) if steps] if isinstance(node, n.Checksum) else []
            if later := set(read) & set(names[index + 1 :]):
                raise DeclarationError(f"the checksum {name!r} must come after {min(later)!r}, which it covers")
        inside = {id(node) for node in n.walk(self.extent or self.payload)}
        if any(_is_open_ended(node) for node in n.walk(self.node) if id(node) not in inside):
            raise DeclarationError("an optional or greedy field of a frame must be inside what its length counts")


def trial_order(cls: type[Message]) -> tuple[bool, bool]:
    """A sort key for messages with one tag: first those with constraints, then those of a fixed size."""
    return not _has_constraints(cls), n.fixed_size(describe(Nested(cls))) is None


def _has_constraints(cls: type[Message]) -> bool:
    """Whether `cls` has a constant or a check, so that bytes of the right size may still not fit it."""
    return any(
        isinstance(part, n.Const | n.Check | n.Validated | n.Text) or (isinstance(part, n.Labelled) and not part.open)
        for part in n.walk(describe(Nested(cls)))
    )


def parts_of(messages: Iterable[type[Message]]) -> Iterator[n.Node]:
    """Every node of `messages`, and of those that they hold."""
    classes = list(messages)
    for cls in classes:
        for part in n.walk(describe(Nested(cls))):
            yield part
            if isinstance(part, n.Variant):
                classes += [member for member in part.construct.members if member not in classes]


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


def _mark_payload(field: n.Field) -> tuple[n.Node, bool]:
    """Put a `Payload` node in `field`. Gives it, and whether its bytes are the message's, with no adapter between."""
    holder: n.Wrapper | None = None
    node, is_plain = field.node, True
    while isinstance(node, n.Prefixed | n.Sized | n.Aligned | n.Adapted):
        holder, node, is_plain = node, node.inner, is_plain and not isinstance(node, n.Adapted)
    if isinstance(node, n.Stripped):
        raise DeclarationError("for a payload that is cut of its trailing zeros, use plain bytes and trim_zeros=True")
    if isinstance(node, n.Opaque) and isinstance(node.inner, n.Blob):
        return node, False
    if not isinstance(node, n.Blob) and node.construct is not MESSAGE:
        raise DeclarationError(
            "a frame's 'payload' is bytes, such as Prefixed(Int16ub, GreedyBytes), Bytes(this.length) or MESSAGE; "
            "for frames that end at a delimiter, use Lines or Delimited"
        )
    payload = n.Payload(node.construct, getattr(node, "length", None))
    if holder is None:
        field.node = payload
    else:
        holder.inner = payload
    return payload, is_plain


def _has_length(node: n.Node) -> bool:
    return isinstance(node, n.Payload) and node.length is not None


def _path_to(node: n.Node, target: n.Node) -> list[n.Node]:
    """The nodes from `node` down to `target`, or none."""
    if node is target:
        return [node]
    for child in n.children(node):
        if below := _path_to(child, target):
            return [node, *below]
    return []


def _margins(path: list[n.Node]) -> tuple[int, int]:
    """The least sizes of what precedes the contents of `path[-1]`, and of what follows that node, in `path[0]`."""
    before, after = _siblings(path)
    if isinstance(path[-1], n.Prefixed):
        before.append(path[-1].prefix)
    return sum(map(n.min_size, before)), sum(map(n.min_size, after))


def _varies_after(path: list[n.Node]) -> bool:
    """Whether anything that follows `path[-1]` in `path[0]` has no fixed size."""
    return any(n.fixed_size(part) is None for part in _siblings(path)[1])


def _siblings(path: list[n.Node]) -> tuple[list[n.Node], list[n.Node]]:
    """The nodes that come before those of `path` on the wire, and the nodes that come after."""
    before: list[n.Node] = []
    after: list[n.Node] = []
    for node, inner in pairwise(path):
        parts = n.children(node)
        index = next(index for index, part in enumerate(parts) if part is inner)
        before += parts[:index]
        after += parts[index + 1 :]
    return before, after


def _length_check(extent: n.Node | None) -> Callable[[int], bool] | None:
    if not (isinstance(extent, n.Prefixed) and any(isinstance(part, n.Adapted) for part in n.walk(extent.prefix))):
        return None
    prefix = extent.prefix.construct
    overhead = n.min_size(extent.inner) + (n.min_size(extent.prefix) if extent.counts_itself else 0)

    @lru_cache(1024)
    def length_can_express(size: int) -> bool:
        try:
            return bool(prefix.parse(prefix.build(size + overhead)) == size + overhead)
        except Exception:
            return True  # building the frame will say what is wrong, if anything is

    return length_can_express


def _is_open_ended(node: n.Node) -> bool:
    if isinstance(node, n.Repeat):
        return node.count is None and node.prefix is None
    return isinstance(node, n.Select)


def _delimits_itself(node: n.Node) -> bool:
    match node:
        case n.Prefixed():
            return _delimits_itself(node.prefix)
        case n.Sized() | n.Terminated():
            return True
        case n.Blob(length=None) | n.Text() | n.Stripped() | n.Decimal() | n.Repeat(count=None, prefix=None):
            return False
        case n.Select() if not all(map(n.min_size, node.options)):
            return False
    return all(map(_delimits_itself, n.children(node)))


def _sync_word(node: n.Node) -> bytes:
    if isinstance(node, n.Raw):
        return _sync_word(node.inner)
    if not isinstance(node, n.Group):
        return bytes(node.construct.build(None)) if isinstance(node, n.Const) else b""
    word = b""
    for field in node.fields:
        word += _sync_word(field.node)
        if not isinstance(field.node, n.Const):
            break
    return word


def _tag_problem(field: n.Node, cls: type[Message]) -> str | None:
    name, tag = cls.__name__, cls.__tag__
    if tag is None:
        return f"{name} needs a tag, as in `class {name}(Message, tag=1)`"
    if tag == ANY and "type" in cls.__layout__.header:
        return None
    try:
        decoded = freeze(field.construct.parse(field.construct.build(tag)))
    except Exception:
        remedy = ": with tag=ANY, declare `type: Annotated[int, HEADER]`" if tag == ANY else ""
        return f"the frame's 'type' cannot hold the tag of {name}, {tag!r}{remedy}"
    if decoded is None:
        return f"the frame's 'type' cannot hold the tag of {name}, {tag!r}: it must be a field that is written too"
    return None if decoded == tag else f"the frame's 'type' decodes {tag!r} as {str(decoded)!r}: use that as the tag"
