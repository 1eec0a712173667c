"""What a conversation needs from the world: a link that carries bytes, and a clock."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple, Protocol

HIGH_WATER = 64 << 10  # a link with more than this unsent is congested


class Traits(NamedTuple):
    is_datagram: bool = False
    """Whether each write arrives as one read. The link then has `write_each`."""
    is_reliable: bool = True
    """Whether all arrives, or else the link breaks. If not, it has `silence`."""
    is_permanent: bool = False
    """Whether its peer is always the same, so that to drop it would free nothing."""
    max_write: int | None = None
    turnaround: float = 0
    """Seconds that the line must rest between a reply and the next request."""


STREAM = Traits()
MESSAGES = Traits(is_datagram=True)
DATAGRAMS = Traits(is_datagram=True, is_reliable=False, max_write=65_507)
SERIAL = Traits(is_reliable=False, is_permanent=True)


class DatagramLink(Protocol):
    def write_each(self, frames: Sequence[bytes], /) -> None: ...


class UnreliableLink(Protocol):
    @property
    def silence(self) -> float:
        """Seconds since the peer was last heard."""


class Link(Protocol):
    """One connection. No method blocks or raises, and once the link has closed they do nothing."""

    address: tuple[str, int]
    """The peer's. A Unix socket or a serial port has its path, and the port 0."""

    @property
    def traits(self) -> Traits: ...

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


def format_address(address: tuple[str, int]) -> str:
    host, port = address[:2]
    if not port and ("/" in host or host.isalnum()):  # a path, or a port's name
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
