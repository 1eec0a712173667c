"""What is known of each field while generating, and code for the expressions that look at fields."""

import operator
from collections.abc import Callable
from typing import Any

from construct.expr import BinExpr, ExprMixin, FuncPath, Path, UniExpr, opnames

from ..schema import nodes as n
from ..schema.expressions import Steps, function_of, is_item_expression, operands_of, steps_of
from ..schema.reads import function_reads, hook_reads
from ..schema.values import record_type
from .budget import BOUNDED
from .source import Source


class Value:
    """Code for a field's value. It runs only where it is used, so a struct that nothing needs is never made."""

    def __init__(
        self,
        code: str,
        thawed: str | None = None,
        members: "dict[str, Value] | None" = None,
        length: str | None = None,
        is_size: bool = False,
    ) -> None:
        self.code = code
        """The value as the caller gets it, in records and tuples."""
        self.thawed = thawed or code
        """The value as construct would give it to an adapter or a lambda, in containers."""
        self.members = members
        """Its fields, if it is a struct whose fields are known."""
        self.length = length
        """Code for its length, if we made it ourselves."""
        self.is_size = is_size
        """Whether it is a length that was measured, and so an integer and not negative."""

    def get(self, step: Any) -> "Value | None":
        return self.members.get(step) if self.members and isinstance(step, str) else None


NONE = Value("None")
KEYWORDS = "keywords"
"""The local that holds a call's parameters."""


_SPECIAL = ("_", "_params", "_root", "_index", "_parsing", "_building", "_sizing", "_subcons", "_io")


