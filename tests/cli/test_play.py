"""`wireproto play`, by pipe and in a terminal."""

import os
import pty
import select
import signal
import subprocess
import termios
from contextlib import contextmanager

import pytest
from rich.console import Console
from rich.text import Text
from wireproto_clients.battleship import DuelView
from wireproto_clients.hangman import HangmanView
from wireproto_servers import battleship, tictactoe

from wireproto import Server
from wireproto.games.hangman import EndGame
from wireproto.terminal import turn_clock
from wireproto.terminal.layout import Scene, lay_out
from wireproto.terminal.view import new_view

from ..helpers import TIMEOUT, WIREPROTO, free_port, read_to_end, refusal, running, scripted, wireproto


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
    def __init__(self, master, process):
        self.master, self.process, self.seen = master, process, b""

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))
        self.process.send_signal(signal.SIGWINCH)

    def then(self, keys, text):
        self.seen = b""
        self.type(keys)
        self.expect(text)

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
            yield Terminal(master, process)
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


@pytest.mark.parametrize("no_color", ["", "1"])
def test_the_end_of_a_game_offers_another_in_the_same_room(no_color):
    with Server(battleship.Duelist, listen="ws://127.0.0.1:0", shared=battleship.Harbour(1)) as server:
        address = ("battleship-duel", f"{server.address}/friday", "--attempts", "1")
        with in_terminal("play", *address, NO_COLOR=no_color) as terminal:
            terminal.expect(b"Waiting for an opponent")
            for answer, sequel in [(b"y\r", b"Waiting for an opponent"), (b"n\r", b"")]:
                with running(*WIREPROTO, "play", *address, "--bot"):
                    terminal.expect(b"Turn clock: 0:0")
                    terminal.then(b"a1\r", b"Play again?")
                assert b"No attempts are left" in terminal.seen
                terminal.then(b"b2\r", b"Play again?")
                terminal.then(answer, sequel)


def test_a_private_game_has_a_new_opponent_each_time():
    with in_terminal("play", "battleship-duel", "--attempts", "1") as terminal:
        for keys in b"", b"\r":
            terminal.then(keys, b"Your turn")
            terminal.then(b"a1\r", b"Play again?")
        terminal.type(b"\x04")


def test_the_wrong_wire_or_game_gets_advice():
    with Server(tictactoe.Player, port=0) as server:
        framed, plain = ("{}:{}".format(*address) for address in (server.address, server.text_address))
        with (
            running(*WIREPROTO, "play", "tictactoe", plain, "--bot") as one,
            running(*WIREPROTO, "play", "tictactoe", framed, "--text", stdin=subprocess.PIPE) as two,
            running(*WIREPROTO, "play", "hangman", framed, "--bot") as three,
        ):
            for process, advice in [(one, "add --text"), (two, "leave out --text"), (three, "serves hangman")]:
                assert advice in next(line for line in process.stdout if line.startswith("No answer"))


def test_a_resize_redraws_the_board():
    with in_terminal("play", "battleship") as terminal:
        terminal.expect(b"A B C D")
        terminal.resize(15, 50)
        terminal.expect(b"ABCDEFGHIJKLMNO")
        terminal.type(b"\x04")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_the_last_gallows_stays_and_a_late_guess_is_not_sent(no_color):
    with in_terminal("play", "hangman", "--word", "ovo", "--name", "a", NO_COLOR=no_color) as tty:
        for letter in "bcdefg":
            tty.expect(b"Your turn")
            tty.type(letter.encode() + b"\r")
            tty.expect(b"tried %s" % letter.encode())
        tty.then(b"h\r", b"The word was")
        tty.then(b"z\r\r", b"Too late: z")
        tty.then(b"ovo\r", b"You won")
        assert b"tried z" not in tty.seen
        tty.type(b"sair\r")


def laid_out(view, width, height):
    scene = Scene(Text(view.title), [view.picture(), view.small_picture()], view.status(), view.notes, Text(view.help))
    lines = lay_out(scene, Console(), width, height).plain.split("\n")
    assert len(lines) <= height and max(map(len, lines)) <= width
    return "\n".join(lines)


def test_a_small_terminal_has_the_whole_board_the_status_and_the_newest_note():
    view = new_view(DuelView, {})
    view.take_turn()
    for number in range(20):
        view.say(f"note {number}")
    for width, height in [(49, 14), (79, 23), (79, 14), (49, 40), (200, 60)]:
        shown = laid_out(view, width, height)
        assert shown.count("·") == 225 and all(text in shown for text in ("Your turn", "Attempts", "note 19"))
    assert all(laid_out(view, width, height) for width in (1, 5, 30) for height in (1, 2, 4))


def test_a_wide_banner_leaves_the_rest_readable():
    view = new_view(HangmanView, {})
    view.received(EndGame("o_o", (), "\n".join(["#" * 70] * 20), word="ovo"))
    assert all(
        text in laid_out(view, *size) for text in ("o _ o", "The word was ovo.") for size in [(49, 14), (79, 23)]
    )


def test_a_turn_that_began_during_a_cut_may_be_as_old_as_the_cut(monkeypatch):
    now, clock = [1000.0], turn_clock.TurnClock(25)
    monkeypatch.setattr(turn_clock, "monotonic", lambda: now[0])
    clock.delay = 16
    clock.start()
    now[0] += 8.5
    assert (str(clock), clock.left, clock.has_run_out) == ("Turn clock: up to 0:24 of 0:25", 0.5, False)
