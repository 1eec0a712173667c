"""`Referee`: a protocol's rules, for what its declaration cannot say."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from random import Random
from typing import Any, NamedTuple

from ..errors import DecodeError
from ..protocol.declaration import Declared, ProtocolBound
from ..schema.message import Message
from .notation import contrast


class Foul(Exception):
    """Raise it from a referee's hook to report that the server broke a rule.

    `rule` says what was expected, and `detail` what happened. Findings are grouped by `rule`, so put what varies in
    `detail`.
    """

    def __init__(self, rule: str, detail: str = "") -> None:
        self.rule, self.detail = rule, detail


class Undecidable(Exception):
    """Raise it from a referee's hook where the rules leave open what happens next.

    That referee is not called again, and the rest of its game is checked against the declaration alone.
    """


class Expectation(NamedTuple):
    rule: str
    test: Message | Callable[[Any], object]
    or_close: bool
    meanwhile: Callable[[Any], object]


class Referee(ProtocolBound[Declared]):
    """The rules of a protocol that its declaration cannot state. Subclass it as `Referee[YourProtocol]`.

    Each case gets a new one, made with no arguments, which sees all of that case's players. Players are numbered as
    they connect. Override `connected`, `sent`, `sent_badly`, `received` and `left` to follow them; any of these may
    raise `Foul` or `Undecidable`. A subclass's `__init__` must call this one's.
    """

    players = 1
    """How many connections one game needs."""
    supply: dict[str, Sequence[Any]] = {}
    """Lists of values to use for fields, by `"field"` or `"Message.field"`, as `--supply` gives them."""
    skip: Collection[type[Message]] = ()
    """Messages that the fuzzer is not to send."""

    def __init__(self) -> None:
        self.expected: defaultdict[int, deque[Expectation]] = defaultdict(deque)
        self.checked: Counter[str] = Counter()
        self.may_close: set[int] = set()
        """The players whom the server may disconnect without sending anything first. Add to it as the game goes."""

    def connected(self, player: int) -> None:
        """Called once `player` has connected, and has received any greeting that the declaration demands."""

    def sent(self, player: int, message: Any) -> None:
        """Called when `player` has sent a valid message that its state allows. Call `expect` for what must follow."""

    def sent_badly(self, player: int, item: Message | DecodeError) -> tuple[type[Message], ...]:
        """Called when `player` has sent a message that is out of state or unknown, or bytes that do not decode.

        Return the classes, besides the protocol's `errors`, that count as refusing it. The refusal is not passed to
        `received`.
        """
        return ()

    def received(self, player: int, message: Any) -> None:
        """Called for each message that the server sends to `player`, except refusals of bad input.

        By default it calls `check`. An override must do so too, or expectations are never met.
        """
        self.check(player, message)

    def left(self, player: int) -> None:
        """Called when `player`'s connection has ended, whoever ended it. Its unmet expectations are dropped."""

    def suggest(self, random: Random, present: Sequence[int]) -> tuple[int, Message] | None:
        """Return one of the `present` players and a message of theirs that takes the game forward.

        Return None, as the default does, to let the fuzzer choose. Use only `random` for choices, so that a seed
        repeats them.
        """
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
        """Demand that `player` receives a message that equals `test`, or for which `test(message)` is true.

        `rule` says what is expected, in words for the report. A player's expectations must be met in order; a wrong
        message is a finding, and so is none within the timeout. With `or_close`, a close will do instead. Messages for
        which `meanwhile(message)` is true may come first.
        """
        self.expected[player].append(Expectation(rule, test, or_close, meanwhile))

    def require(self, is_kept: object, rule: str, detail: str = "") -> None:
        """Raise `Foul(rule, detail)` unless `is_kept` is true. Either way, the report counts `rule` as checked."""
        self.checked[rule] += 1
        if not is_kept:
            raise Foul(rule, detail)

    def require_equal(self, got: object, expected: object, rule: str) -> None:
        """Raise `Foul` unless `got == expected`, showing how they differ. Either way, `rule` counts as checked."""
        self.require(got == expected, rule, "" if got == expected else contrast(got, expected))

    def check(self, player: int, message: Message) -> bool:
        """Test `message` against `player`'s next expectation, and raise `Foul` if it fails.

        Return False if nothing was expected, and otherwise True. The expectation is used up, unless its `meanwhile`
        lets the message by.
        """
        if not self.expected[player]:
            return False
        if not self.expected[player][0].meanwhile(message):
            rule, test, *_ = self.expected[player].popleft()
            is_kept = test(message) if callable(test) else message == test
            self.require(is_kept, rule, "" if is_kept else contrast(message, test))
        return True

    @classmethod
    def has_rules(cls) -> bool:
        """Whether this class overrides any hook. One that only sets `supply` or `skip` changes no verdict."""
        hooks = ("connected", "sent", "sent_badly", "received", "left", "suggest")
        return any(getattr(cls, hook) is not getattr(Referee, hook) for hook in hooks)

    def is_error(self, message: Message) -> bool:
        """Whether `message` is one of the protocol's `errors`. It can serve as the `test` of `expect`."""
        return type(message) in self.protocol.error_types
