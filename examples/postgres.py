"""PostgreSQL's start-up, passwords and simple query. The framing and a tag's meaning depend on the state.

with Client(Postgres, "localhost") as client:
    log_in(client, user="ana", password="secret")
    rows = [row.values for row in client.stream(Query("select 1")) if isinstance(row, DataRow)]
"""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode
from typing import Annotated, Any, ClassVar

from construct import (
    Bytes,
    Check,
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

from wireproto import (
    ANY,
    CLOSED,
    MESSAGE,
    SAME,
    Client,
    Duplex,
    Frames,
    Message,
    Nested,
    Parts,
    Protocol,
    Record,
    Refused,
    Unknown,
    Valid,
)

LETTER = PaddedString(1, "ascii")
FRAME = Struct("type" / LETTER, "payload" / Prefixed(Int32ub, GreedyBytes, includelength=True))
FIRST_FRAMES = Frames(
    Prefixed(Int32ub, Struct("type" / Int32ub, "payload" / GreedyBytes), includelength=True), max_size=10_000
)
ONE_LETTER = Struct("type" / LETTER, "payload" / MESSAGE)
NULLABLE = FocusedSeq(
    "value",
    "length" / Rebuild(Int32sb, lambda this: -1 if this.value is None else len(this.value)),
    "value" / If(this.length >= 0, Bytes(this.length)),
)
String = Annotated[str, CString("utf8")]


class Setting(Record):
    name: String
    value: String


class AskForTls(Message, tag=80877103):
    """SSLRequest."""


class AskForGss(Message, tag=80877104):
    """GSSENCRequest."""


class Declined(Message, tag="N"):
    """The client may go on unencrypted."""


class TlsBegins(Message, tag="S"):
    pass


class GssBegins(Message, tag="G"):
    pass


class Cancel(Message, tag=80877102):
    process: Annotated[int, Int32ub]
    secret: Annotated[bytes, GreedyBytes]


def asks_for_utf8(settings: tuple[Setting, ...]) -> bool:
    """with one client_encoding, which is UTF8"""
    return [each.value for each in settings if each.name.lower() == "client_encoding"] == ["UTF8"]


class Startup(Message, tag=3 << 16):
    """Its type is the protocol's version, 3.0."""

    settings: Annotated[tuple[Setting, ...], GreedyRange(Nested(Setting)), Valid(asks_for_utf8)]
    _end: ClassVar[object] = Const(b"\0")


class Authenticated(Message, tag="R"):
    _method: ClassVar[object] = Const(0, Int32ub)


class WantsPassword(Message, tag="R"):
    _method: ClassVar[object] = Const(3, Int32ub)


class WantsMd5(Message, tag="R"):
    _method: ClassVar[object] = Const(5, Int32ub)
    salt: Annotated[bytes, Bytes(4)]


class WantsSasl(Message, tag="R"):
    _method: ClassVar[object] = Const(10, Int32ub)
    mechanisms: Annotated[tuple[str, ...], GreedyRange(CString("utf8")), "The last is empty."]


class SaslChallenge(Message, tag="R"):
    _method: ClassVar[object] = Const(11, Int32ub)
    data: Annotated[bytes, GreedyBytes]


class SaslOutcome(SaslChallenge, tag="R"):
    _method: ClassVar[object] = Const(12, Int32ub)


class Password(Message, tag="p"):
    password: String


class SaslStart(Message, tag="p"):
    mechanism: String
    data: Annotated[bytes | None, NULLABLE]


class SaslResponse(Message, tag="p"):
    data: Annotated[bytes, GreedyBytes]


class BackendKey(Cancel, tag="K"):
    """What a Cancel must say."""


class Query(Message, tag="Q"):
    sql: String


class Terminate(Message, tag="X"):
    pass


def text_is_utf8(this: Any) -> bool:
    """In any other encoding, the server would misread our queries and say nothing. SQL_ASCII converts nothing."""
    return this.setting.name != "client_encoding" or this.setting.value in ("UTF8", "SQL_ASCII")


class ParameterStatus(Message, tag="S"):
    setting: Setting
    client_encoding_must_be_utf8: ClassVar[object] = Check(text_is_utf8)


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


class Notice(Failure, tag="N"):
    pass


class EmptyQuery(Message, tag="I"):
    pass


Challenge = WantsPassword | WantsMd5 | WantsSasl | SaslChallenge
Welcome = SaslOutcome | Authenticated | BackendKey
Results = RowDescription | DataRow | Complete | EmptyQuery
Requests = AskForTls | AskForGss | Cancel | Startup | Password | SaslStart | SaslResponse | Query | Terminate
Answers = Declined | TlsBegins | GssBegins | Challenge | Welcome | Results | Ready


class Postgres(Protocol[Requests | Unknown, Answers | ParameterStatus | Notice | Failure | Unknown]):
    """PostgreSQL's protocol 3.0, as far as simple queries."""

    port = 5432
    framing = Frames(FRAME, max_size=1 << 30)
    framings = {
        **dict.fromkeys(["new", "no gss", "no tls"], Duplex(client=FIRST_FRAMES, server=framing)),
        **dict.fromkeys(["gss?", "tls?"], Duplex(client=framing, server=Frames(ONE_LETTER))),
    }
    states = {
        "new": {AskForGss: "gss?", AskForTls: "tls?", Startup: "starting", Cancel: CLOSED},
        "gss?": {Declined: "no gss", TlsBegins | GssBegins: "encrypted"},
        "no gss": {AskForTls: "tls?", Startup: "starting", Cancel: CLOSED},
        "tls?": {Declined: "no tls", TlsBegins | GssBegins: "encrypted"},
        "no tls": {Startup: "starting", Cancel: CLOSED},
        "encrypted": {},
        "starting": {
            WantsPassword | WantsMd5: "password",
            WantsSasl: "sasl",
            SaslChallenge: "challenged",
            Welcome: SAME,
            Ready: "ready",
        },
        "password": {Password: "starting"},
        "sasl": {SaslStart: "starting"},
        "challenged": {SaslResponse: "starting"},
        "ready": {Query: "querying", Results | Ready: SAME},  # these answer the Unknown messages of extended queries
        "querying": {Results: SAME, Ready: "ready"},
        ANY: {ParameterStatus | Notice | Failure: SAME, Terminate: CLOSED},
    }
    replies = {
        AskForTls: Declined | TlsBegins,
        AskForGss: Declined | GssBegins,
        Startup | Password | SaslStart | SaslResponse: Parts(Welcome | ParameterStatus, last=Challenge | Ready),
        Query: Parts(Results | ParameterStatus | Failure, last=Ready),
    }
    errors = Failure
    must_refuse = False  # it overlooks extra bytes in a first message
    goodbye = Terminate()
    example = (
        Startup((Setting("user", "postgres"), Setting("client_encoding", "UTF8"))),
        Authenticated(),
        Ready("I"),
        Query("select 1"),
        RowDescription((Column("?column?", 0, 0, 23, 4, -1, 0),)),
        DataRow((b"1",)),
        Complete("SELECT 1"),
        Ready("I"),
    )


def log_in(client: Client[Any, Any], user: str, password: str = "", **settings: str) -> None:
    """Raises `Refused`. Whatever the database's encoding, text then comes and goes as UTF-8."""
    settings |= {"user": user, "client_encoding": "UTF8"}
    *_, last = client.stream(Startup(tuple(Setting(*pair) for pair in settings.items())))
    if isinstance(last, WantsMd5):
        stored = hashlib.md5((password + user).encode()).hexdigest().encode()
        *_, last = client.stream(Password("md5" + hashlib.md5(stored + last.salt).hexdigest()))
    elif isinstance(last, WantsPassword):
        *_, last = client.stream(Password(password))
    elif isinstance(last, WantsSasl):
        last = scram(client, password)
    if not isinstance(last, Ready):
        raise Refused(last)


def scram(client: Client[Any, Any], password: str) -> Message:
    """SCRAM-SHA-256, of RFC 7677. The password must be in the form that SASLprep gives, as ASCII is."""
    greeting = b"n=,r=" + (nonce := b64encode(secrets.token_bytes(18)))
    (challenge,) = client.stream(SaslStart("SCRAM-SHA-256", b"n,," + greeting), expect=SaslChallenge)
    offer = dict(part.split(b"=", 1) for part in challenge.data.split(b","))
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), b64decode(offer[b"s"]), int(offer[b"i"]))
    client_key, server_key = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    answer = b"c=biws,r=" + offer[b"r"]
    signed = b",".join([greeting, challenge.data, answer])
    signature = hmac.digest(hashlib.sha256(client_key).digest(), signed, "sha256")
    proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    first, *rest = client.stream(SaslResponse(answer + b",p=" + b64encode(proof)))
    servers_proof = SaslOutcome(b"v=" + b64encode(hmac.digest(server_key, signed, "sha256")))
    if first != servers_proof or not offer[b"r"].startswith(nonce):
        raise Refused(first)
    return rest[-1]