class Scope:
    """One level of construct's context: the parameters, or the fields of one struct."""

    def __init__(self, source: Source, building: bool, parent: "Scope | None" = None) -> None:
        self.source = source
        self.building = building
        self.parent = parent
        self.values: dict[str, Value] = {}
        self.given = "None"
        """The dict being built from, whose extra keys are in the context too."""
        self.index: Value | None = parent.index if parent else None
        """The value of `_index`, if it is known."""
        if parent and not parent.index:
            if parent.outer not in (None, KEYWORDS):
                self.index = Value(f"{parent.outer}.get('_index')")
            elif not parent.parent:
                self.index = NONE
        self.outer: str | None = None
        """For the outermost scope: the local with the parameters, or with the context of a subroutine's caller."""
        self.kept: str | None = None
        """The local that holds this whole context, where something is known to need it."""
        self.subcons: Any = None
        self.is_rebuilding = False
        """Whether the expression is a `Rebuild`'s, in which `len_` of a struct is refused."""

    def set(self, name: str, value: Value) -> None:
        self.values[name] = value
        if self.kept:
            self.source.add(f"store({self.kept}, {self.source.bind(name, 'key')}, {value.thawed})")

    def keep(self) -> None:
        """Make the context once, in a local, instead of at each use."""
        if not self.kept:
            self.kept = self.source.assign(self.thawed, "context")

    def child(self) -> "Scope":
        return Scope(self.source, self.building, self)

    def get(self, step: Any) -> "Value | Scope | None":
        """What the key `step` leads to, if that is known while generating."""
        if not isinstance(step, str):
            return None
        if step in self.values:
            return self.values[step]
        chain = [self]
        while chain[-1].parent:
            chain.append(chain[-1].parent)
        is_called = chain[-1].outer not in (None, KEYWORDS)
        if is_called and (step in ("_root", "_params") or self.parent is None):
            return None
        if self.outer and step not in _SPECIAL:
            key = self.source.bind(step, "key")
            return Value(f"({self.outer}[{key}] if {key} in {self.outer} else missing())")
        special: dict[str, Value | Scope | None] = {
            "_": self.parent,
            "_params": chain[-1],
            "_root": chain[-2] if self.parent else None,
            "_index": self.index,
            "_subcons": Value(self.source.bind(self.subcons, "subcons"))
            if step == "_subcons" and self.subcons
            else None,
            "_parsing": Value(repr(not self.building)),
            "_building": Value(repr(self.building)),
        }
        return special.get(step)

    @property
    def thawed(self) -> str:
        """Code for the whole context."""
        if whole := self.kept or (self.outer if self.outer != KEYWORDS else None):
            return f"indexed({whole}, {self.index.thawed})" if self.index else whole
        values = {**({"_index": self.index} if self.index else {}), **self.values}
        values |= {"_subcons": Value(self.source.bind(self.subcons, "subcons"))} if self.subcons else {}
        parent = self.parent.thawed if self.parent else "None"
        return f"enter({parent}, {self.building}, {self.outer or self.given}, {dict_of(self.source, values)})"

    def evaluate(self, expression: n.Expression, root: Value | None = None) -> str:
        """Code for `expression`, whose paths start from `root` or else from this context."""
        bind = self.source.bind
        if isinstance(expression, Path):
            found, rest = _follow(root or self, steps_of(expression))
            return found.thawed + "".join(f"[{bind(step, 'key')}]" for step in rest)
        if isinstance(expression, BinExpr) and (function := function_of(expression)) is not operator.contains:
            operands = operands_of(expression)
            left, right = (self.evaluate(operand, root) for operand in operands)
            if function in BOUNDED and callable(operands[1]):
                return f"{bind(BOUNDED[function], 'function')}({left}, {right})"
            return f"({left} {opnames[function]} {right})"
        if isinstance(expression, UniExpr):
            return f"({opnames[function_of(expression)]} {self.evaluate(operands_of(expression)[0], root)})"
        if isinstance(expression, FuncPath):
            function, operand = function_of(expression), operands_of(expression)[0]
            if function is len and isinstance(operand, Path):
                found, rest = _follow(root or self, steps_of(operand))
                if not rest and isinstance(found, Value) and found.length:
                    return f"({found.length})"
            if function is len and self.is_rebuilding:
                sized, code = self.source.name("sized"), self.evaluate(operand, root)
                return f"(len({sized}) if type({sized} := {code}) in SIZED else length_of({sized}))"
            return f"{bind(function, 'function')}({self.evaluate(operand, root)})"
        if callable(expression):
            argument = root.thawed if root else self.context(function_reads(expression, 0))
            return f"{bind(expression, 'function')}({argument})"
        return bind(expression)

    def field_at(self, expression: n.Expression) -> Value | None:
        """The field that `expression` names, if that is all it does."""
        found, rest = _follow(self, steps_of(expression)) if isinstance(expression, Path) else (None, ())
        return found if isinstance(found, Value) and not rest else None

    def call(self, hook: n.Hook, value: Value) -> str:
        """Code that runs an adapter's or a validator's function on `value`."""
        function: Callable[..., Any] = hook.function
        if isinstance(function, ExprMixin):
            return self.evaluate(function, value)
        path = ', ""' if hook.takes_path else ""
        return f"{self.source.bind(function, 'hook')}({value.thawed}, {self.context(hook_reads(hook))}{path})"

    def is_last(self, predicate: Any, item: Value, items: str) -> str:
        """Code that runs a `RepeatUntil`'s predicate."""
        if not callable(predicate):
            return self.source.bind(predicate)
        if is_item_expression(predicate):
            return self.evaluate(predicate, item)
        context = "None" if isinstance(predicate, ExprMixin) else self.context(function_reads(predicate, 2))
        paths = function_reads(predicate, 0)
        thawed = self._view(item, paths) if item.members and paths else item.thawed
        return f"{self.source.bind(predicate, 'function')}({thawed}, {items}, {context})"

    def context(self, paths: list[Steps]) -> str:
        """Code for as much of the context as a function reads."""
        return (self._view(self, paths) or self.thawed) if paths else "None"

    def _view(self, target: "Value | Scope", paths: list[Steps]) -> str | None:
        """Code for a small record with just the `paths` of `target`, which is cheaper to make than a context."""
        if all(steps and target.get(steps[0]) for steps in paths):
            names = tuple(dict.fromkeys(steps[0] for steps in paths))
            views = [
                self._view(member, [steps[1:] for steps in paths if steps[0] == name])
                for name in names
                if (member := target.get(name))
            ]
            if all(views):
                return f"{self.source.bind(record_type(names), 'view')}({', '.join(map(str, views))})"
        return target.thawed if isinstance(target, Value) else None


def _follow(target: Value | Scope, steps: Steps) -> tuple[Value | Scope, Steps]:
    """Follow `steps` as far as they are known while generating. Gives where that ends, and the steps left."""
    while steps and (member := target.get(steps[0])):
        target, steps = member, steps[1:]
    return target, steps


def dict_of(source: Source, values: dict[str, Value]) -> str:
    return "{" + ", ".join(f"{source.bind(name, 'key')}: {value.thawed}" for name, value in values.items()) + "}"


def paths_into(watched: list[Steps], name: str | None) -> list[Steps]:
    """Of the paths into a struct that something reads, those that go into its field `name`."""
    return [steps[1:] for steps in watched if not steps or steps[0] == name] if name else []
