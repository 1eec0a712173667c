"""`CaptureStats`: what became of each packet of a capture."""

from collections import Counter

BUSIEST = 5
MAX_PORTS = 1 << 12


class CaptureStats:
    def __init__(self) -> None:
        self.packets = 0
        self.passed: Counter[str] = Counter()
        """The packets that were not read, by a phrase that says why."""
        self.damage: list[str] = []
        """What is wrong with the file, and has not been reported yet."""
        self._ports: Counter[tuple[str, int]] = Counter()

    def note_ports(self, transport: str, *ports: int, count: int = 1) -> None:
        self._ports[transport, min(ports)] += count
        if len(self._ports) > MAX_PORTS:
            self._ports = Counter(dict(self._ports.most_common(MAX_PORTS // 2)))

    def summary(self, results: dict[str, int]) -> str:
        """The line that ends a run. `results` counts what was found in the packets, by a noun such as "message"."""
        found = ", ".join(counted(count, noun) for noun, count in results.items() if count) or "no messages"
        line = f"Read {self.packets - self.passed.total():,} of {counted(self.packets, 'packet')}: {found}."
        if passed := ", ".join(f"{count:,} {why}" for why, count in self.passed.most_common() if count):
            line += f" Passed over: {passed}."
        return line

    def contents(self) -> str:
        """A hint at which port to choose, for a capture in which nothing was decoded."""
        busiest = [f"{transport} {port} ({count:,})" for (transport, port), count in self._ports.most_common(BUSIEST)]
        return f"Its busiest other ports are {', '.join(busiest)}: choose one with --port." if busiest else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
