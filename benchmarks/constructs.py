"""`Codec` against construct itself: on the shapes that devices and files use, and on every class in its core."""

import construct
from construct import *  # noqa: F403

from wireproto import Codec
from wireproto.schema.values import freeze

from .measure import race, ratio, table

ROW = "Struct(id=Int16ub, flags=Int8ub, value=Int32sl)"
ROWS = [{"id": n, "flags": n % 7, "value": -n} for n in range(1, 41)]
TREE = construct.Struct(
    value=construct.Int16ub, kids=construct.PrefixedArray(construct.Byte, construct.LazyBound(lambda: TREE))
)
BITS = "BitStruct(a=BitsInteger(3), b=Flag, c=BitsInteger(12))", {"a": 1, "b": True, "c": 99}


def tree(depth):
    return {"value": depth, "kids": [tree(depth - 1)] * 2 if depth else []}


class Mirrored(construct.Tunnel):
    def _decode(self, data, context, path):
        return data[::-1]

    _encode = _decode


class Doubled(construct.Adapter):
    def _decode(self, value, context, path):
        return 2 * value

    def _encode(self, value, context, path):
        return value // 2


class OwnByte(construct.Construct):
    def _parse(self, stream, context, path):
        return stream.read(1)[0]

    def _build(self, value, stream, context, path):
        stream.write(bytes([value]))
        return value


SHAPES = {
    "little-endian bit fields": (f"ByteSwapped({BITS[0]})", BITS[1]),
    "20 samples of 12 bits": ("Struct(n=Byte, xs=Bitwise(Array(this.n, BitsInteger(12))))", {"n": 20, "xs": [9] * 20}),
    "32 coils": ("Struct(n=Byte, xs=BitsSwapped(Bitwise(Array(this.n * 8, Flag))))", {"n": 4, "xs": [True] * 32}),
    "`RepeatUntil`": (f"RepeatUntil(lambda row, rows, this: row['id'] == 40, {ROW})", ROWS),
    "`Pointer`": (f"Struct(at=Byte, row=Pointer(this.at, {ROW}))", {"at": 4, "row": ROWS[0]}),
    "`Seek`": (f"Struct('at' / Byte, Seek(this.at), 'row' / {ROW})", {"at": 4, "row": ROWS[0]}),
    "`Union`": (f"Union(0, row={ROW}, raw=Bytes(7))", {"row": ROWS[0]}),
    "`Peek`": (f"Struct(kind=Peek(Byte), row={ROW})", {"row": ROWS[0]}),
    "`Select`": (
        f"Select(Struct(t=Const(b'a'), n=Byte), Struct(t=Const(b'b'), s=VarInt), Struct(t=Const(b'c'), r={ROW}))",
        {"r": ROWS[0]},
    ),
    "40 rows in a `Tunnel`": (f"Mirrored(GreedyRange({ROW}))", ROWS),
    "40 rows, `Compressed`": (f"Compressed(GreedyRange({ROW}), 'zlib')", ROWS),
    "40 rows in `ProcessXor`": (f"ProcessXor(b'key', GreedyRange({ROW}))", ROWS),
    "a tree of 31, by `LazyBound`": ("TREE", tree(4)),
    "a trailing `Terminated`": (f"Struct('rows' / {ROW}[40], Terminated)", {"rows": ROWS}),
}
EVERY_CLASS = {
    "Adapter": ("Doubled(Byte)", 4),
    "Aligned": ("Aligned(4, Byte)", 1),
    "Array": ("Byte[3]", [1, 2, 3]),
    "BitsInteger": BITS,
    "Bytes": ("Bytes(3)", b"abc"),
    "BytesInteger": ("BytesInteger(3)", 5),
    "Check": ("Struct(a=Byte, b=Check(this.a == 1))", {"a": 1}),
    "Checksum": ("Struct(r=RawCopy(Byte), s=Checksum(Byte, sum, this.r.data))", {"r": {"value": 1}}),
    "Compiled": (f"{ROW}.compile()", ROWS[0]),
    "Compressed": ("Compressed(GreedyBytes, 'zlib')", b"abc" * 9),
    "CompressedLZ4": ("CompressedLZ4(GreedyBytes)", b"abc" * 9),
    "Computed": ("Struct(a=Byte, b=Computed(this.a + 1))", {"a": 1}),
    "Const": ("Const(b'ab')", None),
    "Construct": ("OwnByte()", 1),
    "Default": ("Default(Byte, 1)", None),
    "Enum": ("Enum(Byte, on=1)", "on"),
    "Error": ("Struct(a=Byte, b=Switch(this.a, {1: Byte}, default=Error))", {"a": 1, "b": 2}),
    "ExprAdapter": ("ExprAdapter(Byte, obj_ + 1, obj_ - 1)", 2),
    "ExprSymmetricAdapter": ("ExprSymmetricAdapter(Byte, obj_ ^ 1)", 2),
    "ExprValidator": ("OneOf(Byte, [1, 2])", 2),
    "FixedSized": ("FixedSized(4, Byte)", 1),
    "Flag": ("Flag", True),
    "FlagsEnum": ("FlagsEnum(Byte, a=1, b=2)", {"a": True}),
    "FocusedSeq": ("FocusedSeq('a', Const(b'x'), 'a' / Byte)", 1),
    "FormatField": ("Float32b", 1.5),
    "GreedyBytes": ("GreedyBytes", b"abc"),
    "GreedyRange": ("GreedyRange(Int16ub)", [1, 2, 3]),
    "Hex": ("Hex(Int16ub)", 7),
    "HexDump": ("HexDump(Bytes(2))", b"ab"),
    "IfThenElse": ("Struct(a=Flag, b=If(this.a, Byte))", {"a": True, "b": 1}),
    "Index": ("Array(2, Struct(i=Index, a=Byte))", [{"a": 1}] * 2),
    "Indexing": ("Indexing(Byte[3], 3, 1, empty=0)", 5),
    "Lazy": ("Lazy(Byte)", 1),
    "LazyArray": ("LazyArray(3, Byte)", [1, 2, 3]),
    "LazyBound": ("TREE", tree(1)),
    "LazyStruct": ("LazyStruct(a=Byte, b=Byte)", {"a": 1, "b": 2}),
    "Mapping": ("Mapping(Byte, {'x': 1})", "x"),
    "NamedTuple": ("NamedTuple('Point', 'x y', Byte[2])", (1, 2)),
    "NullStripped": ("NullStripped(GreedyBytes)", b"ab"),
    "NullTerminated": ("NullTerminated(GreedyBytes, require=False)", b"ab"),
    "Numpy": ("Numpy", __import__("numpy").arange(3)),
    "OffsettedEnd": ("Struct(a=OffsettedEnd(-1, GreedyBytes), b=Byte)", {"a": b"abc", "b": 1}),
    "Padded": ("Padded(4, Byte)", 1),
    "Pass": ("Pass", None),
    "Peek": ("Sequence(Peek(Byte), Byte)", [None, 1]),
    "Pickled": ("Pickled", [1, 2]),
    "Pointer": ("Pointer(2, Byte)", 1),
    "Prefixed": ("Prefixed(Byte, GreedyBytes)", b"ab"),
    "ProcessRotateLeft": ("ProcessRotateLeft(3, 1, GreedyBytes)", b"abc"),
    "ProcessXor": ("ProcessXor(7, GreedyBytes)", b"abc"),
    "RawCopy": ("RawCopy(Byte)", {"value": 1}),
    "Rebuild": ("Struct(n=Rebuild(Byte, len_(this.a)), a=Bytes(this.n))", {"a": b"ab"}),
    "Renamed": ("'a' / Byte", 1),
    "RepeatUntil": ("RepeatUntil(obj_ == 0, Byte)", [1, 2, 0]),
    "RestreamData": ("Struct(a=Bytes(1), b=RestreamData(this.a, Byte))", {"a": b"x"}),
    "Restreamed": ("Bitwise(GreedyRange(Nibble))", [1, 2]),
    "Seek": ("Struct(Seek(1), a=Byte)", {"a": 1}),
    "Select": ("Select(Int32ub, CString('utf8'))", "a"),
    "Sequence": ("Sequence(Byte, Byte)", [1, 2]),
    "Slicing": ("Slicing(Byte[3], 3, 1, 2, empty=0)", [1]),
    "StopIf": ("Struct(a=Byte, s=StopIf(this.a == 0), b=Byte)", {"a": 1, "b": 2}),
    "StringEncoded": ("PascalString(Byte, 'utf8')", "ab"),
    "Struct": (ROW, ROWS[0]),
    "Switch": ("Struct(a=Byte, b=Switch(this.a, {1: Byte}))", {"a": 1, "b": 2}),
    "Tell": ("Struct(a=Byte, at=Tell)", {"a": 1}),
    "Terminated": ("Sequence(Byte, Terminated)", [1, None]),
    "TimestampAdapter": ("Timestamp(Int32ub, 1, 1970)", __import__("arrow").get(86400)),
    "Transformed": ("ByteSwapped(Bytes(3))", b"abc"),
    "Tunnel": ("Mirrored(GreedyBytes)", b"abc"),
    "Union": ("Union(0, a=Int16ub, b=Bytes(2))", {"a": 1}),
    "VarInt": ("VarInt", 300),
    "ZigZag": ("ZigZag", -300),
}
ABSTRACT = {"Subconstruct", "SymmetricAdapter", "Validator"}
LEFT_OUT = {"Rebuffered", "EncryptedSym", "EncryptedSymAead"}  # the first builds nothing; the others are tunnels
LAZY = {"Lazy": lambda value: value(), "LazyArray": lambda value: tuple(value), "LazyStruct": lambda v: (v.a, v.b)}


