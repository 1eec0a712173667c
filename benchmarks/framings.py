"""The examples' decoders against each protocol's usual library, on mixed streams with their checksums."""

import binascii
import io
import sys
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Annotated, Never

import construct as c
import hiredis
from pymavlink.dialects.v20 import common
from pymodbus.framer import FramerRTU
from pyubx2 import UBXReader
from redis._parsers import _RESP2Parser
from redis._parsers.socket import SocketBuffer

import wireproto as w
from examples import gps, mavlink, resp
from wireproto import DecodeError, Wire

from .measure import race, ratio, table

sys.path.append("examples")
import modbus
from modbus_rtu import ModbusRtu

COUNT = 5000
READ_SIZE = 1 << 16  # as our clients and redis-py read


def reads(stream):
    return [stream[start : start + READ_SIZE] for start in range(0, len(stream), READ_SIZE)]


def ours(channel, chunks):
    decoder = channel.decoder()
    return [item for chunk in chunks for item in decoder.feed(chunk)]


def flight(random):
    def angles(count):
        return [random.randrange(-300, 300) / 128 for _ in range(count)]

    time, place = random.randrange(1 << 24), [random.randrange(1 << 29) for _ in range(4)]
    return random.choice(
        [
            *[mavlink.Attitude(time, *angles(6))] * 4,
            *[mavlink.Position(time, *place, (3, -4, 0), random.randrange(36000))] * 2,
            mavlink.Alive(),
            mavlink.CommandAck(400),
            mavlink.StatusText(6, "EKF3 IMU0 is using GPS"),
        ]
    )


def with_pymavlink(frames):
    parser = common.MAVLink(None)
    return [message for chunk in frames for message in parser.parse_buffer(chunk) or ()]


def fix(random):
    numbers = [random.randrange(1 << 28) for _ in range(7)]
    place = random.randrange(10**8) / 10**5, "N", random.randrange(10**8) / 10**5, "W"
    line = gps.Fix("GN", 101010.25, *place, 1, 9, 1.25, 61.7, "M", 55.2, "M", None, None)
    return random.choice([gps.Position(*numbers), gps.Position(*numbers), line, gps.Ack(0x0608)])


def with_pyubx2(chunks):
    return [parsed for _, parsed in UBXReader(io.BytesIO(b"".join(chunks)))]


def modbus_reply(random):
    registers = modbus.Registers(tuple(random.choices(range(65536), k=random.choice([1, 2, 10, 40]))))
    coils = modbus.Coils(tuple(random.choices([False, True], k=16)))
    return random.choice(
        [registers, registers, coils, modbus.WriteOne(7, 9), modbus.Written(7, 2), modbus.Failed(2, type=3)]
    )


def with_pymodbus(frames):
    framer = FramerRTU(False, None)
    return [framer.handleFrame(frame, 0, 0)[1] for frame in frames]


def redis_reply(random):
    def bulk():
        return resp.Bulk(random.randbytes(random.choice([5, 20, 100])))

    array = resp.Array(tuple(bulk() for _ in range(random.randrange(12))))
    return random.choice(
        [bulk(), bulk(), resp.Simple("OK"), resp.Integer(random.randrange(9999)), resp.Bulk(None), array]
    )


def with_redis_py(chunks):
    parser, rest = _RESP2Parser(READ_SIZE), iter(chunks)
    parser._buffer = SocketBuffer(SimpleNamespace(recv=lambda size: next(rest)), READ_SIZE, None)
    return [parser.read_response(disable_decoding=True) for _ in range(COUNT)]


def with_hiredis(chunks):
    reader, found = hiredis.Reader(), []
    for chunk in chunks:
        reader.feed(chunk)
        while (reply := reader.gets()) is not False:
            found.append(reply)
    return found


def compare(name, protocol, make, peers, frame_by_frame=False):
    channel, random = Wire(protocol).from_server, Random(0)
    sent = [make(random) for _ in range(COUNT)]
    frames = list(map(channel.encode, sent))
    chunks = frames if frame_by_frame else reads(b"".join(frames))
    assert ours(channel, chunks) == sent
    for peer in peers.values():
        found = peer(chunks)
        assert len(found) == COUNT and sum(item is None for item in found) == sent.count(resp.Bulk(None))
    times = race({"ours": partial(ours, channel, chunks), **{key: partial(p, chunks) for key, p in peers.items()}})
    for key in peers:
        yield name, f"{times['ours'] / COUNT * 1e6:.2f}", key, ratio(times[key], times["ours"])


