"""The protocol of the blob store in targets/vault.py."""

from enum import IntEnum
from typing import Annotated

from construct import Bytes, GreedyBytes, GreedyString, Int8ub, Int16ub, Int32ub, PascalString, Prefixed, PrefixedArray

from wireproto import ANY, CLOSED, SAME, Message, Protocol

STRING = PascalString(Int8ub, "utf8")

String = Annotated[str, STRING]
Token = Annotated[bytes, Bytes(8)]
Chunk = Annotated[bytes, Prefixed(Int16ub, GreedyBytes)]
U16 = Annotated[int, Int16ub]
U32 = Annotated[int, Int32ub]


class Mode(IntEnum):
    READ = 1
    WRITE = 2


class Login(Message, tag=0x01):
    user: String
    password: String


class Create(Message, tag=0x02):
    token: Token
    name: String


class Open(Message, tag=0x03):
    token: Token
    mode: Annotated[Mode, Int8ub]
    name: String


class Read(Message, tag=0x04):
    token: Token
    handle: U32
    offset: U32
    count: U16


class Write(Message, tag=0x05):
    token: Token
    handle: U32
    offset: U32
    data: Chunk


class Truncate(Message, tag=0x06):
    token: Token
    handle: U32
    size: U32


class Close(Message, tag=0x07):
    token: Token
    handle: U32


class Delete(Message, tag=0x08):
    token: Token
    name: String


class List(Message, tag=0x09):
    token: Token
    page: U16
    per_page: U16


class Bye(Message, tag=0x0A):
    pass


class Welcome(Message, tag=0x81):
    token: Token


class Opened(Message, tag=0x82):
    handle: U32
    size: U32


class Data(Message, tag=0x83):
    data: Chunk


class Written(Message, tag=0x84):
    size: U32


class Done(Message, tag=0x85):
    pass


class Names(Message, tag=0x86):
    names: Annotated[tuple[str, ...], PrefixedArray(Int16ub, STRING)]


class Error(Message, tag=0xFF):
    reason: Annotated[str, GreedyString("utf8")]


Request = Create | Open | Read | Write | Truncate | Close | Delete | List
Reply = Opened | Data | Written | Done | Names


class Vault(Protocol[Login | Request | Bye, Welcome | Reply | Error]):
    states = {
        "new": {Login: "greeting"},
        "greeting": {Welcome: "ready", Error: "new"},
        "ready": {Request | Reply: SAME},
        ANY: {Error: SAME, Bye: CLOSED},
    }
    replies = {
        Login: Welcome | Error,
        Create: Opened | Error,
        Open: Opened | Error,
        Read: Data | Error,
        Write: Written | Error,
        Truncate: Done | Error,
        Close: Done | Error,
        Delete: Done | Error,
        List: Names | Error,
    }
    errors = Error
    goodbye = Bye()
