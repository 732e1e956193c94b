"""The Prometheus metrics that count what this process has done since it started."""

from collections.abc import Iterable
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)

Interface = Literal["predictions", "inference_protocol"]


class Metrics:
    """The counters of one API process. Each labelled series is looked up once, since `labels` is slow."""

    def __init__(self, outcomes: Iterable[str]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "leafpath_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self._durations = Histogram(
            "leafpath_request_duration_seconds",
            "Time to answer a request.",
            ["method", "route"],
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        self._request_series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}

        # These series exist from the start, so that a rate sees the first event.
        rows = Counter("leafpath_rows_scored", "Rows scored in requests.", ["interface"], registry=registry)
        self.rows_scored: dict[Interface, Counter] = {name: rows.labels(name) for name in get_args(Interface)}
        decisions = Counter(
            "leafpath_decisions", "Decisions made and stored.", ["outcome"], registry=registry
        )
        self.decisions = {outcome: decisions.labels(outcome) for outcome in outcomes}

    def observe_request(self, method: str, route: str, status: int, seconds: float) -> None:
        """Count one answered request. A label must never be the caller's own text."""
        labels = method, route, status
        if labels not in self._request_series:
            self._request_series[labels] = (
                self._requests.labels(*labels),
                self._durations.labels(method, route),
            )
        count, duration = self._request_series[labels]
        count.inc()
        duration.observe(seconds)
