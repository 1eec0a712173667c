"""RESP's example, against redis-server."""

import asyncio

import pytest

from examples.resp import Array, Bulk, Command, Error, Integer, Resp, Simple
from wireproto import AsyncClient, Client
from wireproto.testing import assert_no_findings

from ..helpers import TIMEOUT, eventually, program, running, wireproto


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("redis") / "socket"
    with running(program("redis-server"), "--port", 0, "--unixsocket", path, "--save", "", cwd=path.parent):
        eventually(path.exists)
        yield f"unix://{path}"


def test_each_kind_of_value(address):
    with Client(Resp, address, timeout=TIMEOUT) as redis:

        def ask(*words):
            return redis.request(Command.of(*words))

        large = b"\r\n*1\r\n" * 500_000
        assert (ask("SET", "a", large), ask("GET", "a"), ask("GET", "b")) == (Simple("OK"), Bulk(large), Bulk(None))
        assert (ask("DECR", "n"), type(ask(b"\xff")), ask("BLPOP", "none", "0.01")) == (Integer(-1), Error, Array(None))
        nested = Array((Integer(1), Array((Bulk(b""), Array(()))), Bulk(None)))
        assert ask("EVAL", "return {1, {'', {}}, false}", 0) == nested
        assert ask("RPUSH", "list", *range(50_000)) == Integer(50_000)
        assert ask("LRANGE", "list", 0, -1).items == tuple(Bulk(b"%d" % number) for number in range(50_000))


def test_many_tasks(address):
    async def main():
        async with AsyncClient(Resp, address, timeout=TIMEOUT) as redis:
            return await asyncio.gather(*(redis.request(Command.of("ECHO", number)) for number in range(500)))

    assert asyncio.run(main()) == [Bulk(b"%d" % number) for number in range(500)]


def test_nested_values_go_through_json():
    stream = b"*2\r\n*1\r\n:-5\r\n$-1\r\n"
    lines = wireproto("decode", "examples/resp.py", "--from", "server", input=stream).stdout
    assert b'{"message":"Integer","fields":{"number":-5}}' in lines and b"raw" not in lines
    assert wireproto("encode", "examples/resp.py", input=lines).stdout == stream


def test_the_server_has_no_findings(address):
    assert_no_findings(Resp, address, cases=40)
