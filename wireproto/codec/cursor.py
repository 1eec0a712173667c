"""Where a generated decoder stands in its input."""

from collections.abc import Iterator
from contextlib import contextmanager
from struct import Struct, calcsize

from .source import Source, plus

ALL = "size"
"""The local that holds `len(data)`."""
GROWING = "len(data)"
"""The `end` of input that is still arriving. `data` is then a `bytearray`, and the code yields the length it needs."""


class FieldRun:
    """Neighbouring fixed-size fields, read by one `struct` call on a line reserved before the first of them."""

    def __init__(self, place: int, start: str) -> None:
        self.place = place
        self.start = start
        self.order = ""
        self.codes = ""
        self.names: list[str] = []

    @property
    def format(self) -> Struct:
        return Struct((self.order or ">") + self.codes)


class _Region:
    """A bounded part of the input. Two lines are reserved for its `floor` and `window`, and filled only on demand."""

    def __init__(self, floor_place: int, window_place: int, start: str) -> None:
        self.floor_place, self.window_place, self.start = floor_place, window_place, start
        self.floor = self.window = ""


class Cursor:
    """A position as a local (`anchor`) plus a constant (`offset`), so that fixed fields cost no arithmetic.

    Reads are not checked against `end` one by one. The position only grows, so one check after them is enough.
    """

    is_bits = False

    def __init__(self, source: Source, start: str, end: str, data: str = "data") -> None:
        self.source, self.data = source, data
        self.origin = f"({start})"
        """Where the message starts: what `Tell` and `Pointer` count from."""
        self.anchor, _, offset = start.partition(" + ")
        self.offset = int(offset or 0)
        self.start, self.end = start, end
        self.run: FieldRun | None = None
        self.is_growing = end == GROWING
        self._region = _Region(source.reserve(), source.reserve(), start)

    @property
    def here(self) -> str:
        """Code for the present position."""
        return plus(self.anchor, self.offset)

    @property
    def waits(self) -> bool:
        """Whether the code must yield for more input before it reads here."""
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
        self.run = self.run or FieldRun(self.source.reserve(), self.here)
        self.run.order = self.run.order or order
        self.run.codes += code
        self.offset += calcsize(">" + code)
        if code.endswith("x"):
            return "None"
        self.run.names.append(self.source.name())
        return self.run.names[-1]

    def flush(self) -> None:
        """Emit the call that reads the pending run of fields."""
        run, self.run = self.run, None
        if run is None or not run.names:
            return
        if run.codes == "B":
            self.source.fill(run.place, f"{run.names[0]} = {self.data}[{run.start}]")
        elif run.codes == "1s":
            self.source.fill(run.place, f"{run.names[0]} = BYTE[{self.data}[{run.start}]]")
        else:
            unpack = self.source.bind(run.format.unpack_from, "unpack")
            self.source.fill(run.place, f"{', '.join(run.names)}, = {unpack}({self.data}, {run.start})")

    def move_to(self, anchor: str, offset: int = 0) -> None:
        self.flush()
        self.anchor, self.offset = anchor, offset

    def mark(self, hint: str = "start") -> str:
        """The present position, in a form that later code cannot change."""
        return self.source.assign(self.here, hint) if self.anchor == "at" else self.here

    def store_position(self) -> None:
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
        outer = self.start, self.end, self._region
        self.flush()
        self.start, self.end = self.here, end
        self._region = _Region(self.source.reserve(), self.source.reserve(), self.here)
        yield
        self.start, self.end, self._region = outer

    def count_from_zero(self) -> None:
        """Make offsets count from the start of `data`, and let a seek reach the bytes before the value."""
        self.origin = self._region.start = "0"

    def set_floor(self, floor: str) -> None:
        self._region.start = floor

    def floor(self) -> str:
        """The local that holds where the present region begins: the lowest position that a seek may reach."""
        region = self._region
        if not region.floor:
            region.floor = self.source.name("floor")
            self.source.fill(region.floor_place, f"{region.floor} = {region.start}")
        return region.floor

    def window(self) -> str:
        """The present region as a stream for the interpreter, made once however many fields need it."""
        region, data = self._region, self.data
        if not region.window:
            region.window = self.source.name("window")
            if self.origin in ("0", "(0)") and region.start == "0" and self.end == ALL:
                code = f"BytesIO({data})"
            elif self.end == ALL:  # a slice for each frame would copy the rest of the read each time
                code = f"Window({data}, None, -{self.origin})"
            elif self.end == "end":  # in a subroutine, which runs for each item
                code = f"Window({data}[:end], None, -origin)"
            else:
                code = f"Window({data}[{region.start}:{self.end}], None, {region.start} - {self.origin})"
            self.source.fill(region.window_place, f"{region.window} = {code}")
        return region.window


class BitCursor(Cursor):
    """Its positions count bits, and its fields are read one by one."""

    is_bits = True

    def __init__(self, outer: Cursor, start: str, is_reflected: bool) -> None:
        super().__init__(outer.source, start, f"8 * ({outer.end})", outer.data)
        self._outer = outer
        self.is_reflected = is_reflected
        """Whether each byte is read from its lowest bit, as under `BitsSwapped`."""

    @property
    def waits(self) -> bool:
        return self._outer.waits

    def wait_for(self, position: str) -> None:
        self._outer.wait_for(f"({position} + 7 >> 3)")

    def check_bounds(self) -> None:
        if not self.waits:
            super().check_bounds()

    def take(self, order: str, code: str) -> str:
        """Skip bits. `code` must be padding, such as `3x`."""
        self.offset += int(code.removesuffix("x"))
        self.wait_for(self.here)
        return "None"

    def covering(self, start: str, size: str) -> str:
        """Code for the `data` and `position` arguments of `bits_at` and its like, to read `size` bits from `start`."""
        if not self.is_reflected:
            return f"{self.data}, {start}"
        return f"{self.data}[{start} >> 3 : {start} + {size} + 7 >> 3].translate(REVERSED), {start} & 7"
