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


def build(source):
    return eval(source, {**vars(construct), "Halved": Halved, "Boxed": Boxed, "crc32": zlib.crc32})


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
