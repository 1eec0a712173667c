"""A run against a client: a plain conversation, and then the same one in each scenario."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from random import Random
from time import monotonic
from typing import Any

from ..protocol.wire import Wire
from .client_run import ClientRun
from .crashes import ending, fatal_signal
from .findings import Finding
from .mock_servers import MockServer
from .scripts import VALID, Scenario, Script
from .targets import CannotFuzz
from .violations import Kind, Violation

CONCURRENCY = 4  # clients at once
NO_CRASH, NO_SIGNAL = "no crash on a valid conversation", "no death by a signal, and no sanitizer's report"
EXITS = "it exits, or connects again, once its connection has ended"
GOES_ON = "it goes on once its replies have come, however they were written"
SAME_RESULT = "the same result, however the replies were written"
CONFORMS = ("each message is well-formed", "each message is allowed in its state", "each value is valid")


class ClientCampaign:
    def __init__(
        self,
        wire: Wire[Any, Any],
        command: str,
        mock: Callable[[int], MockServer],
        *,
        reference: str = "",
        seconds: float = 10,
        seed: int = 0,
        timeout: float = 1,
    ) -> None:
        if "{port}" not in command:
            raise CannotFuzz("--client needs {port} in its command, where the fuzzer's port on 127.0.0.1 is to go")
        if wire.from_client.framing.needs_datagrams:
            raise CannotFuzz(f"--client speaks TCP, and each frame of {wire.protocol.name} is a datagram")
        self._wire, self._command, self._mock, self._timeout = wire, command, mock, timeout
        self.protocol, self.reference, self.seconds, self._seed = wire.protocol, reference, seconds, seed
        self._found: dict[Any, Finding] = {}
        self.rules: Counter[str] = Counter()
        self.cases = self.messages = self._tracebacks = 0
        self._stopped: ClientRun | None = None
        self._has_finished = False
        self._notes: list[str] = []

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    @property
    def notes(self) -> list[str]:
        if not self._tracebacks:
            return self._notes
        return [*self._notes, f"Runs that ended in a traceback after bad input or a refusal: {self._tracebacks:,}."]

    @property
    def gaps(self) -> list[str]:
        if self._has_finished or (run := self._stopped) is None:
            return []
        said = "\n".join([*run.lines[-6:], ending(run.status or 0), *run.last_output.splitlines()[-3:]])
        return [f"No plain conversation went well. The last ended so:\n{said}\nGive the replies' values by --supply."]

    def run(self, should_stop: Callable[[], object] = lambda: False) -> None:
        try:
            self._explore(should_stop)
        except CannotFuzz as error:  # a crash may leave the client unable to start again
            if not self._found:
                raise
            self._notes.append(f"The run ended early, since {error}")

    def _explore(self, should_stop: Callable[[], object]) -> None:
        deadline = monotonic() + self.seconds
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            for number in count():
                plain = self._play(Script(3 * self._seed + number))
                self._check_run(plain, plain)
                scripts = _scripts_after(plain, is_first=number == 0) if not self._fault(plain, plain) else iter(())
                if plain.status == 0 or plain.was_cut_off:
                    self._has_finished |= bool(plain.heard or plain.sent)
                self._stopped = plain

                def attempt(script: Script, plain: ClientRun = plain) -> None:
                    if monotonic() < deadline and not should_stop():
                        self._check_run(self._play(script), plain)

                list(pool.map(attempt, scripts))
                if monotonic() > deadline or should_stop():
                    return

    def replay(self, finding: Finding) -> Finding | None:
        script = finding.script or Script(0)
        self._check_run(self._play(script), self._play(Script(script.seed)))
        return next(iter(self.findings), None)

    def still_reproducing(self, known: Iterable[Finding]) -> list[Finding]:
        """The `known` findings, less those found to be fixed, so that a fixed one cannot hide a similar new fault."""

        def stands(finding: Finding) -> bool:
            if self._notes or not finding.may_hide(self.findings):
                return True
            script = finding.script or Script(0)
            return any(self._fault(self._play(script), self._play(Script(script.seed))) for _ in range(3))

        return [finding for finding in known if stands(finding)]

    def _play(self, script: Script, timeout_factor: float = 1) -> ClientRun:
        is_brief = script.scenario not in VALID
        run = ClientRun(self._wire, self._mock(script.seed), script, self._timeout)
        run.play(self._command, self._timeout * timeout_factor * (0.3 if is_brief else 1))
        if not run.connections:
            why = "it timed out" if run.status is None else ending(run.status)
            raise CannotFuzz(f"the client did not connect: {why}. {run.last_output.rpartition(chr(10))[2]}")
        self.cases += 1
        self.messages += run.sent + run.heard
        return run

    def _check_run(self, run: ClientRun, plain: ClientRun) -> None:
        self.rules.update([NO_SIGNAL, EXITS])
        if run.is_valid:
            self.rules[NO_CRASH] += 1
        if run is not plain and run.script.scenario in VALID:
            self.rules.update([GOES_ON, SAME_RESULT])
        self.rules.update(dict.fromkeys(CONFORMS, run.heard))
        if (fault := self._fault(run, plain)) is None:
            self._tracebacks += run.report is not None
        elif fault.signature not in self._found and self._is_certain(fault, run, plain):
            lines = run.lines if len(run.lines) <= 60 else [*run.lines[:10], "...", *run.lines[-49:]]
            self._found[fault.signature] = Finding(
                protocol=self.reference,
                text=self._wire.from_client.is_text,
                kind=fault.kind,
                expected=fault.rule,
                happened=fault.detail,
                site=fault.site,
                steps=[],
                script=run.script,
                conversation=lines,
                output=run.report.text if run.report else run.last_output,
            )

    def _is_certain(self, fault: Violation, run: ClientRun, plain: ClientRun) -> bool:
        """A difference from the plain run counts only if both come out the same again."""
        if fault.rule not in (GOES_ON, SAME_RESULT):
            return True
        for _ in range(1 if fault.rule == GOES_ON else 3):
            again, varied = self._play(plain.script), self._play(run.script, timeout_factor=2)
            is_steady = again.status == plain.status and (again.output == plain.output or "printed" not in fault.detail)
            if not is_steady or getattr(self._fault(varied, again), "rule", None) != fault.rule:
                return False
        return True

    def _fault(self, run: ClientRun, plain: ClientRun) -> Violation | None:
        report, scenario = run.report, run.script.scenario
        if (run.status and fatal_signal(run.status)) or (report and "Sanitizer" in report.text):
            kind = Kind.CLIENT_KILLED if fatal_signal(run.status or 0) else Kind.CLIENT_CRASHED
            how = ending(run.status or 0)
            return Violation(kind, NO_SIGNAL, report.summary if report else how, report.site if report else how)
        if run.breach:
            return Violation(Kind.CLIENT_BREACH, *run.breach)
        if report and run.is_valid:
            return Violation(Kind.CLIENT_CRASHED, NO_CRASH, report.summary, report.site)
        if run.has_hung:
            return Violation(Kind.CLIENT_HUNG, EXITS, f"it was still running {3 * self._timeout:g} s later")
        if run is plain or scenario not in VALID or plain.was_cut_off or plain.status != 0:
            return None
        if run.was_idle:
            return Violation(Kind.CLIENT_HUNG, GOES_ON, "it went silent, which it does not when each is written whole")
        if run.status and run.is_valid and scenario is not Scenario.PUSH:
            return Violation(Kind.SPLIT, SAME_RESULT, f"{ending(run.status)}, and with 0 when each is written whole")
        if run.is_valid and scenario in (Scenario.SPLIT, Scenario.JOIN) and run.output != plain.output:
            return Violation(Kind.SPLIT, SAME_RESULT, "it printed something else than when each is written whole")
        return None


def _scripts_after(plain: ClientRun, is_first: bool) -> Iterator[Script]:
    """The scripts to try after `plain`: the valid scenarios first, then the others at random messages."""
    seed, random = plain.script.seed, Random(plain.script.seed)
    yield from (Script(seed, scenario) for scenario in (Scenario.SPLIT, Scenario.JOIN, Scenario.PUSH, Scenario.LATE))
    yield from (Script(seed, Scenario.SPLIT, choice=choice) for choice in range(1, 5))
    places = list(range(max(1, plain.sent)))
    bad = [
        Scenario.CLOSE,
        Scenario.CUT,
        Scenario.MUTATE,
        Scenario.RESET,
        Scenario.MUTATE,
        Scenario.WITHHOLD,
        Scenario.MUTATE,
        Scenario.REFUSE,
    ]
    rounds = (
        (scenario, at)
        for at in random.sample(places, len(places))
        for scenario in (*bad, Scenario.MUTATE, Scenario.LATE)
    )
    for number, (scenario, at) in enumerate(islice(rounds, 60 if is_first else 20)):
        # The last digit of `choice` picks the mutation, so it is stepped to cover them all.
        yield Script(seed, scenario, at, random.randrange(1000) * 10 + (number * 7 // 2 + seed) % 10)
