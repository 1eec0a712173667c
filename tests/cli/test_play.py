"""`wireproto play`, by pipe and in a terminal."""

import os
import pty
import select
import subprocess
import termios
from contextlib import contextmanager

import pytest

from ..helpers import TIMEOUT, WIREPROTO, free_port, read_to_end, refusal, scripted, wireproto


@pytest.mark.parametrize(
    "game, ending",
    [
        (["tictactoe", "--best"], "A draw."),
        (["tictactoe", "--best", "--text"], "A draw."),
        (["battleship", "--attempts", "3"], "Attempts: 3 used"),
        (["battleship-duel", "--text"], "Attempts: 20 used"),
        (["hangman", "--word", "Rosa"], "You won: rosa"),
    ],
)
def test_a_bot_plays_a_private_game(game, ending):
    output = wireproto("play", *game, "--bot").stdout
    assert ending in output and "\x1b" not in output


def test_piped_input_with_mistakes():
    output = wireproto("play", "battleship", input="\ufeffa1\r\nA 1\r\nz9\n\nB,2\nc\n3\n?\nQuit\nd4\n").stdout
    assert [line[:2] for line in output.splitlines() if line.endswith(("Errou!", "Acertou!"))] == [
        "A1",
        "B2",
        "C3",
    ]
    assert "tried A1 already" in output and "Type a letter from A to O" in output


def test_failures_are_one_line():
    assert "is the server running?" in refusal("play", "tictactoe", f"127.0.0.1:{free_port()}")
    assert "not an address" in refusal("play", "tictactoe", "a b")
    assert "no protocol is named 'chess'" in refusal("play", "chess")
    assert "hangman has no text wire" in refusal("play", "hangman", "--text")
    assert "the server's to choose" in refusal("play", "hangman", "127.0.0.1", "--word", "x")
    with scripted(lambda listener: listener.accept()[0].close()) as ((host, port), _):
        assert "the connection" in refusal("play", "tictactoe", f"{host}:{port}", input="4\n")


class Terminal:
    def __init__(self, master):
        self.master, self.seen = master, b""

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.master], [], [], TIMEOUT)[0], self.seen
            self.seen += os.read(self.master, 65536)


@contextmanager
def in_terminal(*arguments, **environment):
    master, slave = pty.openpty()
    settings = termios.tcgetattr(slave)
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "PROMPT_TOOLKIT_NO_CPR": "1", **environment}
    with subprocess.Popen(
        [*WIREPROTO, *arguments], stdin=slave, stdout=slave, stderr=slave, env=environment
    ) as process:
        try:
            yield Terminal(master)
            assert process.wait(TIMEOUT) == 0
            assert termios.tcgetattr(slave) == settings
        finally:
            process.kill()
            os.close(master)
            os.close(slave)


@pytest.mark.parametrize("key", [b"\x03", b"\x04"], ids=["Ctrl-C", "Ctrl-D"])
def test_typing_survives_a_move_and_leaving_says_goodbye(key):
    with scripted(lambda listener: listener.accept()[0]) as ((host, port), accepted):
        with in_terminal("play", "tictactoe", f"{host}:{port}", "--text") as terminal:
            peer = accepted.result()
            peer.sendall(b"HELLO X\n")
            terminal.expect(b"You are X")
            terminal.type(b"b")
            peer.sendall(b"MOVE O 8\nINVALID 9 \x1b]0;owned\x07\n")
            terminal.expect(b"owned")
            terminal.type(b"2\r")
            assert peer.recv(6) + peer.recv(7) == b"HELLO\nMOVE 4\n"
            terminal.type(key)
            with peer:
                assert read_to_end(peer) == b"BYE\n"
            terminal.expect(b"You left")
        assert b"\x1b]0;" not in terminal.seen


def test_no_color_gives_plain_lines_in_a_terminal():
    with in_terminal("play", "hangman", "--word", "ovo", NO_COLOR="1") as terminal:
        terminal.expect(b"Your name:")
        terminal.type(b"ana\n")
        terminal.expect(b"Your turn.")
        terminal.type(b"ovo\n")
        terminal.expect(b"You won: ovo")
        terminal.type(b"sair\n")
    assert b"\x1b" not in terminal.seen
