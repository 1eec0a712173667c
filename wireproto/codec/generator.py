"""What generating a decoder and generating an encoder have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from construct import bits2bytes

from ..schema import nodes as n
from ..schema.describe import is_restreamed, named_subcons, sets_index, stop_condition, uses_context
from ..schema.expressions import Steps
from ..schema.reads import field_steps, own_reads, raw_reads, reads
from ..schema.shapes import below, is_greedy_array, is_greedy_bytes, may_seek
from .runtime import enter
from .scope import Scope, Value, paths_into
from .source import Source

_INTEGER_CODES = {8: "Q", 4: "I", 2: "H", 1: "B"}
_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}
_BIT_WRAPPERS = (n.Group, n.Labelled, n.FlagSet, n.Const, n.Default, n.Rebuild, n.Adapted, n.Validated)
_BIT_LEAVES = (n.Bits, n.Boolean, n.Nothing, n.Computed, n.Check)


class CodeGenerator:
    """The base of `Reader` and `Writer`, which have a method for each kind of node, named after its class."""

    building: bool

    def __init__(self, source: Source, parameters: dict[str, Value]) -> None:
        self.source = source
        self.scope = Scope(source, self.building)
        self.scope.values.update(parameters)
        self.path = ""
        self.slow_fields: list[str] = []
        self.in_word = False
        """Whether the present fields are bits of one integer, which is read or written whole."""
        self.budget = ""
        """The local that holds the budget, in a schema that needs one."""
        self.subroutines: dict[Any, Any] = {}
        self.nesting = "0"
        """Code for how many recursions enclose this one."""

    @property
    def counts_bits(self) -> bool:
        """Whether positions count bits here, as they do in a `Bitwise` that is not one word."""
        raise NotImplementedError

    def method_for(self, node: n.Node) -> Callable[..., Value]:
        """The method named after the node's class; or `interpreted`, if no code can be generated for it here."""
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None or not self.can_generate(node):
            self.slow_fields.append(self.path.lstrip("."))
            return self.interpreted
        return method  # type: ignore[no-any-return]

    def can_generate(self, node: n.Node) -> bool:
        match node:
            case _ if self.in_word:
                return True
            case n.Bits() | n.Number(is_bits=True):
                return self.counts_bits
            case n.Bitwise():
                return is_one_word(node) or (_has_plain_bits(node) and not self.source.is_too_deep)
            case n.Transform(is_stream=True):
                inner = node.inner
                return isinstance(inner, n.Bitwise) and _has_plain_bits(inner) and not self.source.is_too_deep
            case n.Transform(may_expand=True) if not self.building and has_own_parameters(node.inner, False):
                return False
            case n.Group() | n.Repeat() if _is_stopped(node) or _reads_io(node, self.building):
                return False
            case n.Group() if stop_fields(node) and self.source.depth + len(stop_fields(node)) > 60:
                return False
            case n.Prefixed(counts_itself=True) if n.fixed_size(node.prefix) is None:
                return False
            case n.Until():
                return not self.source.is_too_deep and bool(n.min_size(node.inner) or self.building or self.budget)
            case n.Stripped():
                return bool(node.pad) and is_greedy_bytes(node.inner)
            case n.Repeat(count=None, prefix=None) if not (n.min_size(node.inner) or self.building or self.budget):
                return False
        return not (below(node) and self.source.is_too_deep)

    def interpreted(self, node: n.Node, *arguments: Any) -> Value:
        raise NotImplementedError

    def context_for(self, node: n.Node) -> str:
        """Code for the context in which the interpreter is to run `node`."""
        is_needed = own_reads(node, self.building) if type(node) is n.Opaque else uses_context(node.construct)
        code = self.scope.thawed if is_needed else self.source.bind(enter(None, self.building, None, {}), "no_context")
        if sets_index(node.construct):
            self.scope.index = None
            code = code if is_needed else f"enter(None, {self.building}, None, {{}})"
        return code

    def evaluate(self, expression: n.Expression, hint: str = "v") -> str:
        return self.source.simple(self.scope.evaluate(expression), hint)

    def count(self, expression: n.Expression, least: int = 0) -> str:
        """Code for a length or a count, which must be at least `least`."""
        code = self.evaluate(expression, "count")
        if not (code.isdigit() and int(code) >= least):
            self.source.reject_if(f"{code} < {least}")
        return code

    def fields(self, group: n.Group | n.Union, watched: list[Steps]) -> Iterator[tuple[n.Field, list[Steps]]]:
        """Each field, with the paths into it that an outer or a later field reads."""
        later = [reads([field.node], self.building) for field in group.fields]
        outer_path = self.path
        for index, field in enumerate(group.fields):
            self.path = f"{outer_path}.{field.name}" if field.name else outer_path
            paths = [*watched, *(steps for found in later[index + 1 :] for steps in found)]
            yield field, paths_into(paths, field.name)
        self.path = outer_path

    @contextmanager
    def inner_scope(self, node: n.Node, given: str = "None") -> Iterator[Scope]:
        """Generate inside the context that construct makes for the node's fields."""
        outer, self.scope = self.scope, self.scope.child()
        self.scope.given = given
        self.scope.subcons = named_subcons(node)
        if () in reads([node], self.building) and not self.in_word:
            self.scope.keep()
        yield self.scope
        self.scope = outer

    def subroutine(self, key: Any, generate: Callable[[], Any]) -> str:
        """Code for a function that may call itself. It is generated when it is first called."""
        if key not in self.subroutines:

            def first_call(*arguments: Any) -> Any:
                cell[0] = generate()
                return cell[0](*arguments)

            self.subroutines[key] = cell = [first_call]
        return f"{self.source.bind(self.subroutines[key], 'subroutine')}[0]"

    @contextmanager
    def item(self, index: str) -> Iterator[None]:
        """Generate an item of an array. `index` is code for its `_index`."""
        outer_path = self.path
        self.path += "[]"
        self.scope.index = Value(index)
        yield
        self.path = outer_path
        self.scope.index = None  # construct leaves an index in the context, whose value is not known here

    def uses_index(self, item: n.Node) -> bool:
        return any(steps[:1] in ((), ("_index",)) for steps in reads([item], self.building))

    def cases(self, branch: n.Branch) -> Iterator[n.Node]:
        """Each case of a branch, with the source inside the block that handles it."""
        source = self.source
        if branch.by_truth:
            for header, truth in ((f"if {self.scope.evaluate(branch.key)}:", True), ("else:", False)):
                with source.block(header):
                    yield branch.cases[truth]
            return
        options = [*branch.cases.values(), branch.default]
        for index in source.choose(self.scope.evaluate(branch.key), list(branch.cases)):
            if (option := options[index]) is None:
                source.add("raise NeedsInterpreter")
            else:
                yield option


