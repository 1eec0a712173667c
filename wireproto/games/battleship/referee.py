"""Battleship's referees, for the fuzzer. They never know the ships, or how many attempts a server allows."""

from collections.abc import Sequence
from random import Random
from typing import Any

from wireproto import DecodeError, Message
from wireproto.fuzz import Referee

from . import (
    Attempts,
    Battleship,
    BattleshipDuel,
    Board,
    Cell,
    Cells,
    Closing,
    DuelOver,
    GameOver,
    Rejected,
    Result,
    Shot,
    Waiting,
    YourTurn,
)
from .rules import SHIPS, Chart, duel_winner

ALONE = "a prompt or an ending, for a player whose opponent has left"


def is_prompt(message: Message) -> bool:
    """These may be repeated, so one from earlier can still be on its way."""
    return isinstance(message, Waiting | YourTurn)


def is_waiting(message: Message) -> bool:
    return isinstance(message, Waiting)


class ShotReferee(Referee[Any]):
    """What both modes share: the answer to one shot."""

    def __init__(self) -> None:
        super().__init__()
        self.charts: dict[int, Chart] = {}

    def connected(self, player: int) -> None:
        self.charts[player] = Chart()

    def fire(self, player: int, shot: Shot) -> None:
        chart = self.charts[player]

        def result(message: Message) -> bool:
            if isinstance(message, Result):
                chart.record(shot, message.hit)
                self.expect(player, "a Board, or after the last shot the count of Attempts", board)
            return isinstance(message, Result)

        def board(message: Message) -> bool:
            if isinstance(message, Board):
                self.require_equal(message, Board(chart.cells), "a Board of the shots so far")
                self.expect(player, "Attempts, after each Board", attempts)
                return True
            return attempts(message, is_last=True)

        def attempts(message: Message, is_last: bool = False) -> bool:
            self.answered(player, is_last or chart.hits == SHIPS)
            self.require_equal(message, Attempts(chart.attempts), "the count of Attempts, which errors do not raise")
            return True

        if chart.has_tried(shot):
            self.expect(player, "an error for a repeated shot", self.is_error, meanwhile=is_prompt)
        else:
            self.expect(player, "a Result for a new shot", result, meanwhile=is_prompt)

    def answered(self, player: int, is_last: bool) -> None:
        raise NotImplementedError

    def check_answer(self, player: int, message: Message) -> None:
        is_due = self.check(player, message)
        if isinstance(message, Result | Board | Attempts):
            self.require(is_due, "one answer for each shot in turn", f"got another {type(message).__name__}")

    def check_final_board(self, player: int, cells: Cells, shots: Cells | None = None) -> None:
        """Check the ending's board. If `shots` are on a board of their own, `cells` need only show the ships."""
        chart, ships = self.charts[player], sum(row.count(Cell.SHIP) + row.count(Cell.HIT) for row in cells)
        shots = shots or tuple(tuple(Cell.UNKNOWN if cell is Cell.SHIP else cell for cell in row) for row in cells)
        self.require_equal(Board(shots), Board(chart.cells), "the player's own shots, on the final board")
        self.require(ships == SHIPS, "all ten ships, on the final board", f"it has {ships}")


class SoloReferee(ShotReferee, Referee[Battleship]):
    def sent(self, player: int, message: Message) -> None:
        if isinstance(message, Shot):
            self.fire(player, message)

    def answered(self, player: int, is_last: bool) -> None:
        if is_last:
            self.expect(player, "the ending, after the last shot", lambda m: isinstance(m, GameOver | Closing))

    def received(self, player: int, message: Message) -> None:
        if isinstance(message, GameOver):
            self.require_equal(message.hits, self.charts[player].hits, "the true count of hits in the ending")
            self.check_final_board(player, message.cells, message.shots)
        else:
            self.check_answer(player, message)

    def suggest(self, random: Random, present: Sequence[int]) -> tuple[int, Message] | None:
        player = random.choice(present)
        return player, self.charts[player].untried(random)


