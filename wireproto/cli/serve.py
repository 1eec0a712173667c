"""`wireproto serve`."""

import logging
from collections.abc import Callable
from typing import Any

import click

from ..net.address import Url
from ..net.server import Server
from ..registry import Found
from ..session.limits import Limits
from .logs import BackgroundLog
from .options import (
    FILE,
    PORT,
    make_shared,
    origin_option,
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
@click.option("--listen", multiple=True, metavar="URL", help="Listen here, in place of the default ports. Repeatable.")
@click.option("--text-listen", multiple=True, metavar="URL", help="Likewise, for the plain wire.")
@origin_option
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
    names = ("host", "port", "text_port", "listen", "text_listen", "origins", "proxies", "agent_port", "metrics_port")
    direct = {name: values[name] for name in (*names, "seed")}
    with plain_errors():
        server = Server(
            require_handler(found),
            shared=make_shared(found, values),
            limits=Limits(**pick(values, Limits)),
            tls=tls_context(True, *tls_files) if any(tls_files) else None,
            **direct,
        )
        server._log = log.event
        server.run(
            drain=drain, ready=lambda: _announce(server, as_urls=bool(values["listen"] or values["text_listen"]))
        )


def _announce(server: Server, as_urls: bool) -> None:
    labels = {"address": "framed", "text_address": "text", "agent_address": "agent", "metrics_address": "metrics"}
    lines, invitations = [], dict[str, list[str]]()
    for name, url in server.served:
        is_wire, label = name in ("address", "text_address"), f" ({labels[name]})"
        show: Callable[[Url], str] = str if as_urls and is_wire else lambda url: url.name
        lines.append(f"listening on {show(url)}{'' if as_urls and name == 'address' else label}")
        for host in _reachable_hosts(url.host) if is_wire and url.host else ():
            invitations.setdefault(host, []).append(show(url._replace(host=host)) + label)
    click.echo("\n".join(lines + [f"others can connect to {' or '.join(each)}" for each in invitations.values()]))


def _reachable_hosts(bound: str) -> list[str]:
    hosts = [bound]
    if bound in ("0.0.0.0", "::"):
        import ifaddr

        found = [ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips]
        hosts = [ip if isinstance(ip, str) else ip[0] for ip in found if isinstance(ip, str) or bound == "::"]
    return [host for host in hosts if not host.startswith(("127.", "fe80:")) and host != "::1"]
