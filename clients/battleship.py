"""Battleship in the terminal."""

import re
from itertools import zip_longest
from random import Random
from typing import Annotated, Any

from rich.text import Text

from wireproto import Client, Message
from wireproto.games.battleship import (
    COLUMNS,
    ROWS,
    Attempts,
    Battleship,
    BattleshipDuel,
    Board,
    Cell,
    Cells,
    Closing,
    DuelOver,
    Farewell,
    GameOver,
    Pause,
    Rejected,
    Result,
    Shot,
    Waiting,
    Welcome,
    YourTurn,
)
from wireproto.games.battleship.rules import ATTEMPTS, SHIPS, Chart
from wireproto.terminal import Hint, View

from .battleship_bot import play

EARLIER_DUEL_ATTEMPTS = 10  # on the server whose ending has no board
LOOKS = {
    Cell.UNKNOWN: ("·", "blue"),
    Cell.HIT: ("O", "bold green"),
    Cell.MISS: ("X", "red"),
    Cell.SHIP: ("S", "bold yellow"),
}


class SeaView(View[Any]):
    """What both modes share."""

    help = "Type a cell, from A1 to O15. O is a hit, X a miss, S a ship that got away."

    def __init__(self, attempts: Annotated[int, "Shots for each player."] = ATTEMPTS) -> None:
        self.max_attempts = attempts  # the wire does not say
        self.chart = Chart()
        self.unanswered: list[Shot] = []
        self.last_shot: Shot | None = None
        self.column = ""
        self.headline = Text()

    def received(self, message: Message) -> None:
        shot = self.unanswered.pop(0) if self.unanswered and isinstance(message, Result | Rejected) else None
        match message:
            case Result(hit) if shot:
                self.chart.record(shot, hit)
                self.last_shot = shot
                self.say(f"{shot.column}{shot.row}: {'Acertou!' if hit else 'Errou!'}", "bold green" if hit else "")
            case Rejected(problem):
                self.say(problem, "yellow")
            case Board(cells):
                self.chart.cells = cells
            case Attempts(count):
                self.chart.attempts = count
            case Closing(reason):
                self.finish("Fim de jogo!", "bold")
                self.failure = f"the server ended the game: {reason}" if reason not in ("", Farewell.QUIT) else None

    def finish(self, headline: str, style: str) -> None:
        self.over, self.my_turn, self.headline = True, False, Text(headline, style)

    def take_turn(self) -> None:
        self.my_turn, self.headline = True, Text("Your turn.", "bold green")

    def sent(self, message: Message) -> None:
        self.my_turn = False
        self.unanswered += [message] if isinstance(message, Shot) else []

    def read(self, line: str) -> Message | None:
        typed = f"{self.column} {line}" if self.column and line.isdigit() else line
        self.column, self.prompt = "", View.prompt
        cell = re.fullmatch(r"([A-Z])[\s,;:.-]*([0-9]{1,4})?", typed.upper())
        if not cell or cell[1] not in COLUMNS or int(cell[2] or 1) not in ROWS:
            raise Hint("Type a letter from A to O and a number from 1 to 15, as in B7.")
        if not cell[2]:
            self.column, self.prompt = cell[1], "Digite o número: "
            return None
        if self.chart.has_tried(shot := Shot(cell[1], int(cell[2]))):
            raise Hint(f"You have tried {shot.column}{shot.row} already.")
        if not self.my_turn:
            raise Hint("Wait for your turn.")
        return shot

    def picture(self) -> Text:
        return Text("\n").join([Text(f"    {' '.join(COLUMNS)}"), *(self.draw_row(row, " ") for row in ROWS)])

    def small_picture(self) -> Text:
        """The top half beside the bottom half."""
        heading, rows = Text(f"   {COLUMNS}"), [self.draw_row(row, "") for row in ROWS]
        halves = zip_longest([heading, *rows[:8]], [heading, *rows[8:]], fillvalue=Text())
        return Text("\n").join(top + "    " + bottom for top, bottom in halves)

    def draw_row(self, row: int, gap: str) -> Text:
        last = COLUMNS.index(self.last_shot.column) if self.last_shot and self.last_shot.row == row else -2
        brackets = {last: "[", last + 1: "]"} if gap else {}
        line = Text(f"{row:>2} ")
        for column, cell in enumerate(self.chart.cells[row - 1]):
            mark, style = LOOKS[cell]
            line.append(brackets.get(column, gap))
            line.append(mark, f"{style} reverse" if column == last else style)
        return line.append(brackets.get(len(COLUMNS), ""))

    def reveal(self, full: Cells) -> None:
        """Add the ships that got away. The earlier solo server's full board has every ship, and no shot."""
        self.chart.cells = tuple(
            tuple(theirs if ours is Cell.UNKNOWN else ours for ours, theirs in zip(*rows, strict=True))
            for rows in zip(self.chart.cells, full, strict=True)
        )

    def status(self) -> Text:
        used, most = self.chart.attempts, self.max_attempts
        left = f", {most - used} of {most} left" if used < most and not self.over else ""
        return Text.assemble(self.headline, f"\nHits: {self.chart.hits} of {SHIPS}\nAttempts: {used} used{left}")

    def bot(self, client: Client[Any, Any], random: Random) -> None:
        play(client, random)


