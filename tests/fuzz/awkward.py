"""Small servers and clients that are awkward to judge: python -m tests.fuzz.awkward NAME PORT"""

import os
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import count

from ..standins import battleship

served = count()


def frame(number):
    return struct.pack(">BHH", 2, 2, number)


def double(connection, before=lambda number: None):
    with connection, connection.makefile("rb") as stream, suppress(OSError):
        while (request := stream.read(4))[:3] == b"\1\0\1" and request[3:]:
            before(request[3])
            connection.sendall(frame(2 * request[3]))


def serve(listener, before=lambda number: None):
    while True:
        threading.Thread(target=double, args=(listener.accept()[0], before), daemon=True).start()


def dies_once_in_a_while(listener):
    serve(listener, lambda number: os.urandom(1) == b"\0" and number % 4 == 0 and os.kill(os.getpid(), signal.SIGKILL))


def stalls_once(listener):
    def stall(number):
        with lock:
            time.sleep(1.5 * (next(served) == 200))

    lock = threading.Lock()
    serve(listener, stall)


def one_at_a_time(listener):
    while True:
        double(listener.accept()[0])


def forks(listener):
    def overflow(number):
        if number == 255:
            print(
                "==7==ERROR: AddressSanitizer: heap-buffer-overflow\n    #0 0x5 in copy a.c:9\n" + "  00 fa\n" * 60,
                end="",
            )
            print(
                "SUMMARY: AddressSanitizer: heap-buffer-overflow a.c:9 in copy\n" + "Shadow byte legend\n" * 40,
                flush=True,
            )
            os._exit(1)

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if not os.fork():
                listener.close()
                double(connection, overflow)
                os._exit(0)


def exits(listener, **statuses):
    serve(listener, lambda number: f"on_{number}" in statuses and os._exit(statuses[f"on_{number}"]))


exits_on_255 = partial(exits, on_255=3)
exits_on_128 = partial(exits, on_128=3)
exits_in_two_ways = partial(exits, on_255=3, on_128=4)


def keeps_a_lock(listener):
    lock = threading.Lock()
    serve(listener, lambda number: number == 255 and lock.acquire())


def original_solo(listener):
    battleship.solo_server(listener, {(letter, 1) for letter in "ABCDEFGHIJ"})


def client(connection, read, on_end=lambda: sys.exit("the server went wrong")):
    for number in (1, 2):
        with suppress(OSError):
            connection.sendall(b"\1\0\1" + bytes([number]))
            if (reply := read(5))[:3] == b"\2\0\2" and len(reply) == 5:
                continue
        on_end()


def sound_client(connection):
    connection.settimeout(2)
    client(connection, connection.makefile("rb").read)


def splittable_client(connection):
    client(connection, connection.recv)


def hanging_client(connection):
    client(connection, connection.makefile("rb").read, lambda: time.sleep(60))


def aborting_client(connection):
    client(connection, connection.makefile("rb").read, lambda: os.kill(os.getpid(), signal.SIGKILL))


def crashing_client(connection):
    client(connection, lambda size: connection.makefile("rb").read(size)[9])


def garbling_client(connection):
    connection.sendall(b"\1\0\2ab")


if __name__ == "__main__":
    name, address = sys.argv[1], ("127.0.0.1", int(sys.argv[2]))
    globals()[name](socket.create_connection(address) if name.endswith("client") else socket.create_server(address))
