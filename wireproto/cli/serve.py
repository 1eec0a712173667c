"""`wireproto serve`."""

import logging
from importlib.util import find_spec
from typing import Any

import click

from ..net.server import Server
from ..registry import Found
from ..session.limits import Limits
from ..session.log import format_address
from .logs import BackgroundLog
from .options import (
    FILE,
    PORT,
    Failure,
    make_shared,
    pick,
    plain_errors,
    protocol_argument,
    require_handler,
    shared_type_of,
    tls_context,
    with_options_of,
)


@click.command(cls=with_options_of(shared_type_of, lambda found: Limits))
@protocol_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="Use 0.0.0.0 or :: to let others connect.")
@click.option("--port", type=PORT, help="For the framed wire; 0 picks a free one.  [default: the protocol's]")
@click.option("--text-port", type=PORT, help="For the plain wire, if there is one.")
@click.option("--seed", type=int, help="Make the server's random choices repeatable.")
@click.option("--drain", type=click.FloatRange(0), default=0, help="Seconds for running games to end on SIGTERM.")
@click.option("--tls-cert", type=FILE, help="Serve TLS with this PEM certificate chain.")
@click.option("--tls-key", type=FILE, help="Its key, unless that is in the same file.")
@click.option("--tls-client-ca", type=FILE, help="Demand of each client a certificate that this authority signed.")
@click.option("--proxy", "proxies", multiple=True, metavar="ADDRESS", help="Read a PROXY header from this address.")
@click.option("--agent-port", type=PORT, help="Answer HAProxy's checks here.")
@click.option("--metrics-port", type=PORT, help="Serve Prometheus metrics here.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
def serve(found: Found, drain: float, log_level: str, **values: Any) -> None:
    """Run a protocol's server, until Ctrl-C or SIGTERM.

    Name a PROTOCOL before --help to see its own options and the limits.
    """
    log = BackgroundLog(log_level.upper())
    logging.basicConfig(level=log.level, handlers=[log])
    tls_files = [values[name] for name in ("tls_client_ca", "tls_cert", "tls_key")]
    if values["metrics_port"] is not None and not find_spec("prometheus_client"):
        raise Failure("--metrics-port needs prometheus_client, from the `metrics` extra: pip install prometheus_client")
    direct = {
        name: values[name] for name in ("host", "port", "text_port", "seed", "proxies", "agent_port", "metrics_port")
    }
    with plain_errors():
        server = Server(
            require_handler(found),
            shared=make_shared(found, values),
            limits=Limits(**pick(values, Limits)),
            tls=tls_context(True, *tls_files) if any(tls_files) else None,
            **direct,
        )
        server._log = log.event
        server.run(drain=drain, ready=lambda: _announce(server))


def _announce(server: Server) -> None:
    labels = {
        "address": "framed",
        "text_address": "text",
        "agent_address": "agent",
        "metrics_address": "metrics",
    }
    served = {label: getattr(server, name) for name, label in labels.items() if hasattr(server, name)}
    lines = [f"listening on {format_address(address)} ({label})" for label, address in served.items()]
    for host in _reachable_hosts(server.address[0]):
        wires = [f"{format_address((host, served[w][1]))} ({w})" for w in ("framed", "text") if w in served]
        lines.append(f"others can connect to {' or '.join(wires)}")
    click.echo("\n".join(lines))


def _reachable_hosts(bound: str) -> list[str]:
    hosts = [bound]
    if bound in ("0.0.0.0", "::"):
        import ifaddr

        found = [ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips]
        hosts = [ip if isinstance(ip, str) else ip[0] for ip in found if isinstance(ip, str) or bound == "::"]
    return [host for host in hosts if not host.startswith(("127.", "fe80:")) and host != "::1"]
