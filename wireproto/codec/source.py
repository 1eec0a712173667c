"""A function's source, as it is being generated."""

import linecache
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from threading import Lock
from typing import Any

from . import runtime

_serial = count(1)
_warnings_lock = Lock()  # the filters are global


class Source:
    """Lines, local names and constants. Of a schema's own data, only integers are ever written as text."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0
        self.loop_depth = 0
        self.constants: dict[str, Any] = {name: getattr(runtime, name) for name in runtime.__all__}
        self.names_used: Counter[str] = Counter()
        self._bound: dict[int, str] = {}

    def bind(self, value: Any, hint: str = "constant") -> str:
        """Code that stands for `value`."""
        if value is None or type(value) is bool or (type(value) is int and 0 <= value < 1 << 256):
            return repr(value)
        if id(value) not in self._bound:
            self._bound[id(value)] = name = f"{hint.upper()}_{len(self._bound)}"
            self.constants[name] = value
        return self._bound[id(value)]

    def name(self, hint: str = "v") -> str:
        self.names_used[hint] += 1
        return f"{hint}{self.names_used[hint]}"

    def add(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def assign(self, code: str, hint: str = "v") -> str:
        """Evaluate `code` now, into a new local."""
        name = self.name(hint)
        self.add(f"{name} = {code}")
        return name

    def simple(self, code: str, hint: str = "v") -> str:
        """`code` itself, if it is a name or a number; or else a new local that holds its value."""
        return code if code.replace(".", "_").isidentifier() or code.isdigit() else self.assign(code, hint)

    def inline(self, name: str) -> str:
        """If the last line assigns the local `name`, remove it and give its expression. Otherwise give `name`."""
        assignment = "    " * self.depth + f"{name} = "
        return f"({self.lines.pop()[len(assignment) :]})" if self.lines[-1].startswith(assignment) else name

    def reject_if(self, condition: str) -> None:
        self.add(f"if {condition}: raise Rejected")

    def defer_if(self, condition: str) -> None:
        """Hand over to the interpreter if `condition` holds. Unlike `reject_if`, no later option is tried."""
        self.add(f"if {condition}: raise NeedsInterpreter")

    def reserve(self) -> int:
        """Keep a place for a line that is not known yet."""
        self.add("")
        return len(self.lines) - 1

    def fill(self, place: int, line: str) -> None:
        self.lines[place] += line

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.add(header)
        start = len(self.lines)
        is_loop = header.startswith(("for ", "while ", "try:"))
        self.depth += 1
        self.loop_depth += is_loop
        yield
        if not "".join(self.lines[start:]).strip():
            self.add("pass")
        self.depth -= 1
        self.loop_depth -= is_loop

    @contextmanager
    def accepting(self, name: str, arguments: str, otherwise: Callable[..., Any], passed: str = "") -> Iterator[None]:
        """The body of a function for good input only. If it raises or does not return, `otherwise` is called."""
        with self.block(f"def {name}({arguments}):"):
            if "data" in arguments.split(", "):  # slices of it become values, so it must be bytes
                self.add("if type(data) is not bytes: data = memoryview(data).tobytes()")
            with self.block("try:"):
                yield
            self.add("except (Exception, NeedsInterpreter): pass")
            self.add(f"return {self.bind(otherwise, 'interpret')}({passed or arguments})")

    @property
    def is_too_deep(self) -> bool:
        """Python allows 100 levels of blocks, 20 of them loops or `try`."""
        return self.depth > 70 or self.loop_depth > 14

    def choose(self, key: str, keys: Sequence[Any], test: str = "==") -> Iterator[int]:
        """Each index of `keys`, inside the block that runs when `key` is that one; then `len(keys)`, for none."""
        if not keys:
            yield 0
        elif len(keys) <= 5:
            key = self.simple(key, "key")
            for index, candidate in enumerate(keys):
                with self.block(f"{'elif' if index else 'if'} {key} {test} {self.bind(candidate, 'key')}:"):
                    yield index
            with self.block("else:"):
                yield len(keys)
        else:
            indexes = {candidate: index for index, candidate in enumerate(keys)}
            index_code = f"{self.bind(indexes.get, 'index_of')}({key}, {len(keys)})"
            yield from self._bisect(self.assign(index_code, "case"), 0, len(keys) + 1)

    def _bisect(self, number: str, start: int, stop: int) -> Iterator[int]:
        if stop - start == 1:
            yield start
            return
        middle = (start + stop) // 2
        with self.block(f"if {number} < {middle}:"):
            yield from self._bisect(number, start, middle)
        with self.block("else:"):
            yield from self._bisect(number, middle, stop)

    @contextmanager
    def temporary_names(self) -> Iterator[None]:
        """Let the names made inside be used again afterwards, since each local slows every call a little."""
        before = self.names_used.copy()
        yield
        self.names_used = before

    def compile(self, name: str) -> Any:
        """The function `name`. Its source shows in tracebacks, and `inspect.getsource` finds it."""
        lines = [line + "\n" for line in self.lines if line.strip()]
        filename = f"<wireproto {name} {next(_serial)}>"
        linecache.cache[filename] = (0, None, lines, filename)
        with _warnings_lock, warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # as for `1 is None`
            exec(compile("".join(lines), filename, "exec"), self.constants)
        weakref.finalize(self.constants[name], linecache.cache.pop, filename, None)
        return self.constants[name]


def plus(*terms: str | int) -> str:
    """Code for a sum, with its constants folded."""
    constant = sum(int(term) for term in terms if str(term).isdigit())
    variables = [str(term) for term in terms if not str(term).isdigit()]
    return " + ".join([*variables, str(constant)] if constant or not variables else variables)


def as_tuple(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
