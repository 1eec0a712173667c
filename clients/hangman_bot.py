"""A hangman bot, on the blocking client."""

from typing import Any

from wireproto import Client
from wireproto.games.hangman import EndGame, Guess, Login, Renamed, State
from wireproto.games.hangman.rules import BY_FREQUENCY


def play(client: Client[Any, Any], name: str) -> EndGame | None:
    """Play to the end of one round, always guessing the commonest letter not yet tried."""
    client.send(Login(name))
    for message in client:
        match message:
            case Renamed():
                name = message.name
            case State(tried=tried, turn=turn) if turn == name:
                client.send(Guess(next((letter for letter in BY_FREQUENCY if letter not in tried), "desisto")))
            case EndGame():
                return message
    return None
