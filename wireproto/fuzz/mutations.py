"""Ways to damage a valid message. The oracle decodes the result, so it does no harm if that is still valid."""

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


class MutationInput:
    """A valid message, and how to put another payload in its place."""

    def __init__(self, channel: Channel[Any], message: Message, random: Random) -> None:
        self.channel, self.message, self.random = channel.for_message(type(message)), message, random
        self.framer = self.channel.framer_for(type(message))
        self.framing = self.framer.framing.part_for(type(message))
        self.header = header_of(message)
        self.payload = interpreter_for(type(message)).encode(message, self.header)
        body = message.__layout__.body
        self.template = body if isinstance(body, Template) else None

    def carrying(self, payload: bytes, tag: Any = None) -> bytes:
        with suppress(EncodeError):
            return self.framer.wrap_unchecked(payload, self.message, tag)
        return self.channel.encode(self.message)


def out_of_range(specimen: MutationInput) -> bytes:
    random, payload = specimen.random, bytearray(specimen.payload)
    if specimen.template:
        values = fields_of(specimen.message)
        spelling = next(s for s in specimen.template.spellings if s.fits(values))
        words = [field.write(values[name]) for name, field in zip(spelling.names, spelling.fields, strict=True)]
        if words:
            index = random.randrange(len(words))
            words[index] = random.choice(_just_outside(spelling.fields[index]))
        pieces = zip(spelling.literals, [*words, ""], strict=True)
        return specimen.carrying("".join(literal + word for literal, word in pieces).encode())
    if payload:
        index = random.choice([0, random.randrange(min(len(payload), 8)), random.randrange(len(payload))])
        payload[index] = random.choice([payload[index] + 1, payload[index] - 1, 0, 255]) % 256
    return specimen.carrying(bytes(payload))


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


def empty(specimen: MutationInput) -> bytes:
    return specimen.carrying(b"")


def cut(specimen: MutationInput) -> bytes:
    size = len(specimen.payload)
    return specimen.carrying(specimen.payload[: specimen.random.choice([size - 1, specimen.random.randint(0, size)])])


def extended(specimen: MutationInput) -> bytes:
    return specimen.carrying(
        specimen.payload + (b" x" if specimen.template else specimen.random.choice([b"\0", b"xyz"]))
    )


def oversized(specimen: MutationInput) -> bytes:
    most = min(specimen.framing.max_size, 1 << 17)
    size = specimen.random.choice([min(most, 300), min(most, 5000), most, most + 1, 2 * most])
    return specimen.carrying(specimen.payload.ljust(size, b"x"))


def bad_utf8(specimen: MutationInput) -> bytes:
    payload = specimen.payload
    index = 0 if specimen.template or not payload else specimen.random.randrange(len(payload))
    return specimen.carrying(payload[:index] + specimen.random.choice([b"\xff", b"\xc3"]) + payload[index + 1 :])


def other_type(specimen: MutationInput) -> bytes:
    random, tag = specimen.random, specimen.message.__tag__
    if not specimen.framing.envelope:
        return specimen.carrying(random.choice([b"NONSENSE", b"?", b"\0", b"%s%n"]))
    known = [cls.__tag__ for cls in specimen.channel.messages]
    tag = specimen.header.get("type", tag)
    number = random.choice([0, 255, 127, 128, random.randrange(16), random.randrange(256)])
    invented = number if isinstance(tag, int) else chr(number) if isinstance(tag, str) else bytes([number])
    return specimen.carrying(specimen.payload, random.choice([invented, invented, random.choice(known)]))


def false_length(specimen: MutationInput) -> bytes:
    """A frame with less, or more, after its header than that says."""
    claimed = specimen.carrying(specimen.payload + b"x" * specimen.random.choice([1, 3, 200]))
    honest = specimen.carrying(specimen.payload)
    return specimen.random.choice(
        [claimed[: len(honest)], honest[: specimen.random.randrange(len(honest))] or honest, honest + b"\0"]
    )


def damaged_frame(specimen: MutationInput) -> bytes:
    """For checksums, sync words and constants in the header."""
    frame = bytearray(specimen.carrying(specimen.payload))
    if not specimen.template or specimen.framer.is_checked:
        frame[specimen.random.randrange(len(frame))] ^= 1 << specimen.random.randrange(8)
    return bytes(frame)


MUTATIONS: list[Callable[[MutationInput], bytes]] = [
    out_of_range, out_of_range, empty, cut, extended, oversized, bad_utf8, other_type, false_length, damaged_frame,
]  # fmt: skip
