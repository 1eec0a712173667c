"""`connect` and `tap`."""

import os
import pty
import socket

import pytest
from construct import Byte, Struct
from prompt_toolkit.document import Document
from wireproto_servers.tictactoe import Player

from examples import modbus, mqtt
from wireproto import Message, Protocol, Server, Wire
from wireproto.games.battleship import Battleship, Quit, Shot
from wireproto.games.hangman import Guess, Hangman
from wireproto.games.tictactoe import Bye, TicTacToe
from wireproto.terminal.prompt import MessageCompleter
from wireproto.traffic.notation import format_message, parse_message

from ..helpers import WIREPROTO, announced, raw, read_to_end, running, wireproto


class Pair(Message, tag=1, body=Struct(first=Byte[2], second=Byte[2])):
    pass


class Pairs(Protocol[Pair, Pair]):
    pass


@pytest.mark.parametrize(
    "protocol, line, message",
    [
        (Battleship, "shot b 7", Shot("B", 7)),
        (Battleship, "Shot  row=7 column=B", Shot("B", 7)),
        (Battleship, "b 7", Shot("B", 7)),
        (Pairs, "pair [1, 2] second=[3,4]", Pair((1, 2), (3, 4))),
        (Battleship, "sair", Quit()),
        (TicTacToe, "bye see you soon", Bye("see you soon")),
        (Hangman, "guess 12", Guess("12")),
        (Hangman, "guess 'a b'", Guess("a b")),
        (modbus.Modbus, "write 0x10 2 values=[1, 2] unit=3", modbus.Write(16, 2, (1, 2), unit=3)),
        (mqtt.Mqtt, "publish topic=a data=hi retain=True", mqtt.Publish(topic="a", data=b"hi", retain=True)),
        (mqtt.Mqtt, "publish topic=a data=0x00ff", mqtt.Publish(topic="a", data=b"\0\xff")),
        (
            mqtt.Mqtt,
            'subscribe 1 [{"pattern": "a"}]',
            mqtt.Subscribe(packet_id=1, subscriptions=(mqtt.Subscription("a"),)),
        ),
    ],
)
def test_typed_lines(protocol, line, message):
    channel = Wire(protocol).from_client
    assert parse_message(line, channel) == parse_message(format_message(message), channel) == message


def test_completion():
    def complete(text):
        return [option.text for option in MessageCompleter([Shot, Quit]).get_completions(Document(text), None)]

    assert (complete("s"), complete("shot "), complete("Shot row=1 ")) == (
        ["Shot"],
        ["column=", "row="],
        ["column="],
    )


def test_connect_with_piped_lines():
    with Server(Player, port=0) as server:
        result = wireproto(
            "connect", "tictactoe", f":{server.address[1]}", input="hello\njump\nMove cell=4\n", status=1
        )
    assert result.stdout == 'Seated mark="X"\nInvalid id=2 reason="not your turn"\n'
    assert result.stderr.startswith("no message is named 'jump'")


def test_tap_passes_on_even_what_it_cannot_decode():
    with (
        Server(Player, port=0) as server,
        running(*WIREPROTO, "tap", "tictactoe", f":{server.address[1]}") as tap,
    ):
        with raw(announced(tap)) as client:
            client.sendall(b"\1\0\5hello\x09\0\2\x1b[")
            client.shutdown(socket.SHUT_WR)
            assert read_to_end(client) == b"\x81\0\7HELLO X\x83\0\x27INVALID 1 unknown type 0x09 (at byte 0)"
        shown = "".join(iter(tap.stdout.readline, "#1 server: (closed)\n"))
    assert all(text in shown for text in ("client: Hello", 'server: Seated mark="X"', "! byte 8: unknown type 0x09"))
    assert "\x1b" not in shown


@pytest.mark.parametrize("setting", ["", "1"])
def test_tap_heeds_no_color(setting, monkeypatch):
    monkeypatch.setenv("NO_COLOR", setting)
    screen, terminal = pty.openpty()
    with (
        Server(Player, port=0, text_port=0) as server,
        open(screen, "rb") as output,
        running(*WIREPROTO, "tap", "tictactoe", "{}:{}".format(*server.address), stdout=terminal),
    ):
        os.close(terminal)
        with socket.create_connection(("127.0.0.1", int(output.readline().split()[2].rpartition(b":")[2]))) as client:
            client.sendall(b"\1\0\5HELLO")
            assert (b"\x1b" in next(line for line in output if b"Hello" in line)) == (not setting)
