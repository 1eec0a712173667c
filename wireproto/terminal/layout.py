"""Fit a game to the terminal. The status comes first, then the picture, the newest notes, the help and the title."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

GAP, NARROWEST_COLUMN = 4, 20
RECENT = 8  # lines of notes in view, unless the newest needs more


class Scene(NamedTuple):
    title: Text
    pictures: Sequence[Text]
    """The best first, and the smallest last."""
    status: Text
    notes: Sequence[Text]
    help: Text


def lay_out(scene: Scene, console: Console, width: int, height: int) -> Text:
    def wrapped(text: Text, columns: int) -> list[Text]:
        return list(text.wrap(console, columns)) if text else []

    for picture in scene.pictures:
        drawn = list(picture.split()) if picture else []
        drawn_width = max((line.cell_len for line in drawn), default=0)
        is_beside = bool(drawn) and width - drawn_width - GAP >= NARROWEST_COLUMN
        columns = width - drawn_width - GAP if is_beside else width
        status, notes = wrapped(scene.status, columns), [wrapped(note, columns) for note in scene.notes]
        newest = len(notes[-1]) if notes else 1
        room = height if is_beside else height - len(status) - min(newest, 2)
        if len(drawn) <= room and drawn_width <= width:
            break
    if len(drawn) > room:  # the last line often matters most, as hangman's word does
        drawn = [*drawn[: room - 1], drawn[-1]] if room > 0 else []
    for line in drawn:
        line.truncate(width)
    spare = min(max(RECENT, newest), height - len(status) - (0 if is_beside else len(drawn)))
    story = [line for note in notes for line in note][-max(spare, newest) :][: max(spare, 0)]
    if is_beside:
        beside = status + [Text()] * (0 < len(status) < height - len(story)) + story
        rows = zip_longest(drawn, beside, fillvalue=Text())
        lines = [left + " " * (drawn_width + GAP - left.cell_len) + right for left, right in rows]
    else:
        lines = drawn + status + story
    if len(lines) + len(help := wrapped(scene.help, width)) <= height:
        lines += help
    if len(lines) + 2 <= height:
        lines[:0] = [*wrapped(scene.title, width)[:1], Text()]
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines[:height])
