"""`Protocol`: the messages of both sides, their framing, and the order they may come in."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar, Generic, Literal, Never, TypeAlias, TypeVar, get_args, get_origin

from ..errors import DeclarationError
from ..framing.base import Duplex, Framing
from ..framing.frames import Frames
from ..lazy import once
from ..schema.constructs import classes_in
from ..schema.message import Message
from .exchanges import Exchange, exchange_for, listed_in, numbers_in
from .heartbeat import Heartbeat
from .phases import Phases
from .states import StateTable

ClientMessage = TypeVar("ClientMessage", bound=Message)
ServerMessage = TypeVar("ServerMessage", bound=Message)
Side: TypeAlias = Literal["client", "server"]
SIDES: tuple[Side, Side] = ("client", "server")


class Protocol(Generic[ClientMessage, ServerMessage]):
    """A protocol's declaration. Subclass it as `Protocol[what the client sends, what the server sends]`.

    Each is a union of `Message` classes, or `Never`. Every attribute is optional. Where one takes a message class, a
    union will do too. Defining the subclass raises `DeclarationError` if the declaration is inconsistent.
    """

    name: ClassVar[str]
    """The name on the command line and in exports. By default, the class's name in lower case."""
    port: ClassVar[int] = 0
    """The default port, or 0 for none."""
    framing: ClassVar[Framing | Duplex] = Frames()
    """How the stream is cut into messages. By default, `Frames(FRAME)`."""
    framings: ClassVar[Mapping[str, Framing | Duplex]] = {}
    """For each state that does not use `framing`, its own. The text wire is not affected."""
    extensible: ClassVar[bool] = False
    """Whether a newer peer may append fields to a framed message. The extra bytes are then ignored."""
    text_port: ClassVar[int] = 0
    """The default port of the text wire, or 0 for none."""
    text_framing: ClassVar[Framing | Duplex | None] = None
    """The framing of the text wire: a second, plain wire that carries the same messages on `text_port`."""
    states: ClassVar[Mapping[str, Mapping[Any, str]]] = {}
    """For each state, `{message class: next state}` for all that either side may send in it.

    A conversation starts in the first state. The row `ANY` applies in every state, and a next state may be `SAME` or
    `CLOSED`. With no table, anything may be sent at any time.
    """
    replies: ClassVar[Mapping[Any, Any]] = {}
    """For each client message that must be answered, the union of server messages that answer it, or `Parts`."""
    request_id: ClassVar[str | None] = None
    """The field, in header or body, that a reply repeats from its request. Replies may then come in any order."""
    echoed: ClassVar[Sequence[str]] = ()
    """The names of other fields that a reply repeats from its request. A server fills them in."""
    sequence: ClassVar[str | None] = None
    """The field in which each side numbers its messages, from 0 and wrapping round. It is filled in where it is 0."""
    errors: ClassVar[Any] = None
    """The union of server messages that refuse a client's message. One may answer any request."""
    must_refuse: ClassVar[bool] = True
    """Whether a server must answer a bad message with one of `errors`, rather than ignore it."""
    refusals: ClassVar[Mapping[Any, Callable[[Any], object]]] = {}
    """For each server message that may refuse by its fields, a function that says whether one does."""
    valid: ClassVar[Mapping[Any, Callable[[Any], object]]] = {}
    """For each client message whose fields must agree, a function that tells the fuzzer whether they do."""
    goodbye: ClassVar[Message | None] = None
    """The message that a client sends when it closes."""
    heartbeat: ClassVar[Heartbeat | None] = None
    """A message that is sent periodically, to show that its sender is alive."""
    example: ClassVar[Sequence[Message]] = ()
    """A conversation for the spec to show: the messages of both sides, in order."""

    # Derived from the declaration, when the subclass is defined.
    messages: ClassVar[Mapping[Side, tuple[type[Message], ...]]]
    """The message classes of "client" and of "server". It is derived: do not set it."""
    table: ClassVar[StateTable]
    exchanges: ClassVar[Mapping[type[Message], Exchange]]
    sequence_size: ClassVar[int]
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
            for message in cls.messages["client"] + cls.messages["server"]:
                if not (isinstance(message, type) and issubclass(message, Message)):
                    raise DeclarationError(f"{message!r} is not a Message class")
            cls.table = StateTable(cls.states, dict.fromkeys(cls.messages["client"] + cls.messages["server"]))
            for side, text in product(SIDES, cls.wires()):
                cls.phases_for(side, text)
            cls.error_types = _sent_by(cls, "server", classes_in(cls.errors), "errors") if cls.errors else ()
            cls.exchanges = _exchanges(cls)
            cls.refusals, cls.valid = _predicates(cls, "server", "refusals"), _predicates(cls, "client", "valid")
            cls.sequence_size = _sequence_size(cls, cls.sequence) if cls.sequence else 0
            if cls.goodbye is not None:
                _sent_by(cls, "client", (type(cls.goodbye),), "goodbye")
            if cls.heartbeat is not None:
                _check_heartbeat(cls, cls.heartbeat)
        except DeclarationError as error:
            raise DeclarationError(f"{cls.__name__}: {error}") from None

    @classmethod
    def framing_for(cls, side: Side, text: bool = False) -> Framing:
        """The framing of what `side` sends, on the framed wire or the plain one."""
        framing = cls.text_framing if text else cls.framing
        if framing is None:
            raise DeclarationError(f"{cls.name} has no text wire")
        return _one_way(framing, side)

    @classmethod
    def phases_for(cls, side: Side, text: bool = False) -> Phases:
        return _phases(cls, side, cls.framing_for(side, text), () if text else tuple(cls.framings.items()))

    @classmethod
    def heartbeat_of(cls, side: Side) -> Heartbeat | None:
        """The heartbeat, if `side` sends it."""
        if cls.heartbeat is None or (kind := type(cls.heartbeat.message)) not in cls.messages[side]:
            return None
        is_client_only = cls.heartbeat.field or (kind in cls.exchanges and cls.exchanges[kind].listed)
        return None if is_client_only and side == "server" else cls.heartbeat

    @classmethod
    def is_refusal(cls, reply: Message) -> bool:
        """Whether `reply` says no, by `errors` or `refusals`."""
        kind = type(reply)
        return kind in cls.error_types or (kind in cls.refusals and bool(cls.refusals[kind](reply)))

    @classmethod
    def wires(cls) -> tuple[bool, ...]:
        """For each wire that the protocol has, whether it is the text one."""
        return (False, True) if cls.text_framing else (False,)


