"""Captured conversations: their order, their gaps, and which reply answers which request."""

import json
from random import Random

import modbus
import pytest

from examples import postgres, resp
from wireproto import Wire
from wireproto.games.tictactoe import Hello, Mark, Move, Seated, TicTacToe

from ..captures import ACK, FIN, RST, Flow, write_capture
from .running import ENCODE, MOVES, decode

ALL, MODBUS = list(range(9)), "examples/modbus.py"


@pytest.fixture
def run(tmp_path):
    def run(packets, protocol="tictactoe", *options, status=0, interval=1e-4):
        return decode(protocol, write_capture(tmp_path / "c", packets, interval=interval), *options, status=status)

    return run


def test_out_of_order_and_retransmitted_on_any_port(run):
    flow = Flow(9999, first=2**32 - 10)
    opening, parts = flow.handshake(), flow.stream("client", MOVES, 5)
    reply = flow.packet("server", Wire(TicTacToe).from_server.encode(Seated(Mark.X)))
    result = run([*opening, *parts[2::-1], parts[1], reply, *parts[3:], flow.packet("client", flags=FIN), parts[-1]])
    assert (result.cells, result.lines[-1]["from"]) == ([*ALL, None], "server")
    assert result.lines[0]["connection"].endswith(":9999")


@pytest.mark.parametrize("seed", range(20))
def test_any_shuffle_of_a_whole_capture_loses_nothing(run, seed):
    flow, random = Flow(1235), Random(seed)
    packets = flow.handshake() * (seed % 2) + flow.stream("client", MOVES, random.randint(11, 30))
    packets += [flow.packet("client", flags=FIN | ACK), *random.sample(packets, 1)]
    assert run(random.sample(packets, len(packets))).cells == ALL


def test_a_capture_that_begins_late_goes_by_the_default_ports(run):
    others = [Flow(1235).packet("client", ENCODE(Hello())), Flow(80).packet("client", b"GET")]
    result = run([Flow(1234).packet("server", b"MOVE O 8\n"), *others])
    assert [(line["from"], line["message"]) for line in result.lines] == [("server", "Moved"), ("client", "Hello")]
    assert result.stderr == "Read 2 of 3 packets: 2 messages. Passed over: 1 on other ports.\n"


@pytest.mark.parametrize("cut", range(1, 9))
def test_a_capture_that_begins_in_mid_frame(run, cut):
    flow = Flow(1235)
    result = run([flow.packet("client", MOVES[cut:9]), *flow.stream("client", MOVES[9:], 13)], status=1)
    assert result.cells == ALL[1:] and f"{9 - cut} byte" in result.stderr
    assert "1 inside frames whose start is not in the capture" in result.stderr


def test_after_a_gap_no_payload_is_taken_for_a_frame(run):
    flow, encode = Flow(6379), Wire(resp.Resp).from_server.encode
    data = encode(resp.Bulk(b"." * 15 + b":666\r\n" + b"....")) + encode(resp.Integer(1))
    opening, parts = (
        flow.handshake(),
        [flow.packet("server", data[a:b]) for a, b in [(0, 9), (9, 20), (20, 26), (26, 99)]],
    )
    result = run([*opening, parts[0], *parts[2:]], "examples/resp.py", status=1)
    assert [line["fields"] for line in result.lines] == [{"number": 1}]
    assert "bytes 9 to 19 are missing from the capture, and so is the frame that begins at byte 0" in result.stderr


def test_a_line_that_the_capture_cuts_is_no_message(run):
    flow = Flow(1234)
    opening, line = flow.handshake(), flow.packet("client", b"MOVE 1\nMOVE 4")
    assert run([*opening, line], status=1).cells == [1]
    assert run([*opening, line, flow.packet("client", flags=FIN)]).cells == [1, 4]
    flow = Flow(1234)
    packets = [*flow.handshake(), *(flow.packet("client", data) for data in (b"MOVE 1\nNO", b" ", b"MOVE 2\nMOVE 3\n"))]
    assert run(packets[:4] + packets[5:], status=1).cells == [1, 3]


def test_a_reset_out_of_place_changes_nothing(run):
    flow, forger = Flow(1235), Flow(1235, first=999_999)
    opening, parts = flow.handshake(), flow.stream("client", MOVES, 5)
    assert run([*opening, *parts[:3], forger.packet("client", flags=RST), *parts[3:]]).cells == ALL


@pytest.mark.parametrize("first", [1000, 500, 3_000_000_000])
@pytest.mark.parametrize("has_handshake", [True, False])
def test_ports_that_are_used_again(run, first, has_handshake):
    old, new = Flow(1235), Flow(1235, first=first + 999 * (not has_handshake and first == 1000))
    packets = [*old.handshake(), old.packet("client", MOVES), *(old.packet(s, flags=FIN) for s in ("client", "server"))]
    assert run([*packets, *new.handshake() * has_handshake, new.packet("client", MOVES)]).cells == ALL * 2


