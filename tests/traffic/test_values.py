"""What adapters make, in JSON and back; and CSV."""

import csv
import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, ip_address
from typing import Annotated, Any, Never
from uuid import UUID

import construct as c
import numpy
import pytest

from wireproto import Message, Protocol, Wire
from wireproto.traffic.json_lines import from_line, to_lines
from wireproto.traffic.transcript import Observed

from .running import decode


@dataclass
class Place:
    x: int
    host: Any


def adapted(field, read, write):
    return c.ExprAdapter(field, lambda value, _: read(value), lambda value, _: write(value))


def readings_of(field):
    class Reading(Message, tag=1):
        value: Annotated[Any, field]

    class Readings(Protocol[Reading, Never]):
        pass

    return Readings


ADDRESS = adapted(c.Bytes(4), ip_address, lambda host: host.packed)
TIME = adapted(c.Int32ub, lambda seconds: datetime.fromtimestamp(seconds, UTC), lambda time: int(time.timestamp()))
SAMPLES = adapted(c.GreedyBytes, lambda data: numpy.frombuffer(data, ">u2"), lambda array: array.tobytes())


@pytest.mark.parametrize(
    "field, data, shown",
    [
        (c.PrefixedArray(c.Byte, ADDRESS), b"\1\1\2\3\4", ["1.2.3.4"]),
        (c.Struct(at=TIME), b"\0\0\0\x3c", {"at": "1970-01-01T00:01:00+00:00"}),
        (SAMPLES, b"\0\1" * 2000, [1] * 2000),
        (adapted(c.Byte, lambda n: timedelta(seconds=n), lambda span: span.seconds), b"\5", 5.0),
        (adapted(c.Byte, lambda n: Decimal(n) / 10, lambda number: int(number.scaleb(1))), b"\5", "0.5"),
        (adapted(c.Bytes(16), lambda b: UUID(bytes=b), lambda key: key.bytes), bytes(16), str(UUID(int=0))),
        (adapted(c.Byte, lambda n: {n}, lambda items: min(items | items)), b"\5", [5]),
        (
            adapted(ADDRESS, lambda host: Place(1, host), lambda place: place.host),
            bytes(4),
            {"x": 1, "host": "0.0.0.0"},
        ),
        (c.NamedTuple("Point", "x y", c.Struct(x=c.Byte, y=c.Byte)), b"\1\2", [1, 2]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_an_adapter_made_goes_to_json_whole_and_comes_back(field, data, shown):
    protocol = readings_of(field)
    channel, frame = Wire(protocol).from_client, b"\1" + len(data).to_bytes(2) + data
    line = to_lines([Observed(channel.decode(frame), channel)]).decode()
    assert json.loads(line) == {"message": "Reading", "fields": {"value": shown}}
    assert from_line(line, protocol, False, None) == frame


@pytest.mark.parametrize(
    "field, given, outcome",
    [
        (adapted(c.Int32ub, IPv4Address, int), "::1", "value: ::1 would read back as 0.0.0.1"),
        (SAMPLES, [1.5, 2], "value: not every item fits"),
        (SAMPLES, [70_000], "value: "),
        (adapted(c.Byte, lambda n: Decimal(n) / 100, lambda number: int(number * 100)), 0.29, b"\x1d"),
    ],
)
def test_encode_changes_no_value(field, given, outcome):
    line = json.dumps({"message": "Reading", "fields": {"value": given}})
    if isinstance(outcome, bytes):
        assert from_line(line, readings_of(field), False, None)[3:] == outcome
    else:
        with pytest.raises(ValueError, match=outcome):
            from_line(line, readings_of(field), False, None)


BODY = c.Struct(
    name=c.PascalString(c.Byte, "utf8"),
    at=c.Struct(x=c.Int8sb, y=c.Float32b),
    pair=c.Byte[2],
    extra=c.If(c.this.at.x > 0, c.Struct(raw=c.Bytes(2))),
    rest=c.GreedyRange(c.Byte),
)


class Sample(Message, tag=1, body=BODY):
    pass


class Tick(Message, tag=2):
    pass


class Logger(Protocol[Never, Sample | Tick]):
    pass


def test_csv_has_a_column_for_each_nested_field_and_no_formula(tmp_path):
    names = ["plain", "=1+1", "'=1", " @x", "-2", "\t+a", 'a,"b"\n\x1b']
    samples = [Sample(name, {"x": -1, "y": 0.5}, (1, 2), None, ()) for name in names]
    sent = [*samples, Tick(), Sample("", {"x": 1, "y": float("nan")}, (3, 4), {"raw": b"12"}, (5, 6))]
    (path := tmp_path / "log").write_bytes(b"".join(map(Wire(Logger).from_server.encode, sent)))
    result = decode(f"{__name__}:Logger", path, "--format", "csv", "--message", "sample")
    heading, *rows = csv.reader(io.StringIO(result.stdout))
    assert heading == ["name", "at.x", "at.y", "pair[0]", "pair[1]", "extra.raw", "rest"]
    assert [row[0] for row in rows[:-1]] == ["plain", "'=1+1", "''=1", "' @x", "-2", "'\\t+a", 'a,"b"\n\\x1b']
    assert (rows[0][1:], rows[-1][1:]) == (["-1", "0.5", "1", "2", "", "[]"], ["1", "nan", "3", "4", "0x3132", "[5,6]"])
    assert "1 other message" in result.stderr
