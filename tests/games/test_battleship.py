from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from wireproto_clients.battleship import DuelView
from wireproto_servers.battleship import Duelist, Harbour, SoloPlayer

from wireproto import Limits, Server, Unknown, Wire
from wireproto.games.battleship import (
    EMPTY,
    Attempts,
    Battleship,
    BattleshipDuel,
    Board,
    Cell,
    Closing,
    DuelOver,
    Farewell,
    GameOver,
    Pause,
    Problem,
    Quit,
    Rejected,
    Result,
    Shot,
    Waiting,
    Welcome,
    YourTurn,
)
from wireproto.games.battleship.rules import SHOTS, cell_at, hide_ships, marked
from wireproto.terminal.view import new_view
from wireproto.testing import MemoryServer

from ..helpers import bytewise, decode_all, scripted, wireproto
from ..standins import battleship as existing

random = Random(0)  # as the memory server's
FIRST_SHIPS, SECOND_SHIPS = hide_ships(random), hide_ships(random)
WATER = [shot for shot in SHOTS if shot not in FIRST_SHIPS + SECOND_SHIPS]
TYPED = [f"{shot.column} {shot.row}" for shot in SHOTS[::-1]]


def test_golden_text():
    encode = Wire(Battleship, text=True).from_server.encode
    board = encode(Board(marked(EMPTY, Shot("B", 10), Cell.HIT)))
    assert len(board) == 544
    assert board.split(b"\n")[::10] == [b"    A B C D E F G H I J K L M N O", b"10    O" + b" " * 26]
    assert encode(Result(True)) == b"\n============\nAcertou!\n============\n"
    assert Wire(Battleship).from_server.encode(Attempts(3)) == b"\x84\x00\x1a" + "Você já tentou: 3 vezes\n".encode()


@pytest.mark.parametrize("text", [False, True])
def test_ten_hits_end_a_solo_game(text):
    player = MemoryServer(SoloPlayer).connect(text=text)
    player.send(WATER[0])
    assert list(player) == [Welcome(), Result(False), Board(marked(EMPTY, WATER[0], Cell.MISS)), Attempts(1)]
    player.send(*FIRST_SHIPS)
    *_, result, attempts, ending = player
    assert (result, attempts, ending.hits, player.closed) == (Result(True), Attempts(11), 10, True)


def test_the_last_attempt_shows_the_ships():
    player = MemoryServer(SoloPlayer, shared=Harbour(attempts=2)).connect()
    player.send(FIRST_SHIPS[0], WATER[0])
    ending = list(player)[-1]
    assert [cell_at(ending.cells, ship) for ship in FIRST_SHIPS] == [Cell.HIT] + [Cell.SHIP] * 9
    assert isinstance(ending, GameOver)


def test_rejections_cost_no_attempt():
    player = MemoryServer(SoloPlayer).connect(text=True)
    player.send_bytes(b"a 01\nA 1\nP 1\nA 0\nA 16\nA1\nfire\n\xff\nA 2\nSair\n")
    replies = list(player)
    problems = [reply.problem for reply in replies if isinstance(reply, Rejected)]
    assert problems == [Problem.REPEATED] + [Problem.OFF_BOARD] * 3 + [Problem.MALFORMED] * 3
    assert replies[-2:] == [Attempts(2), Closing(Farewell.QUIT)]


def test_silence_ends_a_line_until_a_newline_has_been_seen():
    server = MemoryServer(SoloPlayer)
    player = server.connect(text=True)
    player.send_bytes(b"A 1")
    server.advance(0.02)
    player.send_bytes(b"0")
    server.advance(0.02)
    assert list(player) == [Welcome()]
    server.advance(0.02)
    assert cell_at(list(player)[1].cells, Shot("A", 10)) is not Cell.UNKNOWN
    player.send_bytes(b"B 1\nC 1")
    server.advance(1)
    assert list(player)[-1] == Attempts(2)