def test_both_directions_share_the_state(run):
    flow, wire = Flow(5432), Wire(postgres.Postgres)
    talk = [postgres.AskForTls(), postgres.Declined(), postgres.Postgres.example[0], postgres.WantsPassword()]
    packets = flow.handshake()
    for index, message in enumerate([*talk, postgres.Password("a"), postgres.Authenticated()]):
        channel = wire.from_server if index % 2 else wire.from_client
        packets.append(flow.packet(channel.side, channel.for_message(type(message)).encode(message)))
    packets[3:5] = packets[4:2:-1]  # the reply was captured before its request
    assert [line["message"] for line in run(packets, "examples/postgres.py").lines] == [
        *(type(message).__name__ for message in talk),
        *("Password", "Authenticated"),
    ]


@pytest.mark.parametrize("kind", ["packet", "datagram"])
def test_replies_are_paired_by_their_id(run, kind):
    send, wire = getattr(Flow(502), kind), Wire(modbus.Modbus)
    packets = [send("client", wire.from_client.encode(modbus.Read(0, 1, transaction=key))) for key in (7, 8, 9)]
    packets += [send("server", wire.from_server.encode(modbus.Registers((5,), transaction=key))) for key in (9, 7, 3)]
    pairs = [(line.get("exchange"), line.get("elapsed")) for line in run(packets, MODBUS, interval=0.01).lines]
    assert pairs == [(1, None), (2, None), (3, None), (3, 0.01), (1, 0.04), (None, None)]


def test_replies_are_paired_in_order_only_while_that_is_sure(run):
    flow, ping = Flow(6379), Wire(resp.Resp).from_client.encode(resp.Command.of("PING"))
    packets = [*flow.handshake(), flow.packet("client", ping * 2), flow.packet("server", b"+a\r\n+b\r\n")]
    assert [line.get("exchange") for line in run(packets, "examples/resp.py").lines] == [1, 2, 1, 2]
    assert [line.get("exchange") for line in run(packets[3:], "examples/resp.py").lines][2] is None
    late = [flow.packet("client", ping), flow.packet("server", b"+a\r\n")]
    assert run(late, "examples/resp.py").stderr == "Read 2 of 2 packets: 2 messages, 1 assumed pair.\n"


@pytest.mark.parametrize("lost", range(6))
def test_a_loss_never_shifts_the_pairs_of_overlapping_requests(run, lost):
    flow, wire = Flow(6379), Wire(resp.Resp)
    opening = flow.handshake()
    asks, says = (iter(range(9)) for _ in range(2))
    packets = [
        flow.packet("client", wire.from_client.encode(resp.Command.of("ECHO", str(next(asks)))))
        if turn == "?"
        else flow.packet("server", b":%d\r\n" % next(says))
        for turn in "??!?!?!?!!"
    ]
    lines = run(opening + packets[:lost] + packets[lost + 1 :], "examples/resp.py", status=1).lines
    asked = {line["exchange"]: json.dumps(line["fields"]) for line in lines if line["from"] == "client"}
    for line in (line for line in lines if line["from"] == "server" and "exchange" in line):
        assert f'"3{min(line["fields"].values())}"' in asked[line["exchange"]]
    assert len(lines) == 9


def test_a_reply_to_one_of_two_requests_with_its_id_is_paired_with_neither(run):
    send, wire = Flow(502).datagram, Wire(modbus.Modbus)
    ask = send("client", wire.from_client.encode(modbus.Read(0, 1, transaction=7)))
    say = send("server", wire.from_server.encode(modbus.Registers((5,), transaction=7)))
    lines = run([ask, ask, say, say, ask, say], MODBUS).lines
    assert [line.get("exchange") for line in lines] == [1, 2, None, None, 3, 3]


@pytest.mark.parametrize("first, interval", [(1000, 1e-4), (500_010, 200)])
def test_ports_that_are_used_again_with_no_handshake_in_the_capture(run, first, interval):
    old, new = Flow(1235, first=500_000), Flow(1235, first=first)
    packets = [*old.handshake(), old.packet("client", MOVES), new.packet("client", MOVES[:27])]
    assert run(packets, interval=interval).cells == ALL + ALL[:3]


def test_segments_that_add_nothing_are_counted(run):
    flow = Flow(1235)
    opening, parts = flow.handshake(), flow.stream("client", MOVES, 9)
    result = run([*opening, parts[0], *parts[2:], parts[1], parts[-1]], status=1, interval=50)
    assert result.stderr.endswith("Passed over: 1 too far out of order, 1 sent again.\n")


def test_a_first_keepalive_is_no_gap(run):
    flow = Flow(1235)
    assert run([flow.packet("client", b"\1", flags=ACK), flow.packet("client", MOVES)]).cells == ALL


def test_each_datagram_stands_alone(run):
    flow = Flow(7777)
    result = run([flow.datagram("client", data) for data in (MOVES[:18], MOVES[18:22], ENCODE(Move(8)))], status=1)
    assert result.cells == [0, 1, 8] and result.stderr.endswith("Read 3 of 3 packets: 3 messages, 1 bad frame.\n")
