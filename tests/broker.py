"""The protocol of the job queue in targets/broker.py."""

from typing import Annotated

from construct import GreedyBytes, GreedyString, Int8ub, Int16ub, Int32ub, Int64ub, PascalString, Prefixed, Struct

from wireproto import ANY, CLOSED, FRAME, HEADER, SAME, Frames, Message, Protocol

String = Annotated[str, PascalString(Int8ub, "utf8")]
Chunk = Annotated[bytes, Prefixed(Int16ub, GreedyBytes)]
U16 = Annotated[int, Int16ub]
U32 = Annotated[int, Int32ub]
U64 = Annotated[int, Int64ub]


class Packet(Message, kw_only=True):
    id: Annotated[int, HEADER] = 0


class Auth(Packet, tag=0x01):
    user: String
    password: String


class Declare(Packet, tag=0x02):
    queue: String
    capacity: U16


class Submit(Packet, tag=0x03):
    queue: String
    priority: U32
    body: Chunk


class Reserve(Packet, tag=0x04):
    queue: String
    seconds: U16


class Touch(Packet, tag=0x05):
    job: U64
    seconds: U16


class Finish(Packet, tag=0x06):
    job: U64


class Count(Packet, tag=0x07):
    queue: String


class Bye(Packet, tag=0x08):
    pass


class Welcome(Packet, tag=0x81):
    pass


class Done(Packet, tag=0x82):
    pass


class Submitted(Packet, tag=0x83):
    job: U64


class Job(Packet, tag=0x84):
    job: U64
    priority: U32
    body: Chunk


class Empty(Packet, tag=0x85):
    pass


class Counts(Packet, tag=0x86):
    ready: U32
    reserved: U32


class Error(Packet, tag=0xFF):
    reason: Annotated[str, GreedyString("utf8")]


Request = Declare | Submit | Reserve | Touch | Finish | Count
Reply = Done | Submitted | Job | Empty | Counts


class Broker(Protocol[Auth | Request | Bye, Welcome | Reply | Error]):
    framing = Frames(Struct("id" / Int32ub) + FRAME)
    request_id = "id"
    states = {
        "new": {Auth: "greeting"},
        "greeting": {Welcome: "ready", Error: "new"},
        "ready": {Request | Reply: SAME},
        ANY: {Error: SAME, Bye: CLOSED},
    }
    replies = {
        Auth: Welcome | Error,
        Declare: Done | Error,
        Submit: Submitted | Error,
        Reserve: Job | Empty | Error,
        Touch: Done | Error,
        Finish: Done | Error,
        Count: Counts | Error,
    }
    errors = Error
    goodbye = Bye()
