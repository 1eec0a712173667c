"""Many tasks getting from real memcached, as the client's own CPU for each request."""

import asyncio
import time
from contextlib import asynccontextmanager

import aiomcache
import emcache
import uvloop

from examples.memcached import Get, Memcached, Set, Stored
from tests.helpers import memcached
from wireproto import AsyncClient, Client

from .measure import ratio, table

REQUESTS, ROUNDS = 20_000, 7


@asynccontextmanager
async def ours(address):
    async with AsyncClient(Memcached, address) as client:

        async def work(key, value, count):
            for _ in range(count):
                assert (await client.request(Get(key))).value == value

        yield work


@asynccontextmanager
async def with_aiomcache(address):
    client = aiomcache.Client(*address, pool_size=16)

    async def work(key, value, count):
        for _ in range(count):
            assert await client.get(key) == value

    yield work
    await client.close()


@asynccontextmanager
async def with_emcache(address, batching=True):
    nodes = [emcache.MemcachedHostAddress(*address)]
    client = await emcache.create_client(nodes, timeout=None, max_connections=16, autobatching=batching)

    async def work(key, value, count):
        for _ in range(count):
            assert (await client.get(key)).value == value

    yield work
    await client.close()


async def cost(connect, address, items):
    count = max(REQUESTS // len(items) // (10 if len(items) == 1 else 1), 1)
    async with connect(address) as work:
        await asyncio.gather(*(work(key, value, 2) for key, value in items))
        start = time.process_time()
        await asyncio.gather(*(work(key, value, count) for key, value in items))
        return (time.process_time() - start) / count / len(items)


def compare(address, tasks, size):
    items = [(b"key-%d" % number, (b"%d," % number * size)[:size]) for number in range(tasks)]
    with Client(Memcached, address) as client:
        for key, value in items:
            client.request(Set(key, value), expect=Stored)
    contenders = [ours, with_aiomcache, with_emcache, lambda address: with_emcache(address, False)]
    rounds = [[uvloop.run(cost(connect, address, items)) for connect in contenders] for _ in range(ROUNDS)]
    mine, *theirs = map(min, zip(*rounds, strict=True))
    return f"{tasks:,}", f"{size:,}", f"{mine * 1e6:.2f}", *(ratio(each, mine) for each in theirs)


def main():
    with memcached() as address:
        rows = [compare(address, *case) for case in [(100, 32), (1, 32), (1000, 32), (100, 10_000)]]
    table("memcached", ["tasks", "bytes", "µs CPU a get", "aiomcache", "emcache, batching", "emcache"], rows)
