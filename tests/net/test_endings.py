"""Resets, half-closes, timeouts in sending and coming back, on real sockets."""

import asyncio
import socket
import ssl
import struct
from threading import Event
from typing import Annotated

import pytest

from examples import telemetry
from wireproto import (
    AsyncClient,
    Client,
    ConnectionClosed,
    ConnectionLost,
    Handler,
    Lines,
    Message,
    Protocol,
    Server,
    Word,
)
from wireproto.net.sockets import run
from wireproto.testing import MemoryServer

from ..helpers import (
    TIMEOUT,
    WIREPROTO,
    announced,
    free_port,
    raw,
    read_to_end,
    running,
    scripted,
    wireproto,
)
from .depot import ById, Clerk, Crash, Depot, Get, InOrder, Note, Poke, Put, clerk
from .rigs import ON_SOCKETS, Rig, tls_contexts


class Pay(Message, text="PAY {name} {amount}"):
    name: Annotated[str, Word()]
    amount: int


class Paying(Protocol[Pay, Pay]):
    framing = Lines()


class Ledger:
    def __init__(self):
        self.amounts, self.has_left = [], Event()


class Teller(Handler[Paying]):
    shared: Ledger

    async def on_pay(self, pay):
        await asyncio.sleep(0)
        self.shared.amounts.append(pay.amount)
        self.send(pay)

    def left(self):
        self.shared.has_left.set()


@pytest.fixture(params=ON_SOCKETS, ids="-".join)
def rig(request):
    with Rig(*request.param) as rig:
        yield rig


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def accept(listener, link):
    connection = listener.accept()[0]
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(TIMEOUT)
    return tls_contexts()[0].wrap_socket(connection, server_side=True) if link == "tls" else connection


def dial(address, link):
    connection = raw(address)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls_contexts()[1].wrap_socket(connection, suppress_ragged_eofs=False) if link == "tls" else connection


@pytest.mark.parametrize("rest", [b"", b"PAY ana 12"])
def test_a_client_takes_a_reset_for_an_error(rig, rest):
    def serve(listener):
        peer = accept(listener, rig.link)
        peer.recv(100)
        peer.sendall(b"PAY bia 7\n" + rest)
        reset(peer)

    with scripted(serve) as (address, _):
        client, received = rig.connect(Paying, address), []
        client.send(Pay("me", 0))
        with pytest.raises(ConnectionLost):
            received.extend(client)
        assert received == [Pay("bia", 7)]


@pytest.mark.parametrize("link", ["tcp", "tls"])
def test_a_server_handles_all_that_was_whole_before_a_reset(link):
    with Rig("blocking", link) as rig:
        server = rig.serve(Teller)
        peer = dial(server.address, link)
        peer.sendall(b"PAY ana 0\n")
        peer.recv(100)
        peer.sendall(b"".join(b"PAY ana %d\n" % amount for amount in range(1, 2000)) + b"PAY ana 12")
        reset(peer)
        assert server.shared.has_left.wait(TIMEOUT)
        assert server.shared.amounts == list(range(2000))


def test_tls_cut_inside_a_line_delivers_no_part_of_it():
    with Server(Teller, port=0, tls=tls_contexts()[0]) as server, dial(server.address, "tls") as peer:
        peer.sendall(b"PAY ana 1\nPAY ana 12")
        socket.socket.shutdown(peer, socket.SHUT_WR)  # with no close_notify
        assert read_to_end(peer) == b"PAY ana 1\n"  # which insists on ours
        assert server.shared.amounts == [1]


def test_a_peer_that_has_finished_sending_gets_its_answers(rig):
    server = rig.serve(Teller)
    client = rig.connect()
    client.send(*(Pay("ana", amount) for amount in range(5)))
    client.close()
    assert server.shared.amounts == [pay.amount for pay in client] == list(range(5))


def test_uploads_to_a_slow_server_are_all_stored_on_leaving_with():
    upload = telemetry.Upload((telemetry.Reading(telemetry.Quantity.PRESSURE, telemetry.Sample(1, 2)),))
    with Server(telemetry.Collector, port=0) as server:
        with Client(telemetry.Telemetry, server.address) as client:
            client.request(telemetry.Login("roof"))
            for _ in range(3000):
                client.send(upload)
        assert server.shared._connection.execute("SELECT count(*) FROM readings").fetchone() == (3000,)


