"""A few messages, and a way to put them in any framing."""

import binascii
from types import new_class
from typing import Annotated, Never

from construct import Checksum, GreedyBytes, Int8ub, Int16ub, Int32ub, Prefixed, RawCopy, Struct, this

from wireproto import FRAME, MESSAGE, Message, Protocol, Wire

BARE = Struct("type" / Int8ub, "payload" / MESSAGE)


class Reading(Message, tag=1):
    number: Annotated[int, Int32ub]


class Blob(Message, tag=2):
    data: Annotated[bytes, Prefixed(Int16ub, GreedyBytes)]


def crc(data):
    return binascii.crc_hqx(data, 0xFFFF)


def checked(*sync, body=FRAME):
    return Struct(*sync, "body" / RawCopy(body), "crc" / Checksum(Int16ub, crc, this.body.data))


def channel(framing, messages=Reading | Blob, **attributes):
    example = new_class(
        "Example", (Protocol[messages, Never],), exec_body=lambda body: body.update(attributes, framing=framing)
    )
    return Wire(example).from_client
