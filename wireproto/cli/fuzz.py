"""`wireproto fuzz`."""

import random
import signal
import ssl
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ..errors import printable
from ..fuzz.campaign import Campaign
from ..fuzz.client_campaign import ClientCampaign
from ..fuzz.corpus import DEFAULT_FOLDER
from ..fuzz.findings import Finding, finding_files, load_finding
from ..fuzz.referee import Referee
from ..fuzz.report import conformance, coverage, write_junit
from ..fuzz.words import words_of_file, words_of_messages
from ..protocol.wire import Wire
from ..registry import Found, is_registered
from ..traffic.notation import class_named
from ..traffic.recordings import client_messages_in
from . import options
from .fuzzing import SECONDS, mock_server_for, parse_supply, replay_command, target_for, target_options

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(cls=options.with_options_of(options.shared_type_of))
@options.protocol_argument
@click.argument("address", required=False, metavar="[ADDRESS]")
@options.text_option
@click.option("--seconds", type=SECONDS, default=10, show_default=True, help="How long to look.")
@click.option("--seed", type=int, help="Where the random choices start.  [default: a new one, which is printed]")
@target_options
@click.option("--words", type=options.FILE, multiple=True, help="A dictionary, a program, a capture or JSON lines.")
@click.option("--skip", metavar="MESSAGE", multiple=True, help="Never send this. Repeatable, or with commas.")
@click.option("--connections", type=click.IntRange(1), help="The most to have open at once.")
@click.option("--corpus", type=FOLDER, help=f"Keep cases here.  [default: {DEFAULT_FOLDER}, unless --seed is given]")
@click.option("--out", type=FOLDER, default="findings", show_default=True, help="Save findings here.")
@click.option("--accept", type=click.Path(exists=True, path_type=Path), multiple=True, help="Known findings.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write a JUnit XML report here.")
def fuzz(
    found: Found,
    address: str | None,
    text: bool,
    seconds: float,
    seed: int | None,
    tls: ssl.SSLContext | bool,
    command: str | None,
    restart: bool,
    client: str | None,
    supplied: tuple[str, ...],
    timeout: float,
    words: tuple[Path, ...],
    skip: tuple[str, ...],
    connections: int | None,
    corpus: Path | None,
    out: Path,
    accept: tuple[Path, ...],
    junit: Path | None,
    **values: Any,
) -> int:
    """Test a server or a client of your own against its protocol. With no address, the protocol's handlers, in memory.

    The exit status is 1 for a new finding, and 2 if some message could never be validly sent.
    """
    corpus = corpus or (DEFAULT_FOLDER if seed is None else None)
    seed = random.randrange(1_000_000) if seed is None else seed
    wire = Wire(found.protocol, text=text)
    known = [load_finding(path) for path in finding_files(accept)]
    common: Any = {"reference": found.reference, "seconds": seconds, "seed": seed, "timeout": timeout}
    campaign: Campaign | ClientCampaign
    if client and (address or command or tls or restart or words or skip or connections):
        raise options.Failure("--client makes the fuzzer the server, so it takes no address, nor options for a server")
    if client:
        campaign = ClientCampaign(wire, client, mock_server_for(found, wire, supplied, values), **common)
    else:
        with options.plain_errors():
            skipped = [
                class_named(name.strip(), wire.from_client.messages) for names in skip for name in names.split(",")
            ]
        campaign = Campaign(
            wire,
            target_for(found, wire, address, command, tls, values),
            referee=found.companion(Referee, "referees"),
            supply=parse_supply(supplied, wire, "client"),
            skip=skipped,
            connections=connections,
            restarts_always=restart,
            **common,
        )
        for path in words:
            _learn_words(campaign, path, wire)
    progress = _Progress(campaign)
    _run(campaign, progress, corpus and corpus / f"{printable(found.protocol.name)}{'-text' if text else ''}.jsonl")
    findings, gaps = campaign.findings, campaign.gaps
    known = campaign.still_reproducing(known)
    new = [finding for finding in findings if not finding.is_among(known)]
    if junit:
        name = f"wireproto fuzz {found.protocol.name}"
        write_junit(junit, name, progress.elapsed, campaign.rules, findings, known, gaps)
    for number, finding in enumerate(new, 1):
        path = finding.save(out)
        again = replay_command(path, found, is_registered(found.reference), values)
        click.echo(f"{click.style(f'Finding {number}:', fg='red', bold=True)} {finding}\n")
        click.echo(f"  saved as {path}\n  to run it again: {again}\n")
    _report(campaign, [finding for finding in findings if finding not in new], gaps)
    click.echo(f"{progress.summary(len(new), bool(gaps), len(findings) - len(new))}, with seed {seed}")
    return 1 if new else 2 if gaps else 0


def _learn_words(campaign: Campaign, path: Path, wire: Wire[Any, Any]) -> None:
    with options.plain_errors():
        messages = client_messages_in(path, wire)
    words = words_of_file(path) if messages is None else words_of_messages(messages)
    if not (words or messages):
        raise options.Failure(f"{path} holds no words, and no messages from a client of {wire.protocol.name}")
    campaign.explorer.composer.variations.add(words)
    campaign.explorer.composer.seed(messages or ())


def _run(campaign: Campaign | ClientCampaign, progress: "_Progress", corpus: Path | None) -> None:
    kept = campaign.explorer.corpus if isinstance(campaign, Campaign) else None
    if kept and corpus:
        kept.load(corpus)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a server that we started is stopped too
    with options.reaching(getattr(getattr(campaign, "target", None), "url", None)), suppress(KeyboardInterrupt):
        campaign.run(progress.show)
    progress.clear()
    if kept and corpus:
        try:
            kept.save(corpus)
        except OSError as error:  # the verdict matters more
            click.echo(f"The corpus could not be kept in {corpus.parent}: {error.strerror}.", err=True)


def _report(campaign: Campaign | ClientCampaign, accepted: list[Finding], gaps: list[str]) -> None:
    tables = [coverage(campaign.protocol, campaign.tally)] if isinstance(campaign, Campaign) else []
    tables.append(conformance(campaign.rules, campaign.findings))
    known = [f"Known: {finding.kind} ({finding.site or finding.expected})." for finding in accepted]
    paragraphs = [*map("\n".join, tables), *known, *campaign.notes, *(f"Incomplete: {gap}" for gap in gaps)]
    click.echo("".join(f"{printable(paragraph, keep=chr(10))}\n\n" for paragraph in paragraphs), nl=False)


class _Progress:
    def __init__(self, campaign: Campaign | ClientCampaign) -> None:
        self.campaign = campaign
        self.began = self.shown = time.monotonic()
        self.is_live = sys.stderr.isatty()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def summary(self, count: int, is_incomplete: bool = False, known: int = 0) -> str:
        verdict = f"{count or 'No'}{' new' if known else ''} finding{'' if count == 1 else 's'}"
        if is_incomplete:
            verdict = f"{verdict}, and incomplete," if count else "Incomplete"
        return (
            f"{verdict} in {self.elapsed:.1f} s: {self.campaign.cases:,} cases and {self.campaign.messages:,} messages"
        )

    def show(self) -> None:
        if self.is_live and time.monotonic() > self.shown + 0.1:
            self.shown = time.monotonic()
            click.echo(f"\r\x1b[K{self.summary(len(self.campaign.findings))}", nl=False, err=True)

    def clear(self) -> None:
        if self.is_live:
            click.echo("\r\x1b[K", nl=False, err=True)
