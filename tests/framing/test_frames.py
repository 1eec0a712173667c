"""Framings and the streaming decoder: the cases that users of other tools report."""

from typing import Annotated

import pytest
from construct import (
    Bytes,
    Const,
    ExprAdapter,
    GreedyBytes,
    Int8ub,
    Int16ub,
    Int24ul,
    Int32ul,
    Padded,
    Prefixed,
    Rebuild,
    Struct,
    VarInt,
    len_,
    obj_,
    this,
)
from hypothesis import given
from hypothesis import strategies as st

from examples import modbus, mqtt, postgres
from wireproto import FRAME, DecodeError, EncodeError, Frames, Lines, Message, Unknown, Wire

from ..helpers import bytewise, decode_all
from . import samples
from .samples import checked

hex = bytes.fromhex


class Data(Message, tag=1):
    data: Annotated[bytes, GreedyBytes]


class Empty(Message, tag=2):
    pass


def channel(framing, messages=Data | Empty):
    return samples.channel(framing, messages)


SELF_COUNTING = Struct("payload" / Prefixed(Int8ub, GreedyBytes, includelength=True))
FRAMINGS = {
    "default": (FRAME, "01 0002 6869"),
    "little-endian": (
        Struct("type" / Int16ub, "payload" / Prefixed(Int24ul, GreedyBytes)),
        "0001 020000 6869",
    ),
    "varint": (Struct("type" / VarInt, "payload" / Prefixed(VarInt, GreedyBytes)), "01 02 6869"),
    "length first": (Prefixed(Int32ul, Struct("type" / Int8ub, "payload" / GreedyBytes)), "03000000 01 6869"),
    "counts the header": (
        Struct(
            "size" / Rebuild(Int16ub, len_(this.payload) + 3),
            "type" / Int8ub,
            "payload" / Bytes(this.size - 3),
        ),
        "0005 01 6869",
    ),
    "lambdas": (
        Struct(
            "n" / Rebuild(Int16ub, lambda c: len(c.payload)),
            "payload" / Bytes(lambda c: c.n),
            "type" / Int8ub,
        ),
        "0002 6869 01",
    ),
    "padded": (
        Struct("type" / Int8ub, "rest" / Padded(48, Struct(payload=Prefixed(Int8ub, GreedyBytes)))),
        "01 02 6869" + "00" * 45,
    ),
    "checksum": (checked(), "01 0002 6869 aa31"),
    "sync": (checked(Const(b"\xaa\x55")), "aa55 01 0002 6869 aa31"),
    "one sync byte": (checked(Const(0x7E, Int8ub)), "7e 01 0002 6869 aa31"),
}


@pytest.mark.parametrize("frame, expected", FRAMINGS.values(), ids=FRAMINGS)
def test_golden_frames(frame, expected):
    sender = channel(Frames(frame))
    assert sender.encode(Data(b"hi")) == sender._encode_slowly(Data(b"hi")) == hex(expected)
    assert sender.decode(hex(expected)) == Data(b"hi")
    assert decode_all(sender, bytewise(hex(expected) * 2)) == [Data(b"hi")] * 2


@pytest.mark.parametrize("frame", [frame for frame, _ in FRAMINGS.values()], ids=FRAMINGS)
@given(data=st.data())
def test_any_split_of_any_bytes_gives_the_same(frame, data):
    sender = channel(Frames(frame, max_size=40))
    good = st.binary(max_size=40).map(Data).map(sender.encode)
    stream = b"".join(data.draw(st.lists(good | good.map(lambda f: f[:-1]) | st.binary(max_size=4), max_size=6)))
    assert decode_all(sender, [stream]) == decode_all(sender, bytewise(stream))


