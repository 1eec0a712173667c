"""Servers to aim the fuzzer at: two correct styles of each protocol, and variants with one planted flaw.

They use only the standard library, so that a mistake in wireproto cannot cancel itself out here.
"""

from .battleship import Battleship, OtherBattleship
from .duel import Duel, OtherDuel
from .flaws import load_flaws
from .hangman import Hangman, OtherHangman
from .store import OtherStore, Store
from .tictactoe import OtherTicTacToe, TicTacToe

STYLES = {
    "plain": {server.protocol: server for server in (TicTacToe, Battleship, Duel, Hangman, Store)},
    "other": {
        server.protocol: server for server in (OtherTicTacToe, OtherBattleship, OtherDuel, OtherHangman, OtherStore)
    },
}
FLAWS = load_flaws()
