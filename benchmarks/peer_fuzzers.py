"""Harnesses for the `store` protocol, written by hand for boofuzz and for Hypothesis.

Each fuzzes until it has a failure or its time is up, and gives (seconds to the failure or None, messages sent).
"""

import socket
import struct
import time
from contextlib import suppress

import boofuzz as boo
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

TIMEOUT = 0.1
KEYS = st.sampled_from(["a", "b"]) | st.text(max_size=60)


class Stop(BaseException):
    pass


def frame(kind, payload):
    return struct.pack(">BH", kind, len(payload)) + payload


def key(text):
    return bytes([len(text.encode())]) + text.encode()


def hypothesis_machine(address, seconds):
    began, sent = time.monotonic(), 0

    class Machine(RuleBasedStateMachine):
        link = None

        def ask(self, data, *answers, cut=0):
            nonlocal sent
            if time.monotonic() > began + seconds:
                raise Stop
            if self.link is None:
                self.link, self.is_open = socket.create_connection(address, TIMEOUT), False
                self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.replies = self.link.makefile("rb")
            if cut:
                self.link.sendall(data[:cut])
                time.sleep(0.0003)
            self.link.sendall(data[cut:])
            sent += 1
            kind, length = struct.unpack(">BH", self.replies.read(3))
            payload = self.replies.read(length)
            assert kind in (answers if self.is_open != (data[0] == 1) else [0xFF])
            assert kind != 0x83 or int.from_bytes(payload[:2]) == length - 2
            self.is_open |= kind == 0x81

        @rule(version=st.integers(0, 4))
        def open(self, version):
            self.ask(frame(1, bytes([version])), 0x81 if 1 <= version <= 3 else 0xFF)

        @rule(name=KEYS, value=st.binary() | st.binary(min_size=250, max_size=300))
        def put(self, name, value):
            self.ask(frame(2, key(name) + struct.pack(">H", len(value)) + value), 0x82)

        @rule(name=KEYS, cut=st.sampled_from([0] * 9 + [2]))
        def get(self, name, cut):
            self.ask(frame(3, key(name)), 0x83, 0x84, cut=cut)

        @rule(number=st.integers(-(2**31), 2**31 - 1), count=st.integers(0, 255))
        def add(self, number, count):
            self.ask(frame(4, struct.pack(f">B{count}i", count, *[number] * count)), 0x85)

        @rule(
            data=st.sampled_from(
                [frame(3, b"\1ax"), frame(3, b"\2a"), frame(3, b"\1\xff"), frame(9, b""), frame(2, b"")]
            )
        )
        def malformed(self, data):
            self.ask(data, 0xFF)

        @precondition(lambda self: self.link)
        @rule(tail=st.sampled_from([b"", frame(5, b""), b"\3\0"]))
        def leave(self, tail):
            self.link.sendall(tail)
            self.teardown()

        def teardown(self):
            if self.link:
                self.replies.close()
                self.link.close()
            self.link = None

    fastest = settings(
        max_examples=10**9,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(seed(1)(Machine), settings=fastest)
    except Stop:
        return None, sent
    except Exception:  # being stopped in mid-example can look like a failure too
        taken = time.monotonic() - began
        return taken if taken < seconds else None, sent


def boofuzz_session(address, seconds):
    """It cannot tell which mutants are due a reply, so it looks for a server that stops answering Open."""
    began, sent, failed_at = time.monotonic(), 0, None

    class Counting(boo.TCPSocketConnection):
        def open(self):
            nonlocal failed_at
            try:
                super().open()
            except Exception:
                failed_at = time.monotonic() - began
                raise Stop from None

        def send(self, data):
            nonlocal sent
            sent += 1
            return super().send(data)

    def after_open(*_, session, **__):
        nonlocal failed_at
        if not (session.last_recv or b"").startswith(b"\x81"):
            failed_at = time.monotonic() - began
        if failed_at or time.monotonic() > began + seconds:
            raise Stop

    def request(name, kind, *fields):
        size = boo.Size("length", block_name="payload", length=2, endian=">")
        return boo.Request(
            name,
            children=[boo.Byte("type", kind, fuzzable=False), size, boo.Block("payload", children=fields)],
        )

    def sized(name, width, field):
        return boo.Size(f"{name}_size", block_name=name, length=width, endian=">"), field

    opening = boo.Request("open", children=[boo.Static("open", frame(1, b"\1"))])
    requests = [
        request("sum", 4, boo.Byte("count", 1), boo.DWord("number", 1, endian=">")),
        request("get", 3, *sized("key", 1, boo.String("key", "a", max_len=255))),
        request(
            "put",
            2,
            *sized("key", 1, boo.String("key", "a", max_len=255)),
            *sized("value", 2, boo.Bytes("value", b"v", max_len=4000)),
        ),
    ]
    target = boo.Target(Counting(*address, send_timeout=TIMEOUT, recv_timeout=TIMEOUT / 5))
    session = boo.Session(target=target, web_port=None, fuzz_loggers=[], db_filename=":memory:", keep_web_open=False)
    session.connect(opening)
    for each in requests:
        session.connect(opening, each, callback=after_open)
    with suppress(Stop):
        session.fuzz()
    return failed_at, sent
