"""`Tally`: what a run has reached and checked."""

from collections import Counter
from typing import Any

from .peer import Sent


class Tally:
    def __init__(self) -> None:
        self.rules: Counter[str] = Counter()
        """How often each rule was checked."""
        self.reached: Counter[tuple[str, type[Any]]] = Counter()
        self.accepted: Counter[type[Any]] = Counter()
        self.refused: Counter[type[Any]] = Counter()
        self.latest: dict[type[Any], Sent] = {}
        self.undeclared = 0
        """How many messages came that the declaration leaves out."""
        self.unanswered = 0
        """How many requests met a silence that may stand for a refusal."""
        self.messages = 0
        """How many were sent, good and bad."""

    def add(self, sent: Sent) -> None:
        cls = type(sent.message)
        (self.refused if sent.is_refused else self.accepted)[cls] += 1
        self.latest[cls] = sent