@pytest.mark.parametrize(
    "leave, farewell",
    [
        (lambda player: player.send_bytes(b"x" * 1025), Farewell.BAD_INPUT),
        (lambda player: player.send_bytes(b"x\n" * 101), Farewell.BAD_INPUT),
        (lambda player: player._connection.link.write_eof(), Farewell.QUIT),
        (lambda player: player._server.advance(1000), Farewell.TIMED_OUT),
    ],
)
def test_every_close_is_announced(leave, farewell):
    player = MemoryServer(SoloPlayer).connect(text=True)
    leave(player)
    assert (list(player)[-1], player.closed) == (Closing(farewell), True)


def duel(**keywords):
    server = MemoryServer(Duelist, **keywords)
    first, second = server.connect(), server.connect(text=True)
    server.advance(0.1)
    assert list(first) == [Welcome(), Waiting(Pause.FOR_OPPONENT), YourTurn()]
    assert list(second) == [Welcome(), Waiting(Pause.FOR_TURN)]
    return first, second


@pytest.mark.parametrize("shot, winner, order", [(SECOND_SHIPS[0], 2, (2, 1, 1, 0)), (WATER[0], None, (1, 0, 2, 0))])
def test_a_whole_duel(shot, winner, order):
    first, second = duel(shared=Harbour(attempts=1))
    assert second.request(WATER[0]) == Waiting(Pause.FOR_TURN)
    first.send_bytes(b"\x01\x00\x03Z 1")
    assert list(first) == [Rejected(Problem.OFF_BOARD), YourTurn()]
    first.send(WATER[0])
    second.send(shot)
    for player, ships in [(first, FIRST_SHIPS), (second, SECOND_SHIPS)]:
        end = list(player)[-1]
        assert (end.winner, (end.first, end.first_hits, end.second, end.second_hits)) == (winner, order)
        assert cell_at(end.cells, ships[1]) is Cell.SHIP


def test_whoever_stays_wins_a_duel():
    first, second = duel()
    assert first.request(Quit()) == Closing(Farewell.QUIT)
    assert second.receive().winner == 2
    first, second = duel(limits=Limits(turn_timeout=5))
    assert (first.receive(timeout=6), second.receive().winner) == (Closing(Farewell.TIMED_OUT), 2)


def test_a_port_scan_starts_no_duel():
    server = MemoryServer(Duelist)
    first = server.connect()
    server.connect(text=True).reset()
    server.advance(5)
    assert list(first) == [Welcome(), Waiting(Pause.FOR_OPPONENT)]
    assert server.connect().request(WATER[0]) == Waiting(Pause.FOR_TURN)
    assert list(first) == [YourTurn()]


@pytest.mark.parametrize(
    "shots, leaver, reason",
    [
        ([FIRST_SHIPS[0], WATER[0], WATER[1], WATER[1]], None, "No attempts are left."),
        ([WATER[0], SECOND_SHIPS[0], WATER[1], WATER[1]], None, "No attempts are left."),
        ([], 0, "Your opponent left."),
        ([], 1, "Your opponent left."),
        ([WATER[0], SECOND_SHIPS[0]], 0, "Your opponent left."),
        ([WATER[0], SECOND_SHIPS[0], WATER[1]], 1, "Your opponent left."),
        ([FIRST_SHIPS[0]], 1, "Your opponent left, unless this server gives only 1 attempts."),
    ],
)
def test_the_view_says_why_a_duel_ended(shots, leaver, reason):
    server = MemoryServer(Duelist, shared=Harbour(attempts=2))
    players, views = [server.connect(), server.connect()], [new_view(DuelView, {"attempts": 2}) for _ in "12"]
    server.advance(1)
    for number, shot in enumerate(shots):
        views[number % 2].sent(shot)
        players[number % 2].send(shot)
    if leaver is not None:
        players.pop(leaver).reset()
        del views[leaver]
    for player, view in zip(players, views, strict=True):
        for message in player:
            view.received(message)
        assert view.notes[-1].plain == reason


