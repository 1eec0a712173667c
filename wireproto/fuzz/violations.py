"""The ways in which a server, or a client, can fail."""

from enum import StrEnum


class Kind(StrEnum):
    DIED = "the server died or stopped accepting"
    CRASHED = "a handler raised an exception"
    HUNG = "the server hangs"
    HARM = "one client harms a later one"
    DESCRIPTORS = "descriptors grow without end"
    MEMORY = "memory grows without end"
    SPIN = "CPU spins with no client"
    NO_REPLY = "no reply where one is due"
    BAD_REPLY = "a reply breaks the schema"
    OUT_OF_STATE = "a reply breaks the state table"
    WRONG_ID = "a reply does not repeat its request's id"
    ACCEPTED = "a bad message was accepted"
    REFUSED = "a valid message was refused"
    DROPPED = "the connection was dropped"
    FOUL = "a rule was broken"
    SPLIT = "behaviour depends on how bytes were split"
    CLIENT_CRASHED = "the client crashed"
    CLIENT_KILLED = "the client died by a signal"
    CLIENT_HUNG = "the client hangs"
    CLIENT_BREACH = "the client breaks the protocol"


CRASHES = (Kind.DIED, Kind.CRASHED)
"""These are findings even if they never happen again."""
LASTING = (Kind.DIED, Kind.HUNG, Kind.HARM)
"""These outlast their case, so they may be the work of an earlier one."""
LEAKS = (Kind.DESCRIPTORS, Kind.MEMORY, Kind.SPIN)

KEEPS_RUNNING = "the server keeps running"
NO_EXCEPTION = "no exception, and no sanitizer's report"
KEEPS_SERVING = "later clients are served as before"


class Violation(Exception):
    def __init__(self, kind: Kind, rule: str, detail: str = "", site: str = "", output: str = "") -> None:
        self.kind, self.rule, self.detail = kind, rule, detail
        self.site = site
        """Where the program says that it failed."""
        self.output = output
        self.ending = ""
        """The signal or the exit status, for a death that left no report."""

    @property
    def signature(self) -> tuple[Kind, str, str]:
        """Equal for failures that are likely the same."""
        return (Kind.CRASHED, "", self.site) if self.site else (self.kind, self.rule, self.ending)


def died(how: str, site: str = "", output: str = "") -> Violation:
    return Violation(Kind.DIED, KEEPS_RUNNING, how, site, output)
