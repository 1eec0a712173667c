"""Frames that are stuffed, have no length, are whole datagrams, or are transformed; and lines with more to them."""

from contextlib import nullcontext
from itertools import product
from typing import Annotated, Any, Literal

import pytest
from construct import ByteSwapped as Swapped
from construct import (
    Checksum,
    CString,
    ExprAdapter,
    FixedSized,
    GreedyBytes,
    Int8ub,
    Int16ub,
    Prefixed,
    PrefixedArray,
    ProcessXor,
    RawCopy,
    RepeatUntil,
    Select,
    Struct,
    VarInt,
    obj_,
    this,
)
from construct import Const as Fixed

from examples.resp import Array, Bulk, Integer, Resp
from wireproto import (
    COBS,
    FRAME,
    HDLC,
    MESSAGE,
    SLIP,
    Body,
    Datagrams,
    DeclarationError,
    Delimited,
    EncodeError,
    Escaped,
    Escaping,
    Frames,
    Lines,
    Message,
    Mixed,
    Number,
    Real,
    Wire,
    Word,
)
from wireproto.testing import assert_round_trips

from ..helpers import bytewise, decode_all
from ..net.echo import Echo, Echoing
from .samples import BARE, Blob, Reading, channel, checked

hex = bytes.fromhex


def both_ways(sender, stream):
    items = decode_all(sender, [stream])
    assert items == decode_all(sender, bytewise(stream))
    return items


def masked(data, context):
    return bytes(byte ^ 0x55 for byte in data)


GOLDEN = {
    "slip": (Delimited(BARE, SLIP), 0xC0DB0001, "c0 01 dbdc dbdd 0001 c0"),
    "hdlc": (Delimited(BARE, HDLC), 0x7E7D0001, "7e 01 7d5e 7d5d 0001 7e"),
    "cobs": (Delimited(BARE, COBS), 0x11000022, "03 0111 01 0222 00"),
    "escaped": (Escaped(Frames(FRAME), HDLC), 0x7E00007D, "7e 01 0004 7d5e 0000 7d5d"),
    "padded": (Frames(Struct(type=Int8ub, payload=FixedSized(6, MESSAGE))), 7, "01 00000007 0000"),
    "no length": (Frames(BARE), 7, "01 00000007"),
    "trimmed": (Frames(FRAME, trim_zeros=True), 0x01020000, "01 0002 0102"),
    "all trimmed": (Frames(FRAME, trim_zeros=True), 0, "01 0001 00"),
    "xor": (Frames(Struct(type=Int8ub, payload=Prefixed(Int8ub, ProcessXor(0x55, GreedyBytes)))), 1, "01 04 55555554"),
    "adapter": (
        Frames(Struct(type=Int8ub, payload=Prefixed(Int8ub, ExprAdapter(GreedyBytes, masked, masked)))),
        1,
        "01 04 55555554",
    ),
}


@pytest.mark.parametrize("framing, number, expected", GOLDEN.values(), ids=GOLDEN)
def test_golden_frames(framing, number, expected):
    sender = channel(framing, Reading)
    assert sender.encode(Reading(number)) == sender._encode_slowly(Reading(number)) == hex(expected)
    assert both_ways(sender, hex(expected) * 2) == [sender.decode(hex(expected))] * 2 == [Reading(number)] * 2
    assert_round_trips(sender._protocol, examples=20)


def test_a_bad_escape_and_a_cut_end():
    first, second, third = both_ways(channel(Delimited(BARE, SLIP)), hex("c0 01 db00 c0 0100000007 c0c0 01"))
    assert ("db 00 stands for no byte" in first, second, "ends inside a frame" in third) == (True, Reading(7), True)


def test_a_datagram_is_never_joined_to_the_next():
    decoder = channel(Datagrams(BARE)).decoder()
    cut, long, whole = (decoder.feed(hex(data)) for data in ("01 0000", "01 00000007 00", "01 00000007"))
    assert (cut[0].path, long[0].reason, whole) == ("number", "1 byte left unread", [Reading(7)])


class Awkward(Message, tag=3):
    choice: Annotated[Any, Select(Struct(Fixed(b"ab"), n=Int16ub), Struct(Fixed(b"a"), n=Int8ub))]
    names: Annotated[tuple[str, ...], PrefixedArray(VarInt, CString("utf16"))]
    swapped: Annotated[tuple[int, ...], PrefixedArray(Int16ub, Swapped(Int16ub))]
    ended: Annotated[tuple[int, ...], RepeatUntil(obj_ == 0, Int8ub)]


