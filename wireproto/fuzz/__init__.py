"""The fuzzer: explore, judge, shrink and report."""

from .referee import Foul, Referee, Undecidable

__all__ = ["Foul", "Referee", "Undecidable"]
