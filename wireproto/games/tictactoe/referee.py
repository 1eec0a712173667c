"""Tic-tac-toe's referee, for the fuzzer."""

from collections.abc import Sequence
from random import Random

from wireproto import Message
from wireproto.fuzz import Referee

from . import Disconnect, GameOver, Hello, Mark, Move, Moved, Seated, TicTacToe
from .rules import Board


class Game:
    def __init__(self) -> None:
        self.seats: dict[Mark, int] = {}
        self.board = Board()
        self.is_over = False

    def mover(self) -> int | None:
        return self.seats[self.board.turn] if len(self.seats) == 2 and not self.is_over else None


class TicTacToeReferee(Referee[TicTacToe]):
    players = 2

    def __init__(self) -> None:
        super().__init__()
        self.games: dict[int, Game] = {}
        self.forming = Game()

    def sent(self, player: int, message: Message) -> None:
        if not isinstance(message, Move):
            return
        game = self.games[player]
        if game.mover() != player:
            self.expect(player, "an error for a move out of turn", self.is_error)
        elif game.board.cells[message.cell]:
            self.expect(player, "an error for a move to a taken cell", self.is_error)
        else:
            moved, game.board = Moved(game.board.turn, message.cell), game.board.play(message.cell)
            game.is_over = game.board.is_over
            for mark, seated in game.seats.items():
                self.expect(seated, "a legal move, echoed to both players", moved)
                if game.is_over:
                    self.expect(seated, "the right result, for both players", GameOver(game.board.outcome(mark)))

    def received(self, player: int, message: Message) -> None:
        if isinstance(message, Seated):
            is_free = self.forming.seats.setdefault(message.mark, player) == player
            self.require(is_free, "the two players of a game get different marks", f"both are {message.mark}")
            self.games[player] = self.forming
            self.forming = self.forming if len(self.forming.seats) < 2 else Game()
        else:
            is_sound = self.check(player, message) or not isinstance(message, Moved | GameOver)
            self.require(is_sound, "no move or result that the play does not call for", f"got {message}")

    def left(self, player: int) -> None:
        game = self.games.get(player)
        if game is self.forming:
            self.forming = Game()
        elif game and not game.is_over:
            game.is_over = True
            (other,) = set(game.seats.values()) - {player}
            rule = "an ending, for a player whose opponent has left"
            self.expect(other, rule, lambda reply: isinstance(reply, GameOver | Disconnect), or_close=True)

    def suggest(self, random: Random, present: Sequence[int]) -> tuple[int, Message] | None:
        for player in random.sample(present, len(present)):
            if (game := self.games.get(player)) is None:
                return player, Hello()
            if game.mover() == player:
                cells = game.board.free_cells
                quiet = [cell for cell in cells if not game.board.play(cell).winner]  # so that boards fill up
                return player, Move(random.choice(quiet if quiet and random.random() < 0.7 else cells))
        return None
