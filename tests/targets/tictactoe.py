"""Tic-tac-toe. Players pair in the order of their HELLO, and O moves first."""

from .text import TextServer

HELLO, MOVE, INVALID, DISCONNECT, GAMEOVER = range(0x81, 0x86)
LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
ERRORS = {"malformed": "1 malformed", "turn": "2", "taken": "3 cell taken", "context": "4 wrong context"}
OTHER_ERRORS = {"malformed": "400 não entendi", "turn": "2 é a vez do outro", "taken": "17", "context": "1"}


class TicTacToe(TextServer):
    protocol = "tictactoe"
    commands = (
        (0x01, "HELLO", "on_hello"),
        (0x02, "MOVE ([0-8])", "on_move"),
        (0x03, "BYE(?: .*)?", "close"),
    )
    line_ending = "\n"
    marks_by_arrival = "XO"

    def setup(self):
        self.waiting = None

    def on_connect(self, client):
        client.mark = client.opponent = client.board = None

    def on_malformed(self, client):
        self.refuse(client, "malformed")

    def refuse(self, client, error):
        self.send(client, INVALID, f"INVALID {ERRORS[error]}")

    def on_hello(self, client):
        if client.mark:
            self.refuse(client, "context")
            return
        if self.waiting:
            first, self.waiting = self.waiting, None
            client.mark = self.marks_by_arrival[1]
            client.opponent, first.opponent = first, client
            client.board = first.board = {}
        else:
            client.mark = self.marks_by_arrival[0]
            self.waiting = client
        self.send(client, HELLO, f"HELLO {client.mark}")

    def on_move(self, client, cell):
        if not client.mark:
            self.refuse(client, "context")
        elif not client.opponent or not self.has_turn(client):
            self.refuse(client, "turn")
        elif int(cell) in client.board:
            self.refuse(client, "taken")
        else:
            self.play(client, int(cell))

    def has_turn(self, client):
        return client.mark == "OX"[len(client.board) % 2]

    def play(self, client, cell):
        client.board[cell] = client.mark
        players = client, client.opponent
        for player in players:
            self.send(player, MOVE, f"MOVE {client.mark} {cell}")
        if results := self.results(client.board, client.mark):
            for player, result in zip(players, results, strict=True):
                player.opponent = None
                self.send(player, GAMEOVER, f"GAMEOVER {result}")
                self.close(player)

    def results(self, board, mark):
        """Return the results of the mover and of the opponent, or None while the game goes on."""
        if any(all(board.get(cell) == mark for cell in line) for line in LINES):
            return "WIN", "LOSE"
        return ("DRAW", "DRAW") if len(board) == 9 else None

    def on_leave(self, client):
        if client is self.waiting:
            self.waiting = None
        elif client.opponent:
            self.on_abandoned(client.opponent)

    def on_abandoned(self, client):
        self.send(client, GAMEOVER, "GAMEOVER WIN")
        self.close(client)


class OtherTicTacToe(TicTacToe):
    """Seats O first, forgives no mistake, and just hangs up on a player left alone."""

    marks_by_arrival = "OX"
    strict = True
    writes_per_reply = 3

    def refuse(self, client, error):
        self.send(client, INVALID, f"INVALID {OTHER_ERRORS[error]}")
        if error == "malformed":
            self.send(client, DISCONNECT, "DISCONNECT até logo")
        self.close(client)

    def on_abandoned(self, client):
        self.close(client)
