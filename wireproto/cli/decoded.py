"""What `decode` writes: messages on stdout, and all else on stderr."""

import sys
from collections.abc import Callable
from itertools import groupby

import click

from ..errors import DecodeError
from ..protocol.declaration import AnyProtocol, Side
from ..schema.message import Message, Unknown
from ..traffic.json_lines import to_lines
from ..traffic.notation import class_named
from ..traffic.transcript import TROUBLE, Observed, explain, message_in


class Output:
    """Raises `ValueError` for options that do not fit the protocol."""

    def __init__(self, protocol: AnyProtocol, sender: Side | None, name: str | None, is_csv: bool) -> None:
        sides = {side: classes for side, classes in protocol.messages.items() if sender in (None, side)}
        classes = list(dict.fromkeys(cls for each in sides.values() for cls in each))
        self._only: type[Message] | None = class_named(name.strip(), classes) if name else None
        if is_csv and not name:
            if len(declared := [cls for cls in classes if cls is not Unknown]) != 1:
                names = ", ".join(cls.__name__ for cls in classes)
                raise ValueError(f"CSV holds one type of message: choose it by --message, from {names}")
            self._only = declared[0]
        senders = [side for side, each in sides.items() if self._only in each]
        self.side = senders[0] if len(senders) == 1 else None
        """The one that sends the chosen message."""
        self._sender = sender
        self._format: Callable[[list[Observed]], bytes] | None = None if is_csv else to_lines
        self.counts = {"message": 0, "bad frame": 0, "gap": 0, "assumed pair": 0}
        self.left_out = 0
        self.has_failed = False

    def write(self, all_heard: list[Observed]) -> None:
        if self._sender or self._only:
            all_heard = [heard for heard in all_heard if self._is_wanted(heard)]
        for is_trouble, group in groupby(all_heard, lambda heard: isinstance(heard.entry, TROUBLE)):
            if is_trouble:
                for heard in group:
                    self._explain(heard)
            else:
                self._write_messages(list(group))
        sys.stdout.flush()  # it may be a live pipe

    def note(self, text: str) -> None:
        sys.stdout.flush()
        click.echo(text, err=True)

    def complain(self, text: str) -> None:
        self.has_failed = True
        self.note(text)

    def _is_wanted(self, heard: Observed) -> bool:
        is_senders = self._sender in (None, heard.channel.side)
        if isinstance(heard.entry, TROUBLE):
            return is_senders
        is_wanted = is_senders and self._only in (None, type(message_in(heard.entry)))
        self.left_out += not is_wanted
        return is_wanted

    def _write_messages(self, messages: list[Observed]) -> None:
        if self._format is None:
            from ..traffic.csv_rows import Rows

            rows = Rows(self._only or Unknown, has_labels=messages[0].sender is not None)
            sys.stdout.buffer.write(rows.heading())
            self._format = rows.rows
        self.counts["message"] += len(messages)
        self.counts["assumed pair"] += sum([heard.is_assumed for heard in messages])
        sys.stdout.buffer.write(self._format(messages))

    def _explain(self, heard: Observed) -> None:
        entry = heard.entry
        self.counts["gap" if isinstance(entry, str) else "bad frame"] += 1
        place = ", ".join(filter(None, [heard.connection, heard.sender and f"from the {heard.sender}"]))
        self.complain(f"{place}{': ' * bool(place)}{explain(entry) if isinstance(entry, DecodeError) else entry}")
