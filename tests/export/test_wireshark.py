"""The dissector, run by tshark, against our own values."""

import operator
import re
import subprocess
from collections import defaultdict
from ipaddress import IPv4Address
from random import Random
from types import new_class
from typing import Annotated, Any, ClassVar, Never
from xml.etree import ElementTree

import pytest
from construct import (
    BitsInteger,
    BitStruct,
    Byte,
    ByteSwapped,
    Const,
    Default,
    Float16l,
    GreedyBytes,
    If,
    Int16ub,
    Int32ub,
    Int64ub,
    Int64ul,
    Nibble,
    Prefixed,
    ProcessXor,
    Struct,
    Switch,
    this,
)

from examples import postgres
from examples.postgres import Postgres
from wireproto import (
    COBS,
    HDLC,
    MESSAGE,
    SLIP,
    Body,
    Datagrams,
    Delimited,
    Escaped,
    Escaping,
    Frames,
    Lines,
    Message,
    Protocol,
    Unknown,
    Wire,
    Word,
)
from wireproto.export import wireshark
from wireproto.export.outline import _ShortDice
from wireproto.games.tictactoe import TicTacToe
from wireproto.protocol.wire import channel
from wireproto.testing.samples import invent_message
from wireproto.traffic.json_values import to_json

from ..captures import Flow, write_capture
from ..codec.test_every_message import PROTOCOLS
from ..framing.samples import BARE, Blob, Reading, checked
from ..helpers import ROOT, TIMEOUT, program
from .kitchen_sink import Address, Opaque, Sink, Wordy


def dissect(protocol, packets, folder):
    """For each message, its fields' values, by the last part of their names."""
    (script := folder / "dissector.lua").write_text(wireshark.export(protocol))
    command = [
        program("tshark"),
        "-X",
        f"lua_script:{script}",
        "-r",
        write_capture(folder / "c.pcap", packets),
        "-T",
        "pdml",
    ]
    result = subprocess.run(command, capture_output=True, check=True)
    assert not re.findall(rb"Lua Error.*|Lua: .*", result.stdout + result.stderr)
    found = []
    for layer in ElementTree.fromstring(result.stdout).iter("proto"):
        if layer.get("name").startswith(protocol.name.replace("-", "_")):
            found.append(defaultdict(list))
            for field in layer.iter("field"):
                found[-1][field.get("name").rpartition(".")[2]].append(field.get("show"))
    return found


def leaves(value, name=""):
    if isinstance(value, dict) and set(value) != {"hex"}:
        for key, item in value.items():
            yield from leaves(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)
    elif value is not None:
        yield name, value


def is_shown(value, shown):
    if isinstance(value, dict):
        return value["hex"] in [text.replace(":", "") for text in shown]
    if isinstance(value, float):
        return any(float(text) == pytest.approx(value, rel=1e-5) for text in shown)
    if isinstance(value, bool):
        return bool({str(int(value)), str(value)} & set(shown))
    return str(value) in shown


SPELLED_WHOLE = {
    "cells",
    "tried",
    "kind",
}  # a grid and a list of letters are one string; a label is its number
DEFAULTS_LEFT_OUT = {"reason", "top", "bottom", "transaction"}


@pytest.mark.parametrize("protocol, text", [(p, text) for p in [*PROTOCOLS, Sink] for text in p.wires()])
def test_every_message_across_segments(protocol, text, tmp_path):
    protocol = type("Same", (protocol,), {"port": protocol.port or 7, "name": protocol.name})
    flow, dice = Flow(protocol.text_port if text else protocol.port), _ShortDice(Random(1))
    packets, sent = flow.handshake(), []
    for side in ("client", "server"):
        sender = channel(protocol, side, text)
        classes = [cls for cls in sender.messages if cls is not Unknown]
        if not sender.phases.is_stateless:  # those that may come in any order
            classes = [
                cls for cls in classes if sender.phases.framings_of(cls) == [sender.framing] and cls.__tag__ != "p"
            ]
        messages = [invent_message(sender, cls, dice) for cls in classes for _ in range(4)]
        sent += messages
        if getattr(sender.framing, "quiet", None):  # there, the end of a segment can end a message
            packets += [packet for m in messages for packet in flow.stream(side, sender.encode(m), 300)]
        else:
            packets += flow.stream(side, b"".join(map(sender.encode, messages)), 7)
    found = dissect(protocol, packets, tmp_path)
    assert [fields["message"][0] for fields in found] == [type(message).__name__ for message in sent]
    for message, fields in zip(sent, found, strict=True):
        assert "malformed" not in fields, message
        for name, value in leaves(to_json(message)):
            name = wireshark._abbreviation(name)
            shown = [
                text for key, texts in fields.items() if key.removeprefix("will_").startswith(name) for text in texts
            ]
            is_converted = type(value) is bool and name in ("value", "values")  # Modbus's coils
            if (
                name not in (*SPELLED_WHOLE, "message")
                and not is_converted
                and (shown or name not in DEFAULTS_LEFT_OUT)
            ):
                assert is_shown(value, shown), (message, name, fields)


