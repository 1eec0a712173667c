"""Each link with each client, against `wireproto serve` in another process; and WebSocket against websockets."""

import asyncio
import ssl
import struct
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import uvloop
import websockets

from tests.helpers import WIREPROTO, running
from tests.net.cables import Cable
from tests.net.echo import Echo, Echoing
from tests.net.rigs import certificate
from wireproto import AsyncClient, Client

from .measure import ratio, table

JOBS = {  # bytes, how many are in flight, and rounds
    "20 B": (20, 1, 1500),
    "20 B, 50 in flight": (20, 50, 100),
    "5 KB": (5000, 1, 1000),
    "50 KB": (50_000, 1, 200),
}


def blocking(address, tls, message, depth, rounds):
    with Client(Echoing, address, tls=tls) as client:
        start = time.perf_counter()
        for _ in range(rounds):
            if depth == 1:
                assert client.request(message) == message
            else:
                client.send(*[message] * depth)
                assert all(client.receive() == message for _ in range(depth))
        return time.perf_counter() - start


async def asynchronous(address, tls, message, depth, rounds):
    async with AsyncClient(Echoing, address, tls=tls) as client:
        start = time.perf_counter()
        for _ in range(rounds):
            if depth == 1:
                assert await client.request(message) == message
            else:
                await client.send(*[message] * depth)
                assert all([await client.receive() == message for _ in range(depth)])
        return time.perf_counter() - start


def frame(data):
    return struct.pack(">BH", 1, len(data)) + data


async def by_hand(address, tls, message, depth, rounds):
    async with websockets.connect(address, compression=None, proxy=None, max_queue=None) as socket:
        start = time.perf_counter()
        for _ in range(rounds):
            for _ in range(depth):
                await socket.send(frame(message.data))
            assert all([(await socket.recv())[3:] == message.data for _ in range(depth)])
        return time.perf_counter() - start


async def serve_by_hand():
    async def echo(socket):
        async for data in socket:
            await socket.send(frame(data[3:]))

    async with websockets.serve(echo, "127.0.0.1", 0, compression=None, max_queue=None) as server:
        print(f"listening on ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
        await server.serve_forever()


def cost(client, address, tls, job):
    size, depth, rounds = JOBS[job]
    seconds = client(address, tls, Echo(bytes(size)), depth, rounds)
    return (uvloop.run(seconds) if asyncio.iscoroutine(seconds) else seconds) / depth / rounds


def servers(stack):
    """For each link, its address and the client's TLS."""

    def start(*command):
        return stack.enter_context(running(*command)).stdout.readline().split()[2]

    def ours(url, *options):
        return start(*WIREPROTO, "serve", "tests.net.echo:Echoer", "--listen", url, "--log-level", "error", *options)

    folder, cable = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Cable())
    trusting = ssl.create_default_context(cafile=(path := certificate(folder)))
    trusting.check_hostname = False
    ours(cable.urls[0])
    return {
        "TCP": (ours("tcp://127.0.0.1:0"), False),
        "TLS": (ours("tcp://127.0.0.1:0", "--tls-cert", path), trusting),
        "Unix": (ours(f"unix://{folder}/socket"), False),
        "UDP": (ours("udp://127.0.0.1:0"), False),
        "WebSocket": (ours("ws://127.0.0.1:0"), False),
        "WebSocket, TLS": (ours("wss://127.0.0.1:0", "--tls-cert", path), trusting),
        "serial, on two ptys": (cable.urls[1], False),
        "by hand": (start(sys.executable, "-m", __name__), False),
    }


def main():
    with ExitStack() as stack:
        links = servers(stack)
        theirs = links.pop("by hand")

        def best(job, *contenders):
            rounds = [[cost(*contender, job) for contender in contenders] for _ in range(3)]
            return map(min, zip(*rounds, strict=True))

        def cell(link, job):
            return " / ".join(f"{t * 1e6:,.1f}" for t in best(job, (blocking, *link), (asynchronous, *link)))

        rows = ([name, *(cell(link, job) for job in JOBS)] for name, link in links.items())
        table("Links: µs a message, for Client / AsyncClient", ["link", *JOBS], rows)
        pairs = (best(job, (by_hand, *theirs), (asynchronous, *links["WebSocket"])) for job in JOBS)
        table("WebSocket", ["against", *JOBS], [["websockets", *(ratio(*pair) for pair in pairs)]])


if __name__ == "__main__":
    uvloop.run(serve_by_hand())
