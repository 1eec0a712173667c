"""A client on a link that loses, delays and repeats, with a scripted device and a simulated clock."""

import heapq
import socket
import sys
from contextlib import suppress
from itertools import count
from typing import Annotated

import pytest

from wireproto import SAME, Client, Handler, Heartbeat, Lines, Message, Number, Parts, Protocol, Server, Wire
from wireproto.net import lossy
from wireproto.net.client import BlockingClient, Poller
from wireproto.session.client import ClientConnection
from wireproto.session.link import DATAGRAMS, SERIAL

from ..helpers import TIMEOUT, WIREPROTO, running, wireproto
from .cables import Terminal


class Ask(Message, text="ASK {n}"):
    n: int


class List(Message, text="LIST {n}"):
    n: int


class Set(Message, text="SET"):
    pass


class Ping(Message, text="PING"):
    pass


class Value(Message, text="{n}"):
    n: int


class Done(Message, text="DONE"):
    pass


class Wrong(Message, text="WRONG"):
    pass


class Meter(Protocol[Ask | List | Set | Ping, Value | Done | Wrong]):
    framing = Lines()
    replies = {Ask: Value | Wrong, List: Parts(Value, last=Done), Ping: Done}
    errors = Wrong


class Line(lossy.LossyTransport):
    """`script(words)` yields what the device writes, with the seconds that each takes. It does one thing at a time."""

    def __init__(self, script, traits):
        super().__init__(None, lossy.at_once)
        self.script, self.traits, self.now, self.busy_until = script, traits, 0.0, 0.0
        self.coming, self.heard, self.order = [], [], count()

    def send(self, data, peer):
        for words in map(str.split, data.decode().splitlines()):
            self.heard.append((self.now, *words))
            for seconds, text in self.script(words):
                self.busy_until = max(self.busy_until, self.now) + seconds
                self.deliver(self.busy_until, text)

    def deliver(self, at, text):
        heapq.heappush(self.coming, (at, next(self.order), text.encode()))

    def poll(self, seconds):
        self.now = max(self.now, min([self.now + seconds + 1e-9, *(at for at, *_ in self.coming[:1])]))
        if self.coming and self.coming[0][0] <= self.now:
            self.arrived(heapq.heappop(self.coming)[2], None)

    def unsent(self):
        return 0

    def shut(self, at_once):
        pass

    def address_of(self, peer):
        return "line", 0


@pytest.fixture
def connect(monkeypatch):
    class Simulated(BlockingClient):
        def __init__(self, script, protocol=Meter, traits=SERIAL, timeout=1):
            super().__init__(Wire(protocol), timeout, 0)
            self.line = Line(script, traits)
            monkeypatch.setattr(lossy, "monotonic", lambda: self.line.now)
            self._connect(1)

        def _open(self, timeout):
            poller, line = Poller(), self.line
            poller.time, poller.poll, poller.catch_up = lambda: line.now, line.poll, lambda: line.poll(0)
            poller.connection = ClientConnection(self._wire, poller, 0, line.traits)
            line.attach(None, poller.connection)
            return poller

    return Simulated


def asked(client, numbers):
    return [client.request(Ask(n)).n for n in numbers]


@pytest.mark.parametrize("lateness", [1.2 + tenths / 10 for tenths in range(0, 60, 3)] + [20, 21])
def test_a_late_reply_shifts_no_other_however_slow_the_device(connect, lateness):
    client, results = connect(lambda words: [(lateness if words[1] == "0" else 0.4, f"{words[1]}\n")]), {}
    for n in range(30):
        with suppress(TimeoutError):
            results[n] = client.request(Ask(n)).n
    assert (0 in results, 29 in results) == (False, True)
    assert list(results) == list(results.values())


def test_a_slow_device_is_heard_again_after_a_loss(connect):
    client = connect(lambda words: [(0.8, f"{words[1]}\n")] * (words[1] != "0"))
    for n in range(2):
        with pytest.raises(TimeoutError):
            client.request(Ask(n))
    assert asked(client, [2, 3]) == [2, 3]


def test_the_rest_of_an_abandoned_stream_is_not_the_next_one(connect):
    client = connect(lambda words: [(0.5, f"{words[1]}\n")] * 30 + [(0.5, "DONE\n")])
    next(client.stream(List(1)))
    assert [part.n for part in client.stream(List(2), expect=Value)] == [2] * 30


def test_a_request_waits_for_the_replies_to_send(connect):
    client = connect(lambda words: [(0.9, f"{words[1]}\n")])
    client.send(*map(Ask, range(20)))
    assert (asked(client, [100, 101]), client.unread) == ([100, 101], 20)


