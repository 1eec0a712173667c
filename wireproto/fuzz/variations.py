"""Values for one field at which a server is likely to slip."""

import enum
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any

from ..testing.inventor import LETTERS
from .words import WELL_KNOWN

WIDTHS = (7, 8, 15, 16, 24, 31, 32, 63, 64)
SIZES = sorted({(1 << bits) + step for bits in range(17) for step in (-1, 0, 1)} | {100, 1000, 10_000})
MAX_ITEMS, MAX_SWEPT = 1025, 500
OVERHEAD = 24  # the most that a frame is taken to add to a field

Fits = Callable[[Any], bool]
"""Whether the field can hold a value."""


class Variations:
    def __init__(self, random: Random) -> None:
        self._random = random
        # Each has two ranks: 0 for the well-known values, and 1 for the program's and the user's.
        self._words: list[list[bytes]] = [[], []]
        self._numbers: list[list[int]] = [[], []]
        self._limits: dict[Any, tuple[int, int]] = {}
        self._asked: Counter[Any] = Counter()
        self._queues: dict[Any, list[Any]] = {}
        self.add(WELL_KNOWN, 0)

    def add(self, words: Iterable[bytes | int], rank: int = 1) -> None:
        for word in words:
            if isinstance(word, bytes):
                self._words[rank].append(word)
            else:
                self._numbers[rank].append(word)

    def vary(self, value: Any, field: Any, fits: Fits, nearby: Sequence[int]) -> Any:
        """`field` is a key for what is learnt of it. `nearby` has numbers and lengths of this conversation."""
        kind = type(value)
        if kind not in (int, str, bytes, tuple):
            return self._other(value)
        limits = self.limits(value, field, fits)
        if (
            kind is not tuple
            and self._random.random() < 0.45
            and (swept := self._sweep(value, field, *limits)) is not None
        ):
            return swept
        if kind is int:
            return self._number(value, *limits, nearby)
        return self._items(value, *limits) if kind is tuple else self._text(value, *limits, nearby)

    def limits(self, value: Any, field: Any, fits: Fits) -> tuple[int, int]:
        """The least and the greatest number, or length, that the field can hold."""
        self._asked[key := (field, type(value))] += 1
        # What fits depends on the message's other fields, so it is measured again, ever more seldom.
        if key not in self._limits or (self._asked[key].bit_count() == 1 and fits(value)):
            low, high = _range(fits) if type(value) is int else _lengths(value, fits)
            lowest, highest = self._limits.get(key, (low, high))
            self._limits[key] = min(low, lowest), max(high, highest)
        return self._limits[key]

    def wrapping_pair(self) -> tuple[int, int]:
        """Two numbers whose product just passes a power of two."""
        bits = self._random.choice(WIDTHS)
        first = self._random.choice([bits // 2, self._random.randint(1, bits - 1)])
        return 1 << first, (1 << bits - first) + self._random.choice([0, 0, 1])

    def _sweep(self, value: Any, field: Any, low: int, high: int) -> Any:
        """The likeliest values, each in its turn, since chance would take long to try them all."""
        style = self._random.randrange(3)
        if not (queue := self._queues.setdefault((field, type(value), style), [])):
            rounds = [1 << bits for bits in range(high.bit_length() + 1)]
            if style == 0:
                queue += rounds
            elif style == 1:
                queue += [number + step for number in rounds for step in (-1, 1)] + self._numbers[1][:MAX_SWEPT]
            else:
                ranks: Any = self._numbers if type(value) is int else self._words
                queue += ranks[0] + ranks[1][:MAX_SWEPT]
            queue[:] = [item for item in queue if low <= (item if type(item) is int else len(item)) <= high]
            self._random.shuffle(queue)
        if not queue or type(value) is int:
            return queue.pop() if queue else None
        text = b"a" * item if type(item := queue.pop()) is int else item
        return text.decode(errors="ignore") if type(value) is str else text

    def _number(self, value: int, low: int, high: int, nearby: Sequence[int]) -> int:
        random = self._random
        for _ in range(8):
            other, step = random.choice(nearby or [value]), random.choice((-1, 0, 0, 1))
            whole = 1 << random.choice((high.bit_length(), random.choice(WIDTHS)))
            match random.randrange(12):
                case 0 | 1:
                    number = random.choice((0, 0, 1, 1, 2, 3, random.randrange(20), random.randrange(300)))
                case 2:
                    number = random.choice((low, high, high, low + 1, high - 1, -1, random.randint(low, high)))
                case 3:
                    number = (1 << random.randint(1, max(1, high.bit_length()))) + step
                case 5:
                    number = self._pick(self._numbers) + step
                case 6 | 7:
                    number = random.choice((other, other, value, other - value)) + step
                case 4 | 8:  # so that their sum wraps
                    number = whole - other + random.choice((step, random.randint(0, 8)))
                case 9:
                    number = high + 1 - random.choice((other, other // 2, random.randint(1, 16)))
                case 10:  # so that their product wraps
                    number = -(-whole // max(2, other)) + step
                case _:
                    number = (1 << random.choice(WIDTHS)) + random.choice((step, random.randrange(20)))
            if low <= number <= high:
                return number
        return random.randint(low, high)

    def _text(self, value: Any, shortest: int, longest: int, nearby: Sequence[int]) -> Any:
        random, is_text = self._random, isinstance(value, str)
        word: Any = self._pick(self._words)
        word = word.decode(errors="ignore") if is_text else word
        varied: Any
        match random.randrange(12):
            case 0 | 1 | 2:
                varied = word
            case 3:
                varied = word + value[:40]
            case 4:
                at = random.choice((len(value), random.randint(0, len(value))))
                varied = value[:at] + word + value[at:]
            case 5:  # so that a comparison byte by byte can be followed
                at, letter = random.randint(0, min(len(value), 12)), self._letter(word)
                varied = value[:at] + letter + value[at + random.randrange(2) :]
            case 6:
                varied = random.choice((value[:0], value[:1], value[:-1], value.swapcase(), word * 3, value * 2))
            case 7 if not is_text:
                varied = random.randbytes(random.choice((len(value), random.randint(1, 40))))
            case _:
                fill = random.choice((word, value[:1], value[:1], "a" if is_text else b"a", self._letter(word)))
                size = self._size(shortest, longest, nearby)
                varied = (fill * size)[:size]
                if is_text and random.randrange(2):  # then it is the bytes that count
                    varied = varied.encode()[:size].decode(errors="ignore")
        return varied.ljust(shortest, "a" if is_text else b"\0")[:longest]

    def _letter(self, word: Any) -> Any:
        if word and self._random.randrange(3):
            return word[(at := self._random.randrange(len(word))) : at + 1]
        code = self._pick(self._numbers) if self._random.randrange(2) else self._random.randrange(256)
        return chr(code % 128) if isinstance(word, str) else bytes([code % 256])

    def _items(self, value: tuple[Any, ...], shortest: int, longest: int) -> tuple[Any, ...]:
        random = self._random
        if not value or random.randrange(2):
            return random.choice((value[:1], value[:-1], value[1:], value[::-1], value + value[-1:], value[:0]))
        size = self._size(shortest, max(1, min(longest, SIZES[-1] // len(repr(value[0])))), ())
        return value[:1] * size if len(repr(value)) > 200 or random.randrange(2) else (value * size)[:size]

    def _size(self, shortest: int, longest: int, nearby: Sequence[int]) -> int:
        random = self._random
        style = random.randrange(10)
        if style == 0:
            size = random.choice((longest, longest - 1, self._pick(self._numbers) + random.randint(-1, 1)))
        elif style == 1 and nearby:
            size = random.choice(nearby) + random.randint(-1, 1)
        elif style <= 3:  # so that the payload, or the frame, has the round size
            size = (1 << random.randint(4, max(4, longest.bit_length()))) - random.randint(1, OVERHEAD)
        else:
            size = SIZES[random.randrange(bisect_left(SIZES, longest + 1))]
        return size if shortest <= size <= longest else longest

    def _other(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self._random.choice(list(type(value)))
        if isinstance(value, float):
            return self._random.choice((0.0, -0.0, -1.0, 1e-30, 3e38, -3e38, 0.1, float("inf"), float("nan")))
        return not value if isinstance(value, bool) else value

    def _pick(self, ranks: list[list[Any]]) -> Any:
        return self._random.choice(ranks[bool(ranks[1]) and self._random.random() < 0.6])


def compared_with(value: Any, constants: Sequence[Any]) -> list[Any]:
    """Values like `value` that would pass a test against one of `constants`: whole, in part, or by their length."""
    numbers = [constant for constant in constants if type(constant) is int]
    if type(value) not in (str, bytes):
        return [number + step for number in numbers for step in (0, 1, -1)] if type(value) is int else []
    own = value.encode(errors="ignore") if type(value) is str else value
    words = [
        c.encode(errors="ignore") if type(c) is str else c for c in constants if type(c) is not int and 0 < len(c) < 64
    ]
    words += [bytes([number]) for number in numbers if 8 < number < 256]
    texts = [own[:at] + word + own[at + len(word) :] for word in words for at in range(min(len(own), 8) + 1)]
    texts += [*words, *(own + word for word in words)]
    texts += [
        own.ljust(size, b"a")[:size] for number in numbers if 0 < number < SIZES[-1] for size in (number, number + 1)
    ]
    return [text.decode(errors="ignore") if type(value) is str else text for text in dict.fromkeys(texts)]


def name_like(value: str | bytes, random: Random) -> str | bytes:
    """A random name of the same type as `value`, and of its length if that is usual for a name."""
    name = "".join(random.choices(LETTERS, k=len(value) if 4 <= len(value) <= 12 else 6))
    return name if isinstance(value, str) else name.encode()


def _range(fits: Fits) -> tuple[int, int]:
    bits = _last_that(lambda bits: fits((1 << bits) - 1), range(1, 65)) or 8
    return -(1 << bits) if fits(-1) else 0, (1 << bits) - 1


def _lengths(value: Any, fits: Fits) -> tuple[int, int]:
    item = (min(value, key=lambda item: len(repr(item))),) if value and isinstance(value, tuple) else value[:0]
    item = item if isinstance(value, tuple) else "a" if isinstance(value, str) else b"a"
    if not item:
        return 0, 300
    most = min(MAX_ITEMS, 4 * SIZES[-1] // len(repr(item))) if isinstance(value, tuple) else SIZES[-1]
    sizes = [size for size in SIZES if len(value) < size <= most]
    longest = _last_that(lambda size: fits(item * size), sizes) or len(value)
    is_fixed = longest == len(value) and not fits(value[:-1])
    if is_fixed:
        return longest, longest
    # SIZES has nothing between 32,769 and 65,535, where a 16-bit frame length puts the real limit.
    return 0, (1 << 16) - 1 if longest == (1 << 15) + 1 else longest


def _last_that(holds: Callable[[int], bool], options: Sequence[int]) -> int | None:
    count = bisect_left(options, True, key=lambda option: not holds(option))
    return options[count - 1] if count else None
