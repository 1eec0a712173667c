"""Hangman. Everyone at a table guesses the same word, in turn."""

import unicodedata

from .server import Server

LOGIN, GUESS, STATE, END_GAME, LOGOUT, ERROR, RENAMED = range(1, 8)
LIVES = 7
MAX_NAME = 32
TABLE_SIZE = 8


def fold(text):
    """Drop case and accents."""
    return "".join(char for char in unicodedata.normalize("NFD", text.lower()) if not is_accent(char))


def is_accent(char):
    return unicodedata.category(char) == "Mn"


class Table:
    def __init__(self, word):
        self.players = []
        self.turn = 0
        self.start_round(word)

    def start_round(self, word):
        self.word = word
        self.tried = []
        self.errors = 0

    @property
    def current(self):
        return self.players[self.turn]

    @property
    def mask(self):
        return "".join(char if fold(char) in self.tried or char in " -" else "_" for char in self.word)

    def body(self, mask):
        tried = "".join(f"{letter} " for letter in self.tried)
        return f"{mask}\ntentativas: {tried}\n\n +--{'o' * self.errors}\n |\n===\n"


class Hangman(Server):
    protocol = "hangman"
    words = ("banana", "maçã", "guarda-chuva", "protocolo", "pão de queijo", "rede")

    def setup(self):
        self.tables = []

    def new_word(self):
        return self.random.choice(self.words)

    def encode(self, kind, message):
        return super().encode(kind, message.encode())

    def refuse(self, client, reason):
        self.send(client, ERROR, reason)

    def on_connect(self, client):
        client.name = client.table = None

    def on_message(self, client, kind, payload):
        try:
            content = payload.decode()
        except UnicodeDecodeError:
            self.refuse(client, "texto inválido")
            return
        logged_in = client.name is not None
        if kind == LOGIN and not logged_in:
            self.on_login(client, content)
        elif kind == GUESS and logged_in and client is client.table.current:
            self.on_guess(client.table, content)
        elif kind == LOGOUT and not content:
            self.close(client)
        else:
            self.refuse(client, "mensagem inesperada")

    # Coming and going

    def on_login(self, client, name):
        if not name.strip() or len(name) > MAX_NAME or "Cc" in map(unicodedata.category, name):
            self.refuse(client, "nome inválido")
            self.close(client)
            return
        self.seat(client)
        client.name = self.free_name(client.table, name)
        if client.name != name:
            self.send(client, RENAMED, client.name)
        self.send(client, STATE, self.state(client.table))

    def free_name(self, table, name):
        taken = {player.name for player in table.players}
        numbered = (f"{name[: MAX_NAME - 2]} {number}" for number in range(2, TABLE_SIZE + 2))
        return next(candidate for candidate in (name, *numbered) if candidate not in taken)

    def seat(self, client):
        if all(len(table.players) == TABLE_SIZE for table in self.tables):
            self.tables.append(Table(self.new_word()))
        client.table = next(table for table in self.tables if len(table.players) < TABLE_SIZE)
        client.table.players.append(client)

    def unseat(self, table, client):
        if table.players.index(client) < table.turn:
            table.turn -= 1
        table.players.remove(client)
        if table.turn == len(table.players):
            table.turn = 0

    def on_leave(self, client):
        if not (table := client.table):
            return
        had_turn = client is table.current
        self.unseat(table, client)
        if not table.players:
            self.tables.remove(table)
        elif had_turn:
            self.announce(table, STATE, self.state(table))

    # Playing

    def on_guess(self, table, guess):
        guess = fold(guess)
        if not guess.replace(" ", "").replace("-", "").isalpha():
            self.refuse(table.current, "palpite inválido")
        elif len(guess) == 1:
            self.try_letter(table, guess)
        else:
            self.try_word(table, guess, penalty=1)

    def try_letter(self, table, letter):
        if letter not in table.tried:
            table.tried.append(letter)
            table.errors += letter not in fold(table.word)
        self.end_turn(table, won="_" not in table.mask)

    def try_word(self, table, word, penalty):
        won = word == fold(table.word)
        if not won:
            table.errors = min(table.errors + penalty, LIVES)
        self.end_turn(table, won)

    def end_turn(self, table, won):
        if won or table.errors == LIVES:
            self.announce(table, END_GAME, self.victory(table) if won else self.defeat(table))
            table.start_round(self.new_word())
        table.turn = (table.turn + 1) % len(table.players)
        self.announce(table, STATE, self.state(table))

    def announce(self, table, kind, message):
        for player in table.players:
            if player.name is not None:
                self.send(player, kind, message)

    def state(self, table):
        return f"{table.body(table.mask)}\nE a vez do(a): {table.current.name or ''}"

    def victory(self, table):
        return f"O(a) {table.current.name} ganhou! {table.body(table.word)}"

    def defeat(self, table):
        return f"Acabaram as tentativas restantes...{table.body(table.mask)}{table.word}"


class OtherHangman(Hangman):
    """One table, where even sockets that never logged in get turns. Counts bytes and ignores bad input."""

    words = ("abacaxi", "soquete", "janela", "ovo")
    writes_per_reply = 3

    def refuse(self, client, reason):
        pass

    def on_connect(self, client):
        super().on_connect(client)
        self.tables = self.tables or [Table(self.new_word())]
        client.table = self.tables[0]
        client.table.players.append(client)

    def on_login(self, client, name):
        client.name = name[:1000]  # a STATE must still fit in a frame
        self.send(client, STATE, self.state(client.table))

    def on_guess(self, table, guess):
        if len(guess.encode()) > 1:
            self.try_word(table, guess, penalty=LIVES)
        elif guess.isalpha():
            self.try_letter(table, guess)

    def defeat(self, table):
        return super().defeat(table).removesuffix(table.word)
