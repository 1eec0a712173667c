"""A fuzzing run: explore until something fails, then confirm it, shrink it and go on."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..protocol.declaration import AnyProtocol
from ..testing.inventor import Supplied
from .conversation import Conversation
from .demands import Demands
from .explore import Explorer
from .findings import Finding, depends_on_splitting, narrate
from .judge import Arena
from .pace import OutOfTime, Pace
from .referee import Referee
from .shrink import shrink, tidyings
from .steps import Case, in_sequence
from .targets import Target
from .trials import PING, Outcome, Trials, Unwell
from .violations import Kind, Violation

PATIENCE = 1.0
HISTORY = (1, 2, 8, 64)  # how many of the latest cases to replay, in search of the one that did the harm
SHRINKING = 2.0  # seconds for one finding, in a short run on a fast server
TRIES = 6  # for a server that makes random choices
TRIAGES = 4  # of failures that look alike and do not replay, before they are passed over


class Campaign:
    def __init__(
        self,
        protocol: AnyProtocol,
        target: Target,
        *,
        reference: str = "",
        text: bool = False,
        referee: type[Referee[Any]] | None = None,
        seconds: float = 10,
        seed: int = 0,
        patience: float = PATIENCE,
        supply: Supplied | None = None,
    ) -> None:
        self.reference, self.text, self.seconds = reference or protocol.name, text, seconds
        self.arena = Arena(Demands(protocol), text, referee, target, Pace(min(patience, seconds / 4)))
        self.explorer = Explorer(self.arena, seed, {**(referee.supply if referee else {}), **(supply or {})})
        self.trials = Trials(self.arena)
        self.cases = self.unconfirmed = 0
        self.found: dict[tuple[Kind, str], Finding] = {}
        self._history: deque[Case] = deque(maxlen=HISTORY[-1])
        self._triaged: dict[tuple[Kind, str], int] = {}
        self._has_health_check = False

    @property
    def findings(self) -> list[Finding]:
        return list(self.found.values())

    def run(self, should_stop: Callable[[], object] = lambda: False) -> None:
        """Fuzz until the time is up, or `should_stop`, which is asked between cases."""
        try:
            self.arena.target.start()
            self.arena.pace.start(self.seconds)
            with suppress(OutOfTime, Unwell):
                while self.arena.pace.time_left() and not should_stop():
                    if outcome := self._explore():
                        self._triage(outcome)
        finally:
            self.arena.target.stop()

    def replay(self, finding: Finding) -> Finding | None:
        """What `finding`'s steps show now."""
        try:
            self.arena.target.start()
            outcome = self._confirm(finding.steps, finding.check)
        finally:
            self.arena.target.stop()
        return outcome and self._finding(outcome)

    def _explore(self) -> Outcome | None:
        conversation, steps = Conversation(self.arena, self.explorer.reached), Case()
        is_calm = not self._has_health_check and self.cases % 2 == 0
        self.cases += 1
        self._history.append(steps)
        try:
            for step in self.explorer.steps(conversation, is_calm):
                steps.append(step)
                conversation.take(step)
        except Violation as violation:
            self.trials.is_suspect = True
            return self.trials.outcome(violation, conversation)
        finally:
            conversation.end()
        if is_calm and (death := self.trials.death_after(steps, None)):
            return death
        if is_calm:
            self.trials.health_check, self._has_health_check = steps, True
        return None

    def _triage(self, seen: Outcome) -> None:
        tries = self._triaged[seen.signature] = self._triaged.get(seen.signature, 0) + 1
        history = list(self._history)
        try:
            is_worn_out = tries > TRIAGES and tries.bit_count() > 1  # tried ever more rarely
            if is_worn_out or seen.signature in self.found:
                self.trials.recover()
                return
            if outcome := self._reproduce(history):
                self._triaged[seen.signature] += TRIAGES
                self._record(outcome)
            else:
                self.unconfirmed += 1
                self.arena.pace.slow_down()
            self.trials.recover(fresh=True)
        except Unwell:
            if not any(kind in (Kind.DIED, Kind.HARM) for kind, _ in self.found):
                self._record_last_words(seen, history)
            raise
        self._history.clear()

    def _reproduce(self, history: list[Case]) -> Outcome | None:
        """Quickly at first, to find which cases it takes; then with all the care that a verdict needs."""
        for count in sorted({min(count, len(history)) for count in HISTORY}):
            tries = TRIES if count == 1 else 1
            outcome = self._attempts(in_sequence(history[-count:]), fresh=count > 1, tries=tries)
            if outcome and (outcome.signature in self.found or (outcome := self._minimal(outcome))):
                return outcome
        return None

    def _attempts(self, case: Case, fresh: bool, tries: int = TRIES) -> Outcome | None:
        for _ in range(tries):
            outcome = self.trials.attempt(case, fresh)
            if outcome and outcome.outlasts_its_case and not fresh and self.arena.target.can_restart:
                return self.trials.attempt(case, fresh=True)
            if outcome:
                return outcome
            fresh = False  # a fresh server with a fixed seed would make the same choices again
        return None

    def _minimal(self, outcome: Outcome) -> Outcome | None:
        """Shrink in haste and confirm the result; failing that, shrink only what is confirmed."""
        for tidy in tidyings(self.arena.protocol, self.arena.wire.from_client):
            if (tidier := tidy(outcome)) != outcome.steps:
                result = self._attempts(in_sequence([tidier]), fresh=outcome.outlasts_its_case)
                outcome = result if result and _is_alike(result, outcome) else outcome
        hasty = self._shrunk(outcome, fresh=outcome.outlasts_its_case)
        if confirmed := self._confirm(hasty.steps, hasty.check):
            return confirmed
        if hasty.steps == outcome.steps or not (confirmed := self._confirm(outcome.steps, outcome.check)):
            return None
        self._record(confirmed)
        shrunk = self._shrunk(confirmed, fresh=True)
        return self._confirm(shrunk.steps, shrunk.check) or confirmed

    def _shrunk(self, outcome: Outcome, fresh: bool) -> Outcome:
        def attempt(case: Case) -> Case | None:
            nonlocal outcome
            result = self.trials.attempt(case, fresh, only_death=outcome.is_grave)
            if result is None or not _is_alike(result, outcome):
                return None
            outcome = result
            return result.steps

        pace = self.arena.pace
        enough = max(SHRINKING, self.seconds / 20, 20 * pace.for_reply)
        with suppress(OutOfTime), pace.at_most(min(enough, pace.time_left() - 1.5 * pace.patience)):
            shrink(outcome.steps, self.arena.wire.from_client, attempt)
        self.trials.is_suspect = True  # it may have been stopped in mid-case
        return outcome

    def _confirm(self, case: Case, check: Case) -> Outcome | None:
        """With nothing but what a saved finding holds, so that what is confirmed here also replays."""
        usual_check, self.trials.health_check = self.trials.health_check, check or PING
        try:
            with self.trials.pacing(careful=True):
                return self._attempts(case, fresh=True)
        finally:
            self.trials.health_check, self.trials.is_suspect = usual_check, True

    def _record(self, outcome: Outcome) -> None:
        finding, known = self._finding(outcome), self.found.get(outcome.signature)
        if known is None or len(finding.steps) < len(known.steps):
            self.found[outcome.signature] = finding

    def _record_last_words(self, seen: Outcome, history: list[Case]) -> None:
        """The target is dead or stuck. If the last case failed at its first steps, the one before did it."""
        is_early = len(seen.steps) <= len(self.trials.health_check)
        steps = in_sequence(history[-1 - is_early :])
        with self.trials.pacing(careful=False):
            after = self.trials.run(self.trials.health_check) or seen
        kind = Kind.DIED if after.violation.kind in (Kind.DIED, Kind.NO_REPLY) else Kind.HARM
        violation = Violation(kind, after.violation.rule, after.violation.detail)
        events = [(step.player, step) for step in steps] if is_early else seen.events
        self.found[kind, ""] = finding = self._finding(Outcome(violation, steps, events, self.trials.health_check, ""))
        finding.kind, finding.replayed = kind, False

    def _finding(self, outcome: Outcome) -> Finding:
        kind = outcome.signature[0]
        if kind not in (Kind.DIED, Kind.CRASHED, Kind.HARM) and depends_on_splitting(outcome.steps):
            kind = Kind.SPLIT
        return Finding(
            protocol=self.reference,
            text=self.text,
            kind=kind.value,
            expected=outcome.violation.rule,
            happened=outcome.violation.detail,
            steps=outcome.steps,
            check=outcome.check,
            conversation=narrate(outcome.events, self.arena.wire.from_client),
            output=outcome.output,
        )


def _is_alike(simpler: Outcome, original: Outcome) -> bool:
    """One fault often shows in several ways, but a death must not be traded for something milder."""
    if original.is_grave or simpler.is_grave or original.outlasts_its_case != simpler.outlasts_its_case:
        return simpler.signature == original.signature
    (kind, rule), (simpler_kind, simpler_rule) = original.signature, simpler.signature
    return depends_on_splitting(original.steps) or simpler_kind == kind or simpler_rule == rule
