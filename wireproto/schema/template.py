"""Text messages: a template of one or more forms, as a construct."""

import re
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import cached_property
from string import Formatter
from typing import Any

from construct import Construct, Container, stream_read_entire, stream_write

from ..errors import DeclarationError, brief
from .matching import Splitter
from .text import Body, Choice, Number, OrEmpty, Run, Text, TextField, escape

BLANKS = " \t\r\n\ufeff"  # what is stripped from both ends of a typed line
BEFORE_BODY = b"\r\n"


class Form:
    """One way to spell a text message, for the class keyword `text`: `Form("OK {count}", ok=True)`.

    In `text`, `{name}` stands for a field. Keywords fix the fields that this form leaves out; other fields left out
    have their defaults. A `read_only` form is understood, but never sent. A form that names an unknown field, names one
    twice, or leaves one with no value raises `DeclarationError` where the message is declared.
    """

    def __init__(self, text: str, /, *, read_only: bool = False, **fixed: Any) -> None:
        self.text = text
        self.read_only = read_only
        self.fixed = fixed


class FieldError(ValueError):
    """Text in the right shape, with a wrong value in one field."""

    def __init__(self, name: str, reason: object) -> None:
        super().__init__(str(reason))
        self.trail = [name]


class Spelling:
    """A form, bound to its message's fields."""

    def __init__(self, form: Form, fields: Mapping[str, TextField], defaults: Mapping[str, Any]) -> None:
        self.text = form.text
        self.read_only = form.read_only
        self.fixed_by_form = form.fixed
        """The values that the form itself fixes. `fixed` has the defaults too."""
        self.literals, self.names = _split(form.text)
        for name in [*self.names, *form.fixed]:
            if name not in fields or self.names.count(name) + (name in form.fixed) > 1:
                raise DeclarationError(f"{name!r} in the form {form.text!r} must be a field, and stand once")
        self.fields = [fields[name] for name in self.names]
        given = {**defaults, **form.fixed}
        if missing := [name for name in fields if name not in self.names and name not in given]:
            raise DeclarationError(f"{missing[0]!r} has no default and is not in the form {form.text!r}")
        self.fixed = {name: given[name] for name in fields if name not in self.names}
        multiline = any("\n" in field.pattern or getattr(field, "multiline", False) for field in self.fields)
        self.loose = not multiline and "\n" not in form.text and form.text == form.text.strip(BLANKS)
        """Whether this is a line that a person may type, in any case and with extra blanks."""

    def allow_empty(self, optional: Collection[str], others: Collection[str]) -> None:
        """Let the `optional` fields be empty, for None, where that has only one reading.

        It has more if the field touches a blank or another field, or if one of the `others` forms is this one without
        it.
        """
        for index, name in enumerate(self.names if self.loose else ()):
            before, after = self.literals[index : index + 2]
            is_bounded = (before or not index) and (after or index == len(self.names) - 1) and (before or after)
            is_plain = not (before.endswith(" ") or after.startswith(" ") or isinstance(self.fields[index], Body))
            if name in optional and is_bounded and is_plain and self.text.replace(f"{{{name}}}", "") not in others:
                self.fields[index] = OrEmpty(self.fields[index])

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """One group for each field."""
        source = self._literal(self.literals[0]) + "".join(map(self._pattern, range(len(self.fields))))
        return re.compile(source, re.IGNORECASE if self.loose else 0)

    @cached_property
    def matcher(self) -> Any:
        """As `regex`, for `match` and `fullmatch`, in time that is linear whatever a peer sends."""
        texts = {index: text for index, field in enumerate(self.fields) if (text := _free_text(field))}
        if len(texts) < 2 or all(self._stops_at_first(index) for index in list(texts)[:-1]):
            return self.regex
        pieces = [self._literal(self.literals[0])]
        for index in range(len(self.fields)):
            if index in texts:
                pieces.append(self._literal(self.literals[index + 1]))
            else:
                pieces[-1] += self._pattern(index)
        stops = [self._literal(self.literals[i + 1]) if self._stops_at_first(i) else None for i in texts]
        between = [self.literals[index + 1] for index in texts if index < len(self.fields) - 1]
        return Splitter(self.regex, pieces, list(texts.values()), stops, between)

    def _stops_at_first(self, index: int) -> bool:
        """Whether the field ends where the literal after it first appears."""
        return bool(self.fields[index].open_ended and self.literals[index + 1]) and index < len(self.fields) - 1

    def _pattern(self, index: int) -> str:
        """The pattern of a field and the literal after it. Atomic groups keep the match from backtracking."""
        field, after = self.fields[index], self._literal(self.literals[index + 1])
        if self._stops_at_first(index):
            return f"(?>({field.pattern}?){after})"
        if not after and index < len(self.fields) - 1 and isinstance(field, Number | Run):
            width = field.width if isinstance(field, Number) and field.low >= 0 and field.high < 10**field.width else 0
            if width:
                return f"([0-9]{{{width}}})"
            if isinstance(self.fields[index + 1], type(field)):
                return f"(?>({field.pattern}))"
        return f"({field.pattern}){after}"

    @cached_property
    def whole_lines(self) -> re.Pattern[str]:
        """Matches as many complete lines of this form as stand at the start of a text."""
        parts = [self._literal(self.literals[0])]
        for field, following in zip(self.fields, self.literals[1:], strict=True):
            after, newline, rest = self._literal(following).partition("\n")
            is_settled = self.matcher is not self.regex and _free_text(field) and after and not newline
            parts += [f"(?>{field.pattern}?{after})" if is_settled else field.pattern + after, newline, rest]
        *lines, _ = "".join(parts).split("\n")
        return re.compile("".join(f"(?:{line}\n" for line in lines) + ")?" * len(lines))

    @cached_property
    def keyword_pattern(self) -> str | None:
        """Matches up to the first literal or choice that sets this form apart, if it has one."""
        source = self._literal(self.literals[0])
        if self.literals[0].strip():
            return source
        open_part = ""  # the earlier ones are made atomic, so that only the last can backtrack
        for field, following in zip(self.fields, self.literals[1:], strict=True):
            if isinstance(field, Choice):
                return f"{source}{open_part}(?:{field.pattern}){self._literal(following)}"
            source, open_part = f"{source}(?>{open_part})", f".*?{self._literal(following)}"
            if following.strip():
                return source + open_part
        return None

    def _literal(self, literal: str) -> str:
        if self.loose:
            return r"(?<![ \t])[ \t]++".join(map(escape, re.split(" +", literal)))
        return "\n".join(map(escape, literal.split("\n")))

    def match(self, text: str) -> Any:
        return self.matcher.fullmatch(text.strip(BLANKS) if self.loose else text)

    def read(self, text: str, body: bytes) -> dict[str, Any] | None:
        """The values in `text`, or None if it has another shape."""
        if (match := self.match(text)) is None:
            return None
        values = dict(self.fixed)
        for name, field, spelled in zip(self.names, self.fields, match.groups(), strict=True):
            try:
                values[name] = field.check(spelled, body) if isinstance(field, Body) else field.read(spelled)
            except ValueError as error:
                raise FieldError(name, error) from None
        return values

    def fits(self, values: Mapping[str, Any]) -> bool:
        """Whether this form may be used to send `values`."""
        return (
            not self.read_only
            and all(values[name] == fixed for name, fixed in self.fixed.items())
            and all(values[name] is not None for name in self.required)
        )

    def needs(self, values: Mapping[str, Any]) -> str:
        """What would have to change in `values` for them to fit."""
        wanted = [f"{name}={fixed!r}" for name, fixed in self.fixed.items() if values[name] != fixed]
        wanted += [f"a value for {name}" for name in self.required if values[name] is None]
        return f"{' and '.join(wanted)}, to write {brief(repr(self.text), 40)}"

    @property
    def required(self) -> list[str]:
        """The fields that must not be None in this form."""
        return [name for name, field in zip(self.names, self.fields, strict=True) if not isinstance(field, OrEmpty)]

    def write(self, values: Mapping[str, Any]) -> str:
        text = self.literals[0]
        for name, field, following in zip(self.names, self.fields, self.literals[1:], strict=True):
            try:
                spelled = field.write(values[name])
                is_spelled = re.fullmatch(field.pattern, spelled)
                if not (is_spelled and (isinstance(field, Body) or field.read(spelled) == values[name])):
                    raise ValueError(f"expected {field}")
            except (ValueError, TypeError) as error:
                raise FieldError(name, error) from None
            text += spelled + following
        return text