def noise():
    channel, random = Wire(mavlink.Mavlink).from_server, Random(0)
    good = [channel.encode(flight(random)) for _ in range(COUNT)]
    streams = {
        "random bytes": random.randbytes(1 << 18),
        "false starts": bytes.fromhex("fd 1c 00 00 00 01 01 1e 00 00") * 25_000,
        "every tenth frame damaged": b"".join(f if n % 10 else f[:-1] + bytes([f[-1] ^ 1]) for n, f in enumerate(good)),
    }
    for name, stream in streams.items():
        run = partial(ours, channel, reads(stream))
        assert any(isinstance(item, DecodeError) for item in run())
        yield name, f"{race({name: run})[name] / len(stream) * 1e9:,.0f}"


class Blob(w.Message, tag=1):
    number: Annotated[int, c.Int16ub]
    data: Annotated[bytes, c.Prefixed(c.Int16ub, c.GreedyBytes)]


class Put(w.Message, text="put {number} {data}"):
    number: int
    data: Annotated[bytes, w.Body()]


def checked(body, *start):
    crc = c.Checksum(c.Int16ub, lambda data: binascii.crc_hqx(data, 0xFFFF), c.this.body.data)
    return c.Struct(*start, "body" / c.RawCopy(body), "crc" / crc)


BARE = c.Struct("type" / c.Int8ub, "payload" / w.MESSAGE)
KINDS = {
    "the default frame": w.Frames(w.FRAME),
    "a sync word and a CRC": w.Frames(checked(w.FRAME, c.Const(b"\xaa\x55"))),
    "no length": w.Frames(BARE),
    "no length, a CRC": w.Frames(checked(BARE)),
    "masked": w.Frames(c.Struct("type" / c.Int8ub, "payload" / c.Prefixed(c.Int16ub, c.ProcessXor(85, c.GreedyBytes)))),
    "SLIP, a CRC": w.Delimited(checked(BARE), w.SLIP),
    "HDLC, a CRC": w.Delimited(checked(BARE), w.HDLC),
    "COBS, a CRC": w.Delimited(checked(BARE), w.COBS),
    "escaped, as XBee": w.Escaped(w.Frames(w.FRAME), w.Escaping(0x7E, 0x7D, {0x11: 0x31, 0x13: 0x33}, xor=0x20)),
    "datagrams": w.Datagrams(BARE),
    "a line and a body": w.Lines(end=b"\r\n"),
}
SIZES = (20, 5000, 50_000)


def cost_of(kind, size):
    cls, random = Put if isinstance(kind, w.Lines) else Blob, Random(size)

    class Carried(w.Protocol[cls, Never]):
        framing = kind

    channel = Wire(Carried).from_client
    sent = [cls(number, random.randbytes(size)) for number in range(min(2000, 1_000_000 // size))]
    frames = list(map(channel.encode, sent))
    chunks = frames if isinstance(kind, w.Datagrams) else reads(b"".join(frames))
    assert ours(channel, chunks) == sent
    times = race({"decode": partial(ours, channel, chunks), "encode": lambda: list(map(channel.encode, sent))})
    return " / ".join(f"{seconds / len(sent) * 1e6:,.2f}" for seconds in times.values())


def main():
    rows = [
        *compare("MAVLink 2", mavlink.Mavlink, flight, {"pymavlink": with_pymavlink}),
        *compare("UBX and NMEA", gps.Gps, fix, {"pyubx2": with_pyubx2}),
        *compare("Modbus RTU, a frame a read", ModbusRtu, modbus_reply, {"pymodbus": with_pymodbus}, True),
        *compare("RESP", resp.Resp, redis_reply, {"redis-py": with_redis_py, "hiredis, in C": with_hiredis}),
    ]
    table("Framings", ["stream", "µs a message", "peer", "ratio"], rows)
    rows = ([name, *(cost_of(kind, size) for size in SIZES)] for name, kind in KINDS.items())
    table("Each kind: µs a message, to decode / encode", ["framing", *(f"{size:,} B" for size in SIZES)], rows)
    table("Noise", ["MAVLink", "ns a byte"], noise())
