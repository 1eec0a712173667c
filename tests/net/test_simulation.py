"""Async clients and a server in memory, through splits, delays, congestion, resets, timeouts and cancellations."""

import asyncio
import os
from collections import Counter
from contextlib import aclosing, suppress
from functools import partial
from itertools import count
from random import Random

import pytest

from wireproto import AsyncClient, ConnectionClosed, ConnectionLost, Handler, TooManyUnread, concurrent
from wireproto.net import loop_driver
from wireproto.net.layers import stacked
from wireproto.net.seat_handshake import SeatRegistry
from wireproto.session.connection import Connection
from wireproto.testing import MemoryServer
from wireproto.testing.pipes import Pipe

from .depot import PART, ById, Clerk, End, Fetch, Get, InOrder, List, Note, Poke, Push, Put, Row, Value

SEEDS = 5000 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 60


def handler_for(protocol, random):
    async def pause():
        await asyncio.sleep(random.choice([0, 0, 0.001, 0.05, 0.4]))

    def slowed(name):
        async def method(self, message):
            await pause()
            getattr(Clerk, name)(self, message)

        return random.choice(
            [getattr(Clerk, name), method, method if name == "on_note" else concurrent(limit=4)(method)]
        )

    class Simulated(Clerk, Handler[protocol]):
        on_get, on_poke, on_list, on_put, on_note = map(slowed, ["on_get", "on_poke", "on_list", "on_put", "on_note"])

        @(concurrent if random.random() < 0.5 else lambda method: method)
        async def on_fetch(self, fetch):
            for index in range(fetch.number):
                self.send(Row(index, PART))
                await (self.drain() if random.random() < 0.5 else pause())
            self.send(End())

    return Simulated


class Run:
    """One client, shared by several tasks. Each request has a number of its own."""

    def __init__(self, client, random, numbers):
        self.client, self.random, self.numbers = client, random, numbers
        self.sent, self.attempted, self.values, self.pushes = set(), set(), Counter(), Counter()
        self.has_seen_the_end = self.gave_up = False

    async def work(self):
        for _ in range(self.random.randrange(1, 12)):
            task = asyncio.create_task(self.act())
            if self.random.random() < 0.15:
                await asyncio.sleep(self.random.choice([0, 0.001, 0.05]))
                task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    async def act(self):
        random, client, number = self.random, self.client, next(self.numbers)
        timeout, data = random.choice([None, None, None, 0.01, 0.3]), PART * (random.random() < 0.3)
        self.attempted.add(number)
        try:
            match random.randrange(6):
                case 0:
                    await client.send(random.choice([Note, Put])(number, data))
                    self.sent.add(number)
                case 1:
                    request = random.choice([List, Fetch])(random.randrange(25))
                    async with aclosing(client.stream(request, timeout, expect=Row)) as rows:
                        assert [row.number async for row in rows] == list(range(request.number))
                case _:
                    request = random.choice([Get(number), Poke(number), Put(number, data)])
                    assert (await client.request(request, timeout, expect=Value)).number == number
                    self.values[number] += 1
        except (ConnectionClosed, ConnectionLost):
            self.has_seen_the_end = True
        except (TimeoutError, TooManyUnread):
            self.gave_up |= self.client._connection.ending is not None
            self.has_seen_the_end |= self.gave_up

    async def read(self):
        with suppress(ConnectionLost):
            async for message in self.client:
                if type(message) in (Value, Push):
                    (self.values if type(message) is Value else self.pushes)[message.number] += 1
                await asyncio.sleep(self.random.choice([0, 0, 0.01]))


