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


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """`text` as guesses are compared: with no case, accents, spaces or hyphens."""
    bare = (unicodedata.normalize("NFD", character)[0] for character in composed(text).lower())
    return "".join(c for c in bare if not (c in SEPARATORS or c.isspace() or unicodedata.combining(c)))


def clean_word(text: str) -> str:
    word = composed(" ".join(text.lower().split()))
    if len(word) > MAX_WORD or not fold(word) or not all(c.isalpha() or c in SEPARATORS for c in word):
        raise ValueError(f"{text.strip()[:MAX_WORD]!r} is not a word: use up to {MAX_WORD} letters, spaces and hyphens")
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
