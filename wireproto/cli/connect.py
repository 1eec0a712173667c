"""`wireproto connect`."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ..codec.wire import Wire
from ..errors import DecodeError, EncodeError, brief
from ..net.address import CONNECT_TIMEOUT, client_tls
from ..registry import Found
from ..terminal.keyboard import is_live_terminal, stdin_lines
from ..traffic.live import describe_entry, watch
from ..traffic.notation import parse_message
from ..traffic.transcript import Entry
from . import options

PATIENCE = 2.0  # for the reply to a piped line, and for the last replies


@click.command()
@options.protocol_argument
@click.argument("address", metavar="HOST:PORT")
@options.text_option
@options.tls_option
@options.ca_option
def connect(found: Found, address: str, text: bool, tls: bool, tls_ca: Path | None) -> int:
    """Type messages to a server, as `Move cell=4` or `move 4`, and see its replies. Tab completes names."""
    target, secure = options.resolve(found, address, text), client_tls(options.tls_context(tls, tls_ca))
    session = _Session(found, Wire(found.protocol, text=text))

    async def main() -> None:
        with options.reaching(target):
            streams = await asyncio.wait_for(asyncio.open_connection(*target, ssl=secure), CONNECT_TIMEOUT)
        await session.run(*streams)

    with suppress(KeyboardInterrupt):
        asyncio.run(main())
    return int(session.failed)


class _Session:
    def __init__(self, found: Found, wire: Wire[Any, Any]) -> None:
        self.protocol, self.wire = found.protocol, wire
        self.heard = asyncio.Event()
        self.failed = False

    async def run(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        listening, typing = asyncio.create_task(self._listen(reader)), asyncio.create_task(self._type(writer))
        await asyncio.wait([listening, typing], return_when=asyncio.FIRST_COMPLETED)
        if not typing.done():
            typing.cancel()
            await asyncio.wait([typing])
            click.echo("The server closed the connection.", err=True)
        else:
            typing.result()
            with suppress(OSError, NotImplementedError):
                writer.write_eof()
            while not listening.done() and await self._hears():
                pass
        if listening.done():
            listening.result()
        writer.close()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        async for _ in watch(reader, self.wire.from_server, self._show):
            pass
        self.heard.set()

    def _show(self, entry: Entry) -> None:
        self.failed |= isinstance(entry, DecodeError)
        print(describe_entry(entry), flush=True)
        self.heard.set()

    async def _hears(self) -> bool:
        self.heard.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.heard.wait(), PATIENCE)
        return self.heard.is_set()

    async def _type(self, writer: asyncio.StreamWriter) -> None:
        channel, is_live = self.wire.from_client, is_live_terminal()
        async for line in self._prompt() if is_live else stdin_lines():
            try:
                data = parse_message(line.strip(), channel) if line.strip() else b""
            except (ValueError, EncodeError) as error:
                self.failed |= not is_live
                print(brief(str(error), 400), file=sys.stderr, flush=True)
                continue
            writer.write(data)
            if data and not is_live and self.protocol.exchanges[type(channel.decode(data))].listed:
                await self._hears()

    async def _prompt(self) -> AsyncIterator[str]:
        from ..terminal.prompt import message_prompt  # prompt_toolkit is slow to import

        async for line in message_prompt(self.wire.from_client.messages):
            yield line
