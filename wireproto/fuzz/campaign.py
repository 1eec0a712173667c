"""A run against a server: explore until something fails, investigate that, and go on."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any

from msgspec.structs import replace

from ..protocol.wire import Wire
from ..schema.message import Message
from ..testing.inventor import Supplied
from .conversation import Conversation, RunContext
from .explore import Explorer
from .findings import Finding
from .gaps import gaps
from .leaks import RULES, LeakDetector
from .narration import narrate
from .oracle import IN_STATE, WELL_FORMED, OracleConfig
from .process import ProcessTarget
from .referee import Referee
from .replaying import names_seen, why_inconclusive
from .runner import Job, run
from .steps import Case, Connect, Send, depends_on_splitting, length, relabelled
from .supply import check_names
from .targets import CannotFuzz, Target
from .timing import Timing, WaitMode
from .triage import TRIES, Triage
from .trials import PING, Outcome, TargetDown
from .violations import CRASHES, KEEPS_RUNNING, KEEPS_SERVING, LASTING, LEAKS, NO_EXCEPTION, Kind

TIMEOUT = 1.0
CONCURRENCY = 8  # cases at once
ROUND = 1.0  # seconds between health checks
ALONE = 0.1  # seconds at the start of a round in which cases run one at a time
ROUND_IN_CASES = 200  # in memory, where time must not change the cases
FEW_CASES = 60
OVERTIME = 3.0  # extra seconds for an incomplete run that has had under FEW_CASES


class Campaign:
    def __init__(
        self,
        wire: Wire[Any, Any],
        target: Target,
        *,
        reference: str = "",
        referee: type[Referee[Any]] | None = None,
        seconds: float = 10,
        seed: int = 0,
        timeout: float = TIMEOUT,
        supply: Supplied | None = None,
        skip: Collection[type[Message]] = (),
        connections: int | None = None,
        restarts_always: bool = False,
    ) -> None:
        self.protocol, self.target, self.seconds = wire.protocol, target, seconds
        self.reference = reference or wire.protocol.name
        self.context = RunContext(OracleConfig(wire, referee, target.traits), target, Timing(timeout))
        self._supply = {**(referee.supply if referee else {}), **(supply or {})}
        check_names(self._supply, wire.protocol)
        self.explorer = Explorer(self.context, seed, self._supply, {*skip, *(referee.skip if referee else ())})
        self.tally = self.explorer.tally
        self.triage = Triage(self.context, seconds)
        self._leaks = LeakDetector(target, self.triage) if isinstance(target, ProcessTarget) else None
        self.cases = 0
        self._notes: list[str] = []
        self._concurrency = CONCURRENCY if target.takes_many and not self.context.config.referee else 1
        self._has_health_check = self._has_ended_early = self._has_gone_quiet = False
        self._round: list[Case] = []
        self._refusals_retested = 0
        if connections:
            self._limit_connections(connections)
        if restarts_always:
            self._restart_always()

    @property
    def findings(self) -> list[Finding]:
        return [self._finding(outcome, is_replayed) for outcome, is_replayed in self.triage.outcomes]

    @property
    def has_findings(self) -> bool:
        return bool(self.triage.outcomes)

    @property
    def messages(self) -> int:
        return self.tally.messages

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the run went."""
        counts = {
            "Messages that the declaration leaves out, and that were not judged": self.tally.undeclared,
            "Requests with no reply, which must_refuse = False allows": self.tally.unanswered,
            "Failures that did not happen again on a replay, and so are no findings": self.triage.unconfirmed,
        }
        return [*self._notes, *(f"{what}: {count:,}." for what, count in counts.items() if count)]

    @property
    def gaps(self) -> list[str]:
        """Why the run is incomplete, if it is."""
        return [] if self._has_ended_early else gaps(self.context.requirements, self.explorer.classes, self.tally)

    @property
    def rules(self) -> dict[str, int]:
        """How often each rule was checked."""
        server = self.protocol.messages["server"]
        replies = sum(count for (_, cls), count in self.tally.reached.items() if cls in server)
        general = {KEEPS_RUNNING: self.cases, WELL_FORMED: replies}
        general |= {IN_STATE: replies} if self.protocol.table.declared else {}
        general |= {NO_EXCEPTION: self.cases} if self.target.can_restart else {}
        return general | dict(sorted(self.tally.rules.items()))

    def run(self, should_stop: Callable[[], object] = lambda: False) -> None:
        """Fuzz until the time is up, or `should_stop`, which is asked between cases."""

        def is_over() -> bool:
            late = monotonic() - self.triage.deadline
            if should_stop():
                return True
            needs_overtime = late > 0 and self.cases < FEW_CASES and self.gaps
            return late > (OVERTIME if needs_overtime else 0)

        try:
            self.target.start()
            self.triage.deadline = monotonic() + self.seconds
            while not is_over():
                self._play_round(is_over)
        except TargetDown as down:
            self._has_ended_early = True
            self._notes.append(f"The run ended early, since {down.violation.kind}. With --run, it would go on.")
        except CannotFuzz as error:  # a crash may leave the server unable to start again
            if not self.has_findings:
                raise
            self._has_ended_early = True
            self._notes.append(f"The run ended early, since {error}")
            self.target.stop()  # so that the failed start is not taken for another crash
        finally:
            with suppress(AttributeError):  # it may never have started
                if failure := self.target.failure():
                    self.triage.record_observed(Outcome(failure, [], []))
            self.triage.trials.stop()

    def replay(self, finding: Finding) -> Finding | None:
        """Run `finding`'s steps, and return how they fail now, or None. Raises `CannotFuzz` if that cannot be told."""
        if finding.script:
            raise CannotFuzz("this finding is in a client: replay it with --client")
        kind = next((kind for kind in LEAKS if kind == finding.kind), None)
        if kind and not self._leaks:
            raise CannotFuzz(f"to see whether {kind}, the server must be started by --run")
        self.context.config.sizes.is_unlimited = True
        try:
            self.target.start()
            if kind and self._leaks:
                outcome = self._leaks.confirm(kind, finding.steps)
            else:
                tries = 2 * TRIES if self.context.config.referee and length(finding.steps) > 10 else TRIES // 2
                outcome = self.triage.confirm(finding.steps, finding.check, tries)
        except TargetDown as down:
            outcome = Outcome(down.violation, finding.steps, [])
        finally:
            self.target.stop()
        if outcome := outcome or next((outcome for outcome, _ in self.triage.outcomes), None):
            return self._finding(outcome, is_replayed=True)
        first = self.triage.trials.first_played
        if first and (reason := why_inconclusive(finding, first.oracle, self.context.requirements)):
            raise CannotFuzz(f"the replay proves nothing: {reason}")
        return None

    def still_reproducing(self, known: Iterable[Finding]) -> list[Finding]:
        """The `known` findings, less those found to be fixed, so that a fixed one cannot hide a similar new fault."""
        found = self.findings

        def stands(finding: Finding) -> bool:
            is_testable = finding.replayed and finding.kind not in LEAKS and not self._has_ended_early
            if is_testable and finding.may_hide(found):
                return bool(self.triage.confirm(finding.steps, finding.check, TRIES))
            return True

        try:
            return [finding for finding in known if stands(finding)]
        finally:
            self.triage.trials.stop()

    def _play_round(self, is_over: Callable[[], bool]) -> None:
        began = monotonic()
        self._round = []
        self._has_gone_quiet = False
        self.explorer.composer.variations.add(self.target.words() if not self.cases or not self._leaks else ())
        if self._leaks:
            self._leaks.take_baseline()
        is_timed = self.target.takes_many or self._leaks is not None
        alone_until = began + (ALONE if self.cases > FEW_CASES else ROUND / 2)

        def is_due() -> bool:
            is_spent = monotonic() > began + ROUND if is_timed else len(self._round) >= ROUND_IN_CASES
            return is_spent or is_over() or self._has_gone_quiet

        while not is_due():
            is_alone = self._concurrency == 1 or monotonic() < alone_until or not self._has_health_check
            self._explore(
                1 if is_alone else self._concurrency, alone_until if is_alone and self._concurrency > 1 else inf, is_due
            )
        self._check_health(is_last=is_over())

    def _explore(self, concurrency: int, until: float, is_due: Callable[[], bool]) -> None:
        """Run new cases, `concurrency` at a time, until one fails or the time is up. Then investigate any failure."""
        triage, failures = self.triage, list[Outcome]()
        triage.recover()
        is_baseline = not self._has_health_check and self.cases % 2 == 0 and not triage.trials.restarts_always
        is_single = not self._has_health_check or triage.trials.restarts_always
        is_slow_to_fail = any(outcome.kind in (Kind.NO_REPLY, Kind.HUNG) for outcome, _ in triage.outcomes)

        def jobs() -> Iterator[Job]:
            while True:
                conversation = Conversation(
                    self.context, WaitMode.SHORT if is_slow_to_fail else WaitMode.LONG, self.tally
                )
                conversation.stop_at = max(min(triage.deadline, monotonic() + 3 * ROUND), monotonic() + 0.3 * ROUND)
                self.cases += 1
                yield conversation, self.explorer.steps(conversation, is_baseline)
                if failures or is_single or monotonic() > until or is_due():
                    return

        for conversation in run(self.target, jobs(), concurrency):
            triage.remember(conversation)
            self._round.append(conversation.steps)
            if outcome := triage.trials.outcome_of(conversation):
                failures.append(outcome)
            self._has_gone_quiet |= conversation.has_gone_quiet
        if is_baseline and (not failures or self._is_single_use(failures[0])):
            failures = failures or self._adopt_health_check(conversation)
            failures = [failure for failure in failures if not self._is_single_use(failure)]
        if failures and not triage.investigate(
            min(failures, key=lambda f: f.kind not in CRASHES), was_alone=concurrency == 1
        ):
            self._concurrency = (
                max(1, self._concurrency // 2) if concurrency > 1 else self._concurrency
            )  # the cases may disturb each other
        triage.investigate_pending()
        while self.explorer.suspect_refusals and self._refusals_retested < 4 + self.cases // 25:
            self._refusals_retested += 1
            try:
                triage.retest_refusal(self.explorer.suspect_refusals.pop())
            except TargetDown:
                triage.recover()

    def _adopt_health_check(self, baseline: Conversation) -> list[Outcome]:
        """Make a case that has just passed the health check, if it passes again. Returns any crash on that replay."""
        trials, steps = self.triage.trials, baseline.steps
        again = trials.play(steps, WaitMode.LONG)
        if outcome := trials.outcome_of(again):
            return [outcome] if outcome.kind in CRASHES else []
        served = {sent.part.label for sent in again.oracle.sent if sent.reply is not None and not sent.is_refused}
        is_heard = any(isinstance(event, Message) for _, event in again.oracle.events)
        if again.oracle.is_decidable and (is_heard or self.cases > 10):
            trials.health_check = [_needing(step, served) for step in steps]
            self._has_health_check = True
            self._probe_concurrency()
        return []

    def _probe_concurrency(self) -> None:
        """Find out whether the server serves several clients at once, since no declaration says so."""
        trials, explorer = self.triage.trials, self.explorer
        if self.target.takes_many and not self.context.config.referee and explorer.most_at_once > 1:
            crowded = [Connect(99), *trials.health_check]
            if all(trials.run(crowded, mode) for mode in (WaitMode.SHORT, WaitMode.FULL)) and not trials.run(
                crowded[1:]
            ):
                self._notes.append("The server talks to one client at a time, so it was given no more.")
                self._limit_connections(1)

    def _is_single_use(self, failure: Outcome) -> bool:
        """Whether the server needs a restart for each case. A clean exit after the first case turns that on."""
        program = getattr(self.target, "program", None)
        if not self.triage.trials.restarts_always and self.cases == 1 and program and program.status() == 0:
            self._notes.append("The server exits after one conversation, so it was started afresh for each case.")
            self._restart_always()
            self.target.stop()
            self.triage.forget(failure)
        return self.triage.trials.restarts_always

    def _restart_always(self) -> None:
        if not isinstance(self.target, ProcessTarget):
            raise CannotFuzz("--restart needs --run")
        self.triage.trials.restarts_always = self.target.may_exit = True
        self._leaks = None
        referee = self.context.config.referee
        count = min(self.explorer.most_at_once, referee.players if referee else 1)
        self._limit_connections(count)
        self.explorer.most_in_all = count

    def _limit_connections(self, count: int) -> None:
        self.explorer.most_at_once = min(count, self.explorer.most_at_once)
        self._concurrency = 1

    def _check_health(self, is_last: bool) -> None:
        triage, trials = self.triage, self.triage.trials
        if trials.restarts_always:
            return
        triage.recover()
        conversation = trials.play(trials.health_check, WaitMode.LONG)
        self.tally.rules[KEEPS_SERVING] += 1
        outcome = trials.outcome_of(conversation) or (trials.run(PING, WaitMode.FULL) if is_last else None)
        if outcome:
            triage.remember(conversation)
            triage.investigate(outcome, was_alone=True)
            triage.recover()
        elif self._leaks:
            self.tally.rules.update(RULES.values())
            self._leaks.check(self._round)
        if not is_last and self.target.can_restart and self.explorer.is_saturated():
            trials.recover(fresh=True)

    def _finding(self, outcome: Outcome, is_replayed: bool) -> Finding:
        kind, violation = outcome.kind, outcome.violation
        is_about_writing = depends_on_splitting(outcome.steps) or _needs_success(outcome.steps)
        return Finding(
            protocol=self.reference,
            text=self.context.wire.from_client.is_text,
            kind=Kind.SPLIT if is_replayed and is_about_writing and kind not in (*CRASHES, *LASTING, *LEAKS) else kind,
            expected=violation.rule,
            happened=violation.detail,
            site=self.triage.site_of(outcome) if is_replayed else violation.site,
            steps=relabelled(outcome.steps),
            check=relabelled(outcome.check),
            seen=names_seen(outcome.steps, outcome.events, self.context.wire, self.context.requirements),
            conversation=narrate(outcome.events, self.context.wire.from_client),
            output=violation.output,
            replayed=is_replayed,
        )


def _needing(step: Any, labels: Collection[int]) -> Any:
    """`step`, with the parts that have these labels marked as needing an answer."""
    if not isinstance(step, Send):
        return step
    return replace(
        step, parts=tuple(replace(p, needs="answer") if p.label in labels and p.label else p for p in step.parts)
    )


def _needs_success(steps: Iterable[Any]) -> bool:
    return any(part.needs == "success" for step in steps for part in getattr(step, "parts", ()))
