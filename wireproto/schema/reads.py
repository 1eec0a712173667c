"""Which other fields an expression, a lambda or a node looks at.

Knowing that lets generated code keep fields in plain locals, and build a context only where one is used.
"""

from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from construct import Container
from construct.expr import ExprMixin, Path

from . import nodes as n
from .describe import decode_method, encode_method, leaf_method, recursion_key, stop_condition, target_of, uses_context
from .expressions import Steps, is_item_expression, operands_of, steps_of
from .shapes import below

EVERYTHING: list[Steps] = [()]
_UPWARD = ("_", "_root", "_params")


def expression_reads(expression: n.Expression) -> list[Steps]:
    if isinstance(expression, Path):
        return [steps_of(expression)]
    if operands := operands_of(expression):
        return _all_reads(operands)
    return function_reads(expression, 0) if callable(expression) else []


def _all_reads(expressions: Iterable[n.Expression]) -> list[Steps]:
    return [steps for expression in expressions for steps in expression_reads(expression)]


def reads_earlier_items(predicate: Any) -> bool:
    """Whether a `RepeatUntil`'s predicate may look at the list of items so far."""
    return callable(predicate) and not is_item_expression(predicate) and bool(function_reads(predicate, 1))


def hook_reads(hook: n.Hook) -> list[Steps]:
    if not hook.uses_context or isinstance(hook.function, ExprMixin):  # `obj_ + 1` sees only the value
        return []
    return function_reads(hook.function, 1)


def function_reads(function: Any, position: int) -> list[Steps]:
    """What `function` reads from the context that it gets as its argument number `position`."""
    if type(function) is MethodType:
        function, position = function.__func__, position + 1
    if type(function) is not FunctionType or position >= function.__code__.co_argcount:
        return EVERYTHING
    code = function.__code__
    name = code.co_varnames[position]
    if name in code.co_cellvars:
        return EVERYTHING
    found = list(_chains(code, name))
    is_method_call = any(hasattr(Container, str(field_steps(steps)[0])) for steps in found if field_steps(steps))
    return EVERYTHING if is_method_call else found


def _chains(code: CodeType, name: str) -> Iterator[Steps]:
    """For each use of the local `name`, the attributes and constant keys taken from it there."""
    import dis  # slow to import, and most schemas have no function

    instructions = list(dis.get_instructions(code))
    for index, instruction in enumerate(instructions):
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        if "FAST" not in instruction.opname or name not in names:
            continue
        steps = []
        rest = instructions[index + 1 :] if "LOAD" in instruction.opname and name not in names[:-1] else []
        while len(rest) > 1:
            if rest[0].opname in ("LOAD_ATTR", "LOAD_METHOD"):
                steps.append(rest.pop(0).argval)
            elif rest[0].opname == "LOAD_CONST" and (rest[1].opname == "BINARY_SUBSCR" or rest[1].argrepr == "[]"):
                steps.append(rest[0].argval)
                del rest[:2]
            else:
                break
        yield tuple(steps)


def field_steps(steps: Steps) -> Steps:
    """`steps` without the leading `_`, `_root` or `_params` that lead to an outer struct."""
    while steps and isinstance(steps[0], str) and steps[0] in _UPWARD:
        steps = steps[1:]
    return steps


def own_reads(node: n.Node, building: bool) -> list[Steps]:
    """What the node itself reads from the context, leaving out its children."""
    match node:
        case n.Variant():
            return []
        case n.Recursion():
            return EVERYTHING if reads_outer_fields(node) else []
        case n.Until():
            takes_context = callable(node.predicate) and not isinstance(node.predicate, ExprMixin)
            return function_reads(node.predicate, 2) if takes_context else []
        case n.Transform(may_expand=True):
            return function_reads(encode_method(node) if building else decode_method(node), 1)
        case n.Transform():
            return _all_reads(node.arguments)
        case n.Number():
            return _all_reads([node.length, node.swapped])
        case n.Pointer(offset=expression) | n.Seek(offset=expression) | n.Union(choice=expression):
            return expression_reads(expression)
        case n.Peek() | n.End():
            return []
        case n.Opaque() if (condition := stop_condition(node)) is not None:
            return expression_reads(condition)
        case n.Opaque():
            return _interpreted_reads(node.construct, building)
        case n.Adapted():
            return hook_reads(node.encode if building else node.decode)
        case n.Validated():
            return hook_reads(node.test)
        case n.Rebuild() | n.Default() if not building:
            return []
        case (
            n.Blob(length=expression)
            | n.Sized(length=expression)
            | n.Padded(length=expression)
            | n.Aligned(modulus=expression)
            | n.Repeat(count=expression)
            | n.Branch(key=expression)
            | n.Computed(value=expression)
            | n.Rebuild(value=expression)
            | n.Default(value=expression)
            | n.Check(condition=expression)
            | n.Checksum(subject=expression)
        ):
            return expression_reads(expression)
    return []


def _interpreted_reads(construct: Any, building: bool) -> list[Steps]:
    """Nothing, if the construct can be shown never to look at its context; or else everything."""
    if not uses_context(construct):
        return []
    method = leaf_method(construct, building)
    return EVERYTHING if method is None or function_reads(method, 2 if building else 1) else []


def reads_outer_fields(node: n.Recursion, followed: frozenset[Any] = frozenset()) -> bool:
    """Whether the target of the recursion may read a field from outside itself."""

    def check(part: n.Node, depth: int) -> bool:
        if isinstance(part, n.Recursion):
            return reads_outer_fields(part, followed | {recursion_key(node)})
        for steps in own_reads(part, building=False) + own_reads(part, building=True):
            climbs = len(steps) - len(field_steps(steps))
            if (
                climbs >= depth
                or field_steps(steps)[:1] in ((), ("_index",))
                or {"_root", "_params"} & {*steps[:climbs]}
            ):
                return True
        has_scope = isinstance(part, n.Group | n.Union) or (isinstance(part, n.Repeat) and part.prefix is not None)
        return any(check(child, depth + has_scope) for child in below(part))

    return recursion_key(node) not in followed and check(target_of(node), 0)


def raw_reads(node: n.Node, building: bool) -> Iterator[Steps]:
    """What the node and all inside it read, with the steps to outer structs kept."""
    yield from own_reads(node, building)
    for child in below(node):
        yield from raw_reads(child, building)


def reads(nodes: Iterable[n.Node], building: bool) -> list[Steps]:
    """All that `nodes` may read, by name alone: a path into any enclosing struct counts."""
    return [field_steps(steps) for top in nodes for steps in raw_reads(top, building)]
