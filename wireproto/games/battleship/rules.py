"""Battleship's rules."""

from collections.abc import Collection
from random import Random

from . import COLUMNS, EMPTY, ROWS, Cell, Cells, Shot

SHIPS = 10
ATTEMPTS = 20
SHOTS = tuple(Shot(column, row) for row in ROWS for column in COLUMNS)


def cell_at(cells: Cells, shot: Shot) -> Cell:
    return cells[shot.row - 1][COLUMNS.index(shot.column)]


def marked(cells: Cells, shot: Shot, cell: Cell) -> Cells:
    row, column = shot.row - 1, COLUMNS.index(shot.column)
    return (*cells[:row], (*cells[row][:column], cell, *cells[row][column + 1 :]), *cells[row + 1 :])


class Chart:
    """What one player knows: the shots so far."""

    def __init__(self) -> None:
        self.cells = EMPTY
        self.attempts = self.hits = 0

    def has_tried(self, shot: Shot) -> bool:
        return cell_at(self.cells, shot) is not Cell.UNKNOWN

    def record(self, shot: Shot, hit: bool) -> None:
        self.cells = marked(self.cells, shot, Cell.HIT if hit else Cell.MISS)
        self.attempts += 1
        self.hits += hit

    def untried(self, random: Random) -> Shot:
        """Ships are single cells placed at random, so every untried cell is as good as any other."""
        shot = random.choice(SHOTS)
        return random.choice([s for s in SHOTS if not self.has_tried(s)] or SHOTS) if self.has_tried(shot) else shot


class Sea(Chart):
    """What the server knows: the ships too."""

    def __init__(self, ships: Collection[Shot], max_attempts: int) -> None:
        super().__init__()
        self.ships, self.max_attempts = ships, max_attempts

    @property
    def all_sunk(self) -> bool:
        return self.hits == len(self.ships)

    @property
    def is_finished(self) -> bool:
        return self.all_sunk or self.attempts >= self.max_attempts

    def fire(self, shot: Shot) -> bool:
        self.record(shot, hit := shot in self.ships)
        return hit

    def revealed(self) -> Cells:
        cells = self.cells
        for ship in self.ships:
            cells = cells if self.has_tried(ship) else marked(cells, ship, Cell.SHIP)
        return cells


def hide_ships(random: Random) -> list[Shot]:
    return random.sample(SHOTS, SHIPS)


def duel_winner(first_hits: int, second_hits: int) -> int | None:
    return None if first_hits == second_hits else 1 if first_hits > second_hits else 2
