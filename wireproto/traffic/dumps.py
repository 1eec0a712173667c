"""Dumps with offsets, as xxd, hexdump, od, tcpdump and Wireshark print them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

MAX_REPEATED = 64 << 20  # bytes that one `*` stands for
_ROW = re.compile(r"(\s*)(?:0x)?([0-9a-f]{4,16})(:?)(?:\s+(\S.*?))?\s*$", re.IGNORECASE)
_GROUPS = re.compile(r"[0-9a-f]+(?:(?: +|-)[0-9a-f]+)*", re.IGNORECASE)
_GAP = re.compile(r"\s{2,}|\s(?=[|>])|\t")
# What tcpdump, tshark and Wireshark print between packets.
_HEADING = re.compile(
    r"\s*(\d\d:\d\d:\d\d(\.\d| IP)|\d{9,}\.\d|\d{4}-\d\d-\d\d \d\d:|IP6? |Frame \(|tcpdump: |reading |listening )"
)
_DERIVED = re.compile(r"(?!Frame \()\w.* \(\d+ bytes?\):\s*$")  # tshark shows again what it has joined or unpacked
_FOOTER = re.compile(r"\s*(\d+ packets? |={9,}$|(Follow|Filter|Node [01]): )")
_SHOWN_AS = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))


class Block(NamedTuple):
    """Bytes that were shown as one piece: a file, a packet, or one side's turn."""

    data: bytes
    is_server: bool | None = None
    link: int | None = None
    """The link type, if it is a whole packet."""


class _Row(NamedTuple):
    line: int
    indent: int
    offset: str
    data: bytes
    swapped: bytes | None
    """Its bytes if its groups are little-endian, when its text column fits both byte orders."""
    is_little: bool
    """Whether its text column fits only little-endian groups."""
    width: int
    """The bytes in each group, if the last group may be padded with zeros; otherwise 1."""
    follows_repeat: bool
    is_in_hex: bool
    """Whether its offset is certainly hexadecimal."""
    text: str


def begins_dump(first: str, second: Iterator[str]) -> bool:
    """Whether `first` begins a dump. Raises `ValueError` if it could be either a dump or plain hex.

    It takes a line from `second` only if the first leaves doubt, so that piped input is not held up.
    """
    if _HEADING.match(first) or _FOOTER.match(first):
        return True
    if not (row := _ROW.match(first)) or not row[4]:
        return False
    groups, has_text = row[4].split(), _GROUPS.fullmatch(row[4]) is None and _GAP.search(row[4]) is not None
    if has_text or len(row[2]) == 7 or (row[3] and (len(row[2]) != len(groups[0]) or "0x" in first)):
        return True
    following = next(second, "")
    if following.strip() == "*":
        return True
    if (later := _ROW.match(following)) and len(later[2]) == len(row[2]) and _GROUPS.fullmatch(row[4]):
        size = len(re.sub(r"[ -]", "", row[4])) // 2
        for radix in 16, 8, 10:
            with suppress(ValueError):
                if int(later[2], radix) - int(row[2], radix) in (size, size - (not later[4])):
                    return True
    is_set_apart = re.match(r"\s*\w+(:|\s\s)", first) is not None
    if len(row[2]) > len(groups[0]) == len(groups[-1]) and (is_set_apart or not int(row[2], 16)):
        if not is_set_apart:
            raise ValueError(f"{row[2]} may be a dump's offset: leave it out, or if it is data, part its bytes")
        return True
    return False


def read_dump(lines: Iterable[tuple[int, str]]) -> list[Block]:
    """The blocks of a dump, from its numbered lines. Raises `ValueError`."""
    blocks: list[list[_Row]] = []
    is_repeat, is_new, is_derived = False, True, False
    for number, line in lines:
        if is_derived := bool(_DERIVED.match(line)) or (is_derived and bool(_ROW.match(line))):
            is_new = True
        elif line.strip() == "*":
            is_repeat = True
        elif (match := _ROW.match(line)) and not _HEADING.match(line):
            row = _row(number, match, is_repeat)
            if is_new or not row.offset.strip("0") or row.indent != blocks[-1][-1].indent:
                blocks.append([])
            blocks[-1].append(row)
            is_repeat = is_new = False
        elif _HEADING.match(line) or _FOOTER.match(line):
            is_new = True
        elif line.strip() and not (is_new and line[:1].isspace()):
            raise ValueError(f"line {number}: {line.strip()[:30]!r} is no row of a dump")
    blocks = [_in_one_order(rows) for rows in blocks]
    indents = sorted({rows[0].indent for rows in blocks})
    has_sides = len(indents) == 2 and indents[1] - indents[0] in (1, 4)  # Wireshark's Follow Stream indents the server
    return [Block(_joined(rows), rows[0].indent > indents[0] if has_sides else None) for rows in blocks]


