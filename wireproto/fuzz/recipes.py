"""`Recipe`: a message, and where in the conversation some of its fields get their values."""

from collections import defaultdict
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from .paths import Path, name_of, values_in

MAX_CATALOGUED = 8  # messages of one class whose fields are noted; later ones seldom have others
MAX_NEARBY = 24


class Source(NamedTuple):
    """Where a field's value comes from: the field at `path` of an earlier reply, or request, of class `cls`."""

    is_reply: bool
    cls: type[Any] | None
    path: Path


FRESH = Source(False, None, ())
"""The source of a field that gets a new random name each time."""


class Recipe:
    __slots__ = ("_fields", "message", "sources")

    def __init__(self, message: Any, sources: dict[Path, Source]) -> None:
        self.message, self.sources = message, sources
        self._fields: list[tuple[Path, Any]] | None = None

    @property
    def fields(self) -> list[tuple[Path, Any]]:
        if self._fields is None:
            self._fields = list(values_in(self.message))
        return self._fields


class Seen(NamedTuple):
    message: Any
    player: int
    label: int


class Transcript:
    """One case's replies, and its requests that were accepted."""

    def __init__(self) -> None:
        self._seen: defaultdict[tuple[bool, Any], list[Seen]] = defaultdict(list)
        self._recent: list[Any] = []

    def add(self, is_reply: bool, seen: Seen) -> None:
        self._seen[is_reply, type(seen.message)].append(seen)
        self._recent.append(seen.message)

    def has(self, source: Source, player: int) -> bool:
        """Whether this case has had a message for `source`. A reply counts only for the player who got it."""
        entries = self._seen.get((source.is_reply, source.cls), ())
        return source is FRESH or any(seen.player == player or not source.is_reply for seen in reversed(entries))

    def pick(self, source: Source, player: int, random: Random) -> Seen | None:
        """Mostly the player's own latest; else an older one, which may be stale, or another player's."""
        if not (entries := self._seen.get((source.is_reply, source.cls))):
            return None
        roll = random.random()
        if roll < 0.75 and entries[-1].player == player:
            return entries[-1]
        own = [seen for seen in entries[-12:] if seen.player == player] if roll < 0.92 else None
        return own[-1] if own and roll < 0.75 else random.choice(own or entries)

    def numbers(self, random: Random) -> list[int]:
        """The numbers and lengths in some recent message."""
        return numbers_in(random.choice(self._recent[-6:])) if self._recent else []


class Catalogue:
    """The fields that values could be taken from, and those that have worked."""

    def __init__(self) -> None:
        self._by_type: defaultdict[type[Any], list[Source]] = defaultdict(list)
        self._proven: defaultdict[str, dict[Source, None]] = defaultdict(dict)
        self._origins: defaultdict[str, list[Source]] = defaultdict(list)
        self._counts: defaultdict[tuple[bool, Any], int] = defaultdict(int)
        self.producers: defaultdict[Any, dict[type[Any], None]] = defaultdict(dict)
        """For each class of reply, the requests that have got it."""

    def note(self, is_reply: bool, message: Any, is_of_use: Callable[[Path], bool]) -> None:
        if self._counts[key := (is_reply, type(message))] < MAX_CATALOGUED:
            self._counts[key] += 1
            for path, value in values_in(message):
                known = self._by_type[type(value)]
                if type(value) in (int, str, bytes) and is_of_use(path) and Source(*key, path) not in known:
                    known.append(Source(*key, path))

    def prove(self, recipe: Recipe) -> None:
        """Note the sources of a recipe that the server accepted."""
        for path, source in recipe.sources.items():
            if source.is_reply:
                self._proven[name_of(path)][source] = None
            elif (
                source is FRESH
                and (origin := Source(False, type(recipe.message), path)) not in self._origins[name_of(path)]
            ):
                self._origins[name_of(path)].append(origin)

    def origin_of(self, cls: type[Any], path: Path, random: Random) -> Source | None:
        """A request that takes a new name for this field, so that a case need not rest on what others have made."""
        if not (origins := self._origins.get(name_of(path))):
            return None
        return FRESH if Source(False, cls, path) in origins and random.randrange(2) else random.choice(origins)

    def suggest(self, path: Path, value: Any, random: Random, chance: float) -> Source | None:
        """A source for the field, or None. One of the same name is preferred; `chance` is that of trying others."""
        name, options, roll = name_of(path), self._by_type.get(type(value), []), random.random()
        if replies := [source for source in options if source.is_reply and _names_match(name_of(source.path), name)]:
            return random.choice(replies) if roll < 0.9 else None
        if (proven := [source for source in self._proven.get(name, ()) if source in options]) and roll < chance:
            return random.choice(proven)
        if roll < 0.6 and (requests := [source for source in options if name_of(source.path) == name]):
            return random.choice(requests) if type(value) is not int or roll < 0.3 else None
        return self.any_for(value, random) if random.random() < chance else None

    def any_for(self, value: Any, random: Random) -> Source | None:
        options = self._by_type.get(type(value), [])
        replies = [source for source in options if source.is_reply]
        return random.choice(replies if replies and random.random() < 0.7 else options) if options else None


def numbers_in(message: Any) -> list[int]:
    values = [value for _, value in values_in(message)][:MAX_NEARBY]
    return [value if type(value) is int else len(value) for value in values if type(value) in (int, str, bytes, tuple)]


def _names_match(one: str, other: str) -> bool:
    """Whether they are equal, or one is a word of the other, as with `job` and `job_id`."""
    return one == other or one in other.split("_") or other in one.split("_")
