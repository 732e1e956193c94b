"""The `/metrics` route, in Prometheus's text format."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from app.auth.scopes import Scope
from app.http.routing import ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.infra.db.errors import DATABASE_UNAVAILABLE
from app.infra.resources import Resources
from app.jobs.service import count_jobs, live_workers
from app.jobs.tables import Status
from app.models.cache import ModelCache

router = guarded_router("", "Health")


@dataclass(frozen=True)
class _Snapshot:
    """A collector that returns metrics which were already read."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@router.get(
    "/metrics",
    summary="Get metrics for Prometheus",
    response_class=PlainTextResponse,
    **operation(Scope.SCORE, heavy=False),
)
async def get_metrics(request: Request, resources: ResourcesDep) -> Response:
    """The job and worker metrics cover the whole service. The others cover the process that answers."""
    services = get_services(request)
    cache_metrics = list(_describe_cache(services.models))  # only the event loop may read the cache

    def render() -> bytes:
        gauges = _Snapshot([*cache_metrics, *_describe_jobs(resources)])
        return generate_latest(services.metrics.registry) + generate_latest(gauges)

    return Response(await run_in_threadpool(render), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _describe_cache(cache: ModelCache) -> Iterator[Metric]:
    sizes = cache.sizes()
    yield GaugeMetricFamily("leafpath_model_cache_models", "Models in the cache.", len(sizes))
    yield GaugeMetricFamily("leafpath_model_cache_bytes", "What those count toward its limit.", sum(sizes))
    yield CounterMetricFamily("leafpath_model_cache_loads", "Models read from storage.", cache.n_loads)


def _describe_jobs(resources: Resources) -> Iterator[Metric]:
    with suppress(*DATABASE_UNAVAILABLE):  # just when the other metrics matter most
        jobs = GaugeMetricFamily("leafpath_jobs", "Jobs on record.", labels=["status"])
        counts = count_jobs(resources.db)
        for status in Status:
            jobs.add_metric([status], counts.get(status, 0))
        yield jobs
        with resources.db.read() as session:
            workers = live_workers(session, resources.settings)
        yield GaugeMetricFamily("leafpath_workers", "Workers with a recent heartbeat.", len(workers))
