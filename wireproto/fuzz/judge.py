"""Judge each message from the server, by the declaration and by the referee."""

from collections import Counter
from typing import Any

from ..errors import DecodeError
from ..protocol.states import CLOSED
from ..protocol.wire import Wire
from ..schema.message import Unknown
from .demands import Demands
from .pace import Pace
from .player import Player
from .referee import Foul, Referee, Undecidable
from .targets import Link, Target
from .violations import Kind, Violation

MAX_UNASKED = 1000  # messages judged in one step, from a server that never stops talking


class Arena:
    """What all the cases of a run share."""

    def __init__(
        self, demands: Demands, text: bool, referee: type[Referee[Any]] | None, target: Target, pace: Pace
    ) -> None:
        self.demands, self.referee, self.target, self.pace = demands, referee, target, pace
        self.protocol = demands.protocol
        self.wire: Wire[Any, Any] = Wire(self.protocol, text=text)
        self.messages_sent = 0


class Judge:
    def __init__(self, arena: Arena, reached: Counter[tuple[str, type[Any]]] | None = None) -> None:
        self.arena, self.target, self.pace, self.demands = arena, arena.target, arena.pace, arena.demands
        self.moves, self.errors = arena.protocol.table.moves, arena.protocol.error_types
        self.referee = arena.referee() if arena.referee else None
        self.reached = Counter() if reached is None else reached
        self.players: dict[int, Player] = {}
        self.present: list[Player] = []
        self.events: list[tuple[int, Any]] = []
        """Each step taken and each message received, with its player. None is a close by the server."""
        self.is_decidable = True
        self._by_link: dict[Link, Player] = {}

    def _judge_unasked(self) -> None:
        for _ in range(MAX_UNASKED):
            waiting = [player for player in self.present if player.inbox]
            if not waiting:
                return
            # Who the server has dropped explains what it then tells the others.
            player = next((p for p in waiting if p.inbox[-1] is None and p.may_be_dropped), waiting[0])
            self._judge(player, player.inbox.popleft())

    def _judge(self, player: Player, item: Any) -> None:
        self.events.append((player.number, item))
        if not self.is_decidable:
            return
        if item is None:
            self._judge_close(player)
            return
        if isinstance(item, DecodeError):
            raise Violation(
                Kind.BAD_REPLY,
                f"a well-formed {getattr(item.message_type, '__name__', 'message')}",
                str(item),
            )
        cls, due = type(item), player.due
        if cls is Unknown:
            return
        state = self.moves[player.state].get(cls) or self._after_crossing(player, cls)
        if state is None:
            if due and due.is_refusal:
                raise Violation(Kind.ACCEPTED, due.rule, f"got {cls.__name__}")
            raise Violation(Kind.OUT_OF_STATE, f"no {cls.__name__} in state {player.state!r}")
        self.reached[player.state, cls] += 1
        is_error = cls in self.errors
        is_excused = is_error and player.optional_errors > 0 and not (due and due.is_refusal)
        is_answer = due is not None and cls in due.types and not is_excused
        player.optional_errors = player.optional_errors - is_excused if is_error or not is_answer else 0
        player.may_be_dropped = is_error or (player.may_be_dropped and not is_answer)
        player.excused = item if is_excused else player.excused
        if is_answer:
            player.due, player.crossed = None, None
        elif due and is_error and not is_excused and not (state == CLOSED and self._may_lose(player)):
            raise Violation(Kind.REFUSED, due.rule, f"got {cls.__name__}")
        elif due:
            due.instead.append(cls.__name__)
        if not (is_excused or (due and due.is_refusal and is_answer)):
            self._tell_referee("received", player.number, item)
        if state == CLOSED:
            if due and due.is_refusal and not is_answer and not self._may_lose(player):
                raise Violation(Kind.ACCEPTED, due.rule, f"got {cls.__name__}")
            self._depart(player)
        else:
            player.state = state

    def _after_crossing(self, player: Player, cls: type[Any]) -> str | None:
        """The state after `cls`, if the server spoke before it had read our unanswered message."""
        if player.crossed is None:
            return None
        before, sent = player.crossed
        if earlier := self.moves[before].get(cls):
            return player.state if earlier == before else earlier
        read_late = self.moves[player.state].get(sent) if player.state != self.moves[before][sent] else None
        return self.moves[read_late].get(cls) if read_late else None

    def _may_lose(self, player: Player) -> bool:
        return len(self.players) > len(self.present) or player.optional_errors > 0

    def _judge_close(self, player: Player) -> None:
        expected = self.referee.expected[player.number] if self.referee else None
        is_released = self.referee and player.number in self.referee.may_close
        if not (player.may_be_dropped or is_released or (expected and expected[0].or_close)):
            if player.due or expected:
                rule = player.due.rule if player.due else expected[0].rule if expected else ""
                raise Violation(Kind.DROPPED, rule, "the server closed the connection")
            if self.errors:
                raise Violation(Kind.DROPPED, "the connection stays open", "the server closed it, with no error")
        self._depart(player)

    def _tell_referee(self, event: str, *arguments: Any) -> Any:
        try:
            return getattr(self.referee, event)(*arguments) if self.referee else None
        except Foul as foul:
            raise Violation(Kind.FOUL, foul.rule, foul.detail) from None
        except Undecidable:
            self.referee = None
            for player in self.present:
                player.may_be_dropped |= len(self.players) > len(self.present)
            return None

    def _depart(self, player: Player) -> None:
        if player.due:  # so the server may never have read what the referee has counted
            self.referee = None
        player.state, player.due = CLOSED, None
        self.present.remove(player)
        if self.referee:
            self.referee.expected.pop(player.number, None)
            self._tell_referee("left", player.number)
        if not self.referee:  # who knows whose opponent that was
            for other in self.present:
                other.may_be_dropped = True
