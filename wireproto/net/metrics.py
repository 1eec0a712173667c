"""A server's counters, for Prometheus. They are read when asked for, so a message costs nothing more."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ..session.faults import Reason
from ..session.service import Service

_ERRORS = (Reason.MALFORMED, Reason.MISPLACED, Reason.INTERNAL)
_HEAD = b"HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: %d\r\n\r\n"


def metrics_page(service: Service) -> Callable[[bytes], bytes | None]:
    """The answer to an HTTP request, once its head is whole. prometheus_client's own server has no limits."""
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service))
    ProcessCollector(registry=registry)

    def answer(request: bytes) -> bytes | None:
        if b"\n\n" not in request.replace(b"\r", b""):
            return None
        page = generate_latest(registry)
        return _HEAD % len(page) + page

    return answer


class _ServiceCollector(Collector):
    def __init__(self, service: Service) -> None:
        self.service = service

    def collect(self) -> Iterator[Metric]:
        service = self.service
        errors = {reason.name.lower(): service.faults[reason] for reason in _ERRORS}
        refusals = {reason.name.lower(): service.faults[reason] for reason in Reason if reason not in _ERRORS}
        yield GaugeMetricFamily("wireproto_connections", "Open connections.", len(service.connections))
        yield GaugeMetricFamily("wireproto_waiting", "Players waiting for an opponent.", len(service.waiting))
        yield CounterMetricFamily("wireproto_accepted", "Connections accepted.", service.accepted)
        messages = {"received": service.received, "sent": service.events.sent}
        yield _counter("messages", "Messages.", "direction", messages)
        yield _counter("errors", "Bad messages, and failures of handlers.", "kind", errors)
        yield _counter("refusals", "Peers sent away.", "reason", {**refusals, "not_reading": service.dropped})


def _counter(name: str, description: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"wireproto_{name}", description, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
