"""`wireproto fuzz` and `wireproto replay`."""

import json
import re
import shlex
import sys
from xml.etree import ElementTree

import pytest
from wireproto_servers import tictactoe

from wireproto import Server, Wire
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.findings import Finding, load_finding
from wireproto.fuzz.process import ProcessTarget
from wireproto.fuzz.steps import Connect, Part, Send
from wireproto.fuzz.targets import RemoteTarget
from wireproto.fuzz.violations import KEEPS_RUNNING
from wireproto.games.battleship import Battleship
from wireproto.games.battleship.referee import SoloReferee
from wireproto.games.tictactoe import TicTacToe
from wireproto.net.address import Url
from wireproto.testing import assert_no_findings

from ..helpers import ROOT, WIREPROTO, accepts, announced, eventually, free_port, refusal, running, wireproto
from ..net.rigs import certificate, tls_contexts
from ..vault import Login, Vault
from .aim import PASSWORD, command
from .doubling import Doubling

DOUBLING = "tests.fuzz.doubling:Doubling"


def awkward(name, port):
    return f"exec {shlex.quote(sys.executable)} -S -m tests.fuzz.awkward {name} {port}"


@pytest.fixture
def fuzz(tmp_path):
    def run(*arguments, seconds=0.5, status=0):
        options = ["--seconds", seconds, "--seed", 1, "--out", tmp_path / "found", "--junit", tmp_path / "junit.xml"]
        return wireproto("fuzz", *arguments, *options, status=status).stdout

    run.junit = lambda path: ElementTree.parse(tmp_path / "junit.xml").findall(f"testsuite/{path}")
    return run


def printed_command(output):
    return shlex.split(output.partition("to run it again: ")[2].partition("\n")[0])[1:]


def test_a_finding_is_saved_replayed_and_accepted(fuzz, tmp_path):
    port = free_port()
    flawed = command("tictactoe", port, True, "--flaw", "trusts-utf8")
    output = fuzz("tictactoe", f":{port}", "--text", "--run", flawed, seconds=2, status=1)
    assert all(text in output for text in ("the server died", "Traceback", "UnicodeDecodeError", "with seed 1"))
    assert [case.get("name") for case in fuzz.junit("testcase[failure]")] == ["the server keeps running"]
    assert int(fuzz.junit("testcase[@name='each reply is well-formed']")[0].get("assertions")) > 0
    again = printed_command(output)
    assert "It still fails" in wireproto(*again, status=1).stdout
    assert "no longer" in wireproto(*again[:-1], command("tictactoe", port, True)).stdout
    output = fuzz("tictactoe", f":{port}", "--text", "--run", flawed, "--accept", tmp_path / "found", seconds=2)
    assert "No new findings" in output and fuzz.junit("testcase/skipped")


def test_an_accepted_crash_hides_no_other(tmp_path):
    def run(name, **settings):
        supply = {"number": [1, 2, 3, 4, 128, 255]}  # so that finding both crashes is not left to chance
        command = awkward(name, port)
        assert_no_findings(Doubling, f":{port}", run=command, cases=100, timeout=0.3, supply=supply, **settings)

    port, crash = free_port(), [Connect(0), Send(0, (Part(b"\1\0\1\xff"),))]
    site = "after Double, it exited with status 3"
    Finding(protocol="", text=False, kind="", expected=KEEPS_RUNNING, happened="", site=site, steps=crash).save(
        tmp_path
    )
    run("exits_on_255", accept=tmp_path)
    for name in "exits_on_128", "exits_in_two_ways":
        with pytest.raises(AssertionError, match="number=128"):
            run(name, accept=tmp_path)


def test_a_finding_of_format_1_still_opens_whole(tmp_path):
    saved, port = ROOT / "tests/fuzz/finding-format-1.json", free_port()
    assert [part.data for part in load_finding(saved).steps[1].parts] == [b"MOVE 0\n"] * 2
    flawed = command("tictactoe", port, True, "--flaw", "one-line-per-read")
    wireproto("replay", saved, f":{port}", "--run", flawed, "--timeout", 0.3, status=1)
    wireproto("replay", saved)
    (future := tmp_path / "future.json").write_text(json.dumps({"format": 3}))
    assert "format 3" in refusal("replay", future)


