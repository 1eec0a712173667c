"""Tic-tac-toe in the terminal."""

import re
from random import Random
from typing import Annotated, Any

from rich.text import Text

from wireproto import Client, Message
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
from wireproto.terminal import Hint, View

from .tictactoe_bot import play

COLOURS = {Mark.X: "bold magenta", Mark.O: "bold cyan"}
RESULTS = {
    Outcome.WIN: Text("You win!", "bold green"),
    Outcome.LOSE: Text("You lose.", "bold red"),
    Outcome.DRAW: Text("A draw.", "bold yellow"),
}


class TicTacToeView(View[TicTacToe]):
    title = "Tic-tac-toe"
    help = "Type the number of a free cell, 0 to 8."
    opponents = 1

    def __init__(self, best: Annotated[bool, "The bot plays its best, and never loses."] = False) -> None:
        self.best = best
        self.board = Board()
        self.mark: Mark | None = None
        self.last_cell: int | None = None
        self.outcome: Outcome | None = None

    def opening(self) -> list[Message]:
        return [Hello()]

    def received(self, message: Message) -> None:
        match message:
            case Seated(mark):
                self.mark = mark
                self.say(f"You are {mark}. O moves first.")
                if mark is Mark.O:  # X is not told when its opponent arrives
                    self.turn_clock.start()
            case Moved(mark, cell):
                self.board, self.last_cell = self.board._replace(turn=mark).play(cell), cell
                self.say(f"{'You' if mark is self.mark else mark} took {cell}.")
                self.turn_clock.start()
            case Invalid(id, reason):
                usual = "not your turn" if id == ErrorId.NOT_YOUR_TURN else f"error {id}"
                self.say(f"The server refused that: {reason or usual}", "yellow")
            case GameOver(outcome):
                self.over, self.outcome = True, outcome
                if outcome is Outcome.WIN and not self.board.is_over:
                    self.say("Your opponent ran out of time." if self.turn_clock.has_run_out else "Your opponent left.")
            case Disconnect(_, reason):
                self.over, self.failure = True, f"the server ended the game: {reason or 'no reason given'}"
        self.my_turn = self.board.turn is self.mark and not self.board.is_over

    def sent(self, message: Message) -> None:
        self.my_turn = False

    def read(self, line: str) -> Message:
        if number := re.fullmatch(r"(?:move\s*)?0*([0-8])", line, re.IGNORECASE):
            cell = int(number[1])
        elif square := re.fullmatch(r"([abc])[\s,;]*([123])", line.lower()):
            cell = 3 * (int(square[2]) - 1) + "abc".index(square[1])
        else:
            raise Hint(self.help)
        if self.board.cells[cell]:
            raise Hint(f"Cell {cell} is taken.")
        return Move(cell)  # whose turn it is, the server knows best

    def picture(self) -> Text:
        rows = [Text("│").join(self._cell(3 * row + column) for column in range(3)) for row in range(3)]
        return Text("\n───┼───┼───\n").join(rows)

    def _cell(self, cell: int) -> Text:
        if (mark := self.board.cells[cell]) is None:
            return Text(f" {cell} ", "dim")
        return (
            Text(f"[{mark}]", f"{COLOURS[mark]} reverse")
            if cell == self.last_cell
            else Text(f" {mark} ", COLOURS[mark])
        )

    def status(self) -> Text:
        if self.over or self.board.is_over or not self.mark:
            return RESULTS[self.outcome] if self.outcome else Text()
        if self.board.turn is self.mark:
            return Text(f"Your turn, {self.mark}.", "bold green")
        return Text(
            "Waiting for an opponent to move first..." if self.last_cell is None else f"{self.board.turn}'s turn."
        )

    def bot(self, client: Client[Any, Any], random: Random) -> None:
        play(client, random, self.best)
