"""The codec against construct, neoconstruct and hand-written `struct` code, frames included."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Never

import construct as c
import neoconstruct as neo

from wireproto import Codec, Message, Nested, Protocol, Wire
from wireproto.games import battleship, hangman, tictactoe

from .measure import race, ratio, table
from .shapes import HEADER, SHAPES, framed

STREAM_BYTES = 64 << 10
JOBS = ["decode a stream", "encode a stream", "decode one", "encode one"]


def with_frame_loop(decode, encode):
    """A peer's four jobs, given `decode(data, start, stop)` and `encode(message)`."""
    decoders, header = dict.fromkeys(range(256), decode), HEADER.unpack_from

    def decode_stream(data):
        messages, at, size = [], 0, len(data)
        while at + 3 <= size:
            kind, length = header(data, at)
            start, at = at + 3, at + 3 + length
            if at > size:
                break
            messages.append(decoders[kind](data, start, at))
        return messages

    def decode_one(data):
        kind, length = header(data)
        return decoders[kind](data, 3, 3 + length)

    return decode_stream, lambda messages: b"".join(map(encode, messages)), decode_one, encode


def by_parser(parse, build):
    return with_frame_loop(lambda data, start, stop: parse(data[start:stop]), lambda message: framed(build(message)))


def all_in_rust(body):
    @dataclass
    class Frame(neo.StructMixin):
        kind: int = neo.field(neo.Int8ub)
        message: object = neo.field(neo.Prefixed(neo.Int16ub, neo.Switch(kind, {1: body, 2: body})))

    @dataclass
    class Stream(neo.StructMixin):
        frames: list = neo.field(neo.GreedyRange(Frame))

    return (
        lambda data: Stream.parse(data).frames,
        lambda frames: Stream(frames).build(),
        Frame.parse,
        Frame.build,
    )


def ours(channel):
    return (
        channel.decoder().feed,
        lambda messages: b"".join(map(channel.encode, messages)),
        channel.decode,
        channel.encode,
    )


def construct_modes(schema):
    return {"construct": by_parser(schema.parse, schema.build), "compiled": by_parser(*compiled(schema))}


def compiled(schema):
    schema = schema.compile()
    return schema.parse, schema.build


def compete(frame, peers):
    """For each job, the seconds that one message takes each peer. A peer that gets it wrong is left out."""
    count = max(4, min(1000, STREAM_BYTES // len(frame)))
    calls = [{} for _ in JOBS]
    for name, (decode_stream, encode_stream, decode_one, encode_one) in peers.items():
        stream = (frame if name == "ours" else b"\1" + frame[1:]) * count
        messages, message = decode_stream(stream), decode_one(stream[: len(frame)])
        assert messages == [message] * count, name
        calls[0][name], calls[2][name] = (
            partial(decode_stream, stream),
            partial(decode_one, stream[: len(frame)]),
        )
        try:
            assert encode_stream(messages) == stream and encode_one(message) == stream[: len(frame)]
            calls[1][name], calls[3][name] = partial(encode_stream, messages), partial(encode_one, message)
        except Exception:
            assert name == "compiled", name
    return [
        {name: t / (count if "stream" in job else 1) for name, t in race(call).items()}
        for job, call in zip(JOBS, calls, strict=True)
    ]


def peers_for(shape, channel):
    return {
        "ours": ours(channel),
        **construct_modes(shape.construct),
        "neo": by_parser(shape.neoconstruct.parse, shape.neoconstruct.build),
        "neo frames": all_in_rust(shape.neoconstruct),
        "hand": with_frame_loop(shape.decode, shape.encode),
    }


def shape_results():
    for name, shape in SHAPES.items():

        class Subject(Message, tag=1, body=shape.construct):
            pass

        class Example(Protocol[Subject, Never]):
            pass

        peers = peers_for(shape, Wire(Example).from_client)
        frame = framed(shape.construct.build(shape.value))
        assert Codec(shape.construct).encode(shape.value) == frame[3:]
        yield f"{name} ({len(frame) - 3:,} B)", compete(frame, peers)


def mixed_stream():
    """Two types in turn, so that no run of like frames can be unpacked at once."""
    shape = SHAPES["four integers"]

    class One(Message, tag=1, body=shape.construct):
        pass

    class Two(Message, tag=2, body=shape.construct):
        pass

    class Example(Protocol[One | Two, Never]):
        pass

    frame = framed(shape.construct.build(shape.value))
    stream = (frame + b"\2" + frame[1:]) * 500
    decoders = {name: jobs[0] for name, jobs in peers_for(shape, Wire(Example).from_client).items()}
    assert all(len(decode(stream)) == 1000 for decode in decoders.values())
    times = race({name: partial(decode, stream) for name, decode in decoders.items()})
    return "four integers, two types in turn", [{name: seconds / 1000 for name, seconds in times.items()}]


def game_results():
    board = battleship.Battleship.example[3]
    state = hangman.Hangman.example[3]
    for protocol, message in [
        (tictactoe.TicTacToe, tictactoe.Moved(tictactoe.Mark.X, 4)),
        (hangman.Hangman, state),
        (battleship.Battleship, board),
    ]:
        channel = Wire(protocol).from_server
        peers = {"ours": ours(channel), **construct_modes(c.Struct("m" / Nested(type(message))))}
        yield f"{protocol.name} {type(message).__name__}", compete(channel.encode(message), peers)


def best(times, *names):
    return min((times[name] for name in names if name in times), default=None)


DECLARING = """
import time; start = time.perf_counter()
import construct as c; imported = time.perf_counter()
from typing import Annotated, Never, Union
from wireproto import Message, Protocol
source = "".join(f'''
class M{n}(Message, tag={n}):
    id: Annotated[int, c.Int32ub]
    name: Annotated[str, c.PascalString(c.Int8ub, "utf8")]
    values: Annotated[tuple[int, ...], c.PrefixedArray(c.Int8ub, c.Int16ub)]
''' for n in range(100)) + f"class P(Protocol[Union[{', '.join(f'M{n}' for n in range(100))}], Never]): pass"
code = compile(source, "declarations", "exec"); begun = time.perf_counter()
exec(code)
print(imported - start, time.perf_counter() - begun)
"""


def main():
    results = [*shape_results(), mixed_stream(), *game_results()]
    for index, job in enumerate(JOBS):
        rows, against_neo = [], []
        for name, jobs in filter(lambda result: index < len(result[1]), results):
            times = jobs[index]
            peers = [
                best(times, "construct", "compiled"),
                best(times, "neo", "neo frames"),
                times.get("hand"),
            ]
            rows.append([name, f"{times['ours'] * 1e9:,.0f}", *(ratio(peer, times["ours"]) for peer in peers)])
            against_neo += [peers[1] / times["ours"]] if peers[1] else []
        rows.append(["geometric mean", "", "", ratio(geometric_mean(against_neo), 1), ""])
        table(f"Codec: {job}", ["shape", "ns a message", "construct", "neoconstruct", "hand-written"], rows)
    runs = [subprocess.check_output([sys.executable, "-c", DECLARING]).split() for _ in range(5)]
    importing, declaring = (min(float(run[column]) for run in runs) * 1e3 for column in (0, 1))
    print(f"\nDeclaring 100 messages: {declaring:.1f} ms. Importing construct: {importing:.1f} ms.")
