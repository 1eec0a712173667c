"""Hex as people paste it: plain, as a dump, or as source code."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, dropwhile, islice, tee
from typing import TextIO

from .dumps import Block, begins_dump, read_dump
from .literals import DECIMALS, begins_literal, may_be_decimal, read_literals
from .pasted import link_of

PIECE = 1 << 18  # characters of a line read at once; any datagram fits
SEPARATORS = " \t,:;-"
_TOKEN = re.compile(r"(?:0x|\\x)?((?:(?!0x)[0-9a-f])+)|[\s,:;-]+|(.)", re.IGNORECASE)
_NOT_HEX = re.compile(r"\s*(```|\$ |>>> )")  # a fence or a prompt, copied along with it


def read_hex(stream: TextIO) -> Iterator[Block]:
    """Plain hex gives a block for each line, as it comes. Raises `ValueError`, naming the line."""
    pieces, ahead = tee(dropwhile(lambda piece: not piece[1].strip(), _numbered(stream)))
    number, first = next(ahead, (1, ""))
    try:
        is_dump = begins_dump(first, (text for _, text in ahead if text.strip()))
    except ValueError as error:
        raise ValueError(f"line {number}: {error}") from None
    del ahead  # or it would keep every line
    if is_dump:
        yield from _as_packets(read_dump(pieces))
    elif begins_literal(first):
        yield from _as_packets(read_literals("".join(chain(["\n" * (number - 1)], (text for _, text in pieces)))))
    else:
        lines = _read_plain(pieces)
        yield from chain(_as_packets(list(islice(lines, 1))), lines)


def _as_packets(blocks: list[Block]) -> list[Block]:
    """If any block is recognised as a whole packet, give them all its link type."""
    link = next((found for block in blocks if (found := link_of(block.data)) is not None), None)
    return [block._replace(link=link) for block in blocks]


def _numbered(stream: TextIO) -> Iterator[tuple[int, str]]:
    number = 1
    for piece in iter(partial(stream.readline, PIECE), ""):
        yield number, "\n" if _NOT_HEX.match(piece) else piece.replace("\xa0", " ")
        number += piece.endswith("\n")


def _read_plain(pieces: Iterator[tuple[int, str]]) -> Iterator[Block]:
    number, carried, is_hex = 1, "", False
    for number, piece in pieces:
        text, carried = carried + piece, ""
        if len(piece) == PIECE and not piece.endswith("\n"):
            cut = _safe_cut(text)
            text, carried = text[:cut], text[cut:]
        if not is_hex and (words := re.findall(r"[^\s,;]+", text)):
            is_hex = not all(word.isdigit() and len(word) < 4 and word == str(int(word)) for word in words)
            if may_be_decimal(words) and ("," in text or len({*map(len, words)} | {2}) > 1):
                raise ValueError(f"line {number}: {DECIMALS}")
        if "," in text and "x" in text.lower() and re.search(r"(?:^|,)\s*[1-9]\d\d?\s*(?:,|$)", text):
            raise ValueError(f"line {number}: {DECIMALS}")
        if data := _parse(text, number):
            yield Block(data)
    if data := _parse(carried, number):
        yield Block(data)


def _safe_cut(text: str) -> int:
    """Where a long line can be cut without splitting a byte: before its last word, or at an even digit."""
    last_word = max(text.rfind(start) for start in (*SEPARATORS, "0x", "0X", "\\x"))
    return last_word if last_word > 0 else len(text) - 2 - len(text.lstrip(SEPARATORS)) % 2


def _parse(text: str, number: int) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        pass
    data = bytearray()
    for digits, stray in _TOKEN.findall(text):
        if stray == "*":
            raise ValueError(f"line {number}: with no offsets, * does not say how much is left out. Dump it with -v")
        if stray:
            raise ValueError(f"line {number}: {stray!r} is not a hex digit")
        if len(digits) % 2 and len(digits) > 1:
            raise ValueError(f"line {number}: {digits[:20]!r} has an odd number of digits")
        data += bytes.fromhex(digits.zfill(2) if digits else "")
    return bytes(data)
