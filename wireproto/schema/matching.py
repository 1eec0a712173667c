"""Match a form with several free texts in linear time, where a regular expression would try every way to split it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from .text import Text, Word

MAX_EXTRA_SEPARATORS = 2  # with no more than this beyond the form's own, the regular expression backtracks little


class Match:
    """The part of `re.Match` that a template uses."""

    def __init__(self, groups: list[str], end: int) -> None:
        self._groups, self._end = groups, end

    def groups(self) -> Sequence[str]:
        return self._groups

    def end(self) -> int:
        return self._end


class Splitter:
    """For the form `pieces[0] texts[0] pieces[1] ... texts[-1] pieces[-1]`, whose pieces are patterns.

    Working backwards, it finds where each piece could stand with a match for all that follows. Each text then ends
    at the last such place in its reach, as it would in `regex`; or at the first, if it has a `stop` pattern.
    """

    def __init__(
        self, regex: re.Pattern[str], pieces: list[str], texts: list[Text], stops: list[str | None], literals: list[str]
    ) -> None:
        self._regex = regex
        self._texts = texts
        self._pieces = [re.compile(piece, regex.flags) for piece in pieces]
        self._last_in_full = re.compile(f"{pieces[-1]}\\Z", regex.flags)
        self._stops = [re.compile(f"(?={stop})", regex.flags) if stop else None for stop in stops]
        separators = {literal[:1] for literal in literals}
        if " " in separators:
            separators.add("\t")
        self._separators = re.compile("|".join(map(re.escape, separators)), regex.flags)
        self._max_separators = (
            len(self._separators.findall("".join(literals))) + MAX_EXTRA_SEPARATORS if all(literals) else -1
        )

    def fullmatch(self, text: str) -> re.Match[str] | Match | None:
        if len(self._separators.findall(text)) <= self._max_separators:
            return self._regex.fullmatch(text)
        return self._split(text, self._last_in_full)

    def match(self, text: str) -> Match | None:
        return self._split(text, self._pieces[-1])

    def _split(self, text: str, last: re.Pattern[str]) -> Match | None:
        if (first := self._pieces[0].match(text)) is None:
            return None
        pieces = [*self._pieces[1:-1], last]
        places: list[list[int]] = [[] for _ in pieces]
        forbidden = [_positions(_forbidden(field), text) for field in self._texts]
        stops = [_positions(stop, text) for stop in self._stops]

        def end_of(index: int, start: int) -> int | None:
            """Where `texts[index]` ends if it begins at `start`, or None if the rest cannot then match."""
            field, ends = self._texts[index], places[index]
            reach = min(forbidden[index][bisect_left(forbidden[index], start)], start + (field.longest or len(text)))
            if self._stops[index]:
                least = stops[index][bisect_left(stops[index], min(start + field.shortest, len(text)))]
                reach = min(reach, least)
            else:
                least = start + field.shortest
            count = bisect_right(ends, reach)
            return ends[count - 1] if count and ends[count - 1] >= max(least, start + field.shortest) else None

        for index in reversed(range(len(pieces))):
            at = first.end()
            while at <= len(text) and (match := pieces[index].search(text, at)):
                if index == len(pieces) - 1 or end_of(index + 1, match.end()) is not None:
                    places[index].append(match.start())
                at = match.start() + 1
        groups, at = list(first.groups()), first.end()
        for index, piece in enumerate(pieces):
            if (end := end_of(index, at)) is None or (match := piece.match(text, end)) is None:
                return None
            groups += [text[at:end], *match.groups()]
            at = match.end()
        return Match(groups, at)


def _forbidden(field: Text) -> re.Pattern[str] | None:
    """A pattern for the characters that the field cannot hold, or None if it takes any."""
    return re.compile(r"\s") if isinstance(field, Word) else None if field.multiline else re.compile("\n")


def _positions(pattern: re.Pattern[str] | None, text: str) -> list[int]:
    """Where each match starts, and then the end of the text."""
    return [*(match.start() for match in (pattern.finditer(text) if pattern else ())), len(text)]
