"""Make a failing case as short and plain as it can be while it still fails."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations, islice
from typing import Any

from msgspec.structs import replace

from ..errors import DecodeError, EncodeError
from ..protocol.declaration import AnyProtocol
from ..protocol.wire import Channel
from ..schema.values import fields_of
from .steps import Case, Connect, Leave, Send, Step, in_sequence
from .trials import Outcome

MAX_FOR_PAIRS = 24  # steps; turns come in twos, but trying every two is quadratic


def shrink(case: Case, channel: Channel[Any], attempt: Callable[[Case], Case | None]) -> None:
    """Call `attempt` with ever simpler cases. It gives the steps that one took to fail alike, or None."""
    tried = {tuple(case)}

    def improve(candidates: Iterator[Case]) -> bool:
        nonlocal case
        for candidate in (in_sequence([candidate]) for candidate in candidates):
            if tuple(candidate) not in tried:
                tried.add(tuple(candidate))
                if (failing := attempt(candidate)) is not None:
                    case = failing
                    return True
        return False

    def plainer(index: int) -> Iterator[Case]:
        options = _plainer(case[index], channel) if index < len(case) else ()
        return ([*case[:index], *steps, *case[index + 1 :]] for steps in options)

    before = None
    while before != case:
        while improve(_shorter(case)):
            pass
        before = case
        for index in reversed(range(len(case))):
            while improve(plainer(index)):
                pass


def tidyings(protocol: AnyProtocol, channel: Channel[Any]) -> list[Callable[[Outcome], Case]]:
    """Sweeping cuts, each worth several tries: on a server that makes random choices, one failure proves little."""

    def unsplit(outcome: Outcome) -> Case:
        return [part for step in outcome.steps for part in _unjoined(step)]

    def last_two_players(outcome: Outcome) -> Case:
        players = list(dict.fromkeys(player for player, _ in reversed(outcome.events)))[:2]
        return [step for step in outcome.steps if step.player in players]

    def what_took_effect(outcome: Outcome) -> Case:
        """Without what was malformed, or answered by anything but the first of its replies."""
        events, kept = outcome.events, Case()
        for index, (player, step) in enumerate(events):
            if isinstance(step, Send):
                message = _message_in(step.parts[0], channel)
                replies = protocol.exchanges[type(message)].listed if message else ()
                later = (type(event) for other, event in islice(events, index, None) if other == player)
                answer = next((cls for cls in later if cls in replies), None)
                kept += [step] if message and answer in (None, *replies[:1]) else []
            elif isinstance(step, Connect | Leave):
                kept.append(step)
        return kept

    return [unsplit, last_two_players, what_took_effect]


def _message_in(frame: bytes, channel: Channel[Any]) -> Any:
    try:
        return channel.decode(frame)
    except DecodeError:
        return None


def _shorter(case: Case) -> Iterator[Case]:
    """The boldest cuts first: an attempt that passes costs far less than one that waits out a failure."""
    connects = [step for step in case if isinstance(step, Connect)]
    actions = [step for step in case if not isinstance(step, Connect)]
    for last in actions[-1:]:
        yield [Connect(last.player), last]
    yield [step for step in case if not isinstance(step, Send)]
    for player in {step.player for step in connects}:
        yield [step for step in case if step.player != player]
    yield [part for step in case for part in _unjoined(step)]
    yield [part for step in case for part in (_unjoined(step) if step is not case[-1] else [step])]
    size = len(case) - 1
    while size > 0:
        for start in range(0, len(case), max(1, size // 4)):
            yield [s for i, s in enumerate(case) if not start <= i < start + size or isinstance(s, Connect)]
        size = size * 2 // 3
    if len(case) <= MAX_FOR_PAIRS:
        for pair in combinations([i for i, step in enumerate(case) if not isinstance(step, Connect)], 2):
            yield [step for index, step in enumerate(case) if index not in pair]


def _unjoined(step: Step) -> Case:
    return [Send(step.player, (part,)) for part in step.parts] if isinstance(step, Send) else [step]


def _plainer(step: Step, channel: Channel[Any]) -> Iterator[Case]:
    if isinstance(step, Leave):
        yield [Leave(step.player)]
    if not isinstance(step, Send):
        return
    yield _unjoined(step)
    for cut in step.cuts:
        yield [replace(step, cuts=(cut,))]
    for index, part in enumerate(step.parts):
        before, after = step.parts[:index], step.parts[index + 1 :]
        if before or after:
            yield [Send(step.player, before + after)]
        for smaller in _smaller_frames(part, channel):
            parts = (*before, smaller, *after)
            size = sum(map(len, parts))
            yield [Send(step.player, parts, tuple(sorted({min(cut, size - 1) for cut in step.cuts} - {0})))]


def _smaller_frames(frame: bytes, channel: Channel[Any]) -> Iterator[bytes]:
    message = _message_in(frame, channel)
    for name, value in fields_of(message).items() if message else ():
        for simpler in _smaller_values(value):
            with suppress(EncodeError):
                yield channel.encode(replace(message, **{name: simpler}))


def _smaller_values(value: Any) -> Iterator[Any]:
    """Each is strictly simpler, so shrinking ends."""
    if type(value) is int and value:
        yield from (0, int(value / 2))
    elif isinstance(value, str | bytes | tuple) and type(value) in (str, bytes, tuple) and value:
        yield from (value[:size] for size in (0, 1, 8, 128, 256, 1024, len(value) // 2) if size < len(value))
        if len(value) <= 8:
            yield from (value[:-1], value[1:])
        if isinstance(value, str):
            yield "a" * len(value)
        elif isinstance(value, bytes):
            yield b"a" * len(value)
