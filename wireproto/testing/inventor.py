"""Invent values for a schema. One walker serves both Hypothesis and the fuzzer, through `RandomSource`."""

import io
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from random import Random
from typing import Any, TypeAlias, TypeVar

from construct import Container, ListContainer
from construct.expr import Path

from ..codec.guards import guarded
from ..codec.interpreter import parsing_context
from ..errors import WireError
from ..schema import nodes as n
from ..schema import text as t
from ..schema.constructs import Nested
from ..schema.describe import describe, is_optional
from ..schema.expressions import steps_of
from ..schema.reads import own_reads
from ..schema.values import freeze

T = TypeVar("T")
Supplied: TypeAlias = Mapping[str, Sequence[Any]]
"""Values to choose from, by the end of a field's path: `"name"`, `"Login.name"` or `"items.name"`."""

ATTEMPTS = 60
MAX_NESTING = 2  # tagged fields inside each other
LETTERS = "abcdefghijklmnopqrstuvwxyz"
# Separate alphabets, so that a server that refuses control characters still meets the punctuation.
ALPHABETS = (LETTERS, LETTERS, LETTERS + "ABCXYZ0123456789 _-.çãé日\U0001f600", "s%%{}$'\"\\/;<& ", "ab \t\x1b\r\n\0")


class CannotInvent(WireError):
    """No valid value was found for a field, which the text names. List some with `supply={"field": [...]}`."""


