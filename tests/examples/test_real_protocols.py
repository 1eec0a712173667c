"""The example protocols, against programs that others wrote."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from pymodbus.client import ModbusTcpClient
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from examples import modbus, mqtt, postgres
from wireproto import AsyncClient, Client, Server

from ..helpers import TIMEOUT, accepts, eventually, free_port, program, running


def test_mqtt_against_mosquitto():
    port = free_port()
    with running(program("mosquitto"), "-p", port):
        eventually(lambda: accepts(port))
        address = ("127.0.0.1", port)
        with (
            Client(mqtt.Mqtt, address, timeout=TIMEOUT) as reader,
            Client(mqtt.Mqtt, address, timeout=TIMEOUT) as writer,
        ):
            assert reader.request(mqtt.Connect(client_id="reader")) == mqtt.ConnAck(False, 0)
            login = mqtt.Connect(client_id="writer", options=mqtt.Options(True, True), user="ana", password=b"pw")
            assert writer.request(login).code == 0
            assert reader.request(mqtt.Subscribe(7, (mqtt.Subscription("house/#", 1),))) == mqtt.SubAck(7, (1,))
            large = bytes(range(256)) * 300  # its length takes three bytes
            assert writer.request(mqtt.Publish(topic="house/sótão", data=large, qos=1, packet_id=9)) == mqtt.PubAck(9)
            writer.send(mqtt.Publish(topic="house/door", data=b"open"))
            first = reader.receive()
            assert (first.topic, first.data, first.qos) == ("house/sótão", large, 1)
            assert reader.receive() == mqtt.Publish(topic="house/door", data=b"open")
            assert reader.request(mqtt.PingReq()) == mqtt.PingResp()


def test_our_modbus_client_against_pymodbus():
    async def talk():
        port = free_port()
        device = SimDevice(1, [SimData(0, count=100, values=0, datatype=DataType.REGISTERS)])
        server = ModbusTcpServer(device, address=("127.0.0.1", port))
        await server.serve_forever(background=True)
        async with AsyncClient(modbus.Modbus, ("127.0.0.1", port), timeout=TIMEOUT) as client:
            assert await client.request(modbus.Write(4, 2, (10, 65535), transaction=7)) == modbus.Written(
                4, 2, transaction=7
            )
            assert await client.request(modbus.WriteOne(6, 3, transaction=8)) == modbus.WriteOne(6, 3, transaction=8)
            assert await client.request(modbus.Read(4, 3, transaction=9)) == modbus.Registers(
                (10, 65535, 3), transaction=9
            )
            assert (await client.request(modbus.Read(500, 1), expect=modbus.ReadFailed)).code == modbus.BAD_ADDRESS
        await server.shutdown()

    asyncio.run(talk())


def test_pymodbus_client_against_our_server():
    with (
        Server(modbus.Device, port=0) as server,
        ModbusTcpClient("127.0.0.1", port=server.address[1]) as client,
    ):
        assert not client.write_registers(4, [10, 65535]).isError()
        assert not client.write_register(6, 3).isError()
        assert client.read_holding_registers(4, count=3).registers == [10, 65535, 3]
        assert client.read_holding_registers(999, count=2).exception_code == modbus.BAD_ADDRESS


@pytest.fixture
def postgres_port():
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    initdb, server = program("initdb", *folders), program("postgres", *folders)
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, user)
        subprocess.run([initdb, "-A", "trust", "-U", "ana", "-E", "UTF8", "-N", data], user=user, cwd=data, check=True)
        with running(server, "-D", data, "-p", port, "-k", data, "-h", "127.0.0.1", user=user, cwd=data) as process:
            assert any("ready to accept" in line for line in process.stderr)
            yield port


def test_postgres_query_with_a_null(postgres_port):
    with Client(postgres.Postgres, ("127.0.0.1", postgres_port), timeout=TIMEOUT) as client:
        settings = (postgres.Setting("user", "ana"), postgres.Setting("database", "postgres"))
        authentication, *_ = client.stream(postgres.Startup(settings))
        assert authentication == postgres.Authentication(0, b"")
        query = postgres.Query("select 1 as one, null as nothing, '' as empty, repeat('é', 50000) as large")
        description, row, complete, ready = client.stream(query)
        assert [column.name for column in description.columns] == ["one", "nothing", "empty", "large"]
        assert row.values == (b"1", None, b"", "é".encode() * 50000)
        assert (complete.summary, ready) == ("SELECT 1", postgres.Ready("I"))
        failure, ready = client.stream(postgres.Query("select nonsense"))
        assert postgres.Detail("C", "42703") in failure.details
