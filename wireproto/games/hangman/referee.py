"""Hangman's referee, for the fuzzer. It checks only lower-case ASCII names and guesses: the rules leave others open."""

from collections.abc import Sequence
from random import Random
from string import ascii_lowercase

from wireproto import DecodeError, Message
from wireproto.fuzz import Referee, Undecidable

from . import EndGame, Error, Guess, Hangman, Login, State
from .gallows import LIVES
from .rules import BY_FREQUENCY, HIDDEN, fold

NAMES = ("ana", "bia", "caio", "davi", "eva", "gil", "ivo", "lia")


def is_plain(text: str) -> bool:
    return 0 < len(text) <= 16 and all(letter in ascii_lowercase for letter in text)


def repeats(state: State | None, message: Message) -> bool:
    """Whether `message` is a State that tells of no guess, as one for a newcomer or a passed turn does."""
    if not (state and isinstance(message, State)):
        return False
    return (message.mask, message.tried, message.picture) == (state.mask, state.tried, state.picture)


class HangmanReferee(Referee[Hangman]):
    players = 2

    def __init__(self) -> None:
        super().__init__()
        self.names: dict[int, str] = {}
        self.state: State | None = None
        self.departed: set[str] = set()
        self.errors = 0
        self.errors_are_known = False

    def sent(self, player: int, message: Message) -> None:
        if isinstance(message, Login):
            if not is_plain(message.name) or message.name in {*self.names.values(), *self.departed}:
                raise Undecidable
            self.expect(player, "a State in reply to Login", lambda reply: self.seat(player, message.name, reply))
        elif isinstance(message, Guess) and self.state and self.state.turn == self.names.get(player):
            if not is_plain(message.text):
                raise Undecidable
            self.await_outcome(player, message.text, self.state)

    def await_outcome(self, player: int, guess: str, before: State) -> None:
        must_differ = len(self.names) > 1 or (len(guess) == 1 and guess not in before.tried)
        self.expect(
            player,
            "a State or an EndGame in reply to a guess in turn",
            lambda reply: isinstance(reply, State | EndGame) and self.check_guess(player, guess, before, reply),
            meanwhile=lambda m: must_differ and repeats(before, m) and m.turn in {before.turn, *self.departed},
        )

    def sent_badly(self, player: int, item: Message | DecodeError) -> tuple[type[Message], ...]:
        if isinstance(item, Message) or item.message_type:  # the original server accepts these, so the rules are open
            raise Undecidable
        return ()

    def seat(self, player: int, name: str, reply: Message) -> bool:
        if not isinstance(reply, State):
            return False
        if not self.names:
            self.start_round(reply)
        elif not repeats(self.state, reply) or reply.turn == name:
            raise Undecidable  # it may be at another table
        self.names[player] = name
        return True

    def start_round(self, state: State) -> None:
        self.state, self.errors_are_known = state, not state.tried
        self.errors = sum(is_plain(letter) and letter not in fold(state.mask) for letter in state.tried)

    def check_guess(self, player: int, guess: str, before: State, reply: State | EndGame) -> bool:
        winner = reply.winner if isinstance(reply, EndGame) else None
        if winner is not None:
            self.require_equal(winner, before.turn, "the player who guessed as the winner")
        if len(guess) == 1:
            self.check_letter(guess, before, reply, is_won=winner is not None)
        else:
            self.errors_are_known = False  # a wrong word may cost a life, or the round
        for other in self.names.keys() - {player}:
            rule = "each guess's outcome, for the whole table"
            self.expect(other, rule, reply, meanwhile=lambda message: message != reply and repeats(before, message))
        if isinstance(reply, EndGame):
            for seated in self.names:
                self.expect(seated, "a State for the next round, with no letters tried", self.is_new_round)
        else:
            has_passed = reply.turn != before.turn or len(self.names) == 1
            self.require(has_passed, "the turn passes after every guess", f"it stayed with {reply.turn!r}")
            self.state = reply
        return True

    def is_new_round(self, message: Message) -> bool:
        if isinstance(message, State):
            self.start_round(message)
        return isinstance(message, State) and not message.tried

    def check_letter(self, letter: str, before: State, reply: State | EndGame, is_won: bool) -> None:
        changes = [(old, new) for old, new in zip(before.mask, reply.mask, strict=False) if old != new]
        is_lost = isinstance(reply, EndGame) and not is_won
        is_right = is_lost or all(old == HIDDEN and (not new.isascii() or fold(new) == letter) for old, new in changes)
        self.require(is_right, "a mask that gains only the letter guessed", f"{before.mask!r} became {reply.mask!r}")
        if isinstance(reply, State):
            rule = "the letter among those tried, with all the earlier ones"
            self.require_equal(sorted(set(reply.tried)), sorted({*before.tried, letter}), rule)
        self.errors += letter not in before.tried and (is_lost or not changes)
        is_right = is_lost or is_won != (HIDDEN in reply.mask)
        self.require(is_right, "a win just when the word is complete", f"the mask is {reply.mask!r}")
        is_right = is_lost == (self.errors >= LIVES) or (is_lost and not self.errors_are_known)
        self.require(is_right, f"a loss at the {LIVES}th error", f"there have been {self.errors}")

    def received(self, player: int, message: Message) -> None:
        if self.check(player, message) or player not in self.names or isinstance(message, Error):
            return
        self.require(repeats(self.state, message), "no change in the round without a guess in turn", f"got {message}")
        self.takes_turn(message)

    def takes_turn(self, message: Message) -> bool:
        if not isinstance(message, State) or not repeats(self.state, message):
            raise Undecidable
        self.state = self.state if message.turn in self.departed else message
        return True

    def left(self, player: int) -> None:
        if (name := self.names.pop(player, None)) is None:
            return
        self.departed.add(name)
        for other in self.names if self.state and self.state.turn == name else ():
            self.expect(
                other,
                "a passed turn, when its player has left",
                self.takes_turn,
                or_close=True,
                meanwhile=lambda message: isinstance(message, State) and message.turn in self.departed,
            )

    def suggest(self, random: Random, present: Sequence[int]) -> tuple[int, Message] | None:
        for player in present:
            if player not in self.names:
                return player, Login(NAMES[player % len(NAMES)])
        mover = next((p for p in present if self.state and self.names[p] == self.state.turn), None)
        if mover is None or self.state is None:
            return None
        letters = [letter for letter in BY_FREQUENCY if letter not in self.state.tried] or ["a"]
        guess = random.choice([letters[0], letters[0], random.choice(letters), random.choice(ascii_lowercase)])
        # Now and then the guess is out of turn, or is a whole word.
        player = mover if random.random() < 0.95 else random.choice(present)
        return player, Guess(guess if random.random() < 0.97 else "nenhuma")
