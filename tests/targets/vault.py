"""A blob store on a selectors loop, correct unless --flaw names one of FLAWS.

TARGET_PASSWORD=secret python -S vault.py --port 0 [--flaw NAME]
"""

import argparse
import contextlib
import errno
import os
import selectors
import socket
import struct
import time

FLAWS = {
    "stale_size": ("a", "bad reply", "A read of bytes that a truncate removed announces more data than it carries."),
    "foreign_close": ("b", "died", "Closing a handle that another client holds kills the server."),
    "whole_page": ("d", "hung", "A write of exactly 4096 bytes never leaves the loop that copies it."),
    "write_wraps": ("e", "died", "A write whose offset plus length passes 2**32 gets by the size check."),
    "page_wraps": ("e", "dropped", "A listing whose page times page size wraps 16 bits into range drops the client."),
    "snapshot_name": ("f", "no reply", "Opening a name that starts with .snapshot is never answered."),
    "access_log": ("g", "died", "The 3001st read or write to succeed on one connection overruns its access log."),
    "shared_commit": ("h", "no reply", "Of two clients that write in one turn of the loop, only the first is told."),
    "spool_leak": ("i", "descriptors", "Creating a name that exists leaks a descriptor."),
    "half_frame": ("j", "spins", "A client that closes in mid-frame with a handle open is polled for ever."),
}

LOGIN, CREATE, OPEN, READ, WRITE, TRUNCATE, CLOSE, DELETE, LIST, BYE = range(1, 11)
WELCOME, OPENED, DATA, WRITTEN, DONE, NAMES = range(0x81, 0x87)
ERROR = 0xFF
READ_MODE, WRITE_MODE = 1, 2

HEADER = struct.Struct(">BH")
PAGE = 4096
MAX_CLIENTS = 256
MAX_HANDLES = 64
MAX_BLOBS = 128
MAX_BLOB_SIZE = 96 * 1024
MAX_READ = 32 * 1024
MAX_UNSENT = 64 * 1024
MAX_LEAKED = 8000
ACCESS_LOG_SIZE = 3000


class Refusal(Exception):
    """Answered with an Error."""


def parse(layout, payload):
    """Splits a payload by struct's letters, and T for a token, S for a string and C for a chunk of bytes."""
    values, at = [], 0

    def take(count):
        nonlocal at
        at += count
        if at > len(payload):
            raise Refusal("message too short")
        return payload[at - count : at]

    for letter in layout:
        if letter == "T":
            values.append(take(8))
        elif letter == "C":
            values.append(take(int.from_bytes(take(2))))
        elif letter == "S":
            try:
                values.append(take(take(1)[0]).decode())
            except UnicodeDecodeError:
                raise Refusal("text is not UTF-8") from None
        else:
            values.append(int.from_bytes(take(struct.calcsize(">" + letter))))
    if at < len(payload):
        raise Refusal("message too long")
    return values


class Handle:
    def __init__(self, name, blob, mode):
        self.name, self.blob, self.mode = name, blob, mode
        self.known_size = len(blob)


class Client:
    def __init__(self, sock):
        self.sock = sock
        self.received, self.unsent = bytearray(), bytearray()
        self.token = None
        self.handles = {}
        self.said_bye = False
        self.active_at = time.monotonic()
        self.access_log = bytearray(ACCESS_LOG_SIZE)
        self.accesses = 0


