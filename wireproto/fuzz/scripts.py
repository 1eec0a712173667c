"""How the fuzzer, as a server, departs from a plain conversation."""

from enum import StrEnum

import msgspec


class Scenario(StrEnum):
    PLAIN = "plain"
    SPLIT = "split"
    JOIN = "join"
    LATE = "late"
    PUSH = "push"
    REFUSE = "refuse"
    MUTATE = "spoil"
    WITHHOLD = "withhold"
    CUT = "cut"
    CLOSE = "close"
    RESET = "reset"


VALID = (Scenario.PLAIN, Scenario.SPLIT, Scenario.JOIN, Scenario.LATE, Scenario.PUSH)
"""With these, the conversation is one that the declaration allows."""


class Script(msgspec.Struct, frozen=True):
    seed: int
    """Chooses the server's messages."""
    scenario: Scenario = msgspec.field(default=Scenario.PLAIN, name="twist")  # the key in saved findings
    at: int = 0
    """The index of the server's message that the scenario applies to."""
    choice: int = 0
    """Chooses the details, such as which mutation, or where to split."""
