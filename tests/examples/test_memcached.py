"""The memcached example, against the real server and a client that others wrote."""

import asyncio
from contextlib import ExitStack

import bmemcached
import pytest

from examples.memcached import (
    Add,
    Delete,
    Deleted,
    Failure,
    Get,
    GetKeyed,
    GetQuietly,
    Increment,
    Keeper,
    Memcached,
    Noop,
    Replace,
    Set,
    SetQuietly,
    Stats,
    Status,
    Stored,
    Value,
)
from wireproto import AsyncClient, Client, Server
from wireproto.testing import assert_no_findings, assert_round_trips

from ..helpers import TIMEOUT, memcached


@pytest.fixture(params=["real", "ours"])
def address(request):
    with ExitStack() as stack:
        yield (
            stack.enter_context(memcached())
            if request.param == "real"
            else stack.enter_context(Server(Keeper, port=0)).address
        )


def test_a_hundred_tasks_share_one_connection(address):
    async def main():
        async with AsyncClient(Memcached, address) as cache:

            async def work(number):
                for round in range(20):
                    key, value = b"key %d" % number, b"%d.%d," % (number, round) * number
                    await cache.request(Set(key, value, flags=number), expect=Stored)
                    found = await cache.request(Get(key), expect=Value)
                    assert (found.value, found.flags) == (value, number)

            await asyncio.gather(*map(work, range(100)))

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))


def test_each_command(address):
    with Client(Memcached, address, timeout=TIMEOUT) as cache:
        ask = cache.request
        assert ask(Get(b"a")).status == ask(Replace(b"a", b"1")).status == Status.NOT_FOUND
        version = ask(Add(b"a", b"1")).cas
        assert ask(Add(b"a", b"2")).status == ask(Set(b"a", b"2", cas=version + 9)).status == Status.EXISTS
        assert ask(Set(b"a", b"41", cas=version), expect=Stored).cas > version
        assert (ask(Increment(key=b"a")).number, ask(Increment(key=b"b", initial=7)).number) == (42, 7)
        assert ask(Set(b"large", bytes(1_500_000))).status == Status.TOO_LARGE
        cache.send(SetQuietly(b"c", b"text"), GetQuietly(b"none"), GetQuietly(b"c"))
        ask(Noop())
        assert (cache.receive().value, cache.unread) == (b"text", 0)
        assert (ask(Increment(key=b"c")).status, ask(GetKeyed(b"c")).key) == (Status.NOT_A_NUMBER, b"c")
        assert [type(ask(Delete(b"c"))) for _ in range(2)] == [Deleted, Failure]
        assert {stat.key: stat.value for stat in cache.stream(Stats())}[b"curr_items"] == b"2"


def test_python_binary_memcached_against_our_server():
    with Server(Keeper, port=0) as server:
        cache = bmemcached.Client("{}:{}".format(*server.address))
        assert cache.set("a", {"any": "object"}) and not cache.add("a", 1) and cache.get("a") == {"any": "object"}
        assert cache.set_multi({"b": "text", "c": b"x" * 300_000}) == []
        assert cache.get_multi(["b", "none", "c", "last"]) == {"b": "text", "c": b"x" * 300_000}
        _, version = cache.gets("b")
        assert cache.cas("b", "new", version) and not cache.cas("b", "newer", version)
        assert [cache.incr("n", 5, default=1) for _ in range(2)] == [1, 6]
        assert cache.delete("b") and cache.get("b") is None
        assert [stats["curr_items"] for stats in cache.stats().values()] == [b"3"]
        cache.disconnect_all()


def test_round_trips_and_the_fuzzer():
    assert_round_trips(Memcached)
    assert_no_findings(Keeper, cases=50)


def test_the_real_server_has_no_findings():
    with memcached() as address:
        assert_no_findings(Memcached, address, cases=40)
