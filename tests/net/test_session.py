"""The server's behaviour and limits, in memory on a fake clock."""

import pytest
from wireproto_servers.tictactoe import Player

from wireproto import Limits, Reason, StateError
from wireproto.games.tictactoe import Disconnect, GameOver, Hello, Move, Outcome
from wireproto.testing import MemoryServer

from .echo import Do, Echo, Echoer, Later, Refused

PING = Echo(b"ping")


@pytest.fixture
def server():
    with MemoryServer(Echoer) as server:
        yield server


def reads_of(client):
    """A list that gets each of the server's writes."""
    reads, received = [], client._connection.received
    client._connection.received = lambda data: (reads.append(data), received(data))
    return reads


def limited(**limits):
    server = MemoryServer(Echoer, limits=Limits(**limits))
    return server, server.connect()


def test_all_replies_to_one_read_go_in_one_write(server):
    client = server.connect()
    writes = reads_of(client)
    client.send(PING, PING, PING)
    assert writes == [b"\1\0\4ping" * 3]


def test_async_methods_keep_the_order(server):
    client = server.connect()
    client.send(Later(b"a"), Echo(b"b"), Later(b"c"), Echo(b"d"))
    client.close()
    assert [reply.data for reply in client] == [b"a!", b"b", b"c!", b"d"]


@pytest.mark.parametrize("message", [Do("\x1b[2J\n"), Later(b""), Do("return")])
def test_an_exception_ends_one_connection_and_is_one_log_line(server, caplog, message):
    victim, other = server.connect(), server.connect()
    victim.send(PING, message, PING)
    assert (list(victim), victim.closed) == ([PING, Refused(Reason.INTERNAL)], True)
    assert other.request(PING) == PING
    (line,) = caplog.messages
    assert line.isprintable() and "Error" in line and ".py:" in line


def test_timers_fire_and_die_with_their_connection(server):
    setter, listener = server.connect(), server.connect()
    setter.send(Do("remind"))
    assert (listener.receive(timeout=60), server.clock.now) == (Echo(b"ding"), 5)
    setter.send(Do("remind"), Do("close"))
    with pytest.raises(TimeoutError):
        listener.receive(timeout=60)


def test_the_client_checks_the_state_table():
    client = MemoryServer(Player).connect()
    with pytest.raises(StateError, match="cannot send Move in state 'new'"):
        client.send(Move(1))
    with pytest.raises(StateError):
        client.send(Hello(), Hello())
    client.send(Hello(), Move(1))  # nothing was sent before; and this runs ahead of the reply
    assert len(list(client)) == 2


def test_a_move_that_crosses_the_ending_is_nobodys_fault():
    server = MemoryServer(Player)
    x, o = server.connect(), server.connect()
    for player in (x, o):
        player.request(Hello())
    x.reset()
    o.send(Move(1))
    assert list(o) == [GameOver(Outcome.WIN)]


def test_connection_limits():
    server, first = limited(max_connections=4, max_per_address=1)
    hosts = ["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "2001:db8::2", "127.0.0.1", "127.0.0.1"]
    clients = [server.connect(host=host) for host in hosts]
    assert [client.closed for client in clients] == [False, True, False, True, False, True]
    assert clients[1].receive() == Refused(Reason.FULL)
    first.close()
    assert server.connect().request(PING) == PING


@pytest.mark.parametrize(
    "data, seconds", [(b"", 120), (b"\1\0\0", 600), (b"\1\0\0\1\0", 60), (b"\x09\0\0", 120)], ids=str
)
def test_default_timeouts(server, data, seconds):
    client = server.connect()
    client.send_bytes(data)
    server.advance(seconds - 0.1)
    assert not client.closed
    server.advance(0.2)
    assert (list(client)[-1], client.closed) == (Refused(Reason.TIMED_OUT), True)


def test_dripping_does_not_extend_a_frame_but_finishing_frames_does():
    server, dripper = limited(frame_timeout=10)
    streamer = server.connect()
    dripper.send_bytes(b"\1\xff\xff")
    streamer.send_bytes(b"\1")
    for _ in range(5):
        server.advance(3)
        dripper.send_bytes(b"x")
        streamer.send_bytes(b"\0\0\1")
    assert (dripper.closed, streamer.closed) == (True, False)


def test_waiting_is_not_idle(server):
    waiter, games = server.connect(), MemoryServer(Player)
    waiter.send(Do("wait"))
    (alone := games.connect()).request(Hello())
    server.advance(10_000)
    games.advance(10_000)
    assert not waiter.closed and not alone.closed


def test_a_run_of_bad_messages(server):
    client = server.connect()
    client.send_bytes(b"\x09\0\0" * 100 + b"\1\0\0" + b"\x09\0\0" * 100)
    assert (len(list(client)), client.closed) == (201, False)
    client.send_bytes(b"\x09\0\0")
    assert (list(client)[-1], client.closed) == (Refused(Reason.BAD_INPUT), True)


def test_a_flood_is_handled_in_turns_and_in_order(server):
    client, messages = server.connect(), [Echo(b"%d" % number) for number in range(20_000)]
    writes = reads_of(client)
    client.send(*messages)
    assert len(writes) > 10
    assert list(client) == messages


def test_messages_set_no_timers(server):
    client = server.connect()
    for _ in range(100):
        client.request(PING)
    assert len(server.clock._calls) == 1


def test_draining_lets_games_end_and_shutdown_makes_nobody_a_winner():
    server = MemoryServer(Player)
    x, o, alone = players = [server.connect() for _ in range(3)]
    for player in players:
        player.request(Hello())
    server.service.drain()
    assert (alone.receive().id, server.connect().receive().id, x.closed) == (7, 7, False)
    server.service.shut_down()
    assert list(x) == list(o) == [Disconnect(7, "the server is shutting down")]


def test_at_shutdown_a_running_method_answers_and_no_other_starts():
    class Stopping(Echoer):
        async def on_later(self, message):
            server.service.shut_down(even_if_busy=False)
            await super().on_later(message)

    with MemoryServer(Stopping) as server:
        client = server.connect()
        client.send(Later(b"a"), Later(b"b"))
        assert list(client) == [Echo(b"a!"), Refused(Reason.SHUTTING_DOWN)]
