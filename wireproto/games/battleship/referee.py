"""Battleship's referees, for the fuzzer. They never know the ships, or how many attempts a server allows."""

from collections.abc import Sequence
from random import Random
from typing import Any

from wireproto import DecodeError, Message
from wireproto.fuzz import Foul, Referee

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
                self.expect(player, "a Board of the shots so far, and the count of Attempts", board)
            return isinstance(message, Result)

        def board(message: Message) -> bool:
            if message == Board(chart.cells):
                self.expect(player, "the count of Attempts, which errors do not raise", attempts)
                return True
            return attempts(message, is_last=True)

        def attempts(message: Message, is_last: bool = False) -> bool:
            self.answered(player, is_last or chart.hits == SHIPS)
            return message == Attempts(chart.attempts)

        if chart.has_tried(shot):
            self.expect(player, "an error for a repeated shot", self.is_error, meanwhile=is_prompt)
        else:
            self.expect(player, "a Result for a new shot", result, meanwhile=is_prompt)

    def answered(self, player: int, is_last: bool) -> None:
        raise NotImplementedError

    def check_final_board(self, player: int, cells: Cells | None) -> None:
        if cells is not None:
            chart, ships = self.charts[player], sum(row.count(Cell.SHIP) for row in cells)
            shots = tuple(tuple(Cell.UNKNOWN if cell is Cell.SHIP else cell for cell in row) for row in cells)
            if shots != chart.cells or ships + chart.hits != SHIPS:
                raise Foul("a final board with the player's own shots and all ten ships")


class SoloReferee(ShotReferee, Referee[Battleship]):
    def sent(self, player: int, message: Message) -> None:
        if isinstance(message, Shot):
            self.fire(player, message)

    def answered(self, player: int, is_last: bool) -> None:
        if is_last:
            self.expect(player, "the ending, after the last shot", lambda m: isinstance(m, GameOver | Closing))

    def received(self, player: int, message: Message) -> None:
        if isinstance(message, GameOver):
            if message.hits != self.charts[player].hits:
                raise Foul("the true count of hits in the ending", f"got {message.hits}")
            self.check_final_board(player, message.cells)
        elif not self.check(player, message) and isinstance(message, Result | Board | Attempts):
            raise Foul("one answer for each shot", f"got {type(message).__name__}")

    def suggest(self, random: Random, present: Sequence[int]) -> tuple[int, Message] | None:
        player = random.choice(present)
        return player, self.charts[player].untried(random)


class Duel:
    def __init__(self, first: int) -> None:
        self.seats = [first]
        self.turn: int | None = None
        self.is_abandoned = self.is_over = False

    def other(self, player: int) -> int:
        return self.seats[player == self.seats[0]]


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
        if isinstance(message, YourTurn) and duel.turn != player:
            raise Foul("no prompt for a player out of turn")
        if isinstance(message, DuelOver):
            self.check_ending(duel, player, message)
        elif not self.check(player, message) and isinstance(message, Result | Board | Attempts):
            raise Foul("one answer for each shot in turn", f"got {type(message).__name__}")

    def check_ending(self, duel: Duel, player: int, ending: DuelOver) -> None:
        if len(duel.seats) < 2:
            raise Foul("no ending before there is an opponent")
        first, second = (self.charts[seat] for seat in duel.seats)
        if {ending.first: ending.first_hits, ending.second: ending.second_hits} != {
            1: first.hits,
            2: second.hits,
        }:
            raise Foul("both players' true scores in the ending")
        self.check_final_board(player, ending.cells)
        if duel.is_abandoned:
            return
        if SHIPS not in (first.hits, second.hits) and (first.attempts != second.attempts or not first.attempts):
            raise Foul("as many attempts for both players")
        if ending.winner != duel_winner(first.hits, second.hits):
            raise Foul("the player with more hits as the winner", f"got {ending.winner or 'a draw'}")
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
