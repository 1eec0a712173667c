"""Listen to a serial port, and send nothing."""

from collections.abc import Iterator
from typing import Any

from ..net.address import Url
from ..net.collector import Collector
from ..net.serial import PolledSerial
from ..protocol.wire import Channel
from .transcript import Entry, Transcript


def watch(url: Url, channel: Channel[Any]) -> Iterator[list[Entry]]:
    """Yield what each read or silence completes. Raises `OSError` when the port has gone."""
    transcript, heard = Transcript(channel, from_start=False), Collector()
    transcript.decoder.set_link(is_datagram=False, is_reliable=False)
    port = PolledSerial(url, heard)
    try:
        while heard.error is None:
            port.poll(transcript.silence_timeout or 3600)
            reads = heard.take()
            if not reads and transcript.silence_timeout:
                yield transcript.fall_silent()
            yield from map(transcript.feed, filter(None, reads))
        yield transcript.finish()
        raise heard.error
    finally:
        heard.link.close()
