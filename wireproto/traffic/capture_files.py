"""Packets out of pcap and pcapng files, as draft-ietf-opsawg-pcap and -pcapng lay them out."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from struct import Struct
from struct import error as StructError
from typing import NamedTuple, TypeAlias

from .account import CaptureStats, counted

Packet: TypeAlias = tuple[float | None, int, bytes]
"""Its time, its link type, and as much of it as was captured, without any frame check sequence."""

CHUNK = 1 << 16
MAX_PACKET, MAX_BLOCK = 1 << 20, 1 << 24
DAY = 86_400
SLACK = 32  # some writers count a link's header in the captured length only
GZIP, PCAPNG = b"\x1f\x8b\x08", b"\n\r\r\n"
# For each magic number: ticks in a second, and the size of a packet's header.
_PCAP_KINDS = {0xA1B2C3D4: (10**6, 16), 0xA1B23C4D: (10**9, 16), 0xA1B2CD34: (10**6, 24)}
_PCAP_ORDERS = {Struct(f"{order}I").pack(magic): order for magic in _PCAP_KINDS for order in "<>"}
_MAGICS = (PCAPNG, *_PCAP_ORDERS)
_SECTION_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6
_TIME_RESOLUTION, _TIME_OFFSET, _FCS_LENGTH = 9, 14, 13


class _Damaged(Exception):
    pass


def recognise(chunks: Iterator[bytes]) -> tuple[bool, Iterator[bytes]]:
    """Whether the bytes are a capture, gzipped or not; and the chunks again. It reads only as many as it needs."""
    head = b""
    for chunk in chunks:
        head += chunk
        inside = _start_of_gzip(head) if head.startswith(GZIP) else head
        if not (GZIP.startswith(head) or any(len(inside) < 4 and magic.startswith(inside) for magic in _MAGICS)):
            return inside.startswith(_MAGICS), chain([head], chunks)
    return False, iter([head])


def read_packets(chunks: Iterator[bytes], account: CaptureStats) -> Iterator[list[Packet]]:
    """The packets that each chunk completes. An empty list says that the input has paused."""
    first = next(chunks)
    chunks = _gunzipped(chain([first], chunks), account) if first.startswith(GZIP) else chain([first], chunks)
    reader, rest = None, b""
    for chunk in chunks:
        rest += chunk
        if len(rest) >= 4:
            reader = reader or (_Pcapng if rest.startswith(PCAPNG) else _Pcap)(account)
            packets, rest = reader.read(rest)
            account.packets += len(packets)
            if packets:
                yield packets
        if len(chunk) < CHUNK:
            yield []
    if reader:
        account.packets += len(packets := reader.finish(rest))
        yield packets


def _start_of_gzip(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, 4)
    except zlib.error:
        return head


def _gunzipped(chunks: Iterable[bytes], account: CaptureStats) -> Iterator[bytes]:
    """Unlike `gzip.open`, it yields all that it can decompress before it waits for input, or meets damage."""
    stream, piece = zlib.decompressobj(16 + zlib.MAX_WBITS), b""
    try:
        for chunk in chunks:
            while chunk.strip(b"\0") if stream.eof else chunk or len(piece) == CHUNK:
                stream = zlib.decompressobj(16 + zlib.MAX_WBITS) if stream.eof else stream
                before = stream.copy()
                yield (piece := stream.decompress(chunk, CHUNK))
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
        if not stream.eof:
            account.damage.append("The gzip stream is cut off.")
    except zlib.error as error:
        with suppress(zlib.error):  # the failed call lost its output, so repeat it a byte at a time
            yield from filter(None, (before.decompress(chunk[at : at + 1]) for at in range(len(chunk))))
        account.damage.append(f"The gzip stream is damaged ({error}), so the rest of it is not read.")


class _Records:
    """A file of records that state their own lengths. After a damaged one, it looks for the next valid one."""

    def __init__(self, account: CaptureStats) -> None:
        self._account, self._position = account, 0
        self._damage: tuple[int, str] | None = None

    def read(self, data: bytes) -> tuple[list[Packet], bytes]:
        """The packets in `data`, and what is left of it."""
        packets: list[Packet] = []
        at = 0
        while True:
            if self._damage:
                at, is_found = self._next_record(data, at)
                if not is_found:
                    break
                self._report(self._position + at)
            try:
                at = self._read(data, at, packets)
                break
            except _Damaged as damaged:
                at, why = damaged.args
                self._damage = self._position + at, why
                at += 1
        self._position += at
        return packets, data[at:]

    def finish(self, rest: bytes) -> list[Packet]:
        """A record that runs past the end may have a false length, and whole ones inside it."""
        packets: list[Packet] = []
        while rest:
            self._damage = self._damage or (self._position, "the file ends inside a record")
            self._position += 1
            found, rest = self.read(rest[1:]) if self._position > 24 else ([], rest[1:])
            packets += found
        self._report(self._position)
        return packets

    def _report(self, stop: int) -> None:
        if self._damage:
            (start, why), self._damage = self._damage, None
            lost = counted(stop - start, "byte")
            self._account.damage.append(f"The capture is damaged or cut off at byte {start:,}: {why}; {lost} not read.")

    def _read(self, data: bytes, at: int, packets: list[Packet]) -> int:
        """Append the whole packets, and give where they end. Raises `_Damaged`, with a position and a reason."""
        raise NotImplementedError

    def _next_record(self, data: bytes, at: int) -> tuple[int, bool]:
        """Where the next record may begin, and whether that is certain without more bytes."""
        raise NotImplementedError


class _Pcap(_Records):
    _has_header = False
    _seconds: int | None = None

    def _read(self, data: bytes, at: int, packets: list[Packet]) -> int:
        at = self._read_file(data, at, packets)
        while not self._has_header and len(data) >= at + 24:
            at = self._read_file(data, at, packets)
        return at

    def _read_file(self, data: bytes, at: int, packets: list[Packet]) -> int:
        if not self._has_header:
            if len(data) < at + 24:
                return at
            at = self._begin(data, at)
        unpack, size, ticks, link, fcs_size = self._unpack, self._size, self._ticks, self._link, self._fcs_size
        while (start := at + size) <= len(data):
            seconds, fraction, captured, length = unpack(data, at)
            is_jump = self._seconds is not None and not -DAY < seconds - self._seconds < DAY
            if is_jump and data[at : at + 4] in _PCAP_ORDERS and not captured:  # files joined by `cat`
                self._has_header, self._seconds = False, None
                return at
            is_odd = is_jump and (captured not in (length, self._snap_length) or not captured)
            if is_odd or captured > (length or MAX_PACKET) + SLACK or captured > MAX_PACKET or fraction > 10**9:
                raise _Damaged(at, f"a packet of {length:,} bytes claims {captured:,} in the file")
            if (stop := start + captured) > len(data):
                break
            frame = data[start:stop]
            packets.append(
                (seconds + fraction / ticks, link, frame[: max(0, length - fcs_size)] if fcs_size else frame)
            )
            self._seconds, at = seconds, stop
        return at

    def _begin(self, data: bytes, at: int) -> int:
        order = _PCAP_ORDERS[data[at : at + 4]]
        magic, self._snap_length, link = Struct(f"{order}I12xII").unpack_from(data, at)
        self._has_header = True
        self._ticks, self._size = _PCAP_KINDS[magic]
        self._unpack = Struct(f"{order}4I").unpack_from
        self._link = link & 0xFFFF
        self._fcs_size = 2 * (link >> 28) if link & 1 << 26 else 0  # the size of the frame check sequence
        return at + 24

    def _next_record(self, data: bytes, at: int) -> tuple[int, bool]:
        for place in range(at, len(data) - self._size + 1):
            seconds, fraction, captured, length = self._unpack(data, place)
            is_near = self._seconds is None or abs(seconds - self._seconds) < DAY
            if fraction < self._ticks and 20 <= captured <= length < CHUNK and captured in (length, self._snap_length):
                following = place + self._size + captured
                if not is_near and following + self._size > len(data):
                    return place, False
                if is_near or (seconds and 0 <= self._unpack(data, following)[0] - seconds < DAY):  # a clock was set
                    return place, True
        return max(at, len(data) - self._size + 1), False


class _Interface(NamedTuple):
    link: int
    snap_length: int
    ticks: int = 10**6
    offset: int = 0
    fcs_size: int = 0


class _Pcapng(_Records):
    def _read(self, data: bytes, at: int, packets: list[Packet]) -> int:
        while at + 12 <= len(data):
            if data.startswith(PCAPNG, at):
                self._begin_section(data, at)
            kind, size = self._unpack_pair(data, at)
            if size % 4 or not 12 <= size <= (MAX_PACKET if kind == _PACKET else MAX_BLOCK):
                raise _Damaged(at, f"a block claims {size:,} bytes")
            if (stop := at + size) > len(data):
                break
            try:
                if data[stop - 4 : stop] != data[at + 4 : at + 8]:
                    raise ValueError("a block's two lengths differ")
                if kind in (_PACKET, _OLD_PACKET, _SIMPLE_PACKET):
                    packets.append(self._packet(kind, data, at, stop - 4))
                elif kind == _INTERFACE:
                    self._interfaces.append(self._interface(data[at + 8 : stop - 4]))
            except (ValueError, StructError) as error:
                raise _Damaged(at, "a block is too short" if isinstance(error, StructError) else str(error)) from None
            at = stop
        return at

    def _begin_section(self, data: bytes, at: int) -> None:
        if (order := _SECTION_ORDERS.get(data[at + 8 : at + 12])) is None:
            raise _Damaged(at, "a section has no byte order")
        self._order = order
        self._unpack_pair = Struct(f"{order}II").unpack_from
        self._interfaces: list[_Interface] = []
        self._heads = {_PACKET: Struct(f"{order}8x5I").unpack_from, _OLD_PACKET: Struct(f"{order}8xH2x4I").unpack_from}

    def _interface(self, body: bytes) -> _Interface:
        interface, at = _Interface(*Struct(f"{self._order}H2xI").unpack_from(body)), 8
        while at + 4 <= len(body):
            code, size = Struct(f"{self._order}HH").unpack_from(body, at)
            value = body[at + 4 : at + 4 + size]
            at += 4 + size + -size % 4
            if code == _TIME_RESOLUTION and value:
                interface = interface._replace(ticks=(2 if value[0] & 0x80 else 10) ** (value[0] & 0x7F))
            elif code == _TIME_OFFSET:
                interface = interface._replace(offset=Struct(f"{self._order}q").unpack(value)[0])
            elif code == _FCS_LENGTH and value:  # in bits, though some writers give bytes
                interface = interface._replace(fcs_size=value[0] // 8 or value[0])
        return interface

    def _packet(self, kind: int, data: bytes, at: int, stop: int) -> Packet:
        if kind == _SIMPLE_PACKET:
            number, length, start = 0, self._unpack_pair(data, at + 4)[1], at + 12
        else:
            (number, high, low, captured, length), start = self._heads[kind](data, at), at + 28
        if number >= len(self._interfaces):
            raise ValueError(f"a packet is of interface {number}, which is not described")
        link, snap_length, ticks, offset, fcs_size = self._interfaces[number]
        if kind == _SIMPLE_PACKET:
            time, captured = None, min(length, snap_length or length)
        else:
            time = (high << 32 | low) / ticks + offset
        if start + captured > stop:
            raise ValueError(f"a packet claims {captured:,} bytes, which its block does not hold")
        return time, link, data[start : start + (min(captured, max(0, length - fcs_size)) if fcs_size else captured)]

    def _next_record(self, data: bytes, at: int) -> tuple[int, bool]:
        for place in range(at + -(self._position + at) % 4, len(data) - 11, 4):
            if data.startswith(PCAPNG, place) and data[place + 8 : place + 12] in _SECTION_ORDERS:
                return place, True
            kind, size = self._unpack_pair(data, place) if hasattr(self, "_order") else (0, 0)
            if kind in (_PACKET, _SIMPLE_PACKET, _INTERFACE) and 16 <= size < 2 * CHUNK and size % 4 == 0:
                if place + size > len(data):
                    return place, False
                if data[place + size - 4 : place + size] == data[place + 4 : place + 8]:
                    return place, True
        return max(at, len(data) - 11), False
