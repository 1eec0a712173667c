"""Random constructs, written as source so that a failure shows the schema."""

import zlib

import construct
from hypothesis import strategies as st

NAMES = ["a", "b", "items", "type", "class", "keys", "_hidden", "two words", "x); raise SystemExit #"]
NUMBERS = [
    "Int8ub",
    "Int8sb",
    "Int16ub",
    "Int16sl",
    "Int32ul",
    "Int32sb",
    "Int64ub",
    "Int24ub",
    "Int24sl",
    "BytesInteger(5,True)",
    "VarInt",
    "ZigZag",
]
LEAVES = [
    *NUMBERS,
    *[
        "Float32b",
        "Float64l",
        "Float16b",
        "Flag",
        "Bytes(0)",
        "Bytes(3)",
        "GreedyBytes",
        "Padding(2)",
        "Padding(1,b'x')",
        "Pass",
        "Tell",
        "Index",
        "Const(b'hi')",
        "Const(7,Int16ul)",
        "Computed(5)",
        "Default(Int8ub,9)",
        "CString('utf8')",
        "CString('utf_16_le')",
        "PaddedString(5,'utf8')",
        "PaddedString(6,'utf_16_be')",
        "PascalString(Int8ub,'ascii')",
        "PascalString(VarInt,'utf8')",
        "GreedyString('utf8')",
        "Enum(Int8ub,on=1,off=2)",
        "FlagsEnum(Int8ub,r=1,w=2,rw=3)",
        "Mapping(Int8ub,{'x':0,'y':1})",
        "Hex(Int16ub)",
        "Hex(Bytes(2))",
        "OneOf(Int8ub,[0,1,2])",
        "NoneOf(Int8ub,[0])",
        "ExprAdapter(Int8ub,obj_+1,obj_-1)",
        "Struct(x=Int16ul,y=Flag,z=Float32b)",
        "Halved(Int16ub)",
        "ByteSwapped(Int32ub)",
        "Peek(Int8ub)",
        "Pointer(0,Int8ub)",
        "Terminated",
        "RepeatUntil(obj_==0,Int8ub)",
        "NamedTuple('P','x,y',Struct(x=Int8ub,y=Int8sb))",
        "Bitwise(GreedyRange(Nibble))",
        "BitStruct(a=Nibble,b=Flag,c=BitsInteger(3,True))",
        "BitStruct(Padding(3),e=Enum(BitsInteger(5),on=1),n=Bit[16])",
        "BitStruct(Const(2,Nibble),d=Default(Nibble,1),w=Bytewise(Int16sb))",
        "BitStruct(s=BitsInteger(16,swapped=True))",
        "ByteSwapped(BitStruct(a=BitsInteger(3),b=Flag,c=BitsInteger(12,True)))",
        "ByteSwapped(Struct(a=Int8ub,b=Int16ub))",
        "BitsSwapped(Bytes(2))",
        "BitsSwapped(BitStruct(a=Flag,b=BitsInteger(7)))",
        "BitStruct(n=Nibble,m=Nibble,xs=Array(this.n&2,BitsInteger(12,True)))",
        "BitStruct(n=BitsInteger(3),v=BitsInteger(this.n+1),p=Padding(12-this.n))",
        "Bitwise(Aligned(8,Struct(f=Flag,v=If(this.f,BitsInteger(9)),w=Bytewise(Float32b))))",
        "Bitwise(Aligned(8,RepeatUntil(obj_==0,BitsInteger(3))))",
        "BitsSwapped(Bitwise(GreedyRange(Flag)))",
        "RepeatUntil(lambda x,xs,c:len(xs)==2,Int16ub)",
        "RepeatUntil(obj_.last,Struct(last=Flag,i=Index))",
        "RepeatUntil(lambda x,xs,c:x['k']<99,Struct(k=Int8ub,v=CString('utf8')))",
        "Pointer(-1,Int8ub)",
        "Seek(1)",
        "Seek(1,1)",
        "Seek(-1,2)",
        "Union(0,w=Int16ub,b=Bytes(2))",
        "Union(None,w=Int16ub,s=Struct(x=Int8ub))",
        "Union('s',w=Int8ub,s=CString('ascii'))",
        "Select(Const(b'a'),Int16ub,CString('utf8'))",
        "Select(Struct(t=Const(1,Byte),a=Int8ub),Struct(t=Const(2,Byte),b=Int16ub))",
        "Struct(a=Flag,s=StopIf(this.a),b=Int8ub,t=StopIf(this.b<9),c=Bytes(this.b&3))",
        "TREE",
        "CHAIN",
        "Error",
        "NullTerminated(GreedyBytes,include=True)",
        "NullTerminated(GreedyBytes,require=False)",
        "NullStripped(GreedyBytes)",
        "OffsettedEnd(-1,GreedyBytes)",
        "Slicing(Array(3,Byte),3,1,2,empty=0)",
        "Indexing(Array(2,Byte),2,1,empty=0)",
        "Filter(obj_!=0,Byte[2])",
    ],
]
WRAPPERS = [
    "Array(2, {})",
    "PrefixedArray(Int8ub, {})",
    "GreedyRange({})",
    "Prefixed(Int8ub, {})",
    "Prefixed(Int16ul, {}, includelength=True)",
    "Prefixed(VarInt, {})",
    "FixedSized(12, {})",
    "Padded(12, {})",
    "Aligned(4, {})",
    "Optional({})",
    "RawCopy({})",
    "NullTerminated({})",
    "Boxed({})",
    "Select({}, Int8ub)",
    "Peek({})",
    "Pointer(1, {})",
    "Sequence({}, Terminated)",
    "Union(0, first={}, second=Pass)",
    "Prefixed(Int8ub, Compressed({}, 'zlib'))",
    "ProcessXor(b'ab', {})",
    "Prefixed(Int8ub, ProcessRotateLeft(3, 1, {}))",
    "Mirrored({})",
    "RepeatUntil(lambda x, xs, c: len(xs) > 1, {})",
    "LazyBound(lambda inner={}: inner)",
    "Select(Struct(t=Int8ub, v=Switch(this.t, {{1: {}}})), GreedyBytes)",
    "Sequence({}, Int8ub)",
    "FocusedSeq('it', Const(b'<'), 'it' / {})",
    "Struct('raw' / RawCopy({}), 'sum' / Checksum(Int32ub, crc32, this.raw.data))",
    "Struct('n' / Rebuild(Int8ub, len_(this.xs)), 'xs' / Array(this.n, {}))",
    "Struct('xs' / Array(2, {}), 'same' / Computed(lambda c: c.xs == list(c.xs)), 'copy' / Computed(this.xs))",
    "Struct('h' / Struct('n' / Default(Int8ub, 1), 'v' / {}), 'rest' / Bytes(this.h.n & 3))",
]
# `{n}` is an earlier number: by `this`, or by a lambda that we can or cannot see through.
DEPENDENT = [
    "Bytes({n})",
    "Array({n}, {0})",
    "If({n}, {0})",
    "IfThenElse({n}, {0}, Int16ub)",
    "Switch({n}, {{0: {0}, 1: Flag}})",
    "Switch({n}, dict(enumerate([Flag, {0}, Pass, Int8ub, Int16ul, Flag, Flag])), default=Int8sb)",
    "FixedSized({n}, {0})",
    "Computed({n})",
    "Check({n})",
    "StopIf({n})",
    "Rebuild(Int8ub, {n})",
    "PaddedString({n}, 'utf8')",
    "Pointer({n}, {0})",
    "Seek({n}, 1)",
    "Bitwise(Aligned(8, Array({n}, BitsInteger(12))))",
    "BitsSwapped(Bitwise(Aligned(8, Array({n}, Flag))))",
    "BytesInteger({n})",
    "BytesInteger(2, swapped={n})",
    "Prefixed(Int8ub, ProcessXor({n}, {0}))",
    "LazyBound(lambda inner=Bytes({n}): inner)",
]
REFERENCES = [
    "this{up}[{name!r}] % 3",
    "lambda c: c{up}[{name!r}] & 3",
    "lambda c: dict(c{up})[{name!r}] % 2",
]


