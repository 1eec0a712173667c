"""Make a failing case as short and plain as it can be while it still fails."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations, islice
from time import monotonic
from typing import Any

from msgspec.structs import replace

from ..errors import DecodeError, EncodeError
from ..protocol.declaration import AnyProtocol
from ..protocol.wire import Channel
from .paths import value_at, values_in, with_value
from .steps import Case, Connect, Leave, Part, Send, Step, in_sequence, parts_of, unjoined
from .trials import Outcome

MAX_FOR_PAIRS = 24  # steps; turns come in twos, but trying every two is quadratic


def shrink(case: Case, channel: Channel[Any], attempt: Callable[[Case], Case | None], deadline: float) -> Case:
    """Call `attempt` with ever simpler cases. It gives the steps that one took to fail alike, or None."""
    tried = {tuple(case)}

    def improve(candidates: Iterator[Case]) -> bool:
        nonlocal case
        for candidate in (in_sequence([candidate]) for candidate in candidates):
            if monotonic() > deadline:
                break
            if tuple(candidate) not in tried and _has_its_sources(candidate):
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
    return case


def tidyings(protocol: AnyProtocol, channel: Channel[Any]) -> list[Callable[[Outcome], Case]]:
    """Sweeping cuts, each worth several tries: on a server that makes random choices, one failure proves little."""

    def unsplit(outcome: Outcome) -> Case:
        return [single for step in outcome.steps for single in _simply_written(step)]

    def last_two_players(outcome: Outcome) -> Case:
        players = list(dict.fromkeys(player for player, _ in reversed(outcome.events)))[:2]
        return [step for step in outcome.steps if step.player in players]

    def what_took_effect(outcome: Outcome) -> Case:
        """Without what was malformed, or answered by anything but the first of its replies; but for the last."""
        events, kept = outcome.events, Case()
        for index, (player, step) in enumerate(events):
            if isinstance(step, Send):
                message = _message_in(step.parts[0].data, channel)
                replies = protocol.exchanges[type(message)].listed if message else ()
                later = (type(event) for other, event in islice(events, index, index + 50) if other == player)
                answer = next((cls for cls in later if cls in replies), None)
                kept += [step] if (message and answer in (None, *replies[:1])) or step is outcome.steps[-1] else []
            elif isinstance(step, Connect | Leave):
                kept.append(step)
        return kept

    return [unsplit, last_two_players, what_took_effect]


def _has_its_sources(case: Case) -> bool:
    labels = {step.label for step in case if isinstance(step, Connect)} | {part.label for part in parts_of(case)}
    return all(carried.label in labels for part in parts_of(case) for carried in part.carried)


def _message_in(frame: bytes, channel: Channel[Any]) -> Any:
    try:
        return channel.decode(frame)
    except DecodeError:
        return None


def _shorter(case: Case) -> Iterator[Case]:
    """The boldest cuts first: an attempt that passes costs far less than one that waits out a failure."""
    connects = [step for step in case if isinstance(step, Connect)]
    actions = [index for index, step in enumerate(case) if not isinstance(step, Connect)]
    for last in actions[-1:]:
        yield [Connect(case[last].player), case[last]]
        for count in (1, 2, 3):
            yield _with_sources(case, {*actions[:count], last})
    yield [step for step in case if not isinstance(step, Send)]
    for player in {step.player for step in connects}:
        yield [step for step in case if step.player != player]
    yield [single for step in case for single in _simply_written(step)]
    yield [single for step in case for single in (_simply_written(step) if step is not case[-1] else [step])]
    size = len(case) - 1
    while size > 0:
        for start in range(0, len(case), max(1, size // 4)):
            yield _with_sources(case, {index for index in actions if not start <= index < start + size})
        size = size * 2 // 3
    if len(case) <= MAX_FOR_PAIRS:
        for pair in combinations(actions, 2):
            yield [step for index, step in enumerate(case) if index not in pair]


def _with_sources(case: Case, kept: set[int]) -> Case:
    """Those steps, with the connects, and the steps whose replies they take values from."""
    wanted, steps = set[int](), Case()
    for index, step in reversed(list(enumerate(case))):
        parts = step.parts if isinstance(step, Send) else ()
        if index in kept or isinstance(step, Connect) or any(part.label in wanted for part in parts):
            wanted.update(carried.label for part in parts for carried in part.carried)
            steps.append(step)
    return steps[::-1]


def _simply_written(step: Step) -> Case:
    if isinstance(step, Send) and step.times > 1:
        return [replace(step, parts=step.parts[:1], times=step.times * len(step.parts))]
    return [replace(single, waits=True) if isinstance(single, Send) else single for single in unjoined(step)]


def _plainer(step: Step, channel: Channel[Any]) -> Iterator[Case]:
    if isinstance(step, Leave):
        yield [Leave(step.player)]
    if not isinstance(step, Send):
        return
    if step.times > 1:
        for times in 1, step.times // 2:
            yield [replace(step, times=times)]
    yield _simply_written(step)
    for cut in step.cuts:
        yield [replace(step, cuts=(cut,))]
    for index, part in enumerate(step.parts if step.times == 1 else ()):
        before, after = step.parts[:index], step.parts[index + 1 :]
        if before or after:
            yield [replace(step, parts=before + after, cuts=())]
        for smaller in _smaller_parts(part, channel):
            parts = (*before, smaller, *after)
            size = sum(len(part.data) for part in parts)
            yield [replace(step, parts=parts, cuts=tuple(sorted({min(cut, size - 1) for cut in step.cuts} - {0})))]


def _smaller_parts(part: Part, channel: Channel[Any]) -> Iterator[Part]:
    if part.original:
        yield replace(part, carried=(), original=b"")
    message = _message_in(part.data, channel)
    for path, value in values_in(message) if message and not part.original else ():
        others = tuple(carried for carried in part.carried if carried.field != path)
        is_carried = len(others) < len(part.carried)
        for simpler in _blanks(value) if is_carried else _smaller_values(value):
            with suppress(EncodeError):
                if value_at(varied := with_value(message, path, simpler), path) == simpler:
                    yield replace(part, data=channel.suiting(type(message)).encode(varied), carried=others)


def _blanks(value: Any) -> list[Any]:
    return [bytes(len(value))] if type(value) is bytes else [type(value)()]


def _smaller_values(value: Any) -> Iterator[Any]:
    """Each is strictly simpler, so shrinking ends."""
    if type(value) is int and value:
        yield from (number for number in (0, 1, int(value / 2)) if abs(number) < abs(value))
    elif type(value) in (str, bytes, tuple) and value:
        yield from (value[:size] for size in (0, 1, 8, 128, 256, 1024, len(value) // 2) if size < len(value))
        if len(value) <= 8:
            yield from (value[:-1], value[1:])
        if isinstance(value, str):
            yield "a" * len(value)
        elif isinstance(value, bytes):
            yield b"a" * len(value)
