"""What has arrived at a client, and has not been received."""

from collections import deque
from typing import Any

OVERHEAD = 100  # about what a decoded message takes beyond its bytes


class Inbox(deque[Any]):
    """Messages, and errors to raise in their place. A reply that nobody waited for is held as `(reply,)`."""

    _average = 0.0

    @property
    def size(self) -> float:
        """About how many bytes it holds. Taking an item costs no bookkeeping."""
        return self._average * len(self)

    def put(self, items: list[Any], size: float) -> float:
        """Gives its new size."""
        total = self._average * len(self) + size + OVERHEAD * len(items)
        self.extend(items)
        self._average = total / len(self)
        return total


class PartsInbox(Inbox):
    """The parts of one reply."""

    is_abandoned = is_complete = False

    def __init__(self) -> None:
        super().__init__()
        self.fresh: list[Any] = []
        """The parts in the present read, until they are weighed and put."""

    def done(self) -> bool:
        return self.is_abandoned or self.is_complete

    def set_result(self, part: Any) -> None:
        self.fresh.append(part)
