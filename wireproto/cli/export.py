"""`wireproto export`."""

import sys
from importlib import import_module

import click

from ..registry import Found
from . import options


@click.command()
@options.protocol_argument
@click.option(
    "--format",
    "kind",
    type=click.Choice(["markdown", "vectors", "wireshark", "haproxy"], False),
    required=True,
)
@click.option("--node", "nodes", multiple=True, metavar="HOST:PORT[,AGENT[,TEXT[,WS]]]", help="haproxy: a server.")
@click.option("--host", default="127.0.0.1", show_default=True, help="haproxy: where it listens.")
@click.option("--port", type=options.PORT, help="haproxy: its port.  [default: the protocol's]")
@click.option("--text-port", type=options.PORT, help="haproxy: its port for the plain wire.")
@click.option("--ws-port", type=options.PORT, help="haproxy: its port for WebSocket and rooms.  [default: none]")
@click.option("--per-node", type=click.IntRange(1), default=5000, show_default=True, help="haproxy: players on a node.")
def export(
    found: Found,
    kind: str,
    nodes: tuple[str, ...],
    host: str,
    port: int | None,
    text_port: int | None,
    ws_port: int | None,
    per_node: int,
) -> None:
    """Write a spec, test vectors, a Wireshark dissector or an HAProxy configuration to stdout."""
    exporter = import_module(f"..export.{kind}", __package__)
    with options.plain_errors():
        extra = (found.reference, nodes, host, port, text_port, ws_port, per_node) if kind == "haproxy" else ()
        sys.stdout.buffer.write(exporter.export(found.protocol, *extra).encode())
