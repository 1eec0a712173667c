"""Words and numbers that a server may treat specially: well-known ones, and those found in files."""

import codecs
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ..protocol.declaration import AnyProtocol
from .crashes import START
from .paths import values_in

WELL_KNOWN: list[bytes | int] = [
    *b"admin root guest test user default debug null nil none true false NaN inf CON localhost password".split(),
    *b". .. ../ ../../x / // \\ ~ * ? # + $ : , ; = @ - _ ' \" ` | & [ ( { } {} {0} ${x} %s %n %x % %00 %2e".split(),
    *b"0 -1 1.5 1e999 0x10 007 4294967296 18446744073709551616 __class__ __proto__ <a> '-- .* (a+)+$".split(),
    *(b" ", b"\0", b"\n", b"\r\n", b"\t", b"\x1b[0m", b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xc0\x80", b"\x1f\x8b\x08"),
    *(text.encode() for text in ("é", "İ", "ß", "²", "٣", "\u2028", "\ufeff", "\U0001f600")),
    *(0xDEADBEEF, 0xCAFEBABE, 0xFEEDFACE, 0xDEADC0DE, 0xDEAD, 0xBEEF, 0xCAFE, 0x41414141, 0x7F000001, 0x55AA, 0xAA55),
    *(42, 60, 99, 100, 404, 500, 999, 1000, 1337, 3600, 9999, 10_000, 31_337, 86_400, 10**6, 10**9, 0x12345678),
]
SMALL_PROGRAM = 1 << 20  # a larger one has too many words to be of use, and among them commands such as "shutdown"
LONGEST_WORD = 40
LONGEST_NUMBER = 640  # digits; Python may refuse to convert more
_QUOTED = re.compile(rb""""((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'""")
_NUMBER = re.compile(rb"(?<![\w.])(?:0[xX]_*[0-9a-fA-F][0-9a-fA-F_]*|[1-9][0-9_]+)(?![\w.]*\.\d)")
_SOURCES = {".py", ".c", ".cc", ".cpp", ".h", ".go", ".rs", ".js", ".mjs", ".ts", ".java", ".rb", ".lua", ".pl", ".php"}


def words_of_file(path: Path) -> list[bytes | int]:
    """A source file's literals, a binary's strings, or else a word on each line, which may be quoted as for AFL."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    words: list[bytes | int]
    if b"\0" in data:
        words = re.findall(rb"(?<![ -~])[!-~]{3,%d}(?=\0)" % LONGEST_WORD, data)
    elif path.suffix in _SOURCES or data.startswith(b"#!"):
        texts = [_unescaped(double or single) for double, single in _QUOTED.findall(data)]
        numbers = [int(text.replace(b"_", b""), 0) for text in _NUMBER.findall(data) if len(text) <= LONGEST_NUMBER]
        words = [*(text for text in texts if len(text) <= LONGEST_WORD and text.count(b" ") < 2), *numbers]
    else:
        lines = [line.strip() for line in data.splitlines() if not line.startswith(b"#")]
        quoted = (re.fullmatch(rb'(?:[\w@]+ *= *)?"(.*)"', line) for line in lines)
        texts = [_unescaped(match[1]) if match else line for line, match in zip(lines, quoted, strict=True)]
        words = [*texts, *(int(text, 0) for text in texts if re.fullmatch(rb"-?[1-9]\d{0,19}|0x[0-9a-fA-F]+", text))]
    # A server that logged one of these would seem to have crashed.
    return [w for w in dict.fromkeys(words) if w and not (isinstance(w, bytes) and START.search(w.decode("latin-1")))]


def words_of_processes(processes: Iterable[psutil.Process]) -> list[bytes | int]:
    """The words in the scripts that `processes` run, or else in their executables."""
    files: dict[Path, None] = {}
    for process in processes:
        with suppress(psutil.Error, OSError, ValueError):
            folder, (program, *arguments) = Path(process.cwd()), process.cmdline()
            names = [name for word in arguments for name in (word, f"{word.replace('.', '/')}.py") if len(word) < 200]
            scripts = [path for name in names if (path := folder / name).suffix in _SOURCES and path.is_file()]
            is_shell = Path(program).name in ("sh", "bash", "dash") or "python" in Path(program).name
            files.update(dict.fromkeys(scripts or ([] if is_shell else [Path(process.exe())])))
    return [word for path in files if path.stat().st_size <= SMALL_PROGRAM for word in words_of_file(path)]


def words_of_declaration(protocol: AnyProtocol) -> list[bytes | int]:
    """The words in the protocol's example, and in the constants of its module."""
    constants = [value for name, value in vars(sys.modules[protocol.__module__]).items() if name.isupper()]
    listed = [sorted(value, key=repr) for value in constants if isinstance(value, list | tuple | set | frozenset)]
    return words_of_messages([*protocol.example, *constants, *(item for items in listed for item in items)])


def words_of_messages(messages: Iterable[Any]) -> list[bytes | int]:
    values = [value for message in messages for _, value in values_in(message)]
    words = [value.encode(errors="ignore") if type(value) is str else value for value in values]
    return list(dict.fromkeys(w for w in words if type(w) is int or (type(w) is bytes and 0 < len(w) <= LONGEST_WORD)))


def _unescaped(text: bytes) -> bytes:
    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if match[1] else _ESCAPES.get(match[2], match[2])

    return re.sub(rb"\\(?:x([0-9a-fA-F]{2})|(.))", byte, text)


_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0"}
