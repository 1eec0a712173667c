"""Make the next message: mostly by varying one that was accepted, or that reached something new."""

from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ..errors import EncodeError, WireError
from ..protocol.wire import Channel
from ..schema.message import Message
from ..testing.inventor import RandomSource, Supplied
from ..testing.samples import invent_message
from .paths import Path, value_at, with_value
from .recipes import FRESH, Catalogue, Recipe, Source, Transcript, numbers_in
from .requirements import Requirements
from .steps import Carried, Part
from .variations import Variations, compared_with, name_like

POOL = 48  # messages kept of each class, since inventing one takes longer than sending it
MAX_LEADS = 200
LARGE = 300  # bytes; a longer message is seldom kept


class Draft(NamedTuple):
    """An encoded message, and the recipe that it was made from."""

    part: Part
    recipe: Recipe


class Composer:
    def __init__(self, requirements: Requirements, channel: Channel[Any], random: Random, supply: Supplied) -> None:
        self._requirements, self._channel, self._random, self._supply = requirements, channel, random, supply
        self._dice, self._id = RandomSource(random), requirements.protocol.request_id
        self.variations, self.catalogue = Variations(random), Catalogue()
        self.labels = count(1)
        self._leads: deque[Recipe] = deque(maxlen=10 * MAX_LEADS)
        self._replies = {cls for exchange in requirements.protocol.exchanges.values() for cls in exchange.listed}
        self.accepted: defaultdict[type[Any], list[Recipe]] = defaultdict(list)
        self._novel: defaultdict[type[Any], list[Recipe]] = defaultdict(list)
        self._invented: defaultdict[tuple[type[Any], bool], list[Any]] = defaultdict(list)
        self._supplied: dict[tuple[type[Any], Path], Any] = {}

    def seed(self, messages: Iterable[Message]) -> None:
        """Start from these, which are thought to be valid."""
        for message in messages:
            if len(kept := self._novel[type(message)]) < 8 * POOL:
                kept.append(Recipe(self._with_supplied(message), {}))

    def keep(self, draft: Draft, is_accepted: bool, is_novel: bool) -> None:
        recipe, random = draft.recipe, self._random
        for pools, belongs in (self._novel, is_novel), (self.accepted, is_accepted):
            if not belongs:
                continue
            kept = pools[type(recipe.message)]
            if len(draft.part.data) >= LARGE and kept and not is_novel and random.random() < 0.97:
                continue
            if len(kept) < POOL:
                kept.append(recipe)
            elif is_novel or random.random() < 0.2:
                kept[random.randrange(len(kept))] = recipe
            else:
                continue
            if is_accepted:
                self.catalogue.prove(recipe)

    def note(self, message: Any, is_reply: bool) -> None:
        """Offer `message`'s values to later messages, except supplied values and request ids."""
        cls = type(message)
        is_tied = cls in self._replies if is_reply else self._is_answered(cls)
        self.catalogue.note(
            is_reply,
            message,
            lambda path: not (is_tied and path == (self._id,)) and (is_reply or not self._supplied_for(cls, path)),
        )

    def follow(self, recipe: Recipe, constants: list[Any]) -> None:
        """`recipe` has reached new code. Try that code's constants in each of its fields."""
        leads = [
            Recipe(with_value(recipe.message, path, other), {p: s for p, s in recipe.sources.items() if p != path})
            for path, value in (recipe.fields if constants else ())
            if self._is_free(type(recipe.message), path) and not self._supplied_for(type(recipe.message), path)
            for other in compared_with(value, constants)
        ]
        self._leads.extend(self._random.sample(leads, min(len(leads), MAX_LEADS)))

    def next_lead(self, allowed: list[type[Message]]) -> Recipe | None:
        """Half of the time, a recipe that `follow` has queued, if its class is `allowed`."""
        if not self._leads or self._random.randrange(2):
            return None
        self._leads.rotate(0 if type(self._leads[-1].message) in allowed else 1)
        return self._leads.pop() if type(self._leads[-1].message) in allowed else None

    def recipe_for(self, cls: type[Message], is_proven: bool = False, is_large: bool = False) -> Recipe:
        """A kept recipe or a new one. `is_proven` asks for one that was accepted, and `is_large` for long fields."""
        random, accepted, novel = self._random, self.accepted[cls], self._novel[cls]
        roll = random.random()
        if accepted and not is_large and (is_proven or roll < 0.65):
            return self._self_contained(random.choice(accepted))
        if novel and not is_large and (is_proven or (roll < 0.85 if accepted else roll < 0.5)):
            recipe = random.choice(novel)
            if accepted or random.random() < 0.4:
                return self._self_contained(recipe)
        else:
            recipe = Recipe(self.invent(cls, is_large), {})
        sources = dict(recipe.sources)
        for path, value in recipe.fields:
            if path not in sources and self._is_free(cls, path) and not self._supplied_for(cls, path):
                if source := self.catalogue.suggest(path, value, random, 0.1 if accepted else 0.4):
                    sources[path] = source
                elif type(value) in (str, bytes) and not is_large and random.random() < 0.15:
                    sources[path] = FRESH
        return Recipe(recipe.message, sources)

    def invent(self, cls: type[Message], is_large: bool = False) -> Any:
        pool, slot = self._invented[cls, is_large], self._random.randrange(POOL + 2)
        if slot < len(pool):
            return pool[slot]
        self._dice.prefers_large = is_large
        message = invent_message(self._channel, cls, self._dice, self._supply)
        if not is_large and self._random.randrange(2) and self._frame(plain := self._plainer(message)):
            message = plain
        pool[:] = [*pool[1 - POOL :], message]
        return message

    def compose(self, recipe: Recipe, transcript: Transcript, player: int, state: str, changes: int) -> Draft:
        """Fill in `recipe`, with `changes` fields varied. The result is valid, if a few tries can make it so."""
        cls = type(recipe.message)
        for attempt in range(8):
            base = self.recipe_for(cls) if attempt > 2 else recipe
            sources = self._rewired(base) if changes and self._random.random() < 0.15 else base.sources
            message, carried = self._filled(base.message, sources, transcript, player)
            count = changes if sources is base.sources and attempt != 2 else 0
            if draft := self._changed(Recipe(message, sources), carried, transcript, state, count):
                return draft
        message = next(iter(self.accepted[cls] or self._novel[cls]), Recipe(self.invent(cls), {})).message
        return Draft(Part(self._channel.for_message(cls).encode(message), next(self.labels)), Recipe(message, {}))

    def again(self, draft: Draft, transcript: Transcript, state: str) -> Draft | None:
        """`draft` with a field or two varied, keeping its tokens and handles."""
        recipe, changes = draft.recipe, 1 + (self._random.random() < 0.2)
        for path in (path for path, source in recipe.sources.items() if source is FRESH):
            if type(name := value_at(recipe.message, path)) in (str, bytes) and self._random.randrange(2):
                recipe = Recipe(with_value(recipe.message, path, name_like(name, self._random)), recipe.sources)
        return self._changed(recipe, draft.part.carried, transcript, state, changes)

    def resizable_fields(self, draft: Draft) -> list[tuple[Path, int, int]]:
        """The numbers and texts in `draft` that may be varied: each one's path, present size and greatest size."""
        message, cls = draft.recipe.message, type(draft.recipe.message)
        return [
            (path, value if type(value) is int else len(value), self.variations.limits(value, (cls, path), fits)[1])
            for path, value in draft.recipe.fields
            if type(value) in (int, str, bytes) and path not in draft.recipe.sources
            if self._is_free(cls, path) and not self._supplied_for(cls, path)
            for fits in [partial(self._fits, message, path)]
        ]

    def resized(self, draft: Draft, path: Path, size: int, state: str) -> Draft | None:
        value = value_at(draft.recipe.message, path)
        value = size if type(value) is int else value.ljust(size, "a" if type(value) is str else b"a")
        recipe = Recipe(with_value(draft.recipe.message, path, value), draft.recipe.sources)
        return self._changed(recipe, draft.part.carried, Transcript(), state, 0)

    def copies(self, draft: Draft, count: int, state: str) -> tuple[Part, ...]:
        """`count` copies of `draft`, each with a request id of its own."""
        drafts = (self._draft(draft.recipe, list(draft.part.carried), state) or draft for _ in range(count))
        return tuple(each.part for each in drafts)

    def invalid(self, cls: type[Message], state: str) -> Part | None:
        """A message with a value that `Valid` forbids. It has none of the program's words, which may be commands."""
        message, random = self.recipe_for(cls, is_proven=True).message, self._random
        for path, value in random.choices(Recipe(message, {}).fields or [((), None)], k=6):
            if type(value) is int:
                other: Any = random.choice([0, value + 1, 255, 65_535, -1])
            elif type(value) in (str, bytes):
                other = random.choice(["", "\0", "#", "+x", " ", "\x7f", "x" * 300])
                other = other.encode() if type(value) is bytes else other
            else:
                other = () if type(value) is tuple else value
            draft = self._draft(Recipe(with_value(message, path, other), {}), [], state) if path else None
            if draft and not self._requirements.is_valid(draft.recipe.message):
                return draft.part
        return None

    def _changed(self, recipe: Recipe, carried: Any, transcript: Transcript, state: str, changes: int) -> Draft | None:
        message, sources = recipe.message, recipe.sources
        for _ in range(changes):
            message, paths = self._varied(message, recipe, transcript)
            sources = {path: source for path, source in sources.items() if path not in paths}
            carried = [each for each in carried if not any(each.field[: len(path)] == path for path in paths)]
        draft = self._draft(Recipe(message, sources) if changes else recipe, carried, state)
        return draft if draft and self._requirements.is_valid(message) else None

    def _self_contained(self, recipe: Recipe) -> Recipe:
        """`recipe`, with some of its fixed names made new or taken from this case, so that it needs no earlier case."""
        cls, random, found = type(recipe.message), self._random, dict[Path, Source]()
        for path, value in recipe.fields:
            is_loose = path not in recipe.sources and type(value) in (str, bytes) and not self._supplied_for(cls, path)
            if is_loose and (origin := self.catalogue.origin_of(cls, path, random)):
                is_named_by_others = origin is not FRESH and origin.cls is not cls
                if random.random() < (0.9 if is_named_by_others else 0.4):
                    found[path] = origin
        return Recipe(recipe.message, recipe.sources | found) if found else recipe

    def _draft(self, recipe: Recipe, carried: list[Carried], state: str) -> Draft | None:
        message, label = recipe.message, next(self.labels)
        field = self._requirements.protocol.exchanges[type(message)].id
        if field and not any(each.field == (self._id,) for each in carried):
            # Half of the ids are small. The others are hashed, so that they use every bit.
            spread = label * 2_654_435_761 if label & 8 else label % 60_000
            key = field.first + spread % field.count
            if getattr(message, self._id or "") is not None or self._requirements.answer_to(type(message), state):
                message = replace(message, **{self._id or "": field.spell(key) if field.spell else key})
        try:
            return Draft(Part(self._channel.in_state(state).encode(message), label, tuple(carried)), recipe)
        except EncodeError:
            with suppress(EncodeError):  # its class may have no place in this state
                if type(message) not in self._requirements.sendable[state]:
                    return Draft(Part(self._channel.for_message(type(message)).encode(message), label), recipe)
        return None

    def _filled(
        self, message: Any, sources: dict[Path, Source], transcript: Transcript, player: int
    ) -> tuple[Any, Any]:
        carried = []
        for path, source in sources.items():
            if source is FRESH:
                value = name_like(old, self._random) if type(old := value_at(message, path)) in (str, bytes) else None
            elif seen := transcript.pick(source, player, self._random):
                value = value_at(seen.message, source.path)
                if source.is_reply and value is not None:
                    carried.append(Carried(path, seen.label, type(seen.message).__name__, source.path))
            else:  # an earlier case's token would not replay
                value = value_at(self.invent(type(message)), path) if source.is_reply else None
            if value is not None:
                message = with_value(message, path, value)
        return message, carried

    def _rewired(self, recipe: Recipe) -> dict[Path, Source]:
        """`recipe`'s sources, with one field's value taken from somewhere else."""
        if (field := self._field_of(recipe)) is None:
            return recipe.sources
        (path, value), random = field, self._random
        source = self.catalogue.suggest(path, value, random, 1) or self.catalogue.any_for(value, random)
        source = FRESH if type(value) in (str, bytes) and random.random() < 0.4 else source
        return {**recipe.sources, path: source} if source else recipe.sources

    def _varied(self, message: Any, recipe: Recipe, transcript: Transcript) -> tuple[Any, list[Path]]:
        if (field := self._field_of(recipe)) is None:
            return message, []
        random, cls, path, roll = self._random, type(message), field[0], self._random.random()
        value = value_at(message, path)
        if roll < 0.08 and type(value) is int and (other := self._field_of(recipe)) and type(other[1]) is int:
            first, second = self.variations.wrapping_pair()
            return with_value(with_value(message, other[0], first), path, second), [path, other[0]]
        if roll > 0.85 or value is None:
            value = value_at(self.invent(cls), path)
        else:
            nearby = (
                [] if type(value) is not int and roll > 0.3 else transcript.numbers(random) if roll < 0.35 else None
            )
            value = self.variations.vary(
                value,
                (cls, path),
                partial(self._fits, message, path),
                numbers_in(with_value(message, path, None)) if nearby is None else nearby,
            )
        return with_value(message, path, value), [path]

    def _field_of(self, recipe: Recipe) -> tuple[Path, Any] | None:
        """A random field to vary. One that is supplied, or taken from another message, is picked less often."""
        cls, random = type(recipe.message), self._random
        for _ in range(4 if recipe.fields else 0):
            path, _ = field = random.choice(recipe.fields)
            is_needed = recipe.sources.get(path, FRESH) is not FRESH or self._supplied_for(cls, path)
            if self._is_free(cls, path) and (not is_needed or random.random() < 0.25):
                return field
        return None

    def _is_free(self, cls: type[Any], path: Path) -> bool:
        """Whether the field may be varied: it is neither derived nor a request id."""
        return path[0] not in cls.__layout__.derived and (path[0] != self._id or not self._is_answered(cls))

    def _is_answered(self, cls: type[Any]) -> bool:
        return bool(self._requirements.protocol.exchanges[cls].listed)

    def _supplied_for(self, cls: type[Any], path: Path) -> Any:
        """The values that the user supplied for the field, or None."""
        if (cls, path) not in self._supplied:
            dotted = ".".join(["", cls.__name__, *(step for step in path if isinstance(step, str))])
            self._supplied[cls, path] = next((v for key, v in self._supply.items() if dotted.endswith(f".{key}")), None)
        return self._supplied[cls, path]

    def _with_supplied(self, message: Any) -> Any:
        for path, _ in Recipe(message, {}).fields:
            if isinstance(path[-1], str) and (choices := self._supplied_for(type(message), path)):
                message = with_value(message, path, self._random.choice(choices))
        return message

    def _plainer(self, message: Any) -> Any:
        """`message` with small numbers, short names and defaults, as most real messages have."""
        cls, random = type(message), self._random
        defaults = {field.name: field.default for field in msgspec.structs.fields(cls)}
        for path, value in Recipe(message, {}).fields:
            if self._supplied_for(cls, path) or not self._is_free(cls, path):
                continue
            if defaults[str(path[0])] is not msgspec.NODEFAULT and random.random() < 0.8:
                message = with_value(message, path[:1], defaults[str(path[0])])
            elif type(value) is int:
                message = with_value(message, path, random.choice((0, 1, 1, 2, 3, 5, 8, 16)))
            elif type(value) in (str, bytes) and self._frame(
                named := with_value(message, path, name_like(value, random))
            ):
                message = named
        return message

    def _fits(self, message: Any, path: Path, value: Any) -> bool:
        return bool(self._frame(with_value(message, path, value)))

    def _frame(self, message: Any) -> bytes | None:
        try:
            channel = self._channel.for_message(type(message))
            channel.decode(frame := channel.encode(message))
        except WireError:
            return None
        return frame
