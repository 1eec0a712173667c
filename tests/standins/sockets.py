"""Blocking socket calls that cannot hang."""

import socket
import time
from contextlib import suppress

TIMEOUT = 10
PAUSE_BETWEEN_PIECES = 0.002


def connect(address):
    return _prepared(socket.create_connection(address, TIMEOUT))


def accept(listener):
    listener.settimeout(TIMEOUT)
    try:
        return _prepared(listener.accept()[0])
    except TimeoutError:
        raise AssertionError("nobody connected") from None


def _prepared(peer):
    peer.settimeout(TIMEOUT)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or small writes would be merged
    return peer


def receive(peer, limit):
    """One read, which is empty once the peer has gone."""
    try:
        return peer.recv(limit)
    except ConnectionError:
        return b""
    except TimeoutError:
        raise AssertionError("the peer went silent: the real program would hang") from None


def send(peer, *pieces):
    """One write for each piece, spaced so that they arrive apart. The next read notices a peer that left."""
    with suppress(ConnectionError):
        for index, piece in enumerate(pieces):
            if index:
                time.sleep(PAUSE_BETWEEN_PIECES)
            peer.sendall(piece)


def next_typed(keyboard):
    """What the person types next, as bytes."""
    typed = next(keyboard, None)
    assert typed is not None, "asked for more input than the person has: the real program would hang"
    return typed.encode() if isinstance(typed, str) else typed
