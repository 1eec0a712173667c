"""`wireproto decode`."""

import io
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, count, islice
from typing import Any

import click

from ..protocol.declaration import Side
from ..protocol.wire import Channel, Wire, channel
from ..registry import Found
from ..traffic.account import CaptureStats, counted
from ..traffic.capture_files import CHUNK, Packet, read_packets, recognise
from ..traffic.transcript import Observed, Transcript
from . import options
from .decoded import Output

BIG_FILE = 8 << 20  # worth a progress bar
_OTHER_FILES = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
    b"\x1f\x8b\x08": "gzip",
    b"PK\x03\x04": "zip",
}


@click.command()
@options.protocol_argument
@click.argument("path", metavar="[FILE]", default="-")
@options.sender_option
@options.text_option
@click.option("--hex", "is_hex", is_flag=True, help="The input is hex: plain, a dump, or a Python or C literal.")
@click.option("--port", type=options.PORT, help="In a capture, take only this server port.")
@click.option("--format", "form", type=click.Choice(["json", "csv"], case_sensitive=False), default="json")
@click.option("--message", metavar="NAME", help="Write only messages of this type. CSV needs it, if there are several.")
def decode(
    found: Found,
    path: str,
    sender: Side | None,
    text: bool,
    is_hex: bool,
    port: int | None,
    form: str,
    message: str | None,
) -> int:
    """Turn bytes, hex, or a pcap or pcapng capture into one JSON object a line, or into CSV.

    Bytes and hex are read as the client's, unless --from says otherwise. Bad frames are explained on stderr.
    FILE may be serial:///PATH?baud=N, to watch a device: its bytes are read as the server's, and none are sent.
    """
    with options.plain_errors():
        output = Output(found.protocol, sender, message, is_csv=form == "csv")
    is_serial = path.lower().startswith("serial://")
    side = sender or output.side or ("server" if is_serial and found.protocol.messages["server"] else "client")
    wire = channel(found.protocol, side, text)
    if is_serial:
        _watch(found, path, wire, output)
        return int(output.has_failed)
    file: Any = click.File("rb").convert(path, None, click.get_current_context())
    with _progress(file) as source:
        if is_hex:
            _decode_hex(found, source, wire, port, output)
        else:
            is_capture, chunks = recognise(iter(partial(source.read1, CHUNK), b""))
            if is_capture:
                _decode_capture(found, read_packets(chunks, account := CaptureStats()), account, text, port, output)
            else:
                _decode_stream([b"".join(chunks)] if wire.framing.needs_datagrams else chunks, wire, output)
    return int(output.has_failed)


def _interrupt_on_sigterm() -> None:
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, usual))


def _watch(found: Found, address: str, wire: Channel[Any], output: Output) -> None:
    from ..traffic.watch import watch

    url = options.resolve(found, address, wire.is_text)
    _interrupt_on_sigterm()
    with suppress(KeyboardInterrupt), options.reaching(url):
        for entries in watch(url, wire):
            output.write([Observed(entry, wire) for entry in entries])


def _decode_hex(found: Found, file: Any, wire: Channel[Any], port: int | None, output: Output) -> None:
    from ..traffic.conversation import Conversation
    from ..traffic.hex import read_hex

    def blocks() -> Iterator[Any]:
        encoding = "utf-16" if file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"  # as PowerShell saves
        try:
            with io.TextIOWrapper(file, encoding, "replace") as lines:
                yield from read_hex(lines)
        except ValueError as error:
            output.complain(str(error))

    first = list(islice(rest := blocks(), 1))
    if first and (link := first[0].link) is not None:
        account = CaptureStats()

        def batches() -> Iterator[list[Packet]]:
            for block in chain(first, rest):
                account.packets += 1
                yield [(None, link, block.data)]

        _decode_capture(found, batches(), account, wire.is_text, port, output)
    elif first and first[0].is_server is not None:
        heard: list[Observed] = []
        conversation = Conversation(Wire(found.protocol, text=wire.is_text), None, heard, count(1))
        for is_server in False, True:
            conversation.begins_here(is_server)
        for block in chain(first, rest):
            conversation.take(bool(block.is_server), 0, block.data)
        for is_server in False, True:
            conversation.end(is_server, 0, is_closed=True)
        output.write(heard)
    else:
        _decode_stream((block.data for block in chain(first, rest)), wire, output)


def _decode_stream(chunks: Iterable[bytes], wire: Channel[Any], output: Output) -> None:
    transcript, head = Transcript(wire), b""
    for chunk in chunks:
        head = head or chunk[:8]
        output.write([Observed(entry, wire) for entry in transcript.feed(chunk)])
    output.write([Observed(entry, wire) for entry in transcript.finish()])
    if output.left_out:
        output.note(f"Left out: {counted(output.left_out, 'other message')}.")
    if not output.counts["message"] and not output.left_out and head:
        kind = next((kind for magic, kind in _OTHER_FILES.items() if head.startswith(magic)), None)
        hint = f"It looks like a {kind} file: unpack it." if kind else "Does it need --from, --text or --hex?"
        output.complain(f"Nothing decoded. {hint}")


def _decode_capture(
    found: Found, batches: Iterable[list[Packet]], account: CaptureStats, text: bool, port: int | None, output: Output
) -> None:
    from ..traffic.capture import Capture

    _interrupt_on_sigterm()
    for heard in Capture(found.protocol, text, port, account).decode(_until_interrupted(batches, account)):
        output.write(heard)
        while account.damage:
            output.complain(account.damage.pop(0))
    summary = account.summary(output.counts)
    summary += f" Left out: {counted(output.left_out, 'other message')}." * bool(output.left_out)
    if output.counts["message"]:
        output.note(summary)
    else:
        output.complain(f"{summary} {account.contents()}".rstrip())


def _until_interrupted(batches: Iterable[list[Packet]], account: CaptureStats) -> Iterator[list[Packet]]:
    """Ctrl-C is how a live capture ends."""
    try:
        yield from batches
    except KeyboardInterrupt:
        account.damage.append("Interrupted: the rest is not read.")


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