def test_with_no_length_running_out_of_bytes_is_no_reason_to_try_another_option():
    sender = channel(Frames(BARE), Awkward | Reading)
    stream = hex("03 6162 0102 01 fffe4100 0000 0001 0100 0500") * 2
    first, second = both_ways(sender, stream)
    assert (first, first.choice.n, first.names, first.swapped, first.ended) == (second, 0x102, ("A",), (1,), (5, 0))


@pytest.mark.parametrize(
    "sender, message",
    [
        (Wire(Resp).from_server, Array((Array((Integer(7), Bulk(b"\r\n" * 50))),) * 200)),
        (channel(Frames(BARE), Awkward), Awkward({"n": 1}, ("name",) * 200, (1,) * 999, (1,) * 999 + (0,))),
    ],
)
def test_with_no_length_one_byte_a_read_is_scanned_only_a_few_times(sender, message, monkeypatch):
    framer, scans, frame = sender.framer_for(type(message)), [], sender.encode(message)
    scan = framer.scan
    monkeypatch.setattr(framer, "scan", lambda *arguments: scans.append(1) or scan(*arguments))
    assert (decode_all(sender, bytewise(frame)), len(scans) < 5) == ([sender.decode(frame)], True)


@pytest.mark.parametrize(
    "data, reason",
    [
        (b"*1\r\n" * 70 + b":1\r\n", "nested"),
        (b"$999999999999\r\n", "over the limit"),
        (b":1_0\r\n", "not a decimal"),
    ],
)
def test_with_no_length_limits_hold(data, reason):
    (error,) = Wire(Resp).from_server.decoder().feed(data)
    assert (reason in error.reason, error.fatal) == (True, True)


def test_with_no_length_a_greedy_message_is_refused():
    class Greedy(Message, tag=1):
        data: Annotated[bytes, GreedyBytes]

    with pytest.raises(DeclarationError, match="must show where it ends"):
        channel(Frames(BARE), Greedy)


class Put(Message, text=["put {key} {value}", "put {key} {value} {hint}"]):
    key: Annotated[str, Word()]
    value: Annotated[bytes, Body(100)]
    hint: Annotated[int | None, Number(0, 9)] = None


class Quit(Message, text="quit"):
    pass


def test_a_line_and_its_counted_body():
    sender = channel(Lines(end=b"\r\n"), Put | Quit)
    assert sender.encode(Put("a", b"quit\r\n\r")) == b"put a 7\r\nquit\r\n\r\r\n"
    stream = b"PUT a 7\r\nquit\r\n\r\r\nput b 0 77\n\nput c 1 2\nx\nquit\n"
    first, error, third, last = both_ways(sender, stream)
    assert (first, "hint" in error, third, last) == (Put("a", b"quit\r\n\r"), True, Put("c", b"x", 2), Quit())
    assert_round_trips(sender._protocol, examples=30)
    assert_round_trips(Put, examples=30)


@pytest.mark.parametrize("line", [b"put a x", b"put a 101", b"put a 2", b"put " + b"a" * 2000 + b" 4"])
def test_a_body_is_never_read_as_lines(line):
    (error,) = channel(Lines(), Put | Quit).decoder().feed(line + b"\nquit\nquit\n")
    assert error.fatal


class Weather(Message, text="W,{degrees},{pressure},{place},{note}"):
    degrees: float | None
    pressure: Annotated[float, Real(2, width=7)]
    place: str | None
    note: str | None


@pytest.mark.parametrize(
    "line, message",
    [
        (b"W,,0001.50,,a,b\n", Weather(None, 1.5, None, "a,b")),
        (b"W,-0.0000001,1013.255,x,\n", Weather(-1e-7, 1013.255, "x", None)),
    ],
)
def test_floats_and_empty_fields(line, message):
    sender = channel(Lines(), Weather)
    assert (sender.decode(line), sender.encode(message)) == (message, line)


@pytest.mark.parametrize(
    "message", [Weather(float("nan"), 1, None, None), Weather(1, 1, "", None), Weather(1, 1, "a,b", "c")]
)
def test_what_would_read_back_differently_is_refused(message):
    with pytest.raises(EncodeError):
        channel(Lines(), Weather).encode(message)


