"""`Valid`: the values that a protocol allows in a field, where its construct allows more."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from .constructs import Nested
from .describe import describe
from .shapes import all_parts
from .values import SCALARS, Frozen


class Valid:
    """The values that the protocol allows in a field: `Annotated[int, Int8ub, Valid(range(1, 121))]`.

    `allowed` is a range or another collection of values, a regular expression that the whole value must match, or a
    function that says whether a value is valid.

    The codec ignores it. The spec states it, by its docstring if it is a function. The fuzzer demands only survival of
    a server that is sent another value.
    """

    def __init__(self, allowed: Collection[Any] | str | bytes | Callable[[Any], object]) -> None:
        self.choices: Sequence[Any] = ()
        """The allowed values, if they were listed."""
        self.wording = ""
        """The rule, as the spec states it."""
        self.test: Callable[[Any], object]
        if isinstance(allowed, str | bytes):
            self.test = re.compile(allowed, re.DOTALL).fullmatch
            self.wording = f"matches {allowed if isinstance(allowed, str) else allowed.decode('latin-1')}"
        elif isinstance(allowed, range) and allowed.step == 1:
            self.choices = allowed
            self.test = allowed.__contains__
            self.wording = f"{allowed[0]} to {allowed[-1]}"
        elif isinstance(allowed, Collection | type) and hasattr(allowed, "__iter__"):
            self.choices = sorted(allowed, key=repr)
            self.test = self.choices.__contains__
            self.wording = " or ".join(map(repr, self.choices))
        else:
            self.test = allowed
            self.wording = (allowed.__doc__ or "").strip().rstrip(".")

    def allows(self, value: Any) -> bool:
        """Whether `value` is valid. `None`, for a field that is absent, always is."""
        return value is None or bool(self.test(value))


def has_valid_rules(cls: Any) -> bool:
    """Whether a record's class has a `Valid` anywhere."""
    records = [getattr(node, "record", None) for node in all_parts(describe(Nested(cls)))]
    return any(record.__layout__.valid for record in records if record)


def has_valid_fields(value: Any) -> bool:
    """Whether each `Valid` holds, in a record and in all that it nests."""
    if type(value) is tuple:
        return SCALARS.issuperset(map(type, value)) or all(map(has_valid_fields, value))
    if not isinstance(value, Frozen):
        return True
    rules = layout.valid if (layout := getattr(value, "__layout__", None)) else {}
    return all(rule.allows(value[name]) for name, rule in rules.items()) and all(
        has_valid_fields(value[name]) for name in value.__struct_fields__
    )
