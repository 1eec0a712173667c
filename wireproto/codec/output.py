"""What a generated encoder has produced so far, kept as pieces until they must be bytes."""

from struct import Struct, calcsize
from typing import NamedTuple

from .source import Source, plus


class Packed(NamedTuple):
    """One `struct` item. Neighbours share one call."""

    order: str
    code: str
    value: str


class Chunk(NamedTuple):
    """Bytes in a local."""

    name: str


class Output:
    def __init__(self, source: Source, before: str = "0") -> None:
        self.source = source
        self.before = before
        """How many bytes precede these in the stream."""
        self.pieces: list[Packed | Chunk] = []

    @property
    def size(self) -> str:
        return plus(
            *(f"len({p.name})" if isinstance(p, Chunk) else calcsize(">" + p.code) for p in self.pieces)
        )

    @property
    def position(self) -> str:
        return plus(self.before, self.size)

    def pack(self, order: str, code: str, value: str = "") -> None:
        self.pieces.append(Packed(order, code, value))

    def add(self, code: str) -> None:
        """Append the bytes that `code` gives."""
        self.pieces.append(Chunk(self.source.simple(code, "chunk")))

    def joined(self) -> str:
        """Code for all of it, as one bytes-like value."""
        parts = [self._code(run) for run in self._runs()] or ['b""']
        return " + ".join(parts) if len(parts) <= 2 else f'b"".join(({", ".join(parts)}))'

    def joined_bytes(self) -> str:
        """Code for all of it, as `bytes`: a loop leaves a `bytearray`."""
        first = self.pieces[0] if self.pieces else None
        return (
            f"bytes({self.joined()})"
            if isinstance(first, Chunk) and len(self._runs()) <= 2
            else self.joined()
        )

    def append_to(self, buffer: str) -> None:
        for run in self._runs():
            if len(run) == 1 and isinstance(run[0], Packed) and run[0].code == "B":
                self.source.add(f"{buffer}.append({run[0].value})")
            else:
                self.source.add(f"{buffer} += {self._code(run)}")

    def _runs(self) -> list[list[Packed | Chunk]]:
        runs: list[list[Packed | Chunk]] = []
        orders: set[str] | None = None
        for piece in self.pieces:
            if isinstance(piece, Packed) and orders is not None and len((orders | {piece.order}) - {""}) <= 1:
                orders.add(piece.order)
                runs[-1].append(piece)
            else:
                orders = {piece.order} if isinstance(piece, Packed) else None
                runs.append([piece])
        return runs

    def _code(self, run: list[Packed | Chunk]) -> str:
        if isinstance(run[0], Chunk):
            return run[0].name
        items = [piece for piece in run if isinstance(piece, Packed)]
        packer = Struct((max(item.order for item in items) or ">") + "".join(item.code for item in items))
        values = [item.value for item in items if item.value]
        return f"{self.source.bind(packer.pack, 'pack')}({', '.join(values)})"
