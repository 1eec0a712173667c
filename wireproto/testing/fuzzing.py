"""The fuzzer, as one line of a test."""

import sys
from typing import Any

from ..fuzz.campaign import Campaign
from ..fuzz.referee import Referee
from ..fuzz.targets import MemoryTarget
from ..registry import Found
from ..session.handler import Handler
from .inventor import Supplied


def assert_no_findings(
    handler: type[Handler[Any]],
    *,
    cases: int = 300,
    seed: int = 0,
    referee: type[Referee[Any]] | None = None,
    shared: Any = None,
    supply: Supplied | None = None,
) -> None:
    """Fuzz a handler in memory, on each wire. Give `shared` as a function, so that each restart gets a new one."""
    protocol = handler.protocol
    referee = referee or Found(protocol, "", handler, sys.modules[handler.__module__]).companion(Referee, "referees")
    for text in protocol.wires():
        target = MemoryTarget(handler, text, shared)
        campaign = Campaign(protocol, target, text=text, referee=referee, seconds=3600, seed=seed, supply=supply)
        campaign.run(lambda run=campaign: run.found or run.cases >= cases)  # type: ignore[misc]
        assert not campaign.found, "\n\n".join(map(str, campaign.findings))
