"""`Collector`: a receiver that only keeps what its link reports."""

from ..session.link import Link


class Collector:
    link: Link

    def __init__(self) -> None:
        self.unread: list[bytes] = []
        """An item for each read; an empty one is the end of the stream."""
        self.received = self.unread.append
        self.error: Exception | None = None

    def take(self) -> list[bytes]:
        reads = self.unread.copy()
        self.unread.clear()
        return reads

    def opened(self, link: Link) -> None:
        self.link = link

    def input_ended(self, cleanly: bool) -> None:
        self.unread.append(b"")

    def congested(self, is_congested: bool) -> None:
        pass

    def closed(self, error: Exception | None) -> None:
        self.error = error
        self.unread.append(b"")
