"""`Protocol`: the messages of both sides, their framing, and the order they may come in."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, Never, TypeAlias, TypeVar, get_args, get_origin

from ..errors import DeclarationError
from . import nodes as n
from .exchanges import Exchange, exchange_for, listed_in
from .framing import Duplex, Frames, Framing, Prose
from .message import Message, Unknown
from .states import StateTable, classes_in
from .template import Template

ClientMessage = TypeVar("ClientMessage", bound=Message)
ServerMessage = TypeVar("ServerMessage", bound=Message)
Side: TypeAlias = Literal["client", "server"]
SIDES: tuple[Side, Side] = ("client", "server")


class Protocol(Generic[ClientMessage, ServerMessage]):
    """Subclass it as `Protocol[what the client sends, what the server sends]`, each a union of messages."""

    name: ClassVar[str]
    """The name on the command line and in exports. By default, the class's name in lower case."""
    port: ClassVar[int] = 0
    framing: ClassVar[Framing | Duplex] = Frames()
    text_port: ClassVar[int] = 0
    text_framing: ClassVar[Framing | Duplex | None] = None
    """The framing of a second, plain wire that carries the same messages on its own port."""
    states: ClassVar[Mapping[str, Mapping[Any, str]]] = {}
    """For each state, the messages that either side may send in it and where they lead. The first starts."""
    replies: ClassVar[Mapping[Any, Any]] = {}
    """For each client message that must be answered, the server messages that answer it, or `Parts`."""
    request_id: ClassVar[str | None] = None
    """The field, in header or body, that a reply repeats from its request. Replies may then come in any order."""
    echoed: ClassVar[Sequence[str]] = ()
    """Other fields that a reply repeats from its request, which the server fills in."""
    errors: ClassVar[Any] = None
    """The server messages that say no to a client's message."""
    must_refuse: ClassVar[bool] = True
    """Whether a server must answer a bad message with one of `errors`, rather than ignore it."""
    goodbye: ClassVar[Message | None] = None
    """What a client sends to leave politely."""
    example: ClassVar[Sequence[Message]] = ()
    """A conversation for the spec to show."""

    messages: ClassVar[Mapping[Side, tuple[type[Message], ...]]]
    table: ClassVar[StateTable]
    exchanges: ClassVar[Mapping[type[Message], Exchange]]
    error_types: ClassVar[tuple[type[Message], ...]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__.lower())
        for base in vars(cls).get("__orig_bases__", ()):
            if get_origin(base) is Protocol:
                unions = [() if union is Never else classes_in(union) for union in get_args(base)]
                cls.messages = dict(zip(SIDES, unions, strict=True))
        try:
            if not hasattr(cls, "messages"):
                raise DeclarationError("derive it from Protocol[client messages, server messages]")
            _check_spelling(cls)
            for side in SIDES:
                _check_side(cls, side)
            cls.table = StateTable(cls.states, dict.fromkeys(cls.messages["client"] + cls.messages["server"]))
            cls.error_types = _sent_by(cls, "server", classes_in(cls.errors), "errors") if cls.errors else ()
            cls.exchanges = _exchanges(cls)
            if cls.goodbye is not None:
                _sent_by(cls, "client", (type(cls.goodbye),), "goodbye")
        except DeclarationError as error:
            raise DeclarationError(f"{cls.__name__}: {error}") from None

    @classmethod
    def framing_for(cls, side: Side, text: bool = False) -> Framing:
        """The framing of what `side` sends, on the framed wire or the plain one."""
        framing = cls.text_framing if text else cls.framing
        if framing is None:
            raise DeclarationError(f"{cls.name} has no text wire")
        if isinstance(framing, Duplex):
            framing = framing.client if side == "client" else framing.server
        if not isinstance(framing, Framing):
            raise DeclarationError("a framing is Frames(your_construct), Lines() or Prose()")
        return framing

    @classmethod
    def wires(cls) -> tuple[bool, ...]:
        """For each wire that the protocol has, whether it is the text one."""
        return (False, True) if cls.text_framing else (False,)


AnyProtocol: TypeAlias = type[Protocol[Any, Any]]
Declared = TypeVar("Declared", bound=Protocol[Any, Any], covariant=True)


class Companion(Generic[Declared]):
    """The base of classes that are written for one protocol, as `Handler[TicTacToe]` is."""

    __slots__ = ()
    protocol: ClassVar[AnyProtocol]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, Protocol):
                    cls.protocol = argument


def _check_spelling(protocol: AnyProtocol) -> None:
    """A misspelt attribute would turn its checks off, unseen."""
    known = ["name", *(name for name in vars(Protocol) if not name.startswith("_"))]
    for name, value in vars(protocol).items():
        if not (name.startswith("_") or name in (*known, "messages") or callable(value)):
            from difflib import get_close_matches  # slow to import

            for meant in get_close_matches(name, known, n=1, cutoff=0.75):
                raise DeclarationError(f"a protocol has no attribute {name!r}: did you mean {meant!r}?")


