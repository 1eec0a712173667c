"""`decode` and `encode`: bytes, hex and captures."""

import io
import json
import subprocess
from random import Random

import dpkt
import pytest

from wireproto import Unknown, Wire
from wireproto.games.tictactoe import Hello, Mark, Move, Seated, TicTacToe
from wireproto.testing.inventor import Dice
from wireproto.testing.samples import invent_message
from wireproto.traffic.hex import read_hex
from wireproto.traffic.json_lines import from_line, to_lines
from wireproto.traffic.transcript import Transcript

from ..captures import COOKED, COOKED_2, ETHERNET, FIN, LOOPBACK, Flow, write_capture
from ..codec.test_every_message import CHANNELS, midstream
from ..export.kitchen_sink import Opaque, Sink
from ..helpers import WIREPROTO, wireproto

ENCODE = Wire(TicTacToe).from_client.encode
MOVES = b"".join(ENCODE(Move(cell)) for cell in range(4))


def parsed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def cells(result):
    return [line["fields"].get("cell") for line in parsed(result)]


@pytest.mark.parametrize("protocol, side, text", [*CHANNELS, (Sink, "client", False)])
def test_every_message_goes_to_json_and_back(protocol, side, text):
    sender, dice = midstream(protocol, side, text), Dice(Random(0))
    classes = [cls for cls in sender.messages if cls is not Unknown]
    if not sender.phases.is_plain:  # those that may come in any order
        classes = [cls for cls in classes if sender.phases.framings_of(cls) == [sender.framing] and cls.__tag__ != "p"]
    stream = b"".join(sender.encode(invent_message(sender, cls, dice)) for cls in classes for _ in range(10))
    transcript = Transcript(sender)
    lines = to_lines(transcript.feed(stream) + transcript.finish(), sender.encode).decode().split("\n")[:-1]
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


@pytest.mark.parametrize(
    "text", ["0a0B ff", "0A:0b:FF\r\n", "0x0a, 0x0B,\n0XFF", r"\x0a\x0b\xff", "a:b:ff", "0x0a0x0b0xff"]
)
def test_hex_as_people_paste_it(text):
    assert b"".join(read_hex(io.StringIO(text))) == b"\n\x0b\xff"
    for shift in range(6):  # however one long line falls across the reads
        long = " " * shift + (text.strip() + " " * ("," in text or ":" in text)).replace("\n", "") * 12_000
        assert b"".join(read_hex(io.StringIO(long))) == b"\n\x0b\xff" * 12_000


@pytest.mark.parametrize("text, complaint", [("01\nzz", "line 2: 'z'"), ("012", "odd"), ("00000000: 0100", "offset")])
def test_hex_that_is_not_clear(text, complaint):
    assert complaint in wireproto("decode", "hangman", "--hex", input=text, status=1).stderr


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


@pytest.mark.parametrize("link", [ETHERNET, LOOPBACK, COOKED, COOKED_2])
@pytest.mark.parametrize("writer, host", [(dpkt.pcap.Writer, "127.0.0.1"), (dpkt.pcapng.Writer, "::1")])
def test_a_capture_out_of_order_and_retransmitted(link, writer, host, tmp_path):
    flow = Flow(9999, host=host, first=2**32 - 10)
    opening, parts = flow.handshake(), flow.stream("client", MOVES, 5)
    reply = flow.packet("server", Wire(TicTacToe).from_server.encode(Seated(Mark.X)))
    packets = [
        *opening,
        *parts[2::-1],
        parts[1],
        *parts[3:],
        flow.packet("client", flags=FIN),
        parts[-1],
        reply,
    ]
    lines = parsed(wireproto("decode", "tictactoe", write_capture(tmp_path / "c", packets, link, writer)))
    assert [(line["from"], *line["fields"].values()) for line in lines] == [
        *(("client", n) for n in range(4)),
        ("server", "X"),
    ]
    assert lines[0]["connection"].endswith(":9999")


def test_a_capture_that_begins_late_goes_by_the_default_ports(tmp_path):
    packets = [
        Flow(1234).packet("server", b"MOVE O 8\n"),
        Flow(1235).packet("client", ENCODE(Hello())),
        Flow(80).packet("client", b"GET"),
    ]
    result = wireproto("decode", "tictactoe", input=write_capture(tmp_path / "c", packets).read_bytes())
    assert [(line["from"], line["message"]) for line in parsed(result)] == [
        ("server", "Moved"),
        ("client", "Hello"),
    ]
    assert b"1 TCP segments were passed over" in result.stderr


def test_gaps_and_cut_off_ends_are_said(tmp_path):
    flow = Flow(1235)
    opening, parts = flow.handshake(), flow.stream("client", MOVES, 9)
    result = wireproto("decode", "tictactoe", write_capture(tmp_path / "c", opening + parts[:1] + parts[2:]), status=1)
    assert (cells(result), "bytes 9 to 17 are missing" in result.stderr) == ([0, 2, 3], True)
    whole = write_capture(tmp_path / "c", opening + parts).read_bytes()
    for cut in (4, 40, 70):
        result = wireproto("decode", "tictactoe", input=whole[:-cut], status=1)
        assert (cells(result), bool(result.stderr)) == ([0, 1, 2], True)


def test_a_quiet_exit_under_head(tmp_path):
    (path := tmp_path / "moves").write_bytes(MOVES * 50_000)
    with subprocess.Popen(
        [*WIREPROTO, "decode", "tictactoe", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_what_an_adapter_made_is_shown_and_still_comes_back():
    frame, protocol = bytes.fromhex("01 01 02 01020304 00000000"), "tests.export.kitchen_sink:Wordy"
    line = wireproto("decode", protocol, input=frame).stdout
    assert b'"host":"1.2.3.4"' in line
    assert wireproto("encode", protocol, input=line).stdout == frame
