"""The fuzzer, as one line of a test."""

import ssl
import sys
from collections.abc import Collection
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

from ..fuzz.campaign import TIMEOUT, Campaign
from ..fuzz.findings import finding_files, load_finding
from ..fuzz.memory_target import MemoryTarget
from ..fuzz.process import target_at
from ..fuzz.referee import Referee
from ..fuzz.targets import RemoteTarget
from ..net.address import Address, client_tls, server_address
from ..protocol.declaration import AnyProtocol
from ..protocol.wire import Wire
from ..registry import Found
from ..schema.message import Message
from ..session.handler import Handler
from .inventor import Supplied

MORE_CASES = 10  # times as many, before a run is called incomplete


def assert_no_findings(
    handler: type[Handler[Any]] | AnyProtocol,
    address: Address | None = None,
    *,
    cases: int = 300,
    seed: int = 0,
    referee: type[Referee[Any]] | None = None,
    shared: Any = None,
    supply: Supplied | None = None,
    skip: Collection[type[Message]] = (),
    accept: str | PathLike[str] | None = None,
    run: str | None = None,
    text: bool = False,
    tls: ssl.SSLContext | bool = False,
    timeout: float = TIMEOUT,
) -> None:
    """Fuzz a server, and raise `AssertionError` for a new finding or an incomplete run.

    `handler` is a handler class, to run in memory on each of its wires; or a protocol, whose server is at `address`. In
    memory, give `shared` as a function or a class, so that each restart gets a new one. For an address, `run` is a
    shell command that starts the server, `text` chooses the plain wire, and `tls` is as for `Client`.

    It runs `cases` cases from `seed`, or up to ten times as many while some message has never been validly sent and
    accepted. `referee` defaults to the one in `handler`'s module, or else the registered one. `supply` lists values by
    field name, and the classes in `skip` are never sent. `accept` is a saved finding, or a folder of them, whose faults
    do not fail the test. `timeout` is the most seconds that a reply may take.

    Raises `TypeError` for a protocol or `run` with no address; `OSError` if the server cannot be reached;
    `CannotInvent` for a field that needs `supply`; and `WireError` if `run` does not start the server or `supply` is
    wrong.
    """
    known = [load_finding(path) for path in finding_files([Path(accept)] if accept else [])]
    for is_text in [text] if address else _protocol_of(handler).wires():
        settings = {"seconds": 3600, "seed": seed, "supply": supply, "skip": skip, "timeout": timeout}
        campaign = _campaign(handler, address, is_text, tls, run, shared, referee, settings)

        def is_done(campaign: Campaign = campaign) -> bool:
            if campaign.has_findings and not all(finding.is_among(known) for finding in campaign.findings):
                return True
            return campaign.cases >= cases and (campaign.cases >= MORE_CASES * cases or not campaign.gaps)

        campaign.run(is_done)
        findings, standing = campaign.findings, campaign.still_reproducing(known)
        if new := [finding for finding in findings if not finding.is_among(standing)]:
            raise AssertionError("\n\n".join(map(str, new)))
        if gaps := campaign.gaps:
            raise AssertionError("\n\n".join(["The run is incomplete. Use supply= or skip=, as below.", *gaps]))


def assert_fixed(
    findings: str | PathLike[str],
    handler: type[Handler[Any]] | AnyProtocol,
    address: Address | None = None,
    *,
    referee: type[Referee[Any]] | None = None,
    shared: Any = None,
    run: str | None = None,
    tls: ssl.SSLContext | bool = False,
    timeout: float = TIMEOUT,
) -> None:
    """Replay a saved finding, or a folder of them, and raise `AssertionError` if any still reproduces.

    The other arguments are those of `assert_no_findings`; each finding says which wire to use. Raises
    `FileNotFoundError` if there are no findings. Raises `WireError` if a file is not a finding, if it is a finding in a
    client, or if the replay proves nothing, as when its login is now refused.
    """
    failures = []
    if not (paths := finding_files([Path(findings)])):
        raise FileNotFoundError(f"there are no findings in {findings}")
    for path in paths:
        saved, settings = load_finding(path), {"seconds": inf, "timeout": timeout}
        if finding := _campaign(handler, address, saved.text, tls, run, shared, referee, settings).replay(saved):
            failures.append(f"{path} still fails: {finding}")
    if failures:
        raise AssertionError("\n\n".join(failures))


def _protocol_of(handler: Any) -> AnyProtocol:
    return handler.protocol if issubclass(handler, Handler) else handler  # type: ignore[no-any-return]


def _campaign(
    handler: Any, address: Any, text: bool, tls: Any, run: str | None, shared: Any, referee: Any, settings: Any
) -> Campaign:
    wire = Wire(protocol := _protocol_of(handler), text=text)
    referee = referee or Found(protocol, "", handler, sys.modules[handler.__module__]).companion(Referee, "referees")
    if address is None and (run or handler is protocol):
        raise TypeError("give the server's address, or else a handler to test in memory")
    if address is None:
        return Campaign(wire, MemoryTarget(handler, text, shared), referee=referee, **settings)
    url = server_address(protocol, address, text)
    return Campaign(wire, target_at(RemoteTarget(url, wire, client_tls(tls, url)), run), referee=referee, **settings)
