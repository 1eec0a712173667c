"""Whether there is room for one more connection."""

from ipaddress import ip_address, ip_network

from .faults import Fault, Reason
from .limits import Limits


class Admission:
    """Counts the places taken, in all and for each address."""

    def __init__(self, limits: Limits, max_vacated: int) -> None:
        self._limits, self._max_vacated = limits, max_vacated
        self._origins: dict[object, str] = {}
        self._per_origin: dict[str, int] = {}
        self._vacated: set[object] = set()

    def __len__(self) -> int:
        return len(self._origins)

    def take(self, peer: object, host: str) -> Fault | None:
        limits, origin = self._limits, _origin(host)
        if 0 < limits.max_connections <= len(self._origins):
            return Fault(Reason.FULL, "the server is full")
        if origin:
            taken = self._per_origin.get(origin, 0)
            if 0 < limits.max_per_address <= taken:
                return Fault(Reason.FULL, "too many connections from this address")
            self._per_origin[origin] = taken + 1
        self._origins[peer] = origin
        return None

    def vacate(self, peer: object) -> None:
        """Free the place of a peer that has closed while its methods still run, unless too many have done so."""
        if peer in self._origins and len(self._vacated) < self._max_vacated:
            self.release(peer)
            self._vacated.add(peer)

    def release(self, peer: object) -> None:
        self._vacated.discard(peer)
        if origin := self._origins.pop(peer, None):
            self._per_origin[origin] -= 1
            if not self._per_origin[origin]:
                del self._per_origin[origin]


def _origin(host: str) -> str:
    """What counts as one address: nothing for loopback, and for IPv6 the /64 that one machine may hold."""
    if host.startswith("127.") or host == "::1":
        return ""
    if ":" not in host:
        return host
    mapped = getattr(ip_address(host), "ipv4_mapped", None)
    return _origin(str(mapped)) if mapped else str(ip_network(f"{host.partition('%')[0]}/64", strict=False))
