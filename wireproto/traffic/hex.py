"""Hex as people paste it."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TextIO

PIECE = 1 << 16  # characters of a line read at once
SEPARATORS = " \t,:;-"
_TOKEN = re.compile(r"(?:0x|\\x)?((?:(?!0x)[0-9a-f])+)|[\s,:;-]+|(.)", re.IGNORECASE)
_DUMP_OFFSET = re.compile(r"\s*(0x)?0{4,8}(: |  )")


def read_hex(stream: TextIO) -> Iterator[bytes]:
    """Raises `ValueError`, naming the line, after giving all that came before it."""
    number, carried = 1, ""
    for index, piece in enumerate(iter(partial(stream.readline, PIECE), "")):
        if index == 0 and _DUMP_OFFSET.match(piece):
            raise ValueError("line 1 starts with a dump's offset: give the bytes alone, as `xxd -p` does")
        text, carried = carried + piece, ""
        if len(piece) == PIECE and not piece.endswith("\n"):
            cut = _safe_cut(text)
            text, carried = text[:cut], text[cut:]
        yield _parse(text, number)
        number += piece.endswith("\n")
    yield _parse(carried, number)


def _safe_cut(text: str) -> int:
    """Where part of a long line can end without parting a byte: before its last word, or at an even digit."""
    last_word = max(text.rfind(start) for start in (*SEPARATORS, "0x", "0X", "\\x"))
    return last_word if last_word > 0 else len(text) - 2 - len(text.lstrip(SEPARATORS)) % 2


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
