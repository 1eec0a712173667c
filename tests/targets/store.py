"""A binary key-value store. Numbers are big-endian; a key is u8 length + UTF-8, a blob u16 length + bytes.

0x01 Open(version u8, 1 to 3)   -> 0x81 Opened(version u8)     first, and only once
0x02 Put(key, blob)             -> 0x82 Stored(size u16)
0x03 Get(key)                   -> 0x83 Found(blob) or 0x84 Missing()
0x04 Sum(count u8, count x i32) -> 0x85 Total(i64)
0x05 Close()                       at any time; no reply, the server closes
anything malformed or misplaced -> 0xFF Error(code u8, UTF-8 text)
"""

import struct

from .server import Server

OPEN, PUT, GET, SUM, CLOSE = range(0x01, 0x06)
OPENED, STORED, FOUND, MISSING, TOTAL = range(0x81, 0x86)
ERROR = 0xFF
MALFORMED, MISPLACED = 1, 2
HANDLERS = {OPEN: "on_open", PUT: "on_put", GET: "on_get", SUM: "on_sum", CLOSE: "on_close"}


class Malformed(Exception):
    pass


class Fields:
    """Reads a payload from left to right."""

    def __init__(self, payload):
        self.rest = payload

    def take(self, size):
        if len(self.rest) < size:
            raise Malformed("bytes missing")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, size, signed=False):
        return int.from_bytes(self.take(size), "big", signed=signed)

    def key(self):
        try:
            return self.take(self.number(1)).decode()
        except UnicodeDecodeError:
            raise Malformed("key is not UTF-8") from None

    def blob(self):
        return self.take(self.number(2))

    def end(self):
        if self.rest:
            raise Malformed("bytes left over")


class Store(Server):
    protocol = "store"
    capacity = 256
    newest_version = 3

    def setup(self):
        self.blobs = {}

    def on_connect(self, client):
        client.opened = False

    def refuse(self, client, code, reason):
        self.send(client, ERROR, bytes([code]) + reason.encode())

    def on_message(self, client, kind, payload):
        if kind not in HANDLERS:
            self.refuse(client, MALFORMED, "unknown type")
        elif kind == OPEN and client.opened:
            self.refuse(client, MISPLACED, "already open")
        elif kind not in (OPEN, CLOSE) and not client.opened:
            self.refuse(client, MISPLACED, "not open")
        else:
            try:
                getattr(self, HANDLERS[kind])(client, Fields(payload))
            except Malformed as error:
                self.refuse(client, MALFORMED, str(error))

    def on_open(self, client, fields):
        version = fields.number(1)
        fields.end()
        if not 1 <= version <= 3:
            raise Malformed("bad version")
        client.opened = True
        self.send(client, OPENED, bytes([min(version, self.newest_version)]))

    def on_put(self, client, fields):
        key, blob = fields.key(), fields.blob()
        fields.end()
        self.blobs[key] = blob
        if len(self.blobs) > self.capacity:
            del self.blobs[next(iter(self.blobs))]
        self.send(client, STORED, struct.pack(">H", len(blob)))

    def on_get(self, client, fields):
        key = fields.key()
        fields.end()
        if key in self.blobs:
            self.send(client, FOUND, self.pack_blob(self.blobs[key]))
        else:
            self.send(client, MISSING, b"")

    def pack_blob(self, blob):
        return struct.pack(">H", len(blob)) + blob

    def on_sum(self, client, fields):
        total = sum(fields.number(4, signed=True) for _ in range(fields.number(1)))
        fields.end()
        self.send(client, TOTAL, struct.pack(">q", total))

    def on_close(self, client, fields):
        fields.end()
        self.close(client)


class OtherStore(Store):
    """Forgets sooner, answers with an older version, and hangs up after any error."""

    capacity = 4
    newest_version = 2
    writes_per_reply = 3

    def refuse(self, client, code, reason):
        if code == MALFORMED:
            super().refuse(client, 255, f"não entendi:\n{reason}")
        else:
            super().refuse(client, 0, "")
        self.close(client)