class RandomSource:
    """The source of every choice. Low numbers mean simple values, which is what lets them shrink."""

    prefers_large = False
    """Whether lengths should run to the most that their fields allow."""

    def __init__(self, random: Random) -> None:
        self._random = random

    def below(self, stop: int) -> int:
        return int(self._random.random() * stop) if stop < 1 << 32 else self._random.randrange(stop)

    def bytes(self, count: int) -> bytes:
        return self._random.randbytes(count)

    def shake(self) -> None:
        """Called when a value was refused, before the next try."""
        self.prefers_large = self.prefers_large and self.below(8) > 0

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def integer(self, low: int, high: int) -> int:
        """Often a small number or one at an edge of the range."""
        style, origin = self.below(4), min(max(low, 0), high)
        if style == 0:
            return min(origin + self.below(10), high)
        if style == 1:
            edges = (low, high, low + 1, high - 1, -1, 127, 128, 255, 256, 32767, 32768, 65535, 65536)
            return self.pick([edge for edge in edges if low <= edge <= high])
        return low + self.below(high - low + 1)

    def length(self, low: int, high: int, usual: int = 8) -> int:
        if self.prefers_large and self.below(2):
            return self.pick([size for size in (high, high - 1, high // 2, 1500, 5000) if low <= size <= high])
        if self.below(16) == 15:
            return self.integer(low, min(high, max(low, 300)))
        return low + self.below(min(high - low, usual) + 1)

    def text(self, length: int, without: str = "") -> str:
        alphabet = [c for c in self.pick(ALPHABETS) if c not in without]
        return "".join([alphabet[byte % len(alphabet)] for byte in self.bytes(length)])


class _Retry(Exception):
    """The choices so far lead to no valid value."""


class Inventor:
    """Walks a schema, keeping a context as construct would, so that later fields agree with earlier ones."""

    def __init__(self, dice: RandomSource, supplied: Supplied | None = None) -> None:
        self.dice = dice
        self.supplied = supplied or {}
        self.path = ""
        self._nesting = 0
        self._lengths: Collection[str] = ()
        self._keys: Mapping[str, Sequence[Any]] = {}

    def invent(self, node: n.Node, accept: Callable[[Any], T], parameters: Callable[[], Any], name: str) -> T:
        """Invent a value for `node`, and return `accept(value)`. If that raises `WireError`, try another."""
        self._lengths, self._keys = _dependencies(node)
        for _ in range(ATTEMPTS):
            self.path = name
            context = parsing_context(parameters())
            try:
                return accept(freeze(self.value(node, context)))
            except _Retry:
                stuck_at = self.path
            except WireError as error:
                stuck_at = ".".join(filter(None, [name, getattr(error, "path", "")]))
            self.dice.shake()
        field = stuck_at or "the schema"
        raise CannotInvent(f"cannot invent a value for {field}: list some, as supply={{{field!r}: [...]}}")

    def value(self, node: n.Node, context: Any, room: int | None = None, small: bool = False) -> Any:
        """`room` is the most bytes that it may take; `small` says that it is used as a length."""
        dice = self.dice
        match node:
            case n.Integer() | n.Bits() | n.Varint() | n.Decimal():
                low, high = n.integer_range(node)
                return dice.length(0, min(high, 300)) if small else dice.integer(low, high)
            case n.Float():
                code = {2: "e", 4: "f", 8: "d"}[node.size]
                number = struct.unpack(code, dice.bytes(node.size))[0] if dice.below(2) else dice.below(9) / 2
                return number if number == number else 0.0  # NaN equals nothing, so it would fail any test
            case n.Boolean():
                return bool(dice.below(2))
            case n.Blob():
                return dice.bytes(self._length(node.length, context, room))
            case n.String():
                return self._string(node, context, room)
            case n.Text():
                return self._text(node)
            case n.Prefixed():
                most = n.integer_range(node.prefix)[1] - node.counts_itself * n.min_size(node.prefix)
                return self.value(node.inner, context, min(most, room or most))
            case n.Sized() | n.Padded():
                return self.value(node.inner, context, self._length(node.length, context, None), small)
            case n.Const():
                return node.value
            case n.Computed():
                return self._evaluate(node.value, context)
            case n.Check() if not self._evaluate(node.condition, context):
                raise _Retry
            case n.Check() | n.Nothing() | n.Position() | n.Checksum():
                return None
            case n.Labelled():
                return dice.pick(list(node.by_code.values()))
            case n.FlagSet():
                return Container({name: bool(dice.below(2)) for name in node.masks})
            case n.Validated(allowed=allowed) if allowed:
                return dice.pick(allowed if isinstance(allowed, Sequence) else sorted(allowed, key=repr))
            case n.Validated() | n.Adapted():
                return self._adapted(node, context, room, small)
            case n.Raw():
                return Container(value=self.value(node.inner, context, room))
            case n.Repeat() | n.Until():
                return self._items(node, context, room)
            case n.Group():
                return self._group(node, context)
            case n.Branch():
                key = self._evaluate(node.key, context)
                if (case := node.cases.get(bool(key) if node.by_truth else key, node.default)) is None:
                    raise _Retry
                return self.value(case, context, room, small)
            case n.Select():
                return self.value(dice.pick(node.options[::-1]), context, room, small)
            case n.Variant():
                return self._variant(node, context)
            case n.Opaque(inner=None) if is_optional(node.construct):
                return None
            case n.Wrapper(inner=inner) | n.Opaque(inner=n.Node() as inner):
                return self.value(inner, context, room, small)
        return self._parsed_noise(node, context)

    def _evaluate(self, expression: n.Expression, context: Any) -> Any:
        try:
            return expression(context) if callable(expression) else expression
        except Exception:
            raise _Retry from None

    def _length(self, expression: n.Expression | None, context: Any, room: int | None) -> int:
        if expression is None:
            return self.dice.length(0, min(1 << 16, 1 << 16 if room is None else room))
        length = self._evaluate(expression, context)
        if not isinstance(length, int) or length < 0 or (callable(expression) and length > 1 << 16):
            raise _Retry
        return length

    def _string(self, node: n.String, context: Any, room: int | None) -> str:
        size = len(self.value(node.inner, context, room))
        has_delimiter = any(isinstance(part, n.Terminated | n.Stripped) for part in n.walk(node))
        text = self.dice.text(size, "\0" if has_delimiter else "")
        if isinstance(node.inner, n.Blob) and node.inner.length is not None:
            text += "a" * size
        return text.encode(node.encoding, "ignore")[:size].decode(node.encoding, "ignore")

    def _adapted(self, node: n.Validated | n.Adapted, context: Any, room: int | None, small: bool) -> Any:
        for _ in range(ATTEMPTS):
            inner = self.value(node.inner, context, room, small)
            with suppress(Exception):  # the user's code may refuse a value in any way
                if isinstance(node, n.Adapted):
                    return _call(node.decode, inner, context)
                if _call(node.test, inner, context):
                    return inner
            self.dice.shake()
        raise _Retry

    def _items(self, node: n.Repeat | n.Until, context: Any, room: int | None) -> Any:
        if isinstance(node, n.Until):
            count = 300
        elif node.count is not None:
            count = self._length(node.count, context, None)
        else:
            most = n.integer_range(node.prefix)[1] if node.prefix else 300
            is_simple = n.fixed_size(node.inner) is not None
            fitting = most if room is None else room // max(1, n.min_size(node.inner))
            count = self.dice.length(0, min(most, fitting, 300 if is_simple else 6), usual=4)
        items = ListContainer()
        scope = _enter(context) if isinstance(node, n.Repeat) and node.prefix else context
        for index in range(count):
            scope._index = index
            items.append(self.value(node.inner, scope))
            if isinstance(node, n.Until) and self._evaluate(lambda c: node.predicate(items[-1], items, c), scope):
                break
        return items

    def _group(self, node: n.Group, context: Any) -> Any:
        scope, values, outer_path = _enter(context), ListContainer(), self.path
        for field in node.fields:
            self.path = ".".join(filter(None, [outer_path, field.name]))
            is_given = not field.name or (node.record and field.name in node.record.__layout__.header)  # type: ignore[attr-defined]
            if choices := None if is_given else self.supplied_here() or self._keys.get(field.name or ""):
                value = self._keyed(field.node, scope, choices)
            else:
                make = partial(self.value, field.node, scope, small=field.name in self._lengths)
                value = make() if isinstance(field.node, n.Computed) else self.valid(node.record, field.name, make)
            values.append(value)
            if field.name:
                scope[field.name] = value
        self.path = outer_path
        if isinstance(node, n.Series):
            return values
        if isinstance(node, n.Focused):
            return scope[node.focus]
        if node.record:
            return node.record(**{name: freeze(scope.get(name)) for name in node.record.__struct_fields__})
        return Container({name: scope[name] for name in node.named}, _io=None)

    def _variant(self, node: n.Variant, context: Any) -> Any:
        members = [_member(cls) for cls in node.construct.members]
        leaves = [member for member in members if not any(isinstance(part, n.Variant) for part in n.walk(member))]
        if self._nesting >= MAX_NESTING and not leaves:
            raise _Retry
        member = self.dice.pick(members if self._nesting < MAX_NESTING else leaves)
        outer = self._lengths, self._keys
        self._lengths, self._keys = _dependencies(member)
        self._nesting += 1
        try:
            return self.value(member, context._params)
        finally:
            self._nesting -= 1
            self._lengths, self._keys = outer

    def _keyed(self, node: n.Node, context: Any, choices: Sequence[Any]) -> Any:
        choice = self.dice.pick(choices)
        if isinstance(node, n.Labelled):  # an Enum's label, as it is decoded
            return next((label for label in node.by_code.values() if label == choice), choice)
        return choice

    def valid(self, record: Any, name: str | None, make: Callable[[], Any]) -> Any:
        """What `make` gives, or a value that the field's `Valid` allows."""
        rule = record.__layout__.valid.get(name) if record else None
        if rule is None or name in record.__layout__.derived:
            return make()
        if isinstance(choices := rule.choices, range) and choices.step == 1:
            return self.dice.integer(choices[0], choices[-1])
        if choices:
            return self.dice.pick(choices)
        for _ in range(ATTEMPTS):
            if rule.allows(freeze(value := make())):
                break
        return value  # even if it is not valid, since it may yet be varied into one

    def supplied_here(self) -> Sequence[Any] | None:
        """The values that were supplied for the field at `path`, if any."""
        return next((v for key, v in self.supplied.items() if f".{self.path}".endswith(f".{key}")), None)

    def _parsed_noise(self, node: n.Node, context: Any) -> Any:
        """For a construct that no node describes: parse random bytes until it accepts some."""
        for _ in range(ATTEMPTS):
            shift = self.dice.pick([7, 4, 0])  # 7 gives the ones and zeros that bit fields read
            noise = bytes(byte >> shift for byte in self.dice.bytes(16)) + bytes(240)
            with suppress(Exception):
                return guarded(node.construct)._parsereport(io.BytesIO(noise), context, "")
            self.dice.shake()
        raise _Retry

    def _text(self, node: n.Text) -> Any:
        spelling = self.dice.pick([s for s in node.template.spellings if not s.read_only])
        values, outer_path = dict(spelling.fixed), self.path
        for name, field in zip(spelling.names, spelling.fields, strict=True):
            self.path = ".".join(filter(None, [outer_path, name]))
            choices, make = self.supplied_here(), partial(self._text_field, field, spelling.loose)
            values[name] = self.dice.pick(choices) if choices else self.valid(node.record, name, make)
        self.path = outer_path
        return node.record(**values)

    def _text_field(self, field: t.TextField, typed: bool) -> Any:
        dice = self.dice
        match field:
            case t.Number():
                return dice.integer(field.low, field.high)
            case t.Real():
                return dice.integer(-(10**7), 10**7) / 10 ** dice.below(5)
            case t.OrEmpty():
                return self._text_field(field.field, typed) if dice.below(4) else None
            case t.Body():
                return dice.bytes(dice.length(0, min(field.max_size, 1 << 16)))
            case t.Text():
                without = " \t\r\n" if isinstance(field, t.Word) else "" if field.multiline else "\n"
                text = dice.text(dice.length(field.shortest, field.longest or 1000), without)
                return text.strip() or "a" if typed else text
            case t.Run():
                return dice.length(1, 80)
            case t.Characters():
                return tuple(dice.text(dice.length(0, 30), "\n"))
            case t.Grid():
                cells = list(field.cells)
                return tuple(tuple(cells[b % len(cells)] for b in dice.bytes(field.columns)) for _ in field.labels)
        if field.values:
            return dice.pick(field.values)
        raise _Retry


@lru_cache(1024)
def _member(cls: Any) -> n.Node:
    return describe(Nested(cls))


@lru_cache(1024)
def _dependencies(schema: n.Node) -> tuple[set[str], dict[str, list[Any]]]:
    """The names of the fields that serve as lengths, and the cases of those that serve as keys."""
    lengths: set[str] = set()
    keys: dict[str, list[Any]] = {}
    for node in n.walk(schema):
        if isinstance(node, n.Blob | n.Sized | n.Padded | n.Repeat | n.Aligned):
            lengths |= {steps[-1] for steps in own_reads(node, building=False) if steps}
        elif isinstance(node, n.Branch) and not node.by_truth and not node.default and isinstance(node.key, Path):
            keys.setdefault(steps_of(node.key)[-1], []).extend(node.cases)
    return lengths, keys


def _call(hook: n.Hook, value: Any, context: Any) -> Any:
    return hook.function(value, context, "") if hook.takes_path else hook.function(value, context)


def _enter(parent: Any) -> Any:
    """The context that construct would make for a nested struct."""
    scope = Container(_=parent, _params=parent._params, _parsing=True, _building=False, _sizing=False)
    scope._index = parent.get("_index")
    scope._root = parent.get("_root", scope)
    return scope
