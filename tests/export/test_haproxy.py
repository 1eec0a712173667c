"""The exported configuration, with real HAProxy and three nodes started as its comments say."""

import re
import shlex
import socket
from contextlib import ExitStack, suppress

import pytest

from wireproto import Client, ConnectionClosed
from wireproto.games.tictactoe import Hello, Mark, Move, Moved, TicTacToe

from ..helpers import (
    TIMEOUT,
    WIREPROTO,
    announced,
    eventually,
    free_port,
    program,
    read_to_end,
    refusal,
    running,
    wireproto,
)


class Cluster:
    def __init__(self, stack, folder):
        self.stack, self.port, self.text_port, self.admin = (
            stack,
            free_port(),
            free_port(),
            str(folder / "admin"),
        )
        nodes = [f"--node=127.0.0.1:{free_port()},{free_port()},{free_port()}" for _ in range(3)]
        ports = ["--port", self.port, "--text-port", self.text_port]
        configuration = wireproto("export", "tictactoe", "--format=haproxy", "--per-node=2", *ports, *nodes).stdout
        commands = re.findall(r"#   wireproto (.*)", configuration)
        self.nodes = [stack.enter_context(running(*WIREPROTO, *shlex.split(command))) for command in commands]
        for node in self.nodes:
            stack.callback(node.kill)
            announced(node)
        (path := folder / "haproxy.cfg").write_text(f"global\n    stats socket {self.admin}\n{configuration}")
        stack.enter_context(running(program("haproxy"), "-db", "-f", path))
        self.wait_for("agent_status", "CHECKED CHECKED CHECKED")

    def column(self, name):
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(self.admin)
            admin.sendall(b"show stat\n")
            headings, *rows = (line.split(",") for line in read_to_end(admin).decode().split("\n"))
        return " ".join(
            row[headings.index(name)].strip("* ") for row in rows if row[0] == "tictactoe" and "node" in row[1]
        )

    def wait_for(self, name, values):
        with suppress(TimeoutError):
            eventually(lambda: self.column(name) == values)
        assert self.column(name) == values

    def join(self, text=False):
        address = ("127.0.0.1", self.text_port if text else self.port)
        client = self.stack.enter_context(Client(TicTacToe, address, text=text, timeout=TIMEOUT))
        client.mark = client.request(Hello()).mark
        return client


@pytest.fixture
def cluster(tmp_path):
    program("haproxy")
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path)


def assert_paired(x, o):
    assert (x.mark, o.request(Move(4)), x.receive()) == (Mark.X, Moved(Mark.O, 4), Moved(Mark.O, 4))


def test_nodes_fill_in_order_and_a_waiting_player_gets_the_next_arrival(cluster):
    first, second, waiting = cluster.join(), cluster.join(), cluster.join()
    assert cluster.column("scur") == "2 1 0"
    first.close()
    second.close()
    cluster.wait_for("scur", "0 1 0")
    cluster.wait_for("weight", "1 2 1")
    assert_paired(waiting, cluster.join())


def test_killing_a_node_ends_its_games_only(cluster):
    doomed, _, x, o = (cluster.join() for _ in range(4))
    cluster.nodes[0].kill()
    with pytest.raises(ConnectionClosed):
        doomed.receive()
    assert_paired(x, o)
    cluster.wait_for("status", "DOWN UP UP")
    assert_paired(cluster.join(), cluster.join())


def test_a_draining_node_takes_no_new_games_and_checks_leave_no_trace(cluster):
    x, o = cluster.join(text=True), cluster.join(text=True)
    cluster.nodes[0].terminate()
    cluster.wait_for("status", "DRAIN (agent) UP UP")
    assert_paired(cluster.join(), cluster.join())
    assert cluster.column("scur") == "0 2 0"
    assert_paired(x, o)
    cluster.nodes[2].terminate()
    assert [line for line in cluster.nodes[2].stderr if "draining" not in line] == []


def test_mistakes_are_one_line():
    assert "--node HOST:PORT" in refusal("export", "hangman", "--format=haproxy")
    assert "used twice" in refusal("export", "hangman", "--format=haproxy", "--node=a:1", "--node=a:1001")
