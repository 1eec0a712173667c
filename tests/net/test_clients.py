"""Both clients, over real sockets."""

import asyncio
import socket
import ssl

import pytest

from wireproto import AsyncClient, Client, ConnectionClosed, DecodeError, Server, UnexpectedMessage
from wireproto.games.tictactoe import GameOver, Mark, Outcome, Seated, TicTacToe
from wireproto.net.address import parse_address
from wireproto.net.sockets import run

from ..helpers import TIMEOUT, read_to_end
from .echo import Do, Echo, Echoer, Echoing
from .rigs import certificate


class Blocking:
    """The blocking client behind the async one's interface, so that each test serves both."""

    def __init__(self, *arguments, **keywords):
        self.client = Client(*arguments, **keywords)

    def __getattr__(self, name):
        return lambda *arguments, **keywords: asyncio.to_thread(getattr(self.client, name), *arguments, **keywords)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        await self.close()


def both_clients(test):
    @pytest.mark.parametrize("connect, runner", [(Blocking, run), (AsyncClient, run), (AsyncClient, asyncio.run)])
    def wrapper(connect, runner, tmp_path):
        runner(asyncio.wait_for(test(connect, tmp_path), TIMEOUT))

    return wrapper


@both_clients
async def test_a_timeout_in_mid_frame_loses_nothing(connect, _):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with connect(Echoing, listener.getsockname()) as client:
            with listener.accept()[0] as peer:
                peer.sendall(b"\1\0\3")
                with pytest.raises(TimeoutError):
                    await client.receive(timeout=0.05)
                if connect is AsyncClient:
                    with pytest.raises(TimeoutError):
                        await asyncio.wait_for(client.receive(), 0.01)  # a cancellation
                peer.sendall(b"\x09\0\0" + b"\x07\0\0" + b"\1\0\0" + b"\1\0")
            assert await client.receive() == Echo(b"\x09\0\0")
            with pytest.raises(DecodeError, match="unknown type"):
                await client.receive()
            assert await client.receive() == Echo(b"")
            with pytest.raises(DecodeError, match="ends inside a frame"):
                await client.receive()
            with pytest.raises(ConnectionClosed):
                await client.receive()


@both_clients
async def test_a_message_out_of_state_and_the_goodbye(connect, _):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with connect(TicTacToe, listener.getsockname(), text=True) as client:
            peer = listener.accept()[0]
            peer.sendall(b"GAMEOVER WIN\nHELLO X\n")
            for message in (GameOver(Outcome.WIN), Seated(Mark.X)):
                with pytest.raises(UnexpectedMessage) as caught:
                    await client.receive()
                assert caught.value.message == message
        with peer:
            assert read_to_end(peer) == b"BYE\n"


@both_clients
async def test_sending_far_more_than_the_buffers_hold_before_reading(connect, _):
    message = Echo(bytes(60_000))
    with Server(Echoer, port=0) as server:
        async with connect(Echoing, server.address) as client:
            await client.send(*[message] * 300)
            assert [await client.receive() for _ in range(300)] == [message] * 300


@both_clients
async def test_ipv6_and_sending_after_the_end(connect, _):
    async with (
        Server(Echoer, host="::1", port=0) as server,
        connect(Echoing, f"[::1]:{server.address[1]}") as client,
    ):
        assert await client.request(Do("address")) == Echo(b"::1")
        with pytest.raises(ConnectionClosed):
            await client.request(Do("close"))
        with pytest.raises(ConnectionClosed):
            await client.send(Do("address"))


@both_clients
async def test_tls_is_verified(connect, folder):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(path := certificate(folder))
    with Server(Echoer, port=0, tls=context) as server:
        address = f"localhost:{server.address[1]}"
        with pytest.raises(ssl.SSLCertVerificationError):
            await connect(Echoing, address, tls=True).__aenter__()
        async with connect(Echoing, address, tls=ssl.create_default_context(cafile=path)) as client:
            assert await client.request(Echo(bytes(50_000))) == Echo(bytes(50_000))


def test_addresses():
    typed = {
        " host ": ("host", 7),
        "h:1": ("h", 1),
        "[::1]:2": ("::1", 2),
        "::1": ("::1", 7),
        ":3": ("127.0.0.1", 3),
    }
    assert {text: parse_address(text, 7)[1:3] for text in typed} == typed
    for text in ("h:x", "h:0", "h:65536", "tcp://h:1/x", "a b"):
        with pytest.raises(ValueError, match="not an address"):
            parse_address(text, 7)
