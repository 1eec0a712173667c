"""Which message a tag means, and which framing a state has."""

from typing import Annotated, ClassVar

import pytest
from construct import GreedyBytes, Int8ub, Int16ub, Int32ub, Prefixed, Struct

from wireproto import ANY, SAME, DeclarationError, EncodeError, Frames, Handler, Lines, Message, Protocol, Wire
from wireproto.testing import assert_no_findings, assert_round_trips

from ..helpers import bytewise, decode_all
from ..net.rigs import EVERYWHERE, Rig
from .samples import Reading, channel

WIDE = Frames(Struct("type" / Int16ub, "payload" / Prefixed(Int32ub, GreedyBytes)))


class Anything(Message, tag=1):
    data: Annotated[bytes, GreedyBytes]


class Poll(Message, tag=1):
    pass


def test_by_size_in_any_declared_order():
    sender, sent = channel(Frames(), Anything | Poll | Reading), [Poll(), Reading(1), Anything(b"abc")]
    assert decode_all(sender, [b"".join(map(sender.encode, sent))]) == sent
    with pytest.raises(EncodeError, match="read back as Reading"):
        sender.encode(Anything(b"abcd"))


def test_messages_that_nothing_tells_apart_are_refused():
    class Twin(Reading, tag=1):
        pass

    with pytest.raises(DeclarationError, match="Reading and Twin have the same tag"):
        channel(Frames(), Reading | Twin)


def test_appended_fields():
    stream = bytes.fromhex("01 0005 00000007 ff  01 0000  01 0002 0000")
    assert decode_all(channel(Frames(), Poll | Reading, extensible=True), [stream])[:2] == [Reading(7), Poll()]
    assert "1 byte left unread" in decode_all(channel(Frames(), Reading), [stream])[0]


class AskAge(Message, tag=1):
    pass


class AskSize(Message, tag=2):
    pass


class Widen(Message, tag=3):
    pass


class Age(Message, tag=9):
    number: Annotated[int, Int8ub]


class Size(Age, tag=9):
    pass


class Widened(Message, tag=3):
    pass


class Raw(Message, tag=1):
    data: Annotated[bytes, GreedyBytes]


class Error(Message, tag=0xFF):
    pass


class Shifting(Protocol[AskAge | AskSize | Widen | Raw, Age | Size | Widened | Raw | Error]):
    framings = {"wide": WIDE}
    states = {
        "idle": {AskAge: "age", AskSize: "size", Widen: "widening"},
        "age": {Age: "idle"},
        "size": {Size: "idle"},
        "widening": {Widened: "wide"},
        "wide": {Raw: SAME},
        ANY: {Error: SAME},
    }
    replies = {AskAge: Age, AskSize: Size, Widen: Widened, Raw: Raw | Error}
    errors = Error


class Shifter(Handler[Shifting]):
    reply: ClassVar = {AskAge: Age(1), AskSize: Size(2), Widen: Widened()}

    def on_ask_age(self, message):
        self.send(self.reply[type(message)])

    async def on_ask_size(self, message):
        self.on_ask_age(message)

    on_widen = on_ask_size

    def on_raw(self, raw):
        self.send(raw if raw.data else Error())

    def refuse(self, fault):
        self.send(Error())


@pytest.mark.parametrize("kind", EVERYWHERE, ids="-".join)
def test_requests_sent_ahead_across_changes_of_meaning_and_framing(kind):
    with Rig(*kind) as rig:
        rig.serve(Shifter)
        client = rig.connect()
        assert client.request(AskSize()) == Size(2)
        client.send(*[AskAge(), AskSize()] * 50, Widen(), Raw(b"a"), Raw(b""))
        assert [client.receive() for _ in range(103)] == [*[Age(1), Size(2)] * 50, Widened(), Raw(b"a"), Error()]


def test_one_direction_alone_does_not_guess():
    from_server = Wire(Shifting).from_server
    assert "Age or Size, according to the state" in decode_all(from_server, [b"\x09\0\1\5"])[0]
    decoder = from_server.decoder()
    decoder.follow(AskSize())
    assert decoder.feed(b"\x09\0\1\5") == [from_server.in_state("size").decode(b"\x09\0\1\5")] == [Size(5)]
    with pytest.raises(EncodeError, match="depends on the state"):
        from_server.encode(Error())
    assert from_server.in_state("wide").encode(Error()) == b"\0\xff\0\0\0\0"


def test_the_tools_follow_the_state():
    assert_round_trips(Shifting, examples=30)
    assert_no_findings(Shifter, cases=60)


def test_an_opening_message():
    class Hello(Message, text="HELLO", opening=Lines()):
        pass

    sender = channel(Frames(), Hello | Reading)
    stream = sender.encode(Hello()) + sender.encode(Reading(10))
    assert stream == b"HELLO\n\1\0\4\0\0\0\n"
    assert decode_all(sender, [stream]) == decode_all(sender, bytewise(stream)) == [Hello(), Reading(10)]