class Network:
    """WebSockets with seats, on pipes that are cut: with a reset, in silence, or for one side only."""

    def __init__(self, server, pipe_type, random):
        self.server, self.pipe_type, self.random = server, pipe_type, random
        self.registry, self.cuts = SeatRegistry(server.service), 0

    async def dial(self, url, tls, wire, receiver, timeout, claim):
        clock, outcomes = self.server.clock, asyncio.Queue()
        connection = Connection(self.server.service, self.server._methods, wire)
        far = self.pipe_type(clock, stacked(connection, id, url, None, wire, False, registry=self.registry))
        near = self.pipe_type(clock, stacked(receiver, outcomes.put_nowait, url, None, wire, True, claim=claim))
        near.join(far)
        if claim.seat.ticket:  # so that its handshake may be cut too
            self.plan_cut(near, far)
        try:
            async with asyncio.timeout(timeout):
                if error := await outcomes.get():
                    raise error
        except BaseException:
            near.reset()
            raise
        while not claim.seat.ticket:
            await asyncio.sleep(0.001)
        self.plan_cut(near, far)

    def plan_cut(self, *ends):
        if self.cuts < 8:
            self.cuts += 1
            self.server.clock.call_later(self.random.choice([0.01, 0.1, 1]) * self.random.random(), self.cut, ends)

    def cut(self, ends):
        for end in ends:
            end.deliver_soon = end._deliver = lambda: None
            end.reset = end.close = partial(end._finish, None)
            if end._is_closing:
                end.close()
            elif self.random.random() < 0.6:
                end._finish(ConnectionResetError())


@pytest.mark.parametrize("link", ["tcp", "ws"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_promises_hold(seed, link, monkeypatch, caplog):
    """On a WebSocket, no cut may show at all."""
    random, numbers, resets, promised = Random(seed), count(1000), set(), set()
    protocol, lag = random.choice([InOrder, ById]), random.choice([0, 0.001, 0.02])

    class Rough(Pipe):
        def delay(self):
            return lag * random.random()

        def share(self, data):
            return random.choice([1, 3, 1000, 20_000, len(data), len(data)])

    async def open_in_memory(driver, *_):
        connection = Connection(server.service, server._methods, driver.connection.wire)
        Rough(server.clock, connection).join(Rough(server.clock, driver.connection))
        if random.random() < 0.3:
            resets.add(driver.connection)
            server.clock.call_later(random.random() * 2, connection.output.link.reset)

    async def one_client():
        client = await AsyncClient(protocol, f"{link}://anywhere:1", max_unread=random.choice([300_000, 1 << 26]))
        run = Run(client, random, numbers)
        reader = asyncio.create_task(run.read()) if random.random() < 0.5 else None
        await asyncio.gather(*(run.work() for _ in range(random.randrange(1, 8))))
        assert client._connection in resets or not isinstance(client._connection.ending, ConnectionLost) or run.gave_up
        has_seen_the_end = run.has_seen_the_end or client._connection.is_ending_reported
        try:
            await client.close()
        except ConnectionLost:
            assert client._connection in resets
        else:
            is_lost = has_seen_the_end or (reader and client._connection in resets)
            promised.update(() if is_lost else run.sent)
            assert link == "ws" or promised <= set(server.shared.stored)  # a seat's may wait behind a cut
        await (reader or run.read())
        assert set(run.values) | set(run.pushes) <= run.attempted
        assert set(run.values.values()) | set(run.pushes.values()) <= {1}

    async def main():
        await asyncio.gather(*(one_client() for _ in range(3)))

    with MemoryServer(handler_for(protocol, random)) as server:
        network = Network(server, Rough, random)
        if link == "ws":
            monkeypatch.setattr(loop_driver, "dial", network.dial)
        else:
            monkeypatch.setattr(loop_driver.LoopDriver, "open", open_in_memory)
        server.clock.run(main())
        server.advance(100)
        service = server.service
        assert len(set(server.shared.stored)) == len(server.shared.stored) and server.shared.departures == 3
        assert not (service.connections or service.admission or service.tasks or service.lingering or service.flow.lags)
        assert promised <= set(server.shared.stored) and not (caplog.messages or network.registry.seats)
        assert link == "ws" or not service.dropped  # there, a client may leave while it is cut