def min_size_to_try(node: n.Node) -> int:
    """With fewer bytes left than this, `node` is sure to fail in an ordinary way, so it need not be tried."""
    if any(isinstance(part, n.Branch) and not (part.default or part.by_truth) for part in n.walk(node)):
        return 0
    return 0 if may_seek(node) else n.fixed_size(node) or min(1, n.min_size(node))


def is_one_word(node: n.Bitwise) -> bool:
    """Whether its fields can be cut from one integer."""
    return bool(n.fixed_size(node)) and all(map(_has_fixed_bits, n.walk(node.inner)))


def has_own_parameters(node: n.Node | None, building: bool) -> bool:
    """Whether it reads `_params` or the whole context.

    Those differ in a `Tunnel` or an option of a `Select`, which construct runs as a schema of its own.
    """
    return node is not None and any("_params" in steps or not field_steps(steps) for steps in raw_reads(node, building))


def stop_fields(node: n.Group) -> list[n.Field]:
    """Its fields that are a `StopIf`."""
    return [field for field in node.fields if stop_condition(field.node) is not None]


def _is_stopped(node: n.Group | n.Repeat) -> bool:
    """Whether a `StopIf` may end it, other than one that stands directly in a struct."""

    def stops(part: n.Node) -> bool:
        if isinstance(part, n.Opaque):
            return part.stops
        return not _catches_stops(part) and any(map(stops, n.children(part)))

    children = [child for child in n.children(node) if type(node) is not n.Group or stop_condition(child) is None]
    return _catches_stops(node) and any(map(stops, children))


def _catches_stops(node: n.Node) -> bool:
    return type(node) in (n.Group, n.Series) or is_greedy_array(node)


def _reads_io(node: n.Node, building: bool) -> bool:
    """Whether a field reads the stream itself, through `this._io`."""
    return isinstance(node, n.Group) and any("_io" in steps for steps in raw_reads(node, building))


def _has_plain_bits(node: n.Bitwise) -> bool:
    """Whether code can be generated to read each of its fields in order, at a position counted in bits."""

    def is_plain(part: n.Node) -> bool:
        match part:
            case n.Transform():
                return part.decode is bits2bytes and bool(part.amount) and part.amount == part.encoded_amount
            case n.Number():
                return part.is_bits
            case n.Repeat(count=None, prefix=None):
                return isinstance(part.inner, n.Bits | n.Boolean)
            case n.Padded() | n.Aligned() if part.pattern not in (b"\0", b"\1"):
                return False
            case n.Group() if _is_stopped(part) or any(_reads_io(part, each) for each in (False, True)):
                return False
            case n.Until() if not n.min_size(part.inner):
                return False
        kinds = (*_BIT_WRAPPERS, *_BIT_LEAVES, n.Repeat, n.Until, n.Branch, n.Padded, n.Aligned, n.Checksum)
        return isinstance(part, kinds) and all(map(is_plain, n.children(part)))

    return (is_restreamed(node) or bool(n.fixed_size(node))) and is_plain(node.inner)


def _has_fixed_bits(node: n.Node) -> bool:
    match node:
        case n.Padded():
            return isinstance(node.inner, n.Nothing) and node.pattern in (b"\0", b"\1")
        case n.Repeat():
            return type(node.count) is int and node.count <= 256
    return isinstance(node, _BIT_WRAPPERS + _BIT_LEAVES)


def number_format(node: n.Node) -> tuple[str, str] | None:
    """The byte order and `struct` code of a node that is just one number. One byte has no order."""
    if isinstance(node, n.Boolean):
        return "", "?"
    if isinstance(node, n.Float):
        return byte_order(node), _FLOAT_CODES[node.size]
    if isinstance(node, n.Integer) and node.size in _INTEGER_CODES:
        code = _INTEGER_CODES[node.size]
        return byte_order(node), code.lower() if node.signed else code
    return None


def byte_order(node: n.Integer | n.Float) -> str:
    return "" if node.size == 1 else "<" if node.little else ">"


def split_integer(node: n.Integer) -> list[tuple[n.Integer, int]]:
    """An integer of any size as integers that `struct` knows, in wire order, each with its shift."""
    found: list[tuple[n.Integer, int]] = []
    left = node.size
    while left:
        size = max(size for size in _INTEGER_CODES if size <= left)
        left -= size
        found.append((n.Integer(None, size, node.signed and not found, node.little), 8 * left))
    return found[::-1] if node.little else found
