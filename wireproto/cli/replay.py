"""`wireproto replay`."""

import ssl
from math import inf
from pathlib import Path
from typing import Any

import click

from ..errors import brief
from ..fuzz.campaign import Campaign
from ..fuzz.client_campaign import ClientCampaign
from ..fuzz.findings import load_finding
from ..fuzz.referee import Referee
from ..protocol.wire import Wire
from ..registry import find, is_registered
from . import options
from .fuzzing import mock_server_for, target_for, target_options


@click.command(cls=options.with_options_of(options.shared_type_of, named_by="--protocol"))
@click.argument("file", type=options.FILE)
@click.argument("address", required=False, metavar="[ADDRESS]")
@click.option("--protocol", help="Needed unless the finding names a registered protocol.")
@target_options
def replay(
    file: Path,
    address: str | None,
    protocol: str | None,
    tls: ssl.SSLContext | bool,
    command: str | None,
    restart: bool,
    client: str | None,
    supplied: tuple[str, ...],
    timeout: float,
    **values: Any,
) -> int:
    """Run a saved finding again. The exit status is 1 while it still reproduces, and 2 if that cannot be told."""
    saved = load_finding(file)
    if not (protocol or is_registered(saved.protocol)):  # to load it would run code that the file chose
        name = brief(saved.protocol, 80)
        raise options.Failure(
            f"{file} is for {name!r}, which is not registered: if you trust that, name it by --protocol"
        )
    if bool(client) != bool(saved.script):
        raise options.Failure(
            f"{file} is a finding in a " + ("server: leave out" if client else "client: give") + " --client"
        )
    found = find(protocol or saved.protocol)
    wire = Wire(found.protocol, text=saved.text)
    if client:
        mock = mock_server_for(found, wire, supplied, values)
        finding = ClientCampaign(wire, client, mock, timeout=timeout).replay(saved)
    else:
        target, referee = target_for(found, wire, address, command, tls, values), found.companion(Referee, "referees")
        campaign = Campaign(wire, target, referee=referee, seconds=inf, timeout=timeout, restarts_always=restart)
        with options.reaching(getattr(target, "url", None)):
            finding = campaign.replay(saved)
    click.echo(f"It still fails: {finding}" if finding else "It no longer reproduces.")
    return 1 if finding else 0
