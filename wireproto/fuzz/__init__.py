"""The fuzzer. It exports what a referee is written with; `wireproto.testing` and the command line run it."""

from .referee import Foul, Referee, Undecidable

__all__ = ["Foul", "Referee", "Undecidable"]
