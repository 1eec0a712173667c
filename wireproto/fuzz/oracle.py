"""`Oracle`: told what was sent and what came, it says what is owed and what is wrong. It does no I/O."""

from enum import Enum, auto
from typing import Any

from ..errors import DecodeError
from ..protocol.states import CLOSED
from ..protocol.wire import Wire
from ..schema.message import Unknown
from ..session.link import Traits
from ..session.states import State, server_states
from .notation import show
from .peer import Due, Peer, Sent
from .referee import Foul, Referee, Undecidable
from .requirements import Answer, Requirements, either
from .sizes import Sizes
from .steps import Part
from .tally import Tally
from .violations import Kind, Violation

MAX_UNASKED = 1000  # messages checked in one step, from a server that never stops talking
WELL_FORMED, IN_STATE = "each reply is well-formed", "each reply is allowed in its state"
STAYS_OPEN = "the connection stays open"


class FollowUp(Enum):
    """What may follow a message."""

    OWED = auto()
    """What is owed is known."""
    OPTIONAL = auto()
    """The server may refuse it, or say nothing."""
    ENDING = auto()
    """The sender must leave."""
    UNKNOWN = auto()
    """The oracle can no longer tell."""


class OracleConfig:
    """What the oracles of all a run's cases share."""

    def __init__(self, wire: Wire[Any, Any], referee: type[Referee[Any]] | None, traits: Traits) -> None:
        self.wire, self.traits, self.requirements = wire, traits, Requirements(wire.protocol)
        self.referee = referee if referee and referee.has_rules() else None
        self.sizes = Sizes()


