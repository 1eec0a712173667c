"""What generating a decoder and generating an encoder have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..schema import nodes as n
from ..schema.describe import sets_index, uses_context
from ..schema.reads import Steps, reads
from .scope import Scope, Value, narrow
from .source import Source

_INTEGER_CODES = {8: "Q", 4: "I", 2: "H", 1: "B"}
_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}
_BIT_WRAPPERS = (n.Group, n.Labelled, n.FlagSet, n.Const, n.Default, n.Rebuild, n.Adapted, n.Validated)
_BIT_LEAVES = (n.Bits, n.Boolean, n.Nothing, n.Computed, n.Check)


class Generator:
    building: bool

    def __init__(self, source: Source, parameters: dict[str, Value]) -> None:
        self.source = source
        self.scope = Scope(source, self.building)
        self.scope.values.update(parameters)
        self.path = ""
        self.slow_fields: list[str] = []
        self.in_bits = False
        self.nesting = "0"
        """Code for how many tagged fields enclose this one."""

    def method_for(self, node: n.Node) -> Callable[..., Value]:
        """The method named after the node's class, if code can be generated for it here."""
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None or not self.can_generate(node):
            self.slow_fields.append(self.path.lstrip("."))
            return self._interpreted
        return method  # type: ignore[no-any-return]

    def can_generate(self, node: n.Node) -> bool:
        match node:
            case _ if self.in_bits:
                return True
            case n.Bits():
                return False
            case n.Bitwise():
                return bool(n.fixed_size(node)) and all(map(_has_fixed_bits, n.walk(node.inner)))
            case n.Prefixed(counts_itself=True) if n.fixed_size(node.prefix) is None:
                return False
            case n.Until():
                return bool(n.min_size(node.inner)) and not self.source.is_too_deep
            case n.Stripped():
                return len(node.pad) == 1 and is_rest(node.inner)
            case n.Repeat(count=None, prefix=None) if not n.min_size(node.inner):
                return False
        return not (n.children(node) and self.source.is_too_deep)

    def _interpreted(self, node: n.Node, *arguments: Any) -> Value:
        raise NotImplementedError

    def context_for(self, node: n.Node) -> str:
        """Code for the context in which the interpreter is to run `node`."""
        code = self.scope.seen if uses_context(node.construct) else f"enter(None, {self.building}, None, {{}})"
        if sets_index(node.construct):
            self.scope.index = None
        return code

    def evaluate(self, expression: n.Expression, hint: str = "v") -> str:
        return self.source.simple(self.scope.evaluate(expression), hint)

    def count(self, expression: n.Expression, least: int = 0) -> str:
        """Code for a length or a count, which must be at least `least`."""
        code = self.evaluate(expression, "count")
        if not (code.isdigit() and int(code) >= least):
            self.source.reject_if(f"{code} < {least}")
        return code

    def fields(self, group: n.Group, watched: list[Steps]) -> Iterator[tuple[n.Field, list[Steps]]]:
        """Each field, with the paths into it that an outer or a later field reads."""
        later = [reads([field.node], self.building) for field in group.fields]
        outer_path = self.path
        for index, field in enumerate(group.fields):
            self.path = f"{outer_path}.{field.name}" if field.name else outer_path
            paths = [*watched, *(steps for found in later[index + 1 :] for steps in found)]
            yield field, narrow(paths, field.name)
        self.path = outer_path

    @contextmanager
    def inner_scope(self) -> Iterator[Scope]:
        outer, self.scope = self.scope, self.scope.child()
        yield self.scope
        self.scope = outer

    @contextmanager
    def item(self, index: str) -> Iterator[None]:
        outer_path, self.path, self.scope.index = self.path, self.path + "[]", Value(index)
        yield
        self.path, self.scope.index = (
            outer_path,
            None,
        )  # construct leaves some index behind; we can't say which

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
                source.add("raise Unsure")
            else:
                yield option


def fails_below(node: n.Node) -> int:
    """With fewer bytes than this, `node` plainly fails, before any guard could refuse it instead."""
    if any(isinstance(part, n.Branch) and not (part.default or part.by_truth) for part in n.walk(node)):
        return 0
    return n.fixed_size(node) or min(1, n.min_size(node))


def is_rest(node: n.Node) -> bool:
    return type(node) is n.Blob and node.length is None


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


def pieces(node: n.Integer) -> list[tuple[n.Integer, int]]:
    """An integer of any size as ones that `struct` knows, in wire order, each with its shift."""
    found: list[tuple[n.Integer, int]] = []
    left = node.size
    while left:
        size = max(size for size in _INTEGER_CODES if size <= left)
        left -= size
        found.append((n.Integer(None, size, node.signed and not found, node.little), 8 * left))
    return found[::-1] if node.little else found


class Subroutines(dict[Any, list[Any]]):
    """Generated functions that may call each other. Each is in a list, which can be bound before it is filled."""

    def __init__(self, generate: Callable[[Any], Any]) -> None:
        self._generate = generate

    def __missing__(self, key: Any) -> list[Any]:
        def first_call(*arguments: Any) -> Any:
            cell[0] = self._generate(key)
            return cell[0](*arguments)

        self[key] = cell = [first_call]
        return cell