@pytest.mark.parametrize("name", [name for name in FRAMINGS if "sync" not in name and name != "checksum"])
def test_a_frame_over_the_limit_is_refused_from_its_header(name):
    strict, roomy = (channel(Frames(FRAMINGS[name][0], max_size=size)) for size in (3, 100))
    good, large = roomy.encode(Data(b"abc")), roomy.encode(Data(b"abcd"))
    decoder = strict.decoder()
    first, error = decoder.feed(good + large[: large.index(b"abcd")])
    assert (first, error.fatal, error.position) == (Data(b"abc"), True, len(good))
    assert "over the limit of 3 bytes" in str(error)
    assert decoder.feed(b"abcd" + good) == [error]
    with pytest.raises(EncodeError, match="4 bytes is over the limit of 3"):
        strict.encode(Data(b"abcd"))


def test_split_and_joined_frames():
    decoder = channel(Frames()).decoder()
    assert decoder.feed(hex("0100")) == []
    assert decoder.feed(hex("026869")) == [Data(b"hi")]
    assert decoder.feed(bytearray(hex("010000 020000"))) == [Data(b""), Empty()]


def test_the_default_limit():
    sender = channel(Frames())
    assert sender.decode(sender.encode(Data(bytes(65535)))) == Data(bytes(65535))
    with pytest.raises(EncodeError, match="65536 bytes"):
        sender.encode(Data(bytes(65536)))


def test_an_unknown_type_costs_only_its_frame():
    stream = hex("090001ff 020000")
    assert decode_all(channel(Frames()), [stream]) == ["0: unknown type 0x09 (at byte 0)", Empty()]
    lenient = channel(Frames(), Empty | Unknown)
    assert decode_all(lenient, [stream]) == [Unknown(9, b"\xff"), Empty()]
    assert lenient.encode(Unknown(9, b"\xff")) == stream[:4]


def test_a_bad_payload_costs_only_its_frame():
    results = decode_all(channel(Frames()), [hex("010000 020001ff 020000")])
    assert results == [Data(b""), "3: Empty: 1 byte left unread (at byte 3)", Empty()]


def test_a_length_that_counts_itself():
    sender = channel(Frames(SELF_COUNTING), Data)
    assert sender.encode(Data(hex("010203"))) == hex("04010203")
    (error,) = sender.decoder().feed(b"\0")
    assert error.fatal


def test_every_flipped_bit_is_an_error():
    sender, frame = channel(Frames(checked())), int.from_bytes(hex("01 0002 6869 aa31"))
    for bit in range(56):
        assert all(isinstance(item, str) for item in decode_all(sender, [(frame ^ 1 << bit).to_bytes(7)]))
    error, after = decode_all(sender, [hex("01 0002 6868 aa31  01 0002 6869 aa31")])
    assert ("wrong checksum" in error, after) == (True, Data(b"hi"))


@pytest.mark.parametrize("name", ["sync", "one sync byte"])
@pytest.mark.parametrize("garbage", ["aa", "7e", "aa55", "7e7e", "000102"])
def test_recovery_after_garbage(name, garbage):
    frame, good = FRAMINGS[name]
    decoder = channel(Frames(frame)).decoder()
    assert decoder.feed(hex(garbage + good)) == [Data(b"hi")]
    assert decoder.skipped == len(garbage) // 2


def test_a_cut_frame_before_a_good_one_with_a_sync_word():
    frame, good = FRAMINGS["sync"]
    error, after = decode_all(channel(Frames(frame)), [hex("aa55 01 00ff 00" + good)])
    assert ("ends inside a frame" in error, after) == (True, Data(b"hi"))


def test_lines_at_their_limit():
    decoder = channel(Lines(3), Data).decoder()
    assert decoder.feed(b"abc\r") == []
    assert decoder.feed(b"\n\n \r\nab\nabc") == [Data(b"abc"), Data(b"ab")]
    (error,) = decoder.feed(b"d")
    assert (error.fatal, decoder.feed(b"efgh\nab\n")) == (False, [Data(b"ab")])


@given(st.lists(st.sampled_from([b"a", b"bc", b"\r", b"\n", b"|", b"||", b" "])), st.sampled_from([b"\n", b"||"]))
def test_any_split_of_lines_gives_the_same(parts, end):
    sender, stream = channel(Lines(4, end=end), Data), b"".join(parts)
    assert decode_all(sender, [stream]) == decode_all(sender, bytewise(stream))


