"""What a schema is made of: the one description behind the codec, the value generator and the exporters.

An `Expression` is what construct accepts for a length or a key: a constant, a `this` path or a lambda.
"""

import enum
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeAlias

import msgspec

from .template import Template
from .values import Frozen

Expression: TypeAlias = Any


class Node(msgspec.Struct, eq=False):
    construct: Any


class Wrapper(Node):
    inner: Node


class Hook(msgspec.Struct):
    """A user's function of (value, context), or of (value, context, path)."""

    function: Callable[..., Any]
    takes_path: bool
    uses_context: bool = True


class Integer(Node):
    size: int
    signed: bool
    little: bool


class Float(Node):
    size: int
    little: bool


class Bits(Node):
    """An integer of `size` bits. Under `Bitwise`, every size counts bits."""

    size: int
    signed: bool


class Boolean(Node):
    """A `Flag`."""


class Varint(Node):
    max_bytes: int
    zigzag: bool = False


class Decimal(Node):
    """An integer in ASCII digits, to the end of its region."""


class Blob(Node):
    """`Bytes` or `GreedyBytes`."""

    length: Expression | None  # None: all that is left


class Payload(Blob):
    """The place in a frame where a message goes."""


class Nothing(Node):
    """A `Pass`, or an `Absent`."""


class Position(Node):
    """A `Tell`."""


class Computed(Node):
    value: Expression


class Check(Node):
    condition: Expression


class Text(Node):
    """A text message."""

    template: Template
    record: type[Frozen]


class Opaque(Node):
    """Something that only construct's interpreter understands."""

    may_seek: bool
    """Whether it may seek, so that its final position does not show which bytes were read."""
    inner: Node | None = None
    """What it wraps, if it passes values through unchanged."""
    size: int = 0
    """The bytes that it is sure to take."""
    is_greedy: bool = False
    """Whether it may read to the end of its input."""
    may_amplify: bool = False
    """Whether a few bytes could cost it much time or memory."""
    is_asymmetric: bool = False
    """Whether the bytes that construct builds for it may parse as another value."""
    stops: bool = False
    """Whether it holds a `StopIf` that may end the struct around it."""


class Variant(Opaque):
    """A `Tagged` field. Its members may hold it in turn, so they are not among its children."""


# The codec generates code for the subclasses of `Opaque` below. Other code may treat them as any `Opaque`.


class Recursion(Opaque):
    """A `LazyBound`."""


class Pointer(Opaque):
    offset: Expression = 0


class Seek(Opaque):
    offset: Expression = 0
    whence: int = 0


class Peek(Opaque):
    pass


class End(Opaque):
    """construct's `Terminated`."""


class Union(Opaque):
    fields: "list[Field]" = []
    choice: Expression = None


class Transform(Opaque):
    """`inner`, read from bytes that a function makes of the next `amount` bytes, or else of all that are left."""

    amount: int | None = None
    encoded_amount: int | None = None
    decode: Any = None
    encode: Any = None
    is_stream: bool = False
    """Whether it takes just the bytes that `inner` does."""
    may_expand: bool = False
    """Whether it is a `Tunnel`, such as `Compressed`, whose output may be far larger than its input."""
    arguments: tuple[Expression, ...] = ()
    """The pad of a `ProcessXor`, or the amount and the group of a `ProcessRotateLeft`."""


class Number(Opaque):
    """An integer whose width or byte order is an expression, or that `Integer` and `Bits` do not cover."""

    length: Expression = 0
    signed: bool = False
    swapped: Expression = False
    is_bits: bool = False


class String(Wrapper):
    encoding: str


class Stripped(Wrapper):
    """A `NullStripped`."""

    pad: bytes


class Terminated(Wrapper):
    """A `NullTerminated` or a `Line`. construct's own `Terminated` is `End`."""

    end: bytes
    is_line: bool = False
    """Whether `end` may stand anywhere, and not only at a whole number of its own lengths."""


class Prefixed(Wrapper):
    prefix: Node
    counts_itself: bool


class Sized(Wrapper):
    """A `FixedSized`."""

    length: Expression


class Padded(Wrapper):
    length: Expression
    pattern: bytes


class Aligned(Wrapper):
    modulus: Expression
    pattern: bytes


class Bitwise(Wrapper):
    pass


class Raw(Wrapper):
    """A `RawCopy`."""


class Const(Wrapper):
    value: Any


class Rebuild(Wrapper):
    value: Expression


class Default(Wrapper):
    value: Expression


class Checksum(Wrapper):
    function: Callable[[Any], Any]
    subject: Expression


class Labelled(Wrapper):
    """Values that stand for others: `Enum`, `Mapping` and Python enums."""

    by_code: Mapping[Any, Any]
    members: type[enum.Enum] | None = None
    open: bool = False
    """Whether a code with no label is valid too."""


