"""The kinds of field that a text template can hold."""

import enum
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from typing import Any


class TextField:
    """How one value is spelled in a text message. Subclass it for a spelling of your own.

    Set `pattern`, and override `read` and `write` unless the value is the text itself. `str()` of a field describes it
    in the spec and in errors.
    """

    pattern: str
    """A regular expression for the field's text, with no capturing group."""
    open_ended = False
    """Whether `pattern` ends in an unbounded repeat, which the template then stops at the next literal."""
    values: Sequence[Any] | None = None
    """Every valid value, if they can be listed; or None."""
    python_type: type = str
    """The type that `read` gives, which the field's annotation must accept."""

    def read(self, text: str) -> Any:
        """The value of `text`, which has matched `pattern`. Raises `ValueError` if it is still not valid."""
        return text

    def write(self, value: Any) -> str:
        """The text for `value`, or `ValueError` or `TypeError`. Text that does not read back as `value` is refused."""
        return str(value)

    def __str__(self) -> str:
        return f"text matching `{self.pattern}`"


class Number(TextField):
    """A decimal integer from `low` to `high`, both included, written with leading zeros up to `width` characters."""

    python_type = int

    def __init__(self, low: int = 0, high: int = 10**18 - 1, *, width: int = 0) -> None:
        self.low, self.high, self.width = low, high, width
        self.values = range(low, high + 1)
        sign = "-?" if low < 0 else ""
        max_digits = max(20, width, len(str(high)), len(str(low)))
        self.pattern = f"{sign}[0-9]{{1,{max_digits}}}"

    def read(self, text: str) -> int:
        number = int(text)
        if not self.low <= number <= self.high:
            raise ValueError(f"{number} is not from {self.low} to {self.high}")
        return number

    def write(self, value: Any) -> str:
        return str(int(value)).zfill(self.width)

    def __str__(self) -> str:
        padding = f", padded with zeros to {self.width}" if self.width else ""
        return f"decimal number, {self.low} to {self.high}{padding}"


class Real(TextField):
    """A finite decimal number, as a `float`. It may be read with an exponent.

    It is written with at least `places` digits after the point, is never rounded, and has leading zeros up to `width`
    characters in all.
    """

    python_type = float
    pattern = r"[-+]?[0-9.]{1,400}+(?:[eE][-+]?[0-9]{1,3})?"

    def __init__(self, places: int = 1, *, width: int = 0) -> None:
        self.places, self.width = places, width

    def read(self, text: str) -> float:
        if not isfinite(number := float(text)):
            raise ValueError(f"{text} is too large")
        return number

    def write(self, value: Any) -> str:
        whole, _, fraction = format(Decimal(repr(float(value))), "f").partition(".")
        return f"{whole}.{fraction.rstrip('0').ljust(self.places, '0')}".removesuffix(".").zfill(self.width)

    def __str__(self) -> str:
        return "decimal number, with or without a fraction"


class OrEmpty(TextField):
    """Another field, or nothing, which stands for None."""

    def __init__(self, field: TextField) -> None:
        self.field = field
        self.pattern = f"|{field.pattern}"
        self.open_ended = field.open_ended

    def read(self, text: str) -> Any:
        return self.field.read(text) if text else None

    def write(self, value: Any) -> str:
        return "" if value is None else self.field.write(value)

    def __str__(self) -> str:
        return f"{self.field}; or empty"


class Body(TextField):
    """Up to `max_size` bytes that follow the line. Its place in the template holds how many there are.

    A message may have one, which must stand in each of its forms, and those must be of one line.
    """

    python_type = bytes
    pattern = "[0-9]{1,20}"

    def __init__(self, max_size: int = 1 << 20) -> None:
        self.max_size = max_size

    def size(self, text: str) -> int:
        """The count that `text` gives. Raises `ValueError` if it is over `max_size`."""
        if (size := int(text)) > self.max_size:
            raise ValueError(f"a body of {size} bytes is over the limit of {self.max_size}")
        return size

    def check(self, text: str, body: bytes) -> bytes:
        """Gives `body`, or raises `ValueError` if its length is not the count in `text`."""
        if self.size(text) != len(body):
            raise ValueError(f"the line says {text} bytes, and {len(body)} follow")
        return body

    def write(self, value: Any) -> str:
        if not isinstance(value, bytes | bytearray):
            raise TypeError(f"expected bytes, not {type(value).__name__}")
        return str(len(value))

    def __str__(self) -> str:
        return f"a count of at most {self.max_size:,}; that many bytes follow the line, with a line ending of their own"


