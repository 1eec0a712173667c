"""What construct's own API offers: keywords, prefixes, files, typed structs and pickling."""

import io
import os
import pickle
from dataclasses import dataclass
from typing import Annotated, Never

import construct as c
import pytest
from construct import this
from construct_typed import DataclassMixin, DataclassStruct, csfield

from wireproto import MESSAGE, Codec, DecodeError, Frames, Message, Protocol, Unknown, Wire
from wireproto.testing import assert_round_trips

from ..fast_path import staying_fast
from ..helpers import bytewise, decode_all
from .random_schemas import LEAVES, TREE, build

NAME = c.Struct(name=c.PascalString(c.Byte, "utf8"), key=c.Bytes(this._params.size))


def test_keywords_for_each_call_come_before_the_codecs_own():
    codec = Codec(NAME, size=1)
    with staying_fast():
        assert (codec.decode(b"\1ak").key, codec.decode(b"\1akk", size=2).key) == (b"k", b"kk")
        assert codec.encode({"name": "", "key": b""}, size=0) == b"\0"
    with pytest.raises(DecodeError, match="size"):
        Codec(NAME).decode(b"\0")


def test_a_prefix_says_how_much_it_took():
    value, taken = Codec(NAME, size=1).decode_prefix(b"..\1akrest", 2)
    assert (value.name, taken, "key" in value, "rest" in value) == ("a", 3, True, False)


@pytest.mark.parametrize(
    "schema, one", [(c.CString("utf8"), b"abc\0"), (TREE, b"\2\0\1\0"), (c.Struct(at=c.Tell, n=c.Byte), b"\1")]
)
def test_a_file_or_a_pipe_is_left_just_after_each_value(schema, one):
    reading, writing = os.pipe()
    os.write(writing, one * 2 + b"!")
    with open(reading, "rb", buffering=0) as pipe, open(writing, "wb"):  # which stays open, so an extra read would hang
        for stream in pipe, io.BytesIO(one * 2 + b"!"):
            assert [Codec(schema).encode(Codec(schema).decode_stream(stream)) for _ in range(2)] == [one, one]
            assert stream.read(1) == b"!"


@pytest.mark.parametrize("field", [c.Peek(c.Byte), c.GreedyRange(c.Const(b"X")), c.Optional(c.Const(b"X"))])
@pytest.mark.parametrize("buffering", [-1, 0])
def test_looking_ahead_in_a_pipe_loses_nothing_unsaid(field, buffering):
    reading, writing = os.pipe()
    os.write(writing, b"abc")
    codec = Codec(c.Struct(a=c.Byte, more=field))
    with open(reading, "rb", buffering) as pipe, open(writing, "wb"):
        if buffering:
            assert [codec.decode_stream(pipe).a for _ in range(2)] == [97, 98]
        else:
            with pytest.raises(DecodeError, match="a pipe cannot go back"):
                codec.decode_stream(pipe)


def test_offsets_in_a_file_are_the_files(tmp_path):
    (path := tmp_path / "rows").write_bytes(bytes(30_000))
    with open(path, "rb") as file:
        rows = [Codec(c.RawCopy(c.Int24ub)).decode_stream(file).offset1 for _ in range(4)]
    assert rows == [0, 3, 6, 9]


def test_a_whole_file(tmp_path):
    (path := tmp_path / "name").write_bytes(b"\1ak")
    assert Codec(NAME).decode_file(path, size=1).key == b"k"
    with pytest.raises(DecodeError, match="left unread"):
        Codec(NAME).decode_file(path, size=0)


def test_a_typed_struct_as_a_body():
    @dataclass
    class Point(DataclassMixin):
        x: int = csfield(c.Byte)
        y: int = csfield(c.Int16ub)

    class Moved(Message, tag=1, body=DataclassStruct(Point)):
        pass

    assert Codec(Moved).decode(b"\1\0\2") == Moved(1, 2)
    assert Codec(DataclassStruct(Point)).encode(Codec(DataclassStruct(Point)).decode(b"\1\0\2")) == b"\1\0\2"


@pytest.mark.parametrize("leaf", LEAVES)
def test_a_codec_can_be_pickled(leaf):
    def outcome(codec):
        try:
            return repr(codec.decode_prefix(b"\0\1\0\0" * 4))
        except DecodeError as error:
            return error.reason

    assert outcome(pickle.loads(pickle.dumps(codec := Codec(build(leaf), size=1)))) == outcome(codec)
    assert pickle.loads(pickle.dumps(codec.encode)).keywords == {"size": 1}


@pytest.mark.parametrize("kind", [c.Sequence(c.Byte, c.Byte), c.Byte[2]])
@pytest.mark.parametrize("payload", [c.Prefixed(c.Byte, c.GreedyBytes), MESSAGE])
def test_a_tag_may_be_a_tuple(kind, payload):
    class Position(Message, tag=(1, 2)):
        x: Annotated[int, c.Byte]

    class Clock(Message, tag=(1, 34)):
        pass

    class Receiver(Protocol[Position | Clock | (Clock if payload is MESSAGE else Unknown), Never]):
        framing = Frames(c.Struct("type" / kind, "payload" / payload))

    sender, sent = Wire(Receiver).from_client, [Position(5), Clock()]
    with staying_fast():
        assert decode_all(sender, bytewise(data := b"".join(map(sender.encode, sent)))) == sent
    assert data[:2] == b"\1\2"
    if payload is not MESSAGE:
        assert sender.decode(sender.encode(Unknown((9, 9), b"x"))) == Unknown((9, 9), b"x")
        with pytest.raises(DecodeError, match=r"Position\.x"):
            sender.decode(b"\1\2\0")
    assert_round_trips(Receiver, examples=10)


@pytest.mark.parametrize("schema", [c.Bytes(8192), c.Array(3000, c.Int32ub), c.PaddedString(20_000, "utf8")])
def test_round_trips_of_large_values(schema):
    assert_round_trips(schema, examples=5)


def test_a_class_of_the_users_own_slows_only_its_field_in_a_greedy_array():
    class Unfamiliar(c.Subconstruct):
        pass

    codec = Codec(c.GreedyRange(c.Struct(id=Unfamiliar(c.Byte), flag=c.Flag)))
    assert [row.id for row in codec.decode(b"\7\1\x08\0")] == [7, 8] and codec.slow_fields == ["[].id"]
