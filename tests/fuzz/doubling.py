"""The protocol of the programs in awkward.py."""

from typing import Annotated

from construct import Int8ub, Int16ub

from wireproto import Message, Protocol


class Double(Message, tag=1):
    number: Annotated[int, Int8ub]


class Doubled(Message, tag=2):
    number: Annotated[int, Int16ub]


class Doubling(Protocol[Double, Doubled]):
    replies = {Double: Doubled}