@pytest.mark.parametrize("call", ["send", "request"])
def test_after_a_timeout_in_sending_the_rest_is_never_sent(rig, call):
    timed_out, large = Event(), Pay("a" * 900, 1)

    def serve(listener):
        with accept(listener, rig.link) as peer:
            timed_out.wait(TIMEOUT)
            with pytest.raises((ConnectionResetError, ssl.SSLError)):
                if not read_to_end(peer).endswith(b"\n") and rig.link == "tls":
                    raise ConnectionResetError  # which Python's own TLS socket hides

    class Roomy(Paying):
        framing = Lines(max_size=1 << 25)

    with scripted(serve) as (address, _):
        client = rig.connect(Roomy, address)
        (client.client if hasattr(client, "client") else client).timeout = 0.1
        with pytest.raises(TimeoutError, match="did not take"):
            client.send(*[large] * 20_000) if call == "send" else client.request(Pay("a" * 20_000_000, 1))
        timed_out.set()
        with pytest.raises(ConnectionClosed, match="given up"):
            client.send(large)


def test_close_raises_when_a_server_stops_answering(rig):
    done = Event()

    def serve(listener):
        with accept(listener, rig.link):
            done.wait(TIMEOUT)

    with scripted(serve) as (address, _):
        client = rig.connect(InOrder, address)
        (client.client if hasattr(client, "client") else client).timeout = 0.05
        client.send(Put(1), Put(2))
        with pytest.raises(TimeoutError, match="2 of the requests"):
            client.close()
        done.set()


def test_iterating_does_not_hide_requests_that_got_no_reply(rig):
    def serve(listener):
        with accept(listener, rig.link) as peer:
            peer.recv(100)

    with scripted(serve) as (address, _):
        client = rig.connect(InOrder, address)
        client.send(Put(1), Put(2))
        with pytest.raises(ConnectionLost, match="2 of the requests"):
            list(client)


def test_a_handler_that_closes_over_unhandled_notes_is_no_receipt():
    class Closer(Clerk):
        def on_note(self, note):
            self.close()

    client = MemoryServer(Closer).connect()
    client.send(Note(1), Note(2))
    with pytest.raises(ConnectionLost):
        client.close()


def test_a_client_comes_back_by_itself_and_logs_in_first():
    port, depot = free_port(), Depot()

    def log_in(client):
        return client.request(Put(0))

    with Server(Clerk, port=port, shared=depot):
        client = Client(InOrder, ("127.0.0.1", port), timeout=TIMEOUT, reconnect=True, on_connect=log_in)
        client.request(Put(1))
    with pytest.raises(TimeoutError, match="could not connect again"):
        client.request(Put(2), timeout=0.1)
    with Server(Clerk, port=port, shared=depot), client:
        client.request(Put(3))
        client.send(Crash(), Put(4))
        with pytest.raises(ConnectionLost, match="got no reply"):
            client.receive()
        client.request(Put(5))
    assert depot.stored == [0, 1, 0, 3, 0, 5]


def test_tasks_share_one_new_connection_and_a_reader_goes_on():
    async def main():
        port, depot = free_port(), Depot()
        client = AsyncClient(ById, ("127.0.0.1", port), reconnect=True, on_connect=lambda fresh: fresh.request(Put(0)))
        async with Server(clerk(ById), port=port, shared=depot):
            await client
            reader = asyncio.create_task(anext(client))
        calls = asyncio.gather(*(client.request(Get(number)) for number in range(20)))
        async with Server(clerk(ById), port=port, shared=depot), client:
            assert [reply.number for reply in await calls] == list(range(20))
            await client.request(Poke(9))
            assert ((await reader).number, depot.stored) == (9, [0, 0])

    run(asyncio.wait_for(main(), TIMEOUT))


def test_piped_connect_loses_no_tail_or_says_so():
    lines = [f"note {number}\n" for number in range(1000, 3000)]
    with Server(clerk(InOrder, True), port=0) as server:
        command = "connect", "tests.net.depot:InOrder", f":{server.address[1]}"
        wireproto(*command, input="".join(lines))
        assert server.shared.stored == list(range(1000, 3000))
        assert wireproto(*command, input="".join(["crash\n", *lines]), status=1).stderr
        assert wireproto(*command, input="crash\nput 1\n", status=1).stderr


@pytest.mark.parametrize("resetter", ["client", "server"])
def test_tap_passes_a_reset_on_as_one(resetter):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        running(*WIREPROTO, "tap", "tests.net.test_endings:Paying", f":{listener.getsockname()[1]}") as tap,
    ):
        ends = [raw(announced(tap)), accept(listener, "tcp")]
        first, second = ends if resetter == "client" else ends[::-1]
        first.sendall(b"PAY ana 1\nPAY ana 12")
        assert second.recv(100) == b"PAY ana 1\nPAY ana 12"
        reset(first)
        with second, pytest.raises(ConnectionResetError):
            second.recv(100)
        shown = "".join(iter(tap.stdout.readline, f"#1 {resetter}: (reset)\n"))
    assert "amount=1\n" in shown and "amount=12" not in shown
