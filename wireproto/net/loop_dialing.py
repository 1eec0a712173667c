"""Open a client's link to an address, on a loop."""

import asyncio
import ssl
from typing import Any

from ..protocol.wire import Wire
from ..session.link import Receiver
from .address import Url
from .dialing import connected
from .layers import stacked
from .lossy import LossyTransport
from .serial import SerialPort
from .tcp import TransportLink
from .udp import UdpTransport


async def dial(
    url: Url, tls: ssl.SSLContext | None, wire: Wire[Any, Any], receiver: Receiver, timeout: float, claim: Any = None
) -> LossyTransport | None:
    """Its receiver is congested whenever anything is unsent, so a send is over when the system has it."""
    loop, outcomes = asyncio.get_running_loop(), asyncio.Queue[Exception | None]()
    async with asyncio.timeout(timeout):
        if url.scheme == "serial":
            (line := await SerialPort.open(url, receiver)).transport.set_write_buffer_limits(0)
            return line
        if url.scheme == "udp":
            (port := await UdpTransport.open(await asyncio.to_thread(connected, url, timeout))).attach(None, receiver)
            return port
        bottom = stacked(receiver, outcomes.put_nowait, url, tls, wire, is_client=True, claim=claim)
        link = TransportLink(bottom)
        if url.opened:
            connect: Any = loop.create_unix_connection if url.scheme == "unix" else loop.create_connection
            await connect(lambda: link, sock=connected(url, timeout))
        elif url.scheme == "unix":
            await loop.create_unix_connection(lambda: link, sock=await asyncio.to_thread(connected, url, timeout))
        else:
            await loop.create_connection(lambda: link, url.host, url.port)
        link.transport.set_write_buffer_limits(0)
        try:
            if bottom is not receiver and (error := await outcomes.get()):
                raise error
        except BaseException:
            link.reset()
            raise
    return None
