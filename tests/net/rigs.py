"""Each client on each link, behind the blocking client's interface, so that one test serves them all."""

import asyncio
import inspect
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Thread

import pytest

from wireproto import AsyncClient, Client, Server
from wireproto.testing import MemoryServer

from ..helpers import TIMEOUT, program
from .cables import Cable


def certificate(folder, name="localhost"):
    path = folder / f"{name}.pem"
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}", "-keyout", path, "-out", path]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    subprocess.run([program("openssl"), "req", "-x509", *key, *subject], check=True, capture_output=True)
    return path


@cache
def tls_contexts():
    """A server's, and that of a client which trusts it at any address."""
    with tempfile.TemporaryDirectory() as folder:
        server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        server.load_cert_chain(path := certificate(Path(folder)))
        client = ssl.create_default_context(cafile=path)
        client.check_hostname = False
        return server, client


class OnLoop:
    """An `AsyncClient` whose loop runs in a thread."""

    def __init__(self, loop, *arguments, **keywords):
        self.loop, self.client = loop, AsyncClient(*arguments, **keywords)
        self.run(self.client)

    def run(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self.loop).result()

    def __getattr__(self, name):
        found = getattr(self.client, name)
        return (lambda *a, **k: self.run(found(*a, **k))) if inspect.iscoroutinefunction(found) else found

    def stream(self, *arguments, **keywords):
        return self._iterate(self.client.stream(*arguments, **keywords))

    def __iter__(self):
        return self._iterate(self.client)

    def _iterate(self, iterator):
        try:
            with suppress(StopAsyncIteration):
                while True:
                    yield self.run(anext(iterator))
        finally:
            if iterator is not self.client:
                self.run(iterator.aclose())


class Rig(ExitStack):
    def __init__(self, client, link):
        super().__init__()
        if client == "uvloop":
            pytest.importorskip(client)
        self.client, self.link, self.loop = client, link, None

    def serve(self, handler, **keywords):
        self.protocol = handler.protocol
        if self.link == "memory":
            self.server = self.enter_context(MemoryServer(handler, **keywords))
        else:
            tls = tls_contexts()[0] if self.link in SECURE else None
            place = {"port": 0} if self.link in ("tcp", "tls") else {"listen": self._url()}
            self.server = self.enter_context(Server(handler, **{**place, "tls": tls, **keywords}))
        return self.server

    def _url(self):
        if self.link == "serial":
            self.cable = self.enter_context(Cable())
            return self.cable.urls[0]
        if self.link == "unix":
            return f"unix://{self.enter_context(tempfile.TemporaryDirectory())}/socket"
        return f"{self.link}://127.0.0.1:0"

    def connect(self, protocol=None, address=None, **keywords):
        if self.link == "memory":
            client = self.server.connect(**keywords)
            client.timeout = TIMEOUT
            return client
        arguments = (
            protocol or self.protocol,
            address or (self.cable.urls[1] if self.link == "serial" else self.server.address),
        )
        keywords = {"timeout": TIMEOUT, "tls": self.link in SECURE and tls_contexts()[1], **keywords}
        if self.client == "blocking":
            client = Client(*arguments, **keywords)
        else:
            self.loop = self.loop or self.enter_context(loop_in_thread(self.client))
            client = OnLoop(self.loop, *arguments, **keywords)
        self.callback(self._close, client)
        return client

    @staticmethod
    def _close(client):
        with suppress(OSError):
            client.close()


@contextmanager
def loop_in_thread(kind):
    loop = pytest.importorskip(kind).new_event_loop()
    (thread := Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


CLIENTS = ["blocking", "uvloop", "asyncio"]
ON_SOCKETS = [(client, link) for client in CLIENTS for link in ("tcp", "tls")]
EVERYWHERE = [*ON_SOCKETS, ("blocking", "memory")]
SECURE, LOSSY = ("tls", "wss"), ("udp", "serial")
OTHER_LINKS = [(client, link) for client in CLIENTS for link in ("unix", "ws", *LOSSY)] + [("blocking", "wss")]
