"""The exported configuration, with real HAProxy and three nodes started as its comments say."""

import re
import shlex
import socket
from contextlib import ExitStack, suppress

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from wireproto import Client, ConnectionClosed
from wireproto.games.tictactoe import Hello, Mark, Move, Moved, TicTacToe

from ..helpers import (
    TIMEOUT,
    WIREPROTO,
    eventually,
    free_port,
    program,
    read_to_end,
    refusal,
    running,
    wireproto,
)


class Cluster:
    def __init__(self, stack, folder, per_node):
        self.stack, self.admin = stack, str(folder / "admin")
        self.port, self.text_port, self.ws_port = (free_port() for _ in range(3))
        nodes = [f"--node=127.0.0.1:{','.join(str(free_port()) for _ in range(4))}" for _ in range(3)]
        options = [
            "--port",
            self.port,
            "--text-port",
            self.text_port,
            "--ws-port",
            self.ws_port,
            "--per-node",
            per_node,
        ]
        configuration = wireproto("export", "tictactoe", "--format=haproxy", *options, *nodes).stdout
        configuration = re.sub(r"(peer this .*:)\d+", rf"\g<1>{free_port()}", configuration)
        commands = re.findall(r"#   wireproto (.*)", configuration)
        self.nodes = [stack.enter_context(running(*WIREPROTO, *shlex.split(command))) for command in commands]
        for node in self.nodes:
            stack.callback(node.kill)
            assert "listening" in node.stdout.readline()
        (path := folder / "haproxy.cfg").write_text(
            f"global\n    stats socket {self.admin} level admin\n{configuration}"
        )
        self.start = [program("haproxy"), "-db", "-f", path]
        self.proxy = stack.enter_context(running(*self.start))
        self.wait_for("agent_status", "CHECKED CHECKED CHECKED")

    def command(self, line):
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(self.admin)
            admin.sendall(f"{line}\n".encode())
            return read_to_end(admin).decode()

    def column(self, name, wire="tictactoe"):
        headings, *rows = (line.split(",") for line in self.command("show stat").split("\n"))
        return " ".join(row[headings.index(name)].strip("* ") for row in rows if row[0] == wire and "node" in row[1])

    def wait_for(self, name, values, wire="tictactoe"):
        with suppress(TimeoutError):
            eventually(lambda: self.column(name, wire) == values)
        assert self.column(name, wire) == values

    def join(self, text=False, room=None):
        address = ("127.0.0.1", self.text_port if text else self.port)
        address = address if room is None else f"ws://127.0.0.1:{self.ws_port}/{room}"
        client = self.stack.enter_context(Client(TicTacToe, address, text=text, timeout=TIMEOUT))
        client.mark = client.request(Hello()).mark
        return client


@pytest.fixture
def cluster(tmp_path, request):
    program("haproxy")
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path, getattr(request, "param", 2))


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
    cluster.wait_for("weight", "0 1 1")
    assert_paired(cluster.join(), cluster.join())
    assert cluster.column("scur") == "0 2 0"
    assert_paired(x, o)
    cluster.nodes[2].terminate()
    assert [line for line in cluster.nodes[2].stderr if "draining" not in line] == []


@pytest.mark.parametrize("cluster", [4], indirect=True)
def test_a_player_of_another_wire_stalls_nobody(cluster):
    *_, waiting = cluster.join(text=True), *(cluster.join() for _ in range(4))
    cluster.wait_for("weight", "2 1 1")
    assert_paired(waiting, cluster.join())
    cluster.wait_for("weight", "1 1 1")
    assert_paired(cluster.join(), cluster.join())
    assert cluster.column("scur") == "5 2 0"


def test_an_operators_drain_and_maint_hold(cluster):
    cluster.command("set server tictactoe/node1 state drain; set server tictactoe/node2 state maint")
    x = cluster.join(text=True)
    cluster.wait_for("weight", "1 1 2")  # so the agents have been asked since
    assert_paired(x, cluster.join(room=""))
    assert cluster.column("status").replace(" (agent)", "") == "DRAIN MAINT UP"


def test_a_room_and_a_seat_stay_on_their_node_while_it_drains(cluster):
    x = cluster.join(room="Friday")
    home = cluster.column("scur", "tictactoe-rooms").split().index("1")
    cluster.nodes[home].terminate()
    eventually(lambda: cluster.column("weight", "tictactoe-rooms").split()[home] == "0")
    o = cluster.join(room="friday/")
    cluster.command(f"shutdown sessions server tictactoe-rooms/node{home + 1}")
    assert_paired(x, o)
    x.close(), o.close()
    assert_paired(cluster.join(room="friday"), cluster.join(room="friday"))


def test_a_player_with_no_room_comes_back_to_its_node(cluster):
    first, second, x, o = (cluster.join(room="") for _ in range(4))
    first.close(), second.close()
    cluster.command("shutdown sessions server tictactoe-ws/node2; shutdown sessions server tictactoe-ws/node1")
    assert_paired(x, o)


def test_a_room_is_one_however_its_name_is_spelled(cluster):
    for number in range(4):
        assert_paired(cluster.join(room=f"Été{number}"), cluster.join(room=f"%C3%A9t%C3%A9{number}"))
        assert_paired(cluster.join(room=f"{number}%x"), cluster.join(room=f"{number}%25x"))
    with pytest.raises(InvalidStatus, match="400"):
        connect(f"ws://127.0.0.1:{cluster.ws_port}/%C3%89", proxy=None)


def test_a_node_that_the_operator_drains_keeps_only_its_live_rooms(cluster):
    x = cluster.join(room="friday")
    home = cluster.column("scur", "tictactoe-rooms").split().index("1")
    cluster.command(f"set server tictactoe/node{home + 1} state drain")
    assert_paired(x, o := cluster.join(room="friday"))
    x.close(), o.close()
    cluster.wait_for("scur", "0 0 0", "tictactoe-rooms")
    assert_paired(cluster.join(room="friday"), cluster.join(room="friday"))
    assert cluster.column("scur", "tictactoe-rooms").split()[home] == "0"


def test_a_reload_keeps_the_rooms_where_they_are(cluster):
    cluster.command("set server tictactoe/node1 state drain; set server tictactoe/node2 state drain")
    waiting = [cluster.join(room=f"room{number}") for number in range(5)]
    eventually(lambda: int(re.search(r"flags=(\w+)", cluster.command("show peers"))[1], 16) & 3 == 3)  # it has synced
    new = cluster.stack.enter_context(running(*cluster.start, "-sf", cluster.proxy.pid))
    eventually(lambda: f"Pid: {new.pid}" in cluster.command("show info"))
    eventually(lambda: "used:5" in cluster.command("show table tictactoe-rooms"))
    for number, x in enumerate(waiting):
        assert_paired(x, o := cluster.join(room=f"room{number}"))
        x.close(), o.close()


def test_mistakes_are_one_line():
    assert "--node HOST:PORT" in refusal("export", "hangman", "--format=haproxy")
    assert "used twice" in refusal("export", "hangman", "--format=haproxy", "--node=a:1", "--node=a:1001")
