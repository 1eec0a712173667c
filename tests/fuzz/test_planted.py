"""The fuzzer on the servers in targets/: nothing in the correct ones, and the right kind of finding in the others."""

from contextlib import ExitStack

import pytest

from wireproto.fuzz import triage, trials
from wireproto.fuzz.findings import Finding, load_finding
from wireproto.fuzz.steps import Connect, Leave, Part, Send, length
from wireproto.fuzz.targets import CannotFuzz
from wireproto.fuzz.violations import Kind

from ..helpers import IS_LONG, announced, running
from ..targets import FLAWS, broker, vault
from . import aim
from .aim import CORRECT, campaign, command

# Some flaws show in two ways: a wrong message where one is due, or none.
KINDS = {
    Kind.DIED: "trusts-utf8 stale-turn-index name-in-template unsigned-total",
    Kind.HUNG: "waits-past-eof leaks-slots",
    Kind.HARM: "ghost-opponent",
    Kind.BAD_REPLY: "length-in-characters loses-high-byte",
    Kind.DROPPED: "signed-count",
    Kind.SPLIT: "one-line-per-read whole-frames-only one-buffer-for-all",
    Kind.ACCEPTED: "row-zero plays-itself ignores-leftovers refused-open-counts",
    Kind.NO_REPLY: "silent-drop silent-repeat ghost-opponent leave-empties-lobby one-buffer-for-all misses-a-diagonal "
    "tells-only-next",
    Kind.FOUL: "moves-twice full-board-draws scores-ships-left shared-shots prompts-out-of-turn tie-goes-to-first "
    "tells-only-next misses-a-diagonal swapped-axes repeat-costs-attempt denies-last-shot keeps-tried-letters "
    "ghost-opponent plays-itself",
}
SYMPTOMS = {
    "bad reply": Kind.BAD_REPLY,
    "died": Kind.DIED,
    "hung": Kind.HUNG,
    "dropped": Kind.DROPPED,
    "no reply": Kind.NO_REPLY,
    "descriptors": Kind.DESCRIPTORS,
    "spins": Kind.SPIN,
    "raised": Kind.CRASHED,
    "wrong id": Kind.WRONG_ID,
    "memory": Kind.MEMORY,
}
DEEP = [(server.__name__.rpartition(".")[2], *flaw) for server in (vault, broker) for flaw in server.FLAWS.items()]
QUICK = "foreign_close snapshot_name access_log spool_leak half_frame short_count_id poison_priority waiter_leak"


@pytest.fixture(autouse=True)
def prepared(monkeypatch):
    monkeypatch.setattr(trials, "STALL", 0.3)
    monkeypatch.setattr(triage, "SHRINKING", 0.5)


def first_findings(name, text, *options, is_ours=True):
    with ExitStack() as stack:
        server = None if is_ours else stack.enter_context(running("sh", "-c", command(name, 0, text, *options)))
        run = campaign(name, text, *options, port=server and announced(server)[1], seconds=5, seed=1, timeout=0.3)
        run.seconds = 60  # to look for, though each finding is shrunk as in a short run
        run.run(lambda: run.has_findings)
    return run.findings


@pytest.mark.parametrize("name, text, style", [*CORRECT, ("vault", False, None), ("broker", False, None)])
def test_no_false_alarms(name, text, style):
    run = campaign(name, text, *(["--style", style] if style else []), seconds=60, seed=1)
    run.run(lambda: run.messages > {"other": 300, "plain": 2000, None: 10_000}[style] and not run.gaps)
    assert not run.findings, str(run.findings[0])
    assert not run.gaps


@pytest.mark.parametrize("is_ours", [True, False], ids=["run", "address"])
@pytest.mark.parametrize("flaw", FLAWS, ids=lambda flaw: flaw.name)
def test_planted_flaws(flaw, is_ours):
    findings = first_findings(flaw.protocol, flaw.text, "--flaw", flaw.name, is_ours=is_ours)
    assert findings and all(flaw.name in KINDS.get(each.kind, "").split() for each in findings), str(findings[0])
    if flaw.minimum <= 2 and findings[0].kind in (Kind.ACCEPTED, Kind.FOUL, Kind.BAD_REPLY, Kind.DROPPED):
        assert length(findings[0].steps) <= flaw.minimum + 2, str(findings[0])


@pytest.mark.parametrize(
    "name, flaw, symptom", [(name, flaw, about[1]) for name, flaw, about in DEEP if IS_LONG or flaw in QUICK.split()]
)
def test_flaws_behind_a_login(name, flaw, symptom):
    assert SYMPTOMS[symptom] in [finding.kind for finding in first_findings(name, False, "--flaw", flaw)]


def test_a_saved_finding_takes_the_tokens_that_the_server_gives_now(tmp_path, monkeypatch):
    runs = (first_findings("vault", False, "--flaw", "write_wraps") for _ in range(5))
    found = next(each for run in runs for each in run if each.replayed)  # a busy machine may leave no time to replay
    saved = load_finding(found.save(tmp_path))
    assert "token from Welcome" in str(saved) and "handle from Opened" in str(saved)  # in either order
    assert campaign("vault", False, "--flaw", "write_wraps").replay(saved).site == found.site
    assert campaign("vault", False).replay(saved) is None
    with pytest.raises(CannotFuzz, match="another protocol"):
        campaign("store", False).replay(saved)
    monkeypatch.setattr(aim, "PASSWORD", "another")
    with pytest.raises(CannotFuzz, match=r"Login.* was accepted then"):
        campaign("vault", False, "--flaw", "write_wraps").replay(saved)


@pytest.mark.parametrize(
    "name, steps",
    [
        ("tictactoe", [(0, b"HELLO\n"), (1, b"HELLO\n"), (0, b"HELLOx"), (0, b"MOVE 0\n", b"MOVE 0\n")]),
        (
            "battleship-duel",
            [(1, b"?\n"), (0, b"A 1\n"), (1, b"A 1\n"), (0, b"A 14"), (1, b"?\n"), (0,), (1, b"B 1\n")],
        ),
    ],
)
def test_messages_that_cross_a_close_or_a_prompt_are_no_finding(name, steps):
    rest = [Send(player, tuple(map(Part, parts))) if parts else Leave(player) for player, *parts in steps]
    finding = Finding(
        protocol=name, text=True, kind="", expected="", happened="", steps=[Connect(0), Connect(1), *rest]
    )
    assert campaign(name, True, "--style", "other").replay(finding) is None
