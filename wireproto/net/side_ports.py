"""The ports beside a server's own, where each connection gets one answer."""

from collections.abc import Callable

from ..session.link import Clock, Link, Timer

MAX_AT_ONCE = 48  # past this, the oldest gives way, so that they cannot take the players' descriptors
MAX_REQUEST = 16 << 10
TIMEOUT = 10.0


class SidePort:
    def __init__(self, clock: Clock, answer: Callable[[bytes], bytes | None]) -> None:
        """`answer` takes all that has come so far, and gives None while that is not enough."""
        self.clock, self.answer = clock, answer
        self.links: dict[Link, Timer] = {}

    def accept(self) -> "_SideConnection":
        return _SideConnection(self)

    def dismiss(self, link: Link) -> None:
        if timer := self.links.pop(link, None):
            timer.cancel()
        if link.unsent():
            link.reset()
        link.close()

    def stop(self) -> None:
        for link in list(self.links):
            self.dismiss(link)


class _SideConnection:
    def __init__(self, port: SidePort) -> None:
        self._port = port
        self._request: bytes | None = b""

    def opened(self, link: Link) -> None:
        port, self._link = self._port, link
        port.links[link] = port.clock.call_later(TIMEOUT, port.dismiss, link)
        if len(port.links) > MAX_AT_ONCE:
            port.dismiss(next(iter(port.links)))
        self.received(b"")

    def received(self, data: bytes) -> None:
        if self._request is None:
            return
        self._request += data
        if (answer := self._port.answer(self._request)) is not None:
            self._request = None
            self._link.write(answer)
            self._link.write_eof()
        elif len(self._request) > MAX_REQUEST:
            self._port.dismiss(self._link)

    def input_ended(self, cleanly: bool) -> None:
        self._link.close()

    def congested(self, is_congested: bool) -> None:
        pass

    def closed(self, error: Exception | None) -> None:
        self._port.dismiss(self._link)
