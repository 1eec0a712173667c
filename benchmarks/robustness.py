"""What bad peers cost the others, and memory: for each seated player, and over a soak."""

import multiprocessing
import random
import socket
import ssl
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.net.rigs import certificate

from . import load
from .measure import table

SECONDS = 3
SOAK_GAMES, SOAK_BATCH = 200_000, 200
ATTACKS = {
    "none": b"",
    "floods with messages": load.READING * 20_000,
    "floods with a bad message after each good one": (load.READING + b"\1\0\0") * 20_000,
    "floods and never reads": load.READING * 20_000,
    "drips one byte at a time": b"\1",
}


def misbehave(server, name):
    connection, deadline = server.connect(), time.monotonic() + SECONDS + 1
    connection.setblocking(False)
    rest = memoryview(b"")
    while time.monotonic() < deadline and ATTACKS[name]:
        with suppress(BlockingIOError):
            rest = rest or memoryview(ATTACKS[name])
            rest = rest[connection.send(rest) :]
        with suppress(BlockingIOError):
            while "never reads" not in name and connection.recv(1 << 20):
                pass
        time.sleep(0.0002)


def beside(name):
    with load.serving("ours", "echo") as server:
        others, latencies = [server.connect() for _ in range(8)], []
        load.echo(others, 1, 100)
        before, peer = (
            server.memory,
            multiprocessing.get_context("fork").Process(target=misbehave, args=(server, name)),
        )
        peer.start()
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            latencies += load.echo(others, 1, 1)
            time.sleep(0.001)
        growth = server.memory - before
        peer.join()
        assert peer.exitcode == 0, "the peer was dropped, so it put no load on the server"
        return name, load.percentiles(latencies), f"{growth / 2**20:.1f}"


def seated(*options, client=lambda server: server.connect()):
    """Bytes for each of 10,000 players, who have all been told their marks."""
    with load.serving("ours", "game", *options) as server, ExitStack() as stack:

        def join(count):
            for _ in range(count):
                (player := stack.enter_context(client(server))).send(load.frame(1, "HELLO"))
                assert b"HELLO" in player.recv(100)

        join(20)
        before = server.memory
        join(10_000)
        return (server.memory - before) / 10_000


def seated_with_tls():
    with tempfile.TemporaryDirectory() as folder:
        context = ssl.create_default_context(cafile=(path := certificate(Path(folder))))

        def client(server):
            return context.wrap_socket(server.connect(), server_hostname="localhost")

        return seated("--tls-cert", path, client=client)


def soak():
    """In half of the games a player drops at a random point, and the other must be told that it has won."""
    dice, memory = random.Random(0), []
    with load.serving("ours", "game") as server:
        for _ in range(SOAK_GAMES // SOAK_BATCH):
            pairs = load.seat(server, SOAK_BATCH)
            whole, broken = pairs[::2], pairs[1::2]
            load.play(whole)
            load.play(broken, load.DRAW[: dice.randrange(8)])
            for pair in broken:
                leaver, stayer = dice.sample(pair, 2)
                leaver.close() if dice.random() < 0.5 else leaver.shutdown(socket.SHUT_WR)
                load.expect(stayer, load.frame(0x85, "GAMEOVER WIN"))
            load.close(connection for pair in pairs for connection in pair)
            memory.append(server.memory / 2**20)
    return memory[len(memory) // 10], memory[len(memory) // 2], memory[-1]


def main():
    table(
        "One bad peer",
        ["the peer", "the others' latency p50 / p99, µs", "server's growth, MiB"],
        map(beside, ATTACKS),
    )
    print(f"\nMemory for each of 10,000 seated players: {seated() / 1024:.1f} KiB.")
    print(f"With TLS: {seated_with_tls() / 1024:.1f} KiB.")
    print("Memory after 20,000, 100,000 and 200,000 games: {:.1f}, {:.1f} and {:.1f} MiB.".format(*soak()))
