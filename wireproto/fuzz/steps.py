"""A case is a list of steps. Steps hold bytes, not messages, so that a saved case outlives its schema."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from ..errors import DecodeError
from ..protocol.wire import Channel
from .paths import Path


class Carried(msgspec.Struct, frozen=True, gc=False):
    """`field` takes its value from `source`, in the `reply` that followed the part or the connect with `label`."""

    field: Path
    label: int
    reply: str
    source: Path


class Part(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The bytes of one message, valid or not. Later parts refer to its replies by `label`."""

    data: bytes
    label: int = 0
    carried: tuple[Carried, ...] = ()
    original: bytes = b""
    """For a mutated message that carries values: the valid frame that it was made from."""
    needs: Literal["", "answer", "success"] = ""
    """What a healthy server is known to give it: "answer" is any listed reply, and "success" one that is no refusal."""


class Connect(msgspec.Struct, frozen=True, tag="connect", tag_field="do", omit_defaults=True):
    player: int
    label: int = 0


class Send(msgspec.Struct, frozen=True, tag="send", tag_field="do", omit_defaults=True):
    """`parts` go out together: in one write, or in one more for each of `cuts`."""

    player: int
    parts: tuple[Part, ...]
    cuts: tuple[int, ...] = ()
    times: int = 1
    waits: bool = True
    """If not, the next step is taken at the same moment."""


class Leave(msgspec.Struct, frozen=True, tag="leave", tag_field="do"):
    player: int
    how: Literal["half-close", "reset"] = "half-close"


Step: TypeAlias = Connect | Send | Leave
Case: TypeAlias = list[Step]


def in_sequence(cases: Iterable[Case]) -> Case:
    """One case that does each of `cases` in turn, with all its players gone before the next begins."""
    steps: Case = []
    present: dict[int, None] = {}
    count = 0
    for case in cases:
        steps += map(Leave, present)
        present.clear()
        numbers: dict[int, int] = {}
        for step in case:
            if isinstance(step, Connect):
                numbers[step.player] = count
                present[count] = None
                count += 1
            if numbers.get(step.player) in present:
                steps.append(replace(step, player=numbers[step.player]))
                if isinstance(step, Leave):
                    del present[numbers[step.player]]
    return steps


def parts_of(case: Case) -> Iterator[Part]:
    return (part for step in case if isinstance(step, Send) for part in step.parts)


def message_in(frame: bytes, channel: Channel[Any]) -> Any:
    """The message in `frame`, or None if it is malformed."""
    try:
        return channel.decode(frame)
    except DecodeError:
        return None


def messages_in(case: Case, channel: Channel[Any]) -> Iterator[Any]:
    return filter(None, (message_in(part.data, channel) for part in parts_of(case)))


def length(case: Case) -> int:
    """The number of messages and `Leave`s, plus one for each connection that does nothing else."""
    active = {step.player for step in case if not isinstance(step, Connect)}
    return sum(len(s.parts) if isinstance(s, Send) else isinstance(s, Leave) or s.player not in active for s in case)


def unjoined(step: Step) -> Case:
    """`step` as one unsplit write for each of its parts."""
    if not isinstance(step, Send):
        return [step]
    return [replace(step, parts=(part,), cuts=()) for part in step.parts]


def depends_on_splitting(case: Case) -> bool:
    return any(isinstance(step, Send) and (step.cuts or len(step.parts) > 1) for step in case)


def is_racy(case: Case) -> bool:
    return any(isinstance(step, Send) and not step.waits for step in case)


def relabelled(case: Case) -> Case:
    """With only the labels that are used, numbered from 1."""
    used = dict.fromkeys(carried.label for part in parts_of(case) for carried in part.carried)
    numbers = {label: number for number, label in enumerate(used, 1)}

    def tidy(part: Part) -> Part:
        carried = tuple(replace(each, label=numbers[each.label]) for each in part.carried)
        return replace(part, label=numbers.get(part.label, 0), carried=carried)

    def relabel(step: Step) -> Step:
        if isinstance(step, Send):
            return replace(step, parts=tuple(map(tidy, step.parts)))
        return replace(step, label=numbers.get(step.label, 0)) if isinstance(step, Connect) else step

    return [relabel(step) for step in case]
