"""The servers that are compared: python -m benchmarks.peer_servers NAME echo|game"""

import asyncio
import socket
import struct
import sys

import construct as c
import uvloop

from wireproto import FRAME, Handler, Message, Protocol
from wireproto.games.tictactoe.rules import LINES
from wireproto.net.sockets import raise_descriptor_limit

HEADER, FIELDS = struct.Struct(">BH"), struct.Struct(">BHIi")
BODY = c.Struct(a=c.Int8ub, b=c.Int16ub, c=c.Int32ub, d=c.Int32sb)


class Reading(Message, tag=1, body=BODY):
    pass


class Echo(Protocol[Reading, Reading]):
    pass


class Echoer(Handler[Echo]):
    def on_reading(self, reading):
        self.send(reading)

    def refuse(self, fault):
        """Go on, so that a flood of bad messages can be measured."""


class AsyncEchoer(Handler[Echo]):
    async def on_reading(self, reading):
        self.send(reading)


class BareGame:
    """Tic-tac-toe at its least: no limits, timeouts or loose typing. `peer` has send(kind, payload) and close()."""

    waiting = None

    def __init__(self, peer):
        self.peer = peer

    def handle(self, kind, payload):
        if kind == 1:
            self.other, BareGame.waiting = BareGame.waiting, None if BareGame.waiting else self
            self.mark, self.board = (b"O", self.other.board) if self.other else (b"X", [None] * 9)
            self.has_turn = bool(self.other)
            if self.other:
                self.other.other = self
            self.peer.send(0x81, b"HELLO " + self.mark)
            return
        word, cell = payload.split()
        cell, board = int(cell), self.board
        if word != b"MOVE" or not self.has_turn or board[cell]:
            self.peer.send(0x83, b"INVALID 2")
            return
        board[cell], self.has_turn, self.other.has_turn = self.mark, False, True
        has_won = any(board[a] == board[b] == board[c] == self.mark for a, b, c in LINES)
        for player in (self, self.other):
            player.peer.send(0x82, b"MOVE %s %d" % (self.mark, cell))
            if has_won or None not in board:
                player.peer.send(
                    0x85, b"GAMEOVER " + (b"DRAW" if not has_won else b"WIN" if player is self else b"LOSE")
                )
                player.peer.close()


def ready(port):
    print(f"listening on 127.0.0.1:{port}", flush=True)


class BarePeer:
    """Hand-written framing, for a protocol class of Twisted's or asyncio's."""

    buffer = b""

    def send(self, kind, payload):
        self.transport.write(HEADER.pack(kind, len(payload)) + payload)

    def data_received(self, data):
        data, at, echoes = self.buffer + data, 0, []
        while at + 3 <= len(data):
            kind, length = HEADER.unpack_from(data, at)
            if at + 3 + length > len(data):
                break
            if self.is_echo:
                echoes += HEADER.pack(kind, length), FIELDS.pack(*FIELDS.unpack_from(data, at + 3))
            else:
                self.game.handle(kind, data[at + 3 : at + 3 + length])
            at += 3 + length
        self.buffer = data[at:]
        if echoes:
            self.transport.write(b"".join(echoes))


def by_hand(job, listener):
    class Peer(BarePeer, asyncio.Protocol):
        is_echo = job == "echo"

        def connection_made(self, transport):
            self.transport, self.game, self.close = transport, BareGame(self), transport.close

    serve_on_uvloop(lambda: asyncio.get_running_loop().create_server(Peer, sock=listener, backlog=4096), listener)


def twisted(job, listener):
    from twisted.internet import protocol, reactor

    class Peer(BarePeer, protocol.Protocol):
        is_echo, dataReceived = job == "echo", BarePeer.data_received

        def connectionMade(self):
            self.game, self.close = BareGame(self), self.transport.loseConnection

    reactor.adoptStreamPort(listener.fileno(), socket.AF_INET, protocol.Factory.forProtocol(Peer))
    ready(listener.getsockname()[1])
    reactor.run()


def streams(job, listener):
    """On uvloop, with construct compiled."""
    frame, body = FRAME.compile(), BODY.compile()

    class Peer:
        def __init__(self, writer):
            self.writer, self.close = writer, writer.close

        def send(self, kind, payload):
            self.writer.write(frame.build({"type": kind, "payload": payload}))

    async def talk(reader, writer):
        game = BareGame(peer := Peer(writer))
        try:
            while True:
                header = await reader.readexactly(3)
                parsed = frame.parse(header + await reader.readexactly(header[1] << 8 | header[2]))
                if job == "echo":
                    peer.send(parsed.type, body.build(body.parse(parsed.payload)))
                else:
                    game.handle(parsed.type, parsed.payload)
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    serve_on_uvloop(lambda: asyncio.start_server(talk, sock=listener, backlog=4096), listener)


def bare(job, listener):
    """The limit: bytes sent back unread."""

    class Mirror(asyncio.Protocol):
        def connection_made(self, transport):
            self.write = transport.write

        def data_received(self, data):
            self.write(data)

    serve_on_uvloop(lambda: asyncio.get_running_loop().create_server(Mirror, sock=listener, backlog=4096), listener)


def serve_on_uvloop(start, listener):
    async def main():
        server = await start()
        ready(listener.getsockname()[1])
        await server.serve_forever()

    uvloop.run(main())


if __name__ == "__main__":
    raise_descriptor_limit(20_000)
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listening.setblocking(False)
        globals()[sys.argv[1]](sys.argv[2], listening)
