"""Carry out a case's steps, one at a time, and judge what the server does."""

from collections import Counter
from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any

from ..codec.wire import Wire
from ..errors import DecodeError
from ..schema.message import Unknown
from ..schema.states import CLOSED
from .demands import Demands, either
from .pace import Pace
from .player import Due, Player
from .referee import Foul, Referee, Undecidable
from .steps import Connect, Leave, Send, Step
from .targets import Link, Target
from .violations import Kind, Violation, died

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


class Conversation:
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

    def take(self, step: Step) -> None:
        """Raises `Violation`. A step that no longer makes sense, as shrinking leaves many, is skipped."""
        player = self.players.get(step.player)
        if (
            not self.is_decidable
            or isinstance(step, Connect) == bool(player)
            or (player and not player.is_present)
        ):
            return
        self.events.append((step.player, step))
        try:
            if isinstance(step, Connect):
                self._connect(step.player)
            elif player and isinstance(step, Send):
                self._send(player, step)
            elif player and isinstance(step, Leave):
                self._leave(player, step.how)
            if self.pace.careful or len(self.present) > 1:
                self._rest(self.pace.pause / 4 if self.pace.careful else 0)
            self._judge_unasked()
        finally:
            if failure := self.target.failure():  # it explains whatever else was seen
                raise failure

    def end(self) -> None:
        """Leave nobody behind in the server's lobby."""
        links = list(self._by_link)
        for link in links:
            link.half_close()
        try:
            if links:
                self._hope(
                    "closes when we do", lambda: not self._by_link, at_least=self.pace.pause, judge=False
                )
        finally:
            for link in self._by_link:
                link.reset()

    # Steps

    def _connect(self, number: int) -> None:
        if not self.present and self.players:  # a new game, in a case that is several in a row
            self.referee = self.arena.referee() if self.arena.referee else None
        try:
            link = self.target.connect(self.pace.patience)
        except OSError as error:
            raise died(f"connecting failed: {error.strerror or error}") from None
        player = Player(number, link, self.arena.wire, self.arena.protocol.table.start)
        self.players[number] = self._by_link[link] = player
        self.present.append(player)
        if greeting := self.demands.greeting():
            player.due = Due(f"{either(greeting)} on connecting", greeting + self.errors)
            self._settle()
        if player.is_present:
            self._tell_referee("connected", number)
            self._settle()

    def _send(self, player: Player, step: Send) -> None:
        data = b"".join(step.parts)
        for start, stop in pairwise((0, *step.cuts, len(data))):
            if start:
                self._rest(self.pace.pause)
            player.link.send(data[start:stop])
        self.arena.messages_sent += len(step.parts)
        reader, encode = player.as_server_reads, self.arena.wire.from_client.encode
        for part in step.parts:
            skipped, items = reader.skipped, reader.feed(part)
            if reader.skipped != skipped or (reader.missing and not items):
                self._allow_error(player, "part of a message")
            for item in items:
                if not (player.is_present and self.is_decidable):
                    return
                if isinstance(item, DecodeError | Unknown):
                    self._bad_message(player, item)
                elif encode(item) != part:  # how loosely it reads is the server's own choice
                    self.is_decidable = False
                else:
                    self._message(player, item)
            if reader.patience:  # so is how long it waits for the rest of a line
                self.is_decidable = False

    def _message(self, player: Player, message: Any) -> None:
        cls, demands = type(message), self.demands
        state = self.moves[player.state].get(cls)
        if state is None:
            if cls in demands.maybe_allowed[player.state]:
                self.is_decidable = False
            else:
                self._bad_message(player, message)
            return
        self.reached[player.state, cls] += 1
        if state == CLOSED or cls is type(self.arena.protocol.goodbye):
            self._leave(player, "goodbye")
            return
        player.crossed, player.state = player.state, state
        replies = demands.replies(cls, state)
        self._tell_referee("sent", player.number, message)
        if replies and not demands.may_ignore(replies):
            player.due = Due(f"{either(replies)} in reply to {cls.__name__}", replies)
        elif not (self.referee and self.referee.expected[player.number]):
            self._allow_error(player, cls.__name__, may_close=not self.errors or bool(replies))
        player.excused = None
        self._settle()
        self._after_reply(player, cls.__name__)

    def _bad_message(self, player: Player, item: Any) -> None:
        if isinstance(item, DecodeError) and item.fatal:  # the server cannot even tell where it ends
            self._leave(player, "half-close")
            return
        what = "a malformed message" if isinstance(item, DecodeError) else "a misplaced message"
        others = self._tell_referee("sent_badly", player.number, item) or ()
        if self.demands.refusals and not isinstance(item, Unknown):
            player.due = Due(
                f"{either(self.errors)} in reply to {what}", self.errors + others, is_refusal=True
            )
        else:
            self._allow_error(player, what)
        player.excused = None
        self._settle()
        self._after_reply(player, what)

    def _leave(self, player: Player, how: str) -> None:
        if player.as_server_reads.missing and any(
            not isinstance(i, DecodeError) for i in player.as_server_reads.finish()
        ):
            self.referee = None  # the server may take the last, unended line for a move, or not
        self._depart(player)
        if player.link in self._by_link and how == "reset":
            del self._by_link[player.link]
            player.link.reset()
            self._rest(self.pace.pause)
        elif player.link in self._by_link:
            player.link.half_close()
            self._hope(
                "closes when we do", lambda: player.link not in self._by_link, self.pace.pause, judge=False
            )
        self._settle()

    def _depart(self, player: Player) -> None:
        player.state, player.due = CLOSED, None
        self.present.remove(player)
        if self.referee:
            self.referee.expected.pop(player.number, None)
            self._tell_referee("left", player.number)
        if not self.referee:  # who knows whose opponent that was
            for other in self.present:
                other.may_be_dropped = True

    def _allow_error(self, player: Player, event: Hashable, may_close: bool = True) -> None:
        """The server may answer or not. Either way, give it time to, before anyone else speaks."""
        player.optional_errors += not self.pace.never_happens(("answers", event))
        player.may_be_dropped |= may_close
        at_least = self.pace.pause if len(self.present) > 1 else 0
        self._hope(("answers", event), lambda: bool(player.inbox), at_least, judge=False)
        while player.inbox and player.inbox[0] is not None and type(player.inbox[0]) in self.errors:
            self._judge(player, player.inbox.popleft())

    def _after_reply(self, player: Player, event: Hashable) -> None:
        if player.is_present and player.may_be_dropped and not player.inbox:
            self._hope(("closes after", event), lambda: bool(player.inbox), judge=False)
        if player.is_present and player.inbox and player.inbox[0] is None:
            self._judge(player, player.inbox.popleft())
            self._settle()
        if player.state in self.demands.servers_turn:
            self._hope(("moves on from", player.state), lambda: player.state not in self.demands.servers_turn)

    # Waiting

    def _rest(self, seconds: float) -> None:
        end = self.target.now() + seconds
        while self._read(max(0, end - self.target.now())) and self.target.now() < end:
            pass

    def _read(self, timeout: float) -> bool:
        arrived = self.target.poll(self._by_link, min(timeout, self.pace.time_left()) if timeout else 0)
        for link, data in arrived:
            if (player := self._by_link.get(link)) and data:
                player.inbox += player.decoder.feed(data) if player.is_present else ()
            elif player:
                player.inbox += [*player.decoder.finish(), None]
                del self._by_link[link]
                link.reset()
        return bool(arrived)

    def _hope(
        self, event: Hashable, happened: Callable[[], bool], at_least: float = 0, judge: bool = True
    ) -> None:
        """Wait for something that is not demanded, for as long as it has been worth waiting for."""
        seconds = max(at_least, self.pace.for_optional(event))
        end = self.target.now() + seconds
        while seconds:
            if judge:
                self._judge_unasked()
            if (
                happened()
                or not self._read(max(0, end - self.target.now()))
                or self.target.now() > end + seconds
            ):
                break
        if seconds:
            self.pace.observed(event, happened())

    def _settle(self) -> None:
        """Judge arrivals until nothing is owed, leaving the rest for the next message of a joined write."""
        began, has_waited = self.target.now(), False
        while owed := [
            p for p in self.present if p.due or (self.referee and self.referee.expected[p.number])
        ]:
            if ready := next((player for player in owed if player.inbox), None):
                self._judge(ready, ready.inbox.popleft())
                continue
            left, has_waited = began + self.pace.for_reply - self.target.now(), True
            if not self._read(max(left, 0)) or left < -self.pace.for_reply:
                self.pace.time_left()
                for player in owed:
                    player.inbox += player.decoder.flush()
                if not any(player.inbox for player in owed) or left < -self.pace.for_reply:
                    self._give_up_on(owed[0])
        if has_waited:
            self.pace.replied(self.target.now() - began)

    def _give_up_on(self, player: Player) -> None:
        self._judge_unasked()  # a close that nobody was waiting for may explain it
        due, expected = player.due, self.referee.expected[player.number] if self.referee else None
        if player.excused:  # we took its reply for an optional refusal of something earlier
            player.inbox.append(player.excused)
            player.excused, player.optional_errors = None, 0
            self.events.remove((player.number, player.inbox[-1]))
        elif due:
            kind = Kind.ACCEPTED if due.is_refusal and due.instead else Kind.NO_REPLY
            raise Violation(kind, due.rule, f"got {', '.join(due.instead[:3]) or 'nothing'}")
        elif expected:
            raise Violation(Kind.NO_REPLY, expected[0].rule, "got nothing")

    # Verdicts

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
        state = self.moves[player.state].get(cls)
        if state is None and player.crossed and (earlier := self.moves[player.crossed].get(cls)):
            state = player.state if earlier == player.crossed else earlier  # sent before it read our last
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
                raise Violation(
                    Kind.DROPPED, "the connection stays open", "the server closed it, with no error"
                )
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
