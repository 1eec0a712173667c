"""PostgreSQL's example, against the real server and psql."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from threading import Thread

import pytest

from examples import postgres
from examples.postgres import DataRow, Postgres, Query, log_in
from wireproto import Client, DecodeError, Refused, Wire
from wireproto.testing import assert_no_findings

from ..helpers import TIMEOUT, WIREPROTO, announced, bytewise, decode_all, free_port, program, running

FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
METHODS = {"ana": "trust", "plain": "password", "hashed": "md5", "salted": "scram-sha-256"}


@pytest.fixture(scope="module")
def port():
    """Of a database in LATIN1."""
    initdb, server = program("initdb", *FOLDERS), program("postgres", *FOLDERS)
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, user)
        setup = [initdb, "-A", "trust", "-U", "ana", "-E", "LATIN1", "--locale", "C", "-N", data]
        subprocess.run(setup, user=user, cwd=data, check=True)
        Path(data, "pg_hba.conf").write_text("".join(f"host all {u} 127.0.0.1/32 {m}\n" for u, m in METHODS.items()))
        with running(server, "-D", data, "-p", port, "-k", data, "-h", "127.0.0.1", user=user, cwd=data) as process:
            assert any("ready to accept" in line for line in process.stderr)
            Thread(target=process.stderr.buffer.read, daemon=True).start()
            with connect(port) as client:
                create = "create user {} password 'secret';".format
                list(
                    client.stream(
                        Query(f"{create('salted')}{create('plain')}set password_encryption = md5;{create('hashed')}")
                    )
                )
            yield port


def connect(port, user="ana", password="secret"):
    client = Client(Postgres, ("127.0.0.1", port), timeout=TIMEOUT)
    assert client.request(postgres.AskForTls()) == postgres.Declined()
    try:
        log_in(client, user, password, database="postgres")
    except Refused:
        client.close()
        raise
    return client


def test_a_query_with_a_null_and_text_that_is_converted(port):
    with connect(port) as client:
        query = Query("select length('é') as one, null as nothing, '' as empty, repeat('é', 50000) as é")
        description, row, complete, ready = client.stream(query)
        assert [column.name for column in description.columns] == ["one", "nothing", "empty", "é"]
        assert row.values == (b"1", None, b"", "é".encode() * 50000)
        assert (complete.summary, ready) == ("SELECT 1", postgres.Ready("I"))
        failure, ready = client.stream(Query("select nonsense"))
        assert postgres.Detail("C", "42703") in failure.details
        with pytest.raises(DecodeError, match="client_encoding_must_be_utf8"):
            list(client.stream(Query("set client_encoding = LATIN1")))


@pytest.mark.parametrize("user", ["plain", "hashed", "salted"])
def test_passwords(port, user):
    with connect(port, user) as client:
        assert DataRow((user.encode(),)) in list(client.stream(Query("select user")))
    with pytest.raises(Refused, match="28P01"):
        connect(port, user, "wrong")


def test_psql_through_tap(port):
    with running(*WIREPROTO, "tap", "examples/postgres.py", f":{port}") as tap:
        target = (
            f"host=127.0.0.1 port={announced(tap)[1]} user=salted password=secret dbname=postgres client_encoding=UTF8"
        )
        subprocess.run([program("psql", *FOLDERS), target, "-Xc", "select 7"], check=True)
        lines = iter(tap.stdout.readline, "#1 client: Terminate\n")
        names = [line.split()[2] for line in lines if "ParameterStatus" not in line]
    assert names[1:] == [
        *["AskForTls", "Declined", "Startup", "WantsSasl", "SaslStart", "SaslChallenge", "SaslResponse"],
        *["SaslOutcome", "Authenticated", "BackendKey", "Ready", "Query", "RowDescription", "DataRow"],
        *["Complete", "Ready"],
    ]


@pytest.mark.parametrize("negotiation", [[], [postgres.Declined()]])
def test_the_servers_stream_alone(negotiation):
    sender, sent = Wire(Postgres).from_server, [*negotiation, postgres.Authenticated(), postgres.Ready("I")]
    stream = b"".join(map(sender.encode, sent))
    assert decode_all(sender, [stream]) == decode_all(sender, bytewise(stream)) == sent


def test_the_server_has_no_findings(port):
    settings = postgres.Setting("user", "ana"), postgres.Setting("database", "postgres")
    logins = [postgres.Password, postgres.SaslStart, postgres.SaslResponse]
    supply = {"Startup.settings": [(*settings, postgres.Setting("client_encoding", "UTF8"))], "sql": ["select 1"]}
    assert_no_findings(Postgres, ("127.0.0.1", port), supply=supply, skip=logins, cases=60)
