"""What is particular to each link: Unix sockets, UDP, serial lines, WebSocket and open sockets."""

import asyncio
import logging
import socket
from contextlib import ExitStack
from queue import Queue
from threading import Thread

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as connect_websocket
from websockets.sync.server import serve as serve_websocket

from wireproto import (
    AsyncClient,
    Client,
    ConnectionLost,
    Datagrams,
    DecodeError,
    EncodeError,
    Handler,
    Heartbeat,
    Limits,
    Server,
    Wire,
)
from wireproto.net.address import parse_address
from wireproto.net.listening import CannotListen
from wireproto.session import heartbeat_timer, lossy_calls
from wireproto.testing import MemoryServer

from ..framing.samples import BARE
from ..helpers import TIMEOUT, WIREPROTO, eventually, refusal, running, scripted, wireproto
from .cables import Cable, Terminal
from .depot import ById, Clerk, Get, InOrder, Poke, Push, Put, Value, clerk
from .echo import Echo, Echoer, Echoing
from .rigs import CLIENTS, Rig

WIRE = Wire(InOrder)
ask, answer = WIRE.from_client.encode, WIRE.from_server.encode
each_client = pytest.mark.parametrize("kind", CLIENTS)


@pytest.fixture(autouse=True)
def brief_guards(monkeypatch):
    monkeypatch.setattr(lossy_calls, "SHORTEST_GUARD", 0.05)
    monkeypatch.setattr(lossy_calls, "LONGEST_GUARD", 0.05)


class Radio(socket.socket):
    """A UDP peer, with `Terminal`'s interface."""

    def __init__(self):
        super().__init__(type=socket.SOCK_DGRAM)
        self.bind(("127.0.0.1", 0))
        self.settimeout(TIMEOUT)
        self.url = "udp://{}:{}".format(*self.getsockname())

    def read(self, size):
        data, self.peer = self.recvfrom(size)
        return data

    def write(self, data):
        self.sendto(data, self.peer)


@pytest.mark.parametrize(
    "text, reason",
    [
        ("http://a:1", "no kind of address"),
        ("udp://host", "needs a port"),
        ("unix://", "needs a path"),
        ("serial:///dev/x?speed=1", "no setting 'speed'"),
        ("serial:///dev/x?baud=fast", "a number above 0"),
        ("udp://a:1?x=1", "takes no settings"),
    ],
)
def test_bad_addresses(text, reason):
    with pytest.raises(ValueError, match=reason):
        parse_address(text)


@each_client
@pytest.mark.parametrize("protocol", [InOrder, ById])
@pytest.mark.parametrize("far_end", [Radio, Terminal])
@pytest.mark.parametrize("fate", ["lost", "cut", "very late"])
def test_a_reply_that_goes_astray_shifts_no_other(kind, protocol, far_end, fate, monkeypatch):
    def play():
        first, *_ = requests = [WIRE.from_client.decode(peer.read(len(ask(Get(1)))))]
        peer.write(answer(Value(1, id=first.id))[: 4 * (fate == "cut")])
        for _ in range(3):
            requests.append(WIRE.from_client.decode(peer.read(len(ask(Get(1))))))
            for request in requests[0 if fate == "very late" and len(requests) == 2 else -1 :]:
                peer.write(answer(Value(request.number, id=request.id)))

    monkeypatch.setattr(lossy_calls, "LONGEST_GUARD", TIMEOUT if fate == "very late" else 0.05)
    monkeypatch.setattr("wireproto.session.endpoint.RESTART_SILENCE", 0.02)
    with far_end() as peer, Rig(kind, "udp") as rig:
        client, device = rig.connect(protocol, peer.url), Thread(target=play)
        device.start()
        with pytest.raises(TimeoutError):
            client.request(Get(1), timeout=0.1)
        assert [client.request(Get(number)).number for number in (2, 3, 4)] == [2, 3, 4]
        device.join()


@pytest.mark.parametrize("link", ["udp", "serial"])
def test_many_tasks_take_turns(link):
    async def main(address):
        async with AsyncClient(InOrder, address) as client:
            return [reply.number for reply in await asyncio.gather(*(client.request(Get(n)) for n in range(50)))]

    with Rig("blocking", link) as rig:
        server = rig.serve(Clerk)
        assert asyncio.run(main(rig.cable.urls[1] if link == "serial" else server.address)) == list(range(50))


