"""Hangman's rules."""

import unicodedata
from collections.abc import Collection
from itertools import chain, count

from .gallows import GALLOWS, LIVES

BY_FREQUENCY = "aeorsindmutclpvghqbfzjxkwy"  # in Portuguese
HIDDEN = "_"
SEPARATORS = " -'"
MAX_NAME = 32
MAX_WORD = 64
SHORT_TURN = 1 / 12  # of the usual time
_PLAIN_MARKS = str.maketrans(dict.fromkeys("‘’ʼ´`", "'") | dict.fromkeys("‐‑‒–—", "-"))


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """`text` as guesses are compared: with no case, accents, spaces or hyphens."""
    bare = (unicodedata.normalize("NFD", character)[0] for character in composed(text).lower().translate(_PLAIN_MARKS))
    return "".join(c for c in bare if not (c in SEPARATORS or c.isspace() or unicodedata.combining(c)))


def clean_word(text: str) -> str:
    word = composed(" ".join(text.lower().split())).translate(_PLAIN_MARKS)
    if len(word) > MAX_WORD or not fold(word) or not all(c.isalpha() or c in SEPARATORS for c in word):
        raise ValueError(
            f"{text.strip()[:MAX_WORD]!r} is not a word: use up to {MAX_WORD} letters, spaces, hyphens and apostrophes"
        )
    return word


def name_problem(name: str) -> str | None:
    if not name.strip():
        return "o nome está vazio"
    if len(name) > 4 * MAX_NAME or len(composed(name)) > MAX_NAME:
        return f"o nome tem mais de {MAX_NAME} caracteres"
    return None if name.isprintable() else "o nome tem caracteres de controle"


def free_name(name: str, taken: Collection[str]) -> str:
    """`name`, or if it looks like a taken one, the first numbered form of it that does not."""
    used = {composed(other).strip().casefold() for other in taken}
    base = composed(name)
    numbered = (f"{base[: MAX_NAME - len(f' {n}')].rstrip()} {n}" for n in count(2))
    return next(option for option in chain([name], numbered) if composed(option).strip().casefold() not in used)


def lives_left(mask: str, tried: Collection[str], picture: str) -> int:
    """As a player can tell: from our gallows, or under another's, from the letters that missed."""
    if picture in GALLOWS:
        return LIVES - GALLOWS.index(picture)
    return max(0, LIVES - sum(letter not in mask for letter in tried))


class Attendance:
    """Who seems to be away. Their turns are short, so that silent players cannot hold a table for long."""

    def __init__(self) -> None:
        self._is_present: dict[str, bool] = {}
        self._last_turn = ("", True)

    def note_turn(self, name: str, has_guessed: bool) -> None:
        self._is_present[name], self._last_turn = has_guessed, (name, has_guessed)

    def forget(self, name: str) -> None:
        self._is_present.pop(name, None)

    def share_for(self, name: str) -> float:
        """Of the usual time. One who has had no turn yet is taken to be like the player before."""
        before, had_guessed = self._last_turn
        return 1 if name == before or self._is_present.get(name, had_guessed) else SHORT_TURN


class Round:
    def __init__(self, word: str) -> None:
        self.word = word
        self.tried: tuple[str, ...] = ()
        self.errors = 0
        self._letters = [fold(character) for character in word]
        self._hidden = set(self._letters) - {""}

    @property
    def mask(self) -> str:
        pairs = zip(self.word, self._letters, strict=True)
        return "".join([HIDDEN if letter in self._hidden else shown for shown, letter in pairs])

    @property
    def picture(self) -> str:
        return GALLOWS[self.errors]

    @property
    def is_won(self) -> bool:
        return not self._hidden

    @property
    def is_lost(self) -> bool:
        return self.errors == LIVES

    def guess(self, folded: str) -> None:
        if folded == "".join(self._letters):
            self._hidden.clear()
        elif len(folded) > 1:
            self.errors += 1
        elif folded not in self.tried:
            self.tried += (folded,)
            self.errors += folded not in self._hidden
            self._hidden.discard(folded)