def test_bare_lines_between_frames():
    sender = channel(Mixed(Frames(checked(Fixed(b"\xaa\x55"))), Lines()), Blob | Quit)
    frame = sender.encode(Blob(b"\nquit\n"))
    *good, prompt, last = both_ways(sender, b"quit\r\n" + frame + b"quit\n> " + frame)
    assert (good, "no line ending" in prompt, last) == ([Quit(), Blob(b"\nquit\n"), Quit()], True, Blob(b"\nquit\n"))


def test_a_payload_masked_by_its_header():
    frame = Struct(type=Int8ub, key=Fixed(3, Int8ub), payload=Prefixed(Int8ub, ProcessXor(this.key, GreedyBytes)))
    sender = channel(Frames(frame), Reading)
    assert both_ways(sender, hex("01 03 04 03030302")) == [sender.decode(sender.encode(Reading(1)))] == [Reading(1)]


class Rest(Message, tag=1):
    data: Annotated[bytes, GreedyBytes]


def test_padding_is_never_read_as_data():
    sender = channel(Frames(Struct(type=Int8ub, payload=FixedSized(4, GreedyBytes))), Rest)
    assert sender.decode(sender.encode(Rest(b"abcd"))) == Rest(b"abcd")
    with pytest.raises(EncodeError, match="must fill the frame's 4 bytes"):
        sender.encode(Rest(b"a"))


@pytest.mark.parametrize(
    "declare, reason",
    [
        (lambda: Datagrams(Struct(payload=MESSAGE, end=Fixed(300, VarInt))), "must have a fixed size"),
        (lambda: Frames(Struct(sum=Checksum(Int8ub, sum, this.body.data), body=RawCopy(FRAME))), "must come after"),
        (lambda: channel(Lines(start=b"$", checksum=bytes), Put), "would not cover"),
    ],
)
def test_frames_that_could_not_read_back_are_refused(declare, reason):
    with pytest.raises(DeclarationError, match=reason):
        declare()


class Store(Message, text="{command} {key} {value}"):
    command: Literal["set", "add"]
    key: Annotated[str, Word()]
    value: Annotated[bytes, Body()]


class Other(Message, text="{text}"):
    text: str


def test_only_a_line_that_could_announce_a_body_is_fatal():
    error, after = channel(Lines(), Store | Quit).decoder().feed(b"delete a b\r\nquit\r\n")
    assert (error.fatal, after) == (False, Quit())
    for stream in b"add a 4 noreply\r\nquit\r\n", b"add a 4\r\nabc\r\nquit\r\n":
        (error,) = channel(Lines(), Store | Quit | Other).decoder().feed(stream)
        assert error.fatal


def test_a_body_may_hold_the_start_of_a_frame():
    sender = channel(Mixed(Frames(checked(Fixed(b"~"))), Lines()), Blob | Put)
    assert both_ways(sender, sender.encode(Put("a", b"~b"))) == [Put("a", b"~b")]


def test_a_frame_over_the_limit_costs_no_other_in_its_datagram():
    class Small(Echoing):
        framing = Frames(max_size=10)

    sent, decoder = [Echo(b"a"), Echo(bytes(20)), Echo(b"b")], Wire(Small).from_client.decoder()
    decoder.set_link(is_datagram=True)
    first, error, last = decoder.feed(b"".join(map(Wire(Echoing).from_client.encode, sent)))
    assert (first, error.is_oversized, last) == (sent[0], True, sent[2])


@pytest.mark.parametrize("stuffing", [SLIP, HDLC, Escaping(1, 2, {3: 3, 4: 0x24}, xor=0x20)])
def test_escapes_in_any_order(stuffing):
    pairs = stuffing.dissection()
    special = bytes([pairs["escape"], *pairs["delimiter"], 3, 0])
    alphabet = set(special + stuffing.stuff(special))
    for data in map(bytes, product(alphabet, repeat=4)):
        assert stuffing.unstuff(stuffed := stuffing.stuff(data)) == data and stuffing.delimiter not in stuffed
        rest = iter(data)
        read = [pairs["codes"].get(next(rest, None)) if byte == pairs["escape"] else byte for byte in rest]
        with pytest.raises(ValueError) if None in read else nullcontext():
            assert list(stuffing.unstuff(data)) == read
