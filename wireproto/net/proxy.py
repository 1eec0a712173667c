"""HAProxy's PROXY header, which tells a server whose connection this really is."""

import struct
from ipaddress import ip_address
from typing import NamedTuple

_V1_SIGNATURE, _V1_LONGEST = b"PROXY ", 107
_V2_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_V2_HEAD = struct.Struct(">12xBBH")
_V2_ADDRESSES = {0x11: struct.Struct(">4s4xH"), 0x21: struct.Struct(">16s16xH")}  # TCP over IPv4 and IPv6
_V2_OTHERS = (0x00, 0x12, 0x22, 0x31, 0x32)  # unspecified, UDP and Unix


class ProxyHeader(NamedTuple):
    size: int
    client: tuple[str, int] | None
    """None for the proxy's own connection, or one whose address it does not give."""


def parse_proxy_header(data: bytes) -> ProxyHeader | None:
    """The header at the start of `data`, or None if more bytes are needed. Raises `ValueError`."""
    if _V2_SIGNATURE.startswith(data[: len(_V2_SIGNATURE)]):
        return _version_2(data) if len(data) >= _V2_HEAD.size else None
    if not _V1_SIGNATURE.startswith(data[: len(_V1_SIGNATURE)]):
        raise ValueError("no PROXY header")
    line, end, _ = data[:_V1_LONGEST].partition(b"\r\n")
    if not end and len(data) < _V1_LONGEST:
        return None
    match line.decode("ascii").split(" ") if end else None:
        case [_, "UNKNOWN", *_]:
            return ProxyHeader(len(line + end), None)
        case [_, "TCP4" | "TCP6", host, _, port, _]:
            return ProxyHeader(len(line + end), (str(ip_address(host.partition("%")[0])), int(port)))
    raise ValueError("a malformed PROXY header")


def _version_2(data: bytes) -> ProxyHeader | None:
    command, family, length = _V2_HEAD.unpack_from(data)
    if len(data) < (size := _V2_HEAD.size + length):
        return None
    if command == 0x20 or (command == 0x21 and family in _V2_OTHERS):
        return ProxyHeader(size, None)
    if command != 0x21 or family not in _V2_ADDRESSES or length < _V2_ADDRESSES[family].size:
        raise ValueError("a malformed PROXY header")
    host, port = _V2_ADDRESSES[family].unpack_from(data, _V2_HEAD.size)
    return ProxyHeader(size, (str(ip_address(host)), port))
