"""From a failure that was seen to a finding: reproduce it, shrink it, and confirm it."""

from collections import Counter, deque
from collections.abc import Iterator
from time import monotonic
from typing import Any

from msgspec.structs import replace

from .carrying import names_in, renamed
from .conversation import Conversation, RunContext
from .narration import last_request
from .paths import values_in
from .shrink import coarse_passes, shrink, simply_written
from .steps import Case, depends_on_splitting, in_sequence, is_racy, length, messages_in
from .timing import WaitMode
from .trials import PING, Outcome, TargetDown, Trials
from .violations import CRASHES, LASTING, LEAKS, Kind, Violation

HISTORY = 4096  # cases since the last restart that are kept, in search of the one that did the harm
RECENT = 12  # cases that are searched first
SHRINKING = 2.0  # seconds for one finding, in a short run on a fast server
TRIES = 6  # for a server that makes random choices, or has a race
RACY_TRIES = 5  # times as many, for a case with simultaneous sends
READABLE = 8  # steps; a longer case is shrunk for as long again
TRIAGES = 4  # alike failures that are all investigated; after that, only the 8th, the 16th and so on
REPEATS = 3  # times that a missing reply must be seen, to be reported though it does not replay
_PLAIN = (Kind.BAD_REPLY, Kind.OUT_OF_STATE, Kind.ACCEPTED, Kind.DROPPED)  # quick to see, and no matter of timing