class FlagSet(Wrapper):
    """A `FlagsEnum`."""

    masks: Mapping[str, int]


class Adapted(Wrapper):
    decode: Hook
    encode: Hook


class Validated(Wrapper):
    test: Hook
    allowed: Collection[Any] | None


class Repeat(Wrapper):
    """`count` items, or as many as `prefix` says, or with neither, as many as there are."""

    count: Expression | None = None
    prefix: Node | None = None


class Until(Wrapper):
    """A `RepeatUntil`."""

    predicate: Callable[..., Any]


class Field(msgspec.Struct):
    name: str | None
    node: Node
    doc: str
    optional: bool
    """Whether it can be built with no value."""


class Group(Node):
    """A `Struct`, or with `record` a declared class. Its subclasses differ in the value they give."""

    fields: list[Field]
    record: type[Frozen] | None = None

    @property
    def named(self) -> dict[str, Node]:
        return {field.name: field.node for field in self.fields if field.name}


class Series(Group):
    """A `Sequence`: its value is a tuple."""


class Focused(Group):
    """A `FocusedSeq`: its value is one field's."""

    focus: str = ""


class Branch(Node):
    """A `Switch`, or with `by_truth` an `IfThenElse`, whose cases are True and False."""

    key: Expression
    cases: Mapping[Any, Node]
    default: Node | None = None
    by_truth: bool = False


class Select(Node):
    options: list[Node]


def children(node: Node) -> list[Node]:
    match node:
        case Prefixed(prefix=prefix) | Repeat(prefix=Node() as prefix):
            return [prefix, node.inner]
        case Wrapper():
            return [node.inner]
        case Group():
            return [field.node for field in node.fields]
        case Branch():
            return [*node.cases.values(), *([node.default] if node.default else [])]
        case Select():
            return node.options
    return []


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def size_range(node: Node) -> tuple[int, bool]:
    """The fewest bytes that `node` takes, and whether it always takes just that many."""
    match node:
        case Integer() | Float() | Bits():
            return node.size, True
        case Boolean():
            return 1, True
        case Transform(amount=int(amount)) if amount >= 0:
            return amount, True
        case Number(length=int(length)) if length > 0:
            return length, True
        case End() | Peek(may_seek=False):
            return 0, True
        case Opaque():
            return node.size, False
        case Varint() | Decimal():
            return 1, False
        case Nothing() | Position() | Computed() | Check():
            return 0, True
        case Blob() | Sized() | Padded():
            return (node.length, True) if type(node.length) is int and node.length >= 0 else (0, False)
        case Prefixed():
            return size_range(node.prefix)[0] + size_range(node.inner)[0], False
        case Terminated():
            return len(node.end), False
        case Aligned():
            least, exact = size_range(node.inner)
            known = exact and type(node.modulus) is int and node.modulus > 1
            return (least + -least % node.modulus, True) if known else (least, False)
        case Bitwise():
            least, exact = size_range(node.inner)
            return least // 8, exact and least % 8 == 0
        case Repeat(prefix=Node() as prefix):
            return size_range(prefix)[0], False
        case Repeat():
            least, exact = size_range(node.inner)
            return (node.count * least, exact) if type(node.count) is int and node.count >= 0 else (0, False)
        case Until() | Stripped():
            return size_range(node.inner)[0], False
        case Wrapper():
            return size_range(node.inner)
        case Group():
            total, all_exact = 0, True
            for field in node.fields:
                if any(_may_stop_or_return(part) for part in walk(field.node)):
                    return total, False  # it may stop the struct, or seek back
                least, exact = size_range(field.node)
                total, all_exact = total + least, all_exact and exact
            return total, all_exact
        case Branch(default=None, by_truth=False):
            return 0, False  # for a key with no case, construct itself reads nothing
        case Branch() | Select():
            return min((size_range(child)[0] for child in children(node)), default=0), False
    return 0, False


def _may_stop_or_return(node: Node) -> bool:
    is_unknown = type(node) in (Opaque, Recursion, Seek) and not getattr(node, "size", 0)
    return is_unknown or (isinstance(node, Peek | Transform | Union | Pointer) and node.stops)


def min_size(node: Node) -> int:
    return size_range(node)[0]


def fixed_size(node: Node) -> int | None:
    least, exact = size_range(node)
    return least if exact else None


def integer_range(node: Node) -> tuple[int, int]:
    """The lowest and the highest value that an integer node is sure to hold."""
    if isinstance(node, Varint):
        bits, signed = min(7 * node.max_bytes, 64), node.zigzag
    elif any(isinstance(part, Decimal) for part in walk(node)):
        bits, signed = 64, True
    elif isinstance(node, Integer | Bits):
        bits, signed = node.size * (8 if isinstance(node, Integer) else 1), node.signed
    else:
        bits, signed = 7, False
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
