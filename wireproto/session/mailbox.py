"""All that a client has read and not yet handed over, and the bound on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

from ..errors import DecodeError, EncodeError, TooManyUnread
from ..protocol.wire import Channel
from ..schema.message import Message
from .calls import Calls, fail
from .inbox import Inbox, PartsInbox
from .link import Link
from .lossy_calls import LossyCalls
from .waits import ARRIVAL, FREE_ID, ROOM, Driver, Signal, Waiting

MAX_UNREAD = 64 << 20
READ_AHEAD = 256 << 10  # with this much unread, we read more only for someone who is waiting
STREAM_STALL = 1.0  # seconds after which a stream's reader is taken to be waiting for `receive`
_NO_MESSAGE = "no message came in time"


class Mailbox:
    link: Link

    def __init__(self, channel: Channel[Any], calls: Calls, driver: Driver, max_unread: int) -> None:
        self._channel, self._calls, self._driver, self._max_unread = channel, calls, driver, max_unread or inf
        self._read_ahead = min(READ_AHEAD, self._max_unread)
        self.inbox = Inbox()
        self.streams: list[PartsInbox] = []
        self.blocked = 0
        """How many callers are in `until`."""
        self.is_paused = False
        self.discards = False
        """Whether to make room by dropping what is unread, since the client is closing."""
        self._has_strays, self._drops_noise = False, isinstance(calls, LossyCalls)

    def store(self, unread: list[Any], size: float | None = None, size_of_part: float = 0) -> None:
        """Put `unread` in the inbox, and in each stream its new parts."""
        is_large = False
        if self._drops_noise and len(unread) == 1 and _is_noise(unread[0]) and _is_noise(self.last):
            unread = []  # or a client that only makes requests would fill up with them
        if unread:
            is_large = self.inbox.put(unread, self._weigh(unread) if size is None else size) > self._read_ahead
            self._has_strays = True
        for parts in self.streams:
            if parts.fresh:
                parts.put(parts.fresh, size_of_part * len(parts.fresh))
                parts.fresh = []
        self._driver.signal(ARRIVAL)
        if is_large or (self.streams and self._size() > self._read_ahead):
            self._hold_back()

    def give_back(self, *replies: Any) -> None:
        """Put in the inbox what a caller was given, and did not stay for."""
        self.store([(reply,) for reply in replies if isinstance(reply, Message | DecodeError)])

    def inherit(self, earlier: "Mailbox") -> None:
        self.inbox.extendleft(item if type(item) is tuple else (item,) for item in reversed(earlier.inbox))
        earlier.inbox.clear()

    @contextmanager
    def streaming(self) -> Iterator[PartsInbox]:
        """A waiter for a reply in parts. Those that are not taken from it go to the inbox."""
        self.streams.append(parts := PartsInbox())
        try:
            yield parts
        finally:
            parts.is_abandoned = True
            self.streams = [other for other in self.streams if other is not parts]
            self.give_back(*parts)

    def take_stray(self) -> Any:
        """The first unread item that is no request's reply, or None."""
        for index, item in enumerate(self.inbox if self._has_strays else ()):
            if type(item) is not tuple:
                del self.inbox[index]
                return item
        self._has_strays = False
        return None

    @property
    def last(self) -> Any:
        """The newest item in the inbox, or None."""
        last = self.inbox[-1] if self.inbox else None
        return last[0] if type(last) is tuple else last

    def until(self, is_done: Callable[[], object], signal: Signal, deadline: float, late: str) -> Waiting:
        """Wait, reading meanwhile: a server may take nothing more until its replies are read."""
        self.blocked += 1
        try:
            has_waited = False
            while not is_done():
                if self.is_paused:
                    self.read_on()
                if has_waited and self._driver.time() >= deadline:
                    raise TimeoutError(late)
                yield signal, deadline
                has_waited = True
        finally:
            self.blocked -= 1

    def until_message(self, is_done: Callable[[], object], deadline: float) -> Waiting:
        """As `until`, but it does not read past a stream that is being taken, which would undo its back-pressure."""
        size, since, has_waited = 0.0, 0.0, False
        while not is_done():
            now, wake = self._driver.time(), deadline
            if self.is_paused:
                since, size = since if self._size() == size else now, self._size()
                if size and now >= since + STREAM_STALL:
                    yield from self.until(is_done, ARRIVAL, deadline, _NO_MESSAGE)
                    return
                if size:
                    wake = min(deadline, since + STREAM_STALL)
                else:
                    self.read_on()
            if has_waited and now >= deadline:
                raise TimeoutError(_NO_MESSAGE)
            yield ARRIVAL, wake
            has_waited = True

    def read_on(self) -> None:
        if self.is_paused:
            if self._size() > self._max_unread and not self.discards:
                raise self._too_many()
            self.is_paused = False
            self.link.resume_reading()
            self._driver.deadline_moved()

    def _size(self) -> float:
        return self.inbox.size + sum(parts.size for parts in self.streams)

    def _weigh(self, items: list[Any]) -> int:
        """Their bytes on the wire, when they shared a read with others."""
        size = 0
        for item in items:
            item = item[0] if type(item) is tuple else item
            with suppress(EncodeError):
                size += len(item.data if isinstance(item, DecodeError) else self._channel.encode(item))
        return size

    def _hold_back(self) -> None:
        """Stop reading, so that the server waits; unless someone here needs what lies further on."""
        is_over = self._size() > self._max_unread
        if self.discards:
            if is_over:
                self.inbox.clear()
            return
        awaited = (call for call in self._calls if call.is_awaited and type(call.waiter) is not PartsInbox)
        if is_over:
            for call in awaited:
                fail(call, self._too_many())
            self._driver.signal(ROOM)
            self._driver.signal(FREE_ID)
        if is_over or not (self.blocked or any(awaited)):
            self.is_paused = True
            self.link.pause_reading()

    def _too_many(self) -> TooManyUnread:
        count = len(self.inbox) + sum(map(len, self.streams))
        return TooManyUnread(
            f"{count:,} messages are unread, which is over max_unread={self._max_unread:,} bytes: receive some first"
        )


def _is_noise(item: object) -> bool:
    return isinstance(item, DecodeError) and item.is_noise
