"""Decode a live stream, as it passes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from ..codec.wire import Channel
from ..errors import DecodeError
from .notation import format_message
from .transcript import Entry, Transcript, Verbatim, explain


def describe_entry(entry: Entry) -> str:
    if isinstance(entry, DecodeError):
        return f"! {explain(entry)}"
    return format_message(entry.message if isinstance(entry, Verbatim) else entry)


async def watch(
    reader: asyncio.StreamReader, channel: Channel[Any], show: Callable[[Entry], object]
) -> AsyncIterator[bytes]:
    """Each read, unchanged, while its messages go to `show`."""
    transcript, patience = Transcript(channel), None
    with suppress(ConnectionError):
        while True:
            try:
                data = await asyncio.wait_for(reader.read(1 << 16), patience)
            except TimeoutError:
                entries, patience = transcript.flush(), None
            else:
                if not data:
                    break
                yield data
                entries, patience = transcript.feed(data), transcript.decoder.patience
            for entry in entries:
                show(entry)
    for entry in transcript.finish():
        show(entry)
