"""Tic-tac-toe: players pair as they say hello."""

from wireproto import Fault, Handler, Lobby, Reason, Table
from wireproto.games.tictactoe import (
    Disconnect,
    ErrorId,
    GameOver,
    Hello,
    Invalid,
    Mark,
    Move,
    Moved,
    Outcome,
    Seated,
    TicTacToe,
)
from wireproto.games.tictactoe.rules import Board

ERROR_IDS = {
    Reason.MALFORMED: ErrorId.MALFORMED,
    Reason.MISPLACED: ErrorId.WRONG_CONTEXT,
    Reason.BAD_INPUT: ErrorId.MALFORMED,
    Reason.FULL: ErrorId.SERVER_FULL,
    Reason.TIMED_OUT: ErrorId.TIMED_OUT,
    Reason.SHUTTING_DOWN: ErrorId.SHUTTING_DOWN,
    Reason.INTERNAL: ErrorId.SHUTTING_DOWN,
}


class Match(Table["Player"]):
    board = Board()

    def start(self) -> None:
        self.give_turn(self.players[1])  # O moves first


class Hall:
    def __init__(self) -> None:
        self.lobby = Lobby(Match)


class Player(Handler[TicTacToe]):
    shared: Hall
    match: Match | None = None

    def on_hello(self, hello: Hello) -> None:
        self.match = self.shared.lobby.seat(self)
        self.mark = Mark.O if self.match.started else Mark.X
        self.send(Seated(self.mark))

    def on_move(self, move: Move) -> None:
        match = self.match
        if match is None or match.turn is not self:
            self.send(Invalid(ErrorId.NOT_YOUR_TURN, "not your turn"))
        elif match.board.cells[move.cell]:
            self.send(Invalid(ErrorId.CELL_TAKEN, "that cell is taken"))
        else:
            match.board = match.board.play(move.cell)
            match.broadcast(Moved(self.mark, move.cell))
            match.pass_turn()
            if match.board.is_over:
                for player in match.players:
                    player.send(GameOver(match.board.outcome(player.mark)))

    def left(self) -> None:
        if self.match:
            self.match.broadcast(GameOver(Outcome.WIN))

    def refuse(self, fault: Fault) -> None:
        self.send((Disconnect if fault.closing else Invalid)(ERROR_IDS[fault.reason], fault.detail))
