"""A server's counters, for Prometheus. They are read when asked for, so a message costs nothing more."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ..session.handler import Reason
from ..session.service import Service
from .sockets import listen

_ERRORS = (Reason.MALFORMED, Reason.MISPLACED, Reason.INTERNAL)


@contextmanager
def serve_metrics(service: Service, host: str, port: int) -> Iterator[tuple[str, int]]:
    """Serve `/metrics` from a thread, at the address that this gives."""
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service))
    ProcessCollector(registry=registry)
    listen(host, port).close()  # for its plain words, if the port is taken
    server, _ = start_http_server(port, host, registry)
    with server:
        yield host, server.server_port
        server.shutdown()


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
        yield _counter("messages", "Messages.", "direction", {"received": service.received, "sent": service.sent})
        yield _counter("errors", "Bad messages, and failures of handlers.", "kind", errors)
        yield _counter("refusals", "Peers sent away.", "reason", {**refusals, "not_reading": service.dropped})


def _counter(name: str, description: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"wireproto_{name}", description, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
