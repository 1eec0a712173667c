"""Bit fields whose places are known only at run time, and whole-buffer transforms, for generated code.

Positions and sizes count bits. In encoding, each bit takes a byte, as in construct, until `pack_bits` packs them. That
byte is 0 or 1, or the ASCII digit.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_FLAGS = [tuple(bit == "1" for bit in f"{byte:08b}") for byte in range(256)]
_TO_DIGITS = bytes.maketrans(b"\0\1", b"01")


def bits_at(data: bytes, position: int, size: int) -> int:
    return int.from_bytes(data[position >> 3 : position + size + 7 >> 3]) >> (-(position + size) & 7) & (1 << size) - 1


def signed_as(number: int, size: int) -> int:
    """An unsigned number of `size` bits, read as two's complement."""
    return (number ^ 1 << size - 1) - (1 << size - 1)


def bytes_swapped(number: int, size: int) -> int:
    if size % 8:
        raise ValueError("only whole bytes can be swapped")
    return int.from_bytes(number.to_bytes(size >> 3), "little")


def flags_at(data: bytes, position: int, count: int) -> tuple[bool, ...]:
    flags = tuple(chain.from_iterable(map(_FLAGS.__getitem__, data[position >> 3 : position + count + 7 >> 3])))
    return flags[position & 7 : (position & 7) + count]


def numbers_at(data: bytes, position: int, count: int, size: int, signed: bool) -> tuple[int, ...]:
    numbers: list[int] = []
    mask = (1 << size) - 1
    for first in range(0, count, 64):  # in batches, since a shift takes time in proportion to the number's size
        width = min(64, count - first) * size
        word = bits_at(data, position + first * size, width)
        numbers += [word >> shift & mask for shift in range(width - size, -1, -size)]
    sign = 1 << size - 1
    return tuple([(number ^ sign) - sign for number in numbers] if signed else numbers)


def number_to_bits(number: Any, size: int, signed: bool, swapped: bool = False) -> bytes:
    if not (isinstance(number, int) and size > 0 and -(signed << size - 1) <= number < 1 << size - signed):
        raise ValueError("it does not fit")
    number &= (1 << size) - 1
    return bin((bytes_swapped(number, size) if swapped else number) | 1 << size)[3:].encode()


def numbers_to_bits(numbers: Sequence[Any], size: int, signed: bool) -> bytes:
    if numbers and not (-(signed << size - 1) <= min(numbers) and max(numbers) < 1 << size - signed):
        raise ValueError("one does not fit")
    mask, lead = (1 << size) - 1, 1 << size
    return "".join([bin(number & mask | lead)[3:] for number in numbers]).encode()


def bytes_to_bits(data: bytes) -> bytes:
    return bin(int.from_bytes(data) | 1 << 8 * len(data))[3:].encode()


def pack_bits(bits: bytes) -> bytes:
    if len(bits) % 8:
        raise ValueError("the bits do not fill their last byte")
    return int(bits.translate(_TO_DIGITS) or b"0", 2).to_bytes(len(bits) >> 3)


def xor(data: bytes, pad: Any) -> bytes:
    if isinstance(pad, int):
        pad = bytes([pad])
    elif type(pad) is not bytes:
        raise TypeError("the pad must be an integer or bytes")
    if not pad:
        return data
    stream = pad * (len(data) // len(pad) + 1)
    return (int.from_bytes(data) ^ int.from_bytes(stream[: len(data)])).to_bytes(len(data))


def rotate(data: bytes, amount: int, group: int) -> bytes:
    """Rotate each `group` of bytes to the left by `amount` bits."""
    if group < 1 or len(data) % group:
        raise ValueError("the data is not a whole number of groups")
    width, whole, count = 8 * group, int.from_bytes(data), len(data) // group
    amount %= width
    wrapped = int.from_bytes(((1 << amount) - 1).to_bytes(group) * count)  # the low `amount` bits of each group
    high = (whole << amount) & ~wrapped & ((1 << width * count) - 1)
    low = (whole >> (width - amount)) & wrapped
    return (high | low).to_bytes(len(data))
