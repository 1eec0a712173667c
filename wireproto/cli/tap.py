"""`wireproto tap`."""

import asyncio
import ssl
from functools import partial
from itertools import count

import click

from ..net.address import CONNECT_TIMEOUT, Url, parse_origins
from ..net.layers import stacked
from ..net.listening import bound, listen
from ..net.loop_dialing import dial
from ..net.signals import StopSignals
from ..net.sockets import raise_descriptor_limit, run
from ..protocol.wire import Wire
from ..registry import Found
from ..session.limits import Limits
from ..session.linger import Lingering
from ..session.link import Receiver, format_address
from ..traffic.live import RelayEnd
from . import options

MAX_SENDERS, SPARE = 1024, 64
_LIKE = {"udp": "udp", "ws": "ws", "wss": "ws"}  # how clients reach us by default, if not by TCP


@click.command()
@options.protocol_argument
@click.argument("address", metavar="ADDRESS")
@click.option("--port", type=options.PORT, default=0, help="Where clients connect.  [default: a free one]")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--listen", "given", metavar="URL", help="Where clients connect, in place of --host and --port.")
@options.origin_option
@options.text_option
@options.tls_options
def tap(
    found: Found,
    address: str,
    port: int,
    host: str,
    given: str | None,
    origins: tuple[str, ...],
    text: bool,
    tls: ssl.SSLContext | bool,
) -> None:
    """Relay clients to a server, passing every byte on unchanged, and show both directions decoded."""
    target, wire, numbers = options.resolve(found, address, text), Wire(found.protocol, text=text), count(1)
    here = options.resolve(found, given, text, True) if given else Url(_LIKE.get(target.scheme, "tcp"), host, port)
    if here.traits.is_datagram != target.traits.is_datagram or here.scheme == "wss":
        raise options.Failure(f"{here.scheme}:// cannot be relayed to {target.scheme}:// unchanged")
    with options.plain_errors():
        context, allowed = options.tls_for(tls, target), parse_origins(origins)

    async def connect(name: str, server: RelayEnd) -> None:
        try:
            with options.reaching(target):
                await dial(target, context, wire, server, CONNECT_TIMEOUT)
        except options.Failure as failure:
            click.echo(f"{name} {failure}", err=True)
            server.other.act(lambda link: link.reset())

    async def serve(url: Url) -> None:
        loop, connecting = asyncio.get_running_loop(), set[asyncio.Task[None]]()
        closing, endings = Lingering(loop, Limits().send_timeout, most=512), asyncio.Queue[OSError | None]()
        senders, most_senders = dict[str, RelayEnd](), raise_descriptor_limit(MAX_SENDERS + SPARE) - SPARE

        def begin(name: str, server: RelayEnd, peer: tuple[str, int]) -> None:
            click.echo(f"{name} connected from {format_address(peer)}")
            connecting.add(task := loop.create_task(connect(name, server)))
            task.add_done_callback(connecting.discard)

        def make_room(name: str, client: RelayEnd) -> None:
            """A datagram's sender never says that it has gone, and each holds a descriptor."""
            if len(senders) >= most_senders:
                senders.pop(quietest := max(senders, key=lambda other: senders[other].silence)).close_both()
                click.echo(f"{quietest} is the longest silent of {most_senders:,} clients, and is forgotten")
            senders[name] = client

        def relay() -> Receiver:
            name = f"#{next(numbers)}"
            client = RelayEnd(wire.from_client, partial(_show, click.style(f"{name} client:", "cyan")), loop, closing)
            server = RelayEnd(wire.from_server, partial(_show, click.style(f"{name} server:", "yellow")), loop, closing)
            client.pair(server)
            if url.scheme == "udp":
                make_room(name, client)
            client.act(lambda link: begin(name, server, link.address))
            return stacked(client, partial(_on_handshake, name), url, None, wire, is_client=False, origins=allowed)

        listener = await listen(url, relay, on_loss=endings.put_nowait)
        signals.notify(loop, first=partial(endings.put_nowait, None), second=lambda: None)
        click.echo(f"listening on {url.name} (to {target.name})")
        loss = await endings.get()
        await listener.close()
        if loss:
            raise options.Failure(str(loss.strerror))

    with StopSignals() as signals, bound(here) as url:
        run(serve(url))


def _on_handshake(name: str, error: Exception | None) -> None:
    if error:
        click.echo(f"{name} {error}", err=True)


def _show(label: str, *lines: str) -> None:
    click.echo("\n".join(f"{label} {line}" for line in lines))
