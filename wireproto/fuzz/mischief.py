"""Ways to spoil a valid message. The judge reads the result afresh, so none needs to be sure that it is bad."""

from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Any

from ..codec.interpreter import interpreter_for
from ..errors import EncodeError
from ..protocol.wire import Channel
from ..schema.message import Message, header_of
from ..schema.template import Template
from ..schema.text import Letter, Number
from ..schema.values import fields_of


class Victim:
    """A valid message, and how to put another payload in its place."""

    def __init__(self, channel: Channel[Any], message: Message, random: Random) -> None:
        self.channel, self.message, self.random = channel.suiting(type(message)), message, random
        self.framer = self.channel.framer_for(type(message))
        self.framing = self.framer.framing.carrier(type(message))
        self.header = header_of(message)
        self.payload = interpreter_for(type(message)).encode(message, self.header)
        body = message.__layout__.body
        self.template = body if isinstance(body, Template) else None

    def carrying(self, payload: bytes, tag: Any = None) -> bytes:
        with suppress(EncodeError):
            return self.framer.enclose(payload, self.message, tag)
        return self.channel.encode(self.message)


def out_of_range(victim: Victim) -> bytes:
    random, payload = victim.random, bytearray(victim.payload)
    if victim.template:
        values = fields_of(victim.message)
        spelling = next(s for s in victim.template.spellings if s.fits(values))
        words = [field.write(values[name]) for name, field in zip(spelling.names, spelling.fields, strict=True)]
        if words:
            index = random.randrange(len(words))
            words[index] = random.choice(_just_outside(spelling.fields[index]))
        pieces = zip(spelling.literals, [*words, ""], strict=True)
        return victim.carrying("".join(literal + word for literal, word in pieces).encode())
    if payload:
        index = random.choice([0, random.randrange(min(len(payload), 8)), random.randrange(len(payload))])
        payload[index] = random.choice([payload[index] + 1, payload[index] - 1, 0, 255]) % 256
    return victim.carrying(bytes(payload))


def _just_outside(field: Any) -> list[str]:
    if isinstance(field, Number):
        return [
            str(field.low - 1),
            str(field.high + 1),
            str(field.high + 1),
            str(field.high * 10 + 11),
            "x",
            "9" * 30,
        ]
    if isinstance(field, Letter):
        return [chr(ord(max(field.by_word)) + 1), chr(ord(min(field.by_word)) - 1), "7", "é"]
    return ["?", ""]


def empty(victim: Victim) -> bytes:
    return victim.carrying(b"")


def cut(victim: Victim) -> bytes:
    size = len(victim.payload)
    return victim.carrying(victim.payload[: victim.random.choice([size - 1, victim.random.randint(0, size)])])


def extended(victim: Victim) -> bytes:
    return victim.carrying(victim.payload + (b" x" if victim.template else victim.random.choice([b"\0", b"xyz"])))


def oversized(victim: Victim) -> bytes:
    most = min(victim.framing.max_size, 1 << 17)
    size = victim.random.choice([min(most, 300), min(most, 5000), most, most + 1, 2 * most])
    return victim.carrying(victim.payload.ljust(size, b"x"))


def bad_utf8(victim: Victim) -> bytes:
    payload = victim.payload
    index = 0 if victim.template or not payload else victim.random.randrange(len(payload))
    return victim.carrying(payload[:index] + victim.random.choice([b"\xff", b"\xc3"]) + payload[index + 1 :])


def other_type(victim: Victim) -> bytes:
    random, tag = victim.random, victim.message.__tag__
    if not victim.framing.envelope:
        return victim.carrying(random.choice([b"NONSENSE", b"?", b"\0", b"%s%n"]))
    known = [cls.__tag__ for cls in victim.channel.messages]
    tag = victim.header.get("type", tag)
    number = random.choice([0, 255, 127, 128, random.randrange(16), random.randrange(256)])
    invented = number if isinstance(tag, int) else chr(number) if isinstance(tag, str) else bytes([number])
    return victim.carrying(victim.payload, random.choice([invented, invented, random.choice(known)]))


def false_length(victim: Victim) -> bytes:
    """A frame with less, or more, after its header than that says."""
    claimed = victim.carrying(victim.payload + b"x" * victim.random.choice([1, 3, 200]))
    honest = victim.carrying(victim.payload)
    return victim.random.choice(
        [claimed[: len(honest)], honest[: victim.random.randrange(len(honest))] or honest, honest + b"\0"]
    )


def damaged_frame(victim: Victim) -> bytes:
    """For checksums, sync words and constants in the header."""
    frame = bytearray(victim.carrying(victim.payload))
    if not victim.template or victim.framer.is_checked:
        frame[victim.random.randrange(len(frame))] ^= 1 << victim.random.randrange(8)
    return bytes(frame)


MISCHIEF: list[Callable[[Victim], bytes]] = [
    out_of_range, out_of_range, empty, cut, extended, oversized, bad_utf8, other_type, false_length, damaged_frame,
]  # fmt: skip
