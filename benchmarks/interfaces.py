"""The other paths that users call, each at two sizes ten times apart: its cost should not grow with the size."""

import ssl
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random

import construct as c
from wireproto_servers.tictactoe import Player

from tests.helpers import WIREPROTO, announced, running
from tests.net.echo import Echo, Echoer, Echoing, Later
from tests.net.rigs import certificate
from wireproto import Client, Codec, DecodeError, Server, Wire, to_plain
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.memory_target import MemoryTarget
from wireproto.games.battleship import Battleship
from wireproto.games.tictactoe import TicTacToe
from wireproto.testing.inventor import RandomSource
from wireproto.testing.samples import value_maker

from .measure import elapsed, table

SIZES = (2000, 20_000)
NAME = c.PascalString(c.Int8ub, "utf8")
ROW = c.Struct(id=c.Int16ub, name=NAME)


class Unfamiliar(c.Subconstruct):
    """A class of the user's own, for which no code is generated."""


def codec_job(row, step):
    codec = Codec(c.GreedyRange(row))

    def prepare(count):
        data = b"\0\7\3tea" * count
        value = codec.decode(data)
        assert len(value) == count and codec.encode(to_plain(value)) == data
        return partial(codec.decode, data) if step == "decode" else partial(codec.encode, to_plain(value))

    return prepare


def stream_job(channel, unit, read_size=1 << 16, is_good=True):
    def prepare(count):
        data = unit * count

        def run():
            decoder, starts = channel.decoder(), range(0, len(data), read_size)
            items = [item for start in starts for item in decoder.feed(data[start : start + read_size])]
            assert len(items) == count and isinstance(items[-1], DecodeError) != is_good

        return run

    return prepare


def request_job(client, message):
    def run(count):
        for _ in range(count // 50):
            client.send(*[message] * 50)
            assert all(client.receive().data.startswith(b"ping") for _ in range(50))

    return lambda count: partial(run, count)


def invent(count):
    make, dice = value_maker(ROW), RandomSource(Random(0))
    return lambda: [make(dice) for _ in range(count)]


def fuzz_in_memory(count):
    def run():
        campaign = Campaign(Wire(TicTacToe), MemoryTarget(Player, False), seconds=60)
        campaign.run(lambda: campaign.messages >= count)
        assert not campaign.findings

    return run


def jobs(stack):
    path = certificate(Path(stack.enter_context(tempfile.TemporaryDirectory())))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(path)
    plain, secure = (stack.enter_context(Server(Echoer, port=0, tls=tls)).address[1] for tls in (None, context))
    tap = stack.enter_context(running(*WIREPROTO, "tap", "tests.net.echo:Echoing", f":{plain}"))
    tap_port = announced(tap)[1]
    stack.enter_context(running("cat", stdin=tap.stdout, stdout=subprocess.DEVNULL))
    stack.callback(tap.terminate)

    def client(port, tls=False):
        return stack.enter_context(Client(Echoing, ("localhost", port), tls=tls))

    framed, lines, prose = Wire(TicTacToe).from_client, Wire(TicTacToe, text=True), Wire(Battleship, text=True)
    adapted = c.Struct(id=c.ExprAdapter(c.Int16ub, lambda v, _: v / 10, lambda v, _: round(v * 10)), name=NAME)
    return {
        "`Codec.decode`, for each struct of an array": codec_job(ROW, "decode"),
        "the same, with an adapter in each": codec_job(adapted, "decode"),
        "the same, with an interpreted field in each": codec_job(
            c.Struct(id=Unfamiliar(c.Int16ub), name=NAME), "decode"
        ),
        "`Codec.encode`, from dicts": codec_job(ROW, "encode"),
        "frames, a byte at a time": stream_job(framed, b"\2\0\6MOVE 4", read_size=1),
        "bad frames": stream_job(framed, b"\2\0\6MOVE 9", is_good=False),
        "lines": stream_job(lines.from_client, b"MOVE 4\n"),
        "lines, loosely typed": stream_job(lines.from_client, b" move  4\r\n"),
        "prose, of battleship's boards": stream_job(prose.from_server, prose.from_server.encode(Battleship.example[3])),
        "a request, 50 at a time": request_job(client(plain), Echo(b"ping")),
        "the same, to an `async` method": request_job(client(plain), Later(b"ping")),
        "the same, over TLS": request_job(client(secure, ssl.create_default_context(cafile=path)), Echo(b"ping")),
        "the same, through `tap`": request_job(client(tap_port), Echo(b"ping")),
        "inventing a value": invent,
        "fuzzing in memory": fuzz_in_memory,
    }


def main():
    with ExitStack() as stack:
        rows = [
            [name, *(f"{min(elapsed(prepare(size))[0] for _ in range(3)) / size * 1e6:.2f}" for size in SIZES)]
            for name, prepare in jobs(stack).items()
        ]
    table("Other paths, in µs for each", ["path", *(f"of {size:,}" for size in SIZES)], rows)
