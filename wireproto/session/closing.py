"""Closing a client's connection, and knowing whether the server has all that was sent."""

from collections.abc import Callable
from math import inf

from ..errors import ConnectionClosed, ConnectionLost, brief
from ..schema.message import Message
from .client import ClientConnection
from .waits import ARRIVAL, Waiting

# How long to wait, with no progress, for the server to close too:
CONFIRMED_WAIT = 1.0  # when it is known to have dealt with all that was sent
UNCONFIRMED_WAIT = 10.0  # when its machine has it all
OWED_WAIT = 30.0  # when it has yet to take or answer something, and the client has no timeout


def closing(connection: ClientConnection, timeout: float | None) -> Waiting:
    """Say goodbye, and wait until the server is known to have all that was sent. Raises if it is not."""
    link, endpoint = connection.link, connection.endpoint
    connection.mailbox.discards = True

    def is_over() -> bool:  # on a lossy link, nothing would confirm more than that all has left
        return (endpoint.state.is_final or connection.is_lossy) and not link.unsent()

    try:
        yield from finishing(connection, connection.wire.protocol.goodbye)
        yield from _while_progressing(connection, is_over, lambda: _close_timeout(connection, timeout))
        if endpoint.state.is_final and not link.unsent():
            connection.end(ConnectionClosed("the server has ended the conversation"))
        if connection.ending is None and (connection.calls.owed or link.undelivered()):
            error = TimeoutError(f"the server stopped responding, and {connection.shortfall}")
            connection.abandon(error)
            raise error
        report_loss(connection)
    finally:
        connection.is_ending_reported = True
        connection.end(ConnectionClosed("the client has been closed"))
        if link.unsent():
            link.reset()
        link.close()


def finishing(connection: ClientConnection, goodbye: Message | None) -> Waiting:
    """Send `goodbye`, if this is a time to say it, and then nothing more."""
    if connection.ending is None:
        connection.mailbox.read_on()
        connection.flush()
    # Many servers drop what they have yet to send, once a client has closed its side.
    yield from _while_progressing(connection, lambda: not connection.calls.is_owed, lambda: CONFIRMED_WAIT)
    connection.send_last(goodbye)


def report_loss(connection: ClientConnection) -> None:
    """Raise if the connection has ended with a loss, unless the user has seen it end."""
    if connection.ending and not connection.is_ending_reported and (error := loss(connection, connection.mailbox.last)):
        connection.is_ending_reported = True
        raise error


def loss(connection: ClientConnection, last_word: object) -> ConnectionLost | None:
    """What an ended connection may have lost. A request counts as received once answered, and a note once a later
    request is, or once the server has closed in good order."""
    calls, is_refused = connection.calls, type(last_word) in connection.wire.protocol.error_types
    is_suspect = is_refused or connection.has_crossed or isinstance(connection.ending, ConnectionLost)
    if not (calls.owed or (is_suspect and calls.notes > calls.notes_confirmed)):
        return None
    said = f" after {brief(repr(last_word))}" if is_refused else ""
    ending = str(connection.ending).removesuffix(f", and {connection.shortfall}")
    return ConnectionLost(f"{ending}{said}, and {connection.shortfall}")


def _close_timeout(connection: ClientConnection, timeout: float | None) -> float:
    calls = connection.calls
    if (calls.is_owed and not connection.is_lossy) or connection.link.undelivered():
        return timeout or OWED_WAIT
    if calls.notes - calls.notes_confirmed > connection.has_heard:  # one note, as a subscription is, is no backlog
        return min(timeout or inf, UNCONFIRMED_WAIT)
    return CONFIRMED_WAIT


def _while_progressing(
    connection: ClientConnection, is_done: Callable[[], bool], timeout: Callable[[], float]
) -> Waiting:
    mark, since = None, 0.0
    while connection.ending is None and not is_done():
        now = connection.driver.time()
        if mark != (mark := (connection.link.undelivered(), connection.calls.answered)):
            since = now
        if now >= (deadline := since + timeout()):
            return
        yield ARRIVAL, min(deadline, now + 0.1)  # nothing signals what the server's machine takes