def _exchanges(protocol: AnyProtocol) -> dict[type[Message], Exchange]:
    entries = {}
    for key, entry in protocol.replies.items():
        _sent_by(protocol, "server", listed_in(entry), "replies")
        entries.update(dict.fromkeys(_sent_by(protocol, "client", classes_in(key), "replies"), entry))
    if isinstance(protocol.echoed, str) or not isinstance(protocol.request_id, str | None):
        raise DeclarationError("`request_id` is the name of one field, and `echoed` is a list of names")
    for name in filter(None, [protocol.request_id, *protocol.echoed]):
        for side in SIDES:
            if not any(name in cls.__struct_fields__ for cls in protocol.messages[side]):
                raise DeclarationError(
                    f"no {side} message has the field {name!r} that replies repeat: if it is in the frame, "
                    f"declare `{name}: Annotated[int, HEADER] = 0` in a base class of the messages"
                )
    errors, framing = protocol.error_types, protocol.framing_for("client")
    return {
        cls: exchange_for(cls, entries.get(cls), errors, protocol.request_id, framing)
        for cls in protocol.messages["client"]
    }


def _sent_by(
    protocol: AnyProtocol, side: Side, classes: tuple[type[Message], ...], attribute: str
) -> tuple[type[Message], ...]:
    for cls in classes:
        if cls not in protocol.messages[side]:
            raise DeclarationError(f"`{attribute}` lists {getattr(cls, '__name__', cls)}, not a {side} message")
    return classes


def _check_side(protocol: AnyProtocol, side: Side) -> None:
    for cls in protocol.messages[side]:
        if not (isinstance(cls, type) and issubclass(cls, Message)):
            raise DeclarationError(f"{cls!r} is not a Message class")
    messages = [cls for cls in protocol.messages[side] if cls is not Unknown]
    openings = {cls.__opening__ for cls in messages} - {None}
    if len(openings) > 1:
        raise DeclarationError(f"the {side}'s opening messages must share one framing")
    for text in protocol.wires():
        usual = protocol.framing_for(side, text)
        for framing in {usual, *openings}:
            _check_framing(framing, [cls for cls in messages if (cls.__opening__ or usual) is framing])


def _check_framing(framing: Framing | None, messages: list[type[Message]]) -> None:
    if isinstance(framing, Frames):
        _check_frames(framing, messages)
        return
    for cls in messages:
        if cls.__layout__.header:
            raise DeclarationError(f"{cls.__name__}.{cls.__layout__.header[0]} needs a frame to travel in")
        if not isinstance(cls.__layout__.body, Template) and (isinstance(framing, Prose) or len(messages) > 1):
            raise DeclarationError(f"{cls.__name__} needs `text=`: on this wire, only text tells messages apart")


def _check_frames(frames: Frames, messages: list[type[Message]]) -> None:
    if "type" not in frames.fields and len(messages) > 1:
        raise DeclarationError("the frame has no field 'type', so each side can have only one message")
    by_tag: dict[Any, str] = {}
    for cls in messages:
        name, header = cls.__name__, cls.__layout__.header
        if "type" in frames.fields:
            _check_tag(frames.fields["type"].node, cls)
        if by_tag.setdefault(cls.__tag__, name) != name:
            raise DeclarationError(f"{by_tag[cls.__tag__]} and {name} have the same tag, {cls.__tag__!r}")
        for field in header:
            if field not in frames.header_names:
                raise DeclarationError(f"{name}.{field} is marked HEADER, but the frame has no such field")
        for field in frames.header_names:
            if field not in header and not frames.fields[field].optional:
                raise DeclarationError(
                    f"nothing gives the frame's {field!r} a value for {name}: declare `{field}: "
                    "Annotated[int, HEADER]` in it, or make the field a Rebuild or a Default"
                )


def _check_tag(field: n.Node, cls: type[Message]) -> None:
    if cls.__tag__ is None:
        raise DeclarationError(f"{cls.__name__} needs a tag, as in `class {cls.__name__}(Message, tag=1)`")
    try:
        decoded = field.construct.parse(field.construct.build(cls.__tag__))
    except Exception:
        decoded = None
    if decoded is not None and decoded != cls.__tag__:
        raise DeclarationError(f"the frame's 'type' decodes {cls.__tag__!r} as {str(decoded)!r}: use that as the tag")
    if decoded is None:
        raise DeclarationError(f"the frame's 'type' cannot hold the tag of {cls.__name__}, {cls.__tag__!r}")
