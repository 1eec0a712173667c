"""Messages of one type as CSV, with a column for each nested field."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import msgspec

from ..errors import printable
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Message
from ..schema.shapes import below
from .json_values import to_json
from .transcript import Observed, message_in

Path: TypeAlias = tuple[str | int, ...]
MAX_SPREAD = 64  # items of a fixed array that each get a column
LABELS = {"time": "time", "connection": "connection", "from": "sender", "exchange": "exchange", "elapsed": "elapsed"}
_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


class Rows:
    def __init__(self, cls: type[Message], has_labels: bool) -> None:
        self._paths = list(dict.fromkeys(_columns(describe(Nested(cls)), ())))
        self._known = {*self._paths}
        self._inner = {path[:size] for path in self._paths for size in range(1, len(path))}
        self._labels = LABELS if has_labels else {}

    def heading(self) -> bytes:
        names = ["".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path)[1:] for path in self._paths]
        return _lines([[*self._labels, *(f"fields.{name}" if name in self._labels else name for name in names)]])

    def rows(self, all_heard: Iterable[Observed]) -> bytes:
        return _lines(map(self._row, all_heard))

    def _row(self, heard: Observed) -> list[Any]:
        cells: dict[Path, Any] = {}
        self._spread(to_json(message_in(heard.entry)), (), cells)  # type: ignore[arg-type]
        return [*(getattr(heard, name) for name in self._labels.values()), *map(cells.get, self._paths)]

    def _spread(self, value: Any, path: Path, cells: dict[Path, Any]) -> None:
        parts = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
        inside = [((*path, step), item) for step, item in parts] if not path or path in self._inner else []
        if inside and all(place in self._inner or place in self._known for place, _ in inside):
            for place, item in inside:
                self._spread(item, place, cells)
        else:
            cells[path] = _cell(value)


def _columns(node: n.Node, path: Path) -> Iterator[Path]:
    match node:
        case n.Text():
            yield from ((*path, name) for name in node.record.__struct_fields__)
        case n.Focused():
            yield from _columns(node.named[node.focus], path)
        case n.Series():
            yield from (each for i, field in enumerate(node.fields) for each in _columns(field.node, (*path, i)))
        case n.Group() if names := node.record.__struct_fields__ if node.record else tuple(node.named):
            for name in names:
                yield from _columns(node.named.get(name) or n.Node(None), (*path, name))
        case n.FlagSet():
            yield from ((*path, name) for name in node.masks)
        case n.Raw():
            yield from _columns(node.inner, (*path, "value"))
        case n.Repeat(count=int(count)) if 0 < count <= MAX_SPREAD:
            yield from (each for index in range(count) for each in _columns(node.inner, (*path, index)))
        case n.Branch() | n.Select():
            options = [option for option in below(node) if not isinstance(option, n.Nothing)]
            yield from (each for option in options for each in _columns(option, path))
        case n.Wrapper(inner=inner) | n.Opaque(inner=n.Node() as inner) if not isinstance(
            node, n.Repeat | n.Until | n.Adapted | n.Labelled
        ):
            yield from _columns(inner, path)
        case _:
            if path:
                yield path


def _cell(value: Any) -> Any:
    match value:
        case str():  # a spreadsheet would run a formula, and takes what follows an apostrophe as text
            is_formula = _FORMULA.match(value) and not _NUMBER.fullmatch(value)
            return ("'" if is_formula else "") + printable(value, keep="\n")
        case {"hex": str(digits)} if len(value) == 1:
            return f"0x{digits}" if digits else ""
        case {"float": str(word)} if len(value) == 1:
            return float(word)
        case dict() | list():
            return printable(msgspec.json.encode(value).decode())
    return value


def _lines(rows: Iterable[list[Any]]) -> bytes:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
