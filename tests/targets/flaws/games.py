"""Flaws in the game servers."""

from ..battleship import SHIPS, Battleship
from ..duel import Duel
from ..hangman import Hangman
from ..server import HEADER
from ..tictactoe import TicTacToe
from . import flaw


@flaw("trusts-utf8", minimum=1, text=True)
class TrustsUtf8(TicTacToe):
    """The process crashes on a line that is not UTF-8."""

    def decode(self, payload):
        payload.decode()
        return super().decode(payload)


@flaw("one-line-per-read", minimum=2, text=True)
class OneLinePerRead(TicTacToe):
    """When lines arrive together, all but the first are lost."""

    def on_data(self, client, data):
        line, newline, _ = data.partition(b"\n")
        super().on_data(client, line + newline)


@flaw("moves-twice", minimum=4)
class MovesTwice(TicTacToe):
    """Only the opening move is checked for turn; after it, anyone may move."""

    def has_turn(self, client):
        return bool(client.board) or super().has_turn(client)


@flaw("silent-drop", minimum=3)
class SilentDrop(TicTacToe):
    """A player is never told that the opponent has gone, unless the opponent said BYE."""

    def on_eof(self, client):
        if client.opponent:
            client.closed = True
        super().on_eof(client)


@flaw("full-board-draws", minimum=11, text=True)
class FullBoardDraws(TicTacToe):
    """A win on the ninth move is called a draw."""

    def results(self, board, mark):
        return ("DRAW", "DRAW") if len(board) == 9 else super().results(board, mark)


@flaw("row-zero", minimum=1, text=True)
class RowZero(Battleship):
    """A shot at row 0 is accepted and lands on row 15, as index -1 would."""

    def on_shot(self, client, letter, number):
        super().on_shot(client, letter, int(number) or 15)


@flaw("length-in-characters", minimum=1)
class LengthInCharacters(Battleship):
    """The frame length counts characters, so it is too short for text with accents."""

    def encode(self, kind, message):
        return HEADER.pack(kind, len(message)) + message.encode()


@flaw("silent-repeat", minimum=2, text=True)
class SilentRepeat(Battleship):
    """A repeated shot gets no reply."""

    def reject(self, client, reason):
        if reason != self.repeated:
            super().reject(client, reason)


@flaw("scores-ships-left", minimum=20)
class ScoresShipsLeft(Battleship):
    """The ending counts the ships still afloat as the ships sunk."""

    def score(self, client):
        return SHIPS - client.sea.hits


@flaw("ghost-opponent", minimum=2, text=True)
class GhostOpponent(Duel):
    """One who leaves while waiting keeps the seat, so the next to come waits for ever for a turn."""

    def on_leave(self, client):
        if client is not self.waiting:
            super().on_leave(client)


@flaw("shared-shots", minimum=2, text=True)
class SharedShots(Duel):
    """A cell that only the opponent has tried is refused as a repeat."""

    def is_repeat(self, client, cell):
        return cell in client.sea.shots | client.opponent.sea.shots


@flaw("prompts-out-of-turn", minimum=1)
class PromptsOutOfTurn(Duel):
    """After a rejection, even a player who does not have the turn is asked to shoot."""

    def reject(self, client, reason):
        super().reject(client, reason)
        if not client.has_turn:
            self.prompt(client)


@flaw("tie-goes-to-first", minimum=40)
class TieGoesToFirst(Duel):
    """Player 1 is named the winner of a tie."""

    def winner(self, best, second):
        return best


@flaw("whole-frames-only", minimum=1)
class WholeFramesOnly(Hangman):
    """The connection is dropped when a frame does not come in one read."""

    def on_data(self, client, data):
        super().on_data(client, data)
        if client.inbox:
            self.close(client)


@flaw("tells-only-next", minimum=3)
class TellsOnlyNext(Hangman):
    """News goes only to whoever has the turn, so a guess made in company gets no STATE in reply."""

    def announce(self, table, kind, message):
        self.send(table.current, kind, message)


@flaw("stale-turn-index", minimum=4)
class StaleTurnIndex(Hangman):
    """The process crashes when a leave puts the turn past the last seat."""

    def unseat(self, table, client):
        table.players.remove(client)
