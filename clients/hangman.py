"""Hangman in the terminal."""

from random import Random
from typing import Any

from rich.text import Text

from wireproto import Client, Message
from wireproto.games.hangman import EndGame, Error, Guess, Hangman, Login, Renamed, State
from wireproto.games.hangman.gallows import GALLOWS
from wireproto.games.hangman.rules import Attendance, fold, lives_left
from wireproto.terminal import Hint, View, styled

from .hangman_bot import play

MAX_SEATS = 1000
LAST_LOOK = 3  # seconds for which the end of a round stays in view


class HangmanView(View[Hangman]):
    title = "Forca"
    help = 'Type a letter, or the whole word; in quotes, if it is "sair" or "ajuda".'
    name_question = "Your name:"

    def __init__(self) -> None:
        self.round: State | EndGame | None = None
        self.last_result = Text()
        self.seats: list[str] = []
        """The order of turns. Only that shows who joins and who leaves."""
        self.attendance = Attendance()
        self.guess = ""
        self.wrong_words: list[str] = []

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
                self.pass_turn(message.turn)
                self.round = message
            case EndGame():
                self.conclude(message)
        self.my_turn = isinstance(self.round, State) and self.round.turn == self.name

    def narrate(self, now: State | EndGame) -> None:
        """Say what the player whose turn it was has done."""
        if not isinstance(before := self.round, State):
            return
        is_ours, is_won = before.turn == self.name, isinstance(now, EndGame) and now.winner is not None
        who, is_missed = "You" if is_ours else before.turn, False
        if len(now.tried) > len(before.tried):
            is_hit = now.mask != before.mask
            self.say(f"{who} tried {now.tried[-1]}: {'yes' if is_hit else 'no'}.", "green" if is_hit else "")
        elif not is_won and (now.picture != before.picture or isinstance(now, EndGame)):
            self.wrong_words += [self.guess] * is_ours
            self.say(f"You tried {self.guess}: no." if is_ours else f"{who} tried a wrong word.")
        elif not is_won:
            is_missed = self.turn_clock.has_run_out or is_ours
            if is_missed or not self.turn_clock.allowed:
                self.say(f"{who} ran out of time." if is_missed else f"{who} made no new guess.")
            else:
                self.say(f"{who} left, or tried a letter again.")
        self.attendance.note_turn(before.turn, has_guessed=not is_missed)

    def pass_turn(self, name: str) -> None:
        seats = self.seats  # from the next player to the last one
        if name in seats:
            for skipped in seats[: seats.index(name)]:
                self.say(f"{skipped} left the table.")
                self.attendance.forget(skipped)
            del seats[: seats.index(name) + 1]
        elif name != self.name:
            self.say(f"{name} {'joined' if self.name in seats else 'is at'} the table.")
        seats[:] = [*seats[-MAX_SEATS:], name]
        self.turn_clock.start(self.attendance.share_for(name))

    def conclude(self, end: EndGame) -> None:
        self.narrate(end)
        if end.winner is None:
            result, style = "Out of lives." + (f" The word was {end.word}." if end.word else ""), "bold red"
        else:
            result, style = f"{'You' if end.winner == self.name else end.winner} won: {end.mask}", "bold green"
        self.round, self.last_result, self.wrong_words = end, styled(f"\nLast round: {result}", style), []
        self.say(result, style)
        self.turn_clock.stop()
        self.pause(LAST_LOOK)

    def sent(self, message: Message) -> None:
        self.my_turn, self.guess = False, message.text if isinstance(message, Guess) else ""

    def read(self, line: str) -> Message:
        guess = line.strip('"“” ').lower()
        if not (letters := fold(guess)).isalpha():
            raise Hint(self.help)
        if not (self.my_turn and self.round):
            raise Hint("Wait for your turn.")
        if letters in (*self.round.tried, *map(fold, self.wrong_words)):
            raise Hint(f"{guess} has been tried already.")
        size = len(fold(self.round.mask))
        fits_in_bytes = len(guess.encode()) == len(self.round.mask)  # as the earlier server counts
        if len(letters) not in (1, size) and not (fits_in_bytes and self.round.picture not in GALLOWS):
            raise Hint(f"{guess} cannot be the word, which has {size} letters. Type one letter at a time.")
        return Guess(guess)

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
        tried = " ".join([*state.tried, *self.wrong_words])
        return Text.assemble(turn, styled(f"\nLives: {lives}\nTried: {tried}"), self.last_result)

    def bot(self, client: Client[Any, Any], random: Random) -> None:
        self.name = self.name or "robô"
        play(client, self.name)
