"""Find the TCP segment or the UDP datagram in a packet, under any tags and tunnels."""

import socket
from struct import Struct
from struct import error as StructError
from typing import NamedTuple, TypeAlias

from .account import CaptureStats
from .fragments import Fragments

FIN, SYN, RST, PUSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
NULL, ETHERNET, RAW, COOKED, COOKED_2 = 0, 1, 101, 113, 276
IPV4, IPV6, BRIDGED, ANY_IP, PPP = 0x0800, 0x86DD, 0x6558, -1, -2
MAX_LAYERS = 32

# For link types with an EtherType: where that is, and where the payload starts.
_TYPED_LINKS = {ETHERNET: (12, 14), COOKED: (14, 16), COOKED_2: (0, 20)}
# For the others: what the payload is, and where it starts.
_PLAIN_LINKS = {NULL: (ANY_IP, 4), 108: (ANY_IP, 4), 9: (PPP, 0), 50: (PPP, 0)}
_PLAIN_LINKS |= dict.fromkeys((12, 14, RAW, 228, 229), (ANY_IP, 0))
_VLANS, _PPPOE, _MPLS, _ERSPAN = (0x8100, 0x88A8, 0x9100, 0x9200), 0x8864, 0x8847, 0x88BE
_VXLAN_PORTS, _GENEVE_PORT = (4789, 8472), 6081
_TCP, _UDP, _GRE, _FRAGMENT, _AUTHENTICATION = 6, 17, 47, 44, 51
_read_ipv4 = Struct(">BxHHHxB2x4s4s").unpack_from
_read_ipv6 = Struct(">4xHBx16s16s").unpack_from
_read_tcp = Struct(">HHIIBB").unpack_from
_read_udp = Struct(">HHH2x").unpack_from


class Address(NamedTuple):
    host: bytes
    port: int

    def __str__(self) -> str:
        if len(self.host) == 4:
            return f"{socket.inet_ntoa(self.host)}:{self.port}"
        return f"[{socket.inet_ntop(socket.AF_INET6, self.host)}]:{self.port}"


Route: TypeAlias = tuple[bytes, int, bytes, int, bool]
"""From a host and a port, to a host and a port; and whether by UDP."""
Segment: TypeAlias = tuple[Route, int, int, int, bytes, int, int]
"""Route; sequence and acknowledgement numbers; flags; the data captured; how much there was; in how many packets."""


