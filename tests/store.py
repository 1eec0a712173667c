"""The binary protocol that the `store` servers in targets/ speak. The fuzzer has no referee for it."""

from typing import Annotated

from construct import (
    GreedyBytes,
    GreedyString,
    Int8ub,
    Int16ub,
    Int32sb,
    Int64sb,
    OneOf,
    PascalString,
    Prefixed,
    PrefixedArray,
)

from wireproto import ANY, CLOSED, SAME, Message, Protocol

Key = Annotated[str, PascalString(Int8ub, "utf8")]
Blob = Annotated[bytes, Prefixed(Int16ub, GreedyBytes)]
Version = Annotated[int, OneOf(Int8ub, range(1, 4))]


class Open(Message, tag=0x01):
    version: Version


class Put(Message, tag=0x02):
    key: Key
    value: Blob


class Get(Message, tag=0x03):
    key: Key


class Sum(Message, tag=0x04):
    numbers: Annotated[tuple[int, ...], PrefixedArray(Int8ub, Int32sb)]


class Close(Message, tag=0x05):
    pass


class Opened(Message, tag=0x81):
    version: Version


class Stored(Message, tag=0x82):
    size: Annotated[int, Int16ub]


class Found(Message, tag=0x83):
    value: Blob


class Missing(Message, tag=0x84):
    pass


class Total(Message, tag=0x85):
    total: Annotated[int, Int64sb]


class Error(Message, tag=0xFF):
    code: Annotated[int, Int8ub]
    text: Annotated[str, GreedyString("utf8")]


class Store(Protocol[Open | Put | Get | Sum | Close, Opened | Stored | Found | Missing | Total | Error]):
    states = {
        "new": {Open: "opening"},
        "opening": {Opened: "open"},
        "open": {Put | Get | Sum: "asked"},
        "asked": {Stored | Found | Missing | Total: "open"},
        ANY: {Error: SAME, Close: CLOSED},
    }
    replies = {Open: Opened, Put: Stored, Get: Found | Missing, Sum: Total}
    errors = Error
    goodbye = Close()
