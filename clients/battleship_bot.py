"""A battleship bot for both modes, on the blocking client."""

from random import Random
from typing import Any

from wireproto import Client, Message
from wireproto.games.battleship import (
    Attempts,
    BattleshipDuel,
    Closing,
    DuelOver,
    GameOver,
    Rejected,
    Welcome,
    YourTurn,
)
from wireproto.games.battleship.rules import SHOTS


def play(client: Client[Any, Any], random: Random) -> Message | None:
    """Play one game, and give its ending. Ships are lone cells placed at random, so any order is the best."""
    targets = random.sample(SHOTS, len(SHOTS))
    cues = (YourTurn,) if issubclass(client.protocol, BattleshipDuel) else (Welcome, Attempts, Rejected)
    is_cued = False
    for message in client:
        if isinstance(message, GameOver | DuelOver | Closing):
            return message
        is_cued = is_cued or isinstance(message, cues)
        if is_cued and targets and not client.unread:  # what has already arrived may be the ending
            client.send(targets.pop())
            is_cued = False
    return None
