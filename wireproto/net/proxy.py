"""HAProxy's PROXY header, which tells a server whose connection this really is."""

import asyncio
import socket
import struct
from ipaddress import ip_address

_V2_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_V2_ADDRESSES = {0x11: struct.Struct(">4s4xH"), 0x21: struct.Struct(">16s16xH")}  # TCP over IPv4 and IPv6
_V1_SHORTEST, _V1_LONGEST = 15, 107


async def read_proxy_header(connection: socket.socket) -> tuple[str, int] | None:
    """The client's address, or None for the proxy's own health check. Reads nothing past the header."""
    header = await _read(connection, _V1_SHORTEST)
    if header.startswith(_V2_SIGNATURE):
        command, family, length = struct.unpack(">BBH", header[12:] + await _read(connection, 1))
        body = await _read(connection, length)
        if command == 0x20:
            return None
        if command != 0x21 or family not in _V2_ADDRESSES or length < _V2_ADDRESSES[family].size:
            raise ValueError("a PROXY header that is not for TCP")
        host, port = _V2_ADDRESSES[family].unpack_from(body)
        return str(ip_address(host)), port
    if not header.startswith(b"PROXY "):
        raise ValueError("no PROXY header")
    while not header.endswith(b"\r\n") and len(header) < _V1_LONGEST:
        header += await _read(connection, 1)
    match header.decode("ascii").removesuffix("\r\n").split(" "):
        case [_, "UNKNOWN", *_]:
            return None
        case [_, "TCP4" | "TCP6", host, _, port, _]:
            return str(ip_address(host.partition("%")[0])), int(port)
    raise ValueError("a malformed PROXY header")


async def _read(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await asyncio.get_running_loop().sock_recv(connection, count - len(data))):
            raise EOFError
        data += more
    return data
