"""RESP 2, the protocol of Redis. There is no length: each value shows its own end, and arrays nest.

with Client(Resp, "localhost") as redis:
    redis.request(Command.of("SET", "greeting", "hello"))
    print(redis.request(Command.of("GET", "greeting"), expect=Bulk).data)

After SUBSCRIBE, what is published looks just like a reply: on that connection, use only `send` and `receive`.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

import construct as c
from construct import Bytes, Check, Const, FocusedSeq, GreedyString, If, PrefixedArray, Rebuild, Struct, len_, this

from wireproto import MESSAGE, Digits, Frames, Line, Message, Protocol, Tagged

NUMBER, END = Line(Digits), Const(b"\r\n")
ARGUMENT = FocusedSeq("data", Const(b"$"), "size" / Rebuild(NUMBER, len_(this.data)), "data" / Bytes(this.size), END)
# Each gets one reply, at once, and leaves the server as it was but for its data. The fuzzer keeps to these.
PLAIN_COMMANDS = b"APPEND DEL ECHO EXISTS GET HGETALL HSET INCRBY LPOP LRANGE MGET PING RPUSH SADD SET TYPE".split()
Text = Annotated[str, Line(GreedyString("utf8"))]


def size_of(name: str) -> Callable[[Any], int]:
    return lambda this: -1 if this[name] is None else len(this[name])


class Command(Message, tag=b"*"):
    words: Annotated[tuple[bytes, ...], PrefixedArray(NUMBER, ARGUMENT)]
    _is_not_empty: ClassVar[object] = Check(len_(this.words) > 0)  # Redis would not answer

    @classmethod
    def of(cls, *words: bytes | str | int) -> Self:
        return cls(tuple(word if isinstance(word, bytes) else str(word).encode() for word in words))


class Simple(Message, tag=b"+"):
    text: Text


class Error(Message, tag=b"-"):
    text: Annotated[bytes, Line(c.GreedyBytes), "It may quote any bytes that were sent."]


class Integer(Message, tag=b":"):
    number: Annotated[int, NUMBER]


class Bulk(Message, tag=b"$"):
    _size: ClassVar[object] = Rebuild(NUMBER, size_of("data"))
    data: Annotated[bytes | None, If(this._size != -1, Bytes(this._size))]
    _end: ClassVar[object] = If(this._size != -1, END)


class Array(Message, tag=b"*"):
    _size: ClassVar[object] = Rebuild(NUMBER, size_of("items"))
    items: Annotated[tuple[Any, ...] | None, If(this._size != -1, Tagged(Bytes(1), lambda: Value)[this._size])]


Value = Simple | Error | Integer | Bulk | Array


class Resp(Protocol[Command, Value]):
    """RESP 2."""

    port = 6379
    framing = Frames(Struct("type" / Bytes(1), "payload" / MESSAGE), max_size=512 << 20)
    replies = {Command: Value}
    errors = Error
    valid = {Command: lambda command: command.words[0].upper() in PLAIN_COMMANDS}
    example = (
        Command.of("SET", "greeting", "hello"),
        Simple("OK"),
        Command.of("RPUSH", "sizes", 1, 2),
        Integer(2),
        Command.of("LRANGE", "sizes", 0, -1),
        Array((Bulk(b"1"), Bulk(b"2"))),
    )