class Duel:
    def __init__(self, first: int) -> None:
        self.seats = [first]
        self.turn: int | None = None
        self.is_abandoned = self.is_over = False

    def other(self, player: int) -> int:
        return self.seats[1] if player == self.seats[0] else self.seats[0]


class DuelReferee(ShotReferee, Referee[BattleshipDuel]):
    players = 2

    def __init__(self) -> None:
        super().__init__()
        self.duels: dict[int, Duel] = {}
        self.forming: Duel | None = None

    def connected(self, player: int) -> None:
        super().connected(player)
        if duel := self.forming:
            duel.seats.append(player)
            self.duels[player], self.forming = duel, None
            self.pass_turn(duel, duel.seats[0])
        else:
            self.duels[player] = self.forming = Duel(player)

    def pass_turn(self, duel: Duel, player: int) -> None:
        duel.turn = player
        self.demand(player, "a prompt for the player whose turn it is", YourTurn, DuelOver)

    def demand(self, player: int, rule: str, *types: type[Message], or_close: bool = False) -> None:
        self.expect(player, rule, lambda message: isinstance(message, types), or_close=or_close, meanwhile=is_waiting)

    def sent(self, player: int, message: Message) -> None:
        if isinstance(message, Shot) and self.duels[player].turn == player:
            self.fire(player, message)
        elif isinstance(message, Shot):
            self.expect(
                player,
                "a refusal of a shot out of turn",
                lambda reply: isinstance(reply, Waiting | Rejected | Closing),
            )

    def sent_badly(self, player: int, item: Message | DecodeError) -> tuple[type[Message], ...]:
        return () if self.duels[player].turn == player else (Waiting,)

    def answered(self, player: int, is_last: bool) -> None:
        duel = self.duels[player]
        if duel.is_abandoned:
            self.demand(player, ALONE, YourTurn, DuelOver, Closing, or_close=True)
        elif self.charts[player].hits == SHIPS:
            self.demand(duel.other(player), "the ending, for both players", DuelOver)
        else:
            self.pass_turn(duel, duel.other(player))

    def received(self, player: int, message: Message) -> None:
        if (duel := self.duels.get(player)) is None:
            return
        if isinstance(message, YourTurn):
            self.require(duel.turn == player, "no prompt for a player out of turn")
        if isinstance(message, DuelOver):
            self.check_ending(duel, player, message)
        else:
            self.check_answer(player, message)

    def check_ending(self, duel: Duel, player: int, ending: DuelOver) -> None:
        self.require(len(duel.seats) == 2, "no ending before there is an opponent")
        first, second = (self.charts[seat] for seat in duel.seats)
        scores = {ending.first: ending.first_hits, ending.second: ending.second_hits}
        self.require_equal(scores, {1: first.hits, 2: second.hits}, "both players' true scores in the ending")
        if ending.cells:
            self.check_final_board(player, ending.cells)
        if duel.is_abandoned:
            return
        is_fair = SHIPS in (first.hits, second.hits) or first.attempts == second.attempts > 0
        self.require(is_fair, "as many attempts for both players", f"they had {first.attempts} and {second.attempts}")
        self.require_equal(
            ending.winner, duel_winner(first.hits, second.hits), "the player with more hits as the winner"
        )
        if not duel.is_over:
            duel.is_over = True
            self.demand(duel.other(player), "the ending, for both players", DuelOver)

    def left(self, player: int) -> None:
        duel = self.duels.get(player)
        if duel is self.forming:
            self.forming = None
        elif duel and not duel.is_over:
            duel.is_over = duel.is_abandoned = True
            other = duel.other(player)
            if duel.turn != other or self.expected[other]:
                duel.turn = other  # passing it the turn will do too
                self.expected[other].clear()
                self.demand(other, ALONE, YourTurn, DuelOver, Closing, or_close=True)
            self.may_close.add(other)

    def suggest(self, random: Random, present: Sequence[int]) -> tuple[int, Message] | None:
        movers = [player for player in present if self.duels[player].turn == player]
        return (player := random.choice(movers), self.charts[player].untried(random)) if movers else None
