"""Server CPU, against servers written by hand on uvloop, Twisted and asyncio streams, and a bare uvloop echo."""

from contextlib import ExitStack

from . import load
from .measure import ratio, table

PEERS = {"by_hand": "uvloop", "twisted": "Twisted", "streams": "streams + construct"}
LATENCY = "latency p50 / p99, µs"
DEPTH = 64
ROUNDS = 3


def compare(contenders, work):
    """Our cost, each other's ratio to it, and our latency. `work(server)` gives CPU seconds and latencies."""
    with ExitStack() as stack:
        servers = [stack.enter_context(load.serving(*contender)) for contender in contenders]
        rounds = [[work(server) for server in servers] for _ in range(ROUNDS)]
    (cost, latencies), *others = map(min, zip(*rounds, strict=True))
    return [f"{cost * 1e6:.2f}", *(ratio(other, cost) for other, _ in others), load.percentiles(latencies)]


def echoing(count, depth):
    def work(server):
        connections = [server.connect() for _ in range(count)]
        load.echo(connections, 1, 1)
        before = server.cpu
        latencies = load.echo(connections, depth, max(1, (10_000 if depth == 1 else 1000) // count))
        cost = (server.cpu - before) / len(latencies) / depth
        load.close(connections)
        return cost, latencies

    return work


def playing(count):
    def work(server):
        before, latencies = server.cpu, []
        for _ in range(max(1, 1000 // count)):
            pairs = load.seat(server, count // 2)
            latencies += load.play(pairs)
            load.close(connection for pair in pairs for connection in pair)
        return (server.cpu - before) / (len(latencies) / len(load.DRAW)), latencies

    return work


def main():
    echoes = [("ours", "echo"), ("ours", "async"), *((name, "echo") for name in [*PEERS, "bare"])]
    cases = [(count, 1) for count in (1, 64, 1000, 10_000)] + [(count, DEPTH) for count in (1, 64, 10_000)]
    table(
        "Server: echo of four integers",
        ["connections", "in flight on each", "µs a message", "ours, `async`", *PEERS.values(), "bare echo", LATENCY],
        ([f"{count:,}", depth, *compare(echoes, echoing(count, depth))] for count, depth in cases),
    )
    games = [(name, "game") for name in ["ours", *PEERS]]
    table(
        "Server: whole games of tic-tac-toe, connecting included",
        ["connections", "µs a game", *PEERS.values(), LATENCY],
        ([f"{count:,}", *compare(games, playing(count))] for count in (2, 64, 1000, 10_000)),
    )