def test_a_cut_datagram_costs_only_itself():
    with Server(Clerk, listen="udp://127.0.0.1:0") as server, Radio() as peer:
        peer.peer = parse_address(server.address)[1:3]
        for data in ask(Put(1)), ask(Put(2))[:-1], b"\xff" * 9, ask(Put(3)) + ask(Put(4)):
            peer.write(data)
        assert [peer.read(99) for _ in range(3)] == [answer(Value(number)) for number in (1, 3, 4)]
        assert server.shared.departures == 0


def test_udp_peers_are_limited_and_time_out():
    limits = Limits(max_connections=1, idle_timeout=0.5)
    with Server(Clerk, listen="udp://127.0.0.1:0", limits=limits) as server, ExitStack() as stack:
        first, second = (stack.enter_context(Client(InOrder, server.address)) for _ in range(2))
        first.request(Put(1))
        with pytest.raises(TimeoutError):
            second.request(Put(2), timeout=0.05)
        eventually(lambda: server.shared.departures)
        assert (second.request(Put(3)), server.shared.stored) == (Value(3), [1, 3])
        with pytest.raises(EncodeError, match="that a datagram holds"):
            second.send(Put(4, bytes(65_510)))


@each_client
def test_a_udp_port_that_nobody_has(kind):
    with Radio() as gone:
        pass
    with Rig(kind, "udp") as rig, pytest.raises(ConnectionLost, match="refused"):
        rig.connect(InOrder, gone.url).request(Get(1))


def test_whole_datagrams_need_a_link_that_has_them():
    class Whole(Echoing):
        framing = Datagrams(BARE)

    handler = type("WholeEchoer", (Echoer,), {"protocol": Whole})
    with pytest.raises(ValueError, match="needs udp:// or ws://"):
        Server(handler)
    with Server(handler, listen=["udp://127.0.0.1:0", "ws://127.0.0.1:0"]) as server:
        for client in [*(Client(Whole, url, timeout=TIMEOUT) for url in server.urls), MemoryServer(handler).connect()]:
            with client:
                client.send(Echo(b"a"), Echo(b"b"))
                assert [client.receive(), client.receive()] == [Echo(b"a"), Echo(b"b")]


@each_client
def test_an_unplugged_port_is_an_error_that_names_it(kind):
    with Rig(kind, "serial") as rig:
        with Terminal() as port:
            client = rig.connect(InOrder, port.url)
        with pytest.raises(ConnectionLost, match=port.path):
            client.receive()
        with pytest.raises(OSError, match=f"cannot open the serial port {port.path}"):
            rig.connect(InOrder, port.url)


def test_serve_and_decode_end_when_their_port_goes():
    with ExitStack() as stack:
        with Terminal() as served, Terminal() as watched:
            server = stack.enter_context(running(*WIREPROTO, "serve", "tests.net.depot:Clerk", "--listen", served.url))
            decode = stack.enter_context(running(*WIREPROTO, "decode", "tests.net.depot:InOrder", watched.url))
            assert server.stdout.readline() == f"listening on {served.url}\n"
            served.write(ask(Get(7)))
            assert served.read(9) == answer(Value(7))
            lines = Queue()
            Thread(target=lambda: lines.put(decode.stdout.readline())).start()
            eventually(lambda: watched.write(answer(Push(5))) or not lines.empty())
            assert '"number":5' in lines.get()
        for process, port in (server, served), (decode, watched):
            assert (process.wait(TIMEOUT), f"{port.path} is gone" in process.stderr.read()) == (2, True)


def test_a_serial_server_outlives_noise_and_its_own_close():
    with Terminal() as line, Server(Clerk, listen=line.url, limits=Limits(max_bad_messages=1)) as server:
        line.write(b"\0\0\x70\0\0" * 5 + ask(Get(1)) + b"\0\0\x09\0\0")  # the last is Crash
        assert line.read(9) == answer(Value(1))
        eventually(lambda: server.shared.departures)
        line.write(ask(Get(2)))
        assert line.read(9) == answer(Value(2))


def test_a_unix_socket_replaces_only_a_stale_one(tmp_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path := tmp_path / "socket"))
    with Server(Echoer, listen=f"unix://{path}") as server:
        with pytest.raises(CannotListen, match="in use"), Server(Echoer, listen=server.address):
            pass
        with Client(Echoing, server.address) as client:
            assert client.request(Echo(b"a")) == Echo(b"a")
    assert not path.exists()
    path.write_text("mine")
    assert "no socket" in refusal("serve", "tictactoe", "--listen", f"unix://{path}")
    assert path.read_text() == "mine"