class Oracle:
    """One case. Its methods raise `Violation`.

    With a referee, the declaration is taken to be the whole protocol. Without one, the real protocol may have
    more messages and fewer valid values, so whatever a server does about those is right.
    """

    def __init__(self, config: OracleConfig, tally: Tally) -> None:
        self._config, self._requirements, self._tally = config, config.requirements, tally
        self._protocol, self._errors = config.wire.protocol, config.requirements.errors
        self._is_strict = config.referee is not None
        self.referee: Referee[Any] | None = None
        self.peers: dict[int, Peer] = {}
        self.present: list[Peer] = []
        self.events: list[tuple[int, Any]] = []
        """Each step taken and each message received, with its player. None is a close by the server."""
        self.sent: list[Sent] = []
        self.heard: list[tuple[int, int, Any]] = []
        """The label, player and message of each arrival that is not an error. The explorer empties this and `sent`."""
        self.replies: dict[tuple[int, str], Any] = {}
        self.is_decidable = True
        self.silences = 0
        """How many requests in a row have had no reply, where that may be a refusal, or else a hang."""

    # What the client does

    def connect(self, number: int, label: int) -> Peer:
        if self._config.traits.is_permanent and self.peers:  # it meets whatever the last one left on the line
            self.abstain()
        elif not self.present:  # a new game, in a case that may be several in a row
            self.is_decidable = True
            self.referee = self._config.referee() if self._config.referee else None
            if self.referee:
                self.referee.checked = self._tally.rules
        self.peers[number] = peer = Peer(number, label, self._config.wire, self._config.traits)
        self.present.append(peer)
        if self._requirements.greeting and self.is_decidable:
            self._demand(peer, Due(self._requirements.greeting))
        return peer

    def greeted(self, peer: Peer) -> None:
        self._tell_referee("connected", peer.number)

    def read(self, peer: Peer, part: Part) -> tuple[list[Any], bool]:
        """What the server should make of `part`, and whether that leaves any bytes over."""
        reader, peer.label = peer.server.decoder, part.label
        skipped, items = reader.skipped, reader.feed(part.data)
        self._tally.messages += 1
        return items, reader.skipped != skipped or (reader.missing > 0 and not items)

    def sent_message(self, peer: Peer, part: Part, item: Any) -> FollowUp:
        peer.excused = None
        if peer.early:
            peer.inbox.extendleft(reversed(peer.early))
            peer.early.clear()
        cls, before = type(item), peer.server.state
        if cls is DecodeError or cls is Unknown:
            return self._sent_badly(peer, item)
        if self._config.wire.from_client.in_state(before.name).encode(item) != part.data:
            return self.abstain()  # how loosely it reads is the server's own choice
        if (state := before.receives[cls]) is None:
            may_cross = cls in self._requirements.maybe_allowed[before.name]
            return self.abstain() if may_cross else self._sent_badly(peer, item)
        peer.last_sent = sent = Sent(peer.number, part, item, before.name)
        if not self._requirements.is_valid(item):
            self.referee, peer.is_tainted = None, True
        elif not peer.is_tainted:
            self._tally.reached[before.name, cls] += 1
            self.sent.append(sent)
        peer.client.decoder.follow(item)
        peer.is_over_size |= self._config.sizes.are_exceeded_by(sent)
        if state.is_final or cls is type(self._protocol.goodbye):
            return FollowUp.ENDING
        peer.crossed, peer.server.state = (before, cls), state
        answer = self._requirements.answer_to(cls, state.name)
        if self.referee:
            self._tell_referee("sent", peer.number, item)
        if answer and not (answer.is_optional and self._is_strict):
            self._demand(peer, Due(answer, sent))
        elif not (self.referee and self.referee.expected[peer.number]):
            peer.may_be_dropped |= not self._errors or bool(answer)
            return FollowUp.OPTIONAL
        return FollowUp.OWED

    def sent_ignorable(self, peer: Peer) -> None:
        """`peer` has sent bytes that the server may refuse, ignore or close for."""
        peer.may_be_dropped = True
        peer.is_tainted |= not self._is_strict

    def leave(self, peer: Peer) -> None:
        if peer.is_in_frame and any(not isinstance(item, DecodeError) for item in peer.server.decoder.finish()):
            self.referee = None  # the server may take the last, unended line for a move, or not
        self._depart(peer)

    # What the server does

    def receive(self, peer: Peer, data: bytes) -> None:
        """Decode `data` into `peer`'s inbox, to be checked later. Empty bytes are the end of the stream."""
        if not data:
            peer.inbox += [*peer.client.decoder.finish(), None]
        elif peer.is_present:
            peer.inbox += peer.client.decoder.feed(data)

    def check_owed(self) -> list[Peer]:
        """Check arrivals for as long as something is owed. Returns the peers that are still waiting."""
        while owed := [p for p in self.present if p.due or (self.referee and self.referee.expected[p.number])]:
            for peer in owed:
                if peer.inbox:
                    self.check_next(peer)
                    break
            else:
                break
        return owed

    def check_unasked(self) -> None:
        for _ in range(MAX_UNASKED):
            if not (waiting := [peer for peer in self.present if peer.inbox]):
                return
            # Take a dropped peer first, since its leaving explains what the server then tells the others.
            self.check_next(next((p for p in waiting if p.inbox[-1] is None and p.may_be_dropped), waiting[0]))

    def check_optional_errors(self, peer: Peer) -> None:
        while peer.inbox and type(peer.inbox[0]) in self._errors and (self._is_strict or not peer.ahead):
            self.check_next(peer)

    def reconsider(self, peer: Peer) -> bool:
        """`peer`'s wait has timed out. Look again at what did arrive, and say whether its reply may be in that."""
        for other in self.present:
            other.inbox += other.client.decoder.flush()
        if peer.excused and not peer.inbox:  # we took its reply for an optional refusal of something earlier
            peer.inbox.append(peer.excused)
            peer.excused, peer.optional_errors = None, 0
            self.events.remove((peer.number, peer.inbox[-1]))
        return bool(peer.inbox)

    def is_binding(self, peer: Peer) -> bool:
        """Whether it would be a violation if nothing came for `peer`."""
        return not (peer.is_tainted or (peer.due and peer.due.is_optional))

    def give_up(self, peer: Peer, seconds: float) -> None:
        """Stop waiting for `peer`. That is a violation, unless the server was free to stay silent."""
        self.check_unasked()  # a close that nobody was waiting for may explain it
        due, expected = peer.due, self.referee.expected[peer.number] if self.referee else None
        nothing = f"got nothing in {seconds:.2g} s"
        if due is None:
            if expected:
                raise Violation(Kind.NO_REPLY, expected[0].rule, nothing)
            return
        got = f"got {', '.join(map(show, due.instead[:3]))}" if due.instead else nothing
        strays = [item for item in due.instead if type(item) in (*due.answer.types, *self._errors)]
        if due.sent and strays and (name := self._differing(due, strays[0])):
            detail = f"{got}, whose {name} is {strays[0][name]!r}, not {due.sent.message[name]!r}"
            self._fail(peer, Kind.WRONG_ID, f"each reply repeats its request's {name}", detail)
        elif due.sent and due.is_optional:
            self._tally.unanswered += 1
            self.silences += 1
            due.sent.is_refused = peer.is_tainted = True  # the reply may only be late
            peer.due = None
        else:
            self._fail(peer, Kind.ACCEPTED if due.is_refusal and due.instead else Kind.NO_REPLY, due.answer.rule, got)

    def check_next(self, peer: Peer) -> None:
        item, due = peer.inbox.popleft(), peer.due
        cls = type(item)
        if peer.ahead and item is not None and self._answers_a_later_one(peer, item):
            peer.early.append(item)
            return
        self.events.append((peer.number, item))
        self.replies[peer.label, cls.__name__] = item
        if item is None:
            self._check_close(peer)
        elif not self.is_decidable:
            pass
        elif cls is DecodeError or cls is Unknown:
            self._check_unreadable(peer, item)
        elif state := peer.server.state.sends[cls] or self._after_crossing(peer, cls):
            self._check_message(peer, item, state)
        elif due and due.is_refusal:
            self._fail(peer, Kind.ACCEPTED, due.answer.rule, f"got {show(item)}")
        else:
            self._fail(peer, Kind.OUT_OF_STATE, IN_STATE, f"got {show(item)} in state {peer.state!r}")

    def _check_message(self, peer: Peer, message: Any, state: State) -> None:
        cls, due = type(message), peer.due
        self._tally.reached[peer.server.state.name, cls] += 1
        if not (is_error := cls in self._errors):
            self.heard.append((peer.label, peer.number, message))
        fits = due is not None and (is_error or cls in due.answer.types) and not self._differing(due, message)
        is_certain = due is not None and (due.is_refusal or (fits and self._has_id(due, message)))
        is_excused = is_error and peer.optional_errors > 0 and not is_certain
        is_answer = fits and not is_excused
        if is_excused:
            peer.optional_errors, peer.excused = peer.optional_errors - 1, message
            peer.is_tainted |= bool(peer.ahead) and not self._is_strict  # later replies may be one place out
        elif is_answer and not is_error:
            peer.optional_errors = 0
        if due and is_answer:
            self._take_answer(peer, due, message, state)
        elif due:
            due.instead.append(message)
        elif peer.last_sent and peer.last_sent.reply is None and self._requirements.protocol.is_refusal(message):
            peer.last_sent.reply, peer.last_sent.is_refused = message, True
        peer.may_be_dropped = is_error or (peer.may_be_dropped and not is_answer)
        if self.referee and not (is_excused or (due and due.is_refusal and is_answer)):
            self._tell_referee("received", peer.number, message)
        if not state.is_final:
            peer.server.state = state
        elif due and due.is_refusal and not is_answer and not self._may_lose(peer):
            self._fail(peer, Kind.ACCEPTED, due.answer.rule, f"got {show(message)}")
        else:
            self._depart(peer)

    def _take_answer(self, peer: Peer, due: Due, reply: Any, state: State) -> None:
        cls, sent = type(reply), due.sent
        if sent is None:
            peer.due = peer.crossed = None
            return
        exchange = self._protocol.exchanges[type(sent.message)]
        due.parts += 1
        if exchange.parts is None or exchange.ends_with(reply):
            peer.due = peer.crossed = None
        peer.is_over_size, self.silences = False, 0
        if not sent.is_refused:
            sent.reply, sent.is_refused = reply, self._requirements.protocol.is_refusal(reply)
        if not sent.is_refused:
            self._config.sizes.accept(sent)
        else:
            is_unlisted = cls not in due.answer.types and not (state.is_final and self._may_lose(peer))
            if sent.part.needs == "success" or (is_unlisted and (self._is_strict or sent.part.needs)):
                self._fail(peer, Kind.REFUSED, self._rule_for(sent, due), f"got {show(reply)}")
            if cls not in self._errors and self._protocol.table.moves[sent.state][type(sent.message)] != sent.state:
                peer.is_tainted = True  # the table has moved on, and the server has not

    def _check_unreadable(self, peer: Peer, item: Any) -> None:
        is_error = isinstance(item, DecodeError)
        is_undeclared = not is_error or (item.message_type is None and not (item.fatal or item.is_noise))
        if is_error and (item.is_oversized or (item.is_noise and not self._config.traits.is_reliable)):
            self.abstain()
        elif is_undeclared and not self._is_strict:
            self._tally.undeclared += 1
            if is_error or peer.due:  # it may be the answer, and may have changed the state
                peer.is_tainted = True
        elif is_error:
            rule = f"a well-formed {item.message_type.__name__}" if item.message_type else WELL_FORMED
            self._fail(peer, Kind.BAD_REPLY, rule, str(item))

    def _check_close(self, peer: Peer) -> None:
        due, expected = peer.due, self.referee.expected[peer.number] if self.referee else None
        sent = peer.last_sent if due is None else due.sent
        is_released = self.referee and (peer.number in self.referee.may_close or (expected and expected[0].or_close))
        is_free = peer.may_be_dropped or is_released or peer.is_tainted or (due is not None and due.is_refusal)
        is_free |= peer.is_over_size or peer.is_large_ahead
        if sent and sent.reply is None and (due or not self._is_strict):
            sent.is_refused = True
        if self.is_decidable and due and sent and sent.part.needs and not peer.is_large_ahead:
            raise Violation(Kind.DROPPED, self._rule_for(sent, due), "the server closed the connection")
        if self.is_decidable and not is_free and (self._is_strict or self._requirements.must_refuse):
            if due or expected:
                rule = due.answer.rule if due else expected[0].rule if expected else ""
                raise Violation(Kind.DROPPED, rule, "the server closed the connection")
            if self._errors:
                raise Violation(Kind.DROPPED, STAYS_OPEN, "the server closed it, with no error")
        self._depart(peer)

    def _sent_badly(self, peer: Peer, item: Any) -> FollowUp:
        is_malformed = isinstance(item, DecodeError)
        peer.last_sent = None
        if is_malformed and item.fatal:  # the server cannot even tell where it ends
            return FollowUp.ENDING
        others = self._tell_referee("sent_badly", peer.number, item) or ()
        if not self._must_refuse(item):
            self.sent_ignorable(peer)
            return FollowUp.OPTIONAL
        rule = f"{either(self._errors)} in reply to a {'malformed' if is_malformed else 'misplaced'} message"
        self._demand(peer, Due(Answer(rule, self._errors + others), is_refusal=True))
        return FollowUp.OWED

    def _must_refuse(self, item: Any) -> bool:
        error = item if isinstance(item, DecodeError) else None
        if (
            not self._requirements.must_refuse
            or type(item) is Unknown
            or (error and (error.is_noise or error.is_oversized))
        ):
            return False
        if self._is_strict:
            return True
        # A server may know more types than we do, take any bytes for text, and ignore a bad one-way message.
        cls = error.message_type if error else type(item)
        is_answered = cls is not None and (not self._protocol.replies or bool(self._protocol.exchanges[cls].listed))
        return is_answered and not (error and "codec can't decode" in error.reason)

    def _demand(self, peer: Peer, due: Due) -> None:
        peer.due = due
        if not peer.is_tainted:
            self._tally.rules[due.answer.rule] += 1

    def _differing(self, due: Due, reply: Any) -> str | None:
        """A field that `reply` should repeat, and does not."""
        for name in due.answer.repeated:
            if due.sent and getattr(reply, name, value := getattr(due.sent.message, name)) != value:
                return name
        return None

    def _has_id(self, due: Due, reply: Any) -> bool:
        return self._protocol.request_id in due.answer.repeated and hasattr(reply, self._protocol.request_id or "")

    def _answers_a_later_one(self, peer: Peer, reply: Any) -> bool:
        due, cls, name = peer.due, type(reply), self._protocol.request_id or ""
        if (key := getattr(reply, name, None)) is not None:
            is_ours = peer.last_sent is not None and getattr(peer.last_sent.message, name, None) == key
            return not is_ours and any(getattr(later, name, None) == key for later in peer.ahead)
        if self._is_strict or due is None or cls in due.answer.types or cls in self._errors:
            return False
        return any(later and cls in self._protocol.exchanges[type(later)].listed for later in peer.ahead)

    def _rule_for(self, sent: Sent, due: Due) -> str:
        if sent.part.needs == "success":
            return f"{type(sent.message).__name__} is accepted, as it is when each message is written whole"
        return due.answer.rule

    def _after_crossing(self, peer: Peer, cls: type[Any]) -> State | None:
        """The state after `cls`, if the server spoke before it had read our unanswered message."""
        if peer.crossed is None:
            return None
        (before, sent), now = peer.crossed, peer.server.state
        if earlier := before.sends[cls]:
            return now if earlier is before else earlier
        read_late = now.receives[sent] if now is not before.receives[sent] else None
        return read_late.sends[cls] if read_late else None

    def _may_lose(self, peer: Peer) -> bool:
        """Whether the server has cause to end `peer`'s game: another player has left, or `peer` sent bad input."""
        return len(self.peers) > len(self.present) or peer.optional_errors > 0

    def _fail(self, peer: Peer, kind: Kind, rule: str, detail: str) -> None:
        """Raise a violation; but if `peer` is tainted, only stop checking this case."""
        if not peer.is_tainted:
            raise Violation(kind, rule, detail)
        if peer.due and peer.due.sent:
            peer.due.sent.is_refused = True
        self.abstain()

    def abstain(self) -> FollowUp:
        """Stop checking this case, since whatever the server does next may be right."""
        self.is_decidable, self.referee = False, None
        for peer in self.present:
            peer.due = None
        return FollowUp.UNKNOWN

    def _tell_referee(self, event: str, *arguments: Any) -> Any:
        try:
            return getattr(self.referee, event)(*arguments) if self.referee else None
        except Foul as foul:
            raise Violation(Kind.FOUL, foul.rule, foul.detail) from None
        except Undecidable:
            self.referee = None
            for peer in self.present:
                peer.may_be_dropped |= len(self.peers) > len(self.present)
            return None

    def _depart(self, peer: Peer) -> None:
        if peer.due:  # so the server may never have read what the referee has counted
            self.referee = None
        peer.server.state, peer.due = server_states(self._protocol)[CLOSED], None
        self.present.remove(peer)
        if self.referee:
            self.referee.expected.pop(peer.number, None)
            self._tell_referee("left", peer.number)
        if not self.referee:  # any of the others may have been its opponent
            for other in self.present:
                other.may_be_dropped = True
