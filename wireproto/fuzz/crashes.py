"""Find a traceback, a panic or a sanitizer's report in what a program has printed."""

import re
import signal
from itertools import takewhile
from typing import NamedTuple

from ..errors import printable

MAX_LINES, TAIL_LINES = 200, 30
_STARTS = (
    r"Traceback \(most recent call last\):\r?$",
    r"^(?:==\d+== ?)?(?:ERROR|WARNING): \w+Sanitizer",
    r"^\S+:\d+:\d+: runtime error: ",
    r"^thread '.*'(?: \(\d+\))? panicked at ",
    r"^(?:panic|fatal error): |^\S+ \S+ (?:\w+: )?panic serving ",
    r'^Exception in thread ".*" ',
    r"^\S+: \S+:\d+: .*Assertion .* failed",
    r"^\*\*\* (?:stack smashing|buffer overflow) detected|^(?:free|malloc)\(\): |^double free or corruption",
    r"^Fatal Python error: ",
    r"^\w*Error(?: \[\w+\])?: .*\n +at ",
)
START = re.compile("|".join(_STARTS), re.MULTILINE)
# Many servers print one of these whenever a client leaves abruptly.
_PEER_LEFT = re.compile(r"Connection(Reset|Aborted|Closed|Lost)|BrokenPipe|IncompleteRead|SSL\w*Error|Errno (107|57)\]")
_FRAME = re.compile(r'\s*File "(.*)", line \d+, in (.*)')
_LIBRARY = re.compile(r"[/\\](lib[/\\]python[\d.]+|site-packages|wireproto[/\\](?!games))|^<", re.IGNORECASE)


class Report(NamedTuple):
    summary: str
    site: str
    """Where it failed, with no line numbers, so that it stays the same after an edit elsewhere in the file."""
    text: str
    is_whole: bool


def first_report(output: str) -> Report | None:
    for match in START.finditer(output):
        start = output.rfind("\n", 0, match.start()) + 1
        lines = output[start : start + 200 * MAX_LINES].split("\n")[:-1] or [output[start:]]
        summary, site, is_whole = _python(lines) if "Traceback" in match[0] else _other(lines)
        if not _PEER_LEFT.search(summary):
            return Report(printable(summary), printable(site), _plain(lines[:MAX_LINES]), is_whole)
    return None


def tail(output: str) -> str:
    return _plain(output.splitlines()[-TAIL_LINES:])


def fatal_signal(status: int) -> str | None:
    """The name of the signal in an exit status, as Python or a shell reports it."""
    number = -status if status < 0 else status - 128
    return signal.Signals(number).name if 0 < number < 32 and number in set(signal.Signals) else None


def ending(status: int) -> str:
    return f"it was killed by {name}" if (name := fatal_signal(status)) else f"it exited with status {status}"


def _python(lines: list[str]) -> tuple[str, str, bool]:
    """The summary and the site of a Python traceback, and whether all of it has been printed."""
    indent = re.match(r"[ |]*", lines[1])[0] if lines[1:] else ""  # type: ignore[index]
    body = list(takewhile(lambda line: line.startswith(indent), lines[1:]))
    exception = "".join(lines[1 + len(body) :][:1]).strip(" |\r")
    frames = [
        (frame, code) for line, code in zip(body, [*body[1:], ""], strict=False) if (frame := _FRAME.search(line))
    ]
    where = ""
    for frame, code in ([pair for pair in frames if not _LIBRARY.search(pair[0][1])] or frames)[-1:]:
        where = f" in {frame[2].strip()}: {'' if _FRAME.search(code) else code.strip(' |')}"
    return exception, f"{exception.partition(':')[0]}{where}".strip(), bool(exception)


def _other(lines: list[str]) -> tuple[str, str, bool]:
    """As `_python`, for a panic or a sanitizer's report."""
    summary = next((line.removeprefix("SUMMARY: ") for line in lines if line.startswith("SUMMARY: ")), None)
    first = (summary or lines[0]).strip()
    frame = next((line.strip() for line in lines[1:] if re.match(r"\s+at |\s+#[0-9] .* \S+:\d+|\t\S+\.go:", line)), "")
    site = re.sub(r"0x[0-9a-f]+|\d+", "N", f"{first.partition(': runtime error')[0][:200]} {frame[:200]}")
    return first, site.strip(), summary is not None or "Sanitizer" not in first


def _plain(lines: list[str]) -> str:
    return "\n".join(printable(line.rstrip("\r").expandtabs(4)[:1000]) for line in lines).rstrip()
