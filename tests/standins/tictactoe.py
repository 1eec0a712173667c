"""The only tic-tac-toe server that the published description offers: a person typing into netcat."""

import socket
from contextlib import suppress

from .sockets import accept, receive, send

BYTES_PER_WRITE = 3


def netcat_server(listener, script):
    """Follow `script`, a list of (line to wait for or None, [lines to type back]), with one client.

    Then hang up, and return every line that the client sent before it closed. No line includes its newline.
    """
    received = []
    with accept(listener) as client:
        lines = _lines_from(client)
        for expected, replies in script:
            if expected is not None:
                line = next(lines, None)
                assert line == expected, f"expected {expected!r} after {received}, got {line!r}"
                received.append(line)
            for reply in replies:
                _type_slowly(client, reply)
        with suppress(OSError):  # the client may have gone already
            client.shutdown(socket.SHUT_WR)
        return [*received, *lines]


def _lines_from(client):
    line = b""
    while byte := receive(client, 1):
        if byte == b"\n":
            yield line.decode()
            line = b""
        else:
            line += byte
    assert not line, f"{line!r} was never ended with a newline"


def _type_slowly(client, line):
    data = f"{line}\n".encode()
    send(client, *(data[start : start + BYTES_PER_WRITE] for start in range(0, len(data), BYTES_PER_WRITE)))
