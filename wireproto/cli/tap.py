"""`wireproto tap`."""

import asyncio
import signal
from contextlib import suppress
from functools import partial
from itertools import count

import click

from ..net.acceptor import Acceptor
from ..net.sockets import listen, run, tune
from ..net.tcp import TransportLink
from ..protocol.wire import Wire
from ..registry import Found
from ..session.limits import Limits
from ..session.linger import Lingering
from ..session.log import format_address
from ..traffic.live import RelayEnd
from . import options


@click.command()
@options.protocol_argument
@click.argument("address", metavar="HOST:PORT")
@click.option("--port", type=options.PORT, default=0, help="Where clients connect.  [default: a free one]")
@click.option("--host", default="127.0.0.1", show_default=True)
@options.text_option
def tap(found: Found, address: str, port: int, host: str, text: bool) -> None:
    """Relay clients to a server, passing every byte on unchanged, and show both directions decoded."""
    target, wire, numbers = options.resolve(found, address, text), Wire(found.protocol, text=text), count(1)

    async def connect(name: str, server: RelayEnd) -> None:
        try:
            with options.reaching(target):
                await asyncio.get_running_loop().create_connection(lambda: TransportLink(server), *target)
        except options.Failure as failure:
            click.echo(f"{name} {failure}", err=True)
            server.other.act(lambda link: link.reset())

    async def serve() -> None:
        loop, connecting = asyncio.get_running_loop(), set[asyncio.Task[None]]()
        closing = Lingering(loop, Limits().send_timeout, most=512)

        def relay() -> RelayEnd:
            name = f"#{next(numbers)}"
            client = RelayEnd(wire.from_client, partial(_show, click.style(f"{name} client:", "cyan")), loop, closing)
            server = RelayEnd(wire.from_server, partial(_show, click.style(f"{name} server:", "yellow")), loop, closing)
            client.other, server.other = server, client
            client.act(lambda link: click.echo(f"{name} connected from {format_address(link.address)}"))
            connecting.add(task := loop.create_task(connect(name, server)))
            task.add_done_callback(connecting.discard)
            return client

        tune(listener := listen(host, port), keepalive=0)
        acceptor = Acceptor(listener, relay)
        click.echo(f"listening on {format_address(listener.getsockname())} (to {format_address(target)})")
        try:
            await asyncio.Event().wait()
        finally:
            await acceptor.close()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run(serve())


def _show(label: str, *lines: str) -> None:
    click.echo("\n".join(f"{label} {line}" for line in lines))