def test_a_refused_note_is_not_a_slow_requests_reply(connect):
    client = connect(lambda words: [(0.05, "WRONG\n") if words == ["SET"] else (0.8, f"{words[1]}\n")])
    client.send(Set())
    assert (asked(client, [1, 2]), client.receive()) == ([1, 2], Wrong())


def test_a_line_that_was_cut_is_not_joined_to_the_next(connect):
    client = connect(lambda words: [(0, words[1] + "\n" * (words[1] != "12"))])
    with pytest.raises(TimeoutError):
        client.request(Ask(12))
    assert asked(client, [34]) == [34]


def test_a_reply_from_before_reconnecting(connect):
    client = connect(lambda words: [(0.7, f"{words[1]}\n")])
    with pytest.raises(TimeoutError):
        client.request(Ask(1), timeout=0.1)
    client.reconnect()
    assert asked(client, [2, 3]) == [2, 3]


def test_a_lost_pong_costs_only_itself(connect):
    class Beating(Meter):
        heartbeat = Heartbeat(Ping(), every=2)

    pings = count()
    client = connect(lambda words: [(0, "1\n")] if words[1:] else [(0, "DONE\n")] * bool(next(pings)), Beating)
    with pytest.raises(TimeoutError):
        client.receive(timeout=10.1)
    assert (asked(client, [1]), len(client.line.heard), round(client.line.now, 1)) == ([1], 6, 10.1)


@pytest.mark.parametrize("is_repeated", [False, True])
def test_a_lost_reply_does_not_strand_a_state_table(connect, is_repeated):
    class Greeting(Protocol[Ping | Ask, Done | Value]):
        framing = Lines()
        replies = {Ping: Done, Ask: Value}
        states = {"new": {Ping: "greeting"}, "greeting": {Done: "ready"}, "ready": {Ask | Value: SAME}}

    pings = count()
    client = connect(lambda words: [(0, "1\n")] if words[1:] else [(0, "DONE\n")] * next(pings), Greeting)
    with pytest.raises(TimeoutError):
        client.request(Ping())
    assert not is_repeated or client.request(Ping()) == Done()
    assert (asked(client, [1]), client.state) == ([1], "ready")


def test_an_id_rests_while_its_reply_could_come_again(connect):
    class Query(Message, text="Q {n} {id}"):
        n: int
        id: Annotated[int, Number(0, 5)] = 0

    class Answer(Query, text="A {n} {id}"):
        pass

    class Numbered(Protocol[Query, Answer]):
        framing, replies, request_id = Lines(), {Query: Answer}, "id"

    def twice(words):
        client.line.deliver(client.line.now + 0.055, reply := f"A {words[1]} {words[2]}\n")
        return [(0.01, reply)]

    client = connect(twice, Numbered, DATAGRAMS)
    assert [client.request(Query(n)).n for n in range(40)] == list(range(40))


class Choosy(Handler[Meter]):
    def on_ask(self, ask):
        if ask.n:
            self.send(Value(ask.n))

    on_list = on_set = on_ping = on_ask


def test_a_server_goes_on_after_a_request_that_it_did_not_answer():
    with Terminal() as line, Server(Choosy, listen=line.url):
        line.write(b"ASK 0\nASK 1\nASK 0\nASK 2\n")
        assert line.read(4) == b"1\n2\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has all of 127/8")
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"][: 1 + socket.has_dualstack_ipv6()])
def test_a_udp_reply_comes_from_the_address_that_was_asked(host):
    with Server(Choosy, listen=f"udp://{host}:0") as server:
        for asked_at in "127.0.0.1", "127.0.0.2":
            with Client(Meter, f"udp://{asked_at}:{server.urls[0].rpartition(':')[2]}", timeout=TIMEOUT) as client:
                assert asked(client, [1, 2]) == [1, 2]


def test_connect_says_that_a_piped_request_got_no_reply():
    with Terminal() as line:
        result = wireproto("connect", f"{__name__}:Meter", line.url, input="ask 1\n", status=1)
    assert "1 of the requests that were sent got no reply" in result.stderr


def test_tap_forgets_the_longest_silent_udp_client():
    limited = ["sh", "-c", 'ulimit -n 70; exec "$@"', "sh", *WIREPROTO]
    with (
        Server(Choosy, listen="udp://127.0.0.1:0") as server,
        running(*limited, "tap", f"{__name__}:Meter", server.address) as tap,
    ):
        address = tap.stdout.readline().split()[2]
        for n in range(1, 100):
            with Client(Meter, address, timeout=TIMEOUT) as client:
                assert asked(client, [n]) == [n]