def test_malformed_frames_are_marked_and_the_next_is_read(tmp_path):
    flow = Flow(TicTacToe.port)
    frames = b"\x02\0\6MOVE 9" + b"\x09\0\0" + b"\x01\0\2\xff\xfe" + b"\x02\0\7move  4"
    found = dissect(TicTacToe, [*flow.handshake(), flow.packet("client", frames)], tmp_path)
    assert ["malformed" in fields for fields in found] == [True, True, True, False]
    assert found[3]["cell"] == ["4"]


def test_what_lua_cannot_decode_is_bytes_and_garbage_is_passed(tmp_path):
    flow, frame = Flow(Sink.port), Wire(Sink).from_client.encode(Opaque(2, b"hi"))
    garbage, opaque = dissect(Sink, [*flow.handshake(), flow.packet("client", b"junk" + frame)], tmp_path)
    assert ("malformed" in garbage, opaque["data"]) == (True, ["68:69"])


def test_a_length_that_is_converted_and_nested(tmp_path):
    flow, frame = Flow(Wordy.port), Wire(Wordy).from_client.encode(Address(IPv4Address("1.2.3.4")))
    found = dissect(Wordy, flow.handshake() + flow.stream("client", frame * 3, 5), tmp_path)
    assert [fields["host"] for fields in found] == [["01:02:03:04"]] * 3


def protocol_of(messages, name="example", **attributes):
    body = {"name": name, "port": 7, **attributes}
    return new_class("Example", (Protocol[messages, Never],), exec_body=lambda namespace: namespace.update(body))


MASKED = Struct(
    "type" / Byte, "key" / Default(Byte, 0x55), "payload" / Prefixed(Byte, ProcessXor(this.key, GreedyBytes))
)
FRAMINGS = {
    "slip": Delimited(BARE, SLIP),
    "hdlc": Delimited(Struct(*BARE.subcons, Const(b"fc")), HDLC),
    "cobs": Delimited(BARE, COBS),
    "escaped": Escaped(Frames(checked()), Escaping(0x7E, 0x7D, xor=0x20)),
    "masked": Frames(MASKED),
    "trailed": Frames(Prefixed(Int16ub, Struct(*BARE.subcons, Const(b"!")))),
    "datagrams": Datagrams(BARE),
    "default": Frames(),
}


@pytest.mark.parametrize(
    "name, is_udp", [*((name, name == "datagrams") for name in FRAMINGS), ("slip", True), ("default", True)]
)
def test_each_framing_over_tcp_and_udp(name, is_udp, tmp_path):
    protocol, flow = protocol_of(Reading | Blob, framing=FRAMINGS[name]), Flow(7)
    sent = [Reading(0xC0DB7E7D), Blob(b""), Blob(bytes(range(200))), Reading(0)]
    frames = [Wire(protocol).from_client.encode(message) for message in sent]
    packets = [flow.datagram("client", frame) for frame in frames]
    found = dissect(protocol, packets if is_udp else flow.stream("client", b"".join(frames), 7), tmp_path)
    assert [fields["message"] + fields["malformed"] for fields in found] == [[type(m).__name__] for m in sent]
    assert (found[0]["number"], found[2]["data"]) == ([str(0xC0DB7E7D)], [sent[2].data.hex(":")])


def test_lines_with_bodies(tmp_path):
    class Put(Message, text="put {key} {value}"):
        key: Annotated[str, Word()]
        value: Annotated[bytes, Body()]

    packets = Flow(7).stream("client", b"put a 3\r\n1\n2\r\nput b 0\r\n\r\n", 4)
    found = dissect(protocol_of(Put, framing=Lines(end=b"\r\n")), packets, tmp_path)
    assert [(fields["key"], fields["malformed"]) for fields in found] == [(["a"], []), (["b"], [])]
    assert found[0]["value"] == ["31:0a:32"]


