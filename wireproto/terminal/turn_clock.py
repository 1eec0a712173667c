"""`TurnClock`: how long the present turn has taken, as a client can tell."""

from time import monotonic

LEEWAY = 1.0  # seconds by which the server's clock may be ahead of ours


class TurnClock:
    def __init__(self, timeout: float = 0) -> None:
        """`timeout` is the server's limit for a turn, or 0 for none."""
        self._timeout = timeout
        self.allowed = 0.0
        """Seconds for the present turn, or 0 if none is timed."""
        self.began = 0.0

    def start(self, share: float = 1) -> None:
        """A turn has begun, with this share of the usual time."""
        self.allowed, self.began = self._timeout * share, monotonic()

    def stop(self) -> None:
        self.allowed = 0

    @property
    def left(self) -> float:
        return self.began + self.allowed - monotonic()

    @property
    def has_run_out(self) -> bool:
        return bool(self.allowed) and self.left < min(LEEWAY, self.allowed / 4)

    def __str__(self) -> str:
        return f"Turn clock: {_minutes(monotonic() - self.began)} of {_minutes(self.allowed)}" if self.allowed else ""


def _minutes(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))
