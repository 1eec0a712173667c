"""A protocol with every kind of exchange, matched in order or by id, and its handlers, plain and async."""

import asyncio
from functools import cache
from typing import Annotated

from construct import GreedyBytes, GreedyString, Int16ub, Int32ub, Struct

from wireproto import FRAME, HEADER, Frames, Handler, Message, Parts, Protocol

Number = Annotated[int, Int32ub]
MISSING = 404
PART = bytes(60_000)


class Tagged(Message, kw_only=True):
    id: Annotated[int, HEADER] = 0


class Get(Tagged, tag=1):
    number: Number


class Hold(Get, tag=2):
    """Answered only once the next message comes."""


class Poke(Get, tag=3):
    """A push comes before its reply."""


class List(Get, tag=4):
    """That many rows."""


class Fetch(Get, tag=5):
    """That many large rows."""


class Put(Get, tag=6):
    data: Annotated[bytes, GreedyBytes] = b""


class Note(Put, tag=7):
    """Stored with no reply."""


class Ask(Get, tag=8):
    """Answered, though `replies` does not say so."""


class Crash(Tagged, tag=9):
    pass


class Value(Tagged, tag=0x81):
    number: Number


class Push(Value, tag=0x82):
    pass


class Row(Value, tag=0x83):
    data: Annotated[bytes, GreedyBytes] = b""


class End(Tagged, tag=0x84):
    pass


class Error(Tagged, tag=0xFF):
    reason: Annotated[str, GreedyString("utf8")]


class InOrder(Protocol[Get | Hold | Poke | List | Fetch | Put | Note | Ask | Crash, Value | Push | Row | End | Error]):
    framing = Frames(Struct("id" / Int16ub) + FRAME)
    replies = {Get | Hold | Poke | Put: Value | Error, List | Fetch: Parts(Row, last=End)}
    errors = Error


class ById(InOrder):
    request_id = "id"


class Depot:
    def __init__(self):
        self.stored, self.departures = [], 0


class Clerk(Handler[InOrder]):
    shared: Depot
    held = None

    def answer(self, *replies):
        if self.held:
            self.send(Value(self.held.number, id=self.held.id))
            self.held = None
        for reply in replies:
            self.send(reply)

    def on_get(self, get):
        self.answer(Error("missing") if get.number == MISSING else Value(get.number))

    def on_hold(self, hold):
        self.answer()
        self.held = hold

    def on_poke(self, poke):
        self.answer(Push(poke.number), Value(poke.number))

    def on_list(self, request):
        self.answer(*map(Row, range(request.number % 400)), Error("missing") if request.number == MISSING else End())

    def on_fetch(self, fetch):
        self.answer(*(Row(index, PART) for index in range(fetch.number)), End())

    def on_put(self, put):
        self.shared.stored.append(put.number)
        self.answer(Value(put.number))

    def on_note(self, note):
        self.shared.stored.append(note.number)
        self.answer(*[Error("no such note")] * (note.number == MISSING))

    on_ask = on_get

    def on_crash(self, crash):
        raise RuntimeError("as asked")

    def left(self):
        self.shared.departures += 1


@cache
def clerk(protocol, is_async=False):
    def waiting(method):
        async def wrapper(self, message):
            await asyncio.sleep(0)
            method(self, message)

        return wrapper

    methods = {name: waiting(method) for name, method in vars(Clerk).items() if name.startswith("on_") and is_async}
    cls = type("Clerk", (Clerk,), methods)
    cls.protocol = protocol
    return cls
