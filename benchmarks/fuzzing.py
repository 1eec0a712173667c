"""The fuzzer on servers with planted flaws; and on those of one protocol, beside boofuzz and Hypothesis."""

from tests.fuzz.aim import campaign
from tests.targets import FLAWS
from wireproto.fuzz.steps import length

from .measure import elapsed, ratio, table
from .peer_fuzzers import boofuzz_session, hypothesis_machine

SECONDS = 10
PEERS = {"Hypothesis": hypothesis_machine, "boofuzz": boofuzz_session}


def ours(flaw):
    """Seconds until the finding is confirmed and shrunk, and its length."""
    run = campaign(flaw.protocol, flaw.text, "--flaw", flaw.name, seconds=SECONDS, seed=7)
    seconds, _ = elapsed(lambda: run.run(lambda: run.found))
    return (f"{seconds:.1f}", length(run.findings[0].steps)) if run.found else ("missed", "")


def theirs(fuzzer, *options, seconds=SECONDS):
    target = campaign("store", False, *options).arena.target
    target.start()
    try:
        return elapsed(lambda: fuzzer(target.address, seconds))
    finally:
        target.stop()


def peer_time(fuzzer, flaw):
    if flaw.protocol != "store":
        return ""
    seconds = theirs(fuzzer, "--flaw", flaw.name)[1][0]
    return "missed" if seconds is None else f"{seconds:.1f}"


def main():
    table(
        "Fuzzer: planted flaws",
        ["protocol", "flaw", "seconds", "steps", "fewest steps", *PEERS],
        ([f.protocol, f.name, *ours(f), f.minimum, *(peer_time(peer, f) for peer in PEERS.values())] for f in FLAWS),
    )
    run = campaign("store", False, seconds=5)
    seconds, _ = elapsed(run.run)
    assert not run.found
    rows = [["wireproto", f"{(rate := run.arena.messages_sent / seconds):,.0f}", ""]]
    for name, fuzzer in PEERS.items():
        seconds, (failure, sent) = theirs(fuzzer, seconds=5)
        assert failure is None, f"{name} raised a false alarm"
        rows.append([name, f"{sent / seconds:,.0f}", ratio(rate, sent / seconds)])
    table("Fuzzer: speed on the correct store", ["fuzzer", "messages a second", "ours, against it"], rows)
