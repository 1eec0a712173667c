"""Flaws in the store. Each shows from the message forms alone, without knowing what the values mean."""

import time

from ..store import Store
from . import flaw


@flaw("ignores-leftovers", minimum=2)
class IgnoresLeftovers(Store):
    """A Get with bytes after its key is accepted."""

    def on_get(self, client, fields):
        if fields.rest:
            fields.rest = fields.rest[: 1 + fields.rest[0]]
        super().on_get(client, fields)


@flaw("refused-open-counts", minimum=2)
class RefusedOpenCounts(Store):
    """An Open that was refused still opens the session."""

    def on_open(self, client, fields):
        client.opened = True
        super().on_open(client, fields)


@flaw("signed-count", minimum=2)
class SignedCount(Store):
    """A Sum of 128 numbers or more is read as having a negative count, and the connection is dropped."""

    def on_sum(self, client, fields):
        if fields.rest and fields.rest[0] >= 128:
            self.close(client)
        else:
            super().on_sum(client, fields)


@flaw("loses-high-byte", minimum=3)
class LosesHighByte(Store):
    """Found gives the wrong length for a blob of 256 bytes or more."""

    def pack_blob(self, blob):
        return bytes([0, len(blob) & 0xFF]) + blob


@flaw("waits-past-eof", minimum=2)
class WaitsPastEof(Store):
    """The whole server hangs, waiting for the rest, when a client leaves in the middle of a frame."""

    def on_eof(self, client):
        while client.inbox:
            time.sleep(1)  # the real bug spins on recv, which would only waste a core here
        super().on_eof(client)


@flaw("leaks-slots", minimum=8)
class LeaksSlots(Store):
    """Each client that leaves without Close keeps one of 8 slots; with none free, nobody is accepted."""

    free_slots = 8

    def on_eof(self, client):
        self.free_slots -= 1
        if self.free_slots == 0:
            self.selector.unregister(self.listener)
        super().on_eof(client)
