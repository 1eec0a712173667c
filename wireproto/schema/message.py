"""`Record` and `Message`: typed, immutable classes whose annotations say how they go on the wire."""

import sys
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Never, dataclass_transform

import msgspec
from construct import Container, GreedyBytes, Pass, evaluate

from ..errors import DeclarationError, EncodeError
from . import nodes as n
from .describe import describe, plain_body
from .hints import record_hints
from .layout import Layout, binary_layout, body_layout, struct_in, text_layout
from .template import Form
from .values import Frozen, fields_of, thaw

ANY = "*"
"""As a message's tag: any type that no other message takes. As a key of a state table: every state but `CLOSED`."""


class _RecordMeta(msgspec.StructMeta):
    """Reads a record's class keywords and annotations into its `__layout__`."""

    # A metaclass, since msgspec has a `tag` keyword of its own, and calls __init_subclass__ before the fields exist.
    def __new__(
        mcls,
        name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        /,
        *,
        tag: Hashable = None,
        text: str | Form | Sequence[str | Form] | None = None,
        errors: str = "strict",
        body: Any = None,
        bits: bool = False,
        opening: Any = None,
        **options: Any,
    ) -> "_RecordMeta":
        body = plain_body(body)
        if body is not None and not {"__annotations__", "__annotate_func__"} & namespace.keys():
            fields = [field for field in struct_in(describe(body)).fields if field.name]
            fields = [field for field in fields if not isinstance(field.node, n.Const | n.Rebuild | n.Checksum)]
            if bad_names := [field.name for field in fields if not str(field.name).isidentifier()]:
                raise DeclarationError(f"{name}: the body's field {bad_names[0]!r} cannot be an attribute: rename it")
            namespace["__annotations__"] = {field.name: Any for field in fields}
            optional = [str(field.name) for field in fields if field.optional]
            namespace.update(dict.fromkeys(optional))
            options.setdefault("kw_only", bool(optional))
        cls: Any = super().__new__(mcls, name, bases, namespace, **options)
        try:
            hints = record_hints(cls, sys._getframe(1))
            if text is not None:
                cls.__layout__ = text_layout(cls, hints, text, errors)
            elif body is not None:
                cls.__layout__ = body_layout(cls, hints, body)
            else:
                cls.__layout__ = binary_layout(cls, hints, bits)
        except (DeclarationError, NameError) as error:
            raise DeclarationError(f"{name}: {error}") from None
        cls.__tag__, cls.__opening__ = tag, opening
        return cls  # type: ignore[no-any-return]


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(Frozen, metaclass=_RecordMeta, frozen=True):
    """A group of fields, to nest in messages or to use alone with `Codec`. It is immutable and compares by value.

    Annotate each field with its construct: `x: Annotated[int, Int16ub]`. A mistake raises `DeclarationError` where the
    class is declared; values are checked only when they are encoded. Class keywords:

    - `text`: a template, a `Form` or a list of those, in place of binary fields; with `errors="replace"`, invalid UTF-8
      is read too.
    - `body`: an existing `Struct`, whose fields the class takes.
    - `bits=True`: the fields are packed as in a `BitStruct`.
    - `kw_only=True`: the fields are given by keyword, so any of them may have a default.
    """

    if TYPE_CHECKING:
        __layout__: ClassVar[Layout]
        __tag__: ClassVar[Hashable]
        __opening__: ClassVar[Any]

        def __init_subclass__(cls, **keywords: Any) -> None: ...

    def __class_getitem__(cls, count: object) -> Never:  # PrefixedArray evaluates `item[count]`
        raise DeclarationError(f"inside a construct, write Nested({cls.__name__})")


class Message(Record):
    """A record that a protocol sends. It takes two more class keywords:

    - `tag`: the value of the frame's `type` field, or `ANY`.
    - `opening`: a framing of its own, for a message that comes first on a connection.
    """


class Unknown(Message):
    """A message of a type that is not declared. List it in a protocol to receive these instead of errors."""

    tag: Annotated[Any, Pass]
    """The value of the frame's `type` field, or None on a wire that has no types."""
    payload: Annotated[bytes, GreedyBytes]
    """The message's bytes, not decoded."""


def is_wildcard(cls: type[Message]) -> bool:
    """Whether it takes any type that no other message does, and keeps that type in a header field."""
    return cls.__tag__ == ANY and "type" in cls.__layout__.header


def header_of(message: Message) -> dict[str, Any]:
    """The values that `message` gives to its frame's fields."""
    layout = message.__layout__
    values: Any = message
    if layout.derived:
        values = thaw(Container(fields_of(message)))
        for name, expression in layout.derived.items():
            try:
                values[name] = evaluate(expression, values)
            except Exception as error:
                raise EncodeError(f"cannot be worked out: {error!r}", message, name, type(message)) from error
    return {name: values[name] for name in layout.header}
