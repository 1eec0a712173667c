"""Results that would look right, and be wrong."""

import asyncio
from typing import Annotated

import pytest
from construct import Int8ub

from wireproto import Codec, Handler, Lines, Message, Parts, Protocol, Refused
from wireproto.testing import MemoryServer

from ..helpers import refusal


class Take(Message, tag=1, text="take {number}"):
    number: int


class Job(Message, tag=2, text="job {number}"):
    number: int


class End(Message, tag=3):
    code: Annotated[int, Int8ub]


def test_a_prefix_starts_where_it_is_told():
    assert Codec(Int8ub, start=0).decode_prefix(b"ab", start=1) == (98, 1)


@pytest.mark.parametrize("waiting", [1, 3])
def test_a_peer_that_was_reset_takes_no_job(waiting):
    class Jobs(Protocol[Take, Job]):
        replies = {Take: Job}

    class Broker(Handler[Jobs]):
        async def on_take(self, take):
            self.send(await jobs.get())

    jobs = asyncio.Queue()
    with MemoryServer(Broker) as server:
        (gone := server.connect()).send(*[Take(0)] * waiting)
        gone.reset()
        server.advance(0.01)
        jobs.put_nowait(Job(7))
        assert server.connect().request(Take(0), timeout=1) == Job(7)


@pytest.mark.parametrize("end, taken", [(b"\n", [123, 1]), (b"\r\n", [123])])
def test_a_line_that_a_close_cuts_short(end, taken):
    class Jobs(Protocol[Take, Job]):
        framing = Lines(end=end)

    class Broker(Handler[Jobs]):
        def on_take(self, take):
            self.room = self.shared.append(take.number)  # the name is a handler's own to use

    with MemoryServer(Broker, shared=(seen := [])) as server:
        (client := server.connect()).send_bytes(b"take 123\r\ntake 1")
        client._connection.link.write_eof()
        server.advance(1)
    assert seen == taken


@pytest.mark.parametrize("reply", [Parts(Job, last=End), Job | End])
def test_a_stream_does_not_swallow_a_refusal(reply):
    class Jobs(Protocol[Take, Job | End]):
        replies = {Take: reply}
        refusals = {End: lambda end: end.code == 5}

    class Broker(Handler[Jobs]):
        def on_take(self, take):
            self.send(End(take.number))

    with MemoryServer(Broker) as server, pytest.raises(Refused):
        list(server.connect().stream(Take(5 if isinstance(reply, Parts) else 0), expect=Job))


class Crowded:
    def __init__(self, connections: int = 1, words: str = "none"):
        raise ValueError(f"got {connections} {words}")


class Taking(Protocol[Take, Job]):
    pass


class Crowd(Handler[Taking]):
    shared: Crowded

    def on_take(self, take):
        pass


@pytest.mark.parametrize(
    "options, got",
    [([], "1 none"), (["--connections", 7], "7 none"), (["--own-connections", 3, "--own-words", "w"], "3 w")],
)
def test_a_keyword_with_the_name_of_an_option_still_gets_its_value(options, got):
    assert f"got {got}" in refusal("fuzz", f"{__name__}:Crowd", *options)