def ratios(name, source, value):
    """A lazy value is read whole, as ours is."""
    schema = eval(source)
    codec, data, use = Codec(schema), schema.build(value), LAZY.get(name)
    assert codec.encode(value) == data and (use or repr(codec.decode(data)) == repr(freeze(schema.parse(data)))), name
    parse = (lambda: use(schema.parse(data))) if use else lambda: schema.parse(data)
    calls = [parse, lambda: codec.decode(data), lambda: schema.build(value), lambda: codec.encode(value)]
    times = race(dict(enumerate(calls)), seconds=0.004)
    return times[0] / times[1], times[2] / times[3]


def main():
    members = (value if isinstance(value, type) else type(value) for value in vars(construct.core).values())
    classes = {cls.__name__ for cls in members if issubclass(cls, construct.Construct)}
    assert not (left_out := classes - ABSTRACT - LEFT_OUT - EVERY_CLASS.keys()), left_out
    for title, cases in ("shapes", SHAPES), ("every class, slowest first", EVERY_CLASS):
        results = [(name, *ratios(name, *case)) for name, case in cases.items()]
        results = results if cases is SHAPES else sorted(results, key=lambda result: min(result[1:]))
        rows = [[name, ratio(decoding, 1), ratio(encoding, 1)] for name, decoding, encoding in results]
        table(f"Against construct: {title}", ["", "decode", "encode"], rows)
