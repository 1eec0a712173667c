"""Make a failing case as short and plain as it can be while it still fails."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import combinations, islice
from math import inf
from time import monotonic
from typing import Any

from msgspec.structs import replace

from ..errors import EncodeError
from ..protocol.declaration import AnyProtocol
from ..protocol.wire import Channel
from .carrying import blank
from .paths import value_at, values_in, with_value
from .steps import Case, Connect, Leave, Part, Send, Step, in_sequence, message_in, messages_in, parts_of, unjoined
from .trials import Outcome

MAX_FOR_PAIRS = 24  # steps; turns come in twos, but trying every two is quadratic


def shrink(case: Case, channel: Channel[Any], attempt: Callable[[Case], Case | None], deadline: float) -> Case:
    """The simplest failing form of `case` that is found by `deadline`.

    `attempt` runs a candidate. It returns the steps that were taken if that fails in the same way, and otherwise None.
    """
    tried = {tuple(case)}

    def improve(candidates: Iterable[Case]) -> bool:
        nonlocal case
        for candidate in (in_sequence([candidate]) for candidate in candidates):
            if monotonic() > deadline:
                break
            if tuple(candidate) not in tried and _has_its_sources(candidate):
                tried.add(tuple(candidate))
                if (failing := attempt(candidate)) is not None:
                    case = failing
                    tried.add(tuple(case))
                    return True
        return False

    def plainer(index: int) -> Iterator[Case]:
        options = _plainer(case[index], channel) if index < len(case) else ()
        return ([*case[:index], *steps, *case[index + 1 :]] for steps in options)

    def cut_out_runs() -> None:
        size = len(case) // 2
        while size > 0:
            stop = len(case)
            while stop > 0:
                kept = {index for index in range(len(case)) if not stop - size <= index < stop}
                stop = min(stop - (size if improve([_with_sources(case, kept)]) else -(-size // 2)), len(case))
            size = min(size * 2 // 3, len(case) // 2)

    count = inf
    while len(case) < count and monotonic() < deadline:
        while improve(_large_cuts(case, channel)):
            pass
        cut_out_runs()
        while len(case) <= MAX_FOR_PAIRS and improve(_without_pairs(case)):
            pass
        count = len(case)
        for index in reversed(range(len(case))):
            while improve(plainer(index)):
                pass
        count += improve(_large_cuts(case, channel)) or improve([*case[:i], *case[i + 1 :]] for i in range(len(case)))
    return case


def coarse_passes(protocol: AnyProtocol, channel: Channel[Any]) -> list[Callable[[Outcome], Case]]:
    """Simplifications of a whole case. Each deserves several tries, since a random server may pass one by chance."""

    def unsplit(outcome: Outcome) -> Case:
        return [single for step in outcome.steps for single in simply_written(step)]

    def last_two_players(outcome: Outcome) -> Case:
        players = list(dict.fromkeys(player for player, _ in reversed(outcome.events)))[:2]
        return [step for step in outcome.steps if step.player in players]

    def what_took_effect(outcome: Outcome) -> Case:
        """Drop the sends that were malformed, or got a reply other than their first listed one. Keep the last step."""
        events, kept = outcome.events, Case()
        for index, (player, step) in enumerate(events):
            if isinstance(step, Send):
                message = message_in(step.parts[0].data, channel)
                replies = protocol.exchanges[type(message)].listed if message else ()
                later = (type(event) for other, event in islice(events, index, index + 50) if other == player)
                answer = next((cls for cls in later if cls in replies), None)
                if (message and answer in (None, *replies[:1])) or step is outcome.steps[-1]:
                    kept.append(step)
            elif isinstance(step, Connect | Leave):
                kept.append(step)
        return kept

    return [unsplit, last_two_players, what_took_effect]


def _has_its_sources(case: Case) -> bool:
    labels = {step.label for step in case if isinstance(step, Connect)} | {part.label for part in parts_of(case)}
    return all(carried.label in labels for part in parts_of(case) for carried in part.carried)


def _large_cuts(case: Case, channel: Channel[Any]) -> Iterator[Case]:
    """Candidates that drop many steps. The smallest come first, since a try that passes costs less than a failure."""
    actions = [index for index, step in enumerate(case) if not isinstance(step, Connect)]
    yield [_with_fewer_carried(step, channel) for step in case]
    for last in actions[-1:]:
        yield [Connect(case[last].player), case[last]]
        own = [index for index in actions if case[index].player == case[last].player]
        long = [index for index in own if getattr(case[index], "times", 1) > 1]
        for kept in own[:1] + long, own[:2] + long, own[:1] + own[-2:] + long:
            yield [step for step in _with_sources(case, {*kept, last}) if step.player == case[last].player]
        yield _with_sources(case, {*_firsts(case, actions), last})
        yield _with_sources(case, {*_firsts(case, actions), *_sharing_values(case, last, channel)})
    yield [step for step in case if not isinstance(step, Send)]
    for player in {step.player for step in case}:
        yield [step for step in case if step.player != player]
    yield [single for step in case for single in simply_written(step)]
    yield [single for step in case for single in (simply_written(step) if step is not case[-1] else [step])]
    classes = {index: type(next(messages_in([case[index]], channel), None)) for index in actions[:-1]}
    for cls, _ in Counter(classes.values()).most_common():
        yield _with_sources(case, {index for index in actions if classes.get(index) is not cls})


def _with_fewer_carried(step: Step, channel: Channel[Any]) -> Step:
    """`step`, carrying only the values that look like tokens or handles. Any other may work as recorded."""

    def loosened(part: Part) -> Part:
        message = message_in(part.original or part.data, channel)
        values = [value_at(message, each.field) for each in part.carried]
        kept = [each for each, v in zip(part.carried, values, strict=True) if type(v) is not int or v > 1 << 20]
        return replace(part, carried=tuple(each for each in kept if isinstance(each.source[-1], str)))

    return replace(step, parts=tuple(map(loosened, step.parts))) if isinstance(step, Send) else step


def _firsts(case: Case, actions: list[int]) -> Iterable[int]:
    """What each player does first, which is often to log in."""
    return {case[index].player: index for index in reversed(actions)}.values()


def _sharing_values(case: Case, last: int, channel: Channel[Any]) -> set[int]:
    """The indexes of the steps that share a name or a handle with step `last`, directly or through one other."""
    values = [
        {value for message in messages_in([step], channel) for _, value in values_in(message) if _is_identifier(value)}
        for step in case
    ]
    everywhere = {
        value for value, count in Counter(v for each in values for v in each).items() if count > 0.7 * len(case)
    }
    related = {last}
    for _ in range(2):
        related |= {case.index(step) for step in _with_sources(case, related) if not isinstance(step, Connect)}
        named = set().union(*(values[index] for index in related)) - everywhere
        related |= {index for index, each in enumerate(values) if each & named}
    return related


def _is_identifier(value: Any) -> bool:
    return value > 1 << 20 if type(value) is int else type(value) in (str, bytes) and 0 < len(value) < 64


def _without_pairs(case: Case) -> Iterator[Case]:
    for pair in combinations([index for index, step in enumerate(case) if not isinstance(step, Connect)], 2):
        yield [step for index, step in enumerate(case) if index not in pair]


def _with_sources(case: Case, kept: set[int]) -> Case:
    """The steps at the indexes `kept`, with the connects, and the steps whose replies they take values from."""
    wanted, steps = set[int](), Case()
    for index, step in reversed(list(enumerate(case))):
        parts = step.parts if isinstance(step, Send) else ()
        if index in kept or isinstance(step, Connect) or any(part.label in wanted for part in parts):
            wanted.update(carried.label for part in parts for carried in part.carried)
            steps.append(step)
    return steps[::-1]


def simply_written(step: Step) -> Case:
    """`step` with no split, joined or simultaneous writes."""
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
    yield simply_written(step)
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
    message = message_in(part.data, channel)
    for path, value in values_in(message) if message and not part.original else ():
        others = tuple(carried for carried in part.carried if carried.field != path)
        is_carried = len(others) < len(part.carried)
        for simpler in [blank(value)] if is_carried else _smaller_values(value):
            with suppress(EncodeError):
                if value_at(varied := with_value(message, path, simpler), path) == simpler:
                    yield replace(part, data=channel.for_message(type(message)).encode(varied), carried=others)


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
