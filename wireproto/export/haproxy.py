"""An HAProxy configuration that spreads a protocol over several servers, and keeps players together."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import printable
from ..net.address import parse_address
from ..protocol.declaration import AnyProtocol
from ..session.log import format_address

AGENT_OFFSET, TEXT_OFFSET = 1000, 2000
CHECKS = "check inter 1s fall 2 rise 1 agent-check agent-inter 250ms"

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


def export(
    protocol: AnyProtocol,
    reference: str,
    addresses: Sequence[str],
    host: str,
    port: int | None,
    text_port: int | None,
    per_node: int,
) -> str:
    if not addresses:
        raise ValueError("name each server with --node HOST:PORT")
    if not (port := port or protocol.port):
        raise ValueError(f"{protocol.name} has no default port: give --port")
    nodes, name = [_node(protocol, address) for address in addresses], re.sub(r"[^\w-]", "_", protocol.name)
    has_text = protocol.text_framing is not None
    ports = Counter(
        (node.host, number) for node in nodes for number in [node.port, node.agent_port, *[node.text_port] * has_text]
    )
    if clashes := [place for place, count in ports.items() if count > 1 or place[1] > 65535]:
        raise ValueError(
            f"{format_address(clashes[0])} is used twice or is no port: give HOST:PORT,AGENT_PORT,TEXT_PORT"
        )
    lines = [f"# HAProxy for {name}. Start the nodes with:"]
    for node in nodes:
        proxy = node.host if node.host in ("127.0.0.1", "::1") else "HAPROXY_ADDRESS"
        command = f"wireproto serve {shlex.quote(reference)} --host {node.host} --port {node.port}"
        command += f" --text-port {node.text_port}" * has_text
        lines.append(printable(f"#   {command} --agent-port {node.agent_port} --proxy {proxy} --drain 600"))
    lines.append(DEFAULTS)
    per_node += per_node % 2  # an odd seat would part a pair
    lines += _listener(name, (host, port), nodes, [node.port for node in nodes], per_node)
    if has_text and (text_port := text_port or protocol.text_port):
        lines += [
            "",
            *_listener(f"{name}-text", (host, text_port), nodes, [node.text_port for node in nodes], per_node),
        ]
    return "\n".join(lines) + "\n"


def _node(protocol: AnyProtocol, text: str) -> Node:
    address, *others = text.split(",")
    scheme, host, port, *_ = parse_address(address, protocol.port)
    if scheme != "tcp":
        raise ValueError(f"a node is HOST or HOST:PORT, not {address!r}")
    if len(others) > 2 or not all(other.strip().isdecimal() for other in others):
        raise ValueError(f"{text!r} is not a node: write HOST:PORT, or HOST:PORT,AGENT_PORT,TEXT_PORT")
    usual_text_port = protocol.text_port if port == protocol.port else 0
    defaults = [port + AGENT_OFFSET, usual_text_port or port + TEXT_OFFSET]
    return Node(host, port, *map(int, others), *defaults[len(others) :])


def _listener(name: str, address: tuple[str, int], nodes: list[Node], ports: list[int], per_node: int) -> list[str]:
    names = [f"node{number}" for number in range(1, len(nodes) + 1)]
    return [
        f"listen {name}",
        f"    bind {format_address(address)}",
        "    # Fill one node before the next, so that players meet.",
        "    balance first",
        "    # A node doubles its weight while a player waits there for an opponent.",
        *(f"    use-server {node} if {{ srv_uweight({name}/{node}) gt 1 }}" for node in names),
        "    # Checks go to the agent port, so they take no seat.",
        f"    default-server send-proxy-v2 maxconn {per_node} {CHECKS}",
        *(
            f"    server {server} {format_address((node.host, port))}"
            f" port {node.agent_port} agent-port {node.agent_port}"
            for server, node, port in zip(names, nodes, ports, strict=True)
        ),
    ]
