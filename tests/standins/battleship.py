"""The existing battleship programs, which take each read for one whole message."""

import re
import select
import time
from collections import namedtuple
from itertools import count

from .sockets import TIMEOUT, accept, connect, next_typed, receive, send

READ_SIZE = 1024
COLUMNS = "ABCDEFGHIJKLMNO"
ROWS = range(1, 16)
SOLO_ATTEMPTS = 20
DUEL_ATTEMPTS = 10
PAUSE_BEFORE_ENDING = 0.05  # long enough for the ending to arrive as a read of its own
SECONDS_OPEN_AFTER_ENDING = 4

Wording = namedtuple("Wording", "welcome result off_board repeated malformed solo_ending")

SOLO = Wording(
    welcome="\nBem-vindo ao jogo Batalha Naval!\n",
    result="\n============\n{}\n============\n",
    off_board="\nComando inválido, tente novamente\n",
    repeated="\nCoordenadas já escolhidas, tente novamente\n",
    malformed="\nFormato inválido, use <letra> <número>\n",
    solo_ending=(
        "\nFim de jogo!\n\nNavios derrubados pelo cliente: {hits}\n"
        "\nCampo do cliente:\n\n{board}\nCampo completo:\n\n{full_board}"
    ),
)
DUEL = SOLO._replace(result="\n==============\n{}\n==============\n")

# The published description gives its welcome and its only error with no newline.
DESCRIBED_ERROR = "Comando Inválido, Tente novamente"
DESCRIBED = Wording(
    welcome="Bem-vindo ao jogo de Batalha Naval!",
    result="{}\n",
    off_board=DESCRIBED_ERROR,
    repeated=DESCRIBED_ERROR,
    malformed=DESCRIBED_ERROR,
    solo_ending="\nFim de jogo!\n",
)


def solo_client(address, lines):
    """Send a line after every read until the game ends. Return the text of each read."""
    return _play(address, lines, is_prompt=lambda text: True)


def duel_client(address, lines):
    """Send a line after each read with "Sua vez" in it until the game ends. Return the text of each read."""
    return _play(address, lines, is_prompt=lambda text: "Sua vez" in text)


def _play(address, lines, is_prompt):
    keyboard = iter(lines)
    texts = []
    with connect(address) as server:
        while True:
            texts.append(_read_text(server))
            if "Fim de jogo" in texts[-1]:
                return texts
            if is_prompt(texts[-1]):
                send(server, next_typed(keyboard))


def _read_text(server):
    data = receive(server, READ_SIZE)
    assert data, "closed with no 'Fim de jogo': the real client would spin"
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise AssertionError(f"{data!r} is not UTF-8 on its own: the real client would crash") from None


def solo_server(listener, ships):
    """Serve one game against `ships`, a set such as {("A", 1)}. Return the raw reads."""
    return _serve_solo(listener, ships, SOLO)


def described_server(listener, ships):
    """Like `solo_server`, in the words of the published description."""
    return _serve_solo(listener, ships, DESCRIBED)


def _serve_solo(listener, ships, wording):
    reads = []
    with accept(listener) as client:
        player = _Player(client, ships, SOLO_ATTEMPTS, wording, reads)
        player.tell(wording.welcome)
        while not player.finished:
            result = player.take_shot()
            if player.left:
                return reads
            if result:
                player.report(result, with_board=not player.finished)
        ending = wording.solo_ending.format(
            hits=player.hits, board=player.board(), full_board=player.board(ships_only=True)
        )
        _end_game([player], ending)
    return reads


def duel_server(listener, ships):
    """Serve one duel, each player with a private copy of `ships`. Return the raw reads of both, in order."""
    reads = []
    with accept(listener) as first_client:
        first = _Player(first_client, ships, DUEL_ATTEMPTS, DUEL, reads)
        first.tell(DUEL.welcome)
        _await_opponent(listener, first)
        with accept(listener) as second_client:
            second = _Player(second_client, ships, DUEL_ATTEMPTS, DUEL, reads)
            second.tell(DUEL.welcome)
            _alternate_turns(first, second)
            _end_game([first, second], _duel_ending(first, second))
    return reads


