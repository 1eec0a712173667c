"""How the fuzzer, as a server, departs from a plain conversation."""

from enum import StrEnum

import msgspec


class Twist(StrEnum):
    PLAIN = "plain"
    SPLIT = "split"
    JOIN = "join"
    LATE = "late"
    PUSH = "push"
    REFUSE = "refuse"
    SPOIL = "spoil"
    WITHHOLD = "withhold"
    CUT = "cut"
    CLOSE = "close"
    RESET = "reset"


VALID = (Twist.PLAIN, Twist.SPLIT, Twist.JOIN, Twist.LATE, Twist.PUSH)
"""With these, the conversation is one that the declaration allows."""


class Script(msgspec.Struct, frozen=True):
    seed: int
    """It chooses the server's messages."""
    twist: Twist = Twist.PLAIN
    at: int = 0
    """Which of those messages is twisted, from 0."""
    choice: int = 0
    """It chooses how."""
