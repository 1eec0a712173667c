"""Serial lines, made of pseudo-terminals."""

import os
import select
import tty
from contextlib import ExitStack, suppress
from threading import Thread


class Terminal(ExitStack):
    """A port at `url`, whose far end is the descriptor `far`."""

    def __init__(self):
        super().__init__()
        self.far, near = os.openpty()
        tty.setraw(near)
        self.path = os.ttyname(near)
        self.url = f"serial://{self.path}?baud=115200"
        self.callback(os.close, near)
        self.callback(os.close, self.far)

    def read(self, size):
        data = b""
        while len(data) < size:
            assert select.select([self.far], [], [], 20)[0], "nothing came"
            data += os.read(self.far, size - len(data))
        return data

    def write(self, data):
        os.write(self.far, data)


class Cable(ExitStack):
    """Two ports, joined."""

    def __init__(self):
        super().__init__()
        ends = [self.enter_context(Terminal()) for _ in range(2)]
        self.paths, self.urls = [end.path for end in ends], [end.url for end in ends]
        stop, self._stopper = os.pipe()
        self.callback(os.close, stop)
        (thread := Thread(target=self._carry, args=(ends[0].far, ends[1].far, stop), daemon=True)).start()
        self.callback(thread.join)
        self.callback(os.close, self._stopper)

    @staticmethod
    def _carry(one, other, stop):
        opposite, waiting = {one: other, other: one}, {one: b"", other: b""}
        for end in opposite:
            os.set_blocking(end, False)
        while True:
            sources, sinks = [end for end in opposite if not waiting[opposite[end]]], [e for e in waiting if waiting[e]]
            readable, writable, _ = select.select([stop, *sources], sinks, [])
            if stop in readable:
                return
            with suppress(BlockingIOError):
                for end in readable:
                    waiting[opposite[end]] = os.read(end, 4096)
                for end in writable:
                    waiting[end] = waiting[end][os.write(end, waiting[end]) :]
