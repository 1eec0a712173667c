"""Listening sockets, descriptors and the event loop."""

import asyncio
import os
import socket
import sys
from collections.abc import Coroutine
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

if sys.platform != "win32":
    import resource

T = TypeVar("T")
BACKLOG = 4096
OPEN_MAX = 10_240  # macOS may refuse a soft limit above this, even when the hard one is unlimited


def run(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on uvloop where it exists."""
    factory = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
    with asyncio.Runner(loop_factory=factory) as runner:
        return runner.run(main)


def tune(listener: socket.socket, keepalive: int) -> None:
    """Set the options that accepted sockets inherit."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if keepalive:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        idle = min(keepalive, 32767)
        for name, value in {"KEEPIDLE": idle, "KEEPALIVE": idle, "KEEPINTVL": 10, "KEEPCNT": 6}.items():
            if hasattr(socket, f"TCP_{name}"):  # each system has its own few
                listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, f"TCP_{name}"), value)


def free_descriptors(example: socket.socket) -> int:
    """At most how many more files the process can open. The system gives out the lowest number that is free."""
    try:
        os.close(lowest := os.dup(example.fileno()))
    except OSError:
        return 0
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] - lowest


def raise_descriptor_limit(wanted: int) -> int:
    """Ask for `wanted` open files, and give how many of those the process may have."""
    if sys.platform == "win32":
        return wanted
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    for limit in most, min(most, OPEN_MAX):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(limit, soft), hard))
            return max(limit, soft)
    return soft
