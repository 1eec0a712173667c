"""A telemetry service: devices log in, upload readings, and read back their latest, kept in SQLite.

wireproto serve examples/telemetry.py --database readings.db
"""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import Annotated, Any, Self

from construct import GreedyString, Int8ub, Int32sb, Int32ub, PascalString, PrefixedArray

from wireproto import ANY, SAME, Fault, Handler, Message, Nested, Protocol, Record


class Quantity(IntEnum):
    TEMPERATURE = 1
    PRESSURE = 2
    HUMIDITY = 3


class Sample(Record):
    time: Annotated[int, Int32ub, "Seconds since 1970."]
    value: Annotated[int, Int32sb, "Thousandths of the quantity's unit."]


class Reading(Record):
    quantity: Annotated[Quantity, Int8ub]
    sample: Sample


class Login(Message, tag=0x01):
    """Names the device. It proves nothing: there is no password."""

    device: Annotated[str, PascalString(Int8ub, "utf8")]


class Upload(Message, tag=0x02):
    """Stores all of these readings, or none."""

    readings: Annotated[tuple[Reading, ...], PrefixedArray(Int8ub, Nested(Reading))]


class Query(Message, tag=0x03):
    """Asks for this device's latest samples of one quantity, newest first."""

    quantity: Annotated[Quantity, Int8ub]
    limit: Annotated[int, Int8ub]


class Welcome(Message, tag=0x81):
    pass


class Stored(Message, tag=0x82):
    count: Annotated[int, Int8ub]


class History(Message, tag=0x83):
    samples: Annotated[tuple[Sample, ...], PrefixedArray(Int8ub, Nested(Sample))]


class Error(Message, tag=0xFF):
    reason: Annotated[str, GreedyString("utf8")]


class Telemetry(Protocol[Login | Upload | Query, Welcome | Stored | History | Error]):
    """Keeps each device's readings."""

    port = 4060
    states = {
        "new": {Login: "greeting"},
        "greeting": {Welcome: "ready", Error: "new"},
        "ready": {Upload | Query | Stored | History: SAME},
        ANY: {Error: SAME},
    }
    replies = {Login: Welcome | Error, Upload: Stored, Query: History}
    errors = Error


class Store:
    def __init__(self, database: Annotated[str, "The SQLite file to keep readings in."] = ":memory:") -> None:
        try:
            self._connection = sqlite3.connect(database, check_same_thread=False)
            self._connection.executescript(
                "CREATE TABLE IF NOT EXISTS readings (device TEXT, quantity INT, time INT, value INT);"
                "CREATE INDEX IF NOT EXISTS latest ON readings (device, quantity, time);"
            )
        except sqlite3.Error as error:
            raise ValueError(f"cannot use {database}: {error}") from error
        self._worker = ThreadPoolExecutor(max_workers=1)  # one thread, so transactions cannot interleave

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.wrap_future(self._worker.submit(self._connection.close))  # queued behind unfinished writes
        self._worker.shutdown()

    async def execute(self, statement: str, *parameter_rows: tuple[str | int, ...]) -> list[Any]:
        def transaction() -> list[Any]:
            with self._connection:
                return [row for parameters in parameter_rows for row in self._connection.execute(statement, parameters)]

        return await asyncio.wrap_future(self._worker.submit(transaction))


class Collector(Handler[Telemetry]):
    shared: Store
    device: str

    def on_login(self, login: Login) -> None:
        self.device = login.device
        self.send(Welcome() if login.device else Error("a device needs a name"))

    async def on_upload(self, upload: Upload) -> None:
        rows = [(self.device, each.quantity, each.sample.time, each.sample.value) for each in upload.readings]
        await self.shared.execute("INSERT INTO readings VALUES (?, ?, ?, ?)", *rows)
        self.send(Stored(len(rows)))

    async def on_query(self, query: Query) -> None:
        rows = await self.shared.execute(
            "SELECT time, value FROM readings WHERE device = ? AND quantity = ? ORDER BY time DESC LIMIT ?",
            (self.device, query.quantity, query.limit),
        )
        self.send(History(tuple(Sample(time, value) for time, value in rows)))

    def refuse(self, fault: Fault) -> None:
        self.send(Error(fault.detail))
