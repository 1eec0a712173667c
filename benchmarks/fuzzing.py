"""The fuzzer on servers with planted flaws; and on those of one protocol, beside boofuzz and Hypothesis."""

from tests.fuzz.aim import campaign
from tests.targets import FLAWS, broker, vault
from wireproto.fuzz.steps import length

from .measure import elapsed, ratio, table
from .peer_fuzzers import boofuzz_session, hypothesis_machine

SECONDS, DEEP_SECONDS, SEEDS = 10, 20, range(11, 16)
PEERS = {"Hypothesis": hypothesis_machine, "boofuzz": boofuzz_session}


def ours(name, text, flaw, seconds, seed):
    """Seconds until the finding is confirmed and shrunk, and its length."""
    run = campaign(name, text, "--flaw", flaw, seconds=seconds, seed=seed)
    taken, _ = elapsed(lambda: run.run(lambda: run.has_findings))
    return (f"{taken:.1f}", length(run.findings[0].steps)) if run.findings else ("missed", "")


def theirs(fuzzer, *options, seconds=SECONDS):
    target = campaign("store", False, *options).target
    target.start()
    target.connect(1).reset()  # the connection that showed it ready
    try:
        return elapsed(lambda: fuzzer((target.url.host, target.url.port), seconds))
    finally:
        target.stop()


def peer_time(fuzzer, flaw):
    if flaw.protocol != "store":
        return ""
    seconds = theirs(fuzzer, "--flaw", flaw.name)[1][0]
    return "missed" if seconds is None else f"{seconds:.1f}"


def shallow_row(flaw):
    found = ours(flaw.protocol, flaw.text, flaw.name, SECONDS, 7)
    return [flaw.protocol, flaw.name, *found, flaw.minimum, *(peer_time(peer, flaw) for peer in PEERS.values())]


def our_rate(has_long_connections):
    run = campaign("store", False, seconds=5)
    if not has_long_connections:
        run.explorer._long_run = lambda: None
    seconds, _ = elapsed(run.run)
    assert not run.findings
    return run.messages / seconds


def main():
    rate, lockstep = our_rate(True), our_rate(False)
    rows = [["wireproto", f"{rate:,.0f}", "", ""], ["without its long connections", f"{lockstep:,.0f}", "", ""]]
    for name, fuzzer in PEERS.items():
        seconds, (failure, sent) = theirs(fuzzer, seconds=5)
        assert failure is None, f"{name} raised a false alarm"
        rows.append([name, f"{sent / seconds:,.0f}", ratio(rate, sent / seconds), ratio(lockstep, sent / seconds)])
    table("Fuzzer: speed on the correct store", ["fuzzer", "messages a second", "ours", "without them"], rows)
    table(
        "Fuzzer: planted flaws",
        ["protocol", "flaw", "seconds", "steps", "fewest steps", *PEERS],
        map(shallow_row, FLAWS),
    )
    table(
        "Fuzzer: flaws behind a login, in seconds for each seed",
        ["flaw", *map(str, SEEDS)],
        (
            [flaw, *(ours(name, False, flaw, DEEP_SECONDS, seed)[0] for seed in SEEDS)]
            for name, server in (("vault", vault), ("broker", broker))
            for flaw in server.FLAWS
        ),
    )
