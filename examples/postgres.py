"""PostgreSQL's start-up and simple query. The length counts itself, and the first message has no type byte."""

from typing import Annotated, ClassVar

from construct import (
    Bytes,
    Const,
    CString,
    FocusedSeq,
    GreedyBytes,
    GreedyRange,
    If,
    Int16sb,
    Int16ub,
    Int32sb,
    Int32ub,
    PaddedString,
    Prefixed,
    PrefixedArray,
    Rebuild,
    Struct,
    this,
)

from wireproto import ANY, CLOSED, SAME, Frames, Message, Nested, Parts, Protocol, Record, Unknown

LETTER = PaddedString(1, "ascii")
FRAME = Struct("type" / LETTER, "payload" / Prefixed(Int32ub, GreedyBytes, includelength=True))
FIRST_FRAME = Prefixed(Int32ub, Struct("type" / Int32ub, "payload" / GreedyBytes), includelength=True)
NULLABLE = FocusedSeq(
    "value",
    "length" / Rebuild(Int32sb, lambda this: -1 if this.value is None else len(this.value)),
    "value" / If(this.length >= 0, Bytes(this.length)),
)
String = Annotated[str, CString("utf8")]


class Setting(Record):
    name: String
    value: String


class Startup(Message, tag=3 << 16, opening=Frames(FIRST_FRAME, max_size=10_000)):
    """Its type is the protocol's version, 3.0."""

    settings: Annotated[tuple[Setting, ...], GreedyRange(Nested(Setting))]
    _end: ClassVar[object] = Const(b"\0")


class Query(Message, tag="Q"):
    sql: String


class Terminate(Message, tag="X"):
    pass


class Authentication(Message, tag="R"):
    method: Annotated[int, Int32ub, "0 means accepted."]
    details: Annotated[bytes, GreedyBytes]


class ParameterStatus(Message, tag="S"):
    setting: Setting


class Ready(Message, tag="Z"):
    status: Annotated[str, LETTER]


class Column(Record):
    name: String
    table: Annotated[int, Int32ub]
    number: Annotated[int, Int16sb]
    type: Annotated[int, Int32ub]
    size: Annotated[int, Int16sb]
    modifier: Annotated[int, Int32sb]
    format: Annotated[int, Int16ub]


class RowDescription(Message, tag="T"):
    columns: Annotated[tuple[Column, ...], PrefixedArray(Int16ub, Nested(Column))]


class DataRow(Message, tag="D"):
    values: Annotated[tuple[bytes | None, ...], PrefixedArray(Int16ub, NULLABLE), "None is SQL's NULL."]


class Complete(Message, tag="C"):
    summary: String


class Detail(Record):
    code: Annotated[str, LETTER]
    text: String


class Failure(Message, tag="E"):
    details: Annotated[tuple[Detail, ...], GreedyRange(Nested(Detail))]
    _end: ClassVar[object] = Const(b"\0")


class Postgres(
    Protocol[
        Startup | Query | Terminate,
        Authentication | ParameterStatus | Ready | RowDescription | DataRow | Complete | Failure | Unknown,
    ]
):
    """PostgreSQL's protocol 3.0, as far as simple queries on a server that trusts its clients."""

    port = 5432
    framing = Frames(FRAME, max_size=1 << 30)
    states = {
        "new": {Startup: "starting"},
        "starting": {Authentication: SAME, Ready: "ready"},
        "ready": {Query: "querying"},
        "querying": {RowDescription | DataRow | Complete: SAME, Ready: "ready"},
        ANY: {ParameterStatus | Failure: SAME, Terminate: CLOSED},
    }
    replies = {
        Startup: Parts(Authentication | ParameterStatus, last=Ready),
        Query: Parts(RowDescription | DataRow | Complete | Failure, last=Ready),
    }
    errors = Failure
    goodbye = Terminate()
