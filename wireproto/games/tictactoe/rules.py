"""Tic-tac-toe's rules."""

from typing import NamedTuple

from . import Mark, Outcome

LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_LINES_THROUGH = [[line for line in LINES if cell in line] for cell in range(9)]


class Board(NamedTuple):
    cells: tuple[Mark | None, ...] = (None,) * 9
    turn: Mark = Mark.O
    winner: Mark | None = None

    @property
    def free_cells(self) -> list[int]:
        return [cell for cell, mark in enumerate(self.cells) if mark is None]

    @property
    def is_over(self) -> bool:
        return self.winner is not None or None not in self.cells

    def play(self, cell: int) -> "Board":
        """The board after the player whose turn it is marks `cell`."""
        mark = self.turn
        cells = (*self.cells[:cell], mark, *self.cells[cell + 1 :])
        for a, b, c in _LINES_THROUGH[cell]:
            if cells[a] is cells[b] is cells[c]:
                return Board(cells, opponent(mark), mark)
        return Board(cells, opponent(mark))

    def outcome(self, mark: Mark) -> Outcome:
        return Outcome.DRAW if self.winner is None else Outcome.WIN if self.winner is mark else Outcome.LOSE


_OPPONENT = {Mark.X: Mark.O, Mark.O: Mark.X}
opponent = _OPPONENT.__getitem__
