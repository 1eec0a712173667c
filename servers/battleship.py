"""Battleship: a solo game for each connection, or a duel for each two."""

from typing import Annotated, Any

from wireproto import DecodeError, Fault, Handler, Lobby, Reason, Table
from wireproto.games.battleship import (
    DUEL_BAR,
    SOLO_BAR,
    Attempts,
    Battleship,
    BattleshipDuel,
    Board,
    Closing,
    DuelOver,
    Farewell,
    GameOver,
    Pause,
    Problem,
    Quit,
    Rejected,
    Result,
    Shot,
    Waiting,
    Welcome,
    YourTurn,
)
from wireproto.games.battleship.rules import ATTEMPTS, SHOTS, Sea, duel_winner, hide_ships

PROBE_TIME = 0.1  # seconds in which a port scan or a health check has come and gone
FAREWELLS = {
    Reason.BAD_INPUT: Farewell.BAD_INPUT,
    Reason.FULL: Farewell.FULL,
    Reason.TIMED_OUT: Farewell.TIMED_OUT,
    Reason.SHUTTING_DOWN: Farewell.SHUTTING_DOWN,
    Reason.INTERNAL: Farewell.SHUTTING_DOWN,
}


class Harbour:
    def __init__(self, attempts: Annotated[int, "Shots for each player."] = ATTEMPTS) -> None:
        if not 1 <= attempts <= len(SHOTS):
            raise ValueError(f"--attempts must be from 1 to {len(SHOTS)}")
        self.attempts = attempts
        self.lobby = Lobby(Duel)


class Gunner(Handler[Any]):
    """What both modes share."""

    shared: Harbour

    def connected(self) -> None:
        self.sea = Sea(hide_ships(self.random), self.shared.attempts)
        self.send(Welcome())

    def on_quit(self, quit: Quit) -> None:
        self.send(Closing(Farewell.QUIT))

    def left(self) -> None:
        self.send(Closing(Farewell.QUIT))  # the earlier clients spin for ever on a close without it

    def refuse(self, fault: Fault) -> None:
        if fault.closing:
            self.send(Closing(FAREWELLS[fault.reason]))
        else:
            is_off_board = isinstance(fault.cause, DecodeError) and fault.cause.path
            self.reject(Problem.OFF_BOARD if is_off_board else Problem.MALFORMED)

    def reject(self, problem: Problem) -> None:
        self.send(Rejected(problem))

    def fire(self, shot: Shot, bar: int) -> bool:
        """Take a shot and say how it went, unless it is a repeat."""
        if self.sea.has_tried(shot):
            self.reject(Problem.REPEATED)
            return False
        self.send(Result(self.sea.fire(shot), bar, bar))
        if not self.is_over():
            self.send(Board(self.sea.cells))
        self.send(Attempts(self.sea.attempts))
        return True

    def is_over(self) -> bool:
        return self.sea.is_finished


class SoloPlayer(Gunner, Handler[Battleship]):
    def on_shot(self, shot: Shot) -> None:
        if self.fire(shot, SOLO_BAR) and self.is_over():
            self.send(GameOver(self.sea.revealed(), self.sea.hits))


class Duel(Table["Duelist"]):
    def start(self) -> None:
        self.seas = [player.sea for player in self.players]
        self.next_turn()

    def next_turn(self) -> None:
        self.pass_turn()
        for player in self.players:
            player.send(YourTurn() if player is self.turn else Waiting(Pause.FOR_TURN))

    def finish(self, winner: int | None) -> None:
        hits = {seat: sea.hits for seat, sea in enumerate(self.seas, 1)}
        first, second = sorted(hits, key=lambda seat: -hits[seat])
        for player in self.players:
            player.send(
                DuelOver(
                    winner=winner,
                    first=first,
                    first_hits=hits[first],
                    second=second,
                    second_hits=hits[second],
                    cells=player.sea.revealed(),
                )
            )


class Duelist(Gunner, Handler[BattleshipDuel]):
    duel: Duel | None = None

    def connected(self) -> None:
        super().connected()
        if self.shared.lobby.would_start(self):
            self.after(PROBE_TIME, self.sit_down)
        else:
            self.sit_down()

    def sit_down(self) -> None:
        if self.duel is None:
            self.duel = self.shared.lobby.seat(self)
            if not self.duel.started:
                self.send(Waiting(Pause.FOR_OPPONENT))

    def on_shot(self, shot: Shot) -> None:
        self.sit_down()
        if self.duel is None or self.duel.turn is not self:
            self.send(Waiting(Pause.FOR_TURN))
        elif self.fire(shot, DUEL_BAR):
            if self.is_over():
                self.duel.finish(duel_winner(*(sea.hits for sea in self.duel.seas)))
            else:
                self.duel.next_turn()

    def left(self) -> None:
        super().left()
        if self.duel and self.duel.started:
            self.duel.finish(winner=2 if self.sea is self.duel.seas[0] else 1)

    def reject(self, problem: Problem) -> None:
        super().reject(problem)
        if self.duel and self.duel.turn is self:
            self.send(YourTurn())

    def is_over(self) -> bool:
        return self.sea.all_sunk or (self.duel is not None and all(sea.is_finished for sea in self.duel.seas))
