"""Addresses as people write them."""

import re
import ssl
from typing import TypeAlias

from ..protocol.declaration import AnyProtocol

Address: TypeAlias = str | tuple[str, int]
"""`"host"`, `"host:port"`, `"[::1]:port"` or `(host, port)`."""

CONNECT_TIMEOUT = 10.0


def parse_address(address: Address, default_port: int = 0) -> tuple[str, int]:
    if not isinstance(address, str):
        return address[0], address[1]
    text = address.strip()
    if text.count(":") > 1 and "[" not in text:  # a bare IPv6 address
        text = f"[{text}]"
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([^\s:/\[\]]*))(?::([0-9]{1,5}))?", text)
    if not match or not 0 < int(match[3] or 1) <= 65535:
        raise ValueError(f"{address!r} is not an address: write HOST, HOST:PORT or [::1]:PORT")
    if not (match[3] or default_port):
        raise ValueError(f"{address!r} needs a port, as in {text or 'localhost'}:9000")
    return match[1] or match[2] or "127.0.0.1", int(match[3] or default_port)


def server_address(protocol: AnyProtocol, address: Address, text: bool) -> tuple[str, int]:
    return parse_address(address, protocol.text_port if text else protocol.port)


def client_tls(tls: ssl.SSLContext | bool) -> ssl.SSLContext | None:
    return ssl.create_default_context() if tls is True else tls or None
