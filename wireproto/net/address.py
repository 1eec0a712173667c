"""Addresses as people write them. The address chooses the link."""

import os
import re
import socket
import ssl
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias
from unicodedata import normalize
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes

from ..protocol.declaration import AnyProtocol
from ..session.link import DATAGRAMS, MESSAGES, SERIAL, STREAM, Traits, format_address

Address: TypeAlias = str | tuple[str, int] | socket.socket
"""`"host"`, `"host:port"`, `"[::1]:port"`, `(host, port)`, a URL such as `"udp://host:port"`, or an open socket."""

CONNECT_TIMEOUT = 10.0
MAX_ROOM = 100
TRAITS = {"tcp": STREAM, "unix": STREAM, "udp": DATAGRAMS, "serial": SERIAL, "ws": MESSAGES, "wss": MESSAGES}
_WEB_PORTS = {"ws": 80, "wss": 443}
_SWITCH = {"0": False, "1": True, "false": False, "true": True}
_SERIAL_SETTINGS: dict[str, tuple[str, dict[str, Any] | None]] = {  # serialx's name for each, and its values
    "baud": ("baudrate", None),
    "bits": ("byte_size", {str(bits): bits for bits in (5, 6, 7, 8)}),
    "parity": ("parity", {key: word[0].upper() for word in ("none", "even", "odd") for key in (word, word[0])}),
    "stopbits": ("stopbits", {"1": 1, "1.5": 1.5, "2": 2}),
    "rtscts": ("rtscts", _SWITCH),
    "xonxoff": ("xonxoff", _SWITCH),
}


class Url(NamedTuple):
    scheme: str
    host: str = ""
    port: int = 0
    path: str = ""
    """A file, or what a WebSocket asks for."""
    query: str = ""
    opened: socket.socket | None = None

    def __str__(self) -> str:
        place = format_address((self.host, self.port)) if self.host else ""
        return f"{self.scheme}://{place}{self.path}{'?' * bool(self.query)}{self.query}"

    @property
    def name(self) -> str:
        """As it is shown to people."""
        return str(self).removeprefix("tcp://")

    @property
    def traits(self) -> Traits:
        if self.scheme == "serial":  # 3.5 characters of 11 bits, as devices on a shared line expect
            return SERIAL._replace(turnaround=max(38.5 / self.serial_settings["baudrate"], 0.00175))
        return TRAITS[self.scheme]

    @property
    def takes_tls(self) -> bool:
        return self.scheme in ("tcp", "unix", "wss")

    @property
    def serial_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"baudrate": 115_200}
        for name, text in parse_qsl(self.query.lower(), keep_blank_values=True):
            if name not in _SERIAL_SETTINGS:
                raise ValueError(f"a serial port has no setting {name!r}: use {', '.join(_SERIAL_SETTINGS)}")
            keyword, values = _SERIAL_SETTINGS[name]
            if not (text in values if values else text.isdecimal() and int(text)):
                raise ValueError(f"{name} is {', '.join(values) if values else 'a number above 0'}, not {text!r}")
            settings[keyword] = values[text] if values else int(text)
        return settings


def parse_address(address: Address, default_port: int = 0, to_listen: bool = False) -> Url:
    """Only a listener may have the port 0."""
    if isinstance(address, socket.socket):
        return url_of(address)._replace(opened=address)
    if not isinstance(address, str):
        return Url("tcp", address[0], address[1])
    scheme, is_url, rest = address.strip().partition("://")
    scheme, rest = (scheme.lower(), rest) if is_url else ("tcp", scheme)
    if scheme not in TRAITS:
        raise ValueError(f"{address!r} is no kind of address that is known: use {', '.join(f'{s}://' for s in TRAITS)}")
    rest, _, query = rest.partition("?")
    if query and scheme not in ("serial", *_WEB_PORTS):
        raise ValueError(f"{address!r} is not an address: {scheme}:// takes no settings")
    if scheme in ("unix", "serial"):
        if not rest:
            example = "unix:///run/app.sock" if scheme == "unix" else "serial:///dev/ttyUSB0?baud=9600"
            raise ValueError(f"{address!r} needs a path, as in {example}")
        url = Url(scheme, path=unquote(rest), query=query)
        _ = url.serial_settings
        return url._replace(path=os.path.abspath(url.path)) if scheme == "unix" else url
    place, slash, path = rest.partition("/")
    if path and scheme not in _WEB_PORTS:
        raise ValueError(f"{address!r} is not an address: write HOST, HOST:PORT or [::1]:PORT, or a URL")
    host, port = _host_and_port(address, place, _WEB_PORTS.get(scheme, default_port), to_listen)
    path = quote(normalize("NFC", path), safe="/%:@!$&'()*+,;=")
    return Url(scheme, host, port, slash + path if scheme in _WEB_PORTS else "", query)