def test_it_follows_the_states(tmp_path):
    flow, wire, packets = Flow(Postgres.port), Wire(Postgres), []
    talk = [postgres.AskForTls(), postgres.Declined(), Postgres.example[0], postgres.WantsPassword()]
    for index, message in enumerate(talk := [*talk, postgres.Password("a"), postgres.Ready("I"), postgres.Query("")]):
        sender = wire.from_server if index % 2 else wire.from_client
        packets += flow.stream(sender.side, sender.for_message(type(message)).encode(message), 5)
    assert [fields["message"][0] for fields in dissect(Postgres, packets, tmp_path)] == [type(m).__name__ for m in talk]


def test_half_floats(tmp_path):
    class Half(Message, tag=1):
        value: Annotated[float, Float16l]

    values, protocol = [1.5, -65504.0, 2.0**-24], protocol_of(Half)
    packet = Flow(7).packet("client", b"".join(map(Wire(protocol).from_client.encode, map(Half, values))))
    assert [float(each["value"][0]) for each in dissect(protocol, [packet], tmp_path)] == pytest.approx(values, 1e-5)


def test_high_bits_wide_constants_and_tuples_as_tags(tmp_path):
    class Wide(Message, tag=(1, 200)):
        flags: Annotated[int, Int32ub]
        high: Annotated[int | None, If(this.flags & 0x80000000 > 0, Byte)]
        big: Annotated[int, Int64ub]
        odd: Annotated[int | None, If(this.big >> 63 & this.big & 1, Byte)]
        exact: Annotated[int, Switch(this.big, {2**64 - 1: Byte, 2**64 - 2: Int16ub})]
        bits: Annotated[Any, ByteSwapped(BitStruct(low=BitsInteger(60, signed=True), rest=Nibble))]
        _magic: ClassVar[object] = Const(0xFEDCBA9876543211, Int64ul)

    protocol = protocol_of(Wide, framing=Frames(Struct("type" / Byte[2], "payload" / MESSAGE)))
    bits, encode = {"low": -(2**59) + 1, "rest": 1}, Wire(protocol).from_client.encode
    data = encode(Wide(1 << 31, 5, 2**64 - 1, 6, 7, bits)) + encode(Wide(1, None, 2**64 - 2, None, 700, bits))
    packet = Flow(7).packet("client", data + data[:-8] + b"\x10" + data[-7:])
    first, second, _, spoiled = dissect(protocol, [packet], tmp_path)
    assert (first["high"], first["odd"], first["exact"], first["low"]) == (["5"], ["6"], ["7"], [str(bits["low"])])
    assert (second["exact"], second["malformed"], bool(spoiled["malformed"])) == (["700"], [], True)


@pytest.mark.parametrize("name", ["x", "all", "contains", "9", "tcp", "frame", "my proto"])
def test_any_name_lets_tshark_start(name, tmp_path):
    (script := tmp_path / "d.lua").write_text(wireshark.export(protocol_of(Reading, name)))
    capture = write_capture(tmp_path / "c", [Flow(7).packet("client", b"\1\0\4abcd")])
    assert b"Reading" in subprocess.check_output([program("tshark"), "-X", f"lua_script:{script}", "-r", capture])


@pytest.mark.parametrize("lua", ["lua5.2", "lua5.4"])
def test_integers_in_lua_are_pythons(lua, tmp_path):
    random, checks = Random(0), []
    edges = [
        sign * (1 << bits) + step for bits in (0, 24, 31, 32, 53, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)
    ]
    for name in [name for name in wireshark._OPERATORS if name not in ("truediv", "pow")] * 150:
        a, b = (random.choice([random.choice(edges), random.getrandbits(random.randint(1, 64))]) for _ in "ab")
        b = b % 70 if "shift" in name else b or 1
        if abs(result := getattr(operator, name)(a, b)) < 1 << 90:
            a, b, result = (wireshark._lua(value, 9) for value in (a, b, result))
            checks.append(f"assert(int.{name}({a}, {b}) == {result})")
    source = (ROOT / "wireproto/export/lua/integers.lua").read_text()
    (script := tmp_path / "check.lua").write_text("\n".join([source, *checks, "print('right')"]))
    assert subprocess.check_output([program(lua), script], timeout=TIMEOUT) == b"right\n"
