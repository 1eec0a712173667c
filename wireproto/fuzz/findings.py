"""A finding, as text to read and as a file to replay."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from ..errors import WireError, printable
from .scripts import Script
from .steps import Step

FORMAT = 2
UNREPLAYED = "These are the last steps before it. They may not be enough to show it on a fresh server."


class Finding(msgspec.Struct, kw_only=True):
    """Saved as JSON, with bytes in base64."""

    format: int = FORMAT
    protocol: str
    text: bool
    kind: str
    expected: str
    happened: str
    site: str = ""
    """What tells it from other failures of the same rule."""
    steps: list[Step]
    check: list[Step] = []
    """A short valid case to run after `steps`, if it takes that to show the harm that they did."""
    script: Script | None = None
    """In place of `steps`, for a finding in a client."""
    seen: list[str] = []
    """The names of the messages that were sent, and of the replies that were not refusals."""
    conversation: list[str] = []
    output: str = ""
    replayed: bool = True

    def __str__(self) -> str:
        lines = [*self.conversation, "", f"expected: {self.expected}"]
        if self.happened:
            lines.append(f"happened: {self.happened}")
        if not self.replayed:
            lines.append(UNREPLAYED)
        if self.output:
            lines += ["", "its output:", *(f"  {line}" for line in self.output.split("\n"))]
        return "\n".join([printable(self.kind), *(f"  {printable(line)}".rstrip() for line in lines)])

    def is_among(self, known: Iterable["Finding"]) -> bool:
        """Whether one of them is the same fault, though it may have been found by other steps."""
        return any(
            other.site == self.site and (other.expected == self.expected or self.has_crash_site) for other in known
        )

    def may_hide(self, found: Iterable["Finding"]) -> bool:
        """Whether one of `found` is like it, with no crash report to prove it the same fault."""
        return not self.has_crash_site and any(each.is_among([self]) for each in found)

    def save(self, folder: Path) -> Path:
        """Named by its content, so that no run overwrites another's finding."""
        content = msgspec.json.encode([self.protocol, self.text, self.site, self.steps, self.script])
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{re.sub(r'[^a-z]+', '-', self.kind.lower())}-{hashlib.sha256(content).hexdigest()[:8]}.json"
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
        return path

    @property
    def has_crash_site(self) -> bool:
        """Whether the program has said where it failed."""
        return bool(self.site) and not self.site.startswith("after ")


class _Versioned(msgspec.Struct):
    format: int


def load_finding(path: Path) -> Finding:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).format) not in (1, FORMAT):
            raise WireError(f"{path} is in format {version}, and this wireproto reads up to {FORMAT}: upgrade it")
        return msgspec.json.decode(_from_format_1(text) if version == 1 else text, type=Finding)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise WireError(f"{path} is not a saved finding: {error}") from None


def finding_files(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the findings in it."""
    return [file for path in paths for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]


def _from_format_1(text: str) -> bytes:
    """Convert a finding from format 1, in which a part is only its bytes."""
    finding = msgspec.json.decode(text, type=dict[str, Any])
    for name in ("steps", "check"):
        finding[name] = steps = msgspec.convert(finding.get(name, []), list[dict[str, Any]])
        for step in (step for step in steps if "parts" in step):
            step["parts"] = [{"data": data} for data in msgspec.convert(step["parts"], list[str])]
    return msgspec.json.encode(finding)
