"""A small protocol that exercises the server."""

import asyncio
import threading
from typing import Annotated

from construct import GreedyBytes, GreedyString, Int16ub

from wireproto import Handler, Message, Protocol


class Echo(Message, tag=1):
    data: Annotated[bytes, GreedyBytes]


class Later(Echo, tag=2):
    pass


class Shout(Echo, tag=3):
    pass


class Inflate(Message, tag=4):
    size: Annotated[int, Int16ub]


class Do(Message, tag=5):
    code: Annotated[str, GreedyString("utf8")]


class Refused(Message, tag=255):
    reason: Annotated[str, GreedyString("utf8")]


class Echoing(Protocol[Echo | Later | Shout | Inflate | Do, Echo | Refused]):
    errors = Refused


class Echoer(Handler[Echoing]):
    def on_echo(self, message):
        self.send(message)

    async def on_later(self, message):
        await asyncio.sleep(0)
        if not message.data:
            raise ValueError("nothing to echo")
        self.send(Echo(message.data + b"!"))

    def on_shout(self, message):
        self.broadcast(Echo(message.data))

    def on_inflate(self, message):
        self.send(Echo(bytes(message.size)))

    def on_do(self, message):
        return ACTIONS[message.code](self)

    def refuse(self, fault):
        self.send(Refused(fault.reason))


def block():
    print("blocked", flush=True)
    threading.Event().wait()


ACTIONS = {
    "block a thread": lambda handler: asyncio.to_thread(block),
    "block the loop": lambda handler: block(),
    "certificate": lambda handler: handler.send(Echo(handler.certificate["subject"][0][0][1].encode())),
    "dump": lambda handler: [handler.send(Echo(bytes(60_000))) for _ in range(300)] and None,
    "address": lambda handler: handler.send(Echo(handler.address[0].encode())),
    "remind": lambda handler: handler.after(5, lambda: handler.broadcast(Echo(b"ding"))) and None,
    "wait": lambda handler: setattr(handler, "waiting", True),
    "close": lambda handler: handler.close(),
    "return": lambda handler: Echo(b""),
}
