"""A tic-tac-toe bot, on the blocking client."""

from functools import cache
from random import Random
from typing import Any

from wireproto import Client
from wireproto.games.tictactoe import Disconnect, GameOver, Hello, Move, Moved, Outcome, Seated
from wireproto.games.tictactoe.rules import Board


def play(client: Client[Any, Any], random: Random, best: bool = False) -> Outcome | None:
    """Play one game. With `best` it never loses; otherwise it sees only two moves ahead."""
    board, mine = Board(), None
    client.send(Hello())
    for message in client:
        match message:
            case Seated(mark):
                mine = mark
            case Moved(mark, cell):
                board = board._replace(turn=mark).play(cell)
            case GameOver(outcome):
                return outcome
            case Disconnect():
                break
            case _:
                continue
        if board.turn is mine and not board.is_over:
            client.send(Move(choose(board, random, depth=9 if best else 2)))
    return None


def choose(board: Board, random: Random, depth: int) -> int:
    worth = {cell: -_worth(board.play(cell), depth - 1) for cell in board.free_cells}
    return random.choice([cell for cell in worth if worth[cell] == max(worth.values())])


@cache
def _worth(board: Board, depth: int) -> int:
    """For the player about to move, looking `depth` moves ahead. A sooner win is worth more."""
    if board.winner:
        return -1 - depth
    if board.is_over or not depth:
        return 0
    return max(-_worth(board.play(cell), depth - 1) for cell in board.free_cells)
