"""A finding, as a conversation to read and as a file to replay."""

import hashlib
import re
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import msgspec

from ..errors import DecodeError, WireError, brief, printable
from ..protocol.wire import Channel
from ..schema.message import Message
from ..schema.values import fields_of
from .steps import Case, Connect, Leave, Send, Step

FORMAT = 1
SHOWN_EVENTS = 60


class Finding(msgspec.Struct, kw_only=True):
    """Saved as JSON, with bytes in base64."""

    format: int = FORMAT
    protocol: str
    text: bool
    kind: str
    expected: str
    happened: str
    steps: list[Step]
    check: list[Step] = []
    """A short valid case to run after `steps`, if it takes that to show the harm that they did."""
    conversation: list[str] = []
    output: str = ""
    replayed: bool = True

    def __str__(self) -> str:
        lines = [
            *self.conversation,
            "",
            f"expected: {self.expected}",
            *[f"happened: {self.happened}"] * bool(self.happened),
        ]
        if not self.replayed:
            lines.append("This is the last case before the server failed. To confirm and shrink it, use --run.")
        if self.output:
            lines += ["", "the server's last output:", *(f"  {line}" for line in self.output.split("\n"))]
        return "\n".join([printable(self.kind), *(f"  {printable(line)}".rstrip() for line in lines)])

    def save(self, folder: Path) -> Path:
        """Named by its content, so that no run overwrites another's finding."""
        digest = hashlib.sha256(msgspec.json.encode([self.protocol, self.text, self.steps])).hexdigest()[:8]
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{re.sub(r'[^a-z]+', '-', self.kind)}-{digest}.json"
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
        return path


class _Versioned(msgspec.Struct):
    format: int


def load_finding(path: Path) -> Finding:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
            raise WireError(f"{path} is in format {version}, and this wireproto reads {FORMAT}: upgrade it")
        return msgspec.json.decode(text, type=Finding)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise WireError(f"{path} is not a saved finding: {error}") from None


def narrate(events: list[tuple[int, Any]], channel: Channel[Any]) -> list[str]:
    lines = [
        f"{ascii_uppercase[player % 26]}{player // 26 or ''} {_describe(event, channel)}" for player, event in events
    ]
    hidden = len(lines) - SHOWN_EVENTS
    return lines if hidden <= 0 else [*lines[:10], f"({hidden} more)", *lines[10 + hidden :]]


def _describe(event: Any, channel: Channel[Any]) -> str:
    match event:
        case Connect():
            return "connects"
        case Leave():
            return "resets its connection" if event.how == "reset" else "closes its side"
        case Send(parts=parts, cuts=cuts):
            how = f"  (split after byte {', '.join(map(str, cuts))})" if cuts else "  (in one write)" * (len(parts) > 1)
            return "-> " + " + ".join(_sent(part, channel) for part in parts) + how
        case DecodeError():
            return f"<- {_bytes(event.data)}"
        case None:
            return "is disconnected by the server"
    return f"<- {show(event)}"


def _sent(part: bytes, channel: Channel[Any]) -> str:
    try:
        message = channel.decode(part)
        return show(message) if channel.encode(message) == part else _bytes(part)
    except DecodeError as error:
        return f"{_bytes(part)}  ({brief(error.reason, 60)})"


def _bytes(data: bytes) -> str:
    return repr(data[:40]) + (f"... {len(data)} bytes" if len(data) > 40 else "")


def show(message: Message) -> str:
    values = [f"{name}={_value(value)}" for name, value in fields_of(message).items()]
    return f"{type(message).__name__}({', '.join(values)})"


def _value(value: Any) -> str:
    text = re.sub(r"<\w+\.(\w+): .*?>", r"\1", repr(value)) if type(value) not in (str, bytes) else repr(value)
    return (
        text if len(text) <= 40 else f"{text[:30]}... ({len(value) if hasattr(value, '__len__') else len(text)} long)"
    )


def depends_on_splitting(case: Case) -> bool:
    return any(isinstance(step, Send) and (step.cuts or len(step.parts) > 1) for step in case)
