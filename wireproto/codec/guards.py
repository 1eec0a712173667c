"""A copy of a schema for the interpreter, which refuses what construct lets slip and says where it failed."""

import copy
import io
from collections.abc import Iterator
from functools import lru_cache, partial
from math import inf
from operator import is_
from typing import Any

import construct as c

from ..schema import nodes as n
from ..schema.constructs import MAX_VARINT_BYTES, Absent, BoundedVarInt, Line, Tagged, Window
from ..schema.describe import EQUIVALENTS, describe, is_prefixed_array, map_parts, uses_context
from ..schema.expressions import function_of, operands_of, rebuilt
from ..schema.shapes import holds_nothing, may_seek
from ..schema.values import Frozen, fields_of
from .budget import BOUNDED, MAX_NESTING, SEARCH_DISCOUNT, Budget, GuardError, budget_for, expand
from .runtime import find_end, length_of, strip_units

MAX_EMPTY_ITEMS = 256  # how many more items an array may have than it has bytes


def guarded(construct: Any, locates: bool = True) -> Any:
    """A copy of `construct` with the guards in place. Parts that need none are shared with the original.

    With `locates`, an error carries the path and the offset of its field, which costs time for each field.
    """
    kind = type(construct)
    if kind in EQUIVALENTS:
        return guarded(EQUIVALENTS[kind](construct), locates)
    if construct is c.VarInt or construct is c.ZigZag:
        return _Varint(construct)
    if kind is c.LazyBound or kind is Tagged:
        return _Recursion(construct, locates)
    parts = map_parts(construct, partial(guarded, locates=locates))
    parts |= {name: safe for name, value in vars(construct).items() if (safe := _bounded(value)) is not value}
    if not parts:
        return construct
    clone = copy.copy(construct)
    vars(clone).update(parts)
    if is_prefixed_array(construct) and locates:
        for part in clone.subcons:
            part.step = None  # "count" and "items" are construct's names, so they stay out of paths
        clone.subcons[0].subcon.subcon = _Prefix(clone.subcons[0].subcon.subcon)
    elif kind is c.Renamed and construct.parsed is None and not locates:
        is_ours = type(clone.subcon).__module__ in (c.core.__name__, __name__)  # a user's own may keep state
        clone = copy.copy(clone.subcon) if is_ours else clone
        clone.name = construct.name
    elif kind is c.Renamed and construct.name != construct.subcon.name:
        return _Located(clone.subcon, construct.name) if construct.parsed is None else clone
    elif isinstance(construct, c.Array | c.GreedyRange | c.RepeatUntil):
        item = describe(construct.subcon)
        may_scatter = may_seek(item) and (kind is not c.GreedyRange or uses_context(construct.subcon))
        limits_empty = type(getattr(construct, "count", None)) is not int and not (may_scatter or n.min_size(item))
        clone.subcon = _Item(clone.subcon, limits_empty) if locates or limits_empty else clone.subcon
        clone.__class__ = _STRICTER.get(kind, kind)
        clone = clone if locates or limits_empty else _ChargedArray(clone)
    elif kind is c.Prefixed:
        clone.subcon = consuming_all(construct.subcon, clone.subcon)
        clone.lengthfield = _Prefix(clone.lengthfield) if locates else clone.lengthfield
    elif kind is Line:
        clone.subcon = consuming_all(construct.subcon, clone.subcon)
    elif kind is c.Switch:
        clone.cases = {
            key: Absent() if _holds_nothing(construct.cases[key]) else case for key, case in clone.cases.items()
        }
        if construct.default is c.Pass:
            clone.default = _NoCase(construct.keyfunc)
        elif _holds_nothing(construct.default):
            clone.default = Absent()
    elif kind is c.Restreamed:
        return _Metered(clone)
    elif kind is c.IfThenElse:
        for name in ("thensubcon", "elsesubcon"):
            if _holds_nothing(getattr(construct, name)):
                setattr(clone, name, Absent())
    elif kind is c.Select:
        clone.subcons = [
            _Reread(option) if n.fixed_size(describe(old)) is None else option
            for option, old in zip(clone.subcons, construct.subcons, strict=True)
        ]
        if [type(describe(option)) for option in construct.subcons[1:]] == [n.Nothing]:
            clone.__class__ = _Optional
        clone.is_flag = any(isinstance(describe(option), n.Boolean) for option in construct.subcons[:1])
    elif kind in (c.Pointer, c.Peek):
        clone.subcon = _Reread(clone.subcon, always=True)
    elif kind is c.Rebuild and (sized := list(_lengths_in(construct.func))):
        return _Rebuild(clone, sized)
    elif kind._parse is c.Tunnel._parse:
        return _Tunnel(clone)
    elif kind in _STRICTER:
        clone.__class__ = _STRICTER[kind]
    return clone


