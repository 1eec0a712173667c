"""`Sizes`: the largest messages that a server has accepted. It may have a limit above those, and close for it."""

from collections.abc import Iterator
from typing import Any

from .paths import name_of, values_in
from .peer import Sent

MODEST_SIZE = 1024  # bytes, which every server is expected to take


class Sizes:
    def __init__(self) -> None:
        self.is_unlimited = False
        """Set to replay a finding, whose sizes were known to be accepted when it was confirmed."""
        self._largest: dict[tuple[type[Any], str], int] = {}

    def accept(self, sent: Sent) -> None:
        for key, size in _sizes_of(sent):
            self._largest[key] = max(size, self._largest.get(key, 0))

    def are_exceeded_by(self, sent: Sent) -> bool:
        return not self.is_unlimited and any(size > self._largest.get(key, 0) for key, size in _sizes_of(sent))


def _sizes_of(sent: Sent) -> Iterator[tuple[tuple[type[Any], str], int]]:
    """Of the whole message and of each field, since a name and a body seldom have the same limit."""
    if len(sent.part.data) > MODEST_SIZE:
        yield (cls := type(sent.message), ""), len(sent.part.data)
        for path, value in values_in(sent.message):
            if type(value) in (str, bytes, tuple):
                yield (cls, name_of(path)), len(value)
