"""Bytes as source code has them: Python's `b'...'`, and C's arrays and strings."""

import ast
import re
import warnings
from collections.abc import Iterator

from .dumps import Block

DECIMALS = "these numbers may be decimal. If so, write them as bytes([...]); if they are hex, give each a 0x"
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_COMMENT = r"/\*.*?\*/|//[^\n]*|#[^\n]*"
_START = re.compile(r"""\s*(?:[\[({]|/[*/]|#|(?:[bB][rR]?|[rR][bB])?["']|[a-zA-Z_][\w\s*.:<>,]*[\[(=])""")
_TOKEN = re.compile(
    rf"(?P<comment>{_COMMENT})|(?P<string>(?:\b[bB][rR]?|\b[rR][bB])?{_STRING})|(?P<word>-?\w+)|(?P<mark>\S)", re.DOTALL
)


def begins_literal(line: str) -> bool:
    return _START.match(line) is not None


def read_literals(text: str) -> list[Block]:
    """A block for each statement. Raises `ValueError`."""
    blocks: list[Block] = []
    for tokens in _statements(text):
        try:
            blocks += _statement(tokens)
        except (ValueError, SyntaxError) as error:
            line = text.count("\n", 0, tokens[0].start()) + 1
            raise ValueError(f"line {line}: {getattr(error, 'msg', error)}") from None
    return blocks


def may_be_decimal(numbers: list[str]) -> bool:
    """Whether they would be other bytes in decimal, and nothing shows that they are not."""
    return all(re.fullmatch(r"0|-?[1-9]\d{0,2}", number) for number in numbers) and max(map(len, numbers)) > 1


def _statements(text: str) -> Iterator[list[re.Match[str]]]:
    """The tokens of each statement. One ends at a semicolon, or with a line that closes its value."""
    tokens, depth = list[re.Match[str]](), 0
    for token in (token for token in _TOKEN.finditer(text) if not token["comment"]):
        is_closed = bool(tokens) and not depth and (tokens[-1]["string"] or tokens[-1][0] in (")", "]", "}"))
        is_continued = token[0].startswith(('"', "="))
        if token[0] == ";" or (is_closed and not is_continued and "\n" in text[tokens[-1].end() : token.start()]):
            if tokens:
                yield tokens
            tokens = []
        if token[0] != ";":
            tokens.append(token)
        depth += _depth_of(token[0])
    if tokens:
        yield tokens


def _depth_of(word: str) -> int:
    return (word in ("(", "[", "{")) - (word in (")", "]", "}"))


def _statement(tokens: list[re.Match[str]]) -> list[Block]:
    words = [token[0] for token in tokens]
    start = words.index("=") + 1 if "=" in words else 0
    peer = re.search(r"\bpeer([01])_\d", " ".join(words[:start]))  # as Wireshark's Follow Stream names its arrays
    is_server = peer[1] == "1" if peer else None
    value = tokens[start:]
    if start and len(value) == 1 and value[0]["word"]:  # the length that `xxd -i` adds
        return []
    if "fromhex" in words:
        return [Block(bytes.fromhex("".join(token[0][1:-1] for token in value if token["string"])))]
    if value and value[0]["word"] and not re.fullmatch(r"bytes|bytearray|memoryview", value[0][0]):
        raise ValueError(f"{value[0][0][:20]!r} begins neither hex nor bytes as Python or C has them")
    items = [token for token in value[bool(value and value[0]["word"]) :] if not token["mark"]]
    if stray := next((token[0] for token in value if token["mark"] and token[0] not in "()[]{},+"), None):
        raise ValueError(f"{stray!r} has no place among bytes, so some may be left out")
    if sum(map(_depth_of, words)):
        raise ValueError("a bracket is not closed")
    is_code = bool(start or (value and value[0]["word"]) or any(re.match(r"0[xX]|['\"]", item[0]) for item in items))
    numbers = [item[0] for item in items if item["word"]]
    if not is_code and numbers:
        if may_be_decimal(numbers):
            raise ValueError(DECIMALS)
        return [Block(bytes.fromhex("".join(number.zfill(2) for number in numbers)))]
    return [Block(b"".join(map(_bytes_of, items)), is_server)]


def _bytes_of(item: re.Match[str]) -> bytes:
    if item["word"]:
        digits = item[0].rstrip("uU")
        number = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
        if not -128 <= number < 256:
            raise ValueError(f"{item[0]} is not a byte")
        return bytes([number & 255])
    if item[0][0] == '"' and (escape := re.search(r"(?<!\\)(?:\\\\)*(\\x0[0-9a-fA-F]{2})", item[0])):
        raise ValueError(f"{escape[1]} is one byte in C, and two in Python. For Python's, put b before the quote")
    with warnings.catch_warnings(action="error"):  # for an escape that Python does not know
        value: bytes = ast.literal_eval(item[0] if item[0][0] not in "'\"" else f"b{item[0]}")
    return value
