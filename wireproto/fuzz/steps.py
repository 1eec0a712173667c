"""A case is a list of steps. Steps hold bytes, not messages, so that a saved case outlives its schema."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import msgspec


class Connect(msgspec.Struct, frozen=True, tag="connect", tag_field="do"):
    player: int


class Send(msgspec.Struct, frozen=True, tag="send", tag_field="do", omit_defaults=True):
    """`parts`, a message or a bad one each, go out together: in one write, or in one more for each of `cuts`."""

    player: int
    parts: tuple[bytes, ...]
    cuts: tuple[int, ...] = ()


class Leave(msgspec.Struct, frozen=True, tag="leave", tag_field="do"):
    player: int
    how: Literal["half-close", "reset"] = "half-close"


Step: TypeAlias = Connect | Send | Leave
Case: TypeAlias = list[Step]


def in_sequence(cases: Sequence[Case]) -> Case:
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
                numbers[step.player], present[count], count = count, None, count + 1
            if numbers.get(step.player) in present:
                steps.append(msgspec.structs.replace(step, player=numbers[step.player]))
                if isinstance(step, Leave):
                    del present[numbers[step.player]]
    return steps


def length(case: Case) -> int:
    """In messages and leavings; a connection that does nothing else counts too."""
    active = {step.player for step in case if not isinstance(step, Connect)}
    return sum(len(s.parts) if isinstance(s, Send) else isinstance(s, Leave) or s.player not in active for s in case)
