"""MQTT 3.1.1. Flags share the type byte, and the length is a varint."""

from typing import Annotated, Any, ClassVar

from construct import (
    BitsInteger,
    BitStruct,
    Check,
    Computed,
    Const,
    Default,
    Flag,
    GreedyBytes,
    GreedyRange,
    If,
    Int8ub,
    Int16ub,
    Nibble,
    OneOf,
    PascalString,
    Prefixed,
    Rebuild,
    Struct,
    this,
)

from wireproto import CLOSED, HEADER, SAME, BoundedVarInt, Frames, Heartbeat, Message, Nested, Protocol, Record, Valid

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
FLAGS = BitStruct(
    "has_user" / Flag,
    "has_password" / Flag,
    "will_retain" / Flag,
    "will_qos" / OneOf(BitsInteger(2), [0, 1, 2]),
    "has_will" / Flag,
    "clean_session" / Flag,
    Const(False, Flag),
)
STRING, BINARY = PascalString(Int16ub, "utf8"), Prefixed(Int16ub, GreedyBytes)
PacketId = Annotated[int, Int16ub, Valid(range(1, 1 << 16))]
PRINTABLE = r"[^\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]"  # a broker may close for any other character
LEVEL = rf"(\+|((?![/+#]){PRINTABLE})*)"
TOPIC = Valid(rf"(?!\$)((?![+#]){PRINTABLE})+")
PATTERN = Valid(rf"(?=[^$])({LEVEL}/)*({LEVEL}|#)")
Topic = Annotated[str, STRING, TOPIC]


def flags_of(connect: Any) -> dict[str, Any]:
    will = connect.will
    return {
        "has_user": connect.user is not None,
        "has_password": connect.password is not None,
        "will_retain": will is not None and will["retain"],
        "will_qos": 0 if will is None else will["qos"],
        "has_will": will is not None,
        "clean_session": connect.clean_session,
    }


class Will(Record):
    """What the broker publishes for a client that goes without a goodbye."""

    topic: Topic
    data: Annotated[bytes, BINARY]
    qos: Annotated[int, Computed(this._._flags.will_qos)] = 0
    retain: Annotated[bool, Computed(this._._flags.will_retain)] = False


class Connect(Message, tag=1, kw_only=True):
    """Opens a session."""

    _name: ClassVar[object] = Const("MQTT", STRING)
    _level: ClassVar[object] = Const(4, Int8ub)
    _flags: ClassVar[object] = Rebuild(FLAGS, flags_of)
    clean_session: Annotated[bool, Computed(this._flags.clean_session)] = True
    keep_alive: Annotated[int, Int16ub, "The longest silence, in seconds; 0 for any."] = 60
    client_id: Annotated[str, STRING, Valid(f"{PRINTABLE}*")]
    will: Annotated[Will | None, If(this._flags.has_will, Nested(Will))] = None
    user: Annotated[str | None, If(this._flags.has_user, STRING), Valid(f"{PRINTABLE}*")] = None
    password: Annotated[bytes | None, If(this._flags.has_password, BINARY)] = None
    _password_needs_user: ClassVar[object] = Check(this._flags.has_password <= this._flags.has_user)


class ConnAck(Message, tag=2):
    session_present: Annotated[bool, Flag]
    code: Annotated[int, Int8ub, "0 means accepted."]


class Publish(Message, tag=3, kw_only=True):
    """A message on a topic, delivered at most once. Either side sends it."""

    duplicate: Annotated[bool, HEADER] = False
    qos: Annotated[int, HEADER, Const(0, Int8ub)] = 0
    retain: Annotated[bool, HEADER] = False
    topic: Topic
    packet_id: Annotated[int | None, If(this.qos > 0, Int16ub)] = None
    data: Annotated[bytes, GreedyBytes]


class PublishAtLeastOnce(Publish, tag=3, kw_only=True):
    """Its receiver sends a PubAck."""

    qos: Annotated[int, HEADER, Const(1, Int8ub)] = 1


class PublishExactlyOnce(Publish, tag=3, kw_only=True):
    """Its receiver sends a PubRec, its sender a PubRel, and its receiver a PubComp."""

    qos: Annotated[int, HEADER, Const(2, Int8ub)] = 2


class PubAck(Message, tag=4):
    packet_id: PacketId


class PubRec(PubAck, tag=5):
    pass


class Assured(Message):
    qos: ClassVar[Annotated[int, HEADER]] = Const(1, Int8ub)


class PubRel(Assured, tag=6):
    packet_id: PacketId


class PubComp(PubAck, tag=7):
    pass


class Subscription(Record):
    pattern: Annotated[str, STRING, PATTERN]
    qos: Annotated[int, OneOf(Int8ub, [0, 1, 2])] = 0


class Subscribe(Assured, tag=8, kw_only=True):
    packet_id: PacketId = 0
    subscriptions: Annotated[tuple[Subscription, ...], GreedyRange(Nested(Subscription))]


class SubAck(Message, tag=9):
    packet_id: PacketId
    granted: Annotated[tuple[int, ...], GreedyRange(Int8ub), "A quality of service for each, or 128 for no."]


class Unsubscribe(Assured, tag=10, kw_only=True):
    packet_id: PacketId = 0
    patterns: Annotated[tuple[str, ...], GreedyRange(STRING)]


class UnsubAck(PubAck, tag=11):
    pass


class PingReq(Message, tag=12):
    pass


class PingResp(Message, tag=13):
    pass


class Disconnect(Message, tag=14):
    pass


Publishing = Publish | PublishAtLeastOnce | PublishExactlyOnce | PubAck | PubRec | PubRel | PubComp


class Mqtt(
    Protocol[
        Connect | Publishing | Subscribe | Unsubscribe | PingReq | Disconnect,
        ConnAck | Publishing | SubAck | UnsubAck | PingResp,
    ]
):
    """MQTT 3.1.1."""

    port = 1883
    framing = Frames(FRAME, max_size=256 << 20)
    states = {
        "new": {Connect: "connecting"},
        "connecting": {ConnAck: "connected"},
        "connected": {
            Publishing | Subscribe | SubAck | Unsubscribe | UnsubAck | PingReq | PingResp: SAME,
            Disconnect: CLOSED,
        },
    }
    request_id = "packet_id"
    replies = {
        Connect: ConnAck,
        PublishAtLeastOnce: PubAck,
        PublishExactlyOnce: PubRec,
        PubRel: PubComp,
        Subscribe: SubAck,
        Unsubscribe: UnsubAck,
        PingReq: PingResp,
    }
    refusals = {ConnAck: lambda ack: ack.code != 0, SubAck: lambda ack: 128 in ack.granted}
    valid = {
        Publish: lambda publish: not publish.duplicate,
        Subscribe: lambda subscribe: subscribe.subscriptions,
        Unsubscribe: lambda unsubscribe: unsubscribe.patterns and all(map(PATTERN.allows, unsubscribe.patterns)),
    }
    heartbeat = Heartbeat(PingReq(), every="keep_alive")
    goodbye = Disconnect()