class Decapsulator:
    def __init__(self, account: CaptureStats) -> None:
        self._account, self._fragments = account, Fragments(account)
        self._count = 1
        """How many captured packets the current one was joined from."""

    def unwrap(self, time: float, link: int, packet: bytes) -> Segment | None:
        """The segment in `packet`. None if it has none, which is counted, or is a fragment that waits for the rest."""
        self._count = 1
        try:
            if place := _TYPED_LINKS.get(link):
                found = self._decapsulate(packet[place[0]] << 8 | packet[place[0] + 1], packet, place[1], time)
            elif link in _PLAIN_LINKS:
                found = self._decapsulate(_PLAIN_LINKS[link][0], packet, _PLAIN_LINKS[link][1], time)
            else:
                found = f"of link type {link}"
        except (StructError, IndexError):
            found = "cut short in their headers"
        if isinstance(found, str):
            self._account.passed[found] += self._count
            return None
        return found

    def finish(self) -> None:
        self._fragments.finish()

    def _decapsulate(self, kind: int, packet: bytes, at: int, time: float) -> Segment | str | None:
        for _ in range(MAX_LAYERS):
            if kind not in (IPV4, IPV6, ANY_IP):
                if (inner := _inside_link_layer(kind, packet, at)) is None:
                    return "not IP"
                kind, at = inner
                continue
            if packet[at] >> 4 == 4:
                first, length, number, fragment, protocol, source, destination = _read_ipv4(packet, at)
                end = at + length if length else len(packet)  # the length is 0 under segmentation offload
                at += 4 * (first & 15)
                offset, has_more = 8 * (fragment & 0x1FFF), fragment & 0x2000
            elif packet[at] >> 4 == 6:
                length, protocol, source, destination = _read_ipv6(packet, at)
                end, offset, has_more = at + 40 + length if length else len(packet), 0, 0
                protocol, at = _after_extensions(protocol, packet, at + 40)
                if protocol == _FRAGMENT:
                    protocol, fragment, number = Struct(">BxHI").unpack_from(packet, at)
                    offset, has_more, at = fragment & 0xFFF8, fragment & 1, at + 8
            else:
                return "not IP"
            if offset or has_more:
                key, piece = (source, destination, protocol, number), packet[at:end]
                whole = self._fragments.add(key, time, offset, piece, end - at, not has_more, self._count)
                if whole is None:
                    return None
                (packet, end, self._count), at = whole, 0
            if protocol != _TCP:
                protocol, at = _after_extensions(protocol, packet, at)
            if protocol == _TCP:
                sender, receiver, sequence, acknowledged, size, flags = _read_tcp(packet, at)
                if size < 0x50 or (at := at + 4 * (size >> 4)) > end:
                    return "with impossible headers"
                route = source, sender, destination, receiver, False
                return route, sequence, acknowledged, flags, packet[at:end], end - at, self._count
            if protocol == _UDP:
                sender, receiver, length = _read_udp(packet, at)
                if not (tunnel := _inside_udp(receiver, packet, at + 8)):
                    end, at = at + length if length >= 8 else end, at + 8
                    route = source, sender, destination, receiver, True
                    return route, 0, 0, 0, packet[at:end], end - at, self._count
                kind, at = tunnel
            elif protocol == _GRE:
                flags, kind = Struct(">BxH").unpack_from(packet, at)
                at += 4 + 4 * (flags & 0xB0).bit_count()  # a checksum, a key and a sequence number
                if kind == _ERSPAN:
                    kind = BRIDGED
                    at += 8 if flags & 0x10 else 0  # type II has a sequence number, and a header of its own
            elif protocol in (4, 41):
                kind = ANY_IP
            else:
                return "neither TCP nor UDP"
        return f"under more than {MAX_LAYERS} headers"


def _inside_link_layer(kind: int, packet: bytes, at: int) -> tuple[int, int] | None:
    """What a header of this EtherType carries, and where."""
    if kind in _VLANS or kind == BRIDGED:
        at += 12 if kind == BRIDGED else 2
        return packet[at] << 8 | packet[at + 1], at + 2
    if kind == _PPPOE:
        return PPP, at + 6
    if kind == PPP:
        if packet.startswith(b"\xff\3", at):  # the address and control bytes are optional
            at += 2
        if packet[at] == 0:  # and so is the protocol number's leading zero
            at += 1
        return (ANY_IP, at + 1) if packet[at] in (0x21, 0x57) else None
    return (ANY_IP if packet[at + 2] & 1 else _MPLS, at + 4) if kind == _MPLS else None


def _inside_udp(port: int, packet: bytes, at: int) -> tuple[int, int] | None:
    if len(packet) < at + 8 + 14:
        return None
    if port in _VXLAN_PORTS and packet[at] & 0x08:
        return BRIDGED, at + 8
    is_geneve = port == _GENEVE_PORT and int.from_bytes(packet[at + 2 : at + 4]) == BRIDGED
    return (BRIDGED, at + 8 + 4 * (packet[at] & 63)) if is_geneve else None


def _after_extensions(protocol: int, packet: bytes, at: int) -> tuple[int, int]:
    while protocol in (0, 43, 60, _AUTHENTICATION):
        size = 4 * (packet[at + 1] + 2) if protocol == _AUTHENTICATION else 8 * (packet[at + 1] + 1)
        protocol, at = packet[at], at + size
    return protocol, at
