"""What is and is not held against a program, on protocols made for the purpose."""

import shlex
import sys
from random import Random
from typing import Annotated

import pytest
from construct import GreedyBytes, Int8ub, Int16ub, Prefixed

from wireproto import SAME, Handler, Message, Protocol, Wire
from wireproto.fuzz.client_campaign import ClientCampaign
from wireproto.fuzz.mock_servers import InventingMock
from wireproto.fuzz.variations import Variations
from wireproto.testing import assert_no_findings


class Put(Message, tag=1):
    slot: Annotated[int, Int8ub]
    name: Annotated[bytes, Prefixed(Int16ub, GreedyBytes)]
    data: Annotated[bytes, GreedyBytes]


class Enter(Message, tag=2):
    pass


class Yes(Message, tag=3):
    pass


class No(Message, tag=4):
    pass


class Slots(Protocol[Put, Yes | No]):
    replies = {Put: Yes | No}
    errors = No


class Gated(Protocol[Enter | Put, Yes | No]):
    states = {"out": {Enter: "asked"}, "asked": {Yes: "in", No: "out"}, "in": {Put | Yes | No: SAME}}
    replies = {Enter: Yes | No, Put: Yes | No}
    errors = No


def test_each_field_may_have_a_limit_of_its_own():
    class Limited(Handler[Slots]):
        def on_put(self, put: Put) -> None:
            self.send(Yes()) if len(put.name) <= 2000 else self.close()

    assert_no_findings(Limited, cases=200)


@pytest.mark.parametrize("room", [-1, 5, 9])
def test_a_fields_limits_are_not_those_of_one_crowded_message(room):
    variations = Variations(Random(0))
    assert variations.limits(b"hello", "data", lambda value: len(value) <= room)[1] < 10
    assert variations.limits(b"hello", "data", lambda value: len(value) <= 1000) == (0, 1000)


def test_the_limits_of_several_fields_are_tried_together():
    table = [0] * (23 * 77)

    class OffByOne(Handler[Slots]):
        def on_put(self, put: Put) -> None:
            fits = put.slot < len(table) // 77 and len(put.data) <= len(table) // 23 + 1
            table[fits * (put.slot * 77 + len(put.data) - 1)] = 1
            self.send(Yes() if fits else No())

    with pytest.raises(AssertionError, match="IndexError"):
        assert_no_findings(OffByOne, cases=600)


@pytest.mark.parametrize("second, breaches", [(Enter(), 1), (Put(0, b"", b""), 0)])
def test_a_client_may_count_on_a_yes_but_not_on_a_no(second, breaches):
    wire = Wire(Gated)
    data = wire.from_client.encode(Enter()) + wire.from_client.encode(second)
    code = f"import socket; s = socket.create_connection(('127.0.0.1', {{port}})); s.sendall({data!r}); s.recv(9)"
    run = ClientCampaign(wire, shlex.join([sys.executable, "-Sc", code]), lambda seed: InventingMock(wire, {}, seed))
    run.run(lambda: True)
    assert [finding.expected for finding in run.findings] == ["each message is allowed in its state"] * breaches
