"""Join the fragments of IP packets."""

from collections.abc import Hashable

import msgspec

from .account import CaptureStats

TIMEOUT = 3.0  # seconds with no fragment, after which the same identification is another packet's
MAX_WAITING = 1024


class _Pieces(msgspec.Struct):
    time: float
    by_offset: dict[int, tuple[bytes, int]] = {}
    size: int | None = None
    held: int = 0
    packets: int = 0


class Fragments:
    def __init__(self, account: CaptureStats) -> None:
        self._account = account
        self._waiting: dict[Hashable, _Pieces] = {}

    def add(
        self, key: Hashable, time: float, offset: int, data: bytes, length: int, is_last: bool, packets: int
    ) -> tuple[bytes, int, int] | None:
        """Once the packet is whole: the part of it that was captured, its length, and its number of fragments."""
        if (pieces := self._waiting.get(key)) and (
            time - pieces.time > TIMEOUT or pieces.by_offset.get(offset, (data,))[0] != data
        ):
            self._give_up(key)
        elif pieces is None and len(self._waiting) >= MAX_WAITING:
            self._give_up(next(iter(self._waiting)))
        pieces = self._waiting.setdefault(key, _Pieces(time))
        pieces.time = time
        if offset not in pieces.by_offset:
            pieces.held += length
        pieces.by_offset[offset] = data, length
        pieces.packets += packets
        pieces.size = offset + length if is_last else pieces.size
        if pieces.size is None or pieces.held < pieces.size:
            return None
        whole, reach = bytearray(), 0
        for start, (piece, size) in sorted(pieces.by_offset.items()):
            if start > reach:
                return None
            whole += piece[len(whole) - start :] if start <= len(whole) else b""
            reach = max(reach, start + size)
        del self._waiting[key]
        return bytes(whole), pieces.size, pieces.packets

    def finish(self) -> None:
        for key in list(self._waiting):
            self._give_up(key)

    def _give_up(self, key: Hashable) -> None:
        self._account.passed["fragments of packets that never became whole"] += self._waiting.pop(key).packets
