"""A u-blox GPS receiver: NMEA lines between binary UBX frames, each with its checksum.

wireproto decode gps.py 'serial:///dev/ttyACM0?baud=9600'
"""

from functools import reduce
from itertools import accumulate
from operator import xor
from typing import Annotated, Literal

from construct import (
    Checksum,
    Const,
    GreedyBytes,
    Int8ul,
    Int16ub,
    Int16ul,
    Int32sl,
    Int32ul,
    Prefixed,
    RawCopy,
    Struct,
    this,
)

from wireproto import Frames, Lines, Message, Mixed, Number, Protocol, Real, Text, Unknown, Word


def fletcher(data: bytes) -> int:
    return sum(data) & 0xFF | (sum(accumulate(data)) & 0xFF) << 8


def nmea_checksum(sentence: bytes) -> bytes:
    return b"*%02X" % reduce(xor, sentence, 0)


BODY = Struct("type" / Int16ub, "payload" / Prefixed(Int16ul, GreedyBytes))  # the type is a class and an id
UBX = Struct(Const(b"\xb5\x62"), "body" / RawCopy(BODY), "checksum" / Checksum(Int16ul, fletcher, this.body.data))
Byte = Annotated[int, Int8ul]


class PollPosition(Message, tag=0x0102):
    pass


class Position(Message, tag=0x0102):
    """NAV-POSLLH."""

    time_of_week: Annotated[int, Int32ul, "Milliseconds."]
    longitude: Annotated[int, Int32sl, "Degrees, times 10^7."]
    latitude: Annotated[int, Int32sl]
    height: Annotated[int, Int32sl, "Millimetres above the ellipsoid."]
    altitude: Annotated[int, Int32sl, "Millimetres above the sea."]
    horizontal_accuracy: Annotated[int, Int32ul]
    vertical_accuracy: Annotated[int, Int32ul]


class PollRate(Message, tag=0x0608):
    """CFG-RATE with no payload asks for the present one."""


class Rate(Message, tag=0x0608):
    """CFG-RATE."""

    milliseconds: Annotated[int, Int16ul]
    measurements: Annotated[int, Int16ul] = 1
    time_system: Annotated[int, Int16ul] = 1


class Ack(Message, tag=0x0501):
    request: Annotated[int, Int16ub]


class Nak(Ack, tag=0x0500):
    pass


class Fix(
    Message,
    text="{talker}GGA,{time},{latitude},{north},{longitude},{east},{quality},{satellites},{dilution},"
    "{altitude},{altitude_unit},{separation},{separation_unit},{age},{station}",
):
    """GGA. Until there is a fix, most fields are empty."""

    talker: Annotated[str, Word(2, 2)]
    time: Annotated[float | None, Real(2, width=9), "hhmmss.ss"]
    latitude: Annotated[float | None, Real(5, width=10), "ddmm.mmmmm"]
    north: Literal["N", "S"] | None
    longitude: Annotated[float | None, Real(5, width=11), "dddmm.mmmmm"]
    east: Literal["E", "W"] | None
    quality: Annotated[int, Number(0, 8)]
    satellites: Annotated[int | None, Number(0, 99, width=2)]
    dilution: Annotated[float | None, Real(2)]
    altitude: float | None
    altitude_unit: Literal["M"] | None
    separation: float | None
    separation_unit: Literal["M"] | None
    age: float | None
    station: Annotated[int | None, Number(0, 4095, width=4)]


class Notice(Message, text="{talker}TXT,{total},{number},{level},{text}"):
    talker: Annotated[str, Word(2, 2)]
    total: Annotated[int, Number(1, 99, width=2)]
    number: Annotated[int, Number(1, 99, width=2)]
    level: Annotated[int, Number(0, 99, width=2)]
    text: Annotated[str, Text(1, 200)]


class Gps(Protocol[PollPosition | PollRate | Rate, Position | Rate | Ack | Nak | Fix | Notice | Unknown]):
    """UBX and NMEA 0183, with the receiver as the server."""

    framing = Mixed(Frames(UBX, max_size=4096), Lines(256, start=b"$", end=b"\r\n", checksum=nmea_checksum))
    replies = {PollPosition: Position, PollRate: Rate | Nak, Rate: Ack | Nak}
