"""Run a known case again, from a clean start, and see whether the server is still well afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .conversation import Conversation
from .judge import Arena
from .steps import Case, Connect, Leave, Send, in_sequence
from .violations import Kind, Violation

PING: Case = [Connect(0), Leave(0), Connect(1)]  # twice, since dying takes a moment


class Outcome(NamedTuple):
    violation: Violation
    steps: Case
    """Those that were taken."""
    events: list[tuple[int, Any]]
    check: Case
    """The health check, if that is where it failed."""
    output: str

    @property
    def signature(self) -> tuple[Kind, str]:
        return (Kind.HARM, "") if self.check else (self.violation.kind, self.violation.rule)

    @property
    def is_grave(self) -> bool:
        return self.violation.kind in (Kind.DIED, Kind.CRASHED)

    @property
    def outlasts_its_case(self) -> bool:
        """Then it may be the work of an earlier one, and only a fresh server can tell."""
        return self.violation.kind is Kind.DIED or bool(self.check)


class Unwell(Exception):
    """The target fails even the health check, and we cannot restart it."""


class Trials:
    def __init__(self, arena: Arena) -> None:
        self.arena, self.target = arena, arena.target
        self.health_check = PING
        self.is_suspect = False
        """Whether something has gone wrong since the target was last seen to be well."""

    def run(self, case: Case) -> Outcome | None:
        conversation = Conversation(self.arena)
        try:
            for step in case:
                conversation.take(step)
        except Violation as violation:
            self.is_suspect = True
            return self.outcome(violation, conversation)
        finally:
            conversation.end()
        return None

    def outcome(self, violation: Violation, conversation: Conversation) -> Outcome:
        steps = [event for _, event in conversation.events if isinstance(event, Connect | Send | Leave)]
        return Outcome(violation, steps, conversation.events, [], "")

    def attempt(self, case: Case, fresh: bool = False, only_death: bool = False) -> Outcome | None:
        """How `case` fails, at once or in what it leaves behind."""
        self.recover(fresh)
        outcome = self.run(case)
        if (death := self.death_after(case, outcome)) or only_death:
            return death
        after = self.run(self.health_check)
        both = in_sequence([outcome.steps if outcome else case, self.health_check])
        if death := self.death_after(both, after and after._replace(steps=both)):
            return death
        self.is_suspect = after is not None
        if after is None or (outcome and self.health_check == PING):
            return outcome
        earlier = outcome.events if outcome else [(step.player, step) for step in case]
        later = [(player + len({player for player, _ in earlier}), event) for player, event in after.events]
        return Outcome(after.violation, outcome.steps if outcome else case, earlier + later, self.health_check, "")

    def death_after(self, case: Case, outcome: Outcome | None) -> Outcome | None:
        """`case`'s outcome as a death, if the server has died. Often a dropped connection is the first sign."""
        last = outcome if outcome and outcome.is_grave else self.run(PING)
        if not (last and last.is_grave):
            return None
        steps, events = (outcome.steps, outcome.events) if outcome else (case, [(s.player, s) for s in case])
        return Outcome(last.violation, steps, events, [], self.target.output())

    def recover(self, fresh: bool = False) -> None:
        if self.is_suspect and not fresh and not self.target.failure():
            # The first check may be what clears a leftover, such as a ghost in the lobby.
            tries = 1 if self.target.can_restart else 3
            with self.pacing(careful=False):
                self.is_suspect = all(self.run(self.health_check) for _ in range(tries))
            if self.is_suspect and not self.target.can_restart:
                with self.pacing(careful=True):
                    self.is_suspect = self.run(self.health_check) is not None
        if self.target.can_restart and (fresh or self.is_suspect or self.target.failure()):
            self.target.start()
        elif self.is_suspect:
            raise Unwell
        self.is_suspect = False

    @contextmanager
    def pacing(self, careful: bool) -> Iterator[None]:
        pace = self.arena.pace
        before, pace.careful = pace.careful, careful
        try:
            yield
        finally:
            pace.careful = before
