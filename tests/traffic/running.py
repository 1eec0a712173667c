"""`decode`, run in this process."""

import gc
import json

from click.testing import CliRunner

from wireproto.cli import wireproto
from wireproto.games.tictactoe import Move, TicTacToe
from wireproto.protocol.wire import Wire

ENCODE = Wire(TicTacToe).from_client.encode
MOVES = b"".join(ENCODE(Move(cell)) for cell in range(9))


def decode(*arguments, status=0):
    result = CliRunner().invoke(
        wireproto, ["decode", *map(str, arguments)], standalone_mode=False, catch_exceptions=False
    )
    gc.unfreeze()  # the command expects its process to end, and frozen objects mislead Hypothesis
    assert status in (None, result.return_value), result.stderr
    result.lines = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    result.cells = [line["fields"].get("cell") for line in result.lines]
    return result