def _await_opponent(listener, player):
    waiting = "Aguardando o segundo jogador se conectar...\n"
    player.tell(waiting)  # so that it is repeated however soon the opponent comes
    for _ in range(TIMEOUT):
        player.tell(waiting)
        if select.select([listener], [], [], 1)[0]:
            return
    raise AssertionError("no second player connected")


def _alternate_turns(shooter, watcher):
    for turn in count():
        if turn % 3 != 2:  # the real server sometimes leaves this out; here each player misses some
            watcher.tell("Aguarde sua vez...\n")
        result = None
        while not result:
            shooter.tell("Sua vez! Informe a jogada (ex: A 1): ")
            result = shooter.take_shot()
            if shooter.left:
                return
        over = shooter.sank_all or (shooter.finished and watcher.finished)
        shooter.report(result, with_board=not over)
        if over:
            return
        shooter, watcher = watcher, shooter


def _duel_ending(*players):
    ranking = sorted(enumerate(players, 1), key=lambda entry: entry[1].standing, reverse=True)
    (best_number, best), (_, worst) = ranking
    tied = best.standing == worst.standing
    verdict = DUEL.result.format("Empate!") if tied else f"Jogador {best_number} venceu!\n"
    scores = "".join(f"Jogador {number} - Navios derrubados: {player.hits}\n" for number, player in ranking)
    return f"\n============= Fim de jogo! ==============\n{verdict}{scores}"


def _end_game(players, ending):
    """Send the ending and stay open for a while, so that no prompt close shows where it stops."""
    time.sleep(PAUSE_BEFORE_ENDING)
    present = {player.client: player for player in players if not player.left}
    for player in present.values():
        player.tell(ending)
    deadline = time.monotonic() + SECONDS_OPEN_AFTER_ENDING
    while present and (remaining := deadline - time.monotonic()) > 0:
        for client in select.select(list(present), [], [], remaining)[0]:
            if not present[client].read():
                del present[client]


class _Player:
    """A connected client and the board that it shoots at."""

    def __init__(self, client, ships, attempts, wording, reads):
        self.client = client
        self.ships = ships
        self.attempts = attempts
        self.wording = wording
        self.reads = reads
        self.shots = set()
        self.left = False

    @property
    def hits(self):
        return len(self.shots & self.ships)

    @property
    def sank_all(self):
        return self.ships <= self.shots

    @property
    def finished(self):
        return self.sank_all or len(self.shots) == self.attempts

    @property
    def standing(self):
        return not self.left, self.hits

    def tell(self, text):
        send(self.client, text.encode())

    def read(self):
        if data := receive(self.client, READ_SIZE):
            self.reads.append(data)
        return data

    def take_shot(self):
        """Take one read for a shot and return its result, or None if it was rejected or the player left."""
        data = self.read()
        if data in (b"", b"sair"):  # compared unstripped, so "sair\n" is only a malformed shot
            self.left = True
        elif not (shot := re.fullmatch(rb"([A-Z]) (\d+)", data.strip().upper())):
            self.tell(self.wording.malformed)
        elif (cell := (shot[1].decode(), int(shot[2]))) in self.shots:
            self.tell(self.wording.repeated)
        elif cell[0] not in COLUMNS or cell[1] not in ROWS:
            self.tell(self.wording.off_board)
        else:
            self.shots.add(cell)
            return self.wording.result.format("Acertou!" if cell in self.ships else "Errou!")
        return None

    def report(self, result, with_board):
        board = self.board() if with_board else ""
        self.tell(f"{result}{board}Você já tentou: {len(self.shots)} vezes\n")

    def board(self, ships_only=False):
        def mark(cell):
            if ships_only:
                return "S" if cell in self.ships else " "
            return " " if cell not in self.shots else "O" if cell in self.ships else "X"

        rows = (f"{row:2}  {' '.join(mark((column, row)) for column in COLUMNS)}\n" for row in ROWS)
        return f"    {' '.join(COLUMNS)}\n{''.join(rows)}"
