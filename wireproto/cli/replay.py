"""`wireproto replay`."""

from math import inf
from pathlib import Path

import click

from ..fuzz.campaign import Campaign
from ..fuzz.findings import load_finding
from ..fuzz.referee import Referee
from ..registry import find
from . import options
from .fuzz import run_option, target_for, timeout_option


@click.command()
@click.argument("file", type=options.FILE)
@click.argument("address", required=False, metavar="[ADDRESS]")
@click.option("--protocol", help="Use this, if the protocol has moved since the finding was saved.")
@run_option
@timeout_option
def replay(file: Path, address: str | None, protocol: str | None, command: str | None, timeout: float) -> int:
    """Run a saved finding again. The exit status is 1 while it still reproduces."""
    saved = load_finding(file)
    found = find(protocol or saved.protocol)
    target, referee = (
        target_for(found, address, saved.text, command, {}),
        found.companion(Referee, "referees"),
    )
    campaign = Campaign(found.protocol, target, text=saved.text, referee=referee, seconds=inf, patience=timeout)
    with options.reaching(getattr(target, "url", None)):
        finding = campaign.replay(saved)
    click.echo(f"It still fails: {finding}" if finding else "It no longer reproduces.")
    return 1 if finding else 0