class SoloView(SeaView, View[Battleship]):
    title = "Batalha Naval"

    def received(self, message: Message) -> None:
        super().received(message)
        match message:
            case Welcome() | Attempts() | Rejected():
                self.take_turn()
            case GameOver(cells, hits, shots):
                self.chart.cells, self.chart.hits = shots or self.chart.cells, hits
                self.reveal(cells)
                self.finish(f"Fim de jogo! You sank {hits} of {SHIPS} ships.", "bold green" if hits else "bold")


class DuelView(SeaView, View[BattleshipDuel]):
    title = "Batalha Naval: duel"
    opponents = 1
    seat = 0
    previous: Message | None = None

    def received(self, message: Message) -> None:
        super().received(message)
        match message:
            case Welcome():
                self.await_server()  # a solo server would say no more
            case YourTurn():
                self.seat = self.seat or 2  # the first to arrive has been told to wait for the second
                if not isinstance(self.previous, Rejected):
                    self.turn_clock.start()
                self.take_turn()
            case Waiting(Pause.FOR_OPPONENT):
                self.seat, self.headline = 1, Text("Waiting for an opponent...")
            case Waiting() | Result():
                self.seat, self.headline = self.seat or 2, Text("Your opponent's turn.")
                self.turn_clock.start()
            case DuelOver():
                self.conclude(message)
        self.previous = message

    def conclude(self, ending: DuelOver) -> None:
        self.reveal(ending.cells or self.chart.cells)
        scores = {ending.first: ending.first_hits, ending.second: ending.second_hits}
        for seat, hits in scores.items():
            self.say(f"Jogador {seat}{' (you)' if seat == self.seat else ''}: {hits} sunk")
        self.say(self.why_it_ended(ending, scores))
        if ending.winner is None:
            self.finish("Fim de jogo! A draw.", "bold yellow")
        elif ending.winner == self.seat:
            self.finish("Fim de jogo! You win!", "bold green")
        else:
            self.finish(f"Fim de jogo! Jogador {ending.winner} wins.", "bold red")

    def why_it_ended(self, ending: DuelOver, scores: dict[int, int]) -> str:
        """The wire does not say. A whole duel ends at the tenth hit, or at the second player's last shot."""
        if SHIPS in scores.values():
            return "Every ship of a fleet is sunk."
        most = self.max_attempts if ending.cells else min(self.max_attempts, EARLIER_DUEL_ATTEMPTS)
        is_ahead, was_our_shot = scores.get(self.seat, 0) > min(scores.values()), isinstance(self.previous, Attempts)
        may_be_whole = is_ahead and self.seat == 1 and isinstance(self.previous, Waiting)
        if self.turn_clock.has_run_out and ending.winner == self.seat:
            return "Your opponent ran out of time."
        if ending.winner != self.seat or (was_our_shot and is_ahead) or (may_be_whole and self.chart.attempts >= most):
            return "No attempts are left."
        doubt = f", unless this server gives only {self.chart.attempts} attempts" * may_be_whole
        return f"Your opponent left{doubt}."
