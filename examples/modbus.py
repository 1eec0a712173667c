"""Modbus/TCP holding registers, with a server. The length is in mid-header, after a transaction id."""

from typing import Annotated

from construct import Bytes, Const, GreedyRange, Int8ub, Int16ub, Prefixed, Rebuild, Struct, len_, this

from wireproto import HEADER, Frames, Handler, Message, Protocol

FRAME = Struct(
    "transaction" / Int16ub,
    Const(0, Int16ub),
    "length" / Rebuild(Int16ub, len_(this.payload) + 2),
    "unit" / Int8ub,
    "type" / Int8ub,
    "payload" / Bytes(this.length - 2),
)
Word = Annotated[int, Int16ub]
Words = Annotated[tuple[int, ...], Prefixed(Int8ub, GreedyRange(Int16ub))]
BAD_ADDRESS, BAD_VALUE = 2, 3


class Addressed(Message, kw_only=True):
    transaction: Annotated[int, HEADER] = 0
    unit: Annotated[int, HEADER] = 1


class Read(Addressed, tag=3):
    address: Word
    count: Word


class Registers(Addressed, tag=3):
    values: Words


class WriteOne(Addressed, tag=6):
    """The server answers with the same message."""

    address: Word
    value: Word


class Write(Addressed, tag=16):
    address: Word
    count: Word
    values: Words


class Written(Addressed, tag=16):
    address: Word
    count: Word


class ReadFailed(Addressed, tag=0x83):
    code: Annotated[int, Int8ub]


class WriteOneFailed(ReadFailed, tag=0x86):
    pass


class WriteFailed(ReadFailed, tag=0x90):
    pass


class Modbus(
    Protocol[Read | WriteOne | Write, Registers | WriteOne | Written | ReadFailed | WriteOneFailed | WriteFailed]
):
    """Modbus/TCP, functions 3, 6 and 16."""

    port = 5020
    framing = Frames(FRAME, max_size=252)
    request_id, echoed = "transaction", ["unit"]
    replies = {
        Read: Registers | ReadFailed,
        WriteOne: WriteOne | WriteOneFailed,
        Write: Written | WriteFailed,
    }


class Bank:
    def __init__(self, registers: Annotated[int, "How many holding registers there are."] = 1000) -> None:
        self.values = [0] * registers

    def problem(self, address: int, count: int) -> int:
        return BAD_VALUE if not 1 <= count <= 125 else BAD_ADDRESS if address + count > len(self.values) else 0


class Device(Handler[Modbus]):
    shared: Bank

    def on_read(self, read: Read) -> None:
        if code := self.shared.problem(read.address, read.count):
            self.send(ReadFailed(code))
        else:
            values = self.shared.values[read.address : read.address + read.count]
            self.send(Registers(tuple(values)))

    def on_write_one(self, write: WriteOne) -> None:
        if code := self.shared.problem(write.address, 1):
            self.send(WriteOneFailed(code))
        else:
            self.shared.values[write.address] = write.value
            self.send(write)

    def on_write(self, write: Write) -> None:
        if code := self.shared.problem(write.address, write.count if write.count == len(write.values) else 0):
            self.send(WriteFailed(code))
        else:
            self.shared.values[write.address : write.address + write.count] = write.values
            self.send(Written(write.address, write.count))