class Halved(construct.Adapter):
    def _decode(self, value, context, path):
        return value / 2

    def _encode(self, value, context, path):
        return int(value * 2)


class Boxed(construct.Adapter):
    """Shows which types an adapter is given."""

    def _decode(self, value, context, path):
        return construct.Container(inside=value, kind=type(value).__name__)

    def _encode(self, value, context, path):
        return value["inside"]


class Mirrored(construct.Tunnel):
    def _decode(self, data, context, path):
        return data[::-1]

    _encode = _decode


TREE = construct.Struct(kids=construct.PrefixedArray(construct.Byte, construct.LazyBound(lambda: TREE)))
CHAIN = construct.Struct(
    more=construct.Flag, rest=construct.If(construct.this.more, construct.LazyBound(lambda: CHAIN))
)


def build(source):
    return eval(source, {**vars(construct), **globals(), "crc32": zlib.crc32})


@st.composite
def sources(draw, depth=3):
    shape = draw(st.integers(0, 4)) if depth else 0
    if shape == 0:
        return draw(st.sampled_from(LEAVES))
    if shape <= 2:
        return draw(st.sampled_from(WRAPPERS)).format(draw(sources(depth - 1)))
    fields, numbers = [], []
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=5, unique=True)):
        if draw(st.integers(0, 2)) == 0:
            field = draw(st.sampled_from(NUMBERS))
            numbers.append(name)
        elif numbers and draw(st.booleans()):
            nested = draw(st.booleans())
            reference = draw(st.sampled_from(REFERENCES)).format(up="._" * nested, name=numbers[-1])
            field = draw(st.sampled_from(DEPENDENT)).format(draw(sources(depth - 1)), n=reference)
            field = f"Struct('inner' / {field})" if nested else field
        else:
            field = draw(sources(depth - 1))
        fields.append(f"{name!r} / {field}")
    return f"Struct({', '.join(fields)})"
