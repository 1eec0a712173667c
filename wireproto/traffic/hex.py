"""Hex as people paste it."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TextIO

_TOKEN = re.compile(r"(?:0x|\\x)?((?:(?!0x)[0-9a-f])+)|[\s,:;-]+|(.)", re.IGNORECASE)
_DUMP_OFFSET = re.compile(r"\s*(0x)?0{4,8}(: |  )")


def read_hex(stream: TextIO) -> Iterator[bytes]:
    """Raises `ValueError`, naming the line, after giving all that came before it."""
    number, carried = 1, ""
    for index, piece in enumerate(iter(partial(stream.readline, 1 << 16), "")):
        if index == 0 and _DUMP_OFFSET.match(piece):
            raise ValueError("line 1 starts with a dump's offset: give the bytes alone, as `xxd -p` does")
        text, carried = carried + piece, ""
        if len(piece) == 1 << 16 and not piece.endswith("\n"):  # a long line, perhaps cut in mid-byte
            last = re.split(r"[\s,:;-]", text[-8:])[-1]
            keep = len(last) if len(last) < 8 else len(text) - max(text.rfind("0x"), text.rfind("\\x"), 0)
            keep = keep if keep < 8 else 2 + len(re.split(r"[^0-9a-fA-F]", text)[-1]) % 2
            text, carried = text[: len(text) - keep], text[len(text) - keep :]
        yield _parse(text, number)
        number += piece.endswith("\n")
    yield _parse(carried, number)


def _parse(text: str, number: int) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        pass
    data = bytearray()
    for digits, stray in _TOKEN.findall(text):
        if stray:
            raise ValueError(f"line {number}: {stray!r} is not a hex digit")
        if len(digits) % 2 and len(digits) > 1:
            raise ValueError(f"line {number}: {digits[:20]!r} has an odd number of digits")
        data += bytes.fromhex(digits.zfill(2) if digits else "")
    return bytes(data)
