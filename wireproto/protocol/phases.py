"""Which framing each message has in each state, and so how one side's bytes are read at each point."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

from ..errors import DeclarationError
from ..framing.base import Framer, Framing, MessageSet
from ..lazy import once
from ..schema.message import Message, Unknown
from .states import StateTable

States: TypeAlias = tuple[str, ...]
MAX_AHEAD = 1 << 16  # messages that the other side sent ahead, kept until a state allows them


class Point(NamedTuple):
    """What is known of where a conversation stands: the states that it may be in."""

    states: States
    has_opened: bool
    """Whether the opening message, which has a framing of its own, has gone by. True if there is none."""
    is_followed: bool = False
    """Whether the other side's messages are seen too. If not, any number of them may have passed."""


class Phases:
    """The framers for what one side sends on one wire, by state."""

    def __init__(
        self,
        table: StateTable,
        messages: Sequence[type[Message]],
        others: Sequence[type[Message]],
        usual: Framing,
        framings: Mapping[str, Framing],
        extensible: bool,
    ) -> None:
        self.table, self.usual = table, usual
        self._others = others
        """The messages of the other side."""
        self.messages = [cls for cls in messages if cls is not Unknown]
        self._no_messages = MessageSet((), Unknown in messages, extensible)
        self._framers: dict[tuple[Framing, MessageSet], Framer] = {}
        self.opening_messages = [cls for cls in self.messages if cls.__opening__]
        self.by_state = {state: dict(self._framings_in(state, framings.get(state, usual))) for state in table.rows}
        """For each state, the framing of each message that may be sent in it."""
        self.carried: dict[Framing, list[type[Message]]] = {usual: []}
        """For each framing, the messages that it carries in any state."""
        for cls in self.messages:
            for framing in self.framings_of(cls):
                self.carried.setdefault(framing, []).append(cls)
        self._ambiguous = {framing: list(self._check(framing, classes)) for framing, classes in self.carried.items()}
        self.is_stateless = len(self.carried) == 1 and not self._ambiguous[usual]
        """Whether all states are read alike."""
        self.start = Point((table.start,), has_opened=not self.opening_messages)
        self.midstream = Point(tuple(sorted(table.rows, key=lambda state: state in framings)), has_opened=True)
        """For bytes from anywhere in a conversation: every state, those with the usual framing first."""
        self.framers, self.is_framer_final = once(self._framers_at), once(self._is_framer_final)
        self.after, self.leads_to = once(self._after), once(self._leads_to)

    def framings_of(self, cls: type[Message]) -> list[Framing]:
        return list(dict.fromkeys(in_state[cls] for in_state in self.by_state.values() if cls in in_state))

    def point_for(self, cls: type[Message], near: States = ()) -> Point:
        """A point at which `cls` may come: the nearest to `near`, or else one with the usual framing."""
        states = [*self._ahead(near), *self.midstream.states]
        state = next((state for state in states if cls in self.by_state.get(state, ())), self.midstream.states[0])
        return Point((state,), has_opened=not cls.__opening__, is_followed=True)

    def framer_for(self, cls: type[Message], near: States = ()) -> Framer:
        states = self.point_for(cls, near).states
        return self.framer(self.by_state[states[0]].get(cls, self.usual), states)

    def framer(self, framing: Framing, states: States) -> Framer:
        """The framer for `states`. It reads messages of other states too, unless an allowed one has their tag."""
        allowed = {cls for state in states for cls in self.by_state.get(state, ())}
        pairs = [pair for a, b in self._ambiguous[framing] for pair in ((a, b), (b, a))]
        shadowed = {a for a, b in pairs if b in allowed and a not in allowed}
        message_set = self._no_messages._replace(
            messages=tuple(cls for cls in self.carried[framing] if cls not in shadowed),
            ambiguous=frozenset(a for a, b in pairs if not {a, b} & shadowed),
        )
        if (framing, message_set) not in self._framers:
            self._framers[framing, message_set] = framing.framer(message_set)
        return self._framers[framing, message_set]

    def _framings_in(self, state: str, framing: Framing) -> Iterator[tuple[type[Message], Framing]]:
        """The framing of each message in `state`. One of the row `ANY` keeps the usual one if `framing` is unfit."""
        own = [cls for cls in self.messages if cls in self.table.rows[state]]
        taken = {framing.key(cls) for cls in own} if framing is not self.usual else set()
        for cls in self.messages:
            if cls in self.table.moves[state]:
                is_usual = framing is self.usual
                fits = is_usual or cls in own or not (framing.why_unfit(cls, False) or framing.key(cls) in taken)
                yield cls, cls.__opening__ or (framing if fits else self.usual)

    def _check(self, framing: Framing, classes: list[type[Message]]) -> Iterator[tuple[type[Message], type[Message]]]:
        """Raise if `framing` cannot carry them. Yields the pairs that only the state tells apart."""
        if len({cls.__opening__ for cls in self.opening_messages}) > 1:
            raise DeclarationError("one side's opening messages must share one framing")
        alike: dict[Any, list[type[Message]]] = {}
        for cls in classes:
            if problem := framing.why_unfit(cls, is_alone=len(classes) == 1):
                raise DeclarationError(problem)
            alike.setdefault(framing.key(cls), []).append(cls)
        for first, second in (pair for group in alike.values() for pair in combinations(group, 2)):
            if not any(first in in_state and second in in_state for in_state in self.by_state.values()):
                yield first, second
            elif problem := framing.why_ambiguous(first, second):
                raise DeclarationError(problem)

    def _sends_in(self, state: str) -> bool:
        """Whether the state's own row lists a message of this side."""
        return any(cls in self.table.rows[state] for cls in self.by_state.get(state, ()))

    def _ahead(self, states: Iterable[str], stops_to_send: bool = False) -> list[str]:
        """`states`, and then those that the other side's messages lead to, nearest first.

        With `stops_to_send`, the search does not go past a state in which this side sends.
        """
        found = list(states)
        for state in found:
            if not (stops_to_send and self._sends_in(state)):
                row = self.table.moves[state]
                found += dict.fromkeys(row[cls] for cls in row if cls in self._others and row[cls] not in found)
        return found

    def _framers_at(self, point: Point) -> tuple[Framer, ...]:
        """The framers to try, likeliest first. The later ones are for bytes in which the first finds no frame."""
        states = tuple(sorted(self._ahead(point.states, point.is_followed), key=lambda s: not self._sends_in(s)))
        if not point.has_opened:
            return (self.framer(self.opening_messages[0].__opening__, states),)
        framings = [
            framing
            for state in states
            for cls, framing in sorted(
                self.by_state.get(state, {}).items(), key=lambda item: item[0] in self.table.anytime
            )
            if not cls.__opening__
        ]
        return tuple(self.framer(framing, states) for framing in dict.fromkeys(framings or [self.usual]))

    def _is_framer_final(self, point: Point) -> bool:
        """Whether one framer will do from here on."""
        later = self.table.reachable(point.states, [*self.messages, *self._others]) & self.by_state.keys()
        points = [point, *(point._replace(states=(state,)) for state in later if self.by_state[state])]
        return point.has_opened and len({framer for each in points for framer in self.framers(each)}) == 1

    def _after(self, point: Point, cls: type[Any]) -> Point:
        moves = self.table.moves
        sources = [state for state in point.states if cls in moves[state]] if point.is_followed else []
        sources = sources or [state for state in self._ahead(point.states) if cls in moves[state]]
        targets = tuple(dict.fromkeys(moves[state][cls] for state in sources))
        return Point(targets or point.states, point.has_opened or issubclass(cls, Message), point.is_followed)

    def _leads_to(self, states: States, cls: type[Message]) -> bool:
        """Whether this side's messages could bring about a state that allows the other's `cls`."""
        return any(cls in self.table.moves[state] for state in self.table.reachable(states, self.messages))


