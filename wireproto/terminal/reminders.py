"""What a player is told because time has passed, and not because a message came."""

from time import monotonic
from typing import Any

from .view import View

TICK = 0.25  # seconds between calls of `check`
SILENCE = 4.0  # seconds with no answer, after which the address or the wire may be wrong
LAST_SECONDS = 30


class Reminders:
    def __init__(self, view: View[Any], advice: str) -> None:
        """`advice` is what to try if the server does not answer."""
        self._view, self._advice = view, advice
        self._was_cut, self._warned_turn = False, 0.0

    def check(self, is_cut: bool) -> bool:
        """Gives whether anything was said."""
        view, clock, said = self._view, self._view.turn_clock, len(self._view.notes)
        if is_cut != self._was_cut:
            self._was_cut, self._advice = is_cut, ""
            view.say("The connection was cut. Reconnecting..." if is_cut else "Reconnected.", "yellow")
        if self._advice and view._unanswered_since is not None and monotonic() > view._unanswered_since + SILENCE:
            view.say(self._advice, "yellow")
            self._advice = ""
        is_late = clock.allowed and -1 < clock.left < min(LAST_SECONDS, clock.allowed * 0.9)
        if is_late and view.my_turn and self._warned_turn != clock.began:
            self._warned_turn = clock.began
            view.say(f"You have {max(clock.left, 0):.0f} s left for this turn.", "yellow")
        return len(view.notes) > said