@each_client
def test_sockets_that_are_open_already(kind):
    rig, (ours, theirs) = Rig(kind, "tcp"), socket.socketpair()
    listener, radio = socket.create_server(("127.0.0.1", 0)), Radio()
    with Server(Clerk, listen=[theirs, listener, radio]), rig:
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        datagrams.connect(radio.getsockname())
        for opened in ours, socket.create_connection(listener.getsockname()), datagrams:
            assert rig.connect(InOrder, opened).request(Get(1)) == Value(1)


def test_a_websocket_refuses_a_foreign_origin(caplog):
    caplog.set_level(logging.INFO, "wireproto")
    with Server(Clerk, listen="ws://127.0.0.1:0", origins=["HTTPS://Friend.example:443/"]) as server:
        for origin in "https://friend.example.evil", "null", "http://localhost:1":
            with (
                pytest.raises(InvalidStatus, match="403"),
                connect_websocket(server.address, origin=origin, proxy=None),
            ):
                pass
        for origin in None, "https://friend.example", server.address.replace("ws", "http"):
            with connect_websocket(server.address, origin=origin, proxy=None) as page:
                page.send([ask(Poke(1))[:3], ask(Poke(1))[3:]])  # one message, in fragments
                page.send(ask(Get(2))[:-1])
                page.send(ask(Get(3)))
                assert [page.recv() for _ in range(3)] == [answer(Push(1)), answer(Value(1)), answer(Value(3))]
    assert "the origin 'null' is not allowed" in caplog.text


@each_client
def test_another_websocket_server(kind):
    def talk(peer):
        peer.ping().wait(TIMEOUT) and peer.send(answer(Push(1)))
        pinged.put(True)
        peer.send(answer(Value(WIRE.from_client.decode(peer.recv()).number)))
        peer.send(b"\0")
        peer.close(1011, "sorry")

    pinged = Queue()
    with Rig(kind, "ws") as rig, serve_websocket(talk, "127.0.0.1", 0) as server:
        Thread(target=server.serve_forever).start()
        client = rig.connect(InOrder, "ws://{}:{}/any".format(*server.socket.getsockname()))
        pinged.get(timeout=TIMEOUT)
        assert (client.request(Get(2)), client.receive()) == (Value(2), Push(1))
        with pytest.raises(DecodeError, match="datagram ends"):
            client.receive()
        with pytest.raises(ConnectionLost, match="sorry"):
            client.receive()


@pytest.mark.parametrize("link", ["unix", "udp", "ws", "serial"])
def test_the_commands_on_each_link(link, tmp_path):
    with ExitStack() as stack:
        cable = stack.enter_context(Cable())
        url = {"unix": f"unix://{tmp_path}/s", "serial": cable.urls[0]}.get(link, f"{link}://127.0.0.1:0")
        server = stack.enter_context(running(*WIREPROTO, "serve", "hangman", "--listen", url, "--log-level", "error"))
        url = server.stdout.readline().split()[-1].replace(cable.paths[0] + "?", cable.paths[1] + "?")
        wireproto("play", "hangman", url, "--bot")
        wireproto("fuzz", "hangman", url, "--seconds", 0.5, "--seed", 1, "--out", tmp_path)
        tap = stack.enter_context(running(*WIREPROTO, "tap", "hangman", url))
        assert wireproto("connect", "hangman", tap.stdout.readline().split()[2], input="login ana\n").stdout
        assert any("client: Login" in line for line in tap.stdout)


class Beating(InOrder):
    heartbeat = Heartbeat(Put(0), every=0.01)


@each_client
def test_heartbeats_go_by_themselves_and_their_replies_are_kept_back(kind):
    with Rig(kind, "tcp") as rig:
        server = rig.serve(clerk(Beating))
        client = rig.connect()
        eventually(lambda: len(server.shared.stored) > 2)
        assert ([client.request(Get(number)).number for number in range(200)], client.unread) == (list(range(200)), 0)


@each_client
def test_a_server_that_answers_no_heartbeat_is_given_up(kind, monkeypatch):
    monkeypatch.setattr(heartbeat_timer, "SHORTEST_TIMEOUT", 0)
    with scripted(lambda listener: listener.accept()[0]) as (address, accepted), Rig(kind, "tcp") as rig:
        client = rig.connect(Beating, address)
        with accepted.result(), pytest.raises(ConnectionLost, match="no heartbeat"):
            client.receive()


def test_a_servers_heartbeats_do_not_keep_an_idle_peer():
    class Announcing(InOrder):
        heartbeat = Heartbeat(Push(0), every=10)

    class Announcer(Clerk, Handler[Announcing]):
        pass

    server = MemoryServer(Announcer, limits=Limits(first_message_timeout=35))
    client = server.connect()
    server.advance(60)
    assert (list(client), client.closed) == ([Push(0)] * 3, True)
