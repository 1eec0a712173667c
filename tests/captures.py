"""Write capture files, packet by packet."""

import socket
import struct

import dpkt

FIN, SYN, RST, PUSH, ACK = 0x01, 0x02, 0x04, 0x18, 0x10
ETHERNET, LOOPBACK, COOKED, COOKED_2 = 1, 0, 113, 276


def ip(data, protocol, host=b"\x7f\0\0\1", fragment=0):
    if len(host) == 16:
        return struct.pack(">IHBB", 6 << 28, len(data), protocol, 64) + 2 * host + data
    return struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(data), 0, fragment, 64, protocol, 0) + 2 * host + data


def udp(source, destination, data):
    return struct.pack(">HHHH", source, destination, 8 + len(data), 0) + data


def fragments(packet, size):
    is_v4 = packet[0] >> 4 == 4
    data = packet[20 if is_v4 else 40 :]
    for at in range(0, len(data), size):
        piece, more = data[at : at + size], at + size < len(data)
        if is_v4:
            yield ip(piece, packet[9], fragment=more << 13 | at // 8)
        else:
            yield ip(struct.pack(">BxHI", packet[6], at | more, 7) + piece, 44, packet[8:24])


class Flow:
    """One TCP connection. Its methods give packets, from the IP header on."""

    def __init__(self, port, client_port=40000, host="127.0.0.1", first=1000):
        self.host = socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
        self.ports = {"client": (client_port, port), "server": (port, client_port)}
        self.next = {"client": first, "server": 5000}

    def packet(self, side, data=b"", flags=PUSH):
        other = self.next["server" if side == "client" else "client"]
        tcp = struct.pack(">HHIIBBHHH", *self.ports[side], self.next[side], other, 5 << 4, flags, 65535, 0, 0) + data
        self.next[side] = (self.next[side] + len(data) + bool(flags & (SYN | FIN))) % 2**32
        return ip(tcp, 6, self.host)

    def datagram(self, side, data):
        return ip(udp(*self.ports[side], data), 17, self.host)

    def handshake(self):
        return [
            self.packet("client", flags=SYN),
            self.packet("server", flags=SYN | ACK),
            self.packet("client", flags=ACK),
        ]

    def stream(self, side, data, size):
        return [self.packet(side, data[start : start + size]) for start in range(0, len(data), size)]


def write_capture(path, packets, link=ETHERNET, writer=dpkt.pcap.Writer, interval=1e-4):
    with open(path, "wb") as file:
        capture = writer(file, snaplen=65535, linktype=link)
        for number, packet in enumerate(packets):
            kind = b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"
            header = {
                ETHERNET: bytes(12) + kind,
                LOOPBACK: b"\2\0\0\0",
                COOKED: bytes(14) + kind,
                COOKED_2: kind + bytes(18),
            }
            capture.writepkt((header[link] + packet).ljust(60, b"\0"), 1 + number * interval)
    return path
