"""`TurnClock`: how long the present turn has taken, as a client can tell."""

from time import monotonic

LEEWAY = 1.0  # seconds by which the server's clock may be ahead of ours


class TurnClock:
    def __init__(self, timeout: float = 0) -> None:
        """`timeout` is the server's limit for a turn, or 0 for none."""
        self._timeout = timeout
        self.allowed = 0.0
        """Seconds for the present turn, or 0 if none is timed."""
        self.began = self._uncertainty = 0.0
        self.delay = 0.0
        """At most how long a cut has held up the message that is being taken in."""
        self.stopped_empty = False
        """Whether it had run out when it was last stopped."""

    def start(self, share: float = 1) -> None:
        """A turn has begun, with this share of the usual time."""
        now = monotonic()
        self.allowed, self.began = self._timeout * share, max(now - self.delay, self.began)
        self._uncertainty = now - self.began

    def stop(self) -> None:
        self.stopped_empty, self.allowed = self.has_run_out, 0

    @property
    def left(self) -> float:
        return self.began + self.allowed - monotonic()

    @property
    def has_run_out(self) -> bool:
        return bool(self.allowed) and self.left + self._uncertainty < min(LEEWAY, self.allowed / 4)

    def __str__(self) -> str:
        taken = ("up to " if self._uncertainty > LEEWAY else "") + _minutes(monotonic() - self.began)
        return f"Turn clock: {taken} of {_minutes(self.allowed)}" if self.allowed else ""


def _minutes(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))
