"""`wireproto tap`."""

import asyncio
import signal
from contextlib import suppress
from itertools import count
from typing import Any

import click

from ..codec.wire import Channel, Wire
from ..net.sockets import listen
from ..registry import Found
from ..session.host import format_address
from ..traffic.live import describe_entry, watch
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

    async def relay(client_reader: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        name = f"#{next(numbers)}"
        try:
            with options.reaching(target):
                server_reader, server = await asyncio.open_connection(*target)
        except options.Failure as failure:
            click.echo(f"{name} {failure}", err=True)
        else:
            click.echo(f"{name} connected from {format_address(client.get_extra_info('peername'))}")
            await asyncio.gather(
                _pass_on(f"{name} client:", "cyan", client_reader, server, wire.from_client),
                _pass_on(f"{name} server:", "yellow", server_reader, client, wire.from_server),
            )
            server.close()
        client.close()

    async def serve() -> None:
        relays: set[asyncio.Task[None]] = set()

        def start(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            relays.add(task := asyncio.create_task(relay(reader, writer)))
            task.add_done_callback(relays.discard)

        server = await asyncio.start_server(start, sock=listen(host, port))
        click.echo(f"listening on {format_address(server.sockets[0].getsockname())} (to {format_address(target)})")
        await asyncio.Event().wait()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(serve())


async def _pass_on(
    label: str, colour: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, channel: Channel[Any]
) -> None:
    label = click.style(label, fg=colour)
    with suppress(OSError):
        async for data in watch(reader, channel, lambda entry: click.echo(f"{label} {describe_entry(entry)}")):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    click.echo(f"{label} (closed)")
