"""The cases that reached something new, kept to be varied, in this run and the next."""

import re
from collections import Counter
from enum import Enum
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from .peer import Sent
from .steps import Case, Step, parts_of, relabelled
from .targets import CannotFuzz

DEFAULT_FOLDER = Path(".wireproto")
MAX_CASES, MAX_STEPS, MAX_BYTES = 2000, 40, 20_000
MAX_SHAPES = 24  # for one request and one class of reply, whose text may be an echo
_VARYING = re.compile(rb"""\d+|'.*'|".*"|[^ -~].*""", re.DOTALL)
_decode = msgspec.json.Decoder(list[Step]).decode


class Corpus:
    def __init__(self) -> None:
        self.cases: list[Case] = []
        self.inherited: list[Case] = []
        """From an earlier run, and not yet tried in this one."""
        self._features: set[Any] = set()
        self._shapes: Counter[Any] = Counter()

    def is_new_outcome(self, sent: Sent) -> bool:
        """Whether this message has not had such a reply in this state."""
        outcome = (sent.state, type(sent.message), type(sent.reply), sent.is_refused)
        if self._shapes[outcome] >= MAX_SHAPES or not self._is_new((outcome, _shape(sent.reply, sent.is_refused))):
            return False
        self._shapes[outcome] += 1
        return True

    def is_new_order(self, earlier: tuple[type[Any], ...], sent: Sent) -> bool:
        """Whether this is the first time that `sent` got this class of reply after the `earlier` classes of request."""
        return self._is_new((earlier, type(sent.message), type(sent.reply)))

    def add(self, case: Case) -> None:
        is_small = len(case) <= MAX_STEPS and sum(len(part.data) for part in parts_of(case)) <= MAX_BYTES
        if is_small and len(self.cases) < MAX_CASES:
            self.cases.append(case)

    def pick(self, random: Random) -> Case:
        """A random case, more often a recent one, since that was harder to reach."""
        return self.cases[max(random.randrange(len(self.cases)) for _ in range(2))]

    def load(self, path: Path) -> None:
        try:
            self.inherited = [_decode(line) for line in path.read_bytes().splitlines() if line.strip()][::-1]
        except FileNotFoundError:
            pass
        except msgspec.DecodeError as error:
            raise CannotFuzz(f"{path} is not a corpus ({error}): delete it") from None

    def save(self, path: Path) -> None:
        cases = dict.fromkeys(msgspec.json.encode(relabelled(case)) for case in self.cases + self.inherited[::-1])
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.parent == DEFAULT_FOLDER:  # it holds the passwords that were supplied
            (DEFAULT_FOLDER / ".gitignore").write_text("*\n")
        (draft := path.with_suffix(".new")).touch(mode=0o600)
        draft.write_bytes(b"".join(line + b"\n" for line in list(cases)[:MAX_CASES]))
        draft.replace(path)

    def _is_new(self, feature: Any) -> bool:
        if feature in self._features:
            return False
        self._features.add(feature)
        return True


def _shape(reply: Any, is_refusal: bool) -> tuple[Any, ...]:
    """What tells one kind of reply from another: a refusal's code and wording, and otherwise what is empty."""
    values = msgspec.structs.astuple(reply) if isinstance(reply, msgspec.Struct) else ()
    if not is_refusal:
        return tuple([value if isinstance(value, Enum) else value in (0, "", b"", (), None) for value in values[:8]])
    texts = [value.encode(errors="replace") if type(value) is str else value for value in values]
    return tuple(
        [_VARYING.sub(b"", v[:40]) if type(v) is bytes else v if isinstance(v, int) and v < 16 else 0 for v in texts]
    )
