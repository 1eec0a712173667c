"""MQTT 3.1.1: connect, subscribe and publish. Flags share the type byte, and the length is a varint."""

from typing import Annotated, ClassVar

from construct import (
    BitsInteger,
    BitStruct,
    Const,
    Default,
    Flag,
    GreedyBytes,
    GreedyRange,
    If,
    Int8ub,
    Int16ub,
    Nibble,
    Padding,
    PascalString,
    Prefixed,
    Struct,
    this,
)

from wireproto import CLOSED, HEADER, SAME, BoundedVarInt, Frames, Message, Nested, Protocol, Record

FRAME = Struct(
    "first_byte"
    / BitStruct(
        "type" / Nibble,
        "duplicate" / Default(Flag, False),
        "qos" / Default(BitsInteger(2), 0),
        "retain" / Default(Flag, False),
    ),
    "payload" / Prefixed(BoundedVarInt(4), GreedyBytes),
)
STRING = PascalString(Int16ub, "utf8")


class Options(Record, bits=True):
    has_user: Annotated[bool, Flag] = False
    has_password: Annotated[bool, Flag] = False
    _no_will: ClassVar[object] = Const(0, Nibble)
    clean_session: Annotated[bool, Flag] = True
    _reserved: ClassVar[object] = Padding(1)


class Connect(Message, tag=1, kw_only=True):
    """Opens a session."""

    _name: ClassVar[object] = Const("MQTT", STRING)
    _level: ClassVar[object] = Const(4, Int8ub)
    options: Options = Options()
    keep_alive: Annotated[int, Int16ub, "Seconds."] = 60
    client_id: Annotated[str, STRING]
    user: Annotated[str | None, If(this.options.has_user, STRING)] = None
    password: Annotated[bytes | None, If(this.options.has_password, Prefixed(Int16ub, GreedyBytes))] = None


class ConnAck(Message, tag=2):
    session_present: Annotated[bool, Flag]
    code: Annotated[int, Int8ub, "0 means accepted."]


class Publish(Message, tag=3, kw_only=True):
    """A message on a topic. Either side sends it."""

    duplicate: Annotated[bool, HEADER] = False
    qos: Annotated[int, HEADER] = 0
    retain: Annotated[bool, HEADER] = False
    topic: Annotated[str, STRING]
    packet_id: Annotated[int | None, If(this.qos > 0, Int16ub)] = None
    data: Annotated[bytes, GreedyBytes]


class PubAck(Message, tag=4):
    packet_id: Annotated[int, Int16ub]


class Subscription(Record):
    pattern: Annotated[str, STRING]
    qos: Annotated[int, Int8ub] = 0


class Subscribe(Message, tag=8):
    packet_id: Annotated[int, Int16ub]
    subscriptions: Annotated[tuple[Subscription, ...], GreedyRange(Nested(Subscription))]
    qos: Annotated[int, HEADER, "Always 1."] = 1


class SubAck(Message, tag=9):
    packet_id: Annotated[int, Int16ub]
    granted: Annotated[tuple[int, ...], GreedyRange(Int8ub)]


class PingReq(Message, tag=12):
    pass


class PingResp(Message, tag=13):
    pass


class Disconnect(Message, tag=14):
    pass


class Mqtt(
    Protocol[
        Connect | Publish | PubAck | Subscribe | PingReq | Disconnect,
        ConnAck | Publish | PubAck | SubAck | PingResp,
    ]
):
    """MQTT 3.1.1, at qualities of service 0 and 1."""

    port = 1883
    framing = Frames(FRAME, max_size=1 << 20)
    states = {
        "new": {Connect: "connecting"},
        "connecting": {ConnAck: "connected"},
        "connected": {Publish | PubAck | Subscribe | SubAck | PingReq | PingResp: SAME, Disconnect: CLOSED},
    }
    replies = {Connect: ConnAck, Subscribe: SubAck, PingReq: PingResp}
    goodbye = Disconnect()
