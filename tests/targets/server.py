"""The loop that every target shares, and the framed wire."""

import random
import selectors
import socket
import struct
import time
from contextlib import suppress

HEADER = struct.Struct(">BH")  # type, payload length
PAUSE_BETWEEN_WRITES = 0.0002  # without one, the reader would usually get the pieces joined again


class Client:
    """One connection. Each protocol adds its own attributes in `on_connect`."""

    def __init__(self, sock):
        self.sock = sock
        self.inbox = bytearray()
        self.outbox = bytearray()
        self.closed = False  # the protocol is done with it, though the socket may linger
        self.at_eof = False


class Server:
    """Nothing catches an exception from a handler, so a bug there ends the process."""

    protocol = None
    writes_per_reply = 1

    def __init__(self, port, text):
        self.text = text
        self.random = random.Random(0)  # so that a whole run can be repeated
        self.unflushed = {}  # an ordered set of clients
        self.listener = socket.create_server(("127.0.0.1", port), backlog=512)  # sets SO_REUSEADDR
        self.listener.setblocking(False)
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)
        self.setup()

    # What a protocol fills in

    def setup(self):
        """Create the state that clients share."""

    def on_connect(self, client):
        pass

    def on_message(self, client, kind, payload):
        raise NotImplementedError

    def on_leave(self, client):
        """Called once for each client, whichever side ended the session."""

    def run_timers(self):
        """Do what is due, and return the seconds until more may be (None for never)."""

    # The wire

    def on_data(self, client, data):
        client.inbox += data
        while not client.closed and (message := self.take_message(client)):
            self.on_message(client, *message)

    def on_eof(self, client):
        self.close(client)

    def take_message(self, client):
        """Remove one (kind, payload) from the inbox, or return None if it has not all come."""
        if len(client.inbox) < HEADER.size:
            return None
        kind, length = HEADER.unpack_from(client.inbox)
        end = HEADER.size + length
        if len(client.inbox) < end:
            return None
        payload = bytes(client.inbox[HEADER.size : end])
        del client.inbox[:end]
        return kind, payload

    def encode(self, kind, payload):
        return HEADER.pack(kind, len(payload)) + payload

    def send(self, client, kind, payload):
        if not client.closed:
            client.outbox += self.encode(kind, payload)
            self.unflushed[client] = None

    def close(self, client):
        if not client.closed:
            client.closed = True
            self.unflushed[client] = None
            self.on_leave(client)

    # The loop

    def serve_forever(self):
        while True:
            timeout = self.run_timers()
            self.flush_all()
            ready = [key.data for key, _ in self.selector.select(timeout)]
            for client in filter(None, ready):
                self.read(client)
            # Accept last, so that a newcomer is not paired with someone who has already left.
            if None in ready:
                self.accept()

    def accept(self):
        try:
            sock, _ = self.listener.accept()
        except OSError:
            return
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = Client(sock)
        self.selector.register(sock, selectors.EVENT_READ, client)
        self.on_connect(client)

    def read(self, client):
        while not client.at_eof:
            try:
                data = client.sock.recv(65536)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            client.at_eof = not data
            if client.closed:
                continue
            if data:
                self.on_data(client, data)
            else:
                self.on_eof(client)
        self.unflushed[client] = None

    def flush_all(self):
        for client in self.unflushed:
            self.write(client)
            self.watch_or_release(client)
        self.unflushed.clear()

    def write(self, client):
        piece = len(client.outbox) // self.writes_per_reply + 1
        try:
            while client.outbox:
                del client.outbox[: client.sock.send(client.outbox[:piece])]
                if client.outbox:
                    time.sleep(PAUSE_BETWEEN_WRITES)
        except BlockingIOError:
            pass
        except OSError:
            client.outbox.clear()  # the next read reports the loss

    def watch_or_release(self, client):
        reading = 0 if client.at_eof else selectors.EVENT_READ
        writing = selectors.EVENT_WRITE if client.outbox else 0
        if not reading and not writing:
            self.selector.unregister(client.sock)
            client.sock.close()
            return
        self.selector.modify(client.sock, reading | writing, client)
        if client.closed and not writing:
            # A full close with input unread would reset the connection, and could lose the last reply.
            with suppress(OSError):
                client.sock.shutdown(socket.SHUT_WR)
