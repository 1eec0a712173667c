"""What a generated encoder has produced so far, kept as pieces until they must be bytes."""

import struct
from contextlib import suppress
from typing import NamedTuple

from .source import Source, plus


class Packed(NamedTuple):
    """One `struct` item. Neighbours share one call."""

    order: str
    code: str
    value: str
    is_size: bool
    """Whether the value is a length that we measured, and so an integer and not negative."""


class Chunk(NamedTuple):
    """Bytes in a local."""

    name: str


Piece = Packed | Chunk | bytes


class Output:
    def __init__(self, source: Source, before: str = "0") -> None:
        self.source = source
        self.before = before
        """How many bytes precede these in the stream."""
        self.pieces: list[Piece] = []
        self._sizes: list[str | int] = []
        self.stream = ""
        """For a schema that seeks: the local with the stream, to which the pieces go at each `flush`."""

    def flush(self, then_to: str | None = None) -> None:
        """Write the pieces to the stream, seek if `then_to` gives arguments for that, and note the position."""
        self.write_out()
        place = f"{self.stream}.seek({then_to})" if then_to else f"{self.stream}.tell()"
        self.before = self.source.assign(place, "base")

    def write_out(self) -> None:
        """Write the pieces to the stream, and start again with none."""
        if self.pieces:
            self.source.add(f"{self.stream}.write({self.joined()})")
        self.before = self.position
        self.pieces, self._sizes = [], []

    def join_into_local(self) -> str:
        """Replace the pieces with one local that holds all their bytes, and give its name."""
        chunk = self.source.simple(self.joined(), "chunk")
        self.pieces, self._sizes = [], []
        self.add(chunk)
        return chunk

    @property
    def size(self) -> str:
        return plus(*self._sizes)

    @property
    def position(self) -> str:
        return plus(self.before, self.size)

    def measure(self) -> str:
        """`size`, worked out once for all later uses."""
        self._sizes = [self.source.simple(self.size, "length")]
        return self.size

    def pack(self, order: str, code: str, value: str, is_size: bool = False) -> None:
        if value.isdigit():
            with suppress(struct.error, OverflowError):  # out of range: let it fail when it is run
                return self.constant(struct.pack((order or ">") + code, int(value)))
        self.pieces.append(Packed(order, code, value, is_size))
        self._sizes.append(struct.calcsize(">" + code))
        return None

    def constant(self, data: bytes) -> None:
        self.pieces.append(data)
        self._sizes.append(len(data))

    def add(self, code: str) -> None:
        """Append the bytes that `code` gives."""
        name = self.source.simple(code, "chunk")
        self.pieces.append(Chunk(name))
        self._sizes.append(f"len({name})")

    def extend(self, other: "Output") -> None:
        self.pieces += other.pieces
        self._sizes += other._sizes

    def parts(self) -> list[str]:
        """Code for each run of bytes."""
        runs: list[list[Piece]] = []
        for piece in self.pieces:
            last = runs[-1] if runs else []
            if last and isinstance(piece, bytes) and isinstance(last[-1], bytes):
                last[-1] += piece
            elif (
                last
                and not isinstance(piece, Chunk)
                and not isinstance(last[0], Chunk)
                and len(_orders([*last, piece])) <= 1
            ):
                last.append(piece)
            else:
                runs.append([piece])
        return [self._code(run) for run in runs]

    def joined(self) -> str:
        """Code for all the bytes."""
        parts = self.parts() or ['b""']
        return " + ".join(parts) if len(parts) <= 2 else f'b"".join(({", ".join(parts)}))'

    def _code(self, run: list[Piece]) -> str:
        match run:
            case [Chunk(name)]:
                return name
            case [bytes(data)]:
                return self.source.bind(data)
            case [Packed(code="B", value=value, is_size=True)]:
                return f"BYTE[{value}]"
        codes, values = "", list[str]()
        for piece in run:
            if isinstance(piece, Packed):
                codes += piece.code
                values.append(piece.value)
            elif isinstance(piece, bytes) and any(piece):
                codes += f"{len(piece)}s"
                values.append(self.source.bind(piece))
            else:
                codes += f"{len(piece)}x"
        packer = struct.Struct(max(_orders(run), default=">") + codes)
        return f"{self.source.bind(packer.pack, 'pack')}({', '.join(values)})"


def _orders(run: list[Piece]) -> set[str]:
    """The byte orders that the pieces need. One `struct` call can have only one."""
    return {piece.order for piece in run if isinstance(piece, Packed) and piece.order}
