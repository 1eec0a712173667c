"""A few bytes never buy much time or memory. Without the guards, these would not end."""

import bz2
import gzip
import lzma
import tracemalloc
import zlib
from typing import Annotated

import construct as c
import pytest
from construct import this

from wireproto import Codec, DecodeError, Record, Text, Word

ZEROS = bytes(40 << 20)
CHOICE = c.Select(*(c.Sequence(c.Byte, c.LazyBound(lambda: CHOICE), c.Const(end)) for end in (b"a", b"b")))
LINKED = c.Struct(at=c.Byte, both=c.Array(2, c.If(this.at, c.Pointer(this.at, c.LazyBound(lambda: LINKED)))))


@pytest.mark.parametrize("method, module", [("zlib", zlib), ("gzip", gzip), ("bzip2", bz2), ("lzma", lzma)])
def test_fields_share_one_budget_for_expansion(method, module):
    packed = module.compress(ZEROS, preset=0) if module is lzma else module.compress(ZEROS, 1)
    field = c.Prefixed(c.Int32ub, c.Compressed(c.GreedyBytes, method))
    data = len(packed).to_bytes(4) + packed
    assert Codec(field).decode(data) == ZEROS
    tracemalloc.start()
    try:
        with pytest.raises(DecodeError, match="over the budget"):
            Codec(field[10]).decode(data * 10)
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "schema, data",
    [
        (c.Compressed(c.GreedyRange(c.Struct(a=c.Byte)), "zlib"), zlib.compress(bytes(4 << 20))),
        (c.Compressed(c.Bitwise(c.GreedyBytes), "zlib"), zlib.compress(bytes(4 << 20))),
        (c.Compressed(c.GreedyRange(c.Struct(a=c.VarInt)), "zlib"), zlib.compress(bytes(1 << 20))),
        (c.Optional(c.Compressed(c.GreedyRange(c.Pickled), "zlib")), zlib.compress(b"N." * (1 << 20))),
        (CHOICE, bytes(40)),
        (LINKED, bytes([*range(1, 50), 0])),
        (c.Struct(n=c.Byte, cube=c.Array(this.n, c.Array(this.n, c.Array(this.n, c.Pass[this.n])))), b"\xff"),
        (c.PrefixedArray(c.Int32ub, c.Pointer(0, c.Byte)), b"\xff\xff\xff\xff"),
    ],
    ids=["records", "bits", "varints", "interpreted", "select", "pointers", "empty items", "one byte again"],
)
def test_work_is_refused_past_the_budget(schema, data):
    with pytest.raises(DecodeError, match="over the budget"):
        Codec(schema).decode(data)


def test_the_budget_grows_with_the_input():
    rows = bytes(range(256)) * 2000
    assert len(Codec(c.Compressed(c.GreedyRange(c.Struct(a=c.Byte)), "zlib")).decode(zlib.compress(rows, 0))) == len(
        rows
    )


def test_a_caller_may_allow_more():
    codec, blank = Codec(c.Compressed(c.GreedyRange(c.VarInt), "zlib")), zlib.compress(bytes(400_000))
    assert len(codec.decode(blank, _budget=2)) == 400_000
    with pytest.raises(DecodeError, match="over the budget"):
        codec.decode(blank)


@pytest.mark.parametrize(
    "field", [c.NullTerminated(c.GreedyBytes, require=False), c.NullStripped(c.GreedyBytes, b"aa")]
)
def test_what_construct_does_a_byte_at_a_time(field):
    assert len(Codec(c.Compressed(field, "zlib")).decode(zlib.compress(b"a" * (30 << 20), 1))) in (0, 30 << 20)


@pytest.mark.parametrize("size", [2**this.n, 1 + (1 << this.n)])
def test_a_huge_power(size):
    with pytest.raises(DecodeError, match="over 4096"):
        Codec(c.Struct(n=c.Int32ub, data=c.Bytes(size))).decode(b"\x7f\xff\xff\xff")


@pytest.mark.parametrize("value", [-(1 << this.n), c.abs_(2**this.n), 1 + -(2**this.n)])
def test_a_power_inside_another_expression(value):
    codec = Codec(c.Struct(n=c.Int16ub, value=c.Computed(value)))
    assert codec.decode(b"\0\3").value == value({"n": 3})
    with pytest.raises(DecodeError, match="over 4096"):
        codec.decode(b"\x20\0")


@pytest.mark.parametrize("method, module", [("gzip", gzip), ("bzip2", bz2), ("lzma", lzma)])
def test_streams_in_a_row(method, module):
    assert Codec(c.Compressed(c.GreedyBytes, method)).decode(module.compress(b"ab") * 3) == b"ababab"


def test_rebuffered_neither_waits_nor_remembers():
    codec = Codec(c.Rebuffered(c.Int16ub))
    assert [codec.decode(b"\0\1"), codec.decode(b"\0\2"), codec.encode(3)] == [1, 2, b"\0\3"]
    with pytest.raises(DecodeError, match="cut short"):
        codec.decode(b"\0")


@pytest.mark.parametrize("kind", [Text(1, 255), Text(), Word()], ids=["bounded", "text", "word"])
@pytest.mark.parametrize("separator", [",", "", "ab"])
def test_templates_match_in_linear_time(kind, separator):
    field = Annotated[str, kind]

    class Row(Record, text=separator.join(["{a}", "{b}", "{c}", "{d}!"])):
        a: field
        b: field
        c: field
        d: field

    with pytest.raises(DecodeError):
        Codec(Row).decode((separator or "x").encode() * 20_000)
    if separator:
        assert Codec(Row).decode(separator.join(["w", "x", "y", "z!"]).encode()) == Row("w", "x", "y", "z")
