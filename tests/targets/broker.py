"""A job queue with a thread for each connection, correct unless --flaw names one of FLAWS.

TARGET_PASSWORD=secret python -S broker.py --port 0 [--flaw NAME]
"""

import argparse
import contextlib
import errno
import os
import socket
import struct
import threading
import time

FLAWS = {
    "touched_lease": ("a", "raised", "Finishing a job that was reserved and then touched raises in the handler."),
    "finished_job": ("b", "dropped", "Touching a job that was lately finished drops the connection."),
    "full_queue_id": ("c", "wrong id", "The refusal for a full queue carries the id of the request before."),
    "short_count_id": ("c", "wrong id", "The counts of a queue repeat only the low 16 bits of the request id."),
    "inline_body": ("d", "bad reply", "A job whose body is exactly 1024 bytes is handed out with a length only."),
    "poison_priority": ("f", "raised", "A job submitted with priority 0xDEADBEEF is taken for a freed one."),
    "spent_credit": ("g", "no reply", "After 10,000 requests on one authenticated connection, no more are answered."),
    "lock_order": ("h", "hung", "A submit and a count at the same moment take two locks in opposite orders."),
    "waiter_leak": ("i", "memory", "Each reserve on an empty queue leaks a 64 KiB buffer."),
    "orphaned_job": ("j", "spins", "The thread of a client that leaves with a job and no goodbye reads for ever."),
}

AUTH, DECLARE, SUBMIT, RESERVE, TOUCH, FINISH, COUNT, BYE = range(1, 9)
WELCOME, DONE, SUBMITTED, JOB, EMPTY, COUNTS = range(0x81, 0x87)
ERROR = 0xFF

HEADER = struct.Struct(">IBH")
MAX_CLIENTS = 128
MAX_QUEUES = 64
MAX_JOBS = 1024
MAX_BODY = 8192
MAX_FINISHED = 64
MAX_LEAKED = 512 << 20  # the whole process then stays under 600 MiB
MAX_SPINNING = 2
DEFAULT_LEASE = 60
INLINE_SIZE = 1024
WAITER_SIZE = 64 * 1024
CREDIT = 10_000
FREED = 0xDEADBEEF


class Refusal(Exception):
    """Answered with an Error."""


class QueueFull(Refusal):
    pass


def parse(layout, payload):
    """Splits a payload by struct's letters, and S for a string and C for a chunk of bytes."""
    values, at = [], 0

    def take(count):
        nonlocal at
        at += count
        if at > len(payload):
            raise Refusal("message too short")
        return payload[at - count : at]

    for letter in layout:
        if letter == "C":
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


class Queue:
    def __init__(self):
        self.capacity = MAX_JOBS
        self.jobs = {}


class Job:
    def __init__(self, number, queue, priority, body):
        self.number, self.queue, self.priority, self.body = number, queue, priority, body
        self.holder = None
        self.deadline = 0.0


class Client:
    def __init__(self, sock):
        self.sock = sock
        self.is_authenticated = False
        self.said_bye = False
        self.active_at = time.monotonic()
        self.leases = {}
        self.last_id = 0
        self.requests = 0


