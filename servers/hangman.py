"""Hangman: tables that players drop in on, playing one round after another."""

from pathlib import Path
from typing import Annotated

from wireproto import Fault, Handler, Lobby, Reason, Table
from wireproto.games.hangman import EndGame, Error, Guess, Hangman, Login, Renamed, State
from wireproto.games.hangman.rules import MAX_WORD, Attendance, Round, clean_word, fold, free_name, name_problem
from wireproto.games.hangman.words import BUILT_IN, read_words

MAX_MISSED_TURNS = 3
REASONS = {
    Reason.MALFORMED: "mensagem inválida",
    Reason.MISPLACED: "mensagem fora de hora",
    Reason.BAD_INPUT: "mensagens inválidas demais",
    Reason.FULL: "servidor cheio",
    Reason.TIMED_OUT: "tempo esgotado",
    Reason.SHUTTING_DOWN: "o servidor está encerrando",
    Reason.INTERNAL: "erro no servidor",
}


class Parlour:
    def __init__(
        self,
        word: Annotated[str | None, "Play this word in every round."] = None,
        words: Annotated[Path | None, "Draw from this UTF-8 file, with a word on each line."] = None,
        table_size: Annotated[int, "Players at one table."] = 8,
    ) -> None:
        if word is not None and words is not None:
            raise ValueError("give --word or --words, not both")
        choices = read_words(words or BUILT_IN) if word is None else [clean_word(word)]
        self.lobby = Lobby(lambda: WordTable(choices), table_size, drop_in=True)


class WordTable(Table["Player"]):
    def __init__(self, words: list[str]) -> None:
        self.words, self.attendance = words, Attendance()

    def start(self) -> None:
        self.new_round()
        self.pass_turn()

    def new_round(self) -> None:
        self.round = Round(self.random.choice(self.words))

    def state(self) -> State:
        return State(self.round.mask, self.round.tried, self.round.picture, self.turn.name if self.turn else "")

    def next_turn(self) -> None:
        self.pass_turn()
        if self.turn and len(self.players) > 1:
            self.shorten_turn(self.attendance.share_for(self.turn.name))
        self.broadcast(self.state())


class Player(Handler[Hangman]):
    shared: Parlour
    table: WordTable | None = None
    name = ""
    missed_turns = 0

    def on_login(self, login: Login) -> None:
        if problem := name_problem(login.name):
            self.dismiss(problem)
            return
        self.table = self.shared.lobby.seat(self)
        self.name = free_name(login.name, [player.name for player in self.table.players])
        if self.name != login.name:
            self.send(Renamed(self.name))
        self.send(self.table.state())

    def on_guess(self, guess: Guess) -> None:
        table, folded = self.table, fold(guess.text[: 8 * MAX_WORD])
        if table is None or table.turn is not self:
            self.send(Error("não é a sua vez"))
        elif not folded.isalpha():
            self.send(Error("chute uma letra ou uma palavra"))
        else:
            self.missed_turns = 0
            table.attendance.note_turn(self.name, has_guessed=True)
            table.round.guess(folded)
            if table.round.is_won or table.round.is_lost:
                self.end_round(table)
            table.next_turn()

    def end_round(self, table: WordTable) -> None:
        round = table.round
        winner, word = (self.name, None) if round.is_won else (None, round.word)
        table.broadcast(EndGame(round.mask, round.tried, round.picture, winner, word))
        table.new_round()
        for player in table.players if self.draining else ():
            player.dismiss(REASONS[Reason.SHUTTING_DOWN])

    def turn_expired(self) -> None:
        self.missed_turns += 1
        if self.table:
            self.table.attendance.note_turn(self.name, has_guessed=False)
        if self.missed_turns == MAX_MISSED_TURNS:
            super().turn_expired()
        elif self.table:
            self.table.next_turn()

    def left(self) -> None:
        if self.table:
            self.table.attendance.forget(self.name)
            if self.table.turn is self:
                self.table.next_turn()

    def refuse(self, fault: Fault) -> None:
        self.send(Error(REASONS[fault.reason]))

    def dismiss(self, reason: str) -> None:
        self.send(Error(reason))
        self.close()
