from typing import Annotated

import construct as c
import pytest
from hypothesis import find, given

from wireproto import Codec, Message
from wireproto.testing import CannotInvent, assert_round_trips, values

from ..export.kitchen_sink import Sink


def test_strategies_for_dependent_fields():
    assert_round_trips(Sink)
    schema = c.Struct("n" / c.Int32ub, "kind" / c.Int16ub, "v" / c.Switch(c.this.kind, {500: c.Bytes(c.this.n)}))
    assert Codec(schema).encode(find(values(schema), lambda value: value.n == 2)) == b"\0\0\0\2\1\xf4\0\0"


class Signed(Message):
    token: Annotated[str, c.ExprAdapter(c.Bytes(8), lambda raw, _: {b"sesame!!": "ok"}[raw], lambda *_: b"sesame!!")]


def test_a_field_that_cannot_be_invented_is_named_and_can_be_supplied():
    with pytest.raises(CannotInvent, match=r"Signed\.token"):
        given(values(Signed))(lambda value: None)()
    assert_round_trips(Signed, supply={"token": ["ok"]})


def test_a_round_trip_check_can_fail():
    lossy = c.Struct("x" / c.ExprAdapter(c.Byte, c.obj_ * 2, c.obj_ // 4))
    with pytest.raises(AssertionError):
        assert_round_trips(lossy)