class Broker:
    def __init__(self, listener, password, flaw):
        self.listener, self.password, self.flaw = listener, password, flaw
        self.clients = set()
        self.clients_lock = threading.Lock()
        self.slots = threading.Semaphore(MAX_CLIENTS)
        self.spinners = threading.Semaphore(MAX_SPINNING)
        self.lock = threading.Lock()
        self.journal_lock = threading.Lock()
        self.queues, self.jobs, self.finished = {}, {}, {}
        self.last_job = int.from_bytes(os.urandom(6))
        self.waiters = []
        self.requests = {
            AUTH: ("SS", self.auth),
            DECLARE: ("SH", self.declare),
            SUBMIT: ("SIC", self.submit),
            RESERVE: ("SH", self.reserve),
            TOUCH: ("QH", self.touch),
            FINISH: ("Q", self.finish),
            COUNT: ("S", self.count),
            BYE: ("", self.bye),
        }

    def run(self):
        while True:
            try:
                sock, _ = self.listener.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self.evict()
                time.sleep(0.01)  # a lasting error would spin
                continue
            if not self.slots.acquire(blocking=False):
                self.evict()
                while not self.slots.acquire(timeout=1):
                    self.evict()
            client = Client(sock)
            with self.clients_lock:
                self.clients.add(client)
            try:
                threading.Thread(target=self.attend, args=(client,), daemon=True).start()
            except RuntimeError:
                self.drop(client)
                self.evict()

    def evict(self):
        with self.clients_lock, contextlib.suppress(OSError):
            if self.clients:
                client = min(self.clients, key=lambda client: client.active_at)
                self.clients.remove(client)
                client.sock.shutdown(socket.SHUT_RDWR)  # wakes its thread, which closes it

    def drop(self, client):
        with self.clients_lock:
            self.clients.discard(client)
            client.sock.close()
        self.slots.release()

    def attend(self, client):
        try:
            with contextlib.suppress(OSError):
                self.converse(client)
            orphans = self.give_back(client)
            if self.flaw == "orphaned_job" and orphans and not client.said_bye and self.spinners.acquire(False):
                while True:
                    with contextlib.suppress(OSError):
                        client.sock.recv(1)
        finally:
            self.give_back(client)
            self.drop(client)

    def converse(self, client):
        client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client.sock.makefile("rb") as stream:
            while not client.said_bye:
                header = stream.read(HEADER.size)
                if len(header) < HEADER.size:
                    return
                request_id, kind, length = HEADER.unpack(header)
                payload = stream.read(length)
                if len(payload) < length:
                    return
                client.active_at = time.monotonic()
                self.answer(client, request_id, kind, payload)
            self.give_back(client)
            # Closing with input unread would reset, and lose replies.
            client.sock.shutdown(socket.SHUT_WR)
            while stream.read1():
                pass

    def answer(self, client, request_id, kind, payload):
        client.requests += client.is_authenticated
        if self.flaw == "spent_credit" and client.requests > CREDIT and kind != BYE:
            return
        reply_id = request_id
        try:
            reply = self.dispatch(client, kind, payload)
        except Refusal as refusal:
            reply = ERROR, str(refusal).encode()
            if self.flaw == "full_queue_id" and isinstance(refusal, QueueFull):
                reply_id = client.last_id
        client.last_id = request_id
        if reply:
            if self.flaw == "short_count_id" and reply[0] == COUNTS:
                reply_id &= 0xFFFF
            client.sock.sendall(HEADER.pack(reply_id, reply[0], len(reply[1])) + reply[1])

    def dispatch(self, client, kind, payload):
        if kind not in self.requests:
            raise Refusal("unknown type")
        layout, method = self.requests[kind]
        values = parse(layout, payload)
        if not client.is_authenticated and kind not in (AUTH, BYE):
            raise Refusal("authenticate first")
        if self.flaw == "lock_order" and kind == COUNT:
            with self.journal_lock, self.lock:
                return method(client, *values)
        with self.lock:
            return method(client, *values)

    def give_back(self, client):
        with self.lock:
            jobs = [self.jobs[number] for number in client.leases]
            for job in jobs:
                self.end_lease(job)
        return jobs

    def auth(self, client, user, password):
        if client.is_authenticated:
            raise Refusal("already authenticated")
        if password != self.password:
            raise Refusal("wrong password")
        client.is_authenticated = True
        return WELCOME, b""

    def bye(self, client):
        client.said_bye = True

    def declare(self, client, name, capacity):
        if not name:
            raise Refusal("empty name")
        if name not in self.queues:
            if len(self.queues) >= MAX_QUEUES:
                for job in list(self.queues.pop(next(iter(self.queues))).jobs.values()):
                    self.remove(job)
            self.queues[name] = Queue()
        self.find_queue(name).capacity = capacity or MAX_JOBS + 1
        return DONE, b""

    def find_queue(self, name):
        if name not in self.queues:
            raise Refusal("no such queue")
        self.queues[name] = self.queues.pop(name)  # so that the least used is evicted first
        return self.queues[name]

    def submit(self, client, name, priority, body):
        queue = self.find_queue(name)
        if len(body) > MAX_BODY:
            raise Refusal("body too large")
        if len(queue.jobs) >= queue.capacity:
            raise QueueFull("queue is full")
        if self.flaw == "poison_priority" and priority == FREED:
            raise RuntimeError("job used after it was freed")
        if len(self.jobs) >= MAX_JOBS:
            self.remove(next(iter(self.jobs.values())))
        if self.flaw == "lock_order":
            time.sleep(0.0002)  # stands for a write to disk, which lets other threads run
        with self.journal_lock:
            self.last_job += 1
            job = Job(self.last_job, queue, priority, body)
        self.jobs[job.number] = queue.jobs[job.number] = job
        return SUBMITTED, job.number.to_bytes(8)

    def remove(self, job):
        self.end_lease(job)
        del self.jobs[job.number], job.queue.jobs[job.number]

    def end_lease(self, job):
        if job.holder:
            del job.holder.leases[job.number]
        job.holder, job.deadline = None, 0.0

    def ready_jobs(self, queue):
        now = time.monotonic()  # leases run out here, so that no timer is needed
        return [job for job in queue.jobs.values() if job.deadline <= now]

    def reserve(self, client, name, seconds):
        ready = self.ready_jobs(self.find_queue(name))
        if not ready:
            if self.flaw == "waiter_leak" and len(self.waiters) * WAITER_SIZE < MAX_LEAKED:
                self.waiters.append(bytearray(b"\xff") * WAITER_SIZE)
            return EMPTY, b""
        job = max(ready, key=lambda job: job.priority)
        self.end_lease(job)
        job.holder = client
        client.leases[job.number] = job.deadline = time.monotonic() + (seconds or DEFAULT_LEASE)
        body = b"" if self.flaw == "inline_body" and len(job.body) == INLINE_SIZE else job.body
        return JOB, struct.pack(">QIH", job.number, job.priority, len(job.body)) + body

    def find_held(self, client, number):
        if number not in client.leases:
            raise Refusal("job is not reserved by you")
        return self.jobs[number]

    def touch(self, client, number, seconds):
        if self.flaw == "finished_job" and number in self.finished:
            raise OSError(errno.ENOENT, "the job's record is gone")
        job = self.find_held(client, number)
        job.deadline = time.monotonic() + (seconds or DEFAULT_LEASE)
        if self.flaw != "touched_lease":
            client.leases[number] = job.deadline
        return DONE, b""

    def finish(self, client, number):
        job = self.find_held(client, number)
        if client.leases[number] != job.deadline:
            raise RuntimeError("lease and job disagree")
        self.remove(job)
        self.finished[number] = None
        if len(self.finished) > MAX_FINISHED:
            del self.finished[next(iter(self.finished))]
        return DONE, b""

    def count(self, client, name):
        queue = self.find_queue(name)
        ready = len(self.ready_jobs(queue))
        return COUNTS, struct.pack(">II", ready, len(queue.jobs) - ready)


def main():
    parser = argparse.ArgumentParser(description="A job queue.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--flaw", choices=FLAWS, metavar="NAME")
    arguments = parser.parse_args()
    password = os.environ.get("TARGET_PASSWORD")
    if password is None:
        parser.error("TARGET_PASSWORD is not set")
    listener = socket.create_server(("127.0.0.1", arguments.port), backlog=1024)
    broker = Broker(listener, password, arguments.flaw)
    print(f"listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
    broker.run()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