guarded_without_paths = partial(guarded, locates=False)


def _holds_nothing(construct: Any) -> bool:
    return holds_nothing(describe(construct))


def _bounded(expression: Any) -> Any:
    """`expression`, with a limit on each exponent or shift that is not a constant. The same object if it has none."""
    if not (operands := operands_of(expression)):
        return expression
    function = function_of(expression)
    safe_function = BOUNDED.get(function, function) if callable(operands[-1]) else function
    safe_operands = [_bounded(operand) for operand in operands]
    if safe_function is function and all(map(is_, safe_operands, operands)):
        return expression
    return rebuilt(expression, safe_function, safe_operands)


def _lengths_in(expression: Any) -> Iterator[Any]:
    """The operand of each `len_` in `expression`."""
    for operand in operands_of(expression):
        if function_of(expression) is len:
            yield operand
        else:
            yield from _lengths_in(operand)


def consuming_all(original: Any, clone: Any) -> Any:
    """`clone`, made to refuse bytes left unread. A schema that seeks is exempt, since it may have read them."""
    return clone if may_seek(describe(original)) else _ConsumeAll(clone)


def _add_location(error: Exception, step: str | int | None, stream: Any, start: int | None, value: Any = None) -> None:
    """Put `step` at the front of the error's path. The innermost field also sets its value and its offset."""
    if step is None:
        return
    notes = vars(error)
    notes.setdefault("trail", []).insert(0, step)
    notes.setdefault("failed_value", value)
    if isinstance(stream, Window):  # other streams count bits, or bytes that were never on the wire
        notes.setdefault("byte", start)


class _Guard(c.Subconstruct):  # type: ignore[misc]
    def _actualsize(self, stream: Any, context: Any, path: str) -> Any:
        return self.subcon._actualsize(stream, context, path)


class _Located(_Guard):
    """Stands in for `Renamed`, and notes its name on any error that passes."""

    def __init__(self, subcon: Any, name: str | None) -> None:
        super().__init__(subcon)
        self.name = self.step = name

    def _step(self, stream: Any, context: Any) -> str | int | None:
        return self.step

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        step, start = self._step(stream, context), stream.tell()
        try:
            return self.subcon._parsereport(stream, context, path)
        except Exception as error:
            _add_location(error, step, stream, start)
            vars(error)["fields"] = context  # each enclosing struct overwrites it, so the outermost wins
            raise

    _parsereport = _parse  # one frame less on Python's stack, for each level of a deep value

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        step = self._step(None, context)
        try:
            return self.subcon._build(value, stream, context, path)
        except Exception as error:
            _add_location(error, step, None, None, value)
            raise


class _Item(_Located):
    """An item of an array. With `limits_empty`, it refuses many more items than the bytes that they have taken."""

    def __init__(self, subcon: Any, limits_empty: bool) -> None:
        super().__init__(subcon, None)
        self.start_key = f"_start_{id(self)}" if limits_empty else None

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        if type(path) is Budget:
            path.spend_interpreted()
        return super()._parse(stream, context, path)

    _parsereport = _parse

    def _step(self, stream: Any, context: Any) -> int:
        index = int(context._index)
        if stream is not None and self.start_key:
            if index == 0:
                context[self.start_key] = stream.tell()
            elif index > abs(stream.tell() - context[self.start_key]) + MAX_EMPTY_ITEMS:
                raise GuardError("more items than the input has bytes for")
        return index


class _ChargedArray(_Guard):
    """An array that charges the budget for each item. With no budget, as in most schemas, items cost no more."""

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self.charged = copy.copy(array)
        self.charged.subcon = _ChargedItem(array.subcon)

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        return (self.charged if type(path) is Budget else self.subcon)._parsereport(stream, context, path)

    _parsereport = _parse


