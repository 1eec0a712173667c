"""Seat players in pairs or at tables, and keep whose turn it is."""

from collections.abc import Callable
from random import Random
from typing import Any, Generic, TypeVar

from ..schema.protocol import Protocol, ServerMessage
from .handler import Handler

Player = TypeVar("Player", bound=Handler[Any], covariant=True)


class Table(Generic[Player]):
    """The players of one game. Subclass it to hold that game's state."""

    players: list[Player]
    """In order of arrival. One who leaves is taken off."""
    random: Random
    started = False
    turn: Player | None = None
    turn_began = 0.0
    _turn_index = -1

    def start(self) -> None:
        """Called once, when there are enough players."""

    def broadcast(self: "Table[Handler[Protocol[Any, ServerMessage]]]", message: ServerMessage) -> None:
        for player in self.players[:1]:
            player.broadcast(message, self.players)

    def give_turn(self, player: Handler[Any]) -> None:
        """Start `player`'s turn clock. The others are waiting, and so not idle."""
        self._turn_index = self.players.index(player)  # type: ignore[arg-type]
        self.turn, self.turn_began = self.players[self._turn_index], player._connection.service.clock.time()

    def pass_turn(self) -> None:
        """Give the turn to the next in order, or to the first if nobody has had it."""
        if self.players:
            self.give_turn(self.players[(self._turn_index + 1) % len(self.players)])


T = TypeVar("T", bound=Table[Any])


class Lobby(Generic[T]):
    """Fills one table of `seats` after another; `new_table` makes each.

    A table starts when it is full. With `drop_in`, it starts with one player and takes others at any time.
    """

    def __init__(self, new_table: Callable[[], T], seats: int = 2, *, drop_in: bool = False) -> None:
        if seats < 1:
            raise ValueError("a table needs at least one seat")
        self._new_table, self._seats, self._drop_in = new_table, seats, drop_in
        self._open: dict[T, None] = {}

    def seat(self, player: Handler[Any]) -> T:
        connection = player._connection
        self.unseat(player)
        if (table := next(iter(self._open), None)) is None:
            table = self._new_table()
            table.players, table.random, self._open[table] = [], player.random, None
        table.players.append(player)
        connection.lobby, connection.table = self, table
        if len(table.players) == self._seats:
            del self._open[table]
        if not table.started and (self._drop_in or table not in self._open):
            table.started = True
            connection.service.waiting.difference_update(other._connection for other in table.players)
            table.start()
        elif not table.started:
            connection.service.waiting.add(connection)
        return table

    def unseat(self, player: Handler[Any]) -> None:
        """Take `player` off its table, if it has one. That happens by itself when it leaves or is seated anew."""
        connection = player._connection
        lobby, table = connection.lobby, connection.table
        if lobby is None or table is None:
            return
        connection.lobby = connection.table = None
        connection.service.waiting.discard(connection)
        index = table.players.index(player)
        del table.players[index]
        table._turn_index -= index <= table._turn_index
        if not table.players:
            lobby._open.pop(table, None)
        elif lobby._drop_in:
            lobby._open[table] = None
