"""Modbus/TCP, with a server. The length is in mid-header, and one bit of the function marks a failure."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Annotated, Any, ClassVar

from construct import (
    Adapter,
    BitsInteger,
    BitStruct,
    Bytes,
    Const,
    Flag,
    GreedyBytes,
    GreedyRange,
    Int8ub,
    Int16ub,
    Mapping,
    Prefixed,
    Rebuild,
    Struct,
    len_,
    this,
)

from wireproto import ANY, HEADER, DecodeError, Fault, Frames, Handler, Message, Protocol

FUNCTION = BitStruct("failed" / Flag, "type" / BitsInteger(7))
FRAME = Struct(
    "transaction" / Int16ub,
    Const(0, Int16ub),
    "length" / Rebuild(Int16ub, len_(this.payload) + 2),
    "unit" / Int8ub,
    "function" / FUNCTION,
    "payload" / Bytes(this.length - 2),
)


class PackedBits(Adapter):
    """Eight to a byte, the lowest first. The last byte is filled up with False."""

    def _decode(self, data: bytes, context: Any, path: str) -> tuple[bool, ...]:
        return tuple(bool(byte >> shift & 1) for byte in data for shift in range(8))

    def _encode(self, bits: Sequence[bool], context: Any, path: str) -> bytes:
        return sum(bool(bit) << shift for shift, bit in enumerate(bits)).to_bytes((len(bits) + 7) // 8, "little")


Word = Annotated[int, Int16ub]
Words = Annotated[tuple[int, ...], Prefixed(Int8ub, GreedyRange(Int16ub))]
Bits = Annotated[tuple[bool, ...], PackedBits(Prefixed(Int8ub, GreedyBytes))]


class Problem(IntEnum):
    BAD_FUNCTION = 1
    BAD_ADDRESS = 2
    BAD_VALUE = 3


class Addressed(Message, kw_only=True):
    transaction: Annotated[int, HEADER] = 0
    unit: Annotated[int, HEADER] = 1


class Sound(Addressed):
    failed: ClassVar[Annotated[bool, HEADER]] = Const(False, Flag)


class Span(Sound):
    address: Word
    count: Word


class ReadCoils(Span, tag=1):
    pass


class Coils(Sound, tag=1):
    values: Bits


class ReadInputs(Span, tag=2):
    pass


class Inputs(Coils, tag=2):
    pass


class Read(Span, tag=3):
    """Holding registers."""


class Registers(Sound, tag=3):
    values: Words


class ReadInputRegisters(Span, tag=4):
    pass


class InputRegisters(Registers, tag=4):
    pass


class WriteCoil(Sound, tag=5):
    """The server answers with the same message."""

    address: Word
    value: Annotated[bool, Mapping(Int16ub, {False: 0, True: 0xFF00})]


class WriteOne(Sound, tag=6):
    """The server answers with the same message."""

    address: Word
    value: Word


class WriteCoils(Span, tag=15):
    values: Bits


class CoilsWritten(Span, tag=15):
    pass


class Write(Span, tag=16):
    values: Words


class Written(Span, tag=16):
    pass


class Failed(Addressed, tag=ANY):
    failed: ClassVar[Annotated[bool, HEADER]] = Const(True, Flag)
    code: Annotated[int, Int8ub, Problem]
    type: Annotated[int, HEADER, "The function that failed."] = 0


class Modbus(
    Protocol[
        ReadCoils | ReadInputs | Read | ReadInputRegisters | WriteCoil | WriteOne | WriteCoils | Write,
        Coils | Inputs | Registers | InputRegisters | WriteCoil | WriteOne | CoilsWritten | Written | Failed,
    ]
):
    """Modbus/TCP, functions 1 to 6, 15 and 16."""

    port = 5020
    framing = Frames(FRAME, max_size=252)
    request_id, echoed = "transaction", ["unit", "type"]
    replies = {
        ReadCoils: Coils | Failed,
        ReadInputs: Inputs | Failed,
        Read: Registers | Failed,
        ReadInputRegisters: InputRegisters | Failed,
        WriteCoil: WriteCoil | Failed,
        WriteOne: WriteOne | Failed,
        WriteCoils: CoilsWritten | Failed,
        Write: Written | Failed,
    }
    errors = Failed
    example = (  # the fuzzer starts from these too, and so has writes whose count agrees with their values
        Write(4, 2, (10, 20)),
        Written(4, 2),
        Read(4, 2),
        Registers((10, 20)),
        WriteCoils(0, 8, (True, False) * 4),
        CoilsWritten(0, 8),
    )


class Bank:
    def __init__(
        self, registers: Annotated[int, "How many of each kind of register and bit there are."] = 1000
    ) -> None:
        self.coils, self.inputs = [False] * registers, [False] * registers
        self.values, self.input_values = [0] * registers, [0] * registers


class Device(Handler[Modbus]):
    shared: Bank

    def on_read_coils(self, read: ReadCoils) -> None:
        self.read(read, self.shared.coils, 2000, Coils)

    def on_read_inputs(self, read: ReadInputs) -> None:
        self.read(read, self.shared.inputs, 2000, Inputs)

    def on_read(self, read: Read) -> None:
        self.read(read, self.shared.values, 125, Registers)

    def on_read_input_registers(self, read: ReadInputRegisters) -> None:
        self.read(read, self.shared.input_values, 125, InputRegisters)

    def on_write_coil(self, write: WriteCoil) -> None:
        self.write(write, self.shared.coils, [write.value], write)

    def on_write_one(self, write: WriteOne) -> None:
        self.write(write, self.shared.values, [write.value], write)

    def on_write_coils(self, write: WriteCoils) -> None:
        is_valid = 0 <= len(write.values) - write.count < 8 and write.count <= 1968
        values = write.values[: write.count] if is_valid else ()
        self.write(write, self.shared.coils, values, CoilsWritten(write.address, write.count))

    def on_write(self, write: Write) -> None:
        values = write.values if write.count == len(write.values) else ()
        self.write(write, self.shared.values, values, Written(write.address, write.count))

    def refuse(self, fault: Fault) -> None:
        error = fault.cause
        if isinstance(error, DecodeError) and "unit" in error.fields:  # the frame itself was sound
            is_known = error.message_type and not error.fields["failed"]
            self.answer(error.fields["unit"], Failed(Problem.BAD_VALUE if is_known else Problem.BAD_FUNCTION))

    def read(self, read: Span, table: list[Any], most: int, reply: Callable[[Any], Message]) -> None:
        values = tuple(table[read.address : read.address + read.count])
        self.answer(read.unit, failure(read.address, read.count * (read.count <= most), table) or reply(values))

    def write(self, write: Any, table: list[Any], values: Sequence[Any], reply: Message) -> None:
        if not (failed := failure(write.address, len(values), table)) and self.obeys(write.unit):
            table[write.address : write.address + len(values)] = values
        self.answer(write.unit, failed or reply)

    def obeys(self, unit: int) -> bool:
        """Over TCP, the address has chosen the device already."""
        return True

    def answer(self, unit: int, reply: Any) -> None:
        self.send(reply)


def failure(address: int, count: int, table: list[Any]) -> Failed | None:
    if not count or address + count > len(table):
        return Failed(Problem.BAD_ADDRESS if count else Problem.BAD_VALUE)
    return None
