"""`Referee`: a protocol's rules, for what its declaration cannot say."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from random import Random
from typing import Any, NamedTuple

from ..errors import DecodeError
from ..protocol.declaration import Companion, Declared
from ..schema.message import Message
from .notation import contrast


class Foul(Exception):
    """The server broke a rule. Findings are grouped by `rule`, so put what varies in `detail`."""

    def __init__(self, rule: str, detail: str = "") -> None:
        self.rule, self.detail = rule, detail


class Undecidable(Exception):
    """The rules leave open what happens next. The rest of this case is judged by the declaration alone."""


class Expectation(NamedTuple):
    rule: str
    test: Message | Callable[[Any], object]
    or_close: bool
    meanwhile: Callable[[Any], object]


class Referee(Companion[Declared]):
    """Subclass it as `Referee[YourProtocol]`. Each case gets a new one, which sees all of that case's players.

    Players are numbered as they connect. A referee does not see the refusals of malformed or misplaced messages.
    """

    players = 1
    """How many connections one game needs."""
    supply: dict[str, Sequence[Any]] = {}
    """Values for the fields that the fuzzer cannot invent, by name."""
    skip: Collection[type[Message]] = ()
    """Messages that the fuzzer is not to send."""

    def __init__(self) -> None:
        self.expected: defaultdict[int, deque[Expectation]] = defaultdict(deque)
        self.checked: Counter[str] = Counter()
        self.may_close: set[int] = set()
        """Add a player whom the server may from now on disconnect, with no word."""

    def connected(self, player: int) -> None:
        """`player` has connected, and has had any greeting."""

    def sent(self, player: int, message: Any) -> None:
        """`player` sent a valid message that its state allows. Call `expect` for what must follow."""

    def sent_badly(self, player: int, item: Message | DecodeError) -> tuple[type[Message], ...]:
        """`player` sent something misplaced or malformed. Give any messages but `errors` that may refuse it."""
        return ()

    def received(self, player: int, message: Any) -> None:
        """By default, `message` must pass `player`'s next expectation, if there is one."""
        self.check(player, message)

    def left(self, player: int) -> None:
        """`player` has gone, by its own doing or the server's."""

    def suggest(self, random: Random, present: Sequence[int]) -> tuple[int, Message] | None:
        """A player, of those `present`, and a move of theirs that takes the game forward."""
        return None

    def expect(
        self,
        player: int,
        rule: str,
        test: Message | Callable[[Any], object],
        *,
        or_close: bool = False,
        meanwhile: Callable[[Any], object] = lambda message: False,
    ) -> None:
        """Demand a message for `player`: this very one, or one that passes `test`. `rule` says what, in words.

        With `or_close`, a close will do instead. Messages that pass `meanwhile` may come first.
        """
        self.expected[player].append(Expectation(rule, test, or_close, meanwhile))

    def require(self, is_kept: object, rule: str, detail: str = "") -> None:
        """Raise `Foul` unless `is_kept`. Either way, the report counts `rule` as checked."""
        self.checked[rule] += 1
        if not is_kept:
            raise Foul(rule, detail)

    def require_equal(self, got: object, expected: object, rule: str) -> None:
        """As `require`, and the finding shows how they differ."""
        self.require(got == expected, rule, "" if got == expected else contrast(got, expected))

    def check(self, player: int, message: Message) -> bool:
        """Hold `message` to `player`'s next expectation. Say whether there was one."""
        if not self.expected[player]:
            return False
        if not self.expected[player][0].meanwhile(message):
            rule, test, *_ = self.expected[player].popleft()
            is_kept = test(message) if callable(test) else message == test
            self.require(is_kept, rule, "" if is_kept else contrast(message, test))
        return True

    @classmethod
    def has_rules(cls) -> bool:
        """False for one that only gives `supply` or `skip`."""
        hooks = ("connected", "sent", "sent_badly", "received", "left", "suggest")
        return any(getattr(cls, hook) is not getattr(Referee, hook) for hook in hooks)

    def is_error(self, message: Message) -> bool:
        return type(message) in self.protocol.error_types
