"""Carry out a case's steps, one at a time, each to the end of what it demands of the server."""

from collections.abc import Hashable
from itertools import accumulate, pairwise
from typing import Any

from ..errors import DecodeError
from ..protocol.states import CLOSED
from ..schema.message import Unknown
from .demands import either
from .listener import Listener
from .player import Due, Player
from .steps import Connect, Leave, Send, Step
from .violations import Kind, Violation, died


class Conversation(Listener):
    def take(self, step: Step) -> None:
        """Raises `Violation`. A step that no longer makes sense, as shrinking leaves many, is skipped."""
        player = self.players.get(step.player)
        if not self.is_decidable or isinstance(step, Connect) == bool(player) or (player and not player.is_present):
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
        except Violation as violation:
            if not self._is_explained(violation):
                raise
            self.is_decidable = False
        finally:
            if failure := self.target.failure():  # it explains whatever else was seen
                raise failure

    def _is_explained(self, violation: Violation) -> bool:
        """Whether the server has used its right to drop someone, and we only had not seen that yet."""
        droppable = [player for player in self.present if player.may_be_dropped]
        if not droppable or violation.kind not in (Kind.DROPPED, Kind.NO_REPLY, Kind.FOUL):
            return False
        self._rest(self.pace.for_reply / 4)
        return any(item is None for player in droppable for item in player.inbox)

    def end(self) -> None:
        """Leave nobody behind in the server's lobby."""
        links = list(self._by_link)
        for link in links:
            link.half_close()
        try:
            if links:
                self._hope("closes when we do", lambda: not self._by_link, at_least=self.pace.pause)
        finally:
            for link in self._by_link:
                link.reset()

    def _connect(self, number: int) -> None:
        if not self.present and self.players:  # a new game, in a case that is several in a row
            self.referee = self.arena.referee() if self.arena.referee else None
        try:
            link = self.target.connect(self.pace.patience)
        except OSError as error:
            raise died(f"connecting failed: {error.strerror or error}") from None
        player = Player(number, link, self.arena.wire, self.arena.protocol.table.start, self.target.traits)
        self.players[number] = self._by_link[link] = player
        self.present.append(player)
        if greeting := self.demands.greeting():
            player.due = Due(f"{either(greeting)} on connecting", greeting + self.errors)
            self._settle()
        if player.is_present:
            self._tell_referee("connected", number)
            self._settle()

    def _send(self, player: Player, step: Send) -> None:
        data, is_datagram = b"".join(step.parts), self.target.traits.is_datagram
        for start, stop in pairwise(
            (0, *(accumulate(map(len, step.parts[:-1])) if is_datagram else step.cuts), len(data))
        ):
            if start and not is_datagram:
                self._rest(self.pace.pause)
            player.link.send(data[start:stop][: self.target.traits.max_write])
        self.arena.messages_sent += len(step.parts)
        reader, channel = player.as_server_reads, self.arena.wire.from_client
        for part in step.parts:
            skipped, items = reader.skipped, reader.feed(part[: self.target.traits.max_write])
            if reader.skipped != skipped or (reader.missing and not items):
                self._allow_error(player, "part of a message")
            for item in items:
                if not (player.is_present and self.is_decidable):
                    return
                if isinstance(item, DecodeError | Unknown):
                    self._bad_message(player, item)
                elif (
                    channel.in_state(player.state).encode(item) != part
                ):  # how loosely it reads is the server's own choice
                    self.is_decidable = False
                else:
                    self._message(player, item)
            if (
                reader.patience or reader.backlog or (reader.is_lossy and reader.missing)
            ):  # so is how long it waits for the rest of a line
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
        player.decoder.follow(message)
        if state == CLOSED or cls is type(self.arena.protocol.goodbye):
            self._leave(player, "goodbye")
            return
        player.crossed, player.state = (player.state, cls), state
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
        if self.demands.refusals and not (isinstance(item, Unknown) or getattr(item, "is_noise", False)):
            player.due = Due(f"{either(self.errors)} in reply to {what}", self.errors + others, is_refusal=True)
        else:
            self._allow_error(player, what)
        player.excused = None
        self._settle()
        self._after_reply(player, what)
        if not self.target.traits.is_reliable:  # it may have closed, and that would not show
            self.is_decidable &= player.state == self.arena.protocol.table.start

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
            self._hope("closes when we do", lambda: player.link not in self._by_link, self.pace.pause)
        self._settle()

    def _allow_error(self, player: Player, event: Hashable, may_close: bool = True) -> None:
        """The server may answer or not. Either way, give it time to, before anyone else speaks."""
        player.optional_errors += not self.pace.never_happens(("answers", event))
        player.may_be_dropped |= may_close
        at_least = self.pace.pause if len(self.present) > 1 else 0
        self._hope(("answers", event), lambda: bool(player.inbox), at_least)
        while player.inbox and player.inbox[0] is not None and type(player.inbox[0]) in self.errors:
            self._judge(player, player.inbox.popleft())

    def _after_reply(self, player: Player, event: Hashable) -> None:
        if player.is_present and player.may_be_dropped and not player.inbox:
            self._hope(("closes after", event), lambda: bool(player.inbox))
        if player.is_present and player.inbox and player.inbox[0] is None:
            self._judge(player, player.inbox.popleft())
            self._settle()

        def has_moved_on() -> bool:
            while player.state in self.demands.servers_turn and player.inbox:
                self._judge(player, player.inbox.popleft())
            return player.state not in self.demands.servers_turn

        if not has_moved_on():
            self._hope(("moves on from", player.state), has_moved_on)
