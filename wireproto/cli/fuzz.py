"""`wireproto fuzz`."""

import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ..fuzz.campaign import PATIENCE, Campaign
from ..fuzz.links import LinkTarget
from ..fuzz.referee import Referee
from ..fuzz.report import coverage, write_junit
from ..fuzz.targets import MemoryTarget, ProcessTarget, SocketTarget, Target
from ..protocol.wire import Wire
from ..registry import Found
from . import options

SECONDS = click.FloatRange(0, min_open=True)
run_option = click.option("--run", "command", metavar="CMD", help="Start the server with this command, and restart it.")
timeout_option = click.option(
    "--timeout", type=SECONDS, default=PATIENCE, show_default=True, help="Seconds for a reply."
)


@click.command(cls=options.with_options_of(options.shared_type_of))
@options.protocol_argument
@click.argument("address", required=False, metavar="[ADDRESS]")
@options.text_option
@click.option("--seconds", type=SECONDS, default=10, show_default=True, help="How long to run, shrinking included.")
@click.option("--seed", type=int, help="The same seed gives the same cases.  [default: a new one, which is printed]")
@run_option
@timeout_option
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="findings", show_default=True)
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write a JUnit XML report here.")
def fuzz(
    found: Found,
    address: str | None,
    text: bool,
    seconds: float,
    seed: int | None,
    command: str | None,
    timeout: float,
    out: Path,
    junit: Path | None,
    **values: Any,
) -> int:
    """Test a server of your own against its protocol. With no address, the protocol's handlers, in memory.

    Findings are saved in the --out folder, for `wireproto replay`.
    """
    seed = random.randrange(1_000_000) if seed is None else seed
    target, referee = target_for(found, address, text, command, values), found.companion(Referee, "referees")
    campaign = Campaign(
        found.protocol,
        target,
        reference=found.reference,
        text=text,
        referee=referee,
        seconds=seconds,
        seed=seed,
        patience=timeout,
    )
    progress = _Progress(campaign)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a server that we started is stopped too
    with options.reaching(getattr(target, "url", None)), suppress(KeyboardInterrupt):
        campaign.run(progress.show)
    progress.clear()
    saved = [(finding, finding.save(out)) for finding in campaign.findings]
    if junit:
        write_junit(campaign, progress.elapsed, junit)
    for number, (finding, path) in enumerate(saved, 1):
        click.echo(f"{click.style(f'Finding {number}:', fg='red', bold=True)} {finding}\n\n  saved as {path}\n")
    click.echo("\n".join(coverage(campaign)))
    click.echo(f"\n{progress.summary()}, with seed {seed}")
    if campaign.unconfirmed:
        click.echo(f"{campaign.unconfirmed} more failed once but did not replay, so they are not findings.", err=True)
    return 1 if saved else 0


def target_for(found: Found, address: str | None, text: bool, command: str | None, values: dict[str, Any]) -> Target:
    if address is None and command is None:
        found.protocol.framing_for("client", text)
        return MemoryTarget(options.require_handler(found), text, lambda: options.make_shared(found, values))
    url, wire = options.resolve(found, address or "127.0.0.1", text), Wire(found.protocol, text=text)
    target = SocketTarget(url) if url.scheme == "tcp" else LinkTarget(url, wire)
    return ProcessTarget(target, command) if command else target


class _Progress:
    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self.began = self.shown = time.monotonic()
        self.is_live = sys.stderr.isatty()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def summary(self) -> str:
        campaign, count = self.campaign, len(self.campaign.found)
        work = f"{campaign.cases:,} cases and {campaign.arena.messages_sent:,} messages"
        return f"{count or 'No'} finding{'s' * (count != 1)} in {self.elapsed:.1f} s: {work}"

    def show(self) -> None:
        if self.is_live and time.monotonic() > self.shown + 0.1:
            self.shown = time.monotonic()
            click.echo(f"\r\x1b[K{self.summary()}", nl=False, err=True)

    def clear(self) -> None:
        click.echo("\r\x1b[K" * self.is_live, nl=False, err=True)