@pytest.mark.parametrize("line", [b"a\nb", b"a\r", b" ", b"abcd"])
def test_a_line_that_would_read_back_differently_is_refused(line):
    with pytest.raises(EncodeError):
        channel(Lines(3), Data).encode(Data(line))


@pytest.mark.parametrize("framing", [Frames(), Lines(65535)])
def test_one_byte_a_read_is_scanned_only_a_few_times(framing):
    sender = channel(framing, Data)
    framer, scans = sender.framer_for(Data), []
    scan, framer.scan = framer.scan, lambda *arguments: scans.append(1) or scan(*arguments)
    assert decode_all(sender, bytewise(sender.encode(Data(b"x" * 60000)))) == [Data(b"x" * 60000)]
    assert len(scans) < 5


@pytest.mark.parametrize("length", ["ffffffff7f", "8080808000"])
def test_an_mqtt_length_of_five_bytes(length):
    (error,) = Wire(mqtt.Mqtt).from_server.decoder().feed(hex("d0" + length))
    assert "varint of more than 4 bytes" in str(error)


def test_header_fields_are_visible():
    frame, read = hex("1234 0000 0006 11 03 006b 0003"), modbus.Read(0x6B, 3, transaction=0x1234, unit=0x11)
    sender = Wire(modbus.Modbus).from_client
    assert (sender.encode(read), sender.decode(frame)) == (frame, read)
    with pytest.raises(EncodeError, match=r"Read\.transaction"):
        sender.encode(modbus.Read(1, 1, transaction=1 << 16))


def test_a_first_message_framed_differently():
    sender = Wire(postgres.Postgres).from_client
    messages = [postgres.Startup((postgres.Setting("user", "a"),)), postgres.Query("x"), postgres.Terminate()]
    stream = b"".join(map(sender.encode, messages))
    assert stream == b"\0\0\0\x10\0\3\0\0user\0a\0\0Q\0\0\0\6x\0X\0\0\0\4"
    assert decode_all(sender, [stream]) == decode_all(sender, bytewise(stream)) == messages


@pytest.mark.parametrize("data", ["", "0100", "020000 020000", "020000 02"])
def test_decode_wants_exactly_one_frame(data):
    with pytest.raises(DecodeError):
        channel(Frames()).decode(hex(data))


class Sample(Message, tag=3):
    level: Annotated[int, Int16ub]
    ticks: Annotated[int, Int24ul]


@pytest.mark.parametrize("frame", [frame for frame, _ in FRAMINGS.values()], ids=FRAMINGS)
def test_long_runs_of_one_fixed_message(frame):
    sender = channel(Frames(frame), Sample | Empty)
    messages = [Sample(n, n * 777) if n % 20 else Empty() for n in range(100)]
    stream = b"".join(map(sender.encode, messages))
    assert decode_all(sender, [stream[:333], stream[333:]]) == messages


def test_a_length_in_words_refuses_a_size_that_it_cannot_say():
    sender = channel(
        Frames(Struct(type=Int8ub, payload=Prefixed(ExprAdapter(Int8ub, obj_ * 4, obj_ // 4), GreedyBytes)))
    )
    assert sender.encode(Data(b"abcd")) == b"\1\1abcd"
    with pytest.raises(EncodeError, match="cannot say 5 bytes"):
        sender.encode(Data(b"abcde"))


def test_between_binary_delimiters_a_blank_is_data():
    assert channel(Lines(end=b"\xc0"), Data).decoder().feed(b" \xc0\xc0\n\xc0") == [Data(b" "), Data(b"\n")]


def test_a_value_under_a_false_condition_is_not_dropped():
    with pytest.raises(EncodeError, match=r"Publish\.packet_id: its condition is false"):
        Wire(mqtt.Mqtt).from_client.encode(mqtt.Publish(topic="a", data=b"", packet_id=1))
