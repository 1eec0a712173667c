"""Async and concurrent methods, departures, threads, shared objects and tables, in memory."""

import asyncio
import contextlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from construct import GreedyString

from wireproto import (
    Client,
    EncodeError,
    Handler,
    Limits,
    Lines,
    Lobby,
    Message,
    Protocol,
    Reason,
    Server,
    Table,
    concurrent,
)
from wireproto.testing import MemoryServer

from ..helpers import TIMEOUT
from .depot import MISSING, ById, Clerk, Depot, End, Error, Get, Hold, InOrder, List, Note, Put, Row, Value
from .echo import Do, Echo, Echoer


class Log:
    def __init__(self):
        self.events = []


class Worker(Echoer):
    shared: Log

    def on_echo(self, message):
        self.shared.events.append(message.data.decode())

    async def on_do(self, message):
        try:
            await getattr(self, message.code)()
            self.shared.events.append("done")
        except asyncio.CancelledError:
            self.shared.events.append("cancelled")
            raise

    async def streams(self):
        while True:
            self.send(Echo(b"tick"))
            await asyncio.sleep(0.1)

    async def waits(self):
        await asyncio.Event().wait()

    async def sleeps(self):
        await asyncio.sleep(1e6)

    async def works(self):
        await asyncio.sleep(20)
        self.send(Echo(b"result"))

    def left(self):
        self.shared.events.append("left")


def half_close(client):
    client._connection.link.write_eof()


def full_close(client):
    client._connection.link.close()


def reset(client):
    client.reset()


@pytest.mark.parametrize("leave", [full_close, reset])
@pytest.mark.parametrize("how", ["streams", "waits"])
def test_a_peer_leaves_during_a_method_that_never_ends(how, leave):
    with MemoryServer(Worker, limits=Limits(max_connections=1)) as server:
        client = server.connect()
        client.send(Do(how), Echo(b"whole"))
        leave(client)
        server.advance(0.2)
        assert not server.connect().closed
        server.advance(3)
        assert (server.shared.events, server.service.tasks) == (["cancelled", "whole", "left"], set())


@pytest.mark.parametrize("leave", [half_close, reset])
def test_a_method_that_works_is_not_cancelled_and_keeps_the_order(leave):
    with MemoryServer(Worker) as server:
        client = server.connect()
        client.send(Do("works"), Do("works"))
        leave(client)
        server.advance(30)
        assert server.shared.events == ["done", "left"]
        server.advance(30)
        assert server.shared.events == ["done", "left", "done"]
        assert list(client) == [Echo(b"result")] * 2 * (leave is half_close)


def test_an_unknown_wait_is_cancelled_after_the_stated_time(caplog):
    with MemoryServer(Worker) as server:
        client = server.connect()
        client.send(Do("sleeps"))
        client.reset()
        server.advance(3)
        assert server.shared.events == ["left"]
        server.advance(58)
        assert server.shared.events == ["left", "cancelled"] and "60 seconds after" in caplog.text


def test_a_departure_is_seen_behind_input_that_is_not_being_read():
    with MemoryServer(Worker) as server:
        client = server.connect()
        client.send(Do("waits"))
        for _ in range(3):
            client.send(Echo(b"x" * 30_000))
        client.send(Echo(b"last"))
        half_close(client)
        server.advance(4)
        assert server.shared.events[-2:] == ["last", "left"]


@pytest.mark.parametrize("message, is_taken", [(Put(1), False), (Note(1), True)])
def test_a_wait_on_a_queue_is_cancelled_only_if_its_client_will_know(message, is_taken):
    queue = asyncio.Queue()

    class Taker(Clerk):
        async def on_put(self, put):
            self.shared.stored.append(await queue.get())

        on_note = on_put

    with MemoryServer(Taker) as server:
        client = server.connect()
        client.send(message)
        full_close(client)
        server.advance(5)
        queue.put_nowait("job")
        server.advance(0)
        assert (server.shared.stored, server.shared.departures) == (["job"] * is_taken, 1)


def test_work_that_reports_its_progress_outlives_its_peer():
    class Reporter(Clerk):
        async def on_list(self, request):
            for number in range(8):
                self.send(Row(number))
                await (asyncio.sleep(1) if number else self.drain())
            self.shared.stored.append(request.number)
            self.send(End())

    with MemoryServer(Reporter) as server:
        client = server.connect()
        client.send(List(1), List(2))
        client.reset()
        server.advance(20)
        assert server.shared.stored == [1, 2]


