"""What many tests need: the command line, other programs, and scripted peers."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import pytest

from wireproto import DecodeError

ROOT = Path(__file__).parent.parent
WIREPROTO = [sys.executable, "-m", "wireproto"]
IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
TIMEOUT = 20
_PORTS = cycle(20_000 + os.getpid() % 120 * 100 + offset for offset in range(100))


def wireproto(*arguments, input="", cwd=ROOT, status=0):
    """Run a command to its end, and check its exit status, or that it is one of a tuple."""
    command, text = [*WIREPROTO, *map(str, arguments)], isinstance(input, str)
    result = subprocess.run(command, input=input, capture_output=True, text=text, cwd=cwd, timeout=60)
    assert result.returncode in (status if isinstance(status, tuple) else [status]), (result.stdout, result.stderr)
    return result


def refusal(*arguments, **keywords):
    """The one line with which a command says that it could not run."""
    (line,) = wireproto(*arguments, status=2, **keywords).stderr.splitlines()
    return line


@contextmanager
def running(*command, **keywords):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen(list(map(str, command)), **{**pipes, **keywords}) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(TIMEOUT)
            finally:
                process.kill()


def announced(process):
    """The address in the process's next "listening on" line."""
    line = process.stdout.readline()
    match = re.match(r"listening on \[?([\w.:]+?)\]?:(\d+)", line)
    assert match, line or process.stderr.read()
    return match[1], int(match[2])


def program(name, *folders):
    """The path of another program. CI must have it; elsewhere the test is skipped."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    """Below the range that the system gives out, and in a band of this process's own, so that none takes it first."""
    for port in islice(_PORTS, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def eventually(attempt):
    """The first true result of `attempt`, for other programs that give no event to wait on."""
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except OSError:
            pass
        time.sleep(0.02)
    raise TimeoutError("it never happened")


def accepts(port):
    with socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def memcached():
    """The address of a real one."""
    port = free_port()
    with running(program("memcached"), "-l", "127.0.0.1", "-p", port, "-t", 1, "-u", "nobody"):
        eventually(lambda: accepts(port))
        yield "127.0.0.1", port


@contextmanager
def scripted(serve, *arguments):
    """Run `serve(listener, *arguments)` in a thread. Gives its address, and a future of its result."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(TIMEOUT)
        future = pool.submit(serve, listener, *arguments)
        yield listener.getsockname(), future
        future.result()


def raw(address):
    return socket.create_connection(address, TIMEOUT)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def decode_all(channel, chunks):
    """Messages, and errors as their text, up to and including a fatal one."""
    decoder, results = channel.decoder(), []
    for item in [item for chunk in chunks for item in decoder.feed(chunk)] + decoder.finish():
        results.append(f"{item.position}: {item}" if isinstance(item, DecodeError) else item)
        if isinstance(item, DecodeError) and item.fatal:
            break
    return results


def bytewise(data):
    return [data[index : index + 1] for index in range(len(data))]
