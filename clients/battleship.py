"""Battleship in the terminal."""

import re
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
        picture = Text(f"    {' '.join(COLUMNS)}")
        for row, cells in zip(ROWS, self.chart.cells, strict=True):
            last = COLUMNS.index(self.last_shot.column) if self.last_shot and self.last_shot.row == row else -2
            picture.append(f"\n{row:>2} ")
            for column, cell in enumerate(cells):
                mark, style = LOOKS[cell]
                picture.append({last: "[", last + 1: "]"}.get(column, " "))
                picture.append(mark, f"{style} reverse" if column == last else style)
            picture.append("]" if last == len(cells) - 1 else "")
        return picture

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
            case GameOver(cells, hits):
                self.chart.cells, self.chart.hits = cells, hits
                self.finish(f"Fim de jogo! You sank {hits} of {SHIPS} ships.", "bold green" if hits else "bold")


class DuelView(SeaView, View[BattleshipDuel]):
    title = "Batalha Naval: duel"
    opponents = 1
    seat = 0

    def received(self, message: Message) -> None:
        super().received(message)
        match message:
            case YourTurn():
                self.seat = self.seat or 2  # the first to arrive has been told to wait for the second
                self.take_turn()
            case Waiting(Pause.FOR_OPPONENT):
                self.seat, self.headline = 1, Text("Waiting for an opponent...")
            case Waiting() | Result():
                self.seat, self.headline = self.seat or 2, Text("Your opponent's turn.")
            case DuelOver():
                self.conclude(message)

    def conclude(self, ending: DuelOver) -> None:
        self.chart.cells = ending.cells or self.chart.cells
        scores = {ending.first: ending.first_hits, ending.second: ending.second_hits}
        for seat, hits in scores.items():
            self.say(f"Jogador {seat}{' (you)' if seat == self.seat else ''}: {hits} sunk")
        if ending.winner is None:
            self.finish("Fim de jogo! A draw.", "bold yellow")
        elif ending.winner == self.seat:
            self.finish("Fim de jogo! You win!", "bold green")
        else:
            self.finish(f"Fim de jogo! Jogador {ending.winner} wins.", "bold red")
