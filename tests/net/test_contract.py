"""What every client promises, on every link, with plain and async handlers."""

import pytest

from wireproto import ConnectionClosed, ConnectionLost, EncodeError, Limits, Refused, TooManyUnread

from .depot import (
    MISSING,
    PART,
    Ask,
    ById,
    Crash,
    End,
    Error,
    Fetch,
    Get,
    Hold,
    InOrder,
    List,
    Note,
    Poke,
    Push,
    Put,
    Row,
    Value,
    clerk,
)
from .rigs import EVERYWHERE, LOSSY, OTHER_LINKS, Rig


@pytest.fixture(params=EVERYWHERE + OTHER_LINKS, ids="-".join)
def rig(request):
    with Rig(*request.param) as rig:
        yield rig


@pytest.fixture(params=[(InOrder, False), (InOrder, True), (ById, False), (ById, True)], ids=str)
def handler(request):
    return clerk(*request.param)


@pytest.fixture
def client(rig, handler):
    rig.serve(handler)
    return rig.connect()


def only_on(rig, is_possible):
    if not is_possible:
        pytest.skip(f"{rig.link} cannot promise it")


def seen(message):
    return type(message), getattr(message, "number", None)


def test_pushes_and_the_replies_to_send_go_to_receive(client):
    client.send(Get(1), Get(MISSING))
    assert seen(client.request(Poke(2))) == (Value, 2)
    assert seen(client.request(Get(3))) == (Value, 3)
    assert [seen(client.receive()) for _ in range(3)] == [(Value, 1), (Error, None), (Push, 2)]
    assert client.unread == 0


@pytest.mark.parametrize("later", [Get, Ask])
def test_a_late_reply_shifts_no_other(client, later):
    with pytest.raises(TimeoutError):
        client.request(Hold(1), timeout=0.02)
    assert [client.request(later(number)).number for number in (2, 3, 4)] == [2, 3, 4]
    assert seen(client.receive()) == (Value, 1)


def test_a_refused_note_is_not_taken_for_the_next_reply(client):
    client.send(Note(MISSING), Note(MISSING))
    assert [seen(client.request(Get(number))) for number in (1, 2)] == [(Value, 1), (Value, 2)]
    assert [client.receive().reason for _ in range(2)] == ["no such note"] * 2


def test_the_expected_reply_or_the_refusal(client):
    assert client.request(Get(1), expect=Value).number == 1
    with pytest.raises(Refused, match="missing") as caught:
        client.request(Get(MISSING), expect=Value)
    assert caught.value.reply.reason == client.request(Get(MISSING)).reason == "missing"


def test_a_reply_in_parts(client):
    assert [*map(seen, client.stream(List(2)))] == [(Row, 0), (Row, 1), (End, None)]
    assert [client.request(Get(row.number)).number for row in client.stream(List(3), expect=Row)] == [0, 1, 2]
    rows = []
    with pytest.raises(Refused):
        rows.extend(client.stream(List(MISSING), expect=Row))
    assert len(rows) == 4
    with pytest.raises(TypeError, match="use stream"):
        client.request(List(1))
    abandoned = client.stream(List(2))
    next(abandoned), abandoned.close()
    assert client.request(Get(7)).number == 7
    assert [seen(client.receive()) for _ in range(2)] == [(Row, 1), (End, None)]


def test_a_reply_far_larger_than_the_limits_arrives(rig, handler):
    only_on(rig, rig.link != "udp")
    rig.serve(handler)
    rows = rig.connect(max_unread=2 << 20).stream(Fetch(150), expect=Row)
    assert [(row.number, row.data == PART) for row in rows] == [(index, True) for index in range(150)]


def test_a_send_that_fails_sends_nothing_and_expects_nothing(rig, client):
    with pytest.raises(EncodeError):
        client.send(Put(1), Put(-1))
    assert (client.request(Put(2)).number, rig.server.shared.stored) == (2, [2])
    client.close()


@pytest.mark.parametrize("kind", [Put, Note])
def test_when_close_returns_the_server_has_it_all(rig, client, kind):
    only_on(rig, rig.link not in LOSSY or (rig.link, kind) == ("serial", Put))
    for number in range(1000, 1600, 3):
        client.send(*(kind(number + offset, bytes(500)) for offset in range(3)))
    client.close()
    assert rig.server.shared.stored == list(range(1000, 1600))
    with pytest.raises(ConnectionClosed):
        client.send(Get(1))


@pytest.mark.parametrize("kind", [Put, Note])
def test_or_else_close_raises(rig, client, kind):
    only_on(rig, rig.link not in LOSSY and (rig.link, kind) != ("unix", Note))
    client.send(kind(1), Crash(), kind(2))
    with pytest.raises(ConnectionLost):
        client.close()
    assert rig.server.shared.stored == [1]


def test_unread_messages_are_bounded_and_none_is_lost(rig, handler):
    only_on(rig, rig.link != "udp")  # how much the system keeps meanwhile is its own setting
    rig.serve(handler)
    client = rig.connect(max_unread=200_000)
    client.send(Fetch(30))
    with pytest.raises(TooManyUnread, match="max_unread"):
        client.request(Hold(1))
    assert [client.receive().number for _ in range(30)] == list(range(30))
    assert (type(client.receive()), client.request(Get(2)).number) == (End, 2)


def test_connecting_again_starts_afresh_and_repeats_nothing(rig, handler):
    only_on(rig, rig.link not in LOSSY)
    rig.serve(handler, limits=Limits(max_connections=1))
    client = rig.connect()
    client.request(Poke(1))
    with pytest.raises(TimeoutError):
        client.request(Hold(2), timeout=0.02)
    client.reconnect()
    assert (client.request(Put(3)).number, seen(client.receive()), client.unread) == (3, (Push, 1), 0)
    assert (rig.server.shared.stored, rig.server.shared.departures) == ([3], 1)
