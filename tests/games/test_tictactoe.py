from random import Random

import pytest
from wireproto_clients import tictactoe_bot
from wireproto_servers.tictactoe import Player

from wireproto import Client, EncodeError, Limits, Server, Wire
from wireproto.games.tictactoe import (
    Bye,
    Disconnect,
    GameOver,
    Hello,
    Invalid,
    Mark,
    Move,
    Moved,
    Outcome,
    Seated,
    TicTacToe,
)
from wireproto.games.tictactoe.rules import Board
from wireproto.testing import MemoryServer

from ..helpers import TIMEOUT, raw, read_to_end, scripted, wireproto
from ..standins.tictactoe import netcat_server


def pair(server):
    x, o = server.connect(text=True), server.connect()
    assert (x.request(Hello()), o.request(Hello())) == (Seated(Mark.X), Seated(Mark.O))
    return x, o


def test_golden_bytes():
    framed, plain = Wire(TicTacToe), Wire(TicTacToe, text=True)
    assert framed.from_client.encode(Move(4)) == b"\x02\x00\x06MOVE 4"
    assert framed.from_server.encode(GameOver(Outcome.DRAW)) == b"\x85\x00\x0dGAMEOVER DRAW"
    assert plain.from_server.encode(Invalid(2)) == b"INVALID 2\n"
    assert plain.from_server.decode(b"DISCONNECT 5 full\r\n") == Disconnect(5, "full")
    assert plain.from_server.decode(b"DISCONNECT server full") == Disconnect(None, "server full")
    with pytest.raises(EncodeError, match="read back differently"):
        plain.from_server.encode(Disconnect(None, "5 players"))


def test_the_descriptions_example_line_for_line():
    with Server(Player, port=0) as server, raw(server.text_address) as x, x.makefile("rb") as lines:
        x.sendall(b"HELLO\n")
        assert lines.readline() == b"HELLO X\n"
        x.sendall(b"MOVE 4\n")
        assert lines.readline() == b"INVALID 2 not your turn\n"
        with Client(TicTacToe, server.address, timeout=TIMEOUT) as o:
            o.send(Hello(), Move(8))
            assert lines.readline() == b"MOVE O 8\n"
            x.sendall(b"MOVE 4\n")
            assert lines.readline() == b"MOVE X 4\n"
            x.sendall(b"BYE User closed the window.\n")
            assert lines.read() == b""
            assert list(o) == [Seated(Mark.O), Moved(Mark.O, 8), Moved(Mark.X, 4), GameOver(Outcome.WIN)]


@pytest.mark.parametrize(
    "cells, for_x, for_o",
    [
        ("03142", "LOSE", "WIN"),
        ("081736", "WIN", "LOSE"),
        ("012435768", "DRAW", "DRAW"),
        ("012345768", "LOSE", "WIN"),
    ],
)
def test_whole_games(cells, for_x, for_o):
    x, o = pair(MemoryServer(Player))
    moves, board = [], Board()
    for cell in map(int, cells):
        if not board.is_over:
            (o if board.turn is Mark.O else x).send(Move(cell))
            moves.append(Moved(board.turn, cell))
            board = board.play(cell)
    assert list(x) == [*moves, GameOver(Outcome(for_x))]
    assert list(o) == [*moves, GameOver(Outcome(for_o))]
    assert x.closed and o.closed


def test_errors_leave_the_session_going():
    server = MemoryServer(Player)
    early = server.connect(text=True)
    early.send_bytes(b"MOVE 1\n\nJUMP\n")
    assert [reply.id for reply in early] == [4, 1]
    x, o = pair(server)
    o.send_bytes(b"\x01\x00\x05HELLO" + b"\x01\x00\x06MOVE 4" + b"\x02\x00\x06MOVE 9")
    assert [reply.id for reply in o] == [4, 1, 1]
    o.send(Move(4))
    x.send_bytes(b"move  4 \r\n  Move 05\n")
    assert list(x) == [Moved(Mark.O, 4), Invalid(3, "that cell is taken"), Moved(Mark.X, 5)]


def test_leaving():
    server = MemoryServer(Player, limits=Limits(turn_timeout=10))
    quitter = server.connect()
    quitter.send(Hello(), Bye())
    x, o = pair(server)  # the seat was freed
    o.reset()
    assert list(x) == [GameOver(Outcome.WIN)]
    x, o = pair(server)
    assert (o.receive(timeout=11).id, x.receive()) == (6, GameOver(Outcome.WIN))


def test_a_pipe_gets_its_answers_after_closing_its_end():
    with Server(Player, port=0) as server, raw(server.text_address) as pipe:
        pipe.sendall(b"hello\nMOVE 4")
        pipe.shutdown(1)
        assert read_to_end(pipe) == b"HELLO X\nINVALID 2 not your turn\n"


@pytest.mark.parametrize("mine", Mark)
def test_the_best_bot_never_loses_and_the_usual_one_can(mine):
    def can_lose(board, depth):
        if board.is_over:
            return board.outcome(mine) is Outcome.LOSE
        cells = board.free_cells
        if board.turn is mine:
            cells = {tictactoe_bot.choose(board, Random(seed), depth) for seed in range(3)}
        return any(can_lose(board.play(cell), depth) for cell in cells)

    assert not can_lose(Board(), depth=9)
    assert can_lose(Board(), depth=2)


def test_our_client_against_a_person_typing_into_netcat():
    script = [
        ("HELLO", ["HELLO O"]),
        ("MOVE 4", ["INVALID 2"]),
        ("MOVE 4", ["oops \x1b[2J", "MOVE O 4", "move x 8"]),
        ("MOVE 0", ["DISCONNECT going home"]),
    ]
    with scripted(netcat_server, script) as ((host, port), _):
        result = wireproto("play", "tictactoe", f"{host}:{port}", "--text", input="4\n4\n0\n", status=2)
    assert "refused that: not your turn" in result.stdout
    assert "oops \\x1b[2J" in result.stdout
    assert "X took 8." in result.stdout
    assert result.stderr == "wireproto: the server ended the game: going home\n"
