"""`wireproto encode`."""

import io
import sys
from typing import Any

import click
import msgspec

from ..errors import EncodeError, brief
from ..protocol.declaration import Side
from ..registry import Found
from ..traffic.json_lines import from_line
from . import options


@click.command()
@options.protocol_argument
@click.argument("file", type=click.File("rb"), default="-")
@options.sender_option
@options.text_option
@click.option("--hex", "is_hex", is_flag=True, help="Write hex, a line for each message.")
def encode(found: Found, file: Any, sender: Side | None, text: bool, is_hex: bool) -> int:
    """Turn JSON lines, as `decode` writes them, into bytes: {"message": "Move", "fields": {"cell": 4}}"""
    found.protocol.framing_for("client", text)
    is_hex, status = is_hex or sys.stdout.isatty(), 0  # raw bytes could steer a terminal
    for number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", "surrogateescape"), 1):
        try:
            data = from_line(line, found.protocol, text, sender) if line.strip() else b""
        except (ValueError, EncodeError, msgspec.DecodeError, RecursionError) as error:
            click.echo(f"line {number}: {brief(str(error), 400)}", err=True)
            status = 1
            continue
        sys.stdout.buffer.write(f"{data.hex(' ')}\n".encode() if is_hex and data else data)
        if not file.seekable():
            sys.stdout.flush()
    return status
