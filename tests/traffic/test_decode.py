"""`decode` and `encode`: bytes, hex and captures."""

import json
import subprocess
from random import Random
from typing import Annotated

import pytest
from construct import Byte

from wireproto import Message, Protocol, Unknown, Wire
from wireproto.games.tictactoe import Move, TicTacToe
from wireproto.testing.inventor import RandomSource
from wireproto.testing.samples import invent_message
from wireproto.traffic.json_lines import from_line, to_lines
from wireproto.traffic.recordings import client_messages_in
from wireproto.traffic.transcript import Observed, Transcript

from ..codec.test_every_message import CHANNELS, midstream
from ..export.kitchen_sink import Opaque, Sink
from ..helpers import WIREPROTO, wireproto

ENCODE = Wire(TicTacToe).from_client.encode
MOVES = b"".join(ENCODE(Move(cell)) for cell in range(4))


def parsed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("protocol, side, text", [*CHANNELS, (Sink, "client", False)])
def test_every_message_goes_to_json_and_back(protocol, side, text):
    sender, dice = midstream(protocol, side, text), RandomSource(Random(0))
    classes = [cls for cls in sender.messages if cls is not Unknown]
    if not sender.phases.is_stateless:  # those that may come in any order
        classes = [cls for cls in classes if sender.phases.framings_of(cls) == [sender.framing] and cls.__tag__ != "p"]
    stream = b"".join(sender.encode(invent_message(sender, cls, dice)) for cls in classes for _ in range(10))
    transcript = Transcript(sender)
    lines = (
        to_lines(Observed(entry, sender) for entry in transcript.feed(stream) + transcript.finish())
        .decode()
        .split("\n")[:-1]
    )
    assert all(line.isprintable() and '"raw"' not in line for line in lines)
    assert b"".join(from_line(line, protocol, text, side) for line in lines) == stream


def test_loosely_typed_bytes_come_back_the_same_unless_edited():
    typed = b"HELLO\nmove  4\r\nBYE"
    lines = wireproto("decode", "tictactoe", "--text", input=typed).stdout
    assert lines.startswith(b'{"message":"Hello","fields":{}}\n{"message":"Move","fields":{"cell":4},"raw":')
    assert wireproto("encode", "tictactoe", "--text", input=lines).stdout == typed
    assert b"MOVE 5\n" in wireproto("encode", "tictactoe", "--text", input=lines.replace(b":4", b":5")).stdout


def test_encode_names_bad_lines_and_goes_on():
    lines = '\ufeff{"message":"move","fields":{"cell":9}}\r\n\r\nnonsense\n{"message":"Jump"}\n{"message":"Hello"}'
    result = wireproto("encode", "tictactoe", "--hex", input=lines, status=1)
    assert result.stdout == "01 00 05 48 45 4c 4c 4f\n"
    first, second, third = result.stderr.splitlines()
    assert (first, second[:7]) == ("line 1: Move.cell: 9 is not from 0 to 8", "line 3:")
    assert "no message is named 'Jump'" in third


def test_a_bad_frame_is_shown_and_decoding_goes_on():
    result = wireproto(
        "decode", "tests.store:Store", "--hex", input="05 0000 02 0004 0161 0009 05 0000 03 00", status=1
    )
    assert [line["message"] for line in parsed(result)] == ["Close", "Close"]
    assert result.stderr.splitlines()[:3] == [
        "byte 8: Put.value: cut short: 0 of 9 bytes",
        "  00000003  02 00 04 01 61 00 09" + " " * 29 + "....a..",
        " " * 27 + "^^",
    ]
    assert "the stream ends inside a frame" in result.stderr


def test_garbage_between_frames_is_said():
    frame = Wire(Sink).from_client.encode(Opaque(1, b"x"))
    result = wireproto("decode", "tests.export.kitchen_sink:Sink", input=frame + b"junk" + frame + b"!!", status=1)
    assert len(parsed(result)) == 2
    assert result.stderr.startswith(b"byte 9: 4 bytes skipped")
    assert b"byte 22: 2 bytes skipped" in result.stderr


def test_a_quiet_exit_under_head(tmp_path):
    (path := tmp_path / "moves").write_bytes(MOVES * 50_000)
    with subprocess.Popen(
        [*WIREPROTO, "decode", "tictactoe", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_servers_line_in_a_recording_is_not_taken_for_a_clients(tmp_path):
    class Ask(Message, tag=1):
        register: Annotated[int, Byte]

    class Answer(Message, tag=1):
        value: Annotated[int, Byte]

    class Echo(Message, tag=2):
        number: Annotated[int, Byte]

    class Registers(Protocol[Ask | Echo, Answer | Echo]):
        pass

    lines = [
        {"message": "Ask", "fields": {"register": 1}},
        {"message": "Answer", "fields": {"value": 2}},
        {"from": "client", "message": "Echo", "fields": {"number": 3}},
        {"from": "server", "message": "Echo", "fields": {"number": 4}},
    ]
    (path := tmp_path / "session.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert client_messages_in(path, Wire(Registers)) == [Ask(1), Echo(3)]
