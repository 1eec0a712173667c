"""Annotations are evaluated where they were written, however late Python leaves that."""

import sys
from textwrap import dedent
from types import ModuleType

import pytest

from wireproto import Codec
from wireproto.testing import MemoryServer

PRELUDE = """
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, ClassVar
from construct import *
from wireproto import Handler, Message, Protocol, Record
"""


@pytest.fixture
def module(monkeypatch):
    def load(name, source, future=True):
        monkeypatch.setitem(sys.modules, name, loaded := ModuleType(name))
        exec("from __future__ import annotations" * future + PRELUDE + dedent(source), vars(loaded))
        return loaded

    return load


def test_a_subclass_does_not_shadow_its_bases_names(module):
    module("base", "Id = Annotated[int, Int32ub]\nclass Base(Record):\n    id: Id")
    child = module("child", "from base import Base\nId = Annotated[int, Int8ub]\nclass Child(Base):\n    other: Id")
    assert Codec(child.Child).encode(child.Child(1, 2)) == b"\0\0\0\1\2"


def test_local_names_and_nested_enums(module):
    source = """
        Width = Int8ub
        def make(Width):
            class Lamp(Record):
                class Colour(IntEnum):
                    RED = 1
                colour: Annotated[Colour, Width]
            return Lamp
    """
    loaded = module("lamps", source)
    lamp = loaded.make(loaded.Int16ub)
    assert Codec(lamp).decode(b"\0\1").colour is lamp.Colour.RED


@pytest.mark.skipif(sys.version_info < (3, 12), reason="there is no `type` statement")
@pytest.mark.parametrize("future", [False, True])
def test_type_aliases(module, future):
    source = """
        class Colour(IntEnum):
            RED = 1
        type Shade = Colour
        type U8[T] = Annotated[T, Int8ub]
        type Word = Annotated[int, Int16ub]
        class Lamp(Message, tag=1):
            a: Annotated[Shade, Int8ub]
            b: U8[Colour]
            c: Word
        class Off(Message, tag=2):
            pass
        type Any_ = Lamp | Off
        class Lamps(Protocol[Any_, Any_]):
            pass
        class Mirror(Handler[Lamps]):
            def on_lamp(self, message: Any_) -> None:
                self.send(message)
            on_off = on_lamp
    """
    loaded = module("lamps", source, future)
    lamp = MemoryServer(loaded.Mirror).connect().request(loaded.Lamp(1, 1, 5), expect=loaded.Lamp)
    assert lamp.a is lamp.b is loaded.Colour.RED


@pytest.mark.parametrize("future", [True, *[False] * (sys.version_info >= (3, 14))])
def test_a_handler_may_name_what_only_a_type_checker_imports(module, future):
    source = """
        if TYPE_CHECKING:
            from elsewhere import Database, Ping as Request, Result
        class Ping(Message, tag=1):
            pass
        class Pings(Protocol[Ping, Ping]):
            pass
        class Pinged(Handler[Pings]):
            database: Database
            def on_ping(self, ping: Request) -> Result:
                self.send(ping)
    """
    loaded = module("pings", source, future)
    assert MemoryServer(loaded.Pinged).connect().request(loaded.Ping()) == loaded.Ping()
