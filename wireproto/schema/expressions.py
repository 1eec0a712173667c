"""Take construct's `this` expressions apart, as `describe.py` does its constructs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from construct.expr import BinExpr, ExprMixin, FuncPath, Path2, UniExpr

Steps: TypeAlias = tuple[Any, ...]
"""The keys that lead from a context to a value. No steps means the whole context."""


def steps_of(path: Any) -> Steps:
    """`this.a.b` gives `("a", "b")`."""
    parent = vars(path)["_Path__parent"]
    return () if parent is None else (*steps_of(parent), path.__getfield__())


def operands_of(expression: Any) -> tuple[Any, ...]:
    """The operands of an operator, or of a call such as `len_(...)`. Anything else has none."""
    if isinstance(expression, BinExpr):
        return expression.lhs, expression.rhs
    if isinstance(expression, UniExpr):
        return (expression.operand,)
    if isinstance(expression, FuncPath):
        return (vars(expression)["_FuncPath__operand"],)
    return ()


def function_of(expression: Any) -> Any:
    """What an expression with operands applies to them, such as `operator.add` or `len`."""
    return vars(expression)["_FuncPath__func"] if isinstance(expression, FuncPath) else expression.op


def rebuilt(expression: Any, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """An expression of the same kind, with another function and other operands."""
    return type(expression)(function, *operands)


def is_item_expression(predicate: Any) -> bool:
    """Whether a `RepeatUntil`'s predicate is an expression over the item alone, such as `obj_ == 0`."""
    return isinstance(predicate, ExprMixin) and not isinstance(predicate, Path2)
