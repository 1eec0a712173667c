"""Rooms, and seats that outlive a cut, on real sockets."""

import asyncio
import select
import signal
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, suppress
from threading import Event, Thread

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect
from wireproto_servers.tictactoe import Player

from wireproto import AsyncClient, ConnectionLost, Limits, Server, Wire
from wireproto.games.tictactoe import ErrorId, GameOver, Hello, Mark, Move, Moved, Outcome, Seated, TicTacToe
from wireproto.net import seat

from ..helpers import TIMEOUT, WIREPROTO, eventually, running
from .depot import PART, Clerk, Put, Value
from .rigs import CLIENTS, Rig

WIRE = Wire(TicTacToe)


class Relay(ExitStack):
    """A network that can be cut."""

    def __init__(self, url):
        super().__init__()
        self._target = "127.0.0.1", int(url.rpartition(":")[2].partition("/")[0])
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"ws://127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_up, self._pairs, self._order, self._done, self._is_over = True, {}, None, Event(), False
        (thread := Thread(target=self._run, daemon=True)).start()
        self.callback(thread.join)
        self.callback(setattr, self, "_is_over", True)

    def cut(self, silently=False):
        self._done.clear()
        self._order = "forget" if silently else "reset"
        assert self._done.wait(TIMEOUT)

    def _run(self):
        with ExitStack() as sockets:
            while not self._is_over:
                for source in select.select([self._listener, *self._pairs], [], [], 0.01)[0]:
                    with suppress(OSError, KeyError):
                        self._accept(sockets) if source is self._listener else self._carry(source)
                if self._order:
                    for end in self._pairs if self._order == "reset" else ():
                        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                        end.close()
                    self._pairs, self._order = {}, None
                    self._done.set()

    def _accept(self, sockets):
        near = sockets.enter_context(self._listener.accept()[0])
        if self.is_up:
            far = sockets.enter_context(socket.create_connection(self._target))
            self._pairs |= {near: far, far: near}
        else:
            near.close()

    def _carry(self, source):
        sink = self._pairs.pop(source)
        if data := source.recv(1 << 16):
            self._pairs[source] = sink
            sink.sendall(data)
        else:
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture(params=CLIENTS)
def rig(request):
    with Rig(request.param, "ws") as rig:
        yield rig


def seated(rig, address):
    client = rig.connect(address=address)
    return client, client.request(Hello()).mark


def test_only_those_in_one_room_meet():
    with Rig("blocking", "ws") as rig:
        url = rig.serve(Player, port=0).urls[1]
        paths = ["/friday", "/monday", "", "/Friday/?x=1", "/caf%C3%A9", "/cafe%CC%81"]
        players = [seated(rig, url + path) for path in paths] + [seated(rig, rig.server.address)]
        assert "".join(mark for _, mark in players) == "XXXOXOO"
        players[3][0].send(Move(4))
        assert (players[0][0].receive(), players[1][0].unread) == (Moved(Mark.O, 4), 0)
        for client, _ in players:
            client.close()
        eventually(lambda: not rig.server._service.rooms and not rig.server.shared.lobby._open)


def test_rooms_are_bounded_in_number_and_name():
    with Rig("blocking", "ws") as rig:
        url = rig.serve(Player, limits=Limits(max_rooms=1)).address
        assert seated(rig, f"{url}/a")[1] is Mark.X
        assert rig.connect(address=f"{url}/b").receive().id == ErrorId.SERVER_FULL
        assert seated(rig, f"{url}/a")[1] is Mark.O
        for name in "x" * 101, "%1b", "%ff":
            with pytest.raises(InvalidStatus, match="400"):
                connect(f"{url}/{name}", proxy=None)


@pytest.mark.parametrize("silently", [False, True])
def test_each_side_gets_what_it_missed(rig, silently, monkeypatch):
    monkeypatch.setattr(seat, "BEAT", 0.2)
    relay = rig.enter_context(Relay(url := rig.serve(Player).address))
    (first, _), (second, _) = seated(rig, f"{relay.url}/a"), seated(rig, f"{url}/a")
    relay.cut(silently)
    second.send(Move(0))
    assert first.receive() == second.receive() == Moved(Mark.O, 0)
    relay.is_up = False
    relay.cut(silently)
    eventually(lambda: first.is_resuming)
    first.send(Move(1))
    relay.is_up = True
    assert first.receive() == second.receive() == Moved(Mark.X, 1)
    relay.cut(silently)
    second.close()
    assert list(first) == [GameOver(Outcome.WIN)]