def test_a_player_that_left_during_its_login_is_not_seated(caplog):
    class Slow(Echoer):
        async def connected(self):
            await asyncio.sleep(5)
            self.table = self.shared.seat(self)

        def on_echo(self, message):
            self.send(Echo(b"%d" % len(self.table.players)))

    with MemoryServer(Slow, shared=Lobby(Table)) as server:
        server.connect().reset()
        server.advance(4)
        assert server.connect().request(Echo(b"")) == Echo(b"1")
    assert not any(record.exc_info for record in caplog.records)


def test_a_timer_still_answers_a_peer_that_has_closed_its_side():
    class Late(Clerk, Handler[ById]):
        def on_get(self, get):
            self.after(get.number, lambda: self.send(Value(get.number)))

    server = MemoryServer(Late)
    client = server.connect()
    client.send(Get(1, id=1), Get(2, id=2))
    half_close(client)
    server.advance(2.5)
    assert (list(client), client.closed) == ([Value(1, id=1), Value(2, id=2)], True)


def test_one_event_that_answers_several_requests_alike_guesses_no_id(caplog):
    class Batcher(Clerk, Handler[ById]):
        def on_get(self, get):
            self.shared.stored.append(get.number)
            if len(self.shared.stored) == 1:
                self.after(1, lambda: [self.send(Value(number)) for number in self.shared.stored[::-1]] and None)

    server = MemoryServer(Batcher)
    client = server.connect()
    client.send(Get(1), Get(2))
    server.advance(2)
    assert list(client) == [] and "could answer several requests" in caplog.text


def test_replies_from_timers_and_before_a_close_keep_their_order():
    class Timed(Clerk):
        @concurrent
        async def on_get(self, get):
            self.after(get.number, lambda: self.send(Value(get.number)))

        def on_put(self, put):
            self.send(Value(0))
            self.close()

    with MemoryServer(Timed) as server:
        client = server.connect()
        client.send(Get(3), Get(1), Get(2), Put(0))
        server.advance(4)
        assert ([reply.number for reply in client], client.closed) == ([3, 1, 2, 0], True)


