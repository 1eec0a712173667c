"""Generated code leaves whatever it fails on to the interpreter, so its own bugs would show only as slowness."""

from contextlib import contextmanager
from functools import wraps

from wireproto.codec.interpreter import Interpreter

_watchers = []


def watch():
    """Before any code is generated, since that binds these methods."""
    for name in "_decode", "encode":
        setattr(Interpreter, name, _noting(getattr(Interpreter, name)))


@contextmanager
def staying_fast(unless=False):
    _watchers.append(calls := [])
    try:
        yield
    finally:
        _watchers.pop()
    assert unless or not calls, f"valid input was left to the interpreter: {calls[0]}"


def _noting(method):
    @wraps(method)
    def noted(*arguments):
        result = method(*arguments)
        for calls in _watchers:
            calls.append((method.__name__, result))
        return result

    return noted
