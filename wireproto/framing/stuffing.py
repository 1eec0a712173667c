"""Ways to keep a delimiter out of a frame's bytes."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..errors import DeclarationError
from ..lazy import import_extra


class Stuffing:
    """Byte stuffing: a way to keep a delimiter out of a frame, for `Delimited` and `Escaped`.

    For a scheme of your own, subclass it with `delimiter`, `stuff` and `unstuff`. The spec describes it by its
    `str()`.
    """

    delimiter: bytes
    """The bytes that separate frames."""
    opens = True
    """Whether `Delimited` sends the delimiter before each frame too, which separates the frame from earlier noise."""

    def stuff(self, frame: bytes) -> bytes:
        """`frame`, encoded so that it does not hold the delimiter."""
        raise NotImplementedError

    def unstuff(self, data: bytes) -> bytes:
        """The frame that `stuff` encoded as `data`. Raises `ValueError` if there is none."""
        raise NotImplementedError

    def dissection(self) -> dict[str, Any] | None:
        """How Wireshark undoes it, if it can."""
        return None

    def __str__(self) -> str:
        return f"stuffed by {type(self).__name__}"


class BadEscape(ValueError):
    def __init__(self, match: re.Match[bytes]) -> None:
        super().__init__(f"{match[0].hex(' ')} stands for no byte")
        self.offset = match.start()


class Escaping(Stuffing):
    """Stuffing that sends each special byte as `escape` and then a code. All bytes are given as integers.

    The special bytes are `delimiter`, `escape` and the keys of `codes`, which maps a byte to its code. Unless `codes`
    says otherwise, the code of the first two is the byte XOR `xor`. With `xor`, any other byte is accepted escaped in
    that way too. Raises `DeclarationError` if two codes are equal, or if one is another special byte.
    """

    def __init__(self, delimiter: int, escape: int, codes: Mapping[int, int] | None = None, *, xor: int = 0) -> None:
        self.delimiter, self._escape = bytes([delimiter]), bytes([escape])
        sent = {escape: escape ^ xor, delimiter: delimiter ^ xor, **(codes or {})}
        is_special = any(code in sent and (code != byte or byte in (delimiter, escape)) for byte, code in sent.items())
        if is_special or len(set(sent.values())) < len(sent):
            raise DeclarationError("give the delimiter and the escape each a code, or `xor`; no two bytes may be alike")
        self._pairs = {bytes([byte]): bytes([escape, code]) for byte, code in sent.items()}
        read = [*((byte, byte ^ xor) for byte in range(256) if xor), *sent.items()]  # those sent take precedence
        self._bytes = {bytes([escape, code]): bytes([byte]) for byte, code in read}
        self._escaped = re.compile(re.escape(self._escape) + b".?", re.DOTALL)

    def stuff(self, frame: bytes) -> bytes:
        for byte, pair in self._pairs.items():  # the escape comes first
            frame = frame.replace(byte, pair)
        return frame

    def unstuff(self, data: bytes) -> bytes:
        if self._escape not in data:
            return data
        return self._escaped.sub(self._read_pair, data)

    def dissection(self) -> dict[str, Any]:
        codes = {pair[1]: byte[0] for pair, byte in self._bytes.items()}
        return {"delimiter": self.delimiter, "escape": self._escape[0], "codes": codes}

    def _read_pair(self, match: re.Match[bytes]) -> bytes:
        if (byte := self._bytes.get(match[0])) is None:
            raise BadEscape(match)
        return byte

    def __str__(self) -> str:
        return "sent with " + ", ".join(f"{byte.hex()} as {pair.hex(' ')}" for byte, pair in self._pairs.items())


class _Cobs(Stuffing):
    delimiter = b"\0"
    opens = False

    @cached_property
    def _library(self) -> Any:
        return import_extra("cobs.cobs", "COBS", "cobs")

    def stuff(self, frame: bytes) -> bytes:
        return self._library.encode(frame)  # type: ignore[no-any-return]

    def unstuff(self, data: bytes) -> bytes:
        try:
            return self._library.decode(data)  # type: ignore[no-any-return]
        except self._library.DecodeError as error:
            raise ValueError(f"not COBS: {error}") from None

    def dissection(self) -> dict[str, Any]:
        return {"delimiter": self.delimiter, "is_cobs": True}

    def __str__(self) -> str:
        return "encoded by COBS (consistent overhead byte stuffing)"


SLIP = Escaping(0xC0, 0xDB, {0xC0: 0xDC, 0xDB: 0xDD})
"""The stuffing of RFC 1055: `c0` delimits, and `db` escapes."""
HDLC = Escaping(0x7E, 0x7D, xor=0x20)
"""The stuffing of asynchronous HDLC: `7e` delimits, and `7d` escapes a byte, XOR `20`. It adds no checksum."""
COBS = _Cobs()
"""Consistent overhead byte stuffing, with a zero after each frame and none before. It needs the `cobs` extra."""
