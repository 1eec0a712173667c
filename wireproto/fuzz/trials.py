"""Run a known case again, from a clean start, and see whether the server is still healthy afterwards."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from .carrying import names_in, renamed
from .conversation import Conversation, RunContext
from .runner import run
from .steps import Case, Connect, Leave, Send, in_sequence, parts_of, unjoined
from .timing import WaitMode
from .violations import CRASHES, KEEPS_SERVING, LASTING, Kind, Violation

PING: Case = [Connect(0), Leave(0), Connect(1)]  # connects twice, since a server takes a moment to die
STALL = 2.0  # seconds of silence, at the least, after which a server is taken to hang
FINAL_TIMEOUT_FACTOR = 3  # times as long, if that would end the run
_UNSERVED = (Kind.NO_REPLY, Kind.DROPPED, Kind.REFUSED)


class Outcome(NamedTuple):
    """A failure, and the conversation that led to it."""

    violation: Violation
    steps: Case
    """Those that were taken."""
    events: list[tuple[int, Any]]
    check: Case = []
    """The health check, if that is where it failed."""

    @property
    def kind(self) -> Kind:
        return self.violation.kind

    @property
    def signature(self) -> tuple[Kind, str, str]:
        return self.violation.signature


class TargetDown(Exception):
    """The target fails the health check, and we cannot restart it."""

    def __init__(self, violation: Violation) -> None:
        self.violation = violation


class Trials:
    def __init__(self, context: RunContext, on_crash: Callable[[Outcome], object] = lambda outcome: None) -> None:
        self.context, self.target, self._on_crash = context, context.target, on_crash
        self.health_check: Case = PING
        """A case that this server has passed, and passed again."""
        self.is_suspect = False
        """Whether something has gone wrong since the target was last seen to be healthy."""
        self.restarts_always = False
        self.restarts = 0
        self.first_played: Conversation | None = None
        self._is_fresh = context.target.can_restart

    def play(self, case: Case, mode: WaitMode = WaitMode.SHORT, timeout: float = 0) -> Conversation:
        conversation = Conversation(self.context, mode)
        conversation.timeout = timeout or conversation.timeout
        self.first_played = self.first_played or conversation
        return next(run(self.target, [(conversation, case)]))

    def run(self, case: Case, mode: WaitMode = WaitMode.SHORT, timeout: float = 0) -> Outcome | None:
        return self.outcome_of(self.play(case, mode, timeout))

    def play_all(self, cases: Iterable[Case], concurrency: int) -> list[Conversation]:
        """Run `cases` for their effect on the server. Only a crash is noted."""
        jobs = ((Conversation(self.context, WaitMode.SHORT), case) for case in cases if not self.target.failure())
        played = list(run(self.target, jobs, concurrency if self.target.takes_many else 1))
        for conversation in played[-1:]:
            self.outcome_of(conversation)
        return played

    def outcome_of(self, conversation: Conversation) -> Outcome | None:
        seen, self._is_fresh = conversation.violation, False
        violation = self.target.failure(is_expected=seen is not None and seen.kind is Kind.DIED) or seen
        if violation is None or (self.restarts_always and violation is seen and violation.kind is Kind.DIED):
            return None
        self.is_suspect, outcome = True, Outcome(violation, conversation.steps, conversation.oracle.events)
        if violation.kind in CRASHES:
            self._on_crash(outcome)
        return outcome

    def attempt(
        self, case: Case, mode: WaitMode = WaitMode.SHORT, fresh: bool = False, ping: bool = False
    ) -> Outcome | None:
        """How `case` fails, itself or in the health check after it. With `ping`, that check only connects."""
        self.recover(fresh)
        was_fresh, conversation = self._is_fresh, self.play(case, mode)
        outcome = self.outcome_of(conversation)
        if not (outcome or was_fresh or self.restarts_always or self.context.config.referee):
            names = names_in(sent.message for sent in conversation.oracle.sent if sent.is_refused)
            other = renamed(case, names, self.context.wire.from_client)  # an earlier run may have taken those names
            if other != case:
                outcome = self.outcome_of(conversation := self.play(other, mode))
        if self.restarts_always or (outcome and outcome.kind in CRASHES):
            return outcome
        steps, events, check = conversation.steps, conversation.oracle.events, PING if ping else self.health_check
        has_waited = outcome is not None and outcome.kind is Kind.NO_REPLY
        if (after := self.examine(check, mode, timeout_factor=0.5 if has_waited else 1)) is None:
            return outcome if outcome is None or self._is_caused_by_splitting(outcome, mode, fresh) else None
        if after.kind in LASTING and (outcome is None or after.kind is not Kind.HARM):
            is_innocent = after.kind is Kind.DIED and not any(isinstance(step, Send) for step in after.steps)
            if after.kind is not Kind.DIED or is_innocent:
                later = [] if is_innocent else [(len(conversation.oracle.peers) + p, e) for p, e in after.events]
                return Outcome(after.violation, steps, events + later, [] if is_innocent else check)
        if outcome and after.kind not in CRASHES:
            return outcome
        later = [(len(conversation.oracle.peers) + player, event) for player, event in after.events]
        return Outcome(after.violation, in_sequence([steps, after.steps]), events + later)

    def examine(self, check: Case, mode: WaitMode, timeout_factor: float = 1) -> Outcome | None:
        """How the server fails the health check, if it does. If it fails twice, the kind is `HUNG` or `HARM`."""
        timeout = timeout_factor * max(STALL, 2 * self.context.timing.timeout)
        first = self.run(check, mode, timeout)
        self.is_suspect = first is not None
        if first is None or first.kind not in _UNSERVED:
            return first
        is_silent = first.kind is Kind.NO_REPLY and all(isinstance(e, Connect | Send | Leave) for _, e in first.events)
        if (second := self.run(check)) is None or second.kind not in _UNSERVED:  # the first cleared a leftover
            self.is_suspect = second is not None
            return second or first
        detail = f"a new client expected {first.violation.rule}, and {first.violation.detail}"
        return first._replace(violation=Violation(Kind.HUNG if is_silent else Kind.HARM, KEEPS_SERVING, detail))

    def recover(self, fresh: bool = False) -> None:
        """Make sure of a healthy server, and with `fresh` a new one if we can restart it. Raises `TargetDown`."""
        if self.target.can_restart:
            self.target.dismiss_crash()
            if self.is_suspect and not (fresh or self.restarts_always or self.target.failure()):
                fresh = self.run(self.health_check) is not None
            if (fresh or self.restarts_always or self.target.failure()) and not self._is_fresh:
                self.restart()
        elif self.is_suspect and (outcome := self.run(self.health_check)) and outcome.kind in (*_UNSERVED, Kind.DIED):
            outcome = self._wait_for_return() if outcome.kind is Kind.DIED else outcome
            outcome = outcome and self.examine(self.health_check, WaitMode.FULL, FINAL_TIMEOUT_FACTOR)
            if outcome and outcome.kind in LASTING:
                raise TargetDown(outcome.violation)
        self.is_suspect = False

    def restart(self) -> None:
        if (failure := self.target.failure()) is not None:
            self._on_crash(Outcome(failure, [], []))
        self.target.start()
        self.restarts, self._is_fresh = self.restarts + 1, True

    def stop(self) -> None:
        """Stop the target. The next `recover` that asks for a fresh one starts it again."""
        self.target.stop()
        self._is_fresh = False

    def _wait_for_return(self) -> Outcome | None:
        """Wait for a dead server to accept again, since a supervisor may restart it."""
        deadline = time.monotonic() + STALL
        while (outcome := self.run(PING)) and outcome.kind is Kind.DIED and time.monotonic() < deadline:
            time.sleep(0.05)
        return outcome

    def _is_caused_by_splitting(self, outcome: Outcome, mode: WaitMode, fresh: bool) -> bool:
        """A message may be refused for many reasons. To blame how it was written, it must pass when written whole.

        The order of the tries rules out a server that merely accepts it every other time.
        """
        if not any(part.needs == "success" for part in parts_of(outcome.steps)):
            return True
        if (control := self._written_whole(outcome.steps)) == outcome.steps:
            return False
        for case in (control, control, outcome.steps, outcome.steps, control) if mode is WaitMode.FULL else (control,):
            self.recover(fresh)
            conversation = self.play(case, mode)
            has_passed = any(sent.part.needs and not sent.is_refused for sent in conversation.oracle.sent)
            if (self.outcome_of(conversation) is None and has_passed) != (case is control):
                return False
        return True

    def _written_whole(self, case: Case) -> Case:
        def is_whole(step: Any) -> bool:
            (decoder := self.context.wire.from_client.decoder()).feed(step.parts[0].data)
            return not decoder.missing

        steps = [single for step in case for single in unjoined(step)]
        return [
            replace(s, waits=True) if isinstance(s, Send) else s
            for s in steps
            if not isinstance(s, Send) or is_whole(s)
        ]
