"""`wireproto connect`."""

import asyncio
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from math import inf
from typing import Any

import click

from ..errors import ConnectionClosed, DecodeError, EncodeError, StateError, brief
from ..net.address import CONNECT_TIMEOUT
from ..net.loop_driver import LoopDriver
from ..protocol.wire import Wire
from ..registry import Found
from ..session.closing import finishing, loss
from ..session.lossy_calls import LossyCalls
from ..session.mailbox import MAX_UNREAD
from ..terminal.keyboard import StdinLines, is_live_terminal
from ..traffic.live import describe_entry
from ..traffic.notation import parse_message
from . import options

REPLY_WAIT = 2.0  # for the reply to a piped line, and for the last messages
NEXT_LINE_WAIT = 0.2  # to see whether the pipe holds more, once the server has closed


@click.command()
@options.protocol_argument
@click.argument("address", metavar="ADDRESS")
@options.text_option
@options.tls_options
def connect(found: Found, address: str, text: bool, tls: ssl.SSLContext | bool) -> int:
    """Type messages to a server, as `Move cell=4` or `move 4`, and see its replies. Tab completes names."""
    target = options.resolve(found, address, text)

    async def main() -> bool:
        driver = LoopDriver(Wire(found.protocol, text=text), MAX_UNREAD, target)
        with options.reaching(target):
            await driver.open(options.tls_for(tls, target), CONNECT_TIMEOUT)
        return await _Session(driver).run()

    with suppress(KeyboardInterrupt):
        return int(not asyncio.run(main()))
    return 0


class _Session:
    def __init__(self, driver: LoopDriver) -> None:
        self.driver, self.connection = driver, driver.connection
        self.connection.stop_checking()
        self.is_live = is_live_terminal()
        self.heard = asyncio.Event()
        self.last_heard: Any = None
        self.is_well = True

    async def run(self) -> bool:
        """Say whether all that was typed reached the server, and all that came back could be read."""
        listening, typing = asyncio.create_task(self._listen()), asyncio.create_task(self._type())
        listening.add_done_callback(lambda _: self.heard.set())
        await asyncio.wait([listening, typing], return_when=asyncio.FIRST_COMPLETED)
        if not typing.done():
            await asyncio.wait([typing], timeout=0 if self.is_live else NEXT_LINE_WAIT)
            if typing.cancel():
                await asyncio.wait([typing])
            click.echo("The server closed the connection.", err=True)
        try:
            if not typing.cancelled():
                typing.result()
            await self.driver.wait(finishing(self.connection, None))
            while not listening.done() and await self._hears():
                pass
            await self.driver.close(None)
            await listening
            if lost := loss(self.connection, self.last_heard):
                raise lost
            if isinstance(calls := self.connection.calls, LossyCalls) and calls.unanswered and not self.is_live:
                self._complain(f"{calls.unanswered:,} of the requests that were sent got no reply")
        except BrokenPipeError:
            raise
        except OSError as error:
            self._complain(str(error))
            self.connection.abandon(error)
            await asyncio.gather(listening, return_exceptions=True)
        return self.is_well

    async def _listen(self) -> None:
        with suppress(ConnectionClosed):
            while True:
                await self.driver.wait(self.connection.receiving(inf))
                try:
                    self.last_heard = self.connection.take()
                except DecodeError as error:
                    self.last_heard, self.is_well = error, False
                print(describe_entry(self.last_heard), flush=not self.connection.inbox)
                self.heard.set()

    async def _hears(self) -> bool:
        self.heard.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(REPLY_WAIT):
                await self.heard.wait()
        return self.heard.is_set()

    async def _type(self) -> None:
        connection, number = self.connection, 0
        channel = connection.wire.from_client
        async for line in self._prompt() if self.is_live else StdinLines():
            number += 1
            if not line.strip():
                continue
            if connection.ending:
                self._complain(f"line {number} and any after it were not sent: {connection.ending}")
                return
            due = self._replies_due()
            try:
                message = parse_message(line.strip(), channel)
                await self.driver.wait(connection.sending([message], inf))
            except (ValueError, EncodeError, StateError) as error:
                self._complain(str(error), is_fault=not self.is_live)
            while not self.is_live and self._replies_due() > due and not connection.ending and await self._hears():
                pass

    def _replies_due(self) -> int:
        calls = self.connection.calls
        return calls.in_order + len(calls.by_id)

    async def _prompt(self) -> AsyncIterator[str]:
        from ..terminal.prompt import message_prompt  # prompt_toolkit is slow to import

        async for line in message_prompt(self.connection.wire.from_client.messages):
            yield line

    def _complain(self, problem: str, is_fault: bool = True) -> None:
        self.is_well &= not is_fault
        print(brief(problem, 400), file=sys.stderr, flush=True)