class Triage:
    def __init__(self, context: RunContext, seconds: float) -> None:
        self._context, self._shrinking = context, max(SHRINKING, seconds / 10)
        self.trials = Trials(context, self.record_observed)
        self.deadline = monotonic() + seconds
        self.confirmed: dict[tuple[Any, ...], Outcome] = {}
        self._observed: dict[tuple[Any, ...], Outcome] = {}
        """Failures that are certain, though no case is known to show them again."""
        self._symptoms: set[tuple[Any, ...]] = set()
        """Failures that are reported as the harm which they come from."""
        self.unconfirmed = 0
        self._history: deque[tuple[Case, list[int]]] = deque(maxlen=HISTORY)
        self._restarts, self._give_up_at = 0, self.deadline
        self._seen: Counter[tuple[Any, ...]] = Counter()
        self._unreplayed: Counter[tuple[Any, ...]] = Counter()

    @property
    def outcomes(self) -> list[tuple[Outcome, bool]]:
        """Each finding, and whether it replayed."""
        known = {outcome.signature for outcome in self.confirmed.values()}
        unexplained = [outcome for signature, outcome in self._observed.items() if signature not in known]
        return [(outcome, True) for outcome in self.confirmed.values()] + [(outcome, False) for outcome in unexplained]

    @property
    def history(self) -> list[Case]:
        return [case for case, _ in self._history]

    def remember(self, conversation: Conversation) -> None:
        if self._restarts != self.trials.restarts:
            self._restarts = self.trials.restarts
            self._history.clear()
        self._history.append((conversation.steps, conversation.sequence))

    def investigate(self, seen: Outcome, was_alone: bool) -> bool:
        """Reproduce, shrink and record a failure, and say whether it is explained. May raise `TargetDown`."""
        trials, history, merged = self.trials, self.history, self._merged()
        self._seen[seen.signature] += 1
        self._give_up_at = give_up_at = min(
            monotonic() + 4 * self._shrinking, max(self.deadline, monotonic()) + SHRINKING
        )
        tries, is_known = self._seen[seen.signature], self._is_known(seen)
        try:
            if is_known and (seen.kind is not Kind.DIED or seen.violation.site):
                return True
            if tries > TRIAGES and tries.bit_count() > 1:
                return is_known
            if self._unreplayed[seen.signature] or not trials.target.can_restart:
                self._diagnose(seen, history)
            for outcome in self._reproductions(seen, history, merged):
                is_repeat = self._key(outcome) in self.confirmed or (
                    self._is_known(outcome) and outcome.kind is not Kind.DIED
                )
                if (is_repeat or self._record_minimal(outcome)) and not _is_another_crash(outcome, seen):
                    self._seen[seen.signature] += TRIAGES
                    return True
                if monotonic() > give_up_at or self._context.config.referee:
                    break
            self._give_up_on(seen, was_alone)
            return is_known or seen.kind in CRASHES
        except TargetDown as down:
            self._record_final_failure(down.violation, history)
            raise
        finally:
            trials.is_suspect = True

    def investigate_pending(self) -> None:
        """Investigate the crashes that were seen while investigating something else."""
        for signature, outcome in list(self._observed.items()):
            if not (self._seen[signature] or self._is_known(outcome)) and monotonic() < self.deadline:
                self.investigate(outcome, was_alone=True)

    def retest_refusal(self, case: Case) -> None:
        outcome = self.trials.attempt(case)
        if outcome and not self._is_known(outcome):
            self._record_minimal(outcome)

    def recover(self) -> None:
        try:
            self.trials.recover()
        except TargetDown as down:
            self._record_final_failure(down.violation, self.history)
            raise

    def confirm(self, case: Case, check: Case, tries: int) -> Outcome | None:
        """Replay `case` with full timeouts. Only what a saved finding holds is used, so that the file replays too."""
        usual, self.trials.health_check = self.trials.health_check, check or PING
        try:
            return self._attempts(case, WaitMode.FULL, fresh=True, tries=tries)
        finally:
            self.trials.health_check, self.trials.is_suspect = usual, True

    def record(self, outcome: Outcome) -> None:
        known = self.confirmed.get(key := self._key(outcome))
        if known is None or len(outcome.steps) < len(known.steps):
            self.confirmed[key] = outcome

    def site_of(self, outcome: Outcome) -> str:
        """What tells it from other failures of the same rule."""
        if outcome.violation.site or outcome.kind not in (*LASTING, *LEAKS):
            return outcome.violation.site
        request = last_request(outcome.steps, self._context.wire.from_client)
        return f"after {request}, {outcome.violation.ending}".removesuffix(", ")

    def time_to_shrink(self) -> float:
        """The deadline for shrinking one finding. One at the very end of a run still gets a little time."""
        enough = max(self._shrinking, 20 * self._context.timing.usual)
        return min(monotonic() + enough, max(self.deadline, monotonic() + SHRINKING / 4))

    def _key(self, outcome: Outcome) -> tuple[Any, ...]:
        return (*outcome.signature, self.site_of(outcome) if outcome.kind is Kind.DIED else "")

    def _is_known(self, outcome: Outcome) -> bool:
        return outcome.signature in self._symptoms | {known.signature for known in self.confirmed.values()}

    def record_observed(self, outcome: Outcome) -> None:
        """Report `outcome` even if no case is ever found to reproduce it."""
        known = self._observed.setdefault(outcome.signature, outcome)
        if known is outcome and outcome.kind in CRASHES and not self.trials.target.can_restart:
            self._observed[outcome.signature] = self._after_history(outcome.violation, self.history)

    def forget(self, outcome: Outcome) -> None:
        self._observed.pop(outcome.signature, None)

    def _diagnose(self, seen: Outcome, history: list[Case]) -> None:
        """Check whether the server hangs, before a restart destroys the evidence."""
        trials = self.trials
        if not trials.target.can_restart:
            trials.recover()
        elif seen.kind is Kind.NO_REPLY and not trials.restarts_always:
            after = trials.examine(trials.health_check, WaitMode.FULL)
            if after and after.kind is Kind.HUNG:
                self.record_observed(self._after_history(after.violation, history))

    def _give_up_on(self, seen: Outcome, was_alone: bool) -> None:
        self._unreplayed[seen.signature] += was_alone or not self._unreplayed[seen.signature]
        is_persistent = self._unreplayed[seen.signature] >= REPEATS and not self._context.config.referee
        if seen.kind in (Kind.BAD_REPLY, Kind.WRONG_ID) or (is_persistent and seen.kind is Kind.NO_REPLY):
            self.record_observed(seen)
        elif seen.signature not in self._observed:
            self.unconfirmed += 1
            self._context.timing.slow_down()

    def _record_final_failure(self, violation: Violation, history: list[Case]) -> None:
        if not any(outcome.kind is violation.kind for outcome, _ in self.outcomes):
            self.record_observed(self._after_history(violation, history))

    def _after_history(self, violation: Violation, history: list[Case]) -> Outcome:
        """An outcome made of the last few cases that did more than connect, since one of those is the likely cause."""
        busy = [case for case in history[-4 * RECENT :] if len(case) > 1] or history[-1:]
        first_of_last = self._history[-1][1][0] if self._history and self._history[-1][1] else 0
        count = 2 + sum(
            bool(sequence) and sequence[-1] > first_of_last for _, sequence in list(self._history)[-RECENT:]
        )
        steps = in_sequence(busy[-count:])
        check = [] if violation.kind in CRASHES else self.trials.health_check
        return Outcome(violation, steps, [(step.player, step) for step in steps], check)

    def _merged(self) -> Case:
        """The last cases as one, with their steps in the order that they were taken."""
        numbers: dict[tuple[int, int], int] = {}
        timed = [
            (number, index, step)
            for index, (case, sequence) in enumerate(list(self._history)[-RECENT:])
            for number, step in zip(sequence, case, strict=True)
        ]
        return [replace(s, player=numbers.setdefault((index, s.player), len(numbers))) for _, index, s in sorted(timed)]

    def _reproductions(self, seen: Outcome, history: list[Case], merged: Case) -> Iterator[Outcome]:
        """Try to fail again: with the case alone, with more and more of the history, and with cases interleaved."""
        trials, is_lasting = self.trials, seen.kind in (*LASTING, Kind.CRASHED)
        outcome = self._attempts(seen.steps, WaitMode.SHORT, fresh=False, tries=2 if is_lasting else TRIES)
        if not outcome and trials.target.can_restart:
            outcome = self._attempts(seen.steps, WaitMode.SHORT, fresh=True, tries=1)
        if outcome:
            yield outcome
        for count in sorted({min(count, len(history)) for count in (RECENT, 16 * RECENT, HISTORY)}):
            if count > 1 and not trials.restarts_always and (count <= RECENT or monotonic() < self._give_up_at):
                yield from filter(None, [self._search_history(seen, history[-count:])])
        if not trials.restarts_always and (outcome := trials.attempt(merged, fresh=True)):
            yield outcome
        if trials.target.can_restart and any(_is_another_crash(known, seen) for known in self.confirmed.values()):
            for case in reversed(history[-RECENT:]):  # together, they may have ended in that other crash first
                if monotonic() < self._give_up_at:
                    yield from filter(None, [self._attempts(case, WaitMode.SHORT, fresh=True, tries=TRIES)])
        if seen.kind is Kind.NO_REPLY and not self._unreplayed[seen.signature]:  # it may only be slow
            yield from filter(None, [trials.attempt(seen.steps, WaitMode.FULL, fresh=True)])

    def _search_history(self, seen: Outcome, cases: list[Case]) -> Outcome | None:
        """Find the fewest of `cases` that fail as `seen` did, when run in order on a fresh server."""
        if (needed := self._first_failing(seen, cases)) is None:
            return None
        for count in (1, 2):  # a death may show only in the next case
            if outcome := self._attempts(in_sequence(needed[-count:]), WaitMode.SHORT, fresh=True, tries=1):
                return outcome
        names = self._names_in(needed[-1] * 2)  # doubled, so that every short text counts as a name
        related = [case for case in needed if case is needed[-1] or names & self._names_in(case * 2)]
        for shorter in (related[:1] + related[-1:], related):
            needed = (len(shorter) < len(needed) and self._first_failing(seen, shorter)) or needed
        size, deadline = len(needed) // 2, self.time_to_shrink()
        while size > 0 and monotonic() < deadline:
            options = (needed[:start] + needed[start + size :] for start in range(0, len(needed) - size, size))
            fewer = next(filter(None, (self._first_failing(seen, o) for o in options if monotonic() < deadline)), None)
            needed, size = (fewer, min(size, len(fewer) // 2)) if fewer else (needed, size // 2)
        return self.trials.attempt(in_sequence(needed), fresh=True)

    def _first_failing(self, seen: Outcome, cases: list[Case]) -> list[Case] | None:
        """As many of `cases` as it takes, on a fresh server, to fail as `seen` did."""
        self.trials.recover(fresh=True)
        for index, case in enumerate([*cases, self.trials.health_check]):
            outcome = self.trials.outcome_of(conversation := self.trials.play(case))
            if not outcome and conversation.oracle.silences:
                outcome = self.trials.run(self.trials.health_check)
            if outcome and (outcome.kind is seen.kind or outcome.kind in CRASHES):
                return cases[: index + 1]
            if monotonic() > self._give_up_at and len(cases) > RECENT:
                break
        return None

    def _attempts(self, case: Case, mode: WaitMode, fresh: bool, tries: int = TRIES) -> Outcome | None:
        deadline = monotonic() + 2 * SHRINKING
        for count in range(1, (RACY_TRIES * tries if is_racy(case) and length(case) < 20 else tries) + 1):
            outcome = self.trials.attempt(case, mode, fresh)
            if outcome and outcome.kind in LASTING and not fresh and self.trials.target.can_restart:
                repeated = in_sequence([case, self.trials.health_check] * count)  # it may take them all
                return self.trials.attempt(case, mode, fresh=True) or self.trials.attempt(repeated, mode, fresh=True)
            if outcome or (monotonic() > deadline and count > 1):
                return outcome
            fresh = False  # a fresh server with a fixed seed would make the same choices again
        return None

    def _record_minimal(self, outcome: Outcome) -> bool:
        """Shrink with short waits and confirm the result. Failing that, shrink again with a restart for each try."""
        trials, tries = self.trials, 2 * TRIES if self._context.config.referee else 2
        quick = self._written_simply(self._shrunk(outcome, fresh=False))
        if trials.target.can_restart and quick.kind in _PLAIN and not self._context.config.referee:
            live = trials.attempt(quick.steps, WaitMode.FULL)  # while what earlier cases stored is still there
            if live and live.kind is quick.kind:
                self.record_observed(live)
        confirmed = self.confirm(quick.steps, quick.check, tries)
        # If it fails with short waits even on a fresh server, then the short waits are the cause.
        if not confirmed and quick.steps != outcome.steps and not trials.attempt(quick.steps, fresh=True):
            if not (whole := self._attempts(outcome.steps, WaitMode.SHORT, fresh=True, tries=tries)):
                return False
            shrunk = self._shrunk(whole, fresh=True)
            confirmed = self.confirm(shrunk.steps, shrunk.check, tries) or self.confirm(whole.steps, whole.check, 1)
        if confirmed:
            if quick.kind in _PLAIN:
                self.forget(quick)
            self.record(self._harm_behind(confirmed) or confirmed)
        return bool(confirmed)

    def _harm_behind(self, outcome: Outcome) -> Outcome | None:
        """The lasting harm that explains a missing reply, if any: a lock that is never released, for example."""
        trials, steps = self.trials, outcome.steps
        is_testable = trials.target.can_restart and not (trials.restarts_always or self._context.config.referee)
        if outcome.kind is not Kind.NO_REPLY or not is_testable:
            return None
        if trials.run(steps[:-1], WaitMode.LONG):
            steps = steps[:-1]
        elif trials.attempt(steps, WaitMode.LONG, fresh=True):
            return None
        harm = self.confirm(steps, steps, tries=1)
        if not harm or harm.kind not in (Kind.HARM, Kind.HUNG):
            return None
        self._symptoms.add(outcome.signature)
        return harm

    def _written_simply(self, outcome: Outcome) -> Outcome:
        """`outcome` with no split or joined writes, if it fails without them. Any that remain get the blame."""
        simple = [single for step in outcome.steps for single in simply_written(step)]
        deadline = monotonic() + 10  # a game of chance may need many tries, and too few would blame the writes
        for _ in range(5 * TRIES if depends_on_splitting(outcome.steps) and outcome.kind not in LASTING else 0):
            if (result := self.trials.attempt(simple)) and result.signature == outcome.signature:
                return result
            if monotonic() > deadline or not self._context.config.referee:
                break
        return outcome

    def _shrunk(self, outcome: Outcome, fresh: bool) -> Outcome:
        trials, has_referee, deadline = self.trials, self._context.config.referee, self.time_to_shrink()
        channel, is_renaming = self._context.wire.from_client, not (fresh or has_referee)
        fresh |= outcome.kind in (Kind.HUNG, Kind.HARM)

        def attempt(case: Case, tries: int = 1) -> Case | None:
            """Unless the names are new, it may fail only by what an earlier try has stored."""
            nonlocal outcome
            for _ in range(RACY_TRIES if is_racy(case) else tries):
                tried = renamed(case, self._names_in(outcome.steps), channel) if is_renaming else case
                result = trials.attempt(tried, fresh=fresh and not is_racy(case), ping=outcome.kind in CRASHES)
                if result and _is_alike(result, outcome):
                    outcome = result
                    return result.steps
            return None

        if outcome.kind is Kind.CRASHED and not fresh:  # a sanitizer reports each place only once
            fresh = trials.target.can_restart and not trials.attempt(self.with_new_names(outcome.steps), ping=True)
        is_renaming = is_renaming and bool(self._names_in(outcome.steps)) and attempt(outcome.steps) is not None
        for tidy in coarse_passes(self._context.protocol, channel):
            if (tidier := in_sequence([tidy(outcome)])) != outcome.steps and monotonic() < deadline:
                attempt(tidier, TRIES if has_referee and not fresh else 1)
        shrink(outcome.steps, channel, attempt, deadline)
        if length(outcome.steps) > READABLE and not has_referee:
            shrink(outcome.steps, channel, attempt, self.time_to_shrink())
        return outcome

    def with_new_names(self, case: Case) -> Case:
        return renamed(case, self._names_in(case), self._context.wire.from_client)

    def _names_in(self, case: Case) -> set[str | bytes]:
        """The names that `case` uses, except those in a login, which the server must recognise."""
        moves, messages = self._context.protocol.table.moves, list(messages_in(case, self._context.wire.from_client))
        start = self._context.protocol.table.start
        logins = [message for message in messages if moves[start].get(type(message), start) != start]
        return names_in(messages) - {
            value for login in logins for _, value in values_in(login) if type(value) in (str, bytes)
        }


def _is_another_crash(outcome: Outcome, seen: Outcome) -> bool:
    return outcome.kind in CRASHES and seen.kind in CRASHES and outcome.signature != seen.signature


def _is_alike(simpler: Outcome, original: Outcome) -> bool:
    """One fault often shows in several ways, but a death must not be traded for something milder."""
    if {simpler.kind, original.kind} & {*CRASHES, *LASTING}:
        return simpler.signature == original.signature
    is_same = simpler.kind is original.kind or simpler.violation.rule == original.violation.rule
    return is_same or depends_on_splitting(original.steps)
