"""memcached's binary protocol, with a server. The header holds an id, and the sizes of the body's parts.

async with AsyncClient(Memcached, "localhost") as cache:
    await cache.request(Set(b"greeting", b"hello"))
    print((await cache.request(Get(b"greeting"), expect=Value)).value)
"""

import time
from enum import IntEnum
from itertools import count
from typing import Annotated, ClassVar, NamedTuple, TypeAlias

from construct import (
    Bytes,
    Check,
    Const,
    Default,
    GreedyBytes,
    Int8ub,
    Int16ub,
    Int32ub,
    Int64ub,
    Padding,
    Rebuild,
    Struct,
    len_,
    this,
)

from wireproto import ANY, HEADER, DecodeError, Duplex, Fault, Frames, Handler, Message, Parts, Protocol, Valid


def frames(magic: int) -> Frames:
    frame = Struct(
        Const(magic, Int8ub),
        "type" / Int8ub,
        "key_length" / Default(Int16ub, 0),
        "extras_length" / Default(Int8ub, 0),
        Padding(1),
        "status" / Default(Int16ub, 0),
        "length" / Rebuild(Int32ub, len_(this.payload)),
        "opaque" / Int32ub,
        "cas" / Default(Int64ub, 0),
        "payload" / Bytes(this.length),
    )
    return Frames(frame, max_size=2 << 20)


class Status(IntEnum):
    NOT_FOUND = 1
    EXISTS = 2
    TOO_LARGE = 3
    BAD_ARGUMENTS = 4
    NOT_A_NUMBER = 6
    UNKNOWN_COMMAND = 0x81


Derived: TypeAlias = Annotated[object, HEADER]
Key = Annotated[bytes, Bytes(this.key_length), Valid(rb".{1,250}")]
Rest = Annotated[bytes, GreedyBytes]
Version = Annotated[int, HEADER, "Changes with every write. A request that gives one applies only to that version."]
Expiry = Annotated[int, Int32ub, "Seconds from now, or past 30 days a Unix time; 0 for never."]
KEY_LENGTH = Rebuild(Int16ub, len_(this.key))


class Packet(Message, kw_only=True):
    opaque: Annotated[int, HEADER] = 0


class Get(Packet, tag=0x00):
    key_length: ClassVar[Derived] = KEY_LENGTH
    key: Key


class GetKeyed(Get, tag=0x0C):
    """The reply names the key."""


class GetQuietly(Get, tag=0x0D):
    """The reply names the key, and there is none for a miss."""


class Storing(Packet, kw_only=True):
    extras_length: ClassVar[Derived] = Const(8, Int8ub)
    key_length: ClassVar[Derived] = KEY_LENGTH
    cas: Version = 0
    flags: Annotated[int, Int32ub] = 0
    expiry: Expiry = 0


class Set(Storing, tag=0x01):
    key: Key
    value: Rest


class Add(Set, tag=0x02):
    """Only if the key has no value."""


class Replace(Set, tag=0x03):
    """Only if the key has a value."""


class SetQuietly(Set, tag=0x11):
    """There is a reply only if it fails."""


class Delete(Get, tag=0x04):
    cas: Version = 0


class Increment(Packet, tag=0x05, kw_only=True):
    extras_length: ClassVar[Derived] = Const(20, Int8ub)
    key_length: ClassVar[Derived] = KEY_LENGTH
    delta: Annotated[int, Int64ub] = 1
    initial: Annotated[int, Int64ub] = 0
    expiry: Annotated[Expiry, "0xFFFFFFFF fails on a key with no value, instead of giving it `initial`."] = 0
    key: Key


class Noop(Packet, tag=0x0A):
    """Its reply shows that the quiet requests before it are done."""


class Stats(Get, tag=0x10):
    key: Annotated[bytes, Bytes(this.key_length), Valid([b"", b"settings", b"items", b"slabs"])] = b""


class Reply(Packet, kw_only=True):
    status: ClassVar[Derived] = Const(0, Int16ub)
    cas: Version = 0


class Value(Reply, tag=0x00):
    extras_length: ClassVar[Derived] = Const(4, Int8ub)
    key_length: ClassVar[Derived] = KEY_LENGTH
    flags: Annotated[int, Int32ub]
    key: Annotated[bytes, Bytes(this.key_length)]
    value: Rest


class KeyedValue(Value, tag=0x0C):
    pass


class QuietValue(Value, tag=0x0D):
    pass


class Stored(Reply, tag=0x01):
    pass


class Added(Stored, tag=0x02):
    pass


class Replaced(Stored, tag=0x03):
    pass


class Deleted(Reply, tag=0x04):
    pass


class Counted(Reply, tag=0x05):
    number: Annotated[int, Int64ub]


class Done(Reply, tag=0x0A):
    pass


class Stat(Reply, tag=0x10):
    key_length: ClassVar[Derived] = KEY_LENGTH
    key: Annotated[bytes, Bytes(this.key_length)] = b""
    value: Rest = b""


class Failure(Packet, tag=ANY):
    """The reply to any request, if its status is not 0. A miss is one."""

    status: Annotated[int, HEADER, Status]
    type: Annotated[int, HEADER] = 0
    _has_failed: ClassVar[object] = Check(this.status != 0)
    reason: Rest = b""


