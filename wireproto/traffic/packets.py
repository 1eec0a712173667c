"""TCP segments out of a pcap or pcapng file. dpkt reads the file; its packet classes would triple the time."""

import socket
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from ..errors import WireError
from ..lazy import import_extra

PCAPNG = b"\n\r\r\n"
MAGICS = (PCAPNG, b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d")
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
# For each link type: where its protocol number is, if it has one, and where the IP header starts.
_LINKS = {0: (None, 4), 108: (None, 4), 1: (12, 14), 113: (14, 16), 276: (0, 20)}
_LINKS |= dict.fromkeys((12, 101, 228, 229), (None, 0))
_IP_TYPES, _VLAN_TYPES = (b"\x08\x00", b"\x86\xdd"), (b"\x81\x00", b"\x88\xa8")
_IPV4 = struct.Struct(">2xH2xHxB2x4s4s").unpack_from
_IPV6 = struct.Struct(">4xHBx16s16s").unpack_from
_TCP = struct.Struct(">HHI4xBB").unpack_from


class Endpoint(NamedTuple):
    host: bytes
    port: int

    def __str__(self) -> str:
        if len(self.host) == 4:
            return f"{socket.inet_ntoa(self.host)}:{self.port}"
        return f"[{socket.inet_ntop(socket.AF_INET6, self.host)}]:{self.port}"


Segment = tuple[float, tuple[bytes, int, bytes, int], int, int, bytes, int]
"""Time; source and destination; sequence number; flags; the data captured; and how much data there was."""


class CutOff(Exception):
    """The file ends in the middle of a packet."""


def read_segments(file: BinaryIO, magic: bytes) -> Iterator[Segment]:
    dpkt = import_extra("dpkt", "reading a capture", "capture")
    is_damaged = False
    try:
        reader: Any = (dpkt.pcapng if magic == PCAPNG else dpkt.pcap).Reader(file)
        if reader.datalink() not in _LINKS:
            raise WireError(f"link type {reader.datalink()} is not one of Ethernet, loopback, Linux cooked and raw IP")
        type_at, ip_at = _LINKS[reader.datalink()]
        for time, packet in reader:
            try:
                if segment := _segment(float(time), packet, type_at, ip_at):
                    yield segment
            except (struct.error, IndexError):
                is_damaged = True  # cut inside its headers
    except (dpkt.UnpackError, ValueError, struct.error):
        is_damaged = True
    if is_damaged:
        raise CutOff


def _segment(time: float, packet: bytes, type_at: int | None, at: int) -> Segment | None:
    if type_at is not None:
        while packet[type_at : type_at + 2] in _VLAN_TYPES:
            type_at, at = at + 2, at + 4
        if packet[type_at : type_at + 2] not in _IP_TYPES:
            return None
    if packet[at] >> 4 == 4:
        length, fragment, kind, source, destination = _IPV4(packet, at)
        end, at = at + length, at + 4 * (packet[at] & 15)
        if fragment & 0x1FFF:
            return None
    elif packet[at] >> 4 == 6:
        length, kind, source, destination = _IPV6(packet, at)
        end, at = at + 40 + length, at + 40
        while kind in (0, 43, 60):  # extension headers
            kind, at = packet[at], at + 8 * (packet[at + 1] + 1)
    else:
        return None
    if kind != socket.IPPROTO_TCP:
        return None
    source_port, destination_port, sequence, size, flags = _TCP(packet, at)
    at, end = at + 4 * (size >> 4), end if length else len(packet)  # no length: the card was to split it
    return (
        time,
        (source, source_port, destination, destination_port),
        sequence,
        flags,
        packet[at:end],
        end - at,
    )
