"""A server's log: one line for each event, with peers' text escaped."""

import logging
import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import TypeAlias

from ..errors import brief, printable
from .link import format_address

log = logging.getLogger("wireproto")

EventLog: TypeAlias = Callable[[int, tuple[str, int], str], None]
"""Takes a level, the peer's address, and what happened."""

_LAYERS = ("session", "protocol", "framing", "codec", "schema")
_LIBRARY = (*(str(PurePath(__file__).parents[1] / layer) for layer in _LAYERS), "<wireproto")


def log_event(level: int, address: tuple[str, int], event: str) -> None:
    if log.isEnabledFor(level):
        log.log(level, "%s %s", format_address(address), event)


def log_crash(address: tuple[str, int], error: BaseException) -> None:
    """Log a handler's exception, with its traceback attached."""
    calls = list(traceback.extract_tb(error.__traceback__))
    calls = [call for call in calls if not call.filename.startswith(_LIBRARY)][-6:] or calls[-1:]
    where = " > ".join(f"{PurePath(call.filename).name}:{call.lineno} {call.name}" for call in calls)
    summary = f"{type(error).__name__}: {brief(str(error))} [{where}]"
    if log.isEnabledFor(logging.ERROR):
        details = (type(error), error, error.__traceback__)
        record = log.makeRecord(log.name, logging.ERROR, "", 0, "%s %s", (format_address(address), summary), details)
        # A formatter would print the exception's text raw, and a peer may have chosen it.
        lines = "".join(traceback.format_exception(error)).splitlines()
        record.exc_text = "\n".join(f"    {printable(line[:1000])}" for line in lines)
        log.handle(record)