def room_in(path: str) -> str:
    """The room that a WebSocket's path names, however it is typed. Raises `ValueError`."""
    room = normalize("NFC", unquote(path.partition("?")[0]).strip("/").strip().lower())
    if len(room) > MAX_ROOM or not room.isprintable() or "\ufffd" in room:
        raise ValueError(f"a room's name is at most {MAX_ROOM} printable characters")
    return room


def is_plainly_spelled(path: str) -> bool:
    """Whether a proxy, which lowers only ASCII and knows no NFC, finds the same room in it as `room_in` does."""
    path = path.partition("?")[0]
    return unquote_to_bytes(path).strip(b"/").lower() == room_in(path).encode() and not re.search(
        r"(?i)%(?![\da-f]{2})", path
    )


def _host_and_port(address: str, text: str, default_port: int, to_listen: bool) -> tuple[str, int]:
    if text.count(":") > 1 and "[" not in text:  # a bare IPv6 address
        text = f"[{text}]"
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([^\s:/@\[\]]*))(?::([0-9]{1,5}))?", text)
    if not match or not (0 if to_listen else 1) <= int(match[3] or 1) <= 65535:
        raise ValueError(f"{address!r} is not an address: write HOST, HOST:PORT or [::1]:PORT, or a URL")
    if not (match[3] or default_port or to_listen):
        raise ValueError(f"{address!r} needs a port, as in {address.strip().rstrip('/') or 'localhost'}:9000")
    return match[1] or match[2] or "127.0.0.1", int(match[3] or default_port)


def url_of(opened: socket.socket) -> Url:
    """Where a socket leads, or else where it is bound."""
    if isinstance(opened, ssl.SSLSocket) or opened.type not in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        raise ValueError("give a plain stream or datagram socket; for TLS, give `tls=` beside it")
    name = opened.getpeername() if is_connected(opened) else opened.getsockname()
    if isinstance(name, tuple):
        return Url("tcp" if opened.type == socket.SOCK_STREAM else "udp", *name[:2])
    return Url("unix" if opened.type == socket.SOCK_STREAM else "udp", path=os.fsdecode(name))


def is_connected(opened: socket.socket) -> bool:
    try:
        opened.getpeername()
    except OSError:
        return False
    return True


def server_address(protocol: AnyProtocol, address: Address | Url, text: bool, to_listen: bool = False) -> Url:
    default_port = protocol.text_port if text else protocol.port
    url = address if isinstance(address, Url) else parse_address(address, default_port, to_listen)
    if protocol.framing_for("client", text).needs_datagrams and not url.traits.is_datagram:
        raise ValueError(f"each frame of {protocol.name} is a whole datagram, so it needs udp:// or ws://")
    if url.opened and not (to_listen or is_connected(url.opened)):
        raise ValueError("a client's socket must be connected")
    return url


def client_tls(tls: ssl.SSLContext | bool, url: Url) -> ssl.SSLContext | None:
    if tls and not url.takes_tls:
        raise ValueError(f"{url.scheme}:// has no TLS" + ": use wss://" * (url.scheme == "ws"))
    return (
        tls if isinstance(tls, ssl.SSLContext) else ssl.create_default_context() if tls or url.scheme == "wss" else None
    )


def parse_origins(given: Iterable[str]) -> set[str]:
    """As browsers send them."""
    origins = set()
    for origin in [given] if isinstance(given, str) else given:
        if not (match := re.fullmatch(r"([a-z][a-z0-9+.-]*://[^/*\s]+|null)/?", origin.strip().lower())):
            raise ValueError(f"{origin!r} is not an origin: write it as in https://example.org")
        origins.add(re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", match[1]))
    return origins
