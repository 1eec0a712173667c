import pytest
from wireproto_clients.hangman import HangmanView
from wireproto_servers.hangman import Parlour, Player

from wireproto import Client, Codec, Limits, Server, Unknown, Wire, to_plain
from wireproto.games.hangman import EndGame, Error, Guess, Hangman, Login, Renamed, State
from wireproto.games.hangman.gallows import GALLOWS
from wireproto.games.hangman.words import read_words
from wireproto.terminal.view import interpret, new_view, take_in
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


def test_silent_players_hold_a_table_for_little_more_than_one_turn():
    ana, *_ = table("ana", *"bcdefgh")
    clock, waits = ana._server.clock, []
    for letter in "ban":
        list(ana)
        began = clock.time()
        ana.send(Guess(letter))
        while getattr(ana.receive(timeout=200), "turn", "") != "ana":
            pass
        waits.append(round(clock.time() - began))
        ana._server.advance(170)
    assert waits == [180 + 6 * 15, 7 * 15, 7 * 15]


class Watcher:
    """A view, at a table of ours."""

    def __init__(self, player, name):
        self.player, self.view = player, new_view(HangmanView, {}, name, 180)

    def told(self):
        for message in self.player:
            take_in(self.view, message)
        notes, self.view.notes = [note.plain for note in self.view.notes], []
        return notes

    def type(self, line):
        self.told()
        if message := interpret(self.view, line):
            self.view.sent(message)
            self.player.send(message)
        return self.told()


@pytest.mark.parametrize("line", ["help", "AJUDA", "?", "a e", "ae", "a,e", "a e i o u", "bananas", "7"])
def test_a_line_that_cannot_be_a_guess_costs_no_life(line):
    ana = Watcher(*table("ana", word="fruta" if line == "AJUDA" else "rosa"), "ana")
    assert len(ana.type(line)) == 1 and ana.view.my_turn and "Lives: 7" in ana.view.status().plain


def test_a_command_in_quotes_is_a_guess():
    assert Watcher(*table("ana", word="ajuda"), "ana").type('"ajuda"') == ["You won: ajuda"]


def test_the_view_shows_wrong_words_joins_and_leaves():
    (player,) = table("ana")
    ana = Watcher(player, "ana")
    assert ana.type("Tomate") == ["You tried tomate: no."] and "Tried: tomate" in ana.view.status().plain
    assert ana.type("tomate") == ["tomate has been tried already."]
    (bia := player._server.connect()).send(Login("bia"))
    assert ana.type("a") == ["You tried a: yes.", "bia joined the table."]
    bia.send(Guess("batata"))
    assert ana.told() == ["bia tried a wrong word."]
    bia.close()
    assert ana.type("b") == ["You tried b: yes.", "bia left the table."]


def test_tabs_are_blanks():
    take_in(view := new_view(HangmanView, {}, "ana"), State("_", (), "\n |\tO\n", "ana"))
    assert view.picture().plain.startswith(" |      O")


def test_word_lists_as_people_save_them(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeff  Maçã \r\n\r\nGUARDA-chuva\r\npão  de queijo\npau‑d’água".encode())
    assert read_words(path) == ["maçã", "guarda-chuva", "pão de queijo", "pau-d'água"]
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


def test_plain_values_of_a_text_message_encode_again():
    state, codec = State("_a", ("a", "x"), "\n", "bo"), Codec(State)
    assert codec.encode(State(**to_plain(state))) == codec.encode(state)
