"""Hypothesis strategies, derived from declarations."""

from random import Random
from typing import Any

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ..codec.codec import Codec
from ..protocol.declaration import SIDES, AnyProtocol, Protocol, Side
from ..protocol.wire import channel
from ..schema.message import Message, Unknown
from .inventor import RandomSource, Supplied
from .samples import invent_message, value_maker

MAX_DRAWN, MAX_CHOICES = 64, 400  # bytes of a field, and choices for a value: Hypothesis has room for only 8 KiB


class _DrawnDice(RandomSource):
    """Draws its choices from Hypothesis, so that they shrink. After a refused value, it uses a drawn seed instead."""

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw: st.DrawFn | None = draw
        self._choices_left = MAX_CHOICES

    def below(self, stop: int) -> int:
        self._spend(1)
        return self._draw(st.integers(0, stop - 1)) if self._draw else super().below(stop)

    def bytes(self, count: int) -> bytes:
        self._spend(1 + (size := min(count, MAX_DRAWN)) // 4)
        if not self._draw:
            return super().bytes(count)
        head = self._draw(st.binary(min_size=size, max_size=size))
        return head + Random(head).randbytes(count - size)

    def shake(self) -> None:
        if self._draw:  # or else the simplest choices would be refused again and again
            self._random, self._draw = Random(self._draw(st.integers(0, 1 << 32))), None

    def _spend(self, choices: int) -> None:
        self._choices_left -= choices
        if self._choices_left < 0:
            self.shake()


def values(schema: Any, *, supply: Supplied | None = None) -> st.SearchStrategy[Any]:
    """A Hypothesis strategy for valid values of a construct, or of a `Record` or `Message` class.

    Lengths, switches and checksums agree with the other fields. `supply` lists values by field name, as in `{"token":
    [b"abc"]}`. Drawing raises `CannotInvent` if no valid value is found for a field.
    """
    make = value_maker(schema, supply)
    return st.composite(lambda draw: make(_DrawnDice(draw)))()


def messages(
    protocol: AnyProtocol, side: Side, *, text: bool = False, supply: Supplied | None = None
) -> st.SearchStrategy[Any]:
    """A Hypothesis strategy for the messages that `side`, "client" or "server", can send, in any state.

    With `text`, they are for the plain wire. `supply` and `CannotInvent` are as for `values`.
    """
    sender = channel(protocol, side, text)
    classes: list[type[Message]] = [cls for cls in sender.messages if cls is not Unknown]

    @st.composite
    def message(draw: st.DrawFn) -> Any:
        return invent_message(sender, draw(st.sampled_from(classes)), _DrawnDice(draw), supply)

    return message() if classes else st.nothing()


def assert_round_trips(schema: Any, *, supply: Supplied | None = None, examples: int = 100) -> None:
    """Encode and decode up to `examples` invented values, and raise `AssertionError` if one comes back changed.

    `schema` is a construct, a `Record` or `Message` class, or a protocol. A protocol's messages are tried for both
    sides on each wire, and are also fed to a decoder a byte at a time, unless frames are datagrams. The values are the
    same on every run. `supply` and `CannotInvent` are as for `values`.
    """
    quick = settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    if not (isinstance(schema, type) and issubclass(schema, Protocol)):
        codec: Codec[Any] = Codec(schema)
        value_maker(schema, supply)(
            RandomSource(Random(0))
        )  # if none can be invented, Hypothesis would take long to say so

        @quick
        @given(values(schema, supply=supply))
        def value_survives(value: Any) -> None:
            assert codec.decode(codec.encode(value)) == value

        value_survives()
        return
    sides = [side for side in SIDES if set(schema.messages[side]) - {Unknown}]
    options = [
        st.tuples(st.just((side, text)), messages(schema, side, text=text, supply=supply))
        for side in sides
        for text in schema.wires()
    ]

    @quick
    @given(st.one_of(options))
    def message_survives(example: tuple[tuple[Side, bool], Message]) -> None:
        message = example[1]
        sender = channel(schema, *example[0]).for_message(type(message))
        data, decoder = sender.encode(message), sender.decoder()
        reads = [data] if sender.framing.needs_datagrams else [bytes([byte]) for byte in data]
        assert sender.decode(data) == message
        assert [item for read in reads for item in decoder.feed(read)] + decoder.finish() == [message]

    message_survives()