def test_the_other_wordings_and_unknown_text():
    text = b"Bem-vindo ao jogo de Batalha Naval!\nDigite a letra:\nErrou!\n\n===\nAcertou!\n===\n\nFim de jogo!\n"
    expected = [Welcome(), Unknown(None, b"Digite a letra:\n"), Result(False), Result(True, 3, 3), Closing()]
    receiver = Wire(Battleship, text=True).from_server
    assert decode_all(receiver, [text]) == decode_all(receiver, bytewise(text)) == expected


def test_the_existing_solo_client_against_our_server():
    with Server(SoloPlayer, port=0) as server:
        reads = existing.solo_client(server.text_address, ["Z 9", *TYPED])
        assert (len(reads), "Navios derrubados" in reads[-1]) == (22, True)
        assert "Fim de jogo" in existing.solo_client(server.text_address, ["A 1", "sair"])[-1]


def test_the_existing_duel_clients_against_our_server():
    with Server(Duelist, port=0, shared=Harbour(attempts=4)) as server, ThreadPoolExecutor() as pool:
        games = [pool.submit(existing.duel_client, server.text_address, ["oi", *TYPED]) for _ in range(2)]
        for game in games:
            assert "Você já tentou: 4 vezes" in "".join(game.result())
            assert "Jogador 2 - Navios derrubados" in game.result()[-1]


@pytest.mark.parametrize(
    "server, result", [(existing.solo_server, "You sank 1 of"), (existing.described_server, "Fim de jogo!")]
)
def test_our_client_against_the_existing_solo_servers(server, result):
    with scripted(server, {("B", 10)}) as ((host, port), reads):
        output = wireproto("play", "battleship", f"{host}:{port}", "--text", input="a1\nb\n10\n").stdout
    assert reads.result()[:2] == [b"A 1\n", b"B 10\n"]
    assert all(text in output for text in ("A1: Errou!", "Digite o número:", "B10: Acertou!", result))


def test_the_existing_solo_servers_last_board_keeps_the_shots():
    with scripted(existing.solo_server, {("B", 1), ("O", 15)}) as ((host, port), _):
        typed = "\n".join(f"{shot.column}{shot.row}" for shot in SHOTS[:20])
        output = wireproto("play", "battleship", f"{host}:{port}", "--text", input=typed).stdout
    last = output[output.rindex("    A B C") :].splitlines()
    assert (last[1][:11], last[15][-3:]) == (" 1  X O X X", "· S")


def test_our_client_quits_with_no_newline():
    with scripted(existing.solo_server, {("B", 10)}) as ((host, port), reads):
        wireproto("play", "battleship", f"{host}:{port}", "--text", input="A,1\nsair\n")
    assert reads.result() == [b"A 1\n", b"sair"]


def test_our_bots_against_the_existing_duel_server():
    ships = {(shot.column, shot.row) for shot in SHOTS[::2]}
    with scripted(existing.duel_server, ships) as ((host, port), _), ThreadPoolExecutor() as pool:
        command = ("play", "battleship-duel", f"{host}:{port}", "--text", "--bot")
        outputs = [game.result().stdout for game in [pool.submit(wireproto, *command) for _ in range(2)]]
    assert all("Attempts: 10 used" in output and "Fim de jogo!" in output for output in outputs)
    assert sorted("Jogador 1 (you)" in output for output in outputs) == [False, True]


def test_a_duel_ending_with_no_board_is_settled_by_silence():
    decoder = Wire(BattleshipDuel, text=True).from_server.decoder()
    scores = b"Jogador 2 - Navios derrubados: 1\nJogador 1 - Navios derrubados: 0\n"
    assert decoder.feed(b"\n============= Fim de jogo! ==============\nJogador 2 venceu!\n" + scores) == []
    assert decoder.flush() == [DuelOver(winner=2, first=2, first_hits=1, second=1, second_hits=0)]