class Memcached(
    Protocol[
        Get | GetKeyed | GetQuietly | Set | Add | Replace | SetQuietly | Delete | Increment | Noop | Stats,
        Value | KeyedValue | QuietValue | Stored | Added | Replaced | Deleted | Counted | Done | Stat | Failure,
    ]
):
    """memcached's binary protocol: getting, storing, deleting and counting."""

    port = 11211
    framing = Duplex(frames(0x80), frames(0x81))
    request_id, echoed = "opaque", ["type"]
    replies = {
        Get: Value | Failure,
        GetKeyed: KeyedValue | Failure,
        Set: Stored | Failure,
        Add: Added | Failure,
        Replace: Replaced | Failure,
        Delete: Deleted | Failure,
        Increment: Counted | Failure,
        Noop: Done | Failure,
        Stats: Parts(Stat | Failure, last=lambda part: isinstance(part, Failure) or not part.key),
    }
    refusals = {Failure: lambda failure: True}


MAX_ITEM, MONTH, NO_INITIAL = 1 << 20, 30 * 24 * 3600, 0xFFFF_FFFF


class Item(NamedTuple):
    value: bytes
    flags: int
    expires: float
    cas: int


class Cache:
    def __init__(self, capacity: Annotated[int, "Bytes to keep; past that, the oldest items go."] = 64 << 20) -> None:
        self.items: dict[bytes, Item] = {}
        self.room = capacity
        self._versions = count(1)

    def get(self, key: bytes) -> Item | None:
        if (item := self.items.get(key)) and 0 < item.expires <= time.time():
            self.delete(key)
        return self.items.get(key)

    def put(self, key: bytes, value: bytes, flags: int, expires: float) -> int:
        self.delete(key)
        self.items[key] = item = Item(value, flags, expires, next(self._versions))
        self.room -= len(key) + len(value)
        while self.room < 0:
            self.delete(next(iter(self.items)))
        return item.cas

    def delete(self, key: bytes) -> None:
        if item := self.items.pop(key, None):
            self.room += len(key) + len(item.value)


class Keeper(Handler[Memcached]):
    shared: Cache

    def on_get(self, get: Get) -> None:
        self.send(self.look_up(get, Value, b""))

    def on_get_keyed(self, get: GetKeyed) -> None:
        self.send(self.look_up(get, KeyedValue, get.key))

    def on_get_quietly(self, get: GetQuietly) -> None:
        if isinstance(found := self.look_up(get, QuietValue, get.key), Value):
            self.send(found)

    def on_set(self, set: Set) -> None:
        self.send(self.store(set, Stored))

    def on_add(self, add: Add) -> None:
        self.send(Failure(Status.EXISTS) if self.shared.get(add.key) else self.store(add, Added))

    def on_replace(self, replace: Replace) -> None:
        self.send(self.store(replace, Replaced) if self.shared.get(replace.key) else Failure(Status.NOT_FOUND))

    def on_set_quietly(self, set: SetQuietly) -> None:
        if isinstance(outcome := self.store(set, Stored), Failure):
            self.send(outcome)

    def on_delete(self, delete: Delete) -> None:
        if not (failure := conflict(self.shared.get(delete.key), delete.cas)):
            self.shared.delete(delete.key)
        self.send(failure or Deleted())

    def on_increment(self, increment: Increment) -> None:
        item = self.shared.get(increment.key)
        if item is None and increment.expiry == NO_INITIAL:
            self.send(Failure(Status.NOT_FOUND))
        elif item and not (item.value.isdigit() and len(item.value) <= 20):
            self.send(Failure(Status.NOT_A_NUMBER))
        else:
            number = (int(item.value) + increment.delta) % 2**64 if item else increment.initial
            flags, expires = (item.flags, item.expires) if item else (0, unix_time(increment.expiry))
            self.send(Counted(number, cas=self.shared.put(increment.key, b"%d" % number, flags, expires)))

    def on_noop(self, noop: Noop) -> None:
        self.send(Done())

    def on_stats(self, stats: Stats) -> None:
        self.send(Stat(b"curr_items", b"%d" % len(self.shared.items)))
        self.send(Stat())

    def refuse(self, fault: Fault) -> None:
        if isinstance(error := fault.cause, DecodeError) and not error.fatal:
            self.send(Failure(Status.BAD_ARGUMENTS if error.message_type else Status.UNKNOWN_COMMAND))

    def look_up(self, get: Get, reply: type[Value], key: bytes) -> Value | Failure:
        if item := self.shared.get(get.key):
            return reply(key=key, value=item.value, flags=item.flags, cas=item.cas)
        return Failure(Status.NOT_FOUND)

    def store(self, set: Set, reply: type[Stored]) -> Stored | Failure:
        if len(set.key) + len(set.value) > MAX_ITEM:
            return Failure(Status.TOO_LARGE)
        if set.cas and (failure := conflict(self.shared.get(set.key), set.cas)):
            return failure
        return reply(cas=self.shared.put(set.key, set.value, set.flags, unix_time(set.expiry)))


def conflict(item: Item | None, cas: int) -> Failure | None:
    return Failure(Status.NOT_FOUND) if item is None else None if cas in (0, item.cas) else Failure(Status.EXISTS)


def unix_time(expiry: int) -> float:
    return time.time() + expiry if 0 < expiry <= MONTH else expiry
