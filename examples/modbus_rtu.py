"""Modbus RTU: the messages and the device of modbus.py, in a frame with a checksum and no length. It needs fastcrc.

wireproto serve modbus_rtu.py --listen 'serial:///dev/ttyUSB0?baud=19200&parity=even'
"""

from typing import Annotated, Any

from construct import Checksum, Computed, Int8ub, Int16ul, RawCopy, Struct, this
from fastcrc import crc16
from modbus import FUNCTION, Bank, Device, Modbus

from wireproto import MESSAGE, Frames

BODY = Struct("transaction" / Computed(0), "unit" / Int8ub, "function" / FUNCTION, "payload" / MESSAGE)
FRAME = Struct("body" / RawCopy(BODY), "crc" / Checksum(Int16ul, crc16.modbus, this.body.data))
BROADCAST = 0


class ModbusRtu(Modbus):
    """Modbus RTU, functions 1 to 6, 15 and 16."""

    framing = Frames(FRAME, max_size=252)
    request_id = None
    must_refuse = False  # a device is silent to other units' requests


class Station(Bank):
    def __init__(self, unit: Annotated[int, "The address to answer to."] = 1, registers: int = 1000) -> None:
        super().__init__(registers)
        self.unit = unit


class RtuDevice(Device):
    """One of the devices on a bus."""

    protocol = ModbusRtu
    shared: Station

    def obeys(self, unit: int) -> bool:
        return unit in (self.shared.unit, BROADCAST)

    def answer(self, unit: int, reply: Any) -> None:
        if unit == self.shared.unit:
            self.send(reply)
