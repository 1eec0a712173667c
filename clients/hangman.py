"""Hangman in the terminal."""

from random import Random
from typing import Any

from rich.text import Text

from wireproto import Client, Message
from wireproto.games.hangman import EndGame, Error, Guess, Hangman, Login, Renamed, State
from wireproto.games.hangman.rules import fold, lives_left
from wireproto.terminal import Hint, View, styled

from .hangman_bot import play


class HangmanView(View[Hangman]):
    title = "Forca"
    help = "Type a letter, or the whole word."
    name_question = "Your name:"

    def __init__(self) -> None:
        self.round: State | EndGame | None = None
        self.last_result = Text()

    def opening(self) -> list[Message]:
        return [Login(self.name)]

    def received(self, message: Message) -> None:
        self.complaint = None
        match message:
            case Renamed(name):
                self.name = name
                self.say(f"That name is taken, so you are {name}.")
            case Error(reason):
                self.say(reason, "yellow")
                self.complaint = reason
            case State():
                self.narrate(message)
                self.round = message
            case EndGame():
                self.conclude(message)
        self.my_turn = isinstance(self.round, State) and self.round.turn == self.name

    def narrate(self, now: State) -> None:
        before = self.round
        if isinstance(before, State):
            who = "You" if before.turn == self.name else before.turn
            if len(now.tried) > len(before.tried):
                is_hit = now.mask != before.mask
                self.say(f"{who} tried {now.tried[-1]}: {'yes' if is_hit else 'no'}.", "green" if is_hit else "")
            elif now.picture != before.picture:
                self.say(f"{who} tried a wrong word.")

    def conclude(self, end: EndGame) -> None:
        if end.winner is None:
            result, style = "Out of lives." + (f" The word was {end.word}." if end.word else ""), "bold red"
        else:
            result, style = (
                f"{'You' if end.winner == self.name else end.winner} won: {end.mask}",
                "bold green",
            )
        self.round, self.last_result = end, styled(f"\nLast round: {result}", style)
        self.say(result, style)

    def sent(self, message: Message) -> None:
        self.my_turn = False

    def read(self, line: str) -> Message:
        if not fold(line).isalpha():
            raise Hint(self.help)
        if not self.my_turn:
            raise Hint("Wait for your turn.")
        if self.round and fold(line) in self.round.tried:
            raise Hint(f"{line} has been tried already.")
        return Guess(line.lower())

    def picture(self) -> Text:
        if self.round is None:
            return Text()
        picture, newest = styled(self.round.picture.strip("\n"), "yellow"), self.round.tried[-1:]
        picture.append("\n\n")
        for letter in self.round.mask:
            picture.append(styled(letter, "bold green reverse" if fold(letter) in newest else "bold") + " ")
        return picture

    def status(self) -> Text:
        if not isinstance(state := self.round, State):
            return Text()
        turn = Text("Your turn.", "bold green") if state.turn == self.name else styled(f"{state.turn}'s turn.")
        lives = lives_left(state.mask, state.tried, state.picture)
        return Text.assemble(turn, styled(f"\nLives: {lives}\nTried: {' '.join(state.tried)}"), self.last_result)

    def bot(self, client: Client[Any, Any], random: Random) -> None:
        self.name = self.name or "robô"
        play(client, self.name)
