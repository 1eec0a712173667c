"""Properties of every message of every protocol here, on each wire, from strategies that are derived."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from modbus_rtu import ModbusRtu

from examples.gps import Gps
from examples.mavlink import Mavlink
from examples.modbus import Modbus
from examples.mqtt import Mqtt
from examples.postgres import DataRow, Failure, Postgres, Query, Ready, Terminate
from examples.resp import Resp
from wireproto import DecodeError, Prose, Unknown
from wireproto.codec.interpreter import interpreter_for
from wireproto.games.battleship import Battleship, BattleshipDuel
from wireproto.games.hangman import Hangman
from wireproto.games.tictactoe import TicTacToe
from wireproto.protocol.wire import channel
from wireproto.schema.message import header_of
from wireproto.testing import assert_round_trips, messages, values

from ..fast_path import staying_fast
from ..helpers import bytewise, decode_all

PROTOCOLS = [TicTacToe, Battleship, BattleshipDuel, Hangman, Mqtt, Modbus, ModbusRtu, Postgres, Gps, Mavlink, Resp]
CHANNELS = [(p, side, text) for p in PROTOCOLS for side in ("client", "server") for text in p.wires()]
each_channel = pytest.mark.parametrize("protocol, side, text", CHANNELS)


def streams(protocol, side, text):
    """Lists of messages that are all read alike, whatever came before them."""
    anything = messages(protocol, side, text=text)
    if protocol is Postgres:
        anything = st.one_of(map(values, (Query, Terminate) if side == "client" else (DataRow, Ready, Failure)))
    return st.lists(anything, max_size=4)


def midstream(protocol, side, text):
    sender = channel(protocol, side, text)
    return sender.in_state("querying") if protocol is Postgres else sender


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_round_trips(protocol):
    assert_round_trips(protocol)


@each_channel
@given(data=st.data())
def test_any_split_gives_the_same_messages(protocol, side, text, data):
    sender, sent = midstream(protocol, side, text), data.draw(streams(protocol, side, text))
    stream = b"".join(map(sender.encode, sent))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=5)))
    with staying_fast():
        assert decode_all(sender, [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]) == sent
        assert [sender.decode(sender.encode(message)) for message in sent] == sent


@each_channel
@given(data=st.data())
def test_generated_code_equals_the_interpreter(protocol, side, text, data):
    message = data.draw(messages(protocol, side, text=text))
    sender = channel(protocol, side, text).for_message(type(message))
    interpreter, header = interpreter_for(type(message)), header_of(message)
    assert sender.encode(message) == sender._encode_slowly(message)
    assert interpreter.decode(interpreter.encode(message, header), header) == sender.decode(sender.encode(message))


@each_channel
@given(data=st.data())
def test_any_bytes_give_messages_or_decode_errors(protocol, side, text, data):
    sender = midstream(protocol, side, text)
    stream = bytearray(b"".join(map(sender.encode, data.draw(streams(protocol, side, text)))))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(stream)))
        stream[at : at + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=3))
    decoder = sender.decoder()
    for item in decoder.feed(stream) + decoder.finish():
        assert isinstance(item, (DecodeError, Unknown, *sender.messages))
    if not isinstance(sender.framing, Prose) or len(stream) < 700:  # prose is slow a byte at a time
        assert decode_all(sender, [bytes(stream)]) == decode_all(sender, bytewise(bytes(stream)))
