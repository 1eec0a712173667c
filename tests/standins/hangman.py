"""The existing hangman programs, which know bytes but not characters."""

import select
from collections import deque
from contextlib import ExitStack

from .sockets import TIMEOUT, accept, connect, next_typed, receive, send

LOGIN, GUESS, STATE, END_GAME, LOGOUT = range(1, 6)
TURN_LABEL = b"\nE a vez do(a): "
GALLOWS = "\n ,===.\n ||  {}\n ||  {}\n || {}{}{}\n || {} {}\n_||______\n"
STROKES = ":@/H\\/\\"  # one for each life


def client(address, name, guesses):
    """Play one round and log out. Return every (type, payload) received before the server closed."""
    keyboard = iter(guesses)
    frames = []
    logged_out = False
    with connect(address) as peer:
        _write_frame(peer, LOGIN, name.encode())
        while frame := _read_frame(peer):
            frames.append(frame)
            kind, payload = frame
            if logged_out:
                continue
            if kind == STATE and payload.endswith(TURN_LABEL + name.encode()):
                _write_frame(peer, GUESS, next_typed(keyboard))
            elif kind == END_GAME:
                _write_frame(peer, LOGOUT)
                logged_out = True
    return frames


def server(listener, word, players=1):
    """Serve one table until `players` clients have come and gone. Return every (type, payload) received."""
    table = _Table(word)
    frames = []
    yet_to_come = players
    with ExitStack() as connections:
        while yet_to_come or table.seats:
            watched = [listener, *table.seats] if yet_to_come else list(table.seats)
            ready = select.select(watched, [], [], TIMEOUT)[0]
            assert ready, "nobody moved: the real server would wait for ever"
            for peer in ready:
                if peer is listener:
                    table.seat(connections.enter_context(accept(listener)))
                    yet_to_come -= 1
                elif frame := _read_frame(peer):
                    frames.append(frame)
                    table.handle(peer, *frame)
                else:
                    table.unseat(peer)
    return frames


class _Table:
    def __init__(self, word):
        self.word = word
        self.seats = deque()  # it is the turn of the first
        self.names = {}
        self.tried = bytearray()

    def seat(self, peer):
        """A connection gets its turns whether or not it ever logs in."""
        self.seats.append(peer)
        self.names[peer] = b""

    def unseat(self, peer):
        had_the_turn = peer is self.seats[0]
        self.seats.remove(peer)
        peer.close()
        if had_the_turn and self.seats:
            self.broadcast(STATE, self.state())

    def handle(self, peer, kind, payload):
        """An unknown type, an empty guess and a guess out of turn all go unanswered."""
        if kind == LOGIN:
            self.names[peer] = payload
            _write_frame(peer, STATE, self.state())
        elif kind == LOGOUT:
            self.unseat(peer)
        elif kind == GUESS and payload and peer is self.seats[0]:
            self.play(self.names[peer], payload)

    def play(self, name, guess):
        is_word = len(guess) > 1  # so "ç" is a word, and a wrong one
        if not is_word and guess not in self.tried:
            self.tried += guess
        if self.word in (guess, self.mask()):
            self.end_round(b"O(a) %b ganhou! %b" % (name, self.body(self.word)))
        elif is_word or self.errors() == len(STROKES):
            self.end_round(b"Acabaram as tentativas restantes..." + self.body(self.mask()))
        self.seats.rotate(-1)
        self.broadcast(STATE, self.state())

    def end_round(self, ending):
        """The real server now asks its operator for a word; this operator always types the same one."""
        self.broadcast(END_GAME, ending)
        self.tried.clear()

    def broadcast(self, kind, payload):
        for peer in self.seats:
            _write_frame(peer, kind, payload)

    def errors(self):
        return sum(byte not in self.word for byte in self.tried)

    def mask(self):
        """Byte by byte, so it can show half a character."""
        return bytes(byte if byte in self.tried else ord("_") for byte in self.word)

    def body(self, mask):
        tried = b"".join(b"%c " % byte for byte in self.tried)
        gallows = GALLOWS.format(*STROKES[: self.errors()].ljust(len(STROKES)))
        return b"%b\ntentativas: %b\n%b" % (mask, tried, gallows.encode())

    def state(self):
        return self.body(self.mask()) + TURN_LABEL + self.names[self.seats[0]]


def _write_frame(peer, kind, payload=b""):
    send(peer, bytes([kind]), len(payload).to_bytes(2, "big"), payload)


def _read_frame(peer):
    """The next (type, payload), or None once the peer has closed."""
    if not (kind := receive(peer, 1)):
        return None
    length = int.from_bytes(_read_exactly(peer, 2), "big")
    return kind[0], _read_exactly(peer, length)


def _read_exactly(peer, size):
    data = b""
    while len(data) < size:
        piece = receive(peer, size - len(data))
        assert piece, "closed in the middle of a frame"
        data += piece
    return data
