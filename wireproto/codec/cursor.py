"""Where a generated decoder stands in its input."""

from collections.abc import Iterator
from contextlib import contextmanager
from struct import Struct, calcsize

from .source import Source, plus

ALL = "size"
"""The local that holds `len(data)`."""
GROWING = "len(data)"
"""As the end of the input: it is a `bytearray`, and the code is a generator that yields how far that must grow."""


class Run:
    """Neighbouring fixed fields, to be read by one call that stands before the first of them."""

    def __init__(self, place: int, start: str) -> None:
        self.place = place
        self.start = start
        self.order = ""
        self.codes = ""
        self.names: list[str] = []

    @property
    def format(self) -> Struct:
        return Struct((self.order or ">") + self.codes)


class Cursor:
    """A position as a local plus a constant, so that fixed fields cost no arithmetic.

    Reads are not held to `end` one by one. The position only grows, so one check after them is enough.
    """

    def __init__(self, source: Source, start: str, end: str) -> None:
        self.source = source
        self.origin = f"({start})"
        """Where the message starts: what `Tell` and `Pointer` count from."""
        self.anchor, _, offset = start.partition(" + ")
        self.offset = int(offset or 0)
        self.start, self.end = start, end
        self.run: Run | None = None
        self.is_growing = end == GROWING
        self._window: tuple[int, str | None] = source.reserve(), None

    @property
    def here(self) -> str:
        return plus(self.anchor, self.offset)

    @property
    def waits(self) -> bool:
        return self.end == GROWING and self.run is None

    def wait_for(self, position: str) -> None:
        if self.waits:
            self.source.add(f"if {position} > {GROWING}: yield {position}")

    def take(self, order: str, code: str) -> str:
        """Read one `struct` item, into a local."""
        if self.waits:  # one field at a time, so that a wrong one is seen before the next has come
            self.wait_for(plus(self.anchor, self.offset, calcsize(">" + code)))
            name = self._take(order, code)
            self.flush()
            return name
        return self._take(order, code)

    def _take(self, order: str, code: str) -> str:
        if self.run and order and self.run.order not in ("", order):
            self.flush()
        self.run = self.run or Run(self.source.reserve(), self.here)
        self.run.order = self.run.order or order
        self.run.codes += code
        self.offset += calcsize(">" + code)
        if code.endswith("x"):
            return "None"
        self.run.names.append(self.source.name())
        return self.run.names[-1]

    def flush(self) -> None:
        run, self.run = self.run, None
        if run is None or not run.names:
            return
        if run.codes == "B":
            self.source.fill(run.place, f"{run.names[0]} = data[{run.start}]")
        elif run.codes == "1s":
            self.source.fill(run.place, f"{run.names[0]} = BYTE[data[{run.start}]]")
        else:
            unpack = self.source.bind(run.format.unpack_from, "unpack")
            self.source.fill(run.place, f"{', '.join(run.names)}, = {unpack}(data, {run.start})")

    def move_to(self, anchor: str, offset: int = 0) -> None:
        self.flush()
        self.anchor, self.offset = anchor, offset

    def mark(self, hint: str = "start") -> str:
        """The present position, in a form that later code cannot change."""
        return self.source.assign(self.here, hint) if self.anchor == "at" else self.here

    def settle(self) -> None:
        """Put the position in the local `at`, where loops and branches expect it."""
        if self.here != "at":
            self.source.add(f"at = {self.here}")
        self.move_to("at")

    def check_bounds(self) -> None:
        if self.end != GROWING and (self.anchor == "at" or self.here not in (self.start, self.end)):
            self.source.reject_if(f"{self.here} > {self.end}")

    @contextmanager
    def region(self, end: str) -> Iterator[None]:
        """Read from here to `end` as if that were all the input."""
        outer = self.start, self.end, self._window
        self.flush()
        self.start, self.end, self._window = self.here, end, (self.source.reserve(), None)
        yield
        self.start, self.end, self._window = outer

    def window(self) -> str:
        """The present region as a stream for the interpreter, made once however many fields need it."""
        place, name = self._window
        if name is None:
            name = self.source.name("window")
            if self.end == ALL:  # a slice for each frame would copy the rest of the read each time
                self.source.fill(place, f"{name} = Window(data, None, -{self.origin})")
            elif self.end == "end":  # in a subroutine, which runs for each item
                self.source.fill(place, f"{name} = Window(data[:end], None, -origin)")
            else:
                offset = f"{self.start} - {self.origin}"
                self.source.fill(place, f"{name} = Window(data[{self.start}:{self.end}], None, {offset})")
            self._window = place, name
        return name
