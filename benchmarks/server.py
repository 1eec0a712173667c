"""Server CPU for each message, against Twisted, asyncio streams with construct, and a bare uvloop echo."""

from contextlib import ExitStack

from . import load
from .measure import ratio, table

PEERS = ["twisted", "streams", "bare"]
DEPTH = 64
ROUNDS = 3


def compare(names, job, work):
    """`work(server)` gives (CPU seconds a message, latencies). Servers take turns, and each one's best counts."""
    with ExitStack() as stack:
        servers = {name: stack.enter_context(load.serving(name, job)) for name in names}
        results = [{name: work(server) for name, server in servers.items()} for _ in range(ROUNDS)]
    best = {name: min((result[name] for result in results), key=lambda pair: pair[0]) for name in names}
    cost, latencies = best["ours"]
    ratios = [ratio(best[name][0], cost) for name in names[1:]]
    return [f"{cost * 1e6:.2f}", *ratios, load.percentiles(latencies), load.percentiles(best["twisted"][1])]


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
        return (server.cpu - before) / (len(latencies) * 11 / 9), latencies

    return work


def main():
    latency = ["latency p50 / p99, µs", "Twisted's"]
    cases = [(count, 1) for count in (1, 64, 1000, 10_000)] + [(count, DEPTH) for count in (1, 64, 10_000)]
    table(
        "Server: echo of four integers",
        [
            "connections",
            "in flight on each",
            "µs CPU a message",
            "Twisted",
            "streams + construct",
            "bare uvloop",
            *latency,
        ],
        ([f"{count:,}", depth, *compare(["ours", *PEERS], "echo", echoing(count, depth))] for count, depth in cases),
    )
    table(
        "Server: whole games of tic-tac-toe, connecting included",
        ["connections", "µs CPU a message", "Twisted", "streams + construct", *latency],
        ([f"{count:,}", *compare(["ours", *PEERS[:2]], "game", playing(count))] for count in (2, 64, 1000, 10_000)),
    )