def test_many_cuts_in_a_stream_lose_and_repeat_nothing(rig):
    relay = rig.enter_context(Relay(rig.serve(Clerk).address))
    client = rig.connect(address=relay.url)
    for start in range(0, 400, 50):
        client.send(*(Put(number, PART) for number in range(start, start + 50)))
        relay.cut()
    assert [client.receive() for _ in range(400)] == [Value(number) for number in range(400)]
    assert list(rig.server.shared.stored) == list(range(400))


def test_a_seat_is_kept_for_its_time_only(rig):
    relay = rig.enter_context(Relay(url := rig.serve(Player, limits=Limits(resume_timeout=0.1)).address))
    (first, _), (second, _) = seated(rig, relay.url), seated(rig, url)
    relay.is_up = False
    relay.cut()
    assert second.receive() == GameOver(Outcome.WIN)
    relay.is_up = True
    with pytest.raises(ConnectionLost, match="no longer kept"):
        first.receive()


def test_a_goodbye_leaves_at_once(rig):
    url = rig.serve(Player, limits=Limits(resume_timeout=10 * TIMEOUT)).address
    (first, _), (second, _) = seated(rig, url), seated(rig, url)
    first.close()
    assert second.receive() == GameOver(Outcome.WIN)


@pytest.mark.parametrize("ending", ["exits", "is hung up on"])
def test_a_program_that_ends_leaves_at_once(ending):
    with Rig("blocking", "ws") as rig:
        url = rig.serve(Player, limits=Limits(resume_timeout=10 * TIMEOUT)).address
        first, _ = seated(rig, url)
        script = "import wireproto.games.tictactoe as t, wireproto as w\n"
        script += "(c := w.Client(t.TicTacToe, %r)).request(t.Hello())"
        command = [sys.executable, "-c", script % url] if ending == "exits" else [*WIREPROTO, "play", "tictactoe", url]
        with running(*command, stdin=subprocess.PIPE) as process:
            if ending != "exits":
                assert any("You are O" in line for line in process.stdout)
                process.send_signal(signal.SIGHUP)
            assert first.receive() == GameOver(Outcome.WIN)


def test_another_program_can_come_back_by_the_spec_and_only_with_its_ticket():
    def take(*claim):
        return connect(f"{url}/a", subprotocols=[*claim, "wireproto-seat.mine"], proxy=None)

    def frames(socket):
        return (WIRE.from_server.decode(each) for each in socket if isinstance(each, bytes))

    with Rig("blocking", "ws") as rig:
        url = rig.serve(Player).address
        with take() as first:
            word, ticket, seconds, count = first.recv().split()
            assert (first.subprotocol, word, seconds, count) == ("wireproto-seat.mine", "seat", "30", "0")
            first.send(WIRE.from_client.encode(Hello()))
            assert next(frames(first)) == Seated(Mark.X)
            first.socket.shutdown(socket.SHUT_RDWR)
        seated(rig, f"{url}/a")[0].request(Move(3))
        for claim in f"{ticket[::-1]}.1", f"{ticket}.3", ticket:
            with pytest.raises(InvalidStatus, match="410"):
                take(f"wireproto-ticket.{claim}")
        with take(f"wireproto-ticket.{ticket}.1") as again:
            assert again.recv() == f"seat {ticket} 30 1"
            assert next(frames(again)) == Moved(Mark.O, 3)


def test_a_draining_server_keeps_its_rooms_and_the_ending_of_one_who_is_cut():
    async def main(server, stack):
        relay = stack.enter_context(Relay(server.address))
        first = await AsyncClient(TicTacToe, f"{relay.url}/a", timeout=TIMEOUT)
        await first.request(Hello())
        draining = asyncio.create_task(server.drain(TIMEOUT))
        with pytest.raises(ConnectionError, match="shutting down"):
            await AsyncClient(TicTacToe, f"{server.address}/b")
        async with AsyncClient(TicTacToe, f"{server.address}/a", timeout=TIMEOUT) as second:
            assert await second.request(Hello()) == Seated(Mark.O)
            relay.is_up = False
            relay.cut()
        assert not (server._service.connections or draining.done())
        relay.is_up = True
        assert [message async for message in first] == [GameOver(Outcome.WIN)]
        await first.close()
        await draining

    async def serve():
        with ExitStack() as stack:
            async with Server(Player, listen="ws://127.0.0.1:0") as server:
                await main(server, stack)

    asyncio.run(serve())
