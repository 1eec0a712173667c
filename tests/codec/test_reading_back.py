"""What is encoded reads back the same, or is refused."""

import json

import construct as c
import pytest
from construct import this

from wireproto import Codec, EncodeError, to_plain

OPTIONALS = c.Struct(a=c.Byte, b=c.Optional(c.Byte), c=c.Optional(c.Byte))
LABELLED = c.Struct(t=c.Enum(c.Byte, on=1), v=c.Switch(this.t, {"on": c.Int16ub}, default=c.Int16ul))


@pytest.mark.parametrize(
    "schema, value",
    [
        (c.CString("utf8"), "a\0b"),
        (c.PaddedString(4, "utf8"), "a\0"),
        (c.Optional(c.Byte), 300),
        (c.RepeatUntil(c.obj_ == 0, c.Byte), [1, 0, 5, 0]),
        (c.VarInt, 1 << 133),
        (OPTIONALS, {"a": 1, "c": 7}),
        (c.Struct(n=c.Rebuild(c.Byte, c.len_(this.body)), body=c.Struct(x=c.Int32ub)), {"body": {"x": 1}}),
        (c.Struct(has=c.Flag, v=c.If(this.has, c.Byte)), {"has": False, "v": 3}),
        (c.Struct(a=c.GreedyBytes, b=c.GreedyBytes), {"a": b"x", "b": b"y"}),
        (c.FixedSized(4, c.GreedyBytes), b"ab"),
        (c.FixedSized(4, c.NullStripped(c.GreedyBytes, pad=b" ")), b"ab"),
        (c.FixedSized(4, c.NullStripped(c.GreedyBytes, pad=b"\0\0")), b"a"),
        (c.NullStripped(c.GreedyString("utf8")), "a\0"),
        (c.NullStripped(c.Int16ul), 1),
        (c.Select(c.Byte, c.Int16ub)[2], [300, 1]),
        (c.Struct(a=c.Int16ub, b=c.Pointer(0, c.Byte)), {"a": 1, "b": 2}),
        (c.Union(0, word=c.Int16ub, raw=c.Bytes(2)), {"word": 1, "raw": b"zz"}),
        (c.Struct(a=c.Flag, stop=c.StopIf(this.a), b=c.Byte), {"a": True, "b": 1}),
        (c.NullTerminated(c.GreedyBytes, include=True), b"a\0"),
        (LABELLED, {"t": 1, "v": 5}),
        (c.Struct(p=c.Peek(c.Byte), a=c.IfThenElse(this.p == 1, c.Int16ub, c.Int16ul)), {"p": 1, "a": 5}),
        (c.Sequence(c.Byte, c.Byte), [1, 2, 3]),
        (c.Struct(k=c.Byte, v=c.Switch(this.k, {1: c.Pass})), {"k": 1, "v": 5}),
        (c.Struct(k=c.Byte, v=c.Switch(this.k, {}, default=c.Computed(None))), {"k": 1, "v": 5}),
    ],
)
def test_values_that_construct_would_garble_are_refused(schema, value):
    schema.build(value)
    with pytest.raises(EncodeError):
        Codec(schema).encode(value)


@pytest.mark.parametrize(
    "schema, value",
    [
        (OPTIONALS, {"a": 1, "b": 7, "c": None}),
        (c.Struct(a=c.Byte, flag=c.Optional(c.Flag)), {"a": 1, "flag": None}),
        (c.Struct(a=c.Int16ub, b=c.Pointer(1, c.Byte)), {"a": 1, "b": 1}),
        (c.Union(0, word=c.Int16ub, raw=c.Bytes(2)), {"word": 1, "raw": b"\0\1"}),
        (LABELLED, {"t": "on", "v": 5}),
        (c.FixedSized(4, c.NullStripped(c.GreedyBytes, pad=b" ")), b"abcd"),
        (c.FixedSized(4, c.NullStripped(c.GreedyString("utf8"))), "a"),
        (c.RepeatUntil(lambda row, rows, this: row.last, c.Struct(last=c.Flag)), [{"last": False}, {"last": True}]),
    ],
)
def test_their_sound_neighbours_are_not(schema, value):
    assert to_plain(Codec(schema).decode(Codec(schema).encode(value))) == value


@pytest.mark.parametrize("wrap", [lambda field: field, lambda field: c.OffsettedEnd(0, field), c.RawCopy])
def test_an_adapter_gets_the_dict_that_was_given(wrap):
    shown = c.ExprAdapter(c.GreedyBytes, lambda data, _: json.loads(data.replace(b"'", b'"')), lambda v, _: b"%r" % v)
    value = {"a": {"b": [1, {"c": 2}]}}
    schema, given = c.Struct(x=wrap(shown)), {"x": {"value": value} if wrap is c.RawCopy else value}
    assert Codec(schema).encode(given) == repr(value).encode()
