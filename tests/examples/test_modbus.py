"""Modbus against pymodbus, both ways, over TCP and over a serial line."""

import asyncio
from contextlib import ExitStack

import modbus
import pytest
from modbus_rtu import ModbusRtu, RtuDevice
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from wireproto import AsyncClient, Client, Server
from wireproto.testing import assert_no_findings

from ..helpers import TIMEOUT, free_port
from ..net.cables import Cable


@pytest.mark.parametrize("is_serial", [False, True])
def test_our_client_against_pymodbus(is_serial):
    async def talk(cable):
        kinds = [DataType.BITS, DataType.BITS, DataType.REGISTERS, DataType.REGISTERS]
        values = [[False] * 32, [True, False] * 16, [0] * 32, [7] * 32]
        device = SimDevice(
            1, tuple([SimData(0, values=v, datatype=kind)] for kind, v in zip(kinds, values, strict=True))
        )
        if is_serial:
            server, place = ModbusSerialServer(device, port=cable.paths[0]), (ModbusRtu, cable.urls[1])
        else:
            address = "127.0.0.1", free_port()
            server, place = ModbusTcpServer(device, address=address), (modbus.Modbus, address)
        await server.serve_forever(background=True)
        async with AsyncClient(*place, timeout=TIMEOUT) as client:
            ask = client.request
            assert (await ask(modbus.Write(4, 2, (10, 65535)), expect=modbus.Written)).count == 2
            assert (await ask(modbus.WriteOne(6, 3), expect=modbus.WriteOne)).value == 3
            await ask(modbus.WriteCoils(1, 3, (True, False, True)), expect=modbus.CoilsWritten)
            await ask(modbus.WriteCoil(0, True), expect=modbus.WriteCoil)
            reads = modbus.Read(4, 3), modbus.ReadInputRegisters(0, 1), modbus.ReadCoils(0, 4), modbus.ReadInputs(0, 2)
            replies = [reply.values[:4] for reply in await asyncio.gather(*map(ask, reads))]
            assert replies == [(10, 65535, 3), (7,), (True, True, False, True), (True, False, False, False)]
            failed = await ask(modbus.Read(500, 1), expect=modbus.Failed)
            assert (failed.type, failed.code) == (3, modbus.Problem.BAD_ADDRESS)
        if not is_serial:
            await asyncio.to_thread(assert_no_findings, *place, cases=20)
        await server.shutdown()

    with Cable() as cable:
        asyncio.run(talk(cable))


@pytest.mark.parametrize("is_serial", [False, True])
def test_pymodbus_against_our_server(is_serial):
    with ExitStack() as stack:
        if is_serial:
            cable = stack.enter_context(Cable())
            server, client = (
                Server(RtuDevice, listen=cable.urls[0]),
                ModbusSerialClient(cable.paths[1], baudrate=115200),
            )
            stack.enter_context(server)
        else:
            server = stack.enter_context(Server(modbus.Device, port=0))
            client = ModbusTcpClient("127.0.0.1", port=server.address[1])
        stack.enter_context(client)
        server.shared.inputs[9], server.shared.input_values[2] = True, 42
        writes = client.write_registers(4, [10, 65535]), client.write_register(6, 3)
        writes += client.write_coils(1, [True, False, True] * 3), client.write_coil(0, True)
        assert not any(reply.isError() for reply in writes)
        assert client.read_holding_registers(4, count=3).registers == [10, 65535, 3]
        assert client.read_input_registers(2).registers == [42]
        assert client.read_coils(0, count=11).bits[:11] == [True, *[True, False, True] * 3, False]
        assert client.read_discrete_inputs(8, count=2).bits[:2] == [False, True]
        assert client.read_holding_registers(999, count=2).exception_code == modbus.Problem.BAD_ADDRESS
        for unknown in client.report_device_id(), client.mask_write_register(address=1):
            assert unknown.exception_code == modbus.Problem.BAD_FUNCTION
        assert client.read_holding_registers(6).registers == [3]


def test_on_a_bus_a_device_minds_its_own_unit():
    with Cable() as cable, Server(RtuDevice, listen=cable.urls[0]), Client(ModbusRtu, cable.urls[1]) as client:
        client.send(modbus.WriteOne(0, 5, unit=0))
        with pytest.raises(TimeoutError):
            client.request(modbus.WriteOne(1, 6, unit=2), timeout=0.05)
        assert (client.request(modbus.Read(0, 2)).values, client.unread) == ((5, 0), 0)
