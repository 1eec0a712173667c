"""Enum members, text defaults and `Valid`."""

import enum
from typing import Annotated, Any

import msgspec
from construct import Int8ub, Sequence

from wireproto import Codec, Members, Message, Nested, Record, Tagged, Valid
from wireproto.schema.valid import has_valid_fields, has_valid_rules


class RandomSource(Message, tag=1):
    face: Annotated[int, Int8ub, Valid(range(1, 7))]


def test_an_exact_member_name_wins_over_one_in_another_case():
    codec = Codec(Members(Int8ub, enum.Enum("Unit", {"mV": 1, "MV": 2, "AMP": 3})))
    assert [codec.encode(name) for name in ("mV", "MV", "amp")] == [b"\1", b"\2", b"\3"]


def test_a_field_left_out_of_a_form_gets_what_its_default_factory_makes():
    class Wait(Record, text=["WAIT", "WAIT {seconds}"]):
        seconds: int = msgspec.field(default_factory=int)

    assert Codec(Wait).decode(b"WAIT") == Wait(0)
    assert Codec(Wait).encode(Wait()) == b"WAIT"


def test_valid_is_found_inside_a_tagged_field():
    class Throw(Message):
        result: Annotated[Any, Tagged(Int8ub, RandomSource)]

    assert has_valid_rules(Throw)
    assert not has_valid_fields(Throw(RandomSource(7)))


def test_valid_is_checked_in_every_item_of_a_sequence():
    class Throw(Message):
        pair: Annotated[tuple[Any, ...], Sequence(Int8ub, Nested(RandomSource))]

    assert has_valid_fields(Throw((1, RandomSource(6))))
    assert not has_valid_fields(Throw((1, RandomSource(7))))
