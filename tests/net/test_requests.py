"""Matching replies to requests: many tasks, ids, and what cannot be told apart."""

import asyncio
import socket
from contextlib import suppress
from typing import Annotated

import pytest
from construct import Bytes, GreedyBytes, Int8ub, Int16ub, PaddedString, PascalString

from wireproto import (
    AsyncClient,
    Client,
    ConnectionLost,
    DecodeError,
    Handler,
    Lines,
    Message,
    Number,
    Parts,
    Protocol,
    Server,
    StateError,
    Wire,
    concurrent,
)
from wireproto.net.sockets import run
from wireproto.session import ambiguity
from wireproto.testing import MemoryServer

from ..helpers import TIMEOUT, scripted
from .depot import MISSING, Ask, ById, Clerk, Error, Fetch, Get, Hold, InOrder, List, Note, Poke, Row, Value, clerk

ENCODE = Wire(InOrder).from_server.encode


def on_a_server(handler, test, **keywords):
    async def main():
        async with (
            Server(handler, port=0) as server,
            AsyncClient(handler.protocol, server.address, **keywords) as client,
        ):
            return await asyncio.wait_for(test(client), TIMEOUT)

    return run(main())


@pytest.mark.parametrize("timeout", [None, TIMEOUT])
@pytest.mark.parametrize("protocol", [InOrder, ById])
def test_many_tasks_share_a_client_with_a_reader_of_pushes(protocol, timeout):
    async def test(client):
        async def ask(task):
            numbers = [(await client.request(Poke(1000 * task + each))).number for each in range(3)]
            rows = [row.number async for row in client.stream(List(task), expect=Row)]
            assert (numbers, rows) == ([1000 * task + each for each in range(3)], list(range(task)))

        async def read():
            return {(await anext(client)).number for _ in range(150)}

        pushes, *_ = await asyncio.gather(read(), *map(ask, range(50)))
        assert len(pushes) == 150 and client.unread == 0

    on_a_server(clerk(protocol, True), test, timeout=timeout)


def test_a_reader_of_pushes_does_not_undo_the_back_pressure_on_a_stream():
    async def test(client):
        reader, count = asyncio.create_task(client.receive()), 0
        async for _ in client.stream(Fetch(200), expect=Row):
            for _ in range(20):
                await asyncio.sleep(0)
            count += 1
        return count, reader.cancel()

    assert on_a_server(Clerk, test, max_unread=1 << 20) == (200, True)


def test_tasks_share_a_client_with_no_replies_declared():
    async def test(client):
        return await asyncio.gather(*(client.request(Ask(number)) for number in range(20)))

    assert on_a_server(Clerk, test) == [*map(Value, range(20))]


def test_a_request_cancelled_at_any_moment_loses_no_reply():
    async def test(client):
        numbers = []
        for turns in range(40):
            task = asyncio.create_task(client.request(Get(turns)))
            for _ in range(1 + turns % 10):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            numbers.append((await client.receive() if task.cancelled() else task.result()).number)
        return numbers

    assert on_a_server(Clerk, test) == list(range(40))


def echo_by_id(field, default, **keywords):
    def message(name, tag, text):
        namespace = {"__annotations__": {"number": Annotated[int, Int16ub], "id": field}, "id": default}
        if keywords:
            namespace["__annotations__"]["number"] = int
        return type(Message)(name, (Message,), namespace, tag=tag, **({"text": text} if keywords else {}))

    ping, pong = message("Ping", 1, "PING {number} {id}"), message("Pong", 2, "PONG {number} {id}")

    class Pinging(Protocol[ping, pong]):
        request_id, replies = "id", {ping: pong}
        framing = keywords.get("framing", Protocol.framing)

    class Reverser(Handler[Pinging]):
        @concurrent(limit=500)
        async def on_ping(self, request):
            for _ in range(-request.number % 7):
                await asyncio.sleep(0)
            self.send(pong(request.number))

    return ping, Reverser


