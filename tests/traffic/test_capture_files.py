"""Capture files, and the headers around a segment."""

import gzip
import struct
import subprocess
from random import Random

import dpkt
import pytest

from wireproto.traffic.account import CaptureStats
from wireproto.traffic.capture_files import read_packets, recognise

from ..captures import COOKED, COOKED_2, ETHERNET, LOOPBACK, Flow, fragments, ip, udp, write_capture
from ..helpers import WIREPROTO, bytewise, program, running
from .running import MOVES, decode

MACS, ALL = bytes(12), list(range(9))


def moves(flow=None):
    return (flow := flow or Flow(1235)).handshake() + flow.stream("client", MOVES, 9)


def block(order, kind, body):
    size = struct.pack(f"{order}I", 12 + len(body) + -len(body) % 4)
    return struct.pack(f"{order}I", kind) + size + body + bytes(-len(body) % 4) + size


def section(order, *interfaces):
    """Each interface is a link type, and its options."""
    data = block(order, 0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))
    for link, options in interfaces:
        extras = [struct.pack(f"{order}HH", code, len(v)) + v + bytes(-len(v) % 4) for code, v in options.items()]
        data += block(order, 1, struct.pack(f"{order}HHI", link, 0, 0) + b"".join(extras))
    return data


def enhanced(order, interface, ticks, data):
    return block(order, 6, struct.pack(f"{order}5I", interface, *divmod(ticks, 1 << 32), len(data), len(data)) + data)


def pcap(frames, link=ETHERNET, order="<", magic=0xA1B2C3D4):
    records = [struct.pack(f"{order}4I", 1000, 500_000, len(frame), len(frame)) + frame for frame in frames]
    return struct.pack(f"{order}IHH8xII", magic, 2, 4, 65535, link) + b"".join(records)


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "capture").write_bytes(data)
        return tmp_path / "capture"

    return save


@pytest.mark.parametrize("link", [ETHERNET, LOOPBACK, COOKED, COOKED_2])
@pytest.mark.parametrize("writer, host", [(dpkt.pcap.Writer, "127.0.0.1"), (dpkt.pcapng.Writer, "::1")])
def test_links_and_formats(link, writer, host, tmp_path):
    result = decode("tictactoe", write_capture(tmp_path / "c", moves(Flow(1235, host=host)), link, writer))
    assert (result.cells, result.stderr) == (ALL, "Read 12 of 12 packets: 9 messages.\n")


def test_each_interface_and_section_has_its_own_link_and_clock(saved):
    packets = moves()[3:7]
    data = section("<", (101, {9: b"\x09"}), (ETHERNET, {9: b"\x8a", 14: struct.pack("<q", 100)}), (127, {}))
    data += enhanced("<", 0, 5 * 10**9, packets[0]) + enhanced("<", 1, 6 << 10, MACS + b"\x08\0" + packets[1])
    data += enhanced("<", 2, 0, b"radio") + block("<", 5, bytes(12)) + section(">", (LOOPBACK, {}))
    data += enhanced(">", 0, 107 * 10**6, b"\0\0\0\2" + packets[2])
    data += block(">", 3, struct.pack(">I", 4 + len(packets[3])) + b"\0\0\0\2" + packets[3])
    result = decode("tictactoe", path := saved(data))
    assert (result.cells, [line["time"] for line in result.lines[:3]]) == ([0, 1, 2, 3], [5, 106, 107])
    assert result.stderr == "Read 4 of 5 packets: 4 messages. Passed over: 1 of link type 127.\n"
    theirs = subprocess.check_output([program("tshark"), "-r", path, "-T", "fields", "-e", "frame.time_epoch"])
    assert [float(time) for time in theirs.split()[:2]] == [5, 106]


@pytest.mark.parametrize("order", "<>")
def test_nanoseconds_and_a_frame_check_sequence(order, saved):
    frames = [MACS + b"\x08\0" + packet[:2] + bytes(2) + packet[4:] + b"FCS!" for packet in moves()]
    result = decode("tictactoe", saved(pcap(frames, 2 << 28 | 1 << 26 | ETHERNET, order, 0xA1B23C4D)))
    assert (result.cells, result.lines[0]["time"]) == (ALL, 1000.0005)


@pytest.fixture(params=["pcap", "pcapng", "gzip"])
def whole(request):
    if request.param == "pcapng":
        return section("<", (101, {})) + b"".join(enhanced("<", 0, 9, packet) for packet in moves())
    data = pcap(moves(), 101)
    return gzip.compress(data[:99]) + gzip.compress(data[99:]) if request.param == "gzip" else data


def read(chunks):
    is_capture, chunks = recognise(iter(chunks))
    account = CaptureStats()
    return [packet for batch in read_packets(chunks, account) for packet in batch], account, is_capture


def test_a_file_a_byte_at_a_time(whole):
    assert [packet for _, _, packet in read(bytewise(whole))[0]] == moves()


