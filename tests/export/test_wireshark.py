"""The dissector, run by tshark, against our own values."""

import re
import subprocess
from collections import defaultdict
from ipaddress import IPv4Address
from random import Random
from xml.etree import ElementTree

import pytest

from wireproto import Unknown, Wire
from wireproto.export import wireshark
from wireproto.export.outline import _ModestDice
from wireproto.games.tictactoe import TicTacToe
from wireproto.protocol.wire import channel
from wireproto.testing.samples import invent_message
from wireproto.traffic.json_values import to_json

from ..captures import Flow, write_capture
from ..codec.test_every_message import PROTOCOLS, Gps, Mavlink, Resp
from ..helpers import program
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
AS_BYTES = (Gps, Mavlink, Resp)
DEFAULTS_LEFT_OUT = {"reason", "top", "bottom", "transaction"}


@pytest.mark.parametrize(
    "protocol, text", [(p, text) for p in [*PROTOCOLS, Sink] if p not in AS_BYTES for text in p.wires()]
)
def test_every_message_across_segments(protocol, text, tmp_path):
    flow, dice = Flow(protocol.text_port if text else protocol.port), _ModestDice(Random(1))
    packets, sent = flow.handshake(), []
    for side in ("client", "server"):
        sender = channel(protocol, side, text)
        classes = [cls for cls in sender.messages if cls is not Unknown and cls.__tag__ != "p"]  # which need the state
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
            if name not in SPELLED_WHOLE and not is_converted and (shown or name not in DEFAULTS_LEFT_OUT):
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


@pytest.mark.parametrize("protocol, data", [(Gps, b"$A*41\r\n"), (Mavlink, b"\xfd\1"), (Resp, b"$1\r\na\r\n")])
def test_a_framing_that_lua_cannot_follow_is_bytes(protocol, data, tmp_path):
    flow = Flow(7)
    found = dissect(
        type("Device", (protocol,), {"port": 7}), [*flow.handshake(), flow.packet("server", data)], tmp_path
    )
    assert [(fields["message"], "malformed" in fields) for fields in found] == [(["Bytes"], False)]


def test_a_length_that_is_converted_and_nested(tmp_path):
    flow, frame = Flow(Wordy.port), Wire(Wordy).from_client.encode(Address(IPv4Address("1.2.3.4")))
    found = dissect(Wordy, flow.handshake() + flow.stream("client", frame * 3, 5), tmp_path)
    assert [fields["host"] for fields in found] == [["01:02:03:04"]] * 3
