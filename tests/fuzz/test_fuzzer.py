import json
from typing import Annotated
from xml.etree import ElementTree

import construct as c
import pytest
from hypothesis import find, given
from wireproto_servers import battleship, hangman, tictactoe

from examples import modbus
from wireproto import Codec, Message
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.findings import Finding
from wireproto.fuzz.steps import Connect, Leave, Send, length
from wireproto.fuzz.targets import MemoryTarget
from wireproto.games.tictactoe import Invalid
from wireproto.testing import CannotInvent, assert_no_findings, assert_round_trips, values

from ..export.kitchen_sink import Sink
from ..helpers import ROOT, WIREPROTO, announced, free_port, refusal, running, wireproto
from ..targets import FLAWS
from .aim import CORRECT, campaign, command


@pytest.mark.parametrize(
    "handler", [tictactoe.Player, battleship.SoloPlayer, battleship.Duelist, hangman.Player, modbus.Device]
)
def test_our_servers_have_no_findings(handler):
    assert_no_findings(handler)


@pytest.mark.parametrize("name, text, style", CORRECT)
def test_no_false_alarms_on_other_correct_servers(name, text, style):
    run = campaign(name, text, "--style", style, seconds=60, seed=1)
    run.run(lambda: run.arena.messages_sent > (300 if style == "other" else 2000))
    assert not run.findings, str(run.findings[0])


@pytest.mark.parametrize("flaw", FLAWS, ids=lambda flaw: flaw.name)
def test_planted_flaws_are_found(flaw):
    run = campaign(flaw.protocol, flaw.text, "--flaw", flaw.name, seconds=60, seed=1, patience=0.5)
    run.run(lambda: run.found)
    assert run.findings
    assert flaw.minimum > 4 or length(run.findings[0].steps) <= flaw.minimum + 2, str(run.findings[0])


@pytest.mark.parametrize("handler", [tictactoe.Player, battleship.SoloPlayer, battleship.Duelist, hangman.Player])
def test_nor_have_they_by_the_declaration_alone(handler):
    run = Campaign(handler.protocol, MemoryTarget(handler, False), seconds=60)
    run.run(lambda: run.found or run.cases == 300)
    assert not run.findings, str(run.findings[0])


class Fragile(tictactoe.Player):
    def on_move(self, move):
        self.send(Invalid(8 // (8 - move.cell))) if self.match.turn is not self else super().on_move(move)


def test_an_exception_in_a_handler_is_a_short_finding():
    with pytest.raises(AssertionError, match=r"(?s)Hello\(\).*Move\(cell=8\).*ZeroDivisionError") as caught:
        assert_no_findings(Fragile)
    assert str(caught.value).count("->") == 2


class Forgetful(modbus.Device):
    def on_read(self, read):
        assert not any(self.shared.values)
        super().on_read(read)


def test_a_finding_holds_the_earlier_steps_that_it_needs():
    def new_campaign():
        return Campaign(modbus.Modbus, MemoryTarget(Forgetful, False), seconds=60)

    run = new_campaign()
    run.run(lambda: run.found)
    assert length(run.findings[0].steps) == 2
    assert new_campaign().replay(run.findings[0])


def test_the_same_seed_gives_the_same_cases():
    def cases(seed):
        run = Campaign(tictactoe.Player.protocol, MemoryTarget(tictactoe.Player, False), seconds=60, seed=seed)
        run.run(lambda: run.cases == 40)
        return list(run._history)

    assert cases(1) == cases(1) != cases(2)


def test_the_command_saves_findings_that_replay(tmp_path):
    port, junit = free_port(), tmp_path / "junit.xml"
    flawed, sound = (
        command("tictactoe", port, True, "--flaw", "trusts-utf8"),
        command("tictactoe", port, True),
    )
    options = ["--text", "--seconds", 5, "--seed", 2, "--out", tmp_path, "--junit", junit]
    output = wireproto("fuzz", "tictactoe", f":{port}", "--run", flawed, *options, status=1).stdout
    assert all(text in output for text in ("the server died", "UnicodeDecodeError", "not seen in", "with seed 2"))
    assert ElementTree.parse(junit).find("testsuite/testcase/failure") is not None
    saved = next(tmp_path.glob("the-server-died*.json"))
    assert "It still fails" in wireproto("replay", saved, f":{port}", "--run", flawed, status=1).stdout
    assert "no longer" in wireproto("replay", saved, f":{port}", "--run", sound).stdout


def test_a_saved_finding_of_format_1_still_opens(tmp_path):
    saved, port = ROOT / "tests/fuzz/finding-format-1.json", free_port()
    wireproto(
        "replay",
        saved,
        f":{port}",
        "--run",
        command("tictactoe", port, True, "--flaw", "one-line-per-read"),
        status=1,
    )
    wireproto("replay", saved)
    (future := tmp_path / "future.json").write_text(json.dumps({"format": 2}))
    assert "format 2" in refusal("replay", future)


def test_a_dead_target_that_we_did_not_start_ends_the_run(tmp_path):
    with running("sh", "-c", command("tictactoe", 0, True, "--flaw", "trusts-utf8")) as server:
        address = "{}:{}".format(*announced(server))
        output = wireproto("fuzz", "tictactoe", address, "--text", "--seconds", 50, "--out", tmp_path, status=1).stdout
    assert "the server died" in output and "use --run" in output
    assert "is the server running?" in refusal("fuzz", "tictactoe", address)


def test_ctrl_c_keeps_what_was_found(tmp_path):
    with running(
        *WIREPROTO, "fuzz", "tests.fuzz.interrupting:Interrupting", "--seconds", 50, "--out", tmp_path
    ) as fuzzer:
        assert fuzzer.wait(40) == 1
        assert "a handler raised" in fuzzer.stdout.read()
    assert list(tmp_path.glob("*.json"))


def test_strategies_for_dependent_fields():
    assert_round_trips(Sink)
    schema = c.Struct("n" / c.Int32ub, "kind" / c.Int16ub, "v" / c.Switch(c.this.kind, {500: c.Bytes(c.this.n)}))
    assert Codec(schema).encode(find(values(schema), lambda value: value.n == 2)) == b"\0\0\0\2\1\xf4\0\0"


class Signed(Message):
    token: Annotated[str, c.ExprAdapter(c.Bytes(8), lambda raw, _: {b"sesame!!": "ok"}[raw], lambda *_: b"sesame!!")]


def test_a_field_that_cannot_be_invented_is_named_and_can_be_supplied():
    with pytest.raises(CannotInvent, match=r"Signed\.token"):
        given(values(Signed))(lambda value: None)()
    assert_round_trips(Signed, supply={"token": ["ok"]})


def test_a_round_trip_check_can_fail():
    lossy = c.Struct("x" / c.ExprAdapter(c.Byte, c.obj_ * 2, c.obj_ // 4))
    with pytest.raises(AssertionError):
        assert_round_trips(lossy)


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
    case = [
        Connect(0),
        Connect(1),
        *(Send(player, tuple(parts)) if parts else Leave(player) for player, *parts in steps),
    ]
    finding = Finding(protocol=name, text=True, kind="", expected="", happened="", steps=case)
    assert campaign(name, True, "--style", "other").replay(finding) is None
