"""Keeps a blocking client's connection alive while its user is busy elsewhere."""

import weakref
from threading import Event, RLock, Thread
from typing import Any

LONGEST_SLEEP = 0.25  # seconds; the user's own calls may bring a deadline forward


def start_background_polling(poller: Any) -> None:
    """Give `poller` a lock, and a thread that does what is due whenever that is free."""
    poller.lock, stopped = RLock(), Event()
    weakref.finalize(poller, stopped.set)
    Thread(target=_run, args=(weakref.ref(poller), stopped), name="wireproto heartbeat", daemon=True).start()


def _run(reference: Any, stopped: Event) -> None:
    while (seconds := _do_what_is_due(reference())) is not None and not stopped.wait(seconds):
        pass


def _do_what_is_due(poller: Any) -> float | None:
    """The seconds until the next look, or None if the connection is over."""
    if poller is None:
        return None
    with poller.lock:
        connection = poller.connection
        if connection.ending is None:
            poller.poll(0)
            poller.catch_up()
            connection.expire(poller.time())
        return None if connection.ending else min(max(connection.next_deadline() - poller.time(), 0.001), LONGEST_SLEEP)
