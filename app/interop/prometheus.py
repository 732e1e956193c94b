"""`/metrics`, in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, get_args

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from app.auth.scopes import Scope
from app.http.metrics import LATENCY_BOUNDS, Answer, Interface, Latencies, Metrics
from app.http.routing import Shared, guarded_router, operation
from app.infra.db.errors import DATABASE_AWAY
from app.infra.resources import Resources
from app.jobs.service import count_jobs
from app.jobs.tables import Status
from app.jobs.worker.recovery import live_workers
from app.lending.policy.schemas import Outcome
from app.models.cache import ModelCache

router = guarded_router("", "Health")


@dataclass(frozen=True)
class _Snapshot:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@router.get(
    "/metrics",
    summary="Get metrics for Prometheus",
    response_class=PlainTextResponse,
    **operation(Scope.SCORE, heavy=False),
)
async def get_metrics(request: Request, resources: Shared) -> Response:
    """The jobs and workers are those of the whole service. All else is of the process that answers."""
    state = request.app.state
    families = [*_requests(state.metrics.requests), *_scoring(state.metrics), *_cache(state.models)]
    text = await run_in_threadpool(_render, families, resources)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _render(families: list[Metric], resources: Resources) -> bytes:
    return generate_latest(_Snapshot([*families, *_jobs(resources), *PROCESS_COLLECTOR.collect()]))


def _requests(requests: Mapping[Answer, Latencies]) -> Iterator[Metric]:
    totals = CounterMetricFamily(
        "leafpath_requests", "Requests answered.", labels=["method", "route", "status"]
    )
    by_route = defaultdict[tuple[str, str], list[Latencies]](list)
    for (method, route, status), latencies in sorted(requests.items()):
        totals.add_metric([method, route, str(status)], sum(latencies.counts))
        by_route[method, route].append(latencies)
    yield totals

    durations = HistogramMetricFamily(
        "leafpath_request_duration_seconds", "Time to answer a request.", labels=["method", "route"]
    )
    bounds = [*map(floatToGoString, LATENCY_BOUNDS), "+Inf"]
    for labels, parts in by_route.items():
        counts = accumulate(map(sum, zip(*(part.counts for part in parts), strict=True)))
        durations.add_metric(
            labels, list(zip(bounds, counts, strict=True)), sum(part.seconds for part in parts)
        )
    yield durations


def _scoring(metrics: Metrics) -> Iterator[Metric]:
    rows = CounterMetricFamily("leafpath_rows_scored", "Rows scored in requests.", labels=["interface"])
    yield _fill(rows, get_args(Interface), metrics.rows_scored)
    decisions = CounterMetricFamily("leafpath_decisions", "Decisions made and stored.", labels=["outcome"])
    yield _fill(decisions, get_args(Outcome), metrics.decisions)


def _cache(cache: ModelCache) -> Iterator[Metric]:
    sizes = cache.sizes()
    yield GaugeMetricFamily("leafpath_model_cache_models", "Models in the cache.", len(sizes))
    yield GaugeMetricFamily("leafpath_model_cache_bytes", "What those count toward its limit.", sum(sizes))
    yield CounterMetricFamily("leafpath_model_cache_loads", "Models read from storage.", cache.n_loads)


def _jobs(resources: Resources) -> Iterator[Metric]:
    with suppress(*DATABASE_AWAY):  # just when the other metrics matter most
        jobs = GaugeMetricFamily("leafpath_jobs", "Jobs on record.", labels=["status"])
        yield _fill(jobs, map(str, Status), count_jobs(resources.db))
        with resources.db.read() as session:
            workers = live_workers(session, resources.settings)
        yield GaugeMetricFamily("leafpath_workers", "Workers with a recent heartbeat.", len(workers))


def _fill(
    family: CounterMetricFamily | GaugeMetricFamily, labels: Iterable[str], counts: Mapping[Any, int]
) -> Metric:
    """Every label is there from the start, so that a rate sees the first event."""
    for label in labels:
        family.add_metric([label], counts.get(label, 0))
    return family