@pytest.mark.parametrize("reference", ["trap.py", "trap:X", " trap.py:tictactoe"])
def test_replay_runs_no_code_that_the_file_names(tmp_path, reference):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    finding = json.loads((ROOT / "tests/fuzz/finding-format-1.json").read_text())
    (tmp_path / "finding.json").write_text(json.dumps({**finding, "protocol": reference}))
    assert "--protocol" in refusal("replay", "finding.json", cwd=tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_a_login_needs_its_password(fuzz, tmp_path):
    with running("sh", "-c", command("vault", 0, False)) as server:
        target = "tests.vault:Vault", "{}:{}".format(*announced(server))
        output = fuzz(*target, status=2)
        assert all(text in output for text in ("stopped in 'new', at Login", "--supply Login.password=VALUE"))
        assert "No findings" not in output and fuzz.junit("testcase/error")
        assert "did you mean Login.password?" in refusal("fuzz", *target, "--supply", "Login.passwrd=x")
        assert "no value for Read.count" in refusal("fuzz", *target, "--supply", "count=70000")
        (capture := tmp_path / "session.jsonl").write_bytes(
            wireproto("decode", target[0], input=Wire(Vault).from_client.encode(Login("a", PASSWORD))).stdout
        )
        for hint in ("--supply", f"password={PASSWORD}"), ("--words", capture), ():  # the last has only the corpus
            output = fuzz(*target, *hint, "--corpus", tmp_path, seconds=1.5, status=(0, 2))  # how far it gets varies
            assert re.search(r"(?m)^Login +client +\S+ +[1-9]", output) and "at Login" not in output


def test_a_dead_target_that_we_did_not_start_ends_the_run(fuzz):
    with running("sh", "-c", command("tictactoe", 0, True, "--flaw", "trusts-utf8")) as server:
        address = "{}:{}".format(*announced(server))
        output = fuzz("tictactoe", address, "--text", seconds=50, status=1)
    assert "the server died" in output and "With --run" in output
    assert "is the server running?" in refusal("fuzz", "tictactoe", address)


def test_a_stall_is_no_death(fuzz):
    with running("sh", "-c", awkward("stalls_once", port := free_port())):
        eventually(lambda: accepts(port))
        assert "No findings" in fuzz(DOUBLING, f":{port}", seconds=2.5)


@pytest.mark.parametrize(
    "name, status, said",
    [
        ("dies_once_in_a_while", 1, "it was killed by SIGKILL"),
        ("one_at_a_time", 0, "one client at a time"),
        ("keeps_a_lock", 1, "expected: later clients are served as before"),
        ("forks", 1, "==7==ERROR: AddressSanitizer"),
    ],
)
def test_awkward_servers(fuzz, name, status, said):
    port = free_port()
    assert said in fuzz(DOUBLING, f":{port}", "--run", awkward(name, port), "--timeout", 0.3, seconds=2, status=status)


def test_the_original_solo_server_plays_one_game_and_ends_it_with_two_boards():
    wire, port = Wire(Battleship, text=True), free_port()
    target = ProcessTarget(RemoteTarget(Url("tcp", "127.0.0.1", port), wire), awkward("original_solo", port))
    run = Campaign(wire, target, referee=SoloReferee, seconds=60, timeout=0.3)
    run.run(lambda: run.cases)
    assert "exits after one conversation" in run.notes[0]
    shots = [Send(0, (Part(f"{letter} {row}\n".encode()),)) for letter in "ABCDE" for row in range(1, 5)]
    game = Finding(protocol="", text=True, kind="", expected="", happened="", steps=[Connect(0), *shots])
    assert run.replay(game) is None


def test_tls_and_pytest_reach_an_address(fuzz, tmp_path):
    with Server(tictactoe.Player, port=0, text_port=0, tls=tls_contexts()[0]) as server:
        assert_no_findings(TicTacToe, server.address, tls=tls_contexts()[1], cases=20)
        address = f"localhost:{server.address[1]}"
        assert "cannot trust" in refusal("fuzz", "tictactoe", address, "--tls-ca", certificate(tmp_path))


def test_ctrl_c_keeps_what_was_found(tmp_path):
    options = "--seconds", 50, "--seed", 1, "--out", tmp_path
    with running(*WIREPROTO, "fuzz", "tests.fuzz.interrupting:Interrupting", *options) as fuzzer:
        assert fuzzer.wait(40) == 1
        assert "a handler raised" in fuzzer.stdout.read()
    assert list(tmp_path.glob("*.json"))


@pytest.mark.parametrize(
    "name, said",
    [
        ("sound_client", "No findings"),
        ("splittable_client", "behaviour depends on how bytes were split"),
        ("hanging_client", "the client hangs"),
        ("aborting_client", "the client died by a signal"),
        ("crashing_client", "the client crashed"),
        ("garbling_client", "the client breaks the protocol"),
    ],
)
def test_clients(fuzz, name, said):
    is_sound = name == "sound_client"
    output = fuzz(
        DOUBLING, "--client", awkward(name, "{port}"), "--timeout", 0.3, seconds=1.5, status=int(not is_sound)
    )
    assert said in output and "Finding 2" not in output
    assert is_sound or said in wireproto(*printed_command(output), status=1).stdout


def test_our_bot_plays_the_handler_and_an_opponent(fuzz):
    bot = shlex.join([*WIREPROTO, "play", "tictactoe", ":{port}", "--bot"])
    assert "No findings" in fuzz("tictactoe", "--client", bot, seconds=2)
