"""A protocol with a little of everything, and names that would break careless generated source."""

import binascii
import enum
from ipaddress import IPv4Address
from typing import Annotated, Any

import construct as c
from construct import this

from wireproto import FRAME, Frames, Message, Protocol, Record


class Mode(enum.IntEnum):
    OFF = 0
    ON = 7


class Flags(Record, bits=True):
    ready: Annotated[bool, c.Flag]
    delta: Annotated[int, c.BitsInteger(7, signed=True)]


class Numbers(Message, tag=1):
    small: Annotated[int, c.Int8sb]
    little: Annotated[int, c.Int24ul]
    wide: Annotated[int, c.Int64sl]
    varint: Annotated[int, c.VarInt]
    zigzag: Annotated[int, c.ZigZag]
    mode: Annotated[Mode, c.Int8ub]
    flags: Flags
    real: Annotated[float, c.Float64l]


BODY = c.Struct(
    "kind" / c.Enum(c.Byte, text=1, number=2),
    "value" / c.Switch(this.kind, {"text": c.CString("utf8"), "number": c.Aligned(4, c.Int16ub)}),
    "odd" / c.Struct('end"]] os.exit()--' / c.PaddedString(6, "ascii")),
    "rows" / c.PrefixedArray(c.Byte, c.Struct("size" / c.Byte, "data" / c.Bytes(this.size // 2))),
    "maybe" / c.Optional(c.Int16ub),
)


class Shapes(Message, tag=2, body=BODY):
    pass


class Opaque(Message, tag=3):
    size: Annotated[int, c.Int8ub]
    data: Annotated[Any, c.Bytes(lambda this: this.size)]


class Sink(Protocol[Numbers | Shapes | Opaque, Numbers]):
    port = 4999
    framing = Frames(
        c.Struct(
            c.Const(b"\xaa\x55"),
            "body" / c.RawCopy(FRAME),
            "crc" / c.Checksum(c.Int16ub, lambda data: binascii.crc_hqx(data, 0), this.body.data),
        )
    )


WORDS = c.ExprAdapter(c.Byte, c.obj_ * 4, c.obj_ // 4)


class Address(Message, tag=1):
    host: Annotated[Any, c.ExprAdapter(c.Bytes(4), lambda raw, _: IPv4Address(raw), lambda host, _: host.packed)]


class Wordy(Protocol[Address, Address]):
    """Its length is in words, inside a header that has its own checksum."""

    port = 4998
    framing = Frames(
        c.Struct(
            "head" / c.RawCopy(c.Struct("type" / c.Byte, "size" / c.Rebuild(WORDS, c.len_(this._.payload)))),
            "sum" / c.Checksum(c.Byte, lambda data: sum(data) % 256, this.head.data),
            "payload" / c.Bytes(this.head.value.size),
            c.Padding(-this.head.value.size % 8),
        )
    )
