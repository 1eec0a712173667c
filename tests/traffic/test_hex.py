"""Hex as it is pasted."""

import io
import subprocess
from random import Random

import pytest

from wireproto.traffic.hex import read_hex

from ..captures import Flow, write_capture
from ..helpers import program
from .running import MOVES, decode

SAMPLES = [
    b"\2\0\6MOVE 4",
    b"ab",
    b"cafe 12  34 |<>|" * 2 + b" beef",
    bytes(200) + b"a",
    bytes(range(40)) + b"z",
    Random(0).randbytes(333),
]
TOOLS = [
    *("xxd", "xxd -p", "xxd -i", "xxd -i -n name", "xxd -u -g1", "xxd -e", "xxd -a", "xxd -c 8", "xxd -o 4096"),
    *("hexdump -C", "hexdump -v", "hexdump -Cv", "od -v", "od -xv", "od -tx1 -v", "od -Ax -tx1z", "od -An -v -tx1"),
]


def unhex(text):
    return b"".join(block.data for block in read_hex(io.StringIO(text, newline=None)))


@pytest.mark.parametrize("tool", TOOLS)
def test_what_the_tools_print(tool):
    name, *options = tool.split()
    for data in SAMPLES:
        text = subprocess.check_output([program(name), *options], input=data).decode()
        assert unhex(text) == unhex(f"\n \n{text}\n".replace("\n", "\r\n")) == data, text


@pytest.mark.parametrize(
    "text", ["0a0B ff", "0A:0b:FF\r\n", "0x0a, 0x0B,\n0XFF", r"\x0a\x0b\xff", "a:b:ff", "0x0a0x0b0xff"]
)
def test_plain_hex(text):
    assert unhex(text) == b"\n\x0b\xff"
    for shift in range(0, 6, 5):  # however one long line falls across the reads
        long = " " * shift + (text.strip() + " " * ("," in text or ":" in text)).replace("\n", "") * 45_000
        assert unhex(long) == b"\n\x0b\xff" * 45_000


@pytest.mark.parametrize(
    "text",
    [
        r"b'\x00\x01\x00\x00 a'",
        ">>> data\nbytearray(b'\\x00\\x01\\x00\\x00 a')",
        "data = (b'\\0\\1'  # a comment\n  b'\\0\\0 a')",
        "bytes([0, 1, 0, 0, 32, 97])",
        "bytes.fromhex('000100002061')",
        "/* 6 bytes */\nstatic const uint8_t frame[6] = {\n 0x00, 1, 0, 0U, 040, // ab\n 'a'\n};",
        'char *s = "\\x00\\x01" "\\x00\\x00"\n  " a";',
        "{0x00,0x01,0x00,0x00,0x20,0x61}",
        "[00, 01, 00, 00, 20, 61]",
        "0001 0000 20 61",
        "0001 0000\n2061",
        "00 01 00 00 20 61",
        "0040   00 01 00 00 20 61   .... a",
        "0040   00 01 00 00 20 61",
        "```\n    00000030: 0001 0000 2061  .... a\n```",
        "0010 00 01 00 00\n0014 20 61",
        "Frame (6 bytes):\n0000  00 01 00 00 20 61   .... a\nReassembled IPv4 (2 bytes):\n0000  20 61    a\n",
    ],
)
def test_dumps_and_source_code(text):
    assert unhex(text) == b"\0\1\0\0 a"


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("01\nzz", "line 2: 'z'"),
        ("012", "odd"),
        ("[2, 0, 6, 77, 79]", "may be decimal"),
        ("2 0 6 77 79", "may be decimal"),
        ("10, 20, 30", "may be decimal"),
        ("0000 02 00 06", "may be a dump's offset"),
        ("0000000   2   0   6  77\n0000004", "decimals"),
        ("00000000: 0102 0304  ....\n00000010: 0506  ..", "line 2: offset 00000010 does not follow"),
        ("0000000 0000 0000 0000 0000 0000 0000 0000 0000\n*\n0000100", "hex or octal"),
        ("b'ab'...", "some may be left out"),
        ("x[] = {1, 300};", "300 is not a byte"),
        ("{0x01, 0x02", "not closed"),
        ("0x01, 0x00, 0x02, 10, 16", "may be decimal"),
        (r'"\x0ab"', "one byte in C"),
        (" 00 00\n*\n 01", "with -v"),
        ("00000000: 04030201 08070605                    ........", "either byte order"),
    ],
)
def test_what_is_not_clear_names_its_cause(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        unhex(text)


def test_dumps_of_whole_packets_are_read_as_a_capture(tmp_path):
    packets, dump = Flow(1235).stream("client", MOVES, 20), tmp_path / "dump"
    dump.write_bytes(subprocess.check_output([program("tshark"), "-xr", write_capture(tmp_path / "c", packets)]))
    assert decode("tictactoe", "--hex", dump).cells == list(range(9))
    lines = []
    for packet in packets:
        lines.append("12:00:01.000001 IP localhost.40000 > localhost.1235: Flags [P.], length 20")
        lines += [f"\t0x{at:04x}:  {packet[at : at + 16].hex(' ', -2)}" for at in range(0, len(packet), 16)]
    dump.write_text("\n".join(lines), encoding="utf-16")
    assert decode("tictactoe", "--hex", dump).cells == list(range(9))


def test_a_followed_stream_has_both_sides(tmp_path):
    flow = Flow(1234)
    talk = [("client", b"HELLO\n"), ("server", b"MOVE O 8\n" * 2), ("client", b"MOVE 1\n")]
    capture = write_capture(tmp_path / "c", flow.handshake() + [flow.packet(*turn) for turn in talk])
    (dump := tmp_path / "dump").write_bytes(
        subprocess.check_output([program("tshark"), "-qz", "follow,tcp,hex,0", "-r", capture])
    )
    lines = decode("tictactoe", "--text", "--hex", dump).lines
    assert [line["from"] for line in lines] == ["client", "server", "server", "client"]