def slow_clerk(protocol):
    class Slow(Clerk, Handler[protocol]):
        running = most = 0

        @concurrent(limit=3)
        async def on_hold(self, hold):
            self.running += 1
            Slow.most = max(Slow.most, self.running)
            await asyncio.sleep(hold.number)
            self.running -= 1
            self.send(Value(1 // hold.number + hold.number))

        def refuse(self, fault):
            self.send(Error(fault.reason))

    return Slow


def test_concurrent_methods_overtake_by_id_within_their_bound():
    with MemoryServer(handler := slow_clerk(ById)) as server:
        client = server.connect()
        client.send(Hold(9), Hold(5), Hold(7))
        assert (client.request(Get(1)).number, server.clock.now) == (1, 0)
        client.send(Hold(3), Get(2))
        client.close()
        assert ([reply.number for reply in client], handler.most) == ([5, 2, 7, 3, 9], 3)


def test_with_no_id_only_replies_that_cannot_be_confused_overtake():
    with MemoryServer(slow_clerk(InOrder)) as server:
        client = server.connect()
        client.send(Hold(9), Hold(5), Get(MISSING), Note(MISSING), Get(2))
        assert (list(client.stream(List(1))), server.clock.now) == ([Row(0), End()], 0)
        server.advance(9)
        assert list(client) == [Value(9), Value(5), Error("missing"), Error("no such note"), Value(2)]


def test_errors_and_shutdown_treat_a_concurrent_method_like_any_other():
    with MemoryServer(slow_clerk(ById)) as server:
        failing, busy = server.connect(), server.connect()
        assert (failing.request(Hold(0, id=5)), failing.closed) == (Error(Reason.INTERNAL, id=5), True)
        busy.send(Hold(3, id=1))
        server.service.shut_down(even_if_busy=False)
        busy.send(Put(1))
        server.advance(3)
        assert (list(busy), server.shared.stored) == ([Value(3, id=1), Error(Reason.SHUTTING_DOWN)], [])


def test_sending_from_other_threads():
    class Threaded(Echoer):
        def connected(self):
            self.shared.append(self)

    with (
        Server(Threaded, port=0, shared=[]) as server,
        Client(Threaded.protocol, server.address, timeout=TIMEOUT) as client,
    ):
        client.request(Echo(b""))
        (handler,) = server.shared
        with pytest.raises(EncodeError):
            handler.send(Echo(bytes(70_000)))
        with pytest.raises(RuntimeError, match="own thread"):
            handler.after(1, print)
        messages = [Echo(b"%d" % number * 3000) for number in range(1000)]

        def produce():
            for message in messages:
                (handler.send if len(message.data) % 2 else handler.broadcast)(message)
            handler.close()

        with ThreadPoolExecutor() as pool:
            pool.submit(produce)
            assert list(client) == messages
    handler.send(Echo(b"after the end, this does nothing"))


class Say(Message, tag=1):
    text: Annotated[str, GreedyString("utf8")]


class Talk(Protocol[Say, Say]):
    text_framing = Lines()


@pytest.mark.parametrize("explains", [False, True])
def test_a_broadcast_that_one_wire_cannot_carry_reaches_nobody_and_drops_nobody(explains):
    class Talker(Handler[Talk]):
        def on_say(self, say):
            self.broadcast(say)

        if explains:

            def refuse(self, fault):
                self.send(Say(fault.reason))

    server = MemoryServer(Talker)
    sender, *others = server.connect(), server.connect(), server.connect(text=True), server.connect()
    sender.send(Say("two\nlines"), Say("one"))
    assert [list(other) for other in others] == [[Say("one")]] * 3
    assert list(sender) == [Say("malformed")] * explains + [Say("one")]


def test_a_whole_traceback_is_in_the_record_and_the_fault_with_its_text_escaped(caplog):
    class Keeper(Echoer):
        def refuse(self, fault):
            self.shared.append(fault.cause)

    class Failing(Keeper):
        def on_do(self, message):
            raise ValueError(message.code) from KeyError("the first cause")

    server = MemoryServer(Failing, shared=[])
    server.connect().send(Do("\x1b[2J\nERROR forged"))
    assert caplog.records[0].exc_info[1] is server.shared[0]
    text = logging.Formatter().format(caplog.records[0])
    assert "the first cause" in text and "\x1b" not in text and "\nERROR" not in text


class Factory:
    def __call__(self):
        return Depot()

    def method(self):
        return Depot()

    async def later(self):
        return Depot()

    @contextlib.contextmanager
    def managed(self):
        yield Depot()

    @contextlib.asynccontextmanager
    async def managed_async(self):
        await asyncio.sleep(0)
        yield Depot()


class Quiet(Depot, contextlib.AbstractContextManager):
    def __enter__(self):
        pass

    def __exit__(self, *exception):
        pass


class Callable(Depot):
    def __call__(self):
        raise AssertionError


@pytest.mark.parametrize("kind", [MemoryServer, Server])
def test_shared_is_whatever_is_made_or_yielded(kind):
    f = Factory()
    for shared in [f, f.method, f.later, f.managed, f.managed(), f.managed_async, Quiet, Quiet(), Callable()]:
        with kind(Clerk, shared=shared, **({"port": 0} if kind is Server else {})) as server:
            with Client(InOrder, server.address) if kind is Server else server.connect() as client:
                client.request(Put(1))
            assert server.shared.stored == [1]


@dataclass
class Round(Table):
    moves: list = field(default_factory=list)

    def start(self):
        self.pass_turn()


@pytest.mark.parametrize("how", ["leaves", "passes as it leaves", "leaves slowly", "is unseated"])
def test_the_turn_passes_once_when_its_player_goes(how):
    @dataclass
    class Seated(Echoer):
        def connected(self):
            self.table = self.shared.seat(self)

        def on_echo(self, message):
            self.send(Echo(b"%d" % self.table.turn.address[1]))

        def on_do(self, message):
            self.shared.unseat(self)

        def left(self):
            if how == "passes as it leaves" and self.table.turn is self:
                self.table.pass_turn()
            return asyncio.sleep(0) if how == "leaves slowly" else None

    with MemoryServer(Seated, shared=Lobby(Round, seats=3)) as server:
        first, _, third, *_ = [server.connect() for _ in range(4)]
        first.send(Do("")) if how == "is unseated" else first.reset()
        assert third.request(Echo(b"")) == Echo(b"2")


class Scheduled(Clerk):
    async def on_get(self, get):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(get.number):
                await asyncio.Event().wait()
        self.send(Value(get.number))

    async def on_put(self, put):
        await asyncio.to_thread(time.sleep, 1.1)
        self.send(Value(put.number))


@pytest.mark.parametrize("is_async", [False, True])
def test_async_methods_run_on_the_fake_clock_inside_a_running_loop_too(is_async):
    def test():
        with MemoryServer(Scheduled) as server:
            client = server.connect()
            client.send(Get(300))
            server.advance(299)
            assert list(client) == []
            server.advance(1)
            assert (list(client), client.request(Get(100)), server.clock.now) == ([Value(300)], Value(100), 400)

    async def inside():
        test()
        await asyncio.sleep(0)
        assert asyncio.current_task().get_coro().__name__ == "inside"

    asyncio.run(inside()) if is_async else test()


def test_a_method_that_takes_real_time_is_waited_for():
    with MemoryServer(Scheduled) as server:
        assert (server.connect().request(Put(1)), server.clock.now) == (Value(1), 0)