class Choice(TextField):
    """One of `values`, each spelled as its `str()`, or a member of an enum as its value. It decodes to that item."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(values)
        self.python_type = type(self.values[0])
        self.by_word = {self.write(value): value for value in self.values}
        self._by_folded_word = {word.casefold(): value for word, value in self.by_word.items()}
        longest_first = sorted(self.by_word, key=len, reverse=True)
        self.pattern = f"(?:{'|'.join(map(escape, longest_first))})"

    def read(self, text: str) -> Any:
        try:
            return self.by_word[text] if text in self.by_word else self._by_folded_word[text.casefold()]
        except KeyError:
            raise ValueError(f"{text!r} is not {self}") from None

    def write(self, value: Any) -> str:
        return str(value.value if isinstance(value, enum.Enum) else value)

    def __str__(self) -> str:
        return "one of " + ", ".join(map(repr, self.by_word))


class Letter(Choice):
    """One ASCII letter from `first` to `last`, read in either case.

    Any other letter still matches the form, so the error names this field instead of the message's shape.
    """

    def __init__(self, first: str = "A", last: str = "Z") -> None:
        super().__init__(map(chr, range(ord(first), ord(last) + 1)))
        self.pattern = "[A-Za-z]"
        self._range = f"a letter from {first} to {last}"

    def __str__(self) -> str:
        return self._range


class Text(TextField):
    """Free text of `shortest` to `longest` characters, with no newline unless it is `multiline`.

    With no `longest`, it ends where the template's next literal first appears; with one, where that last does.
    """

    def __init__(self, shortest: int = 1, longest: int | None = None, *, multiline: bool = False) -> None:
        self.shortest, self.longest, self.multiline = shortest, longest, multiline
        self.open_ended = longest is None
        self.pattern = (r"(?s:.)" if multiline else r"[^\n]") + f"{{{shortest},{longest or ''}}}"

    def __str__(self) -> str:
        size = f"{self.shortest} to {self.longest}" if self.longest else f"{self.shortest} or more"
        return f"text of {size} characters" + ("" if self.multiline else ", on one line")


class Word(Text):
    """Text of `shortest` to `longest` characters, with no whitespace in it."""

    def __init__(self, shortest: int = 1, longest: int | None = None) -> None:
        super().__init__(shortest, longest)
        self.pattern = self.pattern.replace(r"[^\n]", r"\S")

    def __str__(self) -> str:
        return super().__str__().replace("on one line", "none of them blank")


class Run(TextField):
    """`character` repeated once or more, as in a rule of `=`. The value is how many there are."""

    python_type = int
    open_ended = True

    def __init__(self, character: str) -> None:
        self.character = character
        self.pattern = escape(character) + "+"

    def read(self, text: str) -> int:
        return len(text)

    def write(self, value: Any) -> str:
        return self.character * int(value)

    def __str__(self) -> str:
        return f"a run of {self.character!r}, of any length"


class Characters(TextField):
    """A tuple of single characters, each followed by `end`."""

    python_type = tuple
    open_ended = True

    def __init__(self, end: str = " ") -> None:
        self.end = end
        self.pattern = rf"(?:[^\n]{escape(end)})*"

    def read(self, text: str) -> tuple[str, ...]:
        return tuple(text[:: 1 + len(self.end)])

    def write(self, value: Any) -> str:
        return self.end.join([*value, ""])

    def __str__(self) -> str:
        return f"characters, each followed by {self.end!r}"


class Grid(TextField):
    """`rows` lines of `columns` cells, as a tuple of tuples of `cells`, an enum whose values are single characters.

    Each line is `label` formatted with the row's number from 1, then its cells joined by `separator`, then a newline.
    """

    python_type = tuple

    def __init__(
        self, cells: type[enum.Enum], rows: int, columns: int, *, label: str = "", separator: str = " "
    ) -> None:
        self.cells, self.rows, self.columns, self.separator = cells, rows, columns, separator
        self.labels = [label.format(number + 1) for number in range(rows)]
        cell = f"[{''.join(escape(member.value) for member in cells)}]"
        row = escape(separator).join([cell] * columns)  # written out, it matches several times faster
        self.pattern = "".join(f"{escape(label)}{row}\n" for label in self.labels)
        # From one board to the next, most rows stay the same.
        self._read_row = lru_cache(4096)(self._parse_row)
        self._write_row = lru_cache(4096)(self._format_row)

    def read(self, text: str) -> tuple[tuple[enum.Enum, ...], ...]:
        return tuple(map(self._read_row, text[:-1].split("\n")))

    def write(self, value: Any) -> str:
        return "".join([label + self._write_row(row) for label, row in zip(self.labels, value, strict=True)])

    def _parse_row(self, line: str) -> tuple[enum.Enum, ...]:
        step = 1 + len(self.separator)
        return tuple(map(self.cells, line[-1 - step * (self.columns - 1) :: step]))

    def _format_row(self, row: tuple[Any, ...]) -> str:
        return self.separator.join([self.cells(cell).value for cell in row]) + "\n"

    def __str__(self) -> str:
        cells = ", ".join(f"{member.value!r} {member.name.lower()}" for member in self.cells)
        return (
            f"{self.rows} lines, each a label ({self.labels[0]!r} to {self.labels[-1]!r}), {self.columns} "
            f"cells joined by {self.separator!r}, and a newline; a cell is {cells}"
        )


def escape(literal: str) -> str:
    """A pattern for `literal` with no real newline in it: those mark where a template's lines end."""
    return re.escape(literal).replace("\\\n", r"\n")
