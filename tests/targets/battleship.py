"""Battleship for one player."""

from itertools import product

from .text import TextServer

WELCOME, RESULT, BOARD, ATTEMPTS, REJECTED, GAME_OVER, WAITING, YOUR_TURN, DUEL_OVER, CLOSING = range(0x81, 0x8B)
COLUMNS = "ABCDEFGHIJKLMNO"
ROWS = range(1, 16)
CELLS = list(product(COLUMNS, ROWS))
SHIPS = 10


class Sea:
    """The board that one player shoots at."""

    def __init__(self, ships, attempts):
        self.ships = set(ships)
        self.attempts = attempts
        self.shots = set()

    @property
    def hits(self):
        return len(self.shots & self.ships)

    @property
    def finished(self):
        return self.hits == SHIPS or len(self.shots) == self.attempts

    def draw(self, reveal=False):
        marks = dict.fromkeys(self.ships, "S") if reveal else {}
        marks |= {cell: "O" if cell in self.ships else "X" for cell in self.shots}
        rows = (f"{row:2}  {' '.join(marks.get((column, row), ' ') for column in COLUMNS)}\n" for row in ROWS)
        return f"    {' '.join(COLUMNS)}\n{''.join(rows)}"


class Battleship(TextServer):
    protocol = "battleship"
    commands = ((0x01, "([A-Z]) ([0-9]{1,2})", "on_shot"), (0x02, "SAIR", "on_quit"))
    silence = 0.03
    attempts = 20
    bar = "=" * 12
    welcome = "\nBem-vindo ao jogo Batalha Naval!\n"
    off_board = "\nComando inválido, tente novamente\n"
    repeated = "\nCoordenadas já escolhidas, tente novamente\n"
    bad_format = "\nFormato inválido, use <letra> <número>\n"
    farewell = "\nFim de jogo! Você saiu.\n"

    def on_connect(self, client):
        client.sea = Sea(self.random.sample(CELLS, SHIPS), self.attempts)
        self.send(client, WELCOME, self.welcome)

    def on_malformed(self, client):
        self.reject(client, self.bad_format)

    def reject(self, client, reason):
        self.send(client, REJECTED, reason)

    def on_quit(self, client):
        self.send(client, CLOSING, self.farewell)
        self.close(client)

    def on_shot(self, client, letter, number):
        cell = letter, int(number)
        if cell not in CELLS:
            self.reject(client, self.off_board)
        elif self.is_repeat(client, cell):
            self.reject(client, self.repeated)
        else:
            self.fire(client, cell)

    def is_repeat(self, client, cell):
        return cell in client.sea.shots

    def fire(self, client, cell):
        sea = client.sea
        sea.shots.add(cell)
        outcome = "Acertou!" if cell in sea.ships else "Errou!"
        self.send(client, RESULT, f"\n{self.bar}\n{outcome}\n{self.bar}\n")
        over = self.is_over(client)
        if not over:
            self.send(client, BOARD, sea.draw())
        self.send(client, ATTEMPTS, f"Você já tentou: {len(sea.shots)} vezes\n")
        if over:
            self.end_game(client)

    def is_over(self, client):
        return client.sea.finished

    def score(self, client):
        return client.sea.hits

    def end_game(self, client):
        field = f"Aqui está o campo completo:\n{client.sea.draw(reveal=True)}"
        self.send(client, GAME_OVER, f"\nFim de jogo! {field}Navios derrubados: {self.score(client)}\n")
        self.close(client)


class OtherManners:
    """What the other style changes in both battleship games: canonical input only, and other wordings."""

    commands = ((0x01, "([A-Z]) (0|[1-9][0-9]?)", "on_shot"), (0x02, "sair", "on_quit"))
    strict = True
    writes_per_reply = 4
    bar = "=" * 5
    welcome = "\nBem-vindo ao jogo de Batalha Naval!\n"
    off_board = bad_format = "\nComando Inválido, Tente novamente\n"
    farewell = "\nFim de jogo!\n"


class OtherBattleship(OtherManners, Battleship):
    """Gives more attempts, but hangs up on what it cannot parse."""

    attempts = 25

    def on_malformed(self, client):
        super().on_malformed(client)
        self.close(client)
