"""`Codec` on plain constructs: its values, its errors, and where it is stricter than construct."""

import inspect
import pickle
import subprocess
import sys
import zlib

import construct as c
import pytest
from construct import this

from wireproto import Codec, DecodeError, EncodeError, to_plain

from ..fast_path import staying_fast
from .random_schemas import LEAVES, Halved, build

ORDER = c.Struct(
    "id" / c.Int16ub, "items" / c.PrefixedArray(c.Int8ub, c.Struct("name" / c.PascalString(c.Int8ub, "utf8")))
)
TREE = c.Struct("children" / c.PrefixedArray(c.Int8ub, c.LazyBound(lambda: TREE)))


def test_records_are_immutable_and_take_any_name():
    codec = Codec(c.Struct("items" / c.Byte, "type" / c.Byte, "class" / c.Byte, "two words" / c.Byte[2]))
    record = codec.decode(b"\1\2\3\4\5")
    assert (record.items, record.type, getattr(record, "class"), record["two words"]) == (1, 2, 3, (4, 5))
    assert to_plain(record) == {"items": 1, "type": 2, "class": 3, "two words": [4, 5]}
    assert codec.encode(record) == codec.encode(to_plain(record)) == b"\1\2\3\4\5"
    assert {record, pickle.loads(pickle.dumps(record))} == {record}
    with pytest.raises(AttributeError):
        record.items = 9


def test_a_decode_error_says_where_and_leaves_no_state():
    codec, data = Codec(ORDER), b"\0\7\2\1a\1\xff"
    with pytest.raises(DecodeError, match=r"^items\[1\]\.name: 'utf-8' codec .* \(at byte 5\)$") as caught:
        codec.decode(data)
    assert (caught.value.path, caught.value.offset, caught.value.data) == ("items[1].name", 5, data)
    assert codec.decode(b"\0\7\1\1a").items[0].name == "a"


def test_an_encode_error_says_where():
    with pytest.raises(EncodeError) as caught:
        Codec(ORDER).encode({"id": 1, "items": [{"name": "a"}, {"name": 5}]})
    assert (caught.value.path, caught.value.value) == ("items[1].name", 5)
    with pytest.raises(EncodeError, match="no value for 'items'"):
        Codec(ORDER).encode({"id": 1})


@pytest.mark.parametrize(
    "schema, data, reason",
    [
        (c.Byte, b"ab", "1 byte left unread"),
        (c.Prefixed(c.Byte, c.Byte), b"\2ab", "1 byte left unread"),
        (c.LazyStruct(a=c.Byte), b"", "a: cut short"),
        (c.Bytes(4), b"ab", "cut short: 2 of 4 bytes"),
        (c.Struct("k" / c.Byte, "v" / c.Switch(this.k, {1: c.Byte})), b"\2", "no case for 2"),
        (c.PrefixedArray(c.Int32ub, c.Pass), b"\xff\xff\xff\xff", "more items than"),
        (c.PrefixedArray(c.Int32ub, c.Int16ub), b"\xff\xff\xff\xff", "cut short"),
        (c.GreedyRange(c.Pass), b"", "more items than"),
        (c.VarInt, b"\x80" * 19 + b"\0", "more than 19 bytes"),
        (TREE, b"\1" * 65 + b"\0", "nested more than 64"),
        (c.ExprAdapter(c.Byte, lambda v, _: 1 / v, None), b"\0", "ZeroDivisionError"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_bytes(schema, data, reason):
    with pytest.raises(DecodeError, match=reason):
        Codec(schema).decode(data)


def test_nesting_up_to_the_limit():
    data = b"\1" * 64 + b"\0"
    assert Codec(TREE).encode(Codec(TREE).decode(data)) == data


def test_a_schema_deeper_than_python_can_nest():
    schema = c.Byte
    for _ in range(30):
        schema = c.PrefixedArray(c.Byte, c.Struct("x" / schema))
    assert Codec(schema).encode(Codec(schema).decode(b"\1" * 31)) == b"\1" * 31


def test_only_unknown_constructs_are_slow():
    schema = c.Struct(
        "half" / Halved(c.Byte),
        "data" / c.Bytes(lambda this: int(this.half)),
        "rows" / c.Array(2, c.Struct("a" / c.Byte, "b" / c.Pickled)),
    )
    assert Codec(schema).slow_fields == ["rows[].b"]


COMMON = [leaf for leaf in LEAVES if not Codec(build(leaf)).slow_fields]


def test_common_constructs_never_reach_the_interpreter():
    fields = [leaf for leaf in COMMON if leaf.startswith(("Int", "Float", "Var", "Enum", "Flag", "BitStruct(a", "Hex"))]
    schema = c.Struct(
        *(f"f{index}" / build(leaf) for index, leaf in enumerate(fields)),
        "raw" / c.RawCopy(c.Struct("n" / c.Rebuild(c.Byte, c.len_(this.xs)), "xs" / c.Int16ub[this.n])),
        "sum" / c.Checksum(c.Int32ub, zlib.crc32, this.raw.data),
        "either" / c.Switch(this.f0, {0: c.Aligned(4, c.CString("utf8"))}),
        "tail" / c.Optional(c.Prefixed(c.Byte, c.GreedyRange(c.Struct("at" / c.Tell, "v" / Halved(c.Byte))))),
    )
    numbers = c.Struct(*schema.subcons[:-4])
    data = numbers.build(numbers.parse(bytes(99)))
    data += b"\1\0\5" + zlib.crc32(b"\1\0\5").to_bytes(4) + b"hi\0\0\2\4\6"
    codec = Codec(schema)
    with staying_fast():
        assert codec.encode(codec.decode(data)) == codec.encode(to_plain(codec.decode(data))) == data
    assert codec.slow_fields == []


def test_pointers_may_read_what_nothing_else_does():
    codec = Codec(c.Struct("at" / c.Byte, "far" / c.Pointer(this.at, c.Byte)))
    assert codec.decode(b"\2\0\7").far == 7
    assert codec.encode({"at": 2, "far": 7}) == b"\2\0\7"


def test_parameters_and_context_changes():
    assert Codec(c.Struct("x" / c.Bytes(this._params.size)), size=2).decode(b"ab").x == b"ab"
    stash = c.ExprAdapter(c.Byte, lambda value, context: context.update({"n": value}), None)
    schema = c.Struct(stash, "x" / c.Bytes(lambda this: this.get("n", 0)), "rest" / c.GreedyBytes)
    assert Codec(schema).decode(b"\1ab").x == b"a"


def test_an_iterator_is_not_used_up_by_a_first_try():
    assert Codec(c.GreedyRange(c.Bytes(1))).encode(iter([1, 2])) == b"\1\2"


def test_names_and_literals_stay_out_of_the_source():
    codec = Codec(c.Struct("import os" / c.Const(b"secret"), "e" / c.Enum(c.Byte, label=1)))
    source = inspect.getsource(codec.decode) + inspect.getsource(codec.encode)
    assert "def decode" in source
    assert not any(word in source for word in ("import os", "secret", "label'"))


def test_a_codec_imports_nothing_heavy():
    script = """if True:
        import sys, construct
        before = set(sys.modules)  # from Python 3.14, construct's own import of pdb brings asyncio
        import wireproto.games.battleship
        print({"asyncio", "click", "hypothesis", "rich"} & (sys.modules.keys() - before))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_an_edit_under_raw_copy_takes_effect():
    codec = Codec(c.RawCopy(c.Struct(a=c.Byte)))
    plain = to_plain(codec.decode(b"\1"))
    plain["value"]["a"] = 9
    assert codec.encode(plain) == b"\x09"
