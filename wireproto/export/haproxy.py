"""An HAProxy configuration that spreads a protocol over several servers, and keeps players together."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import printable
from ..net.address import parse_address
from ..net.seat import DRAINED_HEADER, NODE_HEADER, ROOM_HEADER, SEAT, TICKET
from ..protocol.declaration import AnyProtocol
from ..session.link import format_address

AGENT_OFFSET, TEXT_OFFSET, WEB_OFFSET = 1000, 2000, 3000
AGENT = "agent-check agent-inter 250ms"
HEADROOM = 16  # places past --per-node, for a waiting player's opponent and for those who come back
SEAT_NAME = "req.hdr(sec-websocket-protocol,-1)"
NODE_FORM = "HOST:PORT,AGENT_PORT,TEXT_PORT,WS_PORT"
_HTTP = (
    "    mode http",
    "    timeout http-request 10s",
    "    http-reuse never",
    "    retry-on conn-failure 503",
    "    stick-table type binary len 20 size 1m expire 24h peers reload",
)
ROOM_NAME = "var(txn.room),url_dec,lower,ltrim(/),rtrim(/),sha1"

PEERS = """
global
    localpeer this

# On a reload, the old process tells the new one through this port where each room and seat is.
peers reload
    peer this 127.0.0.1:{port}"""

DEFAULTS = """
defaults
    mode tcp
    option redispatch 1
    option clitcpka
    retries 3
    timeout connect 2s
    timeout queue 1m
    # The nodes keep the real time limits: a player may wait long for an opponent.
    timeout client 24h
    timeout server 24h
    timeout client-fin 30s
