import pytest
from wireproto_servers.hangman import Parlour, Player

from wireproto import Client, Limits, Server, Unknown, Wire
from wireproto.games.hangman import EndGame, Error, Guess, Hangman, Login, Renamed, State
from wireproto.games.hangman.gallows import GALLOWS
from wireproto.games.hangman.words import read_words
from wireproto.testing import MemoryServer

from ..helpers import TIMEOUT, refusal, scripted, wireproto
from ..standins import hangman as existing


def table(*names, word="banana", limits=None, **options):
    server = MemoryServer(Player, shared=Parlour(word, **options), limits=limits)
    players = [server.connect() for _ in names]
    for player, name in zip(players, names, strict=True):
        player.send(Login(name))
    return players


def test_golden_bytes():
    wire = Wire(Hangman)
    assert wire.from_client.encode(Login("ana")) == bytes.fromhex("01 00 03 61 6e 61")
    assert (
        wire.from_server.encode(State("_a", ("a", "x"), "\n|\n", "bo"))[3:]
        == b"_a\ntentativas: a x \n\n|\n\nE a vez do(a): bo"
    )
    assert wire.from_server.encode(EndGame("la", (), "\n", "bo"))[3:] == b"O(a) bo ganhou! la\ntentativas: \n\n"
    assert wire.from_server.decode(b"\x09\x00\x00") == Unknown(9, b"")


def test_a_round_at_a_table():
    ana, bia = table("ana", "bia")
    assert list(ana) == list(bia) == [State("______", (), GALLOWS[0], "ana")]
    assert isinstance(bia.request(Guess("a")), Error)
    assert isinstance(ana.request(Guess(" ")), Error)
    for player, guess in [(ana, "A"), (bia, "x"), (ana, "x"), (bia, "laranja"), (ana, " Banana\n")]:
        player.send(Guess(guess))
    assert (
        list(ana)
        == list(bia)
        == [
            State("_a_a_a", ("a",), GALLOWS[0], "bia"),
            State("_a_a_a", ("a", "x"), GALLOWS[1], "ana"),
            State("_a_a_a", ("a", "x"), GALLOWS[1], "bia"),
            State("_a_a_a", ("a", "x"), GALLOWS[2], "ana"),
            EndGame("banana", ("a", "x"), GALLOWS[2], winner="ana"),
            State("______", (), GALLOWS[0], "bia"),
        ]
    )


def test_seven_errors_lose_and_show_the_word():
    (ana,) = table("ana")
    ana.send(*map(Guess, "cdefghi"))
    assert list(ana)[-2] == EndGame("______", tuple("cdefghi"), GALLOWS[7], word="banana")
    assert len(set(GALLOWS)) == 8
    assert all(picture[0] == picture[-1] == "\n" for picture in GALLOWS)


def test_accents_case_and_hyphens():
    (ana,) = table("ana", word="Mac\u0327a\u0303-do Amor")
    ana.send(Guess("a"), Guess("C\u0327"), Guess("macadoamor"))
    assert [reply.mask for reply in ana][:4] == [
        "____-__ ____",
        "_a_ã-__ a___",
        "_açã-__ a___",
        "maçã-do amor",
    ]


@pytest.mark.parametrize("name", ["", "  ", "x" * 33, "a\x1b[2J", "a\nb"])
def test_bad_names_are_refused(name):
    (player,) = table(name)
    assert ([type(reply) for reply in player], player.closed) == ([Error], True)


def test_taken_names_are_numbered_and_odd_ones_survive():
    players = table("ana", "ana", "Ana", "x" * 32, "x" * 32, "a ganhou! b")
    renames = [reply.name for player in players for reply in player if isinstance(reply, Renamed)]
    assert renames == ["ana 2", "Ana 3", "x" * 30 + " 2"]
    (odd,) = table("a ganhou! b")
    odd.send(Guess("banana"))
    assert list(odd)[1].winner == "a ganhou! b"


def test_a_full_table_opens_another():
    assert [player.receive().turn for player in table("a", "b", "c", table_size=2)] == ["a", "a", "c"]


def test_the_turn_passes_when_a_player_leaves_or_takes_too_long():
    ana, bia, caio = table("ana", "bia", "caio", limits=Limits(turn_timeout=10))
    ana.reset()
    assert [state.turn for state in caio] == ["ana", "bia"]
    assert [caio.receive(timeout=11).turn for _ in range(5)] == ["caio", "bia", "caio", "bia", "caio"]
    assert (list(bia)[-1], bia.closed) == (Error("tempo esgotado"), True)


def test_word_lists_as_people_save_them(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeff  Maçã \r\n\r\nGUARDA-chuva\r\npão  de queijo".encode())
    assert read_words(path) == ["maçã", "guarda-chuva", "pão de queijo"]
    for content, complaint in [
        ("maçã".encode("cp1252"), "not UTF-8"),
        (b" \r\n", "is empty"),
        (b"a\nb2", "line 2"),
    ]:
        path.write_bytes(content)
        assert complaint in refusal("serve", "hangman", "--words", path)
    assert len(set(read_words())) > 100


def test_the_existing_client_against_our_server():
    with Server(Player, port=0, shared=Parlour("maçã")) as server:
        frames = existing.client(server.address, "ana", ["a", "z", "m", "c"])
    assert [kind for kind, _ in frames][:5] == [3, 3, 3, 3, 4]
    assert frames[4][1].decode().startswith("O(a) ana ganhou! maçã\ntentativas: a z m c \n")


def test_our_client_survives_invalid_utf8_in_a_mask():
    with (
        scripted(existing.server, "maçã".encode()) as (address, _),
        Client(Hangman, address, timeout=TIMEOUT) as client,
    ):
        assert client.request(Login("ana")).mask == "______"
        client._connection.link.write(b"\x02\x00\x01\xc3")
        assert client.receive().mask == "__\ufffd_\ufffd_"


@pytest.mark.parametrize("options, typed", [(["--bot"], ""), ([], "ana\na\nsoar\n")])
def test_our_terminal_client_against_the_existing_server(options, typed):
    with scripted(existing.server, b"soar") as ((host, port), received):
        output = wireproto("play", "hangman", f"{host}:{port}", *options, input=typed).stdout
    assert "You won" in output
    assert received.result()[-1] == (5, b"")
