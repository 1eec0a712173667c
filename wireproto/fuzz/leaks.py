"""Watch a server's process for what outlasts its clients: descriptors, memory and a busy CPU."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from .process import ProcessTarget
from .shrink import shrink
from .steps import Case, in_sequence, parts_of
from .triage import Triage
from .trials import Outcome
from .violations import Kind, Violation

RULES = {
    Kind.DESCRIPTORS: "descriptors are freed when their clients have gone",
    Kind.MEMORY: "memory grows no faster than what clients store",
    Kind.SPIN: "an idle server uses no CPU",
}
MIB = 1 << 20
ENOUGH = {Kind.DESCRIPTORS: 150, Kind.MEMORY: 256 * MIB}  # growth that proves a leak: a pool or a cache stops sooner
LEAST = {Kind.DESCRIPTORS: 60, Kind.MEMORY: 12 * MIB}  # growth that will do, if PROOF_SECONDS run out first
NOISE = {Kind.DESCRIPTORS: 0, Kind.MEMORY: MIB // 2}
PROOF_SECONDS = 2.4
SETTLING = 1.5  # seconds that an idle server gets to free what it holds
SHORT_SAMPLE, LONG_SAMPLE = 0.04, 1.5  # seconds for which the CPU is measured, to suspect a spin and to confirm it
BUSY = 0.35  # the share of a core that counts as a spin
ALLOWANCE_FACTOR, ALLOWANCE_EACH = 4, 1024  # a server may keep 4 times an accepted message's size, plus 1 KiB
SPINS = f"it was still busy {LONG_SAMPLE:g} s after its last client had gone"
SUSPECTS = 64  # the most cases that are searched for a memory leak
BATCH = 8  # cases that are tried together
CONCURRENCY = 4
SEARCH_SHARE = 0.15  # of the run's time, for each kind of leak


class LeakDetector:
    def __init__(self, target: ProcessTarget, triage: Triage) -> None:
        self._target, self._triage, self._trials = target, triage, triage.trials
        self._processes: list[psutil.Process] = []
        self._levels: dict[Kind, float] = {}
        self._restarts = -1
        self._next_search_at = dict.fromkeys(RULES, 0.0)
        """When each kind may next be searched for, so that false alarms take only a share of the time."""

    def check(self, cases: list[Case]) -> None:
        """Record any leak caused by `cases`, which have run since the last call. No client may be connected."""
        before = self._levels if self._restarts == self._trials.restarts else {}
        found = {outcome.kind for outcome, _ in self._triage.outcomes}
        is_spinning, levels = self._spins(SHORT_SAMPLE), {kind: self._level(kind) for kind in ENOUGH}
        for kind in (Kind.SPIN, *ENOUGH):
            has_lead = is_spinning if kind is Kind.SPIN else levels[kind] > before.get(kind, levels[kind]) + NOISE[kind]
            if has_lead and kind not in found and (began := time.monotonic()) > self._next_search_at[kind]:
                if outcome := self._find_spin(cases) if kind is Kind.SPIN else self._find_leak(kind, cases):
                    self._triage.record(outcome)
                self._next_search_at[kind] = began + (time.monotonic() - began) / SEARCH_SHARE
        has_known_leak = not found.isdisjoint(ENOUGH) or (is_spinning and Kind.SPIN in found)
        if has_known_leak or levels[Kind.MEMORY] > 2 * ENOUGH[Kind.MEMORY]:
            self._trials.recover(fresh=True)
        self.take_baseline()

    def take_baseline(self) -> None:
        self._levels, self._restarts = {kind: self._level(kind) for kind in ENOUGH}, self._trials.restarts

    def confirm(self, kind: Kind, case: Case) -> Outcome | None:
        """The failure, if `case` causes this kind of leak on a fresh server, measured in full."""
        self._trials.recover(fresh=True)
        (conversation,) = self._trials.play_all([case], 1)
        detail = self._proof_of_spin() if kind is Kind.SPIN else self._proof_of_growth(kind, case)
        if not detail:
            return None
        return Outcome(Violation(kind, RULES[kind], detail), conversation.steps, conversation.oracle.events)

    def _find_leak(self, kind: Kind, cases: list[Case]) -> Outcome | None:
        cases = list(filter(_is_light, cases))[-SUSPECTS:] if kind is Kind.MEMORY else cases
        cases = sorted(cases, key=lambda case: (not _is_light(case), len(case)))  # the quick ones are tried first
        if kind is Kind.MEMORY:  # restart, since a leak can reuse freed memory without growing the process
            self._trials.recover(fresh=True)
            self._trials.play_all(cases[:BATCH], CONCURRENCY)
        while len(cases) > 1:
            first, second = cases[: len(cases) // 2], cases[len(cases) // 2 :]
            growth = self._growth(kind, first)
            other = self._growth(kind, second) if kind is Kind.MEMORY and growth < 2 * NOISE[kind] else 0
            if kind is Kind.MEMORY and max(growth, other) <= 0:
                return None
            cases = first if growth > other else second
        if not cases or not all(self._growth(kind, cases) > NOISE[kind] / 4 for _ in range(3)):
            return None
        return self._minimal(
            kind, cases[0], lambda case: all(self._growth(kind, [case]) > NOISE[kind] / 4 for _ in range(2))
        )

    def _find_spin(self, cases: list[Case]) -> Outcome | None:
        if not self._keeps_spinning():
            return None
        seen = Violation(Kind.SPIN, RULES[Kind.SPIN], SPINS)

        is_spinning, deadline = True, time.monotonic() + 2 * PROOF_SECONDS

        def spins_after(cases: list[Case]) -> bool:
            nonlocal is_spinning
            self._trials.recover(fresh=is_spinning)
            self._trials.play_all(map(self._triage.with_new_names, cases), CONCURRENCY)
            is_spinning = self._spins(SHORT_SAMPLE) and self._spins(SHORT_SAMPLE)
            return is_spinning

        if spins_after([]):
            return self.confirm(Kind.SPIN, [])
        cases = sorted(cases, key=lambda case: (not _is_light(case), len(case) // 20))
        for batch in (cases[start : start + BATCH] for start in range(0, len(cases), BATCH)):
            if time.monotonic() < deadline and spins_after(batch):
                for case in (case for case in batch if spins_after([case])):
                    if outcome := self._minimal(Kind.SPIN, case, lambda case: spins_after([case])):
                        return outcome
        steps = in_sequence(cases[-2:])
        self._triage.record_observed(Outcome(seen, steps, [(step.player, step) for step in steps]))
        return None

    def _minimal(self, kind: Kind, case: Case, still_leaks: Callable[[Case], bool]) -> Outcome | None:
        channel, deadline = self._trials.context.wire.from_client, self._triage.time_to_shrink()
        if len(case) > 20:  # twice the time
            deadline += deadline - time.monotonic()
        shrunk = shrink(case, channel, lambda case: case if case and still_leaks(case) else None, deadline)
        return self.confirm(kind, shrunk) or (self.confirm(kind, case) if shrunk != case else None)

    def _growth(self, kind: Kind, cases: list[Case], runs: int = 0) -> float:
        """What running them leaves behind, beyond what the server may keep of what it accepted."""
        self._trials.recover()
        runs = runs or (len(cases) if kind is Kind.DESCRIPTORS else max(len(cases), 16))
        before, restarts, allowance = self._level(kind), self._trials.restarts, 0
        for conversation in self._trials.play_all([cases[index % len(cases)] for index in range(runs)], CONCURRENCY):
            accepted = [len(sent.part.data) for sent in conversation.oracle.sent if not sent.is_refused]
            allowance += ALLOWANCE_FACTOR * sum(accepted) + ALLOWANCE_EACH * (1 + len(accepted))
        growth = self._level(kind) - before
        if growth > 0 and kind is Kind.DESCRIPTORS:  # the server may not have seen the last client go
            time.sleep(0.005)
            growth = self._level(kind) - before
        if restarts != self._trials.restarts:
            return 0
        return growth - allowance if kind is Kind.MEMORY else growth

    def _proof_of_growth(self, kind: Kind, case: Case) -> str:
        """Repeat `case` and describe the growth. Gives "" if that levels off, or falls back once the server is idle."""
        start, began, runs, size, growths = self._level(kind), time.monotonic(), 0, 4, list[float]()
        while sum(growths) < ENOUGH[kind] and time.monotonic() < began + PROOF_SECONDS:
            growths.append(self._growth(kind, [case], size))
            runs, size = runs + size, min(size + size // 2, 256)
            if self._target.failure() or (len(growths) >= 8 and sum(growths[-3:]) <= 0):
                return ""
        peak, deadline = self._level(kind) - start, time.monotonic() + SETTLING
        if sum(growths) < LEAST[kind] or sum(growths[-2:]) < sum(growths) / len(growths):
            return ""
        while time.monotonic() < deadline and (kind is Kind.DESCRIPTORS or time.monotonic() < deadline - 1):
            time.sleep(0.05)
            if self._level(kind) - start < 0.8 * peak:
                return ""
        amount = (
            f"{peak:,.0f} more descriptors were open"
            if kind is Kind.DESCRIPTORS
            else f"it had grown by {peak / MIB:,.0f} MiB"
        )
        return f"after {runs:,} runs of these steps, {amount}, and it was still growing"

    def _proof_of_spin(self) -> str:
        return SPINS if self._keeps_spinning() else ""

    def _keeps_spinning(self) -> bool:
        return all(self._spins(LONG_SAMPLE / 6) for _ in range(6))

    def _spins(self, seconds: float) -> bool:
        before = self._total(lambda process: sum(process.cpu_times()[:2]))
        time.sleep(seconds)
        return self._total(lambda process: sum(process.cpu_times()[:2]), is_listed=True) - before > BUSY * seconds

    def _level(self, kind: Kind) -> float:
        if kind is Kind.MEMORY:
            return self._total(lambda process: (info := process.memory_info()).rss - getattr(info, "shared", 0))
        return self._total(lambda process: process.num_fds() if psutil.POSIX else process.num_handles())

    def _total(self, measure: Callable[[Any], float], is_listed: bool = False) -> float:
        if not is_listed:
            self._processes = self._target.program.processes() if self._target.program else []
        total = 0.0
        for process in self._processes:
            with suppress(psutil.Error):
                total += measure(process)
        return total


def _is_light(case: Case) -> bool:
    """Whether `case` sends so little that what the server may rightly store cannot hide a leak."""
    is_long = any(getattr(step, "times", 1) > 1 for step in case) or len(case) > 70
    return not is_long and sum(len(part.data) for part in parts_of(case)) < 16_000
