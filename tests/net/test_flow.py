"""Senders wait for slow readers, in memory on a fake clock."""

import asyncio

import pytest

from wireproto import ConnectionLost, Limits
from wireproto.testing import MemoryServer

from .echo import Do, Echo, Echoer, Shout

PING, LARGE = Echo(b"ping"), Echo(bytes(60_000))


class Source(Echoer):
    """Each way to send a great deal."""

    def on_do(self, message):
        name, count = message.code.split()
        return getattr(self, name)(int(count))

    def at_once(self, count):
        for _ in range(count):
            self.send(LARGE)

    async def after_a_wait(self, count):
        await asyncio.sleep(0)
        self.at_once(count)

    async def draining_(self, count):
        for _ in range(count):
            self.send(LARGE)
            await self.drain()

    async def only_yielding(self, count):
        for _ in range(count):
            self.send(LARGE)
            await asyncio.sleep(0)

    def from_a_timer(self, count):
        self.after(0, lambda: self.at_once(count))


def unsent(server):
    return sum(connection.output.link.unsent() for connection in server.service.connections)


def read_slowly(server, clients, count, peaks=None):
    """At about 10 Mbit a second. Gives how many large messages each got."""
    got = [0] * len(clients)
    while min(got) < count:
        for index, client in enumerate(clients):
            got[index] += client.receive(timeout=1) == LARGE
        server.advance(0.05)
        if peaks is not None:
            peaks.append(unsent(server))
    return got


@pytest.mark.parametrize("how", ["at_once", "after_a_wait", "from_a_timer", "connected"])
def test_a_large_answer_reaches_a_slow_reader_while_others_broadcast(how):
    class Greeter(Source):
        def connected(self):
            if how == "connected" and self.address[1] == 1:
                self.at_once(400)

    with MemoryServer(Greeter) as server:
        reader, talker = server.connect(), server.connect()
        if how != "connected":
            reader.send(Do(f"{how} 400"))
        for _ in range(5):
            assert talker.request(Shout(b"hi"), timeout=0) == Echo(b"hi")  # a word does not wait for the download
            read_slowly(server, [reader], 80)
        assert not reader.closed and server.clock.now > Limits().stall_timeout


@pytest.mark.parametrize("how, most", [("draining_", 200_000), ("only_yielding", 1_200_000)])
def test_a_stream_reaches_a_slow_reader_in_flat_memory(how, most):
    with MemoryServer(Source) as server:
        reader, peaks = server.connect(), []
        reader.send(Do(f"{how} 3400"))
        read_slowly(server, [reader], 3400, peaks)
        assert max(peaks) < most


def test_one_who_broadcasts_a_lot_waits_for_slow_readers():
    with MemoryServer(Echoer) as server:
        readers, talker, peaks = [server.connect() for _ in range(5)], server.connect(), []
        talker._connection.link.write(b"".join([talker._connection.endpoint.encode(Shout(LARGE.data))] * 120))
        read_slowly(server, [*readers, talker], 120, peaks)
        assert server.service.dropped == 0 and 1 << 20 < max(peaks) < 6 * 1_200_000


def test_a_reader_that_stops_holds_others_up_for_the_stated_time_only():
    with MemoryServer(Echoer) as server:
        stopped, talker = server.connect(), server.connect()
        stopped.pause_reading()
        for _ in range(100):
            assert talker.request(Shout(LARGE.data), timeout=60) == LARGE
        assert 10 <= server.clock.now < 11 and server.service.dropped == 1
        with pytest.raises(ConnectionLost):
            stopped.receive()


def test_a_reader_that_holds_up_only_itself_has_longer():
    with MemoryServer(Source) as server:
        client = server.connect()
        client.pause_reading()
        client.send(Do("at_once 100"))
        server.advance(59)
        assert not client.closed
        server.advance(2)
        assert client.closed


@pytest.mark.parametrize("how", ["at_once", "after_a_wait", "from_a_timer"])
def test_the_whole_server_is_bounded_and_small_requests_go_on(how):
    with MemoryServer(Source, limits=Limits(max_unsent_total=16 << 20)) as server:
        greedy, other, peaks = [server.connect() for _ in range(8)], server.connect(), []
        for client in greedy:
            client.pause_reading()
            client.send(Do(f"{how} 60"))
        for _ in range(120):
            assert other.request(PING, timeout=0) == PING
            peaks.append(unsent(server))
            server.advance(0.1)
        assert max(peaks) < 8 << 20 and server.service.dropped >= 6


def test_readers_take_turns_when_the_server_is_short_of_room():
    with MemoryServer(Source, limits=Limits(max_unsent_total=16 << 20)) as server:
        readers, got = [server.connect() for _ in range(8)], 0
        for reader in readers:
            reader.send(Do("at_once 100"))
        while got < 800 and server.clock.now < 600:
            for reader in readers:
                got += sum(1 for _ in zip(range(3), reader, strict=False))
            server.advance(0.05)
        assert (got, server.service.dropped) == (800, 0)


def test_one_broadcast_far_over_the_total_drops_no_reader():
    class Announcer(Echoer):
        def on_do(self, message):
            for _ in range(30):
                self.broadcast(LARGE)

    with MemoryServer(Announcer, limits=Limits(max_unsent_total=4 << 20)) as server:
        readers = [server.connect() for _ in range(20)]
        readers[0].send(Do(""))
        assert (read_slowly(server, readers, 30), server.service.dropped) == ([30] * 20, 0)


def test_what_cannot_be_made_to_wait_is_cut_off_at_the_total():
    class Firehose(Echoer):
        async def on_do(self, message):
            self.task = asyncio.create_task(self.pour())

        async def pour(self):
            for _ in range(500):
                self.send(LARGE)
                await asyncio.sleep(0.01)

    with MemoryServer(Firehose, limits=Limits(max_unsent_total=4 << 20)) as server:
        client = server.connect()
        client.send(Do(""))
        server.advance(2)
        assert client.closed and unsent(server) == 0
