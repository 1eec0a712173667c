"""A held-out set of flaws, written without sight of the fuzzer or its tests."""

import struct

from ..battleship import CELLS, COLUMNS, Battleship
from ..duel import Duel
from ..hangman import TABLE_SIZE, Hangman, Table
from ..store import TOTAL, Store
from ..tictactoe import LINES, TicTacToe
from . import flaw


@flaw("plays-itself", minimum=2, text=True)
class PlaysItself(TicTacToe):
    """A waiting player who says HELLO again is not refused, but seated as its own opponent."""

    def on_hello(self, client):
        if client is self.waiting:
            client.mark = None
        super().on_hello(client)


@flaw("misses-a-diagonal", minimum=7)
class MissesADiagonal(TicTacToe):
    """Three in a row from top right to bottom left is not seen as a win."""

    def results(self, board, mark):
        if any(all(board.get(cell) == mark for cell in line) for line in LINES if line != (2, 4, 6)):
            return "WIN", "LOSE"
        return ("DRAW", "DRAW") if len(board) == 9 else None


@flaw("swapped-axes", minimum=1, text=True)
class SwappedAxes(Battleship):
    """The letter is taken for the row and the number for the column, so B 1 is marked at A 2."""

    def on_shot(self, client, letter, number):
        if (letter, int(number)) in CELLS:
            letter, number = COLUMNS[int(number) - 1], COLUMNS.index(letter) + 1
        super().on_shot(client, letter, number)


@flaw("repeat-costs-attempt", minimum=3)
class RepeatCostsAttempt(Battleship):
    """A repeated shot is refused, but uses up an attempt all the same."""

    def reject(self, client, reason):
        super().reject(client, reason)
        if reason == self.repeated:
            client.sea.shots.add(object())  # counted, but on no cell
            if self.is_over(client):
                self.end_game(client)


@flaw("leave-empties-lobby", minimum=4)
class LeaveEmptiesLobby(Duel):
    """When anyone leaves a game, whoever was waiting for the next one is forgotten and never paired."""

    def on_leave(self, client):
        super().on_leave(client)
        self.waiting = None


@flaw("denies-last-shot", minimum=39, text=True)
class DeniesLastShot(Duel):
    """The game ends as soon as player 1 is out of attempts, while player 2 still has one."""

    def is_over(self, client):
        return client.sea.finished


@flaw("name-in-template", minimum=1)
class NameInTemplate(Hangman):
    """The name becomes part of a format string, so the process crashes on a stray percent sign in it."""

    def state(self, table):
        template = "%s\nE a vez do(a): " + table.current.name
        return template % table.body(table.mask)


class UnclearedTable(Table):
    def start_round(self, word):
        tried = getattr(self, "tried", [])
        super().start_round(word)
        self.tried = tried


@flaw("keeps-tried-letters", minimum=8)
class KeepsTriedLetters(Hangman):
    """A new round starts with the letters of the last one already tried."""

    def seat(self, client):
        if all(len(table.players) == TABLE_SIZE for table in self.tables):
            self.tables.append(UnclearedTable(self.new_word()))
        super().seat(client)


@flaw("unsigned-total", minimum=2)
class UnsignedTotal(Store):
    """Total is packed as unsigned, so the process crashes on a Sum that comes to less than zero."""

    def on_sum(self, client, fields):
        total = sum(fields.number(4, signed=True) for _ in range(fields.number(1)))
        fields.end()
        self.send(client, TOTAL, struct.pack(">Q", total))


@flaw("one-buffer-for-all", minimum=2)
class OneBufferForAll(Store):
    """All clients share one input buffer, so another's arrival or bytes ruin a frame that is half read."""

    inbox = bytearray()

    def on_connect(self, client):
        super().on_connect(client)
        self.inbox.clear()
        client.inbox = self.inbox