def test_a_file_cut_anywhere_gives_what_is_whole_and_says_so(whole):
    counts = []
    for size in range(40 if whole[0] == 0x1F else 4, len(whole)):
        packets, account, _ = read([whole[:size]])
        assert [packet for _, _, packet in packets] == moves()[: len(packets)]
        counts += [] if account.damage else [len(packets)]
    assert len(counts) <= len(moves()) + 2 and counts == sorted(counts)


@pytest.mark.parametrize("length", [0xFFFFFFFF, 1 << 19, 600, 50, 10, 0])
@pytest.mark.parametrize("is_ng", [False, True])
def test_a_false_length_costs_only_its_own_packet(saved, length, is_ng):
    packets = moves()
    records = [enhanced("<", 0, 9, packet) if is_ng else pcap([packet])[24:] for packet in packets]
    at = 4 if is_ng else 8
    records[5] = records[5][:at] + struct.pack("<I", length) + records[5][at + 4 :]
    data = (section("<", (101, {})) if is_ng else pcap([], 101)) + b"".join(records)
    result = decode("tictactoe", saved(data), status=1)
    assert {0, 1, 4, 5, 6, 7, 8} <= {*result.cells} and "The capture is damaged" in result.stderr


def test_files_that_were_joined_and_a_false_gzip_checksum(saved):
    assert decode("tictactoe", saved(pcap(moves(), 101) + pcap(moves(Flow(1235, 7)), 101, ">"))).cells == 2 * ALL
    result = decode("tictactoe", saved(gzip.compress(pcap(moves(), 101))[:-8] + bytes(8)), status=1)
    assert result.cells == ALL and "gzip stream is damaged" in result.stderr


def test_a_stale_fragment_joins_no_later_packet(tmp_path):
    old, new = (list(fragments(Flow(1235).datagram("client", data), 48)) for data in (MOVES[:9] * 9, MOVES))
    padding = [Flow(80).packet("client")] * 5
    assert decode("tictactoe", write_capture(tmp_path / "c", [old[1], *padding, *new], interval=1)).cells == ALL


def test_damaged_files_raise_nothing(whole, saved):
    random = Random(0)
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(3):
            data[random.randrange(4, len(data))] = random.choice([0, 255, random.randrange(256)])
        assert decode("tictactoe", saved(data), status=None).stderr


@pytest.mark.parametrize(
    "wrap",
    [
        lambda packet: b"\x91\0\0\1\x81\0\0\2\x08\0" + packet,
        lambda packet: b"\x88\x64\x11\0\0\1" + (len(packet) + 2).to_bytes(2) + b"\0\x21" + packet,
        lambda packet: b"\x88\x47\0\1\0\x40\0\2\1\x40" + packet,
        lambda packet: b"\x08\0" + ip(udp(5000, 4789, b"\x08" + bytes(7) + MACS + b"\x08\0" + packet), 17),
        lambda packet: b"\x08\0" + ip(b"\x20\0\x08\0" + bytes(4) + packet, 47),
        lambda packet: b"\x86\xdd" + ip(packet, 4, bytes(16)),
    ],
    ids=["vlan", "pppoe", "mpls", "vxlan", "gre", "ip in ip"],
)
def test_tags_and_tunnels(wrap, saved):
    assert decode("tictactoe", saved(pcap([MACS + wrap(packet) for packet in moves()]))).cells == ALL


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("kind", ["packet", "datagram"])
def test_fragments(host, kind, tmp_path):
    pieces = list(fragments(getattr(Flow(1235, host=host), kind)("client", MOVES), 24))[::-1]
    result = decode("tictactoe", write_capture(tmp_path / "c", pieces[:1] + pieces))
    assert (result.cells, "Passed" in result.stderr) == (ALL, False)
    result = decode("tictactoe", write_capture(tmp_path / "c", pieces[1:]), status=1)
    assert f"{len(pieces) - 1} fragments of packets that never became whole" in result.stderr


def test_a_capture_of_other_things_says_what_it_holds(saved):
    web, names = Flow(80), Flow(53)
    packets = [*web.handshake(), web.packet("client", b"GET / HTTP/1.0\r\n\r\n"), names.datagram("client", b"?" * 20)]
    frames = [MACS + b"\x08\0" + packet for packet in [*packets, ip(bytes(8), 1)]] + [
        MACS + b"\x08\6" + bytes(28),
        b"ab",
    ]
    assert decode("tictactoe", saved(pcap(frames)), status=1).stderr == (
        "Read 0 of 8 packets: no messages. Passed over: 4 of connections that do not begin with this protocol, "
        "1 on other ports, 1 neither TCP nor UDP, 1 not IP, 1 cut short in their headers. "
        "Its busiest other ports are TCP 80 (4), UDP 53 (1): choose one with --port.\n"
    )


def test_a_live_pipe_shows_each_message_as_it_comes(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with running(*WIREPROTO, "decode", "tictactoe", stdin=subprocess.PIPE, text=False) as process:
        process.stdin.write(section("<", (101, {})))
        for cell, packet in enumerate(moves()[3:6]):
            process.stdin.write(enhanced("<", 0, 9, packet))
            process.stdin.flush()
            assert b'"cell":%d' % cell in process.stdout.readline()