@pytest.mark.parametrize(
    "field, default, keywords",
    [
        (Annotated[int, Int8ub], 0, {}),
        (Annotated[int, Int8ub], 255, {}),
        (Annotated[int | None, Int8ub], None, {}),
        (Annotated[str, PaddedString(2, "ascii")], "", {}),
        (Annotated[str, PascalString(Int8ub, "utf8")], "", {}),
        (Annotated[bytes, Bytes(1)], b"\0", {}),
        (Annotated[bytes, GreedyBytes], b"", {}),
        (Annotated[int, Number(0, 9)], 0, {"framing": Lines()}),
    ],
)
def test_more_tasks_than_there_are_ids(field, default, keywords):
    ping, handler = echo_by_id(field, default, **keywords)

    async def test(client):
        return [reply.number for reply in await asyncio.gather(*(client.request(ping(n)) for n in range(600)))]

    assert on_a_server(handler, test) == list(range(600))


def test_an_id_that_is_given_is_kept_and_must_not_be_in_flight():
    ping, handler = echo_by_id(Annotated[int, Int8ub], 0)
    with MemoryServer(handler) as server:
        client = server.connect()
        assert client.request(ping(1, id=9)).id == 9
        with pytest.raises(StateError, match="id=9 is in flight"):
            client.send(ping(1, id=9), ping(2, id=9))
        with pytest.raises(StateError, match="256 requests cannot be in flight"):
            client.send(*[ping(1)] * 256)


def test_the_server_repeats_the_id_in_refusals_and_late_replies(caplog):
    class Late(clerk(ById)):
        parked = []

        def on_get(self, get):
            self.after(get.number, lambda: self.send(Value(get.number)))

        def on_hold(self, hold):
            self.parked.append(self)

        def on_note(self, note):
            self.parked.pop().send(Value(note.number))

        def refuse(self, fault):
            self.send(Error(fault.reason))

    server = MemoryServer(Late)
    client, other = server.connect(), server.connect()
    client.send(Get(5, id=1), Get(3, id=2))
    server.advance(5)
    assert list(client) == [Value(3, id=2), Value(5, id=1)]
    client.send_bytes(b"\0\7\1\0\0" + b"\0\x08\x77\0\0" + b"\0\x09\2\0\4\0\0\0\0")
    other.send(Note(6))
    assert list(client) == [Error("malformed", id=7), Error("malformed", id=8), Value(6, id=9)]
    client.send_bytes(b"\0\x0a\2\0\4\0\0\0\0" + b"\0\x0b\2\0\4\0\0\0\0")
    other.send(Note(7))
    assert list(client) == [] and "could answer several requests" in caplog.text


def against_script(sends, requests, answer, monkeypatch):
    """What each of `requests` gets, and what is left for `receive`, when the server says `answer` to them all."""
    monkeypatch.setattr(ambiguity, "QUIET", 0.01)

    async def main():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            client = await AsyncClient(InOrder, listener.getsockname())
            with listener.accept()[0] as peer:
                await client.send(*sends)
                calls = asyncio.gather(
                    *((client.send if type(each) is Note else client.request)(each) for each in requests),
                    return_exceptions=True,
                )
                await asyncio.sleep(0)
                peer.sendall(b"".join(item if type(item) is bytes else ENCODE(item) for item in answer))
                replies = await asyncio.wait_for(calls, TIMEOUT)
            await asyncio.gather(client.close(), return_exceptions=True)
            return [type(reply) if isinstance(reply, Exception) else reply for reply in replies if reply], client.unread

    return run(main())


UNKNOWN, BAD_VALUE, NO, OTHER_NO = b"\0\0\x77\0\0", b"\0\0\x81\0\0", Error("no"), Error("other")


