"""Starting, stopping and reading the programs that the fuzzer tests."""

import os
import shlex
import sys

import psutil
import pytest

from wireproto import Wire
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.client_campaign import ClientCampaign
from wireproto.fuzz.findings import Finding
from wireproto.fuzz.mock_servers import InventingMock
from wireproto.fuzz.process import ProcessTarget
from wireproto.fuzz.program import Program
from wireproto.fuzz.steps import Connect, Part, Send
from wireproto.fuzz.targets import CannotFuzz, RemoteTarget
from wireproto.fuzz.timing import WaitMode
from wireproto.fuzz.violations import KEEPS_RUNNING, Kind
from wireproto.fuzz.words import words_of_file
from wireproto.net.address import Url

from ..helpers import eventually, free_port
from .doubling import Doubling
from .test_commands import awkward

WIRE = Wire(Doubling)


def only_once(command, tmp_path):
    """As a program that leaves a lock file behind when it crashes."""
    return f"mkdir {shlex.quote(str(tmp_path / 'lock'))} && {command}"


def campaign_for(command, port):
    target = ProcessTarget(RemoteTarget(Url("tcp", "127.0.0.1", port), WIRE), command)
    return Campaign(WIRE, target, seconds=30, timeout=0.3)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
@pytest.mark.parametrize("error", [ProcessLookupError, PermissionError])
@pytest.mark.parametrize("command", ["exit 0", "exec sleep 30"])
def test_a_program_is_stopped_even_if_its_group_cannot_be_signalled(monkeypatch, error, command):
    """For a group of zombies, macOS raises PermissionError. For one that is gone, it raises ProcessLookupError."""
    groups = []

    def killpg(group, number):
        groups.append(group)
        raise error

    monkeypatch.setattr(os, "killpg", killpg)
    program = Program(command)
    program.stop()
    (group,) = groups
    assert program.status() is not None and not psutil.pid_exists(group)


def test_a_crash_is_reported_though_the_server_will_not_start_again(tmp_path):
    port = free_port()
    command = only_once(awkward("exits_on_255", port), tmp_path)
    run = campaign_for(command, port)
    run.run()
    assert [(finding.kind, finding.happened) for finding in run.findings] == [(Kind.DIED, "it exited with status 3")]
    assert "did not listen" in run.notes[0]
    with pytest.raises(CannotFuzz, match="did not listen"):
        campaign_for(command, port).run()


def test_a_crash_is_reported_though_the_client_will_not_start_again(tmp_path):
    def campaign():
        command = only_once(awkward("crashing_client", "{port}"), tmp_path)
        return ClientCampaign(WIRE, command, lambda seed: InventingMock(WIRE, {}, seed), seconds=30, timeout=0.3)

    run = campaign()
    run.run()
    assert [finding.kind for finding in run.findings] == [Kind.CLIENT_CRASHED]
    assert "did not connect" in run.notes[0]
    with pytest.raises(CannotFuzz, match="did not connect"):
        campaign().run()


def test_a_fixed_finding_hides_no_other_when_the_run_ends_on_a_restart():
    port = free_port()
    run = campaign_for(awkward("exits_on_128", port), port)

    def should_stop():
        if run.has_findings:  # as the leak detector does after each round, once it has found a leak
            run.triage.trials.recover(fresh=True)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.run(should_stop)
    (found,) = run.findings
    steps = [Connect(0), Send(0, (Part(b"\1\0\1\xff"),))]
    fixed = Finding(protocol="", text=False, kind="", expected=KEEPS_RUNNING, happened="", site=found.site, steps=steps)
    assert run.still_reproducing([fixed]) == []


def test_what_only_looks_like_a_number_in_a_source_file_is_passed_over(tmp_path):
    (source := tmp_path / "server.c").write_text(f"// as 0x__ or 0X_\nint a = 0x1_F, b = 42; // {'7' * 5000}\n")
    assert words_of_file(source) == [31, 42]


def test_a_fixed_finding_in_a_client_hides_no_other(monkeypatch):
    command = awkward("crashing_client", "{port}")
    run = ClientCampaign(WIRE, command, lambda seed: InventingMock(WIRE, {}, seed), seconds=30, timeout=0.3)
    run.run(lambda: run.findings)
    monkeypatch.setattr(Finding, "has_crash_site", False)
    assert run.still_reproducing(run.findings[:1]) == run.findings[:1]
    monkeypatch.setattr(run, "_fault", lambda run, plain: None)
    assert run.still_reproducing(run.findings[:1]) == []


def test_a_crash_is_traced_past_another_that_was_about_to_happen():
    port = free_port()
    run = campaign_for(awkward("exits_in_two_ways", port), port)
    bystander, culprit = ([Connect(0), Send(0, (Part(b"\1\0\1" + number),))] for number in (b"\xff", b"\x80"))
    try:
        for case in bystander, culprit:
            run.target.start()
            run.triage.remember(conversation := run.triage.trials.play(case, WaitMode.FULL))
        eventually(run.target.failure)
        seen = run.triage.trials.outcome_of(conversation)._replace(steps=bystander)  # whichever case noticed first
        run.triage.investigate(seen, was_alone=False)
    finally:
        run.target.stop()
    assert {(finding.happened, finding.replayed) for finding in run.findings} == {
        ("it exited with status 3", True),
        ("it exited with status 4", True),
    }
