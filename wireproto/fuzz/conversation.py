"""Take a case's steps, waiting after each for what the server owes. The runner does the actual waiting."""

from collections.abc import Callable, Generator, Hashable, Iterable
from itertools import accumulate, count, pairwise
from math import inf
from time import monotonic
from typing import TypeAlias

from msgspec.structs import replace

from ..protocol.decoder import RESTART_SILENCE
from .carrying import carry_into
from .oracle import FollowUp, Oracle, OracleConfig
from .peer import Peer
from .sizes import MODEST_SIZE
from .steps import Case, Connect, Leave, Part, Send, Step, message_in
from .tally import Tally
from .targets import Target, TargetConnection
from .timing import Timing, WaitMode
from .violations import KEEPS_SERVING, Kind, Violation, died

Waits: TypeAlias = Generator[float, None, None]
"""Yields the time until which it waits, unless something arrives."""
MAX_SILENCES = 4
_sequence = count()


class RunContext:
    """What all the cases of a run share."""

    def __init__(self, config: OracleConfig, target: Target, timing: Timing) -> None:
        self.config, self.target, self.timing = config, target, timing
        self.wire, self.protocol, self.requirements = config.wire, config.wire.protocol, config.requirements


class Conversation:
    def __init__(self, context: RunContext, mode: WaitMode, tally: Tally | None = None) -> None:
        self._context, self._target, self._timing, self._mode = context, context.target, context.timing, mode
        self._reply_mode = mode
        """For replies that are owed. It stays as it is while a repeated step shortens the other waits."""
        self._channel, self._traits = context.wire.from_client, context.target.traits
        self.oracle = Oracle(context.config, tally or Tally())
        self.timeout = context.timing.timeout
        self.stop_at = inf
        """When to take no more steps."""
        self.steps: Case = []
        """The steps taken so far, with their carried values filled in."""
        self.sequence: list[int] = []
        """For each step, its place in the order of all conversations' steps."""
        self.violation: Violation | None = None
        self.links: dict[Peer, TargetConnection] = {}
        self._unchecked: list[tuple[Peer, tuple[Part, ...]]] = []
        self._unwritten: list[tuple[TargetConnection, bytes]] = []

    @property
    def has_gone_quiet(self) -> bool:
        return self.oracle.silences >= MAX_SILENCES

    def play(self, steps: Iterable[Step]) -> Waits:
        oracle = self.oracle
        try:
            for step in steps:
                try:
                    yield from self.take(step)
                except Violation as violation:
                    if not (yield from self._is_explained(violation)):
                        raise
                    oracle.abstain()
                if self._must_stop():
                    break
            yield from self._check_writes()
        except Violation as violation:
            self.violation = violation
        for peer in list(self.links):
            yield from self._wait_for_serial_gap(peer)
        for link in self.links.values():  # leave nobody behind in the server's lobby
            link.half_close()
        if self.links:
            yield from self._wait_optional("closes when we do", lambda: not self.links, self._timing.pause(self._mode))
        self.hang_up()

    def hang_up(self) -> None:
        for link in self.links.values():
            link.reset()
        self.links.clear()

    def take(self, step: Step) -> Waits:
        """Take one step. It is skipped if its player is not connected, as often happens after shrinking."""
        oracle = self.oracle
        if self._unchecked and (
            type(step) is not Send or any(peer.number == step.player for peer, _ in self._unchecked)
        ):
            yield from self._check_writes()
        peer = oracle.peers.get(step.player)
        if isinstance(step, Connect):
            if not peer:
                yield from self._connect(step)
        elif peer is None or not peer.is_present:
            return
        elif isinstance(step, Leave):
            self._record(step)
            yield from self._leave(peer, step.how)
        elif step.times > 1:
            yield from self._repeat(peer, step)
        else:
            self._record(filled := self._filled(peer, step))
            yield from self._send(peer, filled)
        if self._unchecked:
            return
        if self._mode is WaitMode.FULL or len(oracle.present) > 1:
            yield from self._sleep(self._timing.pause(self._mode) / 4 if self._mode is WaitMode.FULL else 0)
        oracle.check_unasked()

    def _must_stop(self) -> bool:
        """Only a new case stops for unanswered requests. A replay goes on, since they may be refusals that it needs."""
        return self._target.has_failed or monotonic() > self.stop_at or (self.has_gone_quiet and self.stop_at < inf)

    def _record(self, step: Step) -> None:
        self.steps.append(step)
        self.sequence.append(next(_sequence))
        self.oracle.events.append((step.player, step))

    def _filled(self, peer: Peer, step: Send) -> Send:
        for part in step.parts:
            if part.carried:
                channel, replies = self._channel.in_state(peer.state), self.oracle.replies
                return replace(
                    step, parts=tuple([carry_into(p, replies, channel) if p.carried else p for p in step.parts])
                )
        return step

    def _connect(self, step: Connect) -> Waits:
        self._record(step)
        try:
            link = self._target.connect(self.timeout)
        except TimeoutError:
            raise Violation(Kind.NO_REPLY, KEEPS_SERVING, "connecting timed out") from None
        except OSError as error:
            reason = f"connecting failed: {error.strerror or error}"
            if isinstance(error, ConnectionRefusedError | FileNotFoundError) or self._traits.is_permanent:
                raise died(reason) from None
            raise Violation(Kind.DROPPED, KEEPS_SERVING, reason) from None
        self.links[peer := self.oracle.connect(step.player, step.label)] = link
        yield from self._wait_for_owed()
        if peer.is_present:
            self.oracle.greeted(peer)
            yield from self._wait_for_owed()
        if self._context.requirements.greeting and peer.is_present:  # more may follow, which must not pass for a reply
            yield from self._wait_optional(("goes on greeting", len(self.oracle.present) % 2), lambda: bool(peer.inbox))

    def _repeat(self, peer: Peer, step: Send) -> Waits:
        self._record(filled := self._filled(peer, step))
        events, place, done = self.oracle.events, len(self.oracle.events), 0
        self._mode = WaitMode.SHORT  # or its pauses would add up
        try:
            while done < step.times and peer.is_present and not self._must_stop():
                done += 1
                del events[place:]  # only the last replies are worth showing
                yield from self._send(peer, filled)
                self.oracle.check_unasked()
        finally:
            self._mode = self._reply_mode
            self.steps[-1] = replace(filled, times=max(done, 1))
            events[place - 1] = step.player, self.steps[-1]

    def _send(self, peer: Peer, step: Send) -> Waits:
        parts, link = step.parts, self.links.get(peer)
        data = parts[0].data if len(parts) == 1 else b"".join([part.data for part in parts])
        if link and not (step.cuts or self._traits.is_datagram):
            self._unwritten.append((link, data))
        elif link and self._traits.is_datagram:
            for start, stop in pairwise((0, *accumulate(len(part.data) for part in parts))):
                link.send(data[start:stop][: self._traits.max_write])
        elif link:
            for start, stop in pairwise((0, *step.cuts, len(data))):
                if start:
                    yield from self._sleep(self._timing.pause(self._mode))
                link.send(data[start:stop])
        self._unchecked.append((peer, parts))
        if step.waits:
            yield from self._check_writes()

    def _check_writes(self) -> Waits:
        for link, data in self._unwritten:  # as close together as they can be
            link.send(data)
        writes, self._unchecked, self._unwritten = self._unchecked, [], []
        for peer, parts in writes:
            if len(parts) > 1:
                peer.ahead.extend(message_in(part.data, self._channel) for part in parts[1:])
            for index, part in enumerate(parts, 1):
                peer.is_large_ahead = bool(peer.ahead) and any(len(p.data) > MODEST_SIZE for p in parts[index:])
                if not (peer.is_present and self.oracle.is_decidable):
                    peer.label = part.label
                    yield from self._wait_optional("answers anything", lambda peer=peer: bool(peer.inbox))  # type: ignore[misc]
                    break
                yield from self._check_part(peer, part)
                if peer.ahead:
                    peer.ahead.popleft()
            peer.ahead.clear()
            peer.inbox.extendleft(reversed(peer.early))
            peer.early.clear()

    def _check_part(self, peer: Peer, part: Part) -> Waits:
        oracle, reader = self.oracle, peer.server.decoder
        if self._traits.max_write and len(part.data) > self._traits.max_write:
            part = replace(part, data=part.data[: self._traits.max_write])
        if reader.missing:  # the server may have given up on that frame, or may join this to it
            oracle.abstain()
        items, has_leftover = oracle.read(peer, part)
        if has_leftover:
            oracle.sent_ignorable(peer)
            yield from self._allow_error(peer, "part of a message")
        for item in items:
            if not (peer.is_present and oracle.is_decidable):
                return
            follow_up = oracle.sent_message(peer, part, item)
            event = type(item).__name__ if peer.last_sent else "a bad message"
            if follow_up is FollowUp.ENDING:
                yield from self._leave(peer, "half-close")
            elif follow_up is not FollowUp.UNKNOWN:
                if follow_up is FollowUp.OPTIONAL:
                    yield from self._allow_error(peer, event)
                yield from self._wait_for_owed()
                if (
                    peer.may_be_dropped
                    or peer.inbox
                    or peer.server.state.name in self._context.requirements.servers_turn
                ):
                    yield from self._after_reply(peer, event)
            if not (self._traits.is_reliable or peer.last_sent or peer.state == self._context.protocol.table.start):
                oracle.abstain()  # it may have closed for that bad message, which would not show
        if reader.backlog or (reader.missing and (reader.patience or reader.is_lossy)):
            oracle.abstain()  # how long it waits for the rest is the server's own choice

    def _leave(self, peer: Peer, how: str) -> Waits:
        yield from self._wait_for_serial_gap(peer)
        self.oracle.leave(peer)
        if peer in self.links and how == "reset":
            self.links.pop(peer).reset()
            yield from self._sleep(self._timing.pause(self._mode))
        elif peer in self.links:
            self.links[peer].half_close()
            yield from self._wait_optional(
                "closes when we do", lambda: peer not in self.links, self._timing.pause(self._mode)
            )
        yield from self._wait_for_owed()

    def _wait_for_serial_gap(self, peer: Peer) -> Waits:
        """On a serial line, only silence keeps a half frame from spoiling the next case."""
        if self._traits.is_permanent and peer.is_present and (peer.is_in_frame or not self.oracle.is_decidable):
            yield from self._sleep(1.3 * RESTART_SILENCE)

    def _allow_error(self, peer: Peer, event: Hashable) -> Waits:
        """The server may answer or not. Either way, give it time to, before anyone else speaks."""
        is_crowded = len(self.oracle.present) > 1
        if self.oracle.referee is None or not self._timing.never_happens(("answers", event), self._mode):
            peer.optional_errors += 1
        if self.oracle.referee or not peer.ahead:
            at_least = self._timing.pause(self._mode) if is_crowded else 0
            yield from self._wait_optional(("answers", event), lambda: bool(peer.inbox), at_least)
        self.oracle.check_optional_errors(peer)

    def _after_reply(self, peer: Peer, event: Hashable) -> Waits:
        oracle, servers_turn = self.oracle, self._context.requirements.servers_turn
        if peer.is_present and peer.may_be_dropped and not (peer.inbox or peer.ahead):
            yield from self._wait_optional(("closes after", event), lambda: bool(peer.inbox))
        if peer.is_present and peer.inbox and peer.inbox[0] is None:
            oracle.check_next(peer)
            yield from self._wait_for_owed()

        def has_moved_on() -> bool:
            while peer.state in servers_turn and peer.inbox:
                oracle.check_next(peer)
            return peer.state not in servers_turn

        if not has_moved_on():
            yield from self._wait_optional(("moves on from", peer.state), has_moved_on)

    def _is_explained(self, violation: Violation) -> Generator[float, None, bool]:
        """Whether `violation` comes from the server dropping a player that it may drop, which we had not yet seen."""
        droppable = [peer for peer in self.oracle.present if peer.may_be_dropped]
        if not droppable or violation.kind not in (Kind.DROPPED, Kind.NO_REPLY, Kind.FOUL):
            return False
        yield from self._sleep((self.timeout if self._mode is WaitMode.FULL else self._timing.usual) / 4)
        return any(item is None for peer in droppable for item in peer.inbox)

    # Waiting

    def _wait_for_owed(self) -> Waits:
        """Check arrivals until nothing is owed, leaving the rest for the next message of a joined write."""
        oracle, now = self.oracle, self._target.now
        if not (owed := oracle.check_owed()):
            return
        began, progress, rule = now(), 0, owed[0].due.answer.rule if owed[0].due else ""
        waits_in_full = self._reply_mode is WaitMode.FULL and oracle.is_binding(owed[0])
        seconds = self.timeout if waits_in_full else self._timing.for_reply(rule, WaitMode.SHORT)
        while True:
            if not self._collect():
                yield began + seconds
                self._collect()
            if not (owed := oracle.check_owed()):
                break
            if now() < began + seconds:
                continue
            peer = owed[0]
            if peer.due and peer.due.parts > progress:
                seconds, progress = now() - began + self.timeout, peer.due.parts
                if seconds > 4 * self.timeout:  # it may be meant never to end
                    oracle.abstain()
            elif oracle.reconsider(peer):
                began = now() - seconds / 2
            elif seconds < (longer := self._timing.for_reply(rule, self._reply_mode)) and oracle.is_binding(peer):
                seconds = longer
            else:
                oracle.give_up(peer, seconds)
                began = now() - seconds / 2
            if not oracle.check_owed():
                return
        self._timing.replied(rule, now() - began)

    def _collect(self) -> bool:
        """Hand the oracle what has arrived, and say whether anything had."""
        has_news = has_ended = False
        for peer, link in self.links.items():
            if link.unread:
                has_news = True
                for data in link.take():
                    self.oracle.receive(peer, data)
                    if not data:
                        has_ended = link.has_ended = True
                        break
        for peer in [peer for peer, link in self.links.items() if link.has_ended] if has_ended else ():
            link = self.links.pop(peer)
            link.reset()
            if link.error and not self._traits.is_reliable:  # such a link fails only if nothing is at its far end
                self.violation = self.violation or died(f"the link failed: {getattr(link.error, 'strerror', '')}")
        return has_news

    def _sleep(self, seconds: float) -> Waits:
        end = self._target.now() + seconds
        while True:
            yield end
            self._collect()
            if self._target.now() >= end:
                return

    def _wait_optional(self, event: Hashable, has_happened: Callable[[], bool], at_least: float = 0) -> Waits:
        """Wait for something that the server may do but need not. `Timing` learns how long `event` is worth waiting."""
        if not (seconds := max(at_least, self._timing.for_optional(event, self._mode))):
            return
        end = self._target.now() + seconds
        self._collect()
        while not has_happened():
            yield end
            self._collect()
            if self._target.now() >= end:
                break
        self._timing.observed(event, has_happened())