class StateTracker:
    """Tracks the state of one stream's conversation, to choose its framer."""

    def __init__(self, phases: Phases, point: Point) -> None:
        self._phases, self.point = phases, point
        self._sent_ahead: deque[type[Message]] = deque(maxlen=MAX_AHEAD)
        self._get_state: Callable[[], str] | None = None

    @property
    def asks_state(self) -> bool:
        return self._get_state is not None

    @property
    def framers(self) -> tuple[Framer, ...]:
        return self._phases.framers(self._where())

    @property
    def is_framer_final(self) -> bool:
        return self._phases.is_framer_final(self._where())

    def ask(self, get_state: Callable[[], str]) -> None:
        """For a server, which knows the state: call `get_state` for it before each message."""
        self._get_state = get_state

    def _where(self) -> Point:
        return Point((self._get_state(),), self.point.has_opened, is_followed=True) if self._get_state else self.point

    def step(self, cls: type[Any]) -> None:
        """This side has sent a message."""
        self.point = self._phases.after(self.point, cls)
        self._catch_up()

    def follow(self, cls: type[Message] | None = None) -> None:
        """The other side has sent `cls`. With None, only note that all of its messages will be reported here."""
        self.point = self.point._replace(is_followed=True)
        if cls:
            self._sent_ahead.append(cls)
            self._catch_up()

    def stop_following(self) -> None:
        self.point = self.point._replace(is_followed=False)
        self._sent_ahead.clear()

    def _catch_up(self) -> None:
        """Apply the other side's messages in order. One that is not allowed yet waits, if it can become so."""
        moves, waiting = self._phases.table.moves, self._sent_ahead
        while waiting:
            states, cls = self.point.states, waiting[0]
            if targets := tuple(dict.fromkeys(moves[state][cls] for state in states if cls in moves[state])):
                self.point = self.point._replace(states=targets)
            elif self._phases.leads_to(states, cls):
                return
            waiting.popleft()
