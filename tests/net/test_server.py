"""The server on real sockets: hostile peers, signals and operations."""

import asyncio
import resource
import signal
import socket
import ssl
import struct
import sys
import urllib.request
from contextlib import ExitStack

import pytest

from wireproto import AsyncClient, Client, Limits, Reason, Server, Wire
from wireproto.games.tictactoe import GameOver, Hello, Move, Outcome, TicTacToe
from wireproto.net import handshakes
from wireproto.net.sockets import raise_descriptor_limit

from ..helpers import TIMEOUT, WIREPROTO, announced, eventually, raw, read_to_end, refusal, running, wireproto
from .echo import Do, Echo, Echoer, Echoing, Refused, Shout
from .rigs import certificate, tls_contexts

PING = Echo(b"ping")
ECHO = "tests.net.echo:Echoing"


def serving(*arguments, **keywords):
    return running(*WIREPROTO, "serve", *arguments, "--port", 0, **keywords)


def test_a_peer_that_never_reads_holds_bounded_memory():
    with (
        Server(Echoer, port=0) as server,
        raw(server.address) as greedy,
        Client(Echoing, server.address) as other,
    ):
        greedy.sendall(b"\4\0\2\xff\xff" * 4000)  # asks for 260 MB
        assert other.request(PING, TIMEOUT) == PING
        (stuck,) = eventually(lambda: [c for c in list(server._service.connections) if c.output.is_congested])
        assert other.request(PING, TIMEOUT) == PING
        assert stuck.output.link.unsent() < 1 << 20
        greedy.shutdown(socket.SHUT_WR)
        assert sum(map(len, iter(lambda: greedy.recv(1 << 20), b""))) == 4000 * 65538  # and nothing was lost


def test_a_large_answer_to_one_request_is_not_cut_off():
    with Server(Echoer, port=0) as server, Client(Echoing, server.address, timeout=TIMEOUT) as client:
        client.send(Do("dump"), Do("close"))
        assert len(list(client)) == 300


def test_a_slow_reader_in_a_broadcast_is_dropped():
    limits = Limits(stall_timeout=0.3)
    with (
        Server(Echoer, port=0, limits=limits) as server,
        raw(server.address),
        Client(Echoing, server.address) as talker,
    ):
        for _ in range(400):
            assert talker.request(Shout(bytes(60_000)), TIMEOUT) == Echo(bytes(60_000))
        assert (server._service.dropped, len(server._service.connections)) == (1, 1)


def test_a_refusal_arrives_though_the_peer_is_still_sending():
    with (
        Server(Echoer, port=0, limits=Limits(max_connections=1)) as server,
        Client(Echoing, server.address) as first,
    ):
        first.request(PING, TIMEOUT)
        with Client(Echoing, server.address, timeout=TIMEOUT) as second:
            second.send(*[Echo(bytes(60_000))] * 50)
            assert list(second) == [Refused(Reason.FULL)]


def test_keepalive_and_nodelay_are_on():
    with Server(Echoer, port=0) as server, Client(Echoing, server.address) as client:
        client.request(PING, TIMEOUT)
        accepted = next(iter(server._service.connections)).output.link.transport.get_extra_info("socket")
        assert accepted.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


V2 = b"\r\n\r\n\0\r\nQUIT\n"


