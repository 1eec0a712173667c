"""Load from bare sockets on loopback, and what it costs a server in another process. Linux only."""

import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from wireproto.net.sockets import raise_descriptor_limit

READING = bytes.fromhex("01000b 07 03e8 0001e240 fffffffb")
WINDOW = 64  # connections with a request in flight
OURS = {"game": "tictactoe", "echo": "benchmarks.peer_servers:Echoer", "async": "benchmarks.peer_servers:AsyncEchoer"}
DRAW = [0, 1, 2, 4, 3, 5, 7, 6, 8]

raise_descriptor_limit(20_000)


class Process:
    def __init__(self, process):
        self.pid, self.address = process.pid, ("127.0.0.1", int(re.search(rb":(\d+)", process.stdout.readline())[1]))

    @property
    def cpu(self):
        """Of all its threads."""
        return (
            sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{self.pid}/task").glob("*/schedstat")) / 1e9
        )

    @property
    def memory(self):
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * 4096

    def connect(self):
        connection = socket.socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 30, 0))
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # or ports run out
        connection.connect(self.address)
        return connection


@contextmanager
def serving(name, job, *options):
    """Ours is run as users run it, with its log going to a file."""
    command = ["benchmarks.peer_servers", name, job]
    if name == "ours":
        command = ["wireproto", "serve", OURS[job], "--port", "0", *options]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            yield Process(process)
        finally:
            process.kill()


def frame(kind, text):
    return struct.pack(">BH", kind, len(text)) + text.encode()


def expect(connection, data):
    assert connection.recv(len(data), socket.MSG_WAITALL) == data


def windows(items, size=WINDOW):
    return [items[start : start + size] for start in range(0, len(items), size)]


def echo(connections, depth, rounds):
    """The latency of each request of `depth` messages."""
    request, latencies = READING * depth, []
    for window in windows(connections) * rounds:
        sent = [(connection.send(request), time.perf_counter()) for connection in window]
        for connection, (_, start) in zip(window, sent, strict=True):
            expect(connection, request)
            latencies.append(time.perf_counter() - start)
    return latencies


def seat(server, games):
    pairs = []
    for _ in range(games):
        pairs.append(pair := (server.connect(), server.connect()))
        for connection, mark in zip(pair, "XO", strict=True):
            connection.send(frame(1, "HELLO"))
            expect(connection, frame(0x81, f"HELLO {mark}"))
    return pairs


def play(pairs, cells=DRAW):
    """The latency of each move, until both players have it."""
    latencies = []
    for turn, cell in enumerate(cells):
        move = frame(2, f"MOVE {cell}")
        moved = frame(0x82, f"MOVE {'OX'[turn % 2]} {cell}") + frame(0x85, "GAMEOVER DRAW") * (turn == 8)
        for window in windows(pairs, WINDOW // 2):
            sent = [(pair[1 - turn % 2].send(move), time.perf_counter()) for pair in window]
            for (x, o), (_, start) in zip(window, sent, strict=True):
                expect(x, moved)
                expect(o, moved)
                latencies.append(time.perf_counter() - start)
    return latencies


def close(connections):
    for connection in connections:
        connection.close()


def percentiles(latencies):
    ordered = sorted(latencies)
    return " / ".join(f"{ordered[int(len(ordered) * share)] * 1e6:,.0f}" for share in (0.5, 0.99))
