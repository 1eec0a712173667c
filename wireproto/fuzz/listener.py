"""Wait for the server: for all that it owes, and briefly for what it may do."""

from collections.abc import Callable, Hashable

from .judge import Judge
from .player import Player
from .violations import Kind, Violation


class Listener(Judge):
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

    def _hope(self, event: Hashable, happened: Callable[[], bool], at_least: float = 0) -> None:
        """Wait for something that is not demanded, for as long as it has been worth waiting for."""
        seconds = max(at_least, self.pace.for_optional(event))
        end = self.target.now() + seconds
        while seconds:
            if happened() or not self._read(max(0, end - self.target.now())) or self.target.now() > end + seconds:
                break
        if seconds:
            self.pace.observed(event, happened())

    def _settle(self) -> None:
        """Judge arrivals until nothing is owed, leaving the rest for the next message of a joined write."""
        began, has_waited = self.target.now(), False
        while owed := [p for p in self.present if p.due or (self.referee and self.referee.expected[p.number])]:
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