class Vault:
    def __init__(self, listener, password, flaw):
        self.listener, self.password, self.flaw = listener, password, flaw
        self.selector = selectors.DefaultSelector()
        self.clients = set()
        self.blobs = {}
        self.owners = {}
        self.committer = None
        self.spools = []
        self.requests = {
            CREATE: ("TS", self.create),
            OPEN: ("TBS", self.open),
            READ: ("TIIH", self.read),
            WRITE: ("TIIC", self.write),
            TRUNCATE: ("TII", self.truncate),
            CLOSE: ("TI", self.close),
            DELETE: ("TS", self.delete),
            LIST: ("THH", self.list),
        }

    def run(self):
        self.listener.setblocking(False)
        self.selector.register(self.listener, selectors.EVENT_READ)
        while True:
            self.committer = None
            for key, events in self.selector.select():
                if key.data is None:
                    self.accept()
                elif key.data in self.clients:  # it may have been evicted in this turn
                    try:
                        self.serve(key.data, events)
                    except OSError:
                        self.drop(key.data)

    def accept(self):
        try:
            sock, _ = self.listener.accept()
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                self.evict()
                time.sleep(0.01)  # the listener stays readable, so this would spin
            return
        if len(self.clients) >= MAX_CLIENTS:
            self.evict()
        sock.setblocking(False)
        with contextlib.suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = Client(sock)
        self.clients.add(client)
        self.selector.register(sock, selectors.EVENT_READ, client)

    def evict(self):
        if self.clients:
            self.drop(min(self.clients, key=lambda client: client.active_at))

    def drop(self, client):
        for number in client.handles:
            del self.owners[number]
        self.clients.remove(client)
        self.selector.unregister(client.sock)
        client.sock.close()

    def serve(self, client, events):
        client.active_at = time.monotonic()
        if events & selectors.EVENT_READ:
            data = client.sock.recv(65536)
            if not data:
                if not (self.flaw == "half_frame" and client.received and client.handles):
                    self.drop(client)
                return
            if client.said_bye:
                return
            client.received += data
        while True:
            while len(client.unsent) < MAX_UNSENT and self.answer_next(client):
                pass
            if not client.unsent:
                break
            try:
                del client.unsent[: client.sock.send(client.unsent)]
            except BlockingIOError:
                break
        if client.said_bye and not client.unsent:
            client.sock.shutdown(socket.SHUT_WR)  # closing with input unread would reset, and lose replies
        # Not reading while replies wait bounds both buffers.
        self.selector.modify(client.sock, selectors.EVENT_WRITE if client.unsent else selectors.EVENT_READ, client)

    def answer_next(self, client):
        if len(client.received) < HEADER.size:
            return False
        kind, length = HEADER.unpack_from(client.received)
        end = HEADER.size + length
        if len(client.received) < end:
            return False
        payload = bytes(client.received[HEADER.size : end])
        del client.received[:end]
        try:
            reply = self.dispatch(client, kind, payload)
        except Refusal as refusal:
            reply = ERROR, str(refusal).encode()
        if reply:
            client.unsent += HEADER.pack(reply[0], len(reply[1])) + reply[1]
        return True

    def dispatch(self, client, kind, payload):
        if kind == BYE:
            parse("", payload)
            client.said_bye = True
            client.received.clear()
            return None
        if kind == LOGIN:
            return self.login(client, *parse("SS", payload))
        if kind not in self.requests:
            raise Refusal("unknown type")
        layout, method = self.requests[kind]
        token, *values = parse(layout, payload)
        if client.token is None:
            raise Refusal("log in first")
        if token != client.token:
            raise Refusal("wrong token")
        return method(client, *values)

    def login(self, client, user, password):
        if client.token is not None:
            raise Refusal("already logged in")
        if password != self.password:
            raise Refusal("wrong password")
        client.token = os.urandom(8)
        return WELCOME, client.token

    def create(self, client, name):
        if not name:
            raise Refusal("empty name")
        if name in self.blobs:
            if self.flaw == "spool_leak" and len(self.spools) < MAX_LEAKED:
                with contextlib.suppress(OSError):
                    self.spools.append(os.open(os.devnull, os.O_WRONLY))
            raise Refusal("name is taken")
        if len(self.blobs) >= MAX_BLOBS:
            self.remove(next(iter(self.blobs)))
        self.blobs[name] = bytearray()
        return self.grant(client, name, WRITE_MODE)

    def open(self, client, mode, name):
        if mode not in (READ_MODE, WRITE_MODE):
            raise Refusal("unknown mode")
        if self.flaw == "snapshot_name" and name.startswith(".snapshot"):
            return None
        if name not in self.blobs:
            raise Refusal("no such blob")
        return self.grant(client, name, mode)

    def grant(self, client, name, mode):
        if len(client.handles) >= MAX_HANDLES:
            self.release(client, next(iter(client.handles)))
        number = 0
        while not number or number in self.owners:
            number = int.from_bytes(os.urandom(4))
        client.handles[number] = Handle(name, self.blobs[name], mode)
        self.owners[number] = client
        return OPENED, struct.pack(">II", number, len(self.blobs[name]))

    def release(self, client, number):
        del self.owners[number]
        del client.handles[number]

    def remove(self, name):
        self.blobs.pop(name).clear()  # open handles would otherwise keep its bytes

    def find(self, client, number, mode):
        handle = client.handles.get(number)
        if handle is None:
            raise Refusal("no such handle")
        if self.blobs.get(handle.name) is not handle.blob:
            raise Refusal("blob was deleted")
        if handle.mode < mode:
            raise Refusal("handle is read-only")
        self.blobs[handle.name] = self.blobs.pop(handle.name)  # so that the least used is evicted first
        return handle

    def log_access(self, client, kind):
        slot = client.accesses if self.flaw == "access_log" else client.accesses % ACCESS_LOG_SIZE
        client.access_log[slot] = kind
        client.accesses += 1

    def read(self, client, number, offset, count):
        handle = self.find(client, number, READ_MODE)
        size = handle.known_size if self.flaw == "stale_size" else len(handle.blob)
        count = max(0, min(count, MAX_READ, size - offset))
        self.log_access(client, READ)
        return DATA, count.to_bytes(2) + handle.blob[offset : offset + count]

    def write(self, client, number, offset, data):
        handle = self.find(client, number, WRITE_MODE)
        blob, end = handle.blob, offset + len(data)
        if self.flaw == "write_wraps":
            end &= 0xFFFFFFFF
        if end > MAX_BLOB_SIZE:
            raise Refusal("blob would be too large")
        blob += bytes(max(0, end - len(blob)))
        with memoryview(blob) as view:
            done = 0
            while done < len(data):
                step = len(data) % PAGE if self.flaw == "whole_page" and len(data) <= PAGE else PAGE
                piece = data[done : done + step]
                view[offset + done : offset + done + len(piece)] = piece
                done += len(piece)
        handle.known_size = len(blob)
        self.log_access(client, WRITE)
        if self.flaw == "shared_commit" and self.committer not in (None, client):
            return None
        self.committer = client
        return WRITTEN, len(blob).to_bytes(4)

    def truncate(self, client, number, size):
        handle = self.find(client, number, WRITE_MODE)
        if size > MAX_BLOB_SIZE:
            raise Refusal("blob would be too large")
        del handle.blob[size:]
        handle.blob += bytes(size - len(handle.blob))
        handle.known_size = max(handle.known_size, size)
        return DONE, b""

    def close(self, client, number):
        if number not in (self.owners if self.flaw == "foreign_close" else client.handles):
            raise Refusal("no such handle")
        self.release(client, number)
        return DONE, b""

    def delete(self, client, name):
        if name not in self.blobs:
            raise Refusal("no such blob")
        self.remove(name)
        return DONE, b""

    def list(self, client, page, per_page):
        names = sorted(self.blobs)
        start = page * per_page
        if self.flaw == "page_wraps" and start > 0xFFFF and start & 0xFFFF < len(names):
            raise OSError(errno.EINVAL, "seek past the end of the index")
        names = [name.encode() for name in names[start : start + per_page]]
        return NAMES, len(names).to_bytes(2) + b"".join(bytes([len(name)]) + name for name in names)


def main():
    parser = argparse.ArgumentParser(description="A blob store.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--flaw", choices=FLAWS, metavar="NAME")
    arguments = parser.parse_args()
    password = os.environ.get("TARGET_PASSWORD")
    if password is None:
        parser.error("TARGET_PASSWORD is not set")
    listener = socket.create_server(("127.0.0.1", arguments.port), backlog=1024)
    vault = Vault(listener, password, arguments.flaw)
    print(f"listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
    vault.run()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
