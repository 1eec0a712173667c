"""The ways in which a server can fail."""

from enum import StrEnum


class Kind(StrEnum):
    DIED = "the server died or stopped accepting"
    CRASHED = "a handler raised an exception"
    NO_REPLY = "no reply where one is due"
    BAD_REPLY = "a reply breaks the schema"
    OUT_OF_STATE = "a reply breaks the state table"
    ACCEPTED = "a bad message was accepted"
    REFUSED = "a valid message was refused"
    DROPPED = "the connection was dropped"
    FOUL = "a rule was broken"
    SPLIT = "behaviour depends on how bytes were split"
    HARM = "one client harms a later one"


class Violation(Exception):
    """`rule` is what was expected, in words that are the same each time. `detail` is what happened."""

    def __init__(self, kind: Kind, rule: str, detail: str = "") -> None:
        self.kind, self.rule, self.detail = kind, rule, detail


def died(how: str) -> Violation:
    return Violation(Kind.DIED, "the server keeps running", how)
