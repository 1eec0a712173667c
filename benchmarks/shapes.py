"""Each shape three times: as a plain construct, for neoconstruct, and by hand with `struct`.

Hand-written decoders take (data, start, stop); encoders give the whole frame. Neither checks what it needn't.
"""

from dataclasses import dataclass
from itertools import starmap
from struct import Struct, pack, unpack_from
from typing import NamedTuple

import construct as c
import neoconstruct as neo
from neoconstruct import BitStructMixin, StructMixin, field

HEADER = Struct(">BH")
SHAPES = {}


class Shape(NamedTuple):
    construct: object
    value: dict
    neoconstruct: type
    decode: object
    encode: object


def framed(payload):
    return HEADER.pack(1, len(payload)) + payload


def shape(name):
    return lambda define: SHAPES.setdefault(name, Shape(*define()))


@shape("four integers")
def _():
    @dataclass
    class Neo(StructMixin):
        a: int = field(neo.Int8ub)
        b: int = field(neo.Int16ub)
        c: int = field(neo.Int32ub)
        d: int = field(neo.Int32sb)

    @dataclass(slots=True)
    class Hand:
        a: int
        b: int
        c: int
        d: int

    unpack, pack = Struct(">BHIi").unpack_from, Struct(">BHBHIi").pack
    return (
        c.Struct(a=c.Int8ub, b=c.Int16ub, c=c.Int32ub, d=c.Int32sb),
        {"a": 7, "b": 1000, "c": 123456, "d": -5},
        Neo,
        lambda data, at, stop: Hand(*unpack(data, at)),
        lambda m: pack(1, 11, m.a, m.b, m.c, m.d),
    )


@shape("two strings, ten structs")
def _():
    @dataclass
    class NeoItem(StructMixin):
        id: int = field(neo.Int16ub)
        name: str = field(neo.PascalString(neo.Int8ub, "utf8"))

    @dataclass
    class Neo(StructMixin):
        title: str = field(neo.PascalString(neo.Int8ub, "utf8"))
        owner: str = field(neo.PascalString(neo.Int8ub, "utf8"))
        rows: list = field(neo.PrefixedArray(neo.Int8ub, NeoItem))

    @dataclass(slots=True)
    class Item:
        id: int
        name: str

    @dataclass(slots=True)
    class Hand:
        title: str
        owner: str
        rows: list

    head, byte = Struct(">HB"), Struct("B").pack

    def decode(data, at, stop):
        middle = at + 1 + data[at]
        end = middle + 1 + data[middle]
        message, at = Hand(data[at + 1 : middle].decode(), data[middle + 1 : end].decode(), []), end + 1
        for _ in range(data[end]):
            id, size = head.unpack_from(data, at)
            at += 3 + size
            message.rows.append(Item(id, data[at - size : at].decode()))
        return message

    def encode(m):
        title, owner = m.title.encode(), m.owner.encode()
        parts = [byte(len(title)), title, byte(len(owner)), owner, byte(len(m.rows))]
        for row in m.rows:
            name = row.name.encode()
            parts += head.pack(row.id, len(name)), name
        return framed(b"".join(parts))

    string = c.PascalString(c.Int8ub, "utf8")
    return (
        c.Struct(title=string, owner=string, rows=c.PrefixedArray(c.Int8ub, c.Struct(id=c.Int16ub, name=string))),
        {
            "title": "Inventory",
            "owner": "joão",
            "rows": [{"id": 300 + n, "name": f"item {n}"} for n in range(10)],
        },
        Neo,
        decode,
        encode,
    )


@shape("bit fields in 4 bytes")
def _():
    @dataclass
    class Neo(BitStructMixin):
        a: int = field(neo.BitsInteger(4))
        b: int = field(neo.BitsInteger(1))
        c: int = field(neo.BitsInteger(11))
        d: int = field(neo.BitsInteger(16))

    @dataclass(slots=True)
    class Hand:
        a: int
        b: int
        c: int
        d: int

    unpack, pack = Struct(">I").unpack_from, Struct(">BHI").pack

    def decode(data, at, stop):
        (word,) = unpack(data, at)
        return Hand(word >> 28, word >> 27 & 1, word >> 16 & 2047, word & 65535)

    def encode(m):
        if not (0 <= m.a < 16 and 0 <= m.b < 2 and 0 <= m.c < 2048 and 0 <= m.d < 65536):
            raise ValueError("a field would spill into its neighbour")
        return pack(1, 4, m.a << 28 | m.b << 27 | m.c << 16 | m.d)

    schema = c.BitStruct(a=c.BitsInteger(4), b=c.Bit, c=c.BitsInteger(11), d=c.BitsInteger(16))
    return schema, {"a": 3, "b": 1, "c": 1500, "d": 40000}, Neo, decode, encode