def _row(number: int, match: re.Match[str], is_repeat: bool) -> _Row:
    indent, offset, colon, rest = match.groups("")
    if readings := _readings_by_text(rest):
        data, width, has_text = readings.get(False, readings.get(True, b"")), 1, True
    else:
        data, width, has_text = _bytes_in(rest, number, is_in_order=bool(colon) or len(offset) == 4)
    is_in_hex = bool(colon) or (has_text and len(offset) != 7)
    is_little = [*readings] == [True]
    swapped = readings[True] if len(readings) == 2 else None
    return _Row(number, len(indent), offset, data, swapped, is_little, width, is_repeat, is_in_hex, rest)


def _in_one_order(rows: list[_Row]) -> list[_Row]:
    """Choose one byte order for all the rows, since a row of unprintable bytes fits both.

    If no row decides it, groups of two bytes are big-endian, as xxd and tcpdump print them.
    """
    if any(row.is_little for row in rows):
        return [row._replace(data=row.swapped or row.data) for row in rows]
    filled = [row for row in rows if row.data]
    is_open = all(row.swapped for row in filled) and any(row.swapped != row.data for row in filled)
    if is_open and (len(filled[0].text.split()[0]) > 4 or len(rows[0].offset) == 7):
        raise ValueError(f"line {rows[0].line}: its words may be in either byte order. Dump single bytes")
    return rows


def _gaps_in(text: str) -> list[re.Match[str]]:
    """Where the hex may end."""
    return [gap for gap in _GAP.finditer(text) if _GROUPS.fullmatch(text, 0, gap.start())]


def _readings_by_text(text: str) -> dict[bool, bytes]:
    """The readings of a row that agree with its text column, keyed by whether the groups are little-endian."""
    readings: dict[bool, bytes] = {}
    for gap in takewhile(lambda _: not readings, _gaps_in(text)):
        groups = re.split(r" +|-", text[: gap.start()])
        column = re.sub(r"[^!-~]", ".", text[gap.end() :].replace(" ", ""))
        for is_little in False, True:
            with suppress(ValueError):
                data = _from_groups(groups, is_little)
                for size in range(len(data), len(data) - (len(groups[-1]) // 2 if is_little else 1), -1):
                    shown = data[:size].translate(_SHOWN_AS).decode().replace(" ", "")
                    if column in (shown, f"|{shown}|", f">{shown}<"):
                        readings.setdefault(is_little, data[:size])
    return readings


def _bytes_in(text: str, number: int, is_in_order: bool) -> tuple[bytes, int, bool]:
    """A row's bytes, the width of its groups, and whether it has a text column."""
    cuts = _gaps_in(text)
    has_text = bool(text) and not _GROUPS.fullmatch(text)
    if has_text and not cuts:
        raise ValueError(f"line {number}: {text[:30]!r} is not hex. With od, give -t x1")
    digits = text[: cuts[-1].start()] if has_text else text
    groups = re.split(r" +|-", digits) if digits else []
    widths = {len(group) for group in groups}
    is_octal = not is_in_order and widths in ({3}, {6})
    is_spaced_out = len(groups) > 2 and max(widths) == 2 and not re.search(r"\w[ -]\w", digits)
    if not is_octal and (is_spaced_out or any(width % 2 for width in widths)):
        raise ValueError(f"line {number}: these are not hex bytes, but decimals or letters. With od, give -t x1")
    if is_octal:
        if widths == {3} and not all(re.fullmatch(r"[0-3][0-7][0-7]", group) for group in groups):
            raise ValueError(f"line {number}: these are not hex bytes, but decimals. With od, give -t x1")
        return b"".join(int(group, 8).to_bytes(len(group) // 3, "little") for group in groups), max(widths) // 3, False
    return _from_groups(groups, not is_in_order), 1 if is_in_order else max(widths, default=2) // 2, has_text


def _from_groups(groups: list[str], is_little: bool) -> bytes:
    return b"".join(bytes.fromhex(group)[:: -1 if is_little else 1] for group in groups)


def _joined(rows: list[_Row]) -> bytes:
    """The bytes of a block. Its offsets may be hex, octal or decimal, but usually only one fits all the rows."""
    results = [_joined_in(radix, rows) for radix in ((16,) if rows[0].is_in_hex else (16, 8, 10))]
    readings = {result for result in results if isinstance(result, bytes)}
    if len(readings) > 1:
        raise ValueError(f"line {rows[0].line}: its offsets may be hex or octal. Dump it again with -v")
    if not readings:
        row = max(result for result in results if isinstance(result, _Row))
        raise ValueError(f"line {row.line}: offset {row.offset} does not follow from the row before it")
    return readings.pop()


def _joined_in(radix: int, rows: list[_Row]) -> bytes | _Row:
    """The bytes of `rows` if their offsets are in `radix`, or else the first row that does not fit."""
    data, previous, first = bytearray(), rows[0], None
    for row in rows:
        try:
            offset = int(row.offset, radix)
        except ValueError:
            return row
        first = offset if first is None else first
        missing = offset - first - len(data)
        if row.follows_repeat and previous.data and 0 < missing <= MAX_REPEATED and missing % len(previous.data) == 0:
            data += previous.data * (missing // len(previous.data))
        elif not row.data and -previous.width < missing < 0 and not any(data[missing:]):
            del data[missing:]
        elif missing or row.follows_repeat:
            return row
        data += row.data
        previous = row
    return bytes(data)
