"""Seat players in pairs or at tables, and keep whose turn it is."""

from collections.abc import Callable
from operator import attrgetter
from random import Random
from typing import Any, Generic, TypeVar

from ..protocol.declaration import Protocol, ServerMessage
from .handler import Handler
from .output import PeerHasGone

Player = TypeVar("Player", bound=Handler[Any], covariant=True)
_OUTPUT_OF = attrgetter("_connection.output")


class Table(Generic[Player]):
    """The players of one game. Subclass it to hold that game's state."""

    players: list[Player]
    """In order of arrival. One who leaves is taken off."""
    random: Random
    """The server's random numbers."""
    started = False
    """Whether `start` has been called."""
    turn: Player | None = None
    """Whose turn it is. If this player leaves, the turn passes once its `left` has run."""
    turn_began = 0.0
    _turn_index = -1
    _lobby: "Lobby[Any]"
    _room: str

    def start(self) -> None:
        """Called once, when there are enough players."""

    def broadcast(self: "Table[Handler[Protocol[Any, ServerMessage]]]", message: ServerMessage) -> None:
        """Send to all its players."""
        if players := self.players:
            players[0]._connection.service.broadcast(message, [*map(_OUTPUT_OF, players)], None)

    def give_turn(self, player: Handler[Any]) -> None:
        """Start `player`'s turn clock. The others are waiting, and so not idle."""
        self._turn_index = self._index_of(player)
        self.turn, self.turn_began = self.players[self._turn_index], player._connection.service.clock.time()

    def pass_turn(self) -> None:
        """Give the turn to the next in order, or to the first if nobody has had it."""
        if self.players:
            self._turn_index = index = (self._turn_index + 1) % len(self.players)
            self.turn = player = self.players[index]
            self.turn_began = player._connection.service.clock.time()

    def shorten_turn(self, share: float) -> None:
        """Give the player whose turn has just begun only this share of the usual time."""
        if self.turn and (seconds := (connection := self.turn._connection).service.limits.turn_timeout):
            self.turn_began -= seconds * (1 - share)
            connection.wake_at(self.turn_began + seconds)

    def _index_of(self, player: Handler[Any]) -> int:
        for index, other in enumerate(self.players):
            if other is player:  # two players may be equal, as dataclasses are
                return index
        raise ValueError("that player is not at this table")

    def _unseat(self, player: Handler[Any]) -> None:
        connection = player._connection
        connection.table = None
        connection.service.waiting.discard(connection)
        index = self._index_of(player)
        del self.players[index]
        self._turn_index -= index <= self._turn_index
        if not self.players:
            self._lobby._close(self)
        elif self._lobby._drop_in:
            self._lobby._offer(self)

    def _pass_from(self, player: Handler[Any]) -> None:
        """Pass the turn if it is still with one who has been unseated."""
        if self.turn is player and player._connection.table is not self:
            self.turn = None
            self.pass_turn()


T = TypeVar("T", bound=Table[Any])


class Lobby(Generic[T]):
    """Fills one table of `seats` after another, in each room; `new_table` makes each.

    A table starts when it is full. With `drop_in`, it starts with one player and takes others at any time.
    """

    def __init__(self, new_table: Callable[[], T], seats: int = 2, *, drop_in: bool = False) -> None:
        if seats < 1:
            raise ValueError("a table needs at least one seat")
        self._new_table, self._seats, self._drop_in = new_table, seats, drop_in
        self._open: dict[str, dict[int, T]] = {}
        """Each room's tables that have a free seat, by identity: a dataclass cannot be hashed."""

    def seat(self, player: Handler[Any]) -> T:
        """Seat `player`, and give the table. If it has left, raise `ConnectionClosed`, which ends a method quietly."""
        connection = player._connection
        if connection.has_left:
            raise PeerHasGone("the player has left")
        self.unseat(player)
        if (table := self._table_for(player)) is None:
            table = self._new_table()
            table.players, table.random, table._lobby, table._room = [], player.random, self, connection.room
            self._offer(table)
        table.players.append(player)
        connection.table = table
        is_full = len(table.players) == self._seats
        if is_full:
            self._close(table)
        if not table.started and (self._drop_in or is_full):
            table.started = True
            for other in table.players:
                connection.service.waiting.discard(other._connection)
            table.start()
        elif not table.started:
            connection.service.waiting.add(connection)
        return table

    def would_start(self, player: Handler[Any]) -> bool:
        """Whether to seat `player` now would start a game for others who wait."""
        table = self._table_for(player)
        return table is not None and not table.started and len(table.players) + 1 == self._seats

    def unseat(self, player: Handler[Any]) -> None:
        """Take `player` off its table, if it has one. That happens by itself when it leaves or is seated anew."""
        if (table := player._connection.table) is not None:
            table._unseat(player)
            player._connection.service.clock.call_soon(table._pass_from, player)

    def _table_for(self, player: Handler[Any]) -> T | None:
        tables = self._open.get(player._connection.room)
        return next(iter(tables.values())) if tables else None

    def _offer(self, table: T) -> None:
        self._open.setdefault(table._room, {})[id(table)] = table

    def _close(self, table: T) -> None:
        if (tables := self._open.get(table._room)) is not None:
            tables.pop(id(table), None)
            if not tables:
                del self._open[table._room]
