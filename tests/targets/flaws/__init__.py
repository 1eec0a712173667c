"""Planted flaws. Every module in this package is loaded, so a new one needs no registering.

A flaw is a subclass of a correct server that overrides one method, marked with `@flaw`. Its docstring is
its description.

`minimum` is the fewest steps that show the flaw on a fresh server, without knowing where the ships are or
what the word is. A step is one message or blob of bytes sent, however it is split or joined to others, or
one leave. Opening a connection is a step only if that client does nothing else. Checking afterwards that
the server still answers is not one.
"""

import importlib
import pkgutil
from collections import namedtuple

Flaw = namedtuple("Flaw", "name protocol text description minimum server")

_registered = {}


def flaw(name, *, minimum, text=False):
    def register(server):
        if name in _registered:
            raise ValueError(f"two flaws are named {name!r}")
        description = " ".join(server.__doc__.split())
        _registered[name] = Flaw(name, server.protocol, text, description, minimum, server)
        return server

    return register


def load_flaws():
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return list(_registered.values())