@pytest.mark.parametrize(
    "proxy, header, reply",
    [
        ("127.0.0.0/8", b"PROXY TCP4 192.0.2.7 192.0.2.1 5 6\r\n", b"\1\0\x09192.0.2.7"),
        (
            "127.0.0.1",
            V2 + struct.pack(">BBH4B4xHH", 0x21, 0x11, 12, 192, 0, 2, 7, 5, 6),
            b"\1\0\x09192.0.2.7",
        ),
        ("127.0.0.1", b"PROXY UNKNOWN\r\n", b"\1\0\x09127.0.0.1"),
        ("127.0.0.1", b"PROXY UNKNOWN ffff::1 ffff::2 5 6\r\n", b"\1\0\x09127.0.0.1"),
        ("127.0.0.1", V2 + b"\x20\x11\0\x0c" + bytes(range(12)), b"\1\0\x09127.0.0.1"),
        ("127.0.0.1", V2 + b"\x21\0\0\0", b"\1\0\x09127.0.0.1"),
        ("127.0.0.1", b"", b""),
        ("192.0.2.1", b"", b"\1\0\x09127.0.0.1"),
        (
            "192.0.2.1",
            b"PROXY TCP4 192.0.2.7 192.0.2.1 5 6\r\n",
            b"\xff\0\x09malformed\xff\0\x12too much bad input",
        ),
    ],
)
def test_the_proxy_header_is_read_from_named_proxies_only(proxy, header, reply):
    with Server(Echoer, port=0, proxies=[proxy]) as server, raw(server.address) as peer:
        peer.sendall(header + b"\5\0\7address")
        peer.shutdown(socket.SHUT_WR)
        assert read_to_end(peer) == reply


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_tells_the_players_and_exits_cleanly(number):
    with serving("tictactoe") as server:
        with Client(TicTacToe, announced(server), timeout=TIMEOUT) as player:
            player.request(Hello())
            server.send_signal(number)
            assert [reply.id for reply in player] == [7]
        assert server.wait(TIMEOUT) == 0
        assert [line.split()[4] for line in server.stderr] == ["connected", "closed:"]


def test_drain_lets_a_game_finish():
    with serving("tictactoe", "--drain", 60) as server, ExitStack() as stack:
        address = announced(server)
        x, o, alone = players = [stack.enter_context(Client(TicTacToe, address, timeout=TIMEOUT)) for _ in range(3)]
        for player in players:
            player.request(Hello())
        server.terminate()
        assert alone.receive().id == 7
        with pytest.raises(ConnectionRefusedError):
            raw(address)
        for turn, cell in enumerate([0, 3, 1, 4, 2]):
            (x if turn % 2 else o).send(Move(cell))
            assert x.receive() == o.receive()
        assert o.receive() == GameOver(Outcome.WIN)
        stack.close()
        assert server.wait(TIMEOUT) == 0


def test_running_out_of_descriptors_is_logged_once_and_recovered_from():
    with serving(ECHO, "--log-level", "error") as server:
        address = announced(server)
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (40, 40))
        clients = [Client(Echoing, address, timeout=TIMEOUT) for _ in range(60)]
        assert "cannot accept connections" in server.stderr.readline()
        for client in clients:
            with client:
                assert client.request(PING) == PING
        server.terminate()
        assert server.stderr.read() == ""


def test_a_log_that_nobody_reads_stalls_nothing():
    with serving(ECHO) as server:
        address = announced(server)
        for _ in range(1500):  # more lines than a pipe holds
            with Client(Echoing, address, timeout=TIMEOUT) as client:
                assert client.request(PING) == PING
        server.terminate()
        assert server.wait(TIMEOUT) == 0


def test_metrics():
    with (
        serving(ECHO, "--metrics-port", 0) as server,
        Client(Echoing, announced(server), timeout=TIMEOUT) as client,
    ):
        client._connection.link.write(b"\x09\0\0")
        client.request(Do("address"))
        client.receive()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open("http://{}:{}/metrics".format(*announced(server))) as response:
            lines = response.read().decode().splitlines()
    assert "wireproto_connections 1.0" in lines
    assert 'wireproto_messages_total{direction="sent"} 2.0' in lines
    assert 'wireproto_errors_total{kind="malformed"} 1.0' in lines
    assert 'wireproto_refusals_total{reason="full"} 0.0' in lines


def test_tls_on_the_command_line(tmp_path):
    path = certificate(tmp_path)
    with serving("hangman", "--tls-cert", path, "--word", "segredo") as server:
        address = f"localhost:{announced(server)[1]}"
        assert "cannot trust localhost" in refusal("play", "hangman", address, "--bot", "--tls")
        assert "segredo" in wireproto("play", "hangman", address, "--bot", "--tls-ca", path).stdout
        server.terminate()
        assert "segredo" not in server.stderr.read()


def test_a_crowd_of_tls_clients_all_get_in(monkeypatch):
    monkeypatch.setattr(handshakes, "TIMEOUT", 60)  # the clients share the server's process, and may be slow

    async def crowd(address):
        async def visit():
            async with AsyncClient(Echoing, address, tls=tls_contexts()[1], timeout=60) as client:
                return await client.request(PING)

        return await asyncio.gather(*(visit() for _ in range(600)))

    with Server(Echoer, port=0, tls=tls_contexts()[0]) as server:
        assert asyncio.run(crowd(server.address)) == [PING] * 600