@pytest.mark.parametrize(
    "sends, requests, answer, outcome",
    [
        ([], [Get(1), Get(2)], [BAD_VALUE, Value(2)], ([DecodeError, Value(2)], 0)),
        ([], [Get(1), Get(2)], [UNKNOWN, Value(1), UNKNOWN, Value(2)], ([Value(1), Value(2)], 2)),
        ([], [Get(1), Get(2)], [UNKNOWN, Value(2)], ([DecodeError, Value(2)], 0)),
        ([], [Get(1), Get(2)], [UNKNOWN, Value(2), UNKNOWN], ([ConnectionLost, ConnectionLost], 3)),
        ([Note(0)], [Get(MISSING), Get(2)], [NO, Value(2)], ([NO, Value(2)], 0)),
        ([Note(0)], [Get(1), Get(2)], [NO, Value(1), Value(2)], ([Value(1), Value(2)], 1)),
        ([Note(0)], [Get(MISSING)], [OTHER_NO, NO], ([NO], 1)),
        ([Note(0)], [Get(1), Get(2), Note(0)], [NO, Value(1), NO], ([ConnectionLost, ConnectionLost], 3)),
        ([Get(0), Note(0)], [Get(1)], [NO, Value(1)], ([Value(1)], 1)),
    ],
)
def test_what_may_or_may_not_be_a_reply(sends, requests, answer, outcome, monkeypatch):
    assert against_script(sends, requests, answer, monkeypatch) == outcome


def sleepy(seconds):
    class Sleepy(Clerk):
        async def on_get(self, get):
            await asyncio.sleep(seconds)
            super().on_get(get)

        async def on_note(self, note):
            await asyncio.sleep(0.05)
            super().on_note(note)

    return Sleepy


@pytest.mark.parametrize("seconds", [0, 0.3, 1, 1.5, 5, 30])
def test_a_refused_note_before_slow_requests_never_gives_a_wrong_value(seconds):
    with MemoryServer(sleepy(seconds)) as server:
        client, values = server.connect(), {}
        client.send(Note(MISSING))
        with suppress(ConnectionLost):
            for number in range(4):
                values[number] = getattr(client.request(Get(number), timeout=100), "number", number)
        assert all(number == value for number, value in values.items()) and (len(values) == 4) == (seconds < 0.7)


@pytest.mark.parametrize("timeout", [0.2, 60])
def test_a_refused_request_after_a_note_holds_up_no_other(timeout):
    server = MemoryServer(Clerk)
    client = server.connect()
    client.send(Note(1))
    replies = [client.request(Get(number), timeout) for number in (MISSING, 1, 2)]
    assert replies == [Error("missing"), Value(1), Value(2)] and server.clock.now < 1


class Query(Message, tag=1):
    id: Annotated[int, Int8ub] = 0


class Answer(Message, tag=2):
    id: Annotated[int, Int8ub]
    number: Annotated[int, Int16ub]


class Over(Query, tag=3):
    pass


@pytest.mark.parametrize("by", ["id", None])
@pytest.mark.parametrize("damaged", [b"\2\0\2\1\0", b"\2\0\4\1\0\0\0", b"\2\0\0"])
def test_a_damaged_part_ends_its_stream_and_no_other(by, damaged):
    class Asking(Protocol[Query, Answer | Over]):
        request_id, replies = by, {Query: Parts(Answer, last=Over)}

    def serve(listener):
        encode = Wire(Asking).from_server.encode
        with listener.accept()[0] as peer:
            peer.recv(100)
            peer.sendall(encode(Answer(1, 1)) + damaged)
            peer.recv(100)
            peer.sendall(b"".join(map(encode, [Answer(1, 3), Over(1), Answer(2, 4), Over(2)])))

    with scripted(serve) as (address, _), Client(Asking, address, timeout=TIMEOUT) as client:
        with pytest.raises(DecodeError):
            list(client.stream(Query(1)))
        assert list(client.stream(Query(2))) == [Answer(2, 4), Over(2)]


def test_an_id_is_not_used_again_while_its_reply_may_come():
    client = MemoryServer(clerk(ById)).connect()
    with pytest.raises(TimeoutError):
        client.request(Hold(1, id=5))
    with pytest.raises(StateError, match="id=5 is in flight"):
        client.request(Get(2, id=5))