"""


class Node(NamedTuple):
    host: str
    port: int
    agent_port: int
    text_port: int
    web_port: int


def export(
    protocol: AnyProtocol,
    reference: str,
    addresses: Sequence[str],
    host: str,
    port: int | None,
    text_port: int | None,
    web_port: int | None,
    per_node: int,
) -> str:
    if not addresses:
        raise ValueError("name each server with --node HOST:PORT")
    if not (port := port or protocol.port):
        raise ValueError(f"{protocol.name} has no default port: give --port")
    nodes = {f"node{number}": _node(protocol, address) for number, address in enumerate(addresses, 1)}
    name, has_text = re.sub(r"[^\w-]", "_", protocol.name), protocol.text_framing is not None
    used = ["port", "agent_port", *["text_port"] * has_text, *["web_port"] * bool(web_port)]
    places = Counter((node.host, getattr(node, kind)) for node in nodes.values() for kind in used)
    if clashes := [place for place, count in places.items() if count > 1 or place[1] > 65535]:
        raise ValueError(f"{format_address(clashes[0])} is used twice or is no port: give {NODE_FORM}")
    lines = [f"# HAProxy for {name}. Start the nodes with:"]
    for node in nodes.values():
        proxy = node.host if node.host in ("127.0.0.1", "::1") else "HAPROXY_ADDRESS"
        command = f"wireproto serve {shlex.quote(reference)} --host {node.host} --port {node.port}"
        command += f" --text-port {node.text_port}" * has_text
        command += f" --listen ws://{format_address((node.host, node.web_port))}" * bool(web_port)
        lines.append(printable(f"#   {command} --agent-port {node.agent_port} --proxy {proxy} --drain 600"))
    text_port = (text_port or protocol.text_port) * has_text
    wires = {name: (port, "port"), f"{name}-text": (text_port, "text_port"), f"{name}-ws": (web_port, "web_port")}
    cluster = _Cluster(name, nodes, [wire for wire in wires if wires[wire][0]], per_node + per_node % 2)
    if web_port:
        peers_port = web_port + AGENT_OFFSET if web_port + AGENT_OFFSET <= 65535 else web_port - AGENT_OFFSET
        while any(peers_port == taken for taken in (port, text_port, *(number for _, number in places))):
            peers_port -= 1
        lines.append(PEERS.format(port=peers_port))
    lines.append(DEFAULTS)
    for wire in cluster.wires:
        number, kind = wires[wire]
        lines += [f"listen {wire}", f"    bind {format_address((host, number or 0))}"]
        lines += cluster.web_listener(wire) if kind == "web_port" else cluster.filling(wire)
        lines += [*cluster.servers(wire, kind), ""]
    if web_port:
        lines += [*cluster.rooms(), *cluster.servers(f"{name}-rooms", "web_port"), ""]
    return "\n".join([*lines, *cluster.states()]) + "\n"


def _node(protocol: AnyProtocol, text: str) -> Node:
    address, *others = text.split(",")
    scheme, host, port, *_ = parse_address(address, protocol.port)
    if scheme != "tcp":
        raise ValueError(f"a node is HOST or HOST:PORT, not {address!r}")
    if len(others) > 3 or not all(other.strip().isdecimal() for other in others):
        raise ValueError(f"{text!r} is not a node: write HOST:PORT, or {NODE_FORM}")
    usual_text_port = protocol.text_port if port == protocol.port else 0
    defaults = [port + AGENT_OFFSET, usual_text_port or port + TEXT_OFFSET, port + WEB_OFFSET]
    return Node(host, port, *map(int, others), *defaults[len(others) :])


class _Cluster(NamedTuple):
    name: str
    nodes: dict[str, Node]
    wires: list[str]
    per_node: int
    """Even, since an odd place would part a pair."""

    def filling(self, wire: str, only: str = "") -> Iterator[str]:
        def rule(node: str, *conditions: str) -> str:
            return f"    use-server {node} if {only}{{ nbsrv({self.name}-{node}) gt 0 }} {' '.join(conditions)}"

        def has_under(node: str, count: int) -> str:
            return f"{{ srv_conn({wire}/{node}) lt {count} }}"

        yield "    # A node doubles its weight while a player waits there, who may have come by another wire."
        for node in self.nodes:
            waits = f"{{ srv_uweight({wire}/{node}) gt 1 }}"
            yield rule(node, waits, has_under(node, self.per_node))
            for other in (other for other in self.wires if other != wire):
                yield rule(node, waits, has_under(node, self.per_node + 2), f"{{ srv_conn({other}/{node}) gt 0 }}")
        yield "    # Fill one node before the next, so that players meet. One that drains has no weight."
        for node in self.nodes:
            yield rule(node, f"{{ srv_uweight({wire}/{node}) gt 0 }}", has_under(node, self.per_node))
        yield "    balance first"

    def web_listener(self, wire: str) -> Iterator[str]:
        yield from _HTTP
        yield f"    use_backend {self.name}-rooms if {{ path_reg [^/] }}"
        yield "    # A player who comes back has the same name for its seat, and a ticket."
        yield f"    stick on {SEAT_NAME},sha1 if {{ {SEAT_NAME} -m beg {SEAT} }}"
        yield f"    acl returns req.hdr(sec-websocket-protocol) -m beg {TICKET}"
        yield from self.filling(wire, "!returns ")

    def rooms(self) -> Iterator[str]:
        yield f"backend {self.name}-rooms"
        yield from _HTTP
        yield "    http-request set-var(txn.room) path"
        yield f"    http-request set-var(txn.room) req.fhdr({ROOM_HEADER})"
        yield f"    http-send-name-header {NODE_HEADER}"
        for node in self.nodes:
            yield f"    http-request add-header {DRAINED_HEADER} {node} if {{ nbsrv({self.name}-{node}) eq 0 }}"
        yield "    # A room stays on its node even while that drains, which answers 503 once the room has ended."
        yield from [f"    stick on {ROOM_NAME}", f"    balance hash {ROOM_NAME}", "    hash-type consistent"]

    def servers(self, wire: str, kind: str) -> Iterator[str]:
        limit = f" maxconn {self.per_node + HEADROOM}" * (kind != "web_port")
        yield f"    default-server send-proxy-v2{limit} {AGENT}"
        yield from ["    # Checks go to the agent port, so they take no seat."] * (wire == self.name)
        for name, node in self.nodes.items():
            own = f"check inter 1s fall 2 rise 1 port {node.agent_port}"
            check = own if wire == self.name else f"track {self.name}/{name}"
            address = format_address((node.host, getattr(node, kind)))
            yield f"    server {name} {address} {check} agent-port {node.agent_port}"

    def states(self) -> Iterator[str]:
        yield "# These take no players. Each counts its node only while that is up, and not set to drain or maint."
        for name, node in self.nodes.items():
            yield f"backend {self.name}-{name}"
            yield f"    server state {format_address((node.host, node.port))} track {self.name}/{name}"