def test_a_stalled_handshake_gives_way_and_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(handshakes, "MAX_AT_ONCE", 5)
    monkeypatch.setattr(handshakes, "STALLED", 0.05)
    caplog.set_level("INFO")
    with Server(Echoer, port=0, tls=tls_contexts()[0]) as server, ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(raw(server.address))
        eventually(lambda: len(server._handshakes.pending) >= 5)
        with Client(Echoing, server.address, tls=tls_contexts()[1], timeout=5) as client:
            assert client.request(PING) == PING
    assert "the handshake stalled" in caplog.text


def test_silent_connections_to_the_side_ports_keep_nobody_out():
    with serving(ECHO, "--metrics-port", 0, "--agent-port", 0) as server, ExitStack() as stack:
        address, agent, metrics = (announced(server) for _ in range(3))
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (256, 256))
        for side in [agent, metrics] * 300:
            stack.enter_context(raw(side))
        with Client(Echoing, address, timeout=5) as client, raw(metrics) as scraper:
            assert client.request(PING) == PING
            scraper.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
            assert b"\nwireproto_connections 1.0" in read_to_end(scraper)


@pytest.mark.parametrize("drain", [0, 600])
@pytest.mark.parametrize("action", ["block a thread", "block the loop"])
def test_a_second_signal_ends_the_process_whatever_it_is_doing(action, drain):
    with serving(ECHO, "--drain", drain) as server, raw(announced(server)) as peer:
        peer.sendall(Wire(Echoing).from_client.encode(Do(action)))
        assert server.stdout.readline() == "blocked\n"
        server.send_signal(signal.SIGINT)
        server.terminate()
        assert server.wait(TIMEOUT) > 128 and "second signal" in server.stderr.read()


def test_a_signal_that_lands_on_another_thread_wakes_asyncios_own_loop():
    script = """
import signal, sys, threading
sys.modules["uvloop"] = None
from tests.net.echo import Echoer
from wireproto import Server
Server(Echoer, port=0).run(ready=threading.Timer(0.2, signal.raise_signal, [signal.SIGTERM]).start)
"""
    with running(sys.executable, "-c", script) as server:
        assert server.wait(TIMEOUT) == 0


def test_serve_can_demand_a_certificate_that_the_handler_sees(tmp_path):
    ours, anas, strangers = (certificate(tmp_path, name) for name in ("localhost", "ana", "stranger"))
    with serving(ECHO, "--tls-cert", ours, "--tls-client-ca", anas) as server:
        address = f"localhost:{announced(server)[1]}"
        command = "connect", ECHO, address, "--tls-ca", ours
        assert b"ana".hex() in wireproto(*command, "--tls-cert", anas, input="do certificate").stdout
        for certificates in ([], [strangers]):
            context = ssl.create_default_context(cafile=ours)
            for path in certificates:
                context.load_cert_chain(path)
            with pytest.raises(OSError), Client(Echoing, address, tls=context, timeout=TIMEOUT) as client:
                client.request(PING)


@pytest.mark.parametrize("level", ["info", "debug"])
def test_the_whole_traceback_is_logged_at_debug(level):
    with serving(ECHO, "--log-level", level) as server:
        with Client(Echoing, announced(server), timeout=TIMEOUT) as client:
            client.request(Do("nonsense"))
        server.terminate()
        log = server.stderr.read()
    assert "ERROR" in log and ("Traceback" in log) == (level == "debug")


def test_a_busy_port_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal("serve", "hangman", "--port", taken.getsockname()[1])


def test_a_refused_descriptor_limit_is_tried_again_smaller(monkeypatch):
    granted = []

    def as_macos(kind, limits):
        if limits[0] > 10_240:
            raise ValueError("current limit exceeds maximum limit")
        granted.append(limits[0])

    monkeypatch.setattr(resource, "getrlimit", lambda kind: (256, resource.RLIM_INFINITY))
    monkeypatch.setattr(resource, "setrlimit", as_macos)
    assert [raise_descriptor_limit(17_024), raise_descriptor_limit(2000)] == granted == [10_240, 2000]
