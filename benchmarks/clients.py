"""Both clients against asyncio streams with construct, as the client's own CPU for each message."""

import asyncio
import time

import uvloop

from wireproto import FRAME, AsyncClient, Client

from .load import serving
from .measure import ratio, table
from .peer_servers import BODY, Echo, Reading

VALUE = {"a": 7, "b": 1000, "c": 123456, "d": -5}
MESSAGE = Reading(**VALUE)
MESSAGES = 12_800


def blocking(address, depth):
    with Client(Echo, address) as client:
        for _ in range(MESSAGES // depth):
            client.send(*[MESSAGE] * depth)
            for _ in range(depth):
                assert client.receive().d == -5


async def asynchronous(address, depth):
    async with AsyncClient(Echo, address) as client:
        for _ in range(MESSAGES // depth):
            await client.send(*[MESSAGE] * depth)
            for _ in range(depth):
                assert (await client.receive()).d == -5


frame, body = FRAME.compile(), BODY.compile()


async def streams(address, depth):
    reader, writer = await asyncio.open_connection(*address)
    for _ in range(MESSAGES // depth):
        writer.write(b"".join([frame.build({"type": 1, "payload": body.build(VALUE)}) for _ in range(depth)]))
        await writer.drain()
        for _ in range(depth):
            header = await reader.readexactly(3)
            assert (
                body.parse(frame.parse(header + await reader.readexactly(header[1] << 8 | header[2])).payload).d == -5
            )
    writer.close()


def cost(client, address, depth):
    start = time.process_time()
    if (work := client(address, depth)) is not None:
        uvloop.run(work)
    return (time.process_time() - start) / MESSAGES


def main():
    rows = []
    with serving("bare", "echo") as server:
        for depth in (1, 64):
            runs = [
                [cost(client, server.address, depth) for client in (blocking, asynchronous, streams)] for _ in range(5)
            ]
            *ours, theirs = map(min, zip(*runs, strict=True))
            rows += [
                [name, depth, f"{t * 1e6:.2f}", ratio(theirs, t)]
                for name, t in zip(("Client", "AsyncClient"), ours, strict=True)
            ]
    table("Clients", ["client", "in flight", "µs CPU a message", "streams + construct"], rows)
