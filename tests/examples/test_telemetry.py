import asyncio

import pytest

from examples import telemetry
from wireproto import AsyncClient, Client, Server
from wireproto.testing import MemoryServer, assert_no_findings, assert_round_trips

EARLY, LATE = telemetry.Sample(time=100, value=-1500), telemetry.Sample(time=200, value=21_500)
UPLOAD = telemetry.Upload(tuple(telemetry.Reading(telemetry.Quantity.TEMPERATURE, sample) for sample in (EARLY, LATE)))
QUERY = telemetry.Query(telemetry.Quantity.TEMPERATURE, limit=10)


def test_a_device_reads_back_only_its_own_samples_newest_first():
    with MemoryServer(telemetry.Collector) as server:
        roof, cellar = server.connect(), server.connect()
        roof.request(telemetry.Login("roof"))
        cellar.request(telemetry.Login("cellar"))
        assert roof.request(UPLOAD) == telemetry.Stored(2)
        assert roof.request(QUERY) == telemetry.History((LATE, EARLY))
        assert cellar.request(QUERY) == telemetry.History(())


def test_a_refused_login_can_be_tried_again():
    with MemoryServer(telemetry.Collector) as server:
        client = server.connect()
        assert client.request(telemetry.Login("")) == telemetry.Error("a device needs a name")
        assert client.request(telemetry.Login("roof")) == telemetry.Welcome()


def test_readings_outlive_the_server(tmp_path):
    database = str(tmp_path / "readings.db")

    async def read_back():
        async with (
            Server(telemetry.Collector, port=0, shared=telemetry.Store(database)) as server,
            AsyncClient(telemetry.Telemetry, server.address, timeout=30) as client,
        ):
            await client.request(telemetry.Login("roof"))
            return await client.request(QUERY)

    with (
        Server(telemetry.Collector, port=0, shared=telemetry.Store(database)) as server,
        Client(telemetry.Telemetry, server.address, timeout=30) as client,
    ):
        client.request(telemetry.Login("roof"))
        client.request(UPLOAD)
    assert asyncio.run(read_back()) == telemetry.History((LATE, EARLY))


def test_a_database_that_cannot_be_opened_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot use"):
        telemetry.Store(str(tmp_path / "missing" / "readings.db"))


def test_every_message_round_trips():
    assert_round_trips(telemetry.Telemetry)


def test_the_fuzzer_finds_nothing():
    assert_no_findings(telemetry.Collector, cases=50)