class _ChargedItem(_Guard):
    def _parsereport(self, stream: Any, context: Any, path: Budget) -> Any:
        path.spend_interpreted()
        return self.subcon._parsereport(stream, context, path)


class _Reread(_Guard):
    """Charges for the bytes that it read if it fails, or `always`, since something else may then read them again."""

    def __init__(self, subcon: Any, always: bool = False) -> None:
        super().__init__(subcon)
        self.always = always
        self.name = subcon.name

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        if type(path) is not Budget:
            return self.subcon._parsereport(stream, context, path)
        start = stream.tell()
        is_due = True
        try:
            value = self.subcon._parsereport(stream, context, path)
            is_due = self.always
            return value
        finally:
            if is_due and path.interpreter_steps >= 0 and path.bytes_left >= 0:
                path.spend_interpreted(abs(stream.tell() - start) // (1 if self.always else SEARCH_DISCOUNT))

    _parsereport = _parse


class _Metered(_Guard):
    """Charges for each read of a `Restreamed`, which works a byte at a time."""

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        if type(path) is not Budget:
            return self.subcon._parsereport(stream, context, path)
        try:
            return self.subcon._parsereport(_Meter(stream, path), context, path)
        except c.StreamError:
            path.spend_interpreted()  # construct hides a GuardError in a StreamError, so raise it again
            raise


class _Meter:
    def __init__(self, stream: Any, budget: Budget) -> None:
        self._stream, self._budget = stream, budget

    def read(self, size: int) -> Any:
        self._budget.spend_interpreted()
        return self._stream.read(size)


class _Rebuild(_Guard):
    """Refuses `len_` of a struct, which would count its fields and not its bytes."""

    def __init__(self, subcon: Any, sized: list[Any]) -> None:
        super().__init__(subcon)
        self.sized = sized

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        for expression in self.sized:
            length_of(c.evaluate(expression, context))
        return self.subcon._build(value, stream, context, path)


class _Tunnel(_Guard):
    """Expands its bytes within the budget."""

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        tunnel, data = self.subcon, c.stream_read_entire(stream, path)
        budget = path if type(path) is Budget else budget_for(len(data))
        stream = io.BytesIO(expand(tunnel, data, context, budget))
        inner = c.Container(context)
        inner._params = inner
        value = tunnel.subcon._parsereport(stream, inner, budget)
        if tunnel.parsed is not None:
            tunnel.parsed(value, context)
        return value


class _Prefix(_Guard):
    """Says plainly that a length is too large for its prefix."""

    def _build(self, length: Any, stream: Any, context: Any, path: str) -> Any:
        try:
            return self.subcon._build(length, stream, context, path)
        except (c.FormatFieldError, c.IntegerError):
            raise c.RangeError(f"a length of {length} does not fit its prefix") from None


class _ConsumeAll(_Guard):
    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        value = self.subcon._parsereport(stream, context, path)
        position = stream.tell()
        if left := len(stream.read()):
            error = GuardError(f"{left} byte{'' if left == 1 else 's'} left unread")
            error.byte = position
            error.fields = fields_of(value) if isinstance(value, Frozen) else {}
            raise error
        return value


class _Varint(_Guard):
    limit = BoundedVarInt(MAX_VARINT_BYTES)

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        try:
            number = self.limit._parse(stream, context, path)
        except c.IntegerError as error:
            raise GuardError(str(error)) from None
        return number >> 1 ^ -(number & 1) if self.subcon is c.ZigZag else number

    def _build(self, number: Any, stream: Any, context: Any, path: str) -> Any:
        if len(self.subcon.build(number)) > MAX_VARINT_BYTES:
            raise GuardError(f"a varint of more than {MAX_VARINT_BYTES} bytes")
        return self.subcon._build(number, stream, context, path)


class _NoCase(_Guard):
    """The default of a `Switch` that was given none."""

    def __init__(self, key: Any) -> None:
        super().__init__(c.Pass)
        self.key = key

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        key = c.evaluate(self.key, context)
        raise GuardError(f"the Switch has no case for {key!r} (to allow that, give it default=Computed(None))")

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        return self._parse(stream, context, path)


class _Recursion(_Guard):
    """A `LazyBound` or a `Tagged`, with a limit on its depth."""

    def __init__(self, subcon: Any, locates: bool) -> None:
        super().__init__(subcon)
        self.locates = locates

    def target(self) -> Any:
        return _guarded_once(self.subcon.subconfunc(), self.locates)

    def _context(self, context: Any) -> Any:
        """A tagged message is whole in itself, and sees none of the fields around it."""
        return context._params if isinstance(self.subcon, Tagged) else context

    def _descend(self, method: Any, path: str, *arguments: Any) -> Any:
        budget = path if type(path) is Budget else budget_for(inf)
        if budget.depth >= MAX_NESTING:
            raise GuardError(f"nested more than {MAX_NESTING} deep")
        budget.spend_interpreted()
        budget.depth += 1
        try:
            return method(*arguments, budget)
        finally:
            budget.depth -= 1

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        return self._descend(self.target()._parsereport, path, stream, self._context(context))

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        return self._descend(self.target()._build, path, value, stream, self._context(context))


_guarded_once = lru_cache(256)(guarded)


class _Optional(c.Select):  # type: ignore[misc]
    is_flag = False
    """Whether it is `Optional(Flag)`, for which construct would write None as False."""

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        if value is None:
            return None if self.is_flag else super()._build(value, stream, context, path)
        stream.write(self.subcons[0].build(value, **context))  # construct would drop a value that fails here
        return value


class _Terminated(c.NullTerminated):  # type: ignore[misc]
    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        if not (isinstance(stream, io.BytesIO) and self.term):
            return super()._parse(stream, context, path)
        start, data = stream.tell(), stream.getvalue()  # construct's own search takes quadratic time
        first = io.BytesIO.tell(stream)
        if (stop := find_end(data, self.term, first, None)) < 0:
            stream.read(max(0, len(data) - first) + 1)  # so that a stream still arriving can say so
            if self.require:
                raise c.StreamError(f"no {self.term!r} ends the field")
            stop = len(data) - max(0, len(data) - first) % len(self.term)
        else:
            stream.read(stop - first + (len(self.term) if self.consume else 0))
            stop += len(self.term) if self.include else 0
        return self.subcon._parsereport(Window(data[first:stop], stream, start), context, path)

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        if not (isinstance(stream, io.BytesIO) and self.term and not self.include):
            return super()._build(value, stream, context, path)
        first = io.BytesIO.tell(stream)
        result = super()._build(value, stream, context, path)
        data = bytes(stream.getbuffer()[first : io.BytesIO.tell(stream)])
        if find_end(data, self.term, 0, None) != len(data) - len(self.term):
            raise GuardError(f"the value holds its own terminator, {self.term!r}")
        return result


class _Until(c.RepeatUntil):  # type: ignore[misc]
    def _build(self, items: Any, stream: Any, context: Any, path: str) -> Any:
        result = super()._build(items, stream, context, path)
        if isinstance(items, tuple | list) and not self.discard and len(result) < len(items):
            raise GuardError(f"item {len(result) - 1} ends the list, so those after it would be lost")
        return result


class _Sequence(c.Sequence):  # type: ignore[misc]
    def _build(self, items: Any, stream: Any, context: Any, path: str) -> Any:
        if isinstance(items, tuple | list) and len(items) > len(self.subcons):
            raise GuardError(f"{len(items)} items for {len(self.subcons)} fields")
        return super()._build(items, stream, context, path)


class _Stripped(c.NullStripped):  # type: ignore[misc]
    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        if len(self.pad) < 2:
            return super()._parse(stream, context, path)
        start, data = stream.tell(), strip_units(c.stream_read_entire(stream, path), self.pad)
        return self.subcon._parsereport(Window(data, stream, start), context, path)

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        if (
            self.subcon is c.GreedyBytes
            and isinstance(value, bytes | bytearray)
            and strip_units(bytes(value), self.pad) != value
        ):
            raise GuardError(f"the value ends in its own padding, {self.pad!r}")
        return super()._build(value, stream, context, path)


_STRICTER = {c.Sequence: _Sequence, c.RepeatUntil: _Until, c.NullTerminated: _Terminated, c.NullStripped: _Stripped}