class Template(Construct):  # type: ignore[misc]
    """All the rest of the stream, as UTF-8 text in the first form that fits."""

    def __init__(
        self,
        forms: Sequence[Form],
        fields: Mapping[str, TextField],
        defaults: Mapping[str, Any],
        optional: Collection[str],
        errors: str,
    ) -> None:
        super().__init__()
        self.fields = fields
        self.errors = errors
        self.spellings = [Spelling(form, fields, defaults) for form in forms]
        for spelling in self.spellings:
            spelling.allow_empty(optional, [form.text for form in forms])
        bodies = [name for name, field in fields.items() if isinstance(field, Body)]
        self.counted = bodies[0] if bodies else None
        """The name of the `Body` field, whose bytes follow the line; or None."""
        if bodies[1:] or (bodies and not all(s.loose and self.counted in s.names for s in self.spellings)):
            raise DeclarationError("a message has at most one Body, whose count stands in each of its one-line forms")

    def read(self, text: str, body: bytes = b"") -> dict[str, Any]:
        near_misses = []
        for spelling in self.spellings:
            try:
                if (values := spelling.read(text, body)) is not None:
                    return values
            except FieldError as error:
                near_misses.append(error)
        if near_misses:
            raise near_misses[0]
        raise ValueError("expected " + " or ".join(repr(s.text) for s in self.spellings if not s.read_only))

    def write(self, values: Mapping[str, Any]) -> str:
        if list in map(type, values.values()):  # as `to_plain` gives them
            values = {name: _with_tuples(value) for name, value in values.items()}
        spelling = next((spelling for spelling in self.spellings if spelling.fits(values)), None)
        if spelling is None:
            raise ValueError("expected " + "; or ".join(s.needs(values) for s in self.spellings if not s.read_only))
        text = spelling.write(values)
        read_back = self.read(text, values[self.counted] if self.counted else b"")
        for name in [*spelling.names, *spelling.fixed]:
            if read_back[name] != values[name]:
                raise FieldError(name, "the value would read back differently")
        return text

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        data, body = stream_read_entire(stream, path), b""
        if self.counted:
            data, _, body = data.partition(BEFORE_BODY)
        return Container(self.read(data.decode(errors=self.errors), body))

    def _build(self, values: Any, stream: Any, context: Any, path: str) -> Any:
        data = self.write(values).encode()
        if self.counted and BEFORE_BODY in data:
            raise ValueError("the line holds its own ending")
        if self.counted:
            data += BEFORE_BODY + values[self.counted]
        stream_write(stream, data, len(data), path)
        return values


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if type(value) is list else value


def _free_text(field: TextField) -> Text | None:
    """The field as a `Text`, with a minimum of 0 if it may be empty; or None if it is of another kind."""
    if isinstance(field, OrEmpty) and (text := _free_text(field.field)):
        text = copy(text)
        text.shortest = 0
        return text
    return field if isinstance(field, Text) else None


def _split(text: str) -> tuple[list[str], list[str]]:
    """The literals of a form, and the names of the fields that stand between them."""
    literals, names = [""], []
    try:
        for literal, name, format_spec, conversion in Formatter().parse(text):
            literals[-1] += literal
            if format_spec or conversion:
                raise ValueError("a field is just {name}; its annotation says how it is spelled")
            if name is not None:
                names.append(name)
                literals.append("")
    except ValueError as error:
        raise DeclarationError(f"in the form {text!r}: {error}") from None
    return literals, names
