"""Declarations: what they allow, and the mistakes that are caught on import."""

import enum
import re
import textwrap
import typing

import construct
import pytest
from mypy import api as mypy

import wireproto
from wireproto import Codec, DeclarationError, DecodeError, EncodeError, Wire

from ..helpers import ROOT

PRELUDE = """
class Kind(enum.Enum):
    A = 1
class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2
class A(Message, tag=1): pass
class B(Message, tag=2): pass
"""


def declare(source):
    names = {"enum": enum, **vars(typing), **vars(construct), **vars(wireproto), "Handler": wireproto.Handler}
    exec(PRELUDE + textwrap.dedent(source), names)
    return names


MISTAKES = {
    "has no place on the wire": "class M(Message):\n magic = Const(b'x')",
    "write Nested(A)": "PrefixedArray(Int8ub, A)",
    "did you mean 'replies'": "class P(Protocol[A, B]):\n replys = {A: B}",
    "is not a Protocol class": "Wire(A)",
    "subclass of Handler": "wireproto.Server(A)",
    "M: 'x' is annotated str, but its construct decodes to int": "class M(Message):\n x: Annotated[str, Int8ub]",
    "'x' is annotated list": "class M(Message):\n x: Annotated[list[int], Int8ub[2]]",
    "for its items": "class M(Message):\n x: Annotated[tuple[str, ...], Int8ub[2]]",
    "decodes to None": "class M(Message):\n x: Annotated[int, Optional(Int8ub)]",
    "'x' needs a construct": "class M(Message):\n x: int",
    "'x' is a bit field": "class M(Message):\n x: Annotated[int, Nibble]",
    "take 4 bits": "class M(Message, bits=True):\n x: Annotated[int, Nibble]",
    "'_n' is a ClassVar": "class M(Message):\n _n: ClassVar[object] = Int8ub",
    "make it an IntEnum": "class M(Message):\n k: Annotated[Kind, Byte]\n x: Annotated[Any, If(this.k == 1, Byte)]",
    "'y' in the form": "class M(Message, text='M {y}'): pass",
    "'x' has no default": "class M(Message, text='M'):\n x: int",
    "field 'b' needs an annotation": "class M(Message, body=Struct(a=Byte, b=Byte)):\n a: int",
    "A and C have the same tag": "class C(Message, tag=1): pass\nclass P(Protocol[A | C, B]): pass",
    "C needs a tag": "class C(Message): pass\nclass P(Protocol[C, B]): pass",
    "cannot hold the tag of C": "class C(Message, tag=256): pass\nclass P(Protocol[C, B]): pass",
    "'lost' is unreachable": "class P(Protocol[A, B]):\n states = {'new': {A | B: SAME}, 'lost': {}}",
    "'gone', which is not a state": "class P(Protocol[A, B]):\n states = {'new': {A | B: 'gone'}}",
    "no state allows B": "class P(Protocol[A, B]):\n states = {'new': {A: SAME}}",
    "`replies` lists A, not a server message": "class P(Protocol[A, B]):\n replies = {A: A}",
    "A needs `text=`": "class P(Protocol[A | B, B]):\n framing = Lines()",
    "a framing is Frames": "class P(Protocol[A, B]):\n framing = FRAME",
    "nothing gives the frame's 'id'": "class P(Protocol[A, B]):\n framing = Frames(Struct(id=Byte) + FRAME)",
    "nothing in the frame gives the length": "Frames(Struct(payload=GreedyBytes))",
    "no client message has the field 'id'": "class P(Protocol[A, B]):\n request_id = 'id'",
    "to derive a field of the header": "class M(Message):\n x: ClassVar[Annotated[int, HEADER]] = Default(Byte, 0)",
    "needs a method on_a": "class P(Protocol[A, B]): pass\nclass H(Handler[P]): pass\nwireproto.Server(H)",
    "on_b handles no message": "class P(Protocol[A, B]): pass\nclass H(Handler[P]): on_b = 1\nwireproto.Server(H)",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises(DeclarationError, match=re.escape(message)):
        declare("import wireproto\n" + MISTAKES[message])


def test_typed_fields_derived_fields_and_nesting():
    names = declare("""
        class Bits(Record, bits=True):
            level: Annotated[Level, BitsInteger(7)]
            on: Annotated[bool, Flag]
        class M(Message):
            _count: ClassVar[object] = Rebuild(Int8ub, len_(this.levels))
            bits: Bits
            levels: Annotated[tuple[Level, ...], Array(this._count, Members(Int8ub, Level))]
            extra: Annotated[Kind | None, If(this.bits.level == 2, Int8ub)] = None
    """)
    codec, level = Codec(names["M"]), names["Level"]
    message = names["M"](names["Bits"](level.HIGH, True), (level.LOW,), names["Kind"].A)
    assert codec.encode(message) == b"\1\5\1\1"
    assert repr(codec.decode(b"\1\5\1\1")) == repr(message)
    assert codec.encode({"bits": {"level": 1, "on": False}, "levels": []}) == b"\0\2"
    with pytest.raises(DecodeError, match=r"M\.levels\[0\]: 9 is not a Level"):
        codec.decode(b"\1\2\x09")


@pytest.mark.parametrize(
    "field",
    [
        "size: ClassVar[Annotated[int, HEADER]] = Rebuild(Byte, len_(this.key))",
        "size: ClassVar[Annotated[int, HEADER]] = Rebuild(Byte, lambda this: len(this.key))",
        "size: Annotated[int, HEADER, Rebuild(Byte, len_(this.key))] = 0",
        "size: ClassVar[Annotated[int, HEADER]] = Const(2, Byte)",
    ],
)
def test_a_header_field_derived_from_the_body(field):
    names = declare(f"""
        class M(Message, tag=1, kw_only=True):
            {field}
            key: Annotated[bytes, Bytes(this.size)]
            rest: Annotated[bytes, GreedyBytes]
        class P(Protocol[M, M]):
            framing = Frames(Struct(size=Byte) + FRAME)
    """)
    channel, message = Wire(names["P"]).from_client, names["M"](key=b"ab", rest=b"c")
    assert channel.encode(message) == channel.framer_for(names["M"]).encode_slowly(message) == b"\2\1\0\3abc"
    assert channel.decode(b"\2\1\0\3abc").rest == b"c"


def test_an_existing_struct_as_a_body():
    names = declare("""
        BODY = Struct("n" / Rebuild(Byte, len_(this.data)), "data" / Bytes(this.n))
        class Typed(Message, body=BODY):
            data: bytes
        class Untyped(Message, body=BODY): pass
    """)
    assert Codec(names["Typed"]).decode(b"\1a") == names["Typed"](b"a")
    assert Codec(names["Untyped"]).encode(names["Untyped"](data=b"ab")) == b"\2ab"
    assert Codec(names["Untyped"]).decode(b"\1a").data == b"a"


def test_text_fields_and_values_that_would_read_back_differently():
    cls = declare("class M(Message, text='SET {key}={value}'):\n key: Annotated[str, Word()]\n value: str")["M"]
    codec = Codec(cls)
    assert codec.decode(b"\xef\xbb\xbf  set\tk=a = b \r\n") == cls("k", "a = b")
    for key, value in [("a=b", "c"), ("a b", "c"), ("k", "two\nlines"), ("k", "blank "), ("k", "")]:
        with pytest.raises(EncodeError):
            codec.encode(cls(key, value))


def test_hostile_text_does_not_make_matching_explode():
    cls = declare("class M(Message, text='{a} {b} {c} {d}!'):\n a: str\n b: str\n c: str\n d: str")["M"]
    for text in (b"x " * 30000, b"x" + b" " * 60000 + b"x"):  # with backtracking, either would never end
        with pytest.raises(DecodeError):
            Codec(cls).decode(text)


def test_the_type_checker_knows_direction_and_immutability(tmp_path, monkeypatch):
    source = textwrap.dedent("""
        from wireproto import AsyncClient, Client, Codec, Handler, Table, Wire
        from wireproto.games.tictactoe import Mark, Move, Moved, TicTacToe
        from wireproto.testing import MemoryServer

        class Player(Handler[TicTacToe]):
            def on_move(self, move: Move, table: "Table[Player]") -> None:
                self.send(Moved(Mark.X, move.cell))
                table.broadcast(Moved(Mark.X, move.cell))
                self.send(move)  # wrong
                table.broadcast(move)  # wrong
                move.cell = 1  # wrong

        async def main(client: Client[Move, Moved]) -> None:
            Client(TicTacToe).send(Move(1))
            Client(TicTacToe).send(Moved(Mark.X, 1))  # wrong
            await AsyncClient(TicTacToe).send(Moved(Mark.X, 1))  # wrong
            MemoryServer(Player).connect().send(Move(1))
            MemoryServer(Player).connect().send(Moved(Mark.X, 1))  # wrong
            Wire(TicTacToe).from_server.encode(Move(1))  # wrong
            Move("1")  # wrong
            moved: Moved = Client(TicTacToe).request(Move(1), expect=Moved)
            moved = Client(TicTacToe).request(Move(1))  # wrong
            moved = await AsyncClient(TicTacToe).request(Move(1), expect=Moved)
            moved = next(MemoryServer(Player).connect().stream(Move(1), expect=Moved))
            cell: int = Codec(Move).decode(b"").cell
    """)
    (tmp_path / "user.py").write_text(source)
    monkeypatch.chdir(ROOT)
    report = mypy.run(["--strict", "--follow-imports=silent", str(tmp_path / "user.py")])[0]
    wrong = {str(number) for number, line in enumerate(source.split("\n"), 1) if line.endswith("# wrong")}
    assert set(re.findall(r"user\.py:(\d+): error", report)) == wrong, report
