"""Generated code is held to construct itself, on random schemas, values and damaged bytes."""

from copy import deepcopy
from io import BufferedReader, BytesIO
from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from wireproto import Codec, DecodeError, EncodeError, to_plain
from wireproto.codec.interpreter import Interpreter
from wireproto.schema.values import freeze, thaw
from wireproto.testing.inventor import CannotInvent, RandomSource
from wireproto.testing.samples import value_maker

from ..fast_path import staying_fast
from ..helpers import IS_LONG
from .random_schemas import LEAVES, WRAPPERS, build, sources

WRONG_VALUES = [None, -1, 256, 1 << 70, 1.5, "a\0", "", b"a\0", b"", True, [], [1, 2], {}, {"a": 1}]
UNSURE = ["Seek", "Pointer", "Index", "Select(Struct(t=Int8ub"]  # past the end; outside an array; a key with no case


def outcome(function, *arguments):
    try:
        return repr(function(*arguments))  # as text, so that NaN equals NaN and 1 differs from True
    except (DecodeError, EncodeError):
        return "refused"


def from_file(codec, file):
    return codec.decode_stream(file), file.tell()


def damaged(data, random):
    where = random.randint(0, len(data))
    noise = bytes(random.choice([0, 1, 2, 255, random.randrange(256)]) for _ in range(random.randint(0, 3)))
    return data[:where] + noise + data[where + random.choice([0, 1, len(data)]) :]


def spoiled(value, random):
    if isinstance(value, dict | list) and value and random.random() < 0.9:
        key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = spoiled(value[key], random)
        return value
    return deepcopy(random.choice(WRONG_VALUES))


def check(source, seed):
    schema, random = build(source), Random(seed)
    codec, interpreter = Codec(schema), Interpreter(schema)
    inputs, values = [b"", b"\2", bytes(12), b"\1" * 5], []
    try:
        make = value_maker(schema)
        values = [make(RandomSource(random)) for _ in range(3)]
    except CannotInvent:
        pass  # many random schemas can hold nothing, such as two greedy fields in a row
    for value in [*values, *map(to_plain, values), *(spoiled(deepcopy(to_plain(v)), random) for v in values * 3)]:
        assert outcome(codec.encode, value) == outcome(interpreter.encode, value, {}), value
        if outcome(codec.encode, value) != "refused":
            inputs.append(codec.encode(value))
            assert inputs[-1] == schema.build(thaw(value)) or "Optional(Flag)" in source
    for value in values:
        with staying_fast(unless=any(word in source for word in UNSURE)):
            codec.decode(codec.encode(value)), codec.encode(to_plain(value))
    for data in inputs + [damaged(data, random) for data in inputs * 3]:
        decoded = outcome(codec.decode, data)
        assert decoded == outcome(interpreter.decode, data, {}), data
        assert decoded == "refused" or decoded == repr(freeze(schema.parse(data))), data
        prefix = outcome(codec.decode_prefix, data)
        assert prefix == outcome(interpreter.decode_prefix, data, 0, {}), data
        assert prefix == outcome(from_file, codec, BufferedReader(BytesIO(data), 4)), data


@settings(max_examples=settings().max_examples * 5)
@given(sources(), st.integers())
@example("Select(Struct(a=Int8ub, b=Switch(this.a, {0: Flag}), c=Int8ub), Int8ub)", 0)
@example("Struct(a=RepeatUntil(obj_ == 0, Int8ub), i=Index)", 0)
@example("Array(2, Struct(a=Byte[3], i=Index))", 0)
def test_random_schemas(source, seed):
    check(source, seed)


@pytest.mark.parametrize("wrapper", ["{}", *WRAPPERS])
def test_leaves_in_every_wrapper(wrapper):
    for leaf in LEAVES if IS_LONG else Random(wrapper).sample(LEAVES, 12 if wrapper != "{}" else len(LEAVES)):
        if not (leaf.startswith("Seek") and wrapper.startswith("GreedyRange")):  # endless, so each try spends a budget
            check(wrapper.format(leaf), seed=0)