AnyProtocol: TypeAlias = type[Protocol[Any, Any]]
Declared = TypeVar("Declared", bound=Protocol[Any, Any], covariant=True)


class ProtocolBound(Generic[Declared]):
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
    """Refuse a misspelt attribute, which would otherwise be silently ignored."""
    known = ["name", *(name for name in vars(Protocol) if not name.startswith("_"))]
    for name, value in vars(protocol).items():
        if not (name.startswith("_") or name in (*known, "messages") or callable(value)):
            from difflib import get_close_matches  # slow to import

            for meant in get_close_matches(name, known, n=1, cutoff=0.75):
                raise DeclarationError(f"a protocol has no attribute {name!r}: did you mean {meant!r}?")


def _check_heartbeat(protocol: AnyProtocol, heartbeat: Heartbeat) -> None:
    if not isinstance(heartbeat, Heartbeat):
        raise DeclarationError("write `heartbeat = Heartbeat(YourMessage(), every=SECONDS)`")
    everything = protocol.messages["client"] + protocol.messages["server"]
    if heartbeat.field or type(heartbeat.message) not in everything:
        _sent_by(protocol, "client", (type(heartbeat.message),), "heartbeat")
    if heartbeat.field and not any(heartbeat.field in cls.__struct_fields__ for cls in everything):
        raise DeclarationError(f"no message has the field {heartbeat.field!r}, which is to announce the heartbeat")


def _sequence_size(protocol: AnyProtocol, name: str) -> int:
    """How many sequence numbers there are before they wrap round."""
    for phases in map(protocol.phases_for, SIDES):
        for cls in (cls for cls in phases.messages if name in cls.__struct_fields__):
            match numbers_in(cls, name, phases.framings_of(cls)[0].part_for(cls)):
                case (_, high, None):
                    return high + 1
    raise DeclarationError(f"`sequence` must name a field that holds a plain number, not {name!r}")


def _exchanges(protocol: AnyProtocol) -> dict[type[Message], Exchange]:
    entries = {}
    for key, entry in protocol.replies.items():
        _sent_by(protocol, "server", listed_in(entry), "replies")
        entries.update(dict.fromkeys(_sent_by(protocol, "client", classes_in(key), "replies"), entry))
    if isinstance(protocol.echoed, str) or not isinstance(protocol.request_id, str | None):
        raise DeclarationError("`request_id` is the name of one field, and `echoed` is a list of names")
    for name in filter(None, [protocol.request_id, *protocol.echoed]):
        for side in SIDES[1:] if name == "type" else SIDES:  # a request needs no field `type`: it has its tag
            if not any(name in cls.__struct_fields__ for cls in protocol.messages[side]):
                raise DeclarationError(
                    f"no {side} message has the field {name!r} that replies repeat: if it is in the frame, "
                    f"declare `{name}: Annotated[int, HEADER] = 0` in a base class of the messages"
                )
    errors, framings_of = protocol.error_types, protocol.phases_for("client").framings_of
    return {
        cls: exchange_for(cls, entries.get(cls), errors, protocol.request_id, framings_of(cls))
        for cls in protocol.messages["client"]
    }


def _predicates(protocol: AnyProtocol, side: Side, attribute: str) -> dict[Any, Callable[[Any], object]]:
    """The table of functions in `attribute`, with an entry for each class of a union."""
    tests: Mapping[Any, Any] = getattr(protocol, attribute)
    if not isinstance(tests, Mapping) or not all(map(callable, tests.values())):
        raise DeclarationError(f"write `{attribute} = {{YourMessage: lambda message: ...}}`")
    return {cls: test for key, test in tests.items() for cls in _sent_by(protocol, side, classes_in(key), attribute)}


def _sent_by(
    protocol: AnyProtocol, side: Side, classes: tuple[type[Message], ...], attribute: str
) -> tuple[type[Message], ...]:
    for cls in classes:
        if cls not in protocol.messages[side]:
            raise DeclarationError(f"`{attribute}` lists {getattr(cls, '__name__', cls)}, not a {side} message")
    return classes


def _one_way(framing: object, side: Side) -> Framing:
    if isinstance(framing, Duplex):
        framing = framing.client if side == "client" else framing.server
    if not isinstance(framing, Framing):
        raise DeclarationError("a framing is Frames(your_construct), Lines(), Delimited(...) or the like")
    return framing


@once
def _phases(protocol: AnyProtocol, side: Side, usual: Framing, others: tuple[tuple[str, object], ...], /) -> Phases:
    framings = {state: _one_way(framing, side) for state, framing in others}
    for state in framings.keys() - protocol.table.rows.keys():
        raise DeclarationError(f"`framings` names {state!r}, which is not a state")
    ours, theirs = protocol.messages[side], protocol.messages["server" if side == "client" else "client"]
    return Phases(protocol.table, ours, theirs, usual, framings, protocol.extensible)
