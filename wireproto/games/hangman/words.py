"""Word lists: the built-in Portuguese one, or a file with a word on each line."""

from pathlib import Path

from .rules import clean_word

BUILT_IN = Path(__file__).with_name("words.txt")


def read_words(path: Path = BUILT_IN) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8: save it in that encoding") from None
    words = []
    for number, line in enumerate(lines, 1):
        try:
            words += [clean_word(line)] if line.strip() else []
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not words:
        raise ValueError(f"{path} is empty: put one word on each line")
    return words
