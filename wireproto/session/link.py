"""What a conversation needs from the world: a link that carries bytes, and a clock."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol

HIGH_WATER = 64 << 10  # a link with more than this unsent is congested


class Link(Protocol):
    """One connection. No method blocks or raises, and once the link has closed they do nothing."""

    address: tuple[str, int]
    """The peer's."""

    @property
    def certificate(self) -> dict[str, Any] | None:
        """The peer's verified certificate, as `ssl` describes it."""

    def write(self, data: bytes, /) -> None: ...

    def unsent(self) -> int:
        """How many of the bytes written are still in this process."""

    def undelivered(self) -> int:
        """How many the peer's machine is not known to have. Unlike `unsent`, it falls whenever the peer reads."""

    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...

    def has_input(self) -> bool:
        """Whether bytes have arrived that have not been read."""

    def has_hung_up(self) -> bool:
        """Whether the peer is known to have closed or gone, even behind bytes that have not been read."""

    def write_eof(self) -> None:
        """Say that we send nothing more, and go on reading."""

    def linger(self) -> None:
        """As `write_eof`, when all that we want of the peer is to see it close."""

    def close(self) -> None:
        """Close, once all is sent."""

    def reset(self) -> None:
        """Close at once, so that the peer sees an error and not an end."""


class Receiver(Protocol):
    """What a link reports to."""

    def opened(self, link: Link, /) -> None: ...

    @property
    def received(self) -> Callable[[bytes], object]:
        """Takes each read."""

    def input_ended(self, cleanly: bool, /) -> None:
        """The peer sends nothing more, though it may still read. Unless `cleanly`, its last bytes may be missing."""

    def congested(self, is_congested: bool, /) -> None: ...

    def closed(self, error: Exception | None, /) -> None:
        """Called last, once."""


class Timer(Protocol):
    def cancel(self) -> object: ...


class Clock(Protocol):
    """An asyncio loop fits as it is."""

    def time(self) -> float: ...
    def call_soon(self, callback: Callable[..., object], /, *arguments: Any) -> Timer: ...
    def call_soon_threadsafe(self, callback: Callable[..., object], /, *arguments: Any) -> Timer: ...
    def call_later(self, delay: float, callback: Callable[..., object], /, *arguments: Any) -> Timer: ...
    def create_task(self, coroutine: Coroutine[Any, Any, None], /) -> Timer: ...
    def create_future(self) -> Any: ...
