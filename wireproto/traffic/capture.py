"""Put each TCP stream of a capture in order, and decode it."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..protocol.declaration import AnyProtocol, Side
from ..protocol.wire import channel
from .packets import ACK, FIN, RST, SYN, Endpoint, Segment
from .transcript import Entry, Transcript

MAX_EARLY = 4 << 20  # bytes held for a missing segment, before it is given up for lost
MAX_STREAMS = 40_000  # the oldest is ended, to keep memory flat
MAX_FINISHED = 4096  # remembered, so that a late retransmission is not taken for a new stream


class Heard(NamedTuple):
    """What one stream has to say: entries, or a `problem` with the capture."""

    stream: "Stream"
    time: float
    entries: list[Entry]
    problem: str = ""


class Stream:
    """One direction of one connection."""

    def __init__(self, label: str, side: Side, wire: Any, sequence: int, from_start: bool) -> None:
        self.label, self.side, self.channel, self.first = label, side, wire, sequence
        self.transcript = Transcript(wire, from_start)
        self.offset = 0
        self.end: int | None = None
        self.known = 0
        """How far the stream is known to go, captured or not."""
        self.time = 0.0
        self._early: list[tuple[int, float, bytes]] = []
        self._early_size = 0

    def add(self, time: float, sequence: int, flags: int, data: bytes, length: int) -> Iterator[Heard]:
        start = self.offset + ((sequence - self.first - self.offset + (1 << 31)) & 0xFFFFFFFF) - (1 << 31)
        self.known = max(self.known, start + length)
        if flags & FIN:
            self.end = start + length
        if start == self.offset and not self._early:
            yield from self._take(time, data)
        elif start + len(data) > self.offset and data:
            heapq.heappush(self._early, (start, time, data))
            self._early_size += len(data) + 100
            yield from self._catch_up(time, give_up=False)

    def finish(self) -> Iterator[Heard]:
        yield from self._catch_up(self.time, give_up=True)
        if self.known > self.offset:
            yield self._gap(self.known)
        yield Heard(self, self.time, self.transcript.finish())

    def _catch_up(self, now: float, give_up: bool) -> Iterator[Heard]:
        while self._early and (self._early[0][0] <= self.offset or give_up or self._early_size > MAX_EARLY):
            start, time, data = heapq.heappop(self._early)
            self._early_size -= len(data) + 100
            if start > self.offset:
                yield self._gap(start)
            yield from self._take(max(time, now), data[self.offset - start :])

    def _gap(self, stop: int) -> Heard:
        problem = f"bytes {self.offset} to {stop - 1} are missing from the capture; decoding starts afresh after them"
        self.offset, self.transcript = stop, Transcript(self.channel, from_start=False)
        self.transcript.decoder.position = stop
        return Heard(self, self.time, [], problem)

    def _take(self, time: float, data: bytes) -> Iterator[Heard]:
        if data:
            if self.transcript.decoder.missing and 0 < (self.transcript.decoder.patience or 0) < time - self.time:
                yield Heard(self, self.time, self.transcript.flush())
            self.time, self.offset = time, self.offset + len(data)
            yield Heard(self, time, self.transcript.feed(data))


class Capture:
    def __init__(self, protocol: AnyProtocol, text: bool, port: int | None) -> None:
        self.protocol, self.text, self.port = protocol, text, port
        self.undirected = 0
        """Segments passed over: neither a handshake nor a port tells whose they are."""
        self._streams: dict[Any, Stream] = {}
        self._finished: dict[Any, None] = {}

    def follow(self, segments: Iterable[Segment]) -> Iterator[Heard]:
        streams = self._streams
        for time, key, sequence, flags, data, length in segments:
            stream = streams.get(key)
            if flags & SYN:
                sequence += 1
                if stream and stream.first != sequence:  # the same ports, used again
                    yield from self._end(key)
                    stream = None
            if stream is None and (stream := self._open(key, sequence, flags, length)) and len(streams) > MAX_STREAMS:
                yield from self._end(next(iter(streams)))
            if stream and (length or flags & FIN) and not flags & RST:
                yield from stream.add(time, sequence, flags, data, length)
            if stream and (flags & RST or (stream.end is not None and stream.offset >= stream.end)):
                yield from self._end(key)

    def finish(self) -> Iterator[Heard]:
        for key in list(self._streams):
            yield from self._end(key)

    def _open(self, key: Any, sequence: int, flags: int, length: int) -> Stream | None:
        source, destination = Endpoint(*key[:2]), Endpoint(*key[2:])
        if not (flags & SYN or (length and key not in self._finished)):
            return None
        if self.port and self.port not in (source.port, destination.port):
            return None
        ports = {self.port} if self.port else {self.protocol.port, self.protocol.text_port}
        if flags & SYN:
            is_client = not flags & ACK
        elif opposite := self._streams.get(key[2:] + key[:2]):
            is_client = opposite.side == "server"
        elif ports & {source.port, destination.port}:
            is_client = destination.port in ports
        else:
            self.undirected += 1
            return None
        client, server = (source, destination) if is_client else (destination, source)
        side: Side = "client" if is_client else "server"
        is_text = self.text or (server.port == self.protocol.text_port and self.protocol.text_framing is not None)
        wire = channel(self.protocol, side, is_text)
        self._finished.pop(key, None)
        self._streams[key] = Stream(f"{client} > {server}", side, wire, sequence, from_start=bool(flags & SYN))
        if flags & SYN and (opposite := self._streams.get(key[2:] + key[:2])):
            opposite.transcript.pair(self._streams[key].transcript)
        return self._streams[key]

    def _end(self, key: Any) -> Iterator[Heard]:
        self._finished[key] = None
        if len(self._finished) > MAX_FINISHED:
            del self._finished[next(iter(self._finished))]
        return self._streams.pop(key).finish()
