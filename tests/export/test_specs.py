import json
from typing import Annotated, Never

import pytest
from construct import Byte, Bytes, Int64ub, PascalString

from wireproto import DecodeError, Message, Protocol, Unknown
from wireproto.export import markdown, vectors, wireshark
from wireproto.protocol.wire import channel
from wireproto.registry import find
from wireproto.traffic.json_values import build
from wireproto.traffic.notation import class_named

from ..codec.test_every_message import PROTOCOLS
from ..helpers import ROOT
from .kitchen_sink import Sink

GAMES = ["tictactoe", "battleship", "battleship-duel", "hangman"]


def names(protocol):
    return [cls.__name__ for cls in protocol.messages["client"] if cls is not Unknown]


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("suffix, exporter", [("md", markdown), ("json", vectors), ("lua", wireshark)])
def test_specs_have_not_drifted(game, suffix, exporter):
    saved = (ROOT / "specs" / f"{game}.{suffix}").read_text(encoding="utf-8")
    assert saved == exporter.export(find(game).protocol), "run `make specs`"


@pytest.mark.parametrize("protocol", [*PROTOCOLS, Sink])
def test_vectors_hold(protocol):
    exported = json.loads(vectors.export(protocol))
    assert {vector["message"] for vector in exported["valid"]} >= set(names(protocol))
    assert exported["invalid"]
    for vector in exported["valid"] + exported["invalid"]:
        sender, data = (
            channel(protocol, vector["from"], vector["wire"] == "text"),
            bytes.fromhex(vector["hex"]),
        )
        sender = sender.in_state(vector["state"]) if "state" in vector else sender
        if "why" in vector:
            with pytest.raises(DecodeError):
                sender.decode(data)
        else:
            assert sender.encode(build(class_named(vector["message"], sender.messages), vector["fields"])) == data


def test_a_spec_for_a_binary_protocol():
    spec = markdown.export(Sink)
    assert "| `flags.delta` | 7 bits, signed |" in spec
    assert "| `rows[].data` | `size // 2` bytes |" in spec
    assert "| `mode` | uint8: 0 OFF, 7 ON |" in spec
    assert "\naa 55\n" in spec


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_sample_conversations_follow_the_state_table(protocol):
    state, spec = protocol.table.start, markdown.export(protocol)
    for message in protocol.example:
        state = protocol.table.moves[state][type(message)]
    assert all(f"### {name}" in spec for name in names(protocol))


def test_examples_are_small_and_plain():
    class Note(Message, tag=1):
        name: Annotated[str, PascalString(Byte, "utf8")]

    class Upload(Message, tag=2):
        name: Annotated[str, PascalString(Byte, "utf8")]
        title: Annotated[str, PascalString(Byte, "utf8")]
        size: Annotated[int, Int64ub]
        page: Annotated[bytes, Bytes(50_000)]

    class Files(Protocol[Note | Upload, Never]):
        example = (Note("ana"),)

    spec = markdown.export(Files)
    assert 'Upload name="ana" title="title" size=1 ' in spec and spec.count("\n") < 120
    assert 'client: Note name="ana"\n    01 00 04 03 61 6e 61\n' in spec