@shape("switch, option, varint")
def _():
    @dataclass
    class Neo(StructMixin):
        kind: int = field(neo.Int8ub)
        sequence: int = field(neo.VarInt)
        body: object = field(neo.Switch(kind, {1: neo.Int16ub, 2: neo.Float64b}))
        note: object = field(neo.If(kind > 1, neo.CString("utf8")))

    @dataclass(slots=True)
    class Hand:
        kind: int
        sequence: int
        body: object
        note: object

    bodies = {1: Struct(">H"), 2: Struct(">d")}

    def decode(data, at, stop):
        kind, sequence, shift, byte = data[at], 0, 0, 128
        while byte > 127:
            at += 1
            byte = data[at]
            sequence, shift = sequence | (byte & 127) << shift, shift + 7
        body, start = bodies[kind].unpack_from(data, at + 1)[0], at + 1 + bodies[kind].size
        return Hand(kind, sequence, body, data[start : data.index(0, start)].decode() if kind > 1 else None)

    def encode(m):
        payload, number = bytearray([m.kind]), m.sequence
        while number > 127:
            payload.append(number & 127 | 128)
            number >>= 7
        payload.append(number)
        return framed(payload + bodies[m.kind].pack(m.body) + (m.note.encode() + b"\0" if m.kind > 1 else b""))

    body, note = (
        c.Switch(c.this.kind, {1: c.Int16ub, 2: c.Float64b}),
        c.If(c.this.kind > 1, c.CString("utf8")),
    )
    value = {"kind": 2, "sequence": 3000, "body": 2.5, "note": "calibrated"}
    return c.Struct(kind=c.Int8ub, sequence=c.VarInt, body=body, note=note), value, Neo, decode, encode


@shape("device record")
def _():
    @dataclass
    class Neo(StructMixin):
        magic: bytes = field(neo.Const(b"DV"))
        name: str = field(neo.PaddedString(12, "utf8"))
        mode: object = field(neo.Enum(neo.Int8ub, idle=0, run=1))
        ticks: int = field(neo.Int24ul)
        volts: float = field(neo.Float32l)
        serial: bytes = field(neo.Bytes(6))

    @dataclass(slots=True)
    class Hand:
        magic: bytes
        name: str
        mode: str
        ticks: int
        volts: float
        serial: bytes

    layout, names, codes = Struct("<2s12sBHBf6s"), ("idle", "run"), {"idle": 0, "run": 1}

    def decode(data, at, stop):
        magic, name, mode, low, high, volts, serial = layout.unpack_from(data, at)
        if magic != b"DV":
            raise ValueError(magic)
        return Hand(magic, name.rstrip(b"\0").decode(), names[mode], high << 16 | low, volts, serial)

    def encode(m):
        return framed(
            layout.pack(b"DV", m.name.encode(), codes[m.mode], m.ticks & 65535, m.ticks >> 16, m.volts, m.serial)
        )

    schema = c.Struct(
        magic=c.Const(b"DV"),
        name=c.PaddedString(12, "utf8"),
        mode=c.Enum(c.Int8ub, idle=0, run=1),
        ticks=c.Int24ul,
        volts=c.Float32l,
        serial=c.Bytes(6),
    )
    return (
        schema,
        {"name": "pump", "mode": "run", "ticks": 99999, "volts": 3.5, "serial": b"123456"},
        Neo,
        decode,
        encode,
    )


@shape("256 floats")
def _():
    @dataclass
    class Neo(StructMixin):
        samples: list = field(neo.PrefixedArray(neo.Int16ub, neo.Float32b))

    @dataclass(slots=True)
    class Hand:
        samples: tuple

    return (
        c.Struct(samples=c.PrefixedArray(c.Int16ub, c.Float32b)),
        {"samples": [n / 4 for n in range(256)]},
        Neo,
        lambda data, at, stop: Hand(unpack_from(f">{data[at] << 8 | data[at + 1]}f", data, at + 2)),
        lambda m: framed(pack(f">H{len(m.samples)}f", len(m.samples), *m.samples)),
    )


@shape("1,000 points")
def _():
    @dataclass
    class NeoPoint(StructMixin):
        x: int = field(neo.Int16sb)
        y: int = field(neo.Int16sb)
        level: int = field(neo.Int8ub)

    @dataclass
    class Neo(StructMixin):
        points: list = field(neo.GreedyRange(NeoPoint))

    @dataclass(slots=True)
    class Point:
        x: int
        y: int
        level: int

    @dataclass(slots=True)
    class Hand:
        points: list

    point = Struct(">hhB")
    return (
        c.Struct(points=c.GreedyRange(c.Struct(x=c.Int16sb, y=c.Int16sb, level=c.Int8ub))),
        {"points": [{"x": n, "y": -n, "level": n % 256} for n in range(1000)]},
        Neo,
        lambda data, at, stop: Hand(list(starmap(Point, point.iter_unpack(data[at:stop])))),
        lambda m: framed(b"".join([point.pack(p.x, p.y, p.level) for p in m.points])),
    )


def bulk(schema, neo_field, value, decode, encode):
    @dataclass
    class Neo(StructMixin):
        body: object = field(neo_field)

    @dataclass(slots=True)
    class Hand:
        body: object

    return c.Struct(body=schema), {"body": value}, Neo, decode(Hand), encode


@shape("64 KB blob")
def _():
    def decode(hand):
        return lambda data, at, stop: hand(data[at:stop])

    return bulk(c.GreedyBytes, neo.GreedyBytes, bytes(range(256)) * 250, decode, lambda m: framed(m.body))


@shape("64 KB string")
def _():
    def decode(hand):
        return lambda data, at, stop: hand(data[at:stop].decode())

    text = "plain text " * 5800
    return bulk(c.GreedyString("utf8"), neo.GreedyString("utf8"), text, decode, lambda m: framed(m.body.encode()))
