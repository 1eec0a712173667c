"""`wireproto decode`."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

import click

from ..errors import DecodeError
from ..protocol.declaration import Side
from ..protocol.wire import Channel, channel
from ..registry import Found
from ..traffic.json_lines import to_lines
from ..traffic.packets import MAGICS, CutOff, read_segments
from ..traffic.transcript import Entry, Transcript, explain
from . import options

BIG_FILE = 8 << 20  # worth a progress bar


@click.command()
@options.protocol_argument
@click.argument("path", metavar="[FILE]", default="-")
@options.sender_option
@options.text_option
@click.option("--hex", "is_hex", is_flag=True, help="The input is hex, with any spaces, colons or 0x.")
@click.option("--port", type=options.PORT, help="In a capture, take only this server port.")
def decode(found: Found, path: str, sender: Side | None, text: bool, is_hex: bool, port: int | None) -> int:
    """Turn bytes, hex, or a pcap or pcapng capture into one JSON object a line.

    Bytes and hex are read as the client's, unless --from says otherwise. Bad frames are explained on stderr.
    FILE may be serial:///PATH?baud=N, to watch a device: its bytes are read as the server's, and none are sent.
    """
    if path.lower().startswith("serial://"):
        return _watch(found, path, sender, text)
    file: Any = click.File("rb").convert(path, None, click.get_current_context())
    output, wire = _Output(), channel(found.protocol, sender or "client", text)
    magic = file.peek(4)[:4]
    with _progress(file) as source:
        if is_hex:
            from ..traffic.hex import read_hex

            lines = io.TextIOWrapper(source, "utf-8-sig", "replace")
            datagrams = (b"".join(read_hex(io.StringIO(line))) for line in lines)
            _decode_stream(datagrams if wire.framing.needs_datagrams else read_hex(lines), wire, output)
        elif magic in MAGICS:
            _decode_capture(found, source, magic, sender, text, port, output)
        elif wire.framing.needs_datagrams:  # so the file is one
            _decode_stream([source.read()], wire, output)
        else:
            _decode_stream(iter(partial(source.read1, 1 << 16), b""), wire, output)
    if output.failed and not output.decoded and not sender and magic not in MAGICS:
        output.complain("Nothing decoded. Does it need --from server, --text or --hex?")
    return int(output.failed)


def _watch(found: Found, address: str, sender: Side | None, text: bool) -> int:
    import signal

    from ..traffic.watch import watch

    url, output = options.resolve(found, address, text), _Output()
    wire = channel(found.protocol, sender or ("server" if found.protocol.messages["server"] else "client"), text)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), options.reaching(url):
        for entries in watch(url, wire):
            output.entries(entries, wire)
            sys.stdout.flush()
    return int(output.failed)


class _Output:
    def __init__(self) -> None:
        self.failed = self.decoded = False
        self.write = sys.stdout.buffer.write

    def entries(self, entries: list[Entry], wire: Channel[Any], *labels: Any) -> None:
        start = 0
        for index in [i for i, entry in enumerate(entries) if type(entry) is DecodeError] + [len(entries)]:
            good: Any = entries[start:index]
            if good:
                self.decoded = True
                self.write(to_lines(good, wire.encode, *labels))
            if index < len(entries) and isinstance(error := entries[index], DecodeError):
                self.complain(f"{f'{labels[1]}, from the {labels[2]}, ' if labels else ''}{explain(error)}")
            start = index + 1

    def complain(self, text: str) -> None:
        self.failed = True
        sys.stdout.flush()
        click.echo(text, err=True)


def _decode_stream(chunks: Iterable[bytes], wire: Channel[Any], output: _Output) -> None:
    transcript = Transcript(wire)
    try:
        for chunk in chunks:
            output.entries(transcript.feed(chunk), wire)
            sys.stdout.flush()  # it may be a live pipe
    except ValueError as error:
        output.complain(str(error))
    output.entries(transcript.finish(), wire)


def _decode_capture(
    found: Found,
    file: BinaryIO,
    magic: bytes,
    sender: Side | None,
    text: bool,
    port: int | None,
    output: _Output,
) -> None:
    from ..traffic.capture import Capture, Heard

    def show(all_heard: Iterable[Heard]) -> None:
        for stream, time, entries, problem in all_heard:
            if sender in (None, stream.side) and problem:
                output.complain(f"{stream.label}, from the {stream.side}: {problem}")
            elif sender in (None, stream.side) and entries:
                output.entries(entries, stream.channel, time, stream.label, stream.side)

    capture = Capture(found.protocol, text, port)
    try:
        show(capture.follow(read_segments(file, magic)))
    except CutOff:
        output.complain("The capture is damaged, or cut off in the middle of a packet.")
    show(capture.finish())
    if capture.undirected:
        note = (
            f"{capture.undirected} TCP segments were passed over: no handshake or port says whose they are. See --port."
        )
        output.complain(note) if not output.decoded else click.echo(note, err=True)


@contextmanager
def _progress(file: Any) -> Iterator[Any]:
    size = os.fstat(file.fileno()).st_size
    if size < BIG_FILE or not sys.stderr.isatty() or sys.stdout.isatty():
        yield file
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield io.BufferedReader(bar.wrap_file(file, size, description="Decoding"), 1 << 18)
