"""A few MAVLink 2 messages, unsigned. Trailing zeros are cut, and the checksum depends on the type. It needs fastcrc.

wireproto connect mavlink.py udp://localhost:14550
"""

from typing import Annotated, Any

from construct import (
    Bytes,
    Checksum,
    Const,
    Default,
    Float32l,
    Int8ul,
    Int16sl,
    Int16ul,
    Int24ul,
    Int32sl,
    Int32ul,
    PaddedString,
    RawCopy,
    Rebuild,
    Struct,
    len_,
    this,
)
from fastcrc import crc16

from wireproto import HEADER, Frames, Heartbeat, Message, Protocol, Unknown

CRC_EXTRA = {0: b"\x32", 30: b"\x27", 33: b"\x68", 76: b"\x98", 77: b"\x8f", 253: b"\x53"}  # a hash of each layout


def checked_bytes(frame: Any) -> bytes:
    return frame.body.data + CRC_EXTRA[frame.body.value.type]


BODY = Struct(
    "length" / Rebuild(Int8ul, len_(this.payload)),
    Const(0, Int8ul),  # the flags that a reader must understand
    "flags" / Default(Int8ul, 0),
    "sequence" / Int8ul,
    "system" / Int8ul,
    "component" / Int8ul,
    "type" / Int24ul,
    "payload" / Bytes(this.length),
)
FRAME = Struct(Const(b"\xfd"), "body" / RawCopy(BODY), "crc" / Checksum(Int16ul, crc16.mcrf4xx, checked_bytes))
Byte = Annotated[int, Int8ul]
Float = Annotated[float, Float32l]


class Packet(Message, kw_only=True):
    sequence: Annotated[int, HEADER] = 0
    system: Annotated[int, HEADER, "The sender's."] = 255
    component: Annotated[int, HEADER] = 1


class Alive(Packet, tag=0):
    """HEARTBEAT. By default, a ground station's."""

    custom_mode: Annotated[int, Int32ul] = 0
    vehicle: Byte = 6
    autopilot: Byte = 8
    base_mode: Byte = 0
    status: Byte = 4
    version: Byte = 3


class Attitude(Packet, tag=30):
    time_boot_ms: Annotated[int, Int32ul]
    roll: Float
    pitch: Float
    yaw: Float
    roll_speed: Float = 0.0
    pitch_speed: Float = 0.0
    yaw_speed: Float = 0.0


class Position(Packet, tag=33):
    """GLOBAL_POSITION_INT."""

    time_boot_ms: Annotated[int, Int32ul]
    latitude: Annotated[int, Int32sl, "Degrees, times 10^7."]
    longitude: Annotated[int, Int32sl]
    altitude: Annotated[int, Int32sl, "Millimetres."]
    relative_altitude: Annotated[int, Int32sl]
    velocity: Annotated[tuple[int, ...], Int16sl[3], "Centimetres a second: north, east and down."]
    heading: Annotated[int, Int16ul]


class Command(Packet, tag=76, kw_only=True):
    """COMMAND_LONG."""

    parameters: Annotated[tuple[float, ...], Float32l[7]] = (0.0,) * 7
    command: Annotated[int, Int16ul]
    target_system: Byte = 1
    target_component: Byte = 1
    confirmation: Byte = 0


class CommandAck(Packet, tag=77):
    command: Annotated[int, Int16ul] = 0
    result: Byte = 0


class StatusText(Packet, tag=253):
    severity: Byte
    text: Annotated[str, PaddedString(50, "utf8")]


class Mavlink(Protocol[Alive | Command | Unknown, Alive | Attitude | Position | CommandAck | StatusText | Unknown]):
    """MAVLink 2, with the ground station as the client."""

    port = 14550
    framing = Frames(FRAME, max_size=255, trim_zeros=True)
    extensible = True
    sequence, echoed = "sequence", ["command"]
    replies = {Command: CommandAck}
    heartbeat = Heartbeat(Alive(), every=1)
