"""The HTTP application, assembled from the routers of every feature."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from app.audit import routes as audit
from app.auth import routes as keys
from app.auth.keyring import Keyring
from app.counterfactuals import routes as counterfactuals
from app.datasets import routes as datasets
from app.datasets.readers.pool import reader_pool
from app.evaluations import routes as evaluations
from app.http import health
from app.http.fast_path import FastPath
from app.http.heavy_requests import HeavyQueue, WaitingRequests, postpone_full_collections
from app.http.metrics import Metrics
from app.http.middleware import RequestMiddleware
from app.http.openapi import put_first, shape_schemas
from app.http.problems import ProblemDetails, add_error_handlers
from app.http.routing import SECURITY_SCHEME
from app.http.server.open_connections import reserve_descriptors
from app.http.services import STATE_KEY, Services
from app.http.unmatched import add_unmatched_handlers
from app.infra.resources import Resources
from app.interop import prometheus
from app.interop.onnx import routes as onnx
from app.interop.protocol import routes as protocol
from app.interop.protocol.routing import error_response
from app.jobs import routes as jobs
from app.jobs.long_poll import LongPolls
from app.lending.batches import routes as decision_batches
from app.lending.decisions import routes as decisions
from app.lending.decisions.submission import DecisionService
from app.lending.deployments import routes as deployments
from app.lending.deployments.active import ActiveVersions
from app.lending.erasure import routes as erasure
from app.lending.monitoring import routes as monitoring
from app.lending.monitoring.drift.measurement import make_tally
from app.lending.monitoring.service import list_derivations
from app.lending.policy.schemas import Outcome
from app.lending.previews import routes as previews
from app.lending.retraining import routes as retraining
from app.lending.reviews import routes as reviews
from app.lending.segments.builder import SegmentBuilder
from app.models import routes as models
from app.models.cache import ModelCache
from app.models.scorecard import routes as scorecard
from app.predictions import routes as predictions
from app.predictions.batches import routes as batches
from app.predictions.micro_batching import MicroBatcher
from app.web import routes
from app.web.console.routes import add_console
from app.web.plots import routes as pictures

# The docs page lists these operations first, and then the others in the order of the routers.
MAIN_JOB = [
    "create_dataset",
    "create_model",
    "get_job",
    "get_model",
    "create_predictions",
    "put_deployment",
    "create_decision",
]
ROUTERS = [
    datasets.router,
    models.router,
    scorecard.router,
    pictures.tree_router,
    routes.router,
    onnx.router,
    predictions.router,
    batches.router,
    counterfactuals.router,
    evaluations.router,
    deployments.router,
    previews.router,
    decision_batches.router,
    decisions.deciding_router,
    decisions.router,
    reviews.router,
    erasure.router,
    monitoring.router,
    retraining.router,
    pictures.router,
    routes.version_router,
    *protocol.ROUTERS,
    jobs.router,
    keys.router,
    audit.router,
    health.router,
    prometheus.router,
]
# `FastPath` calls the routes of these directly.
_DIRECT_ROUTERS = [predictions.router, decisions.deciding_router, protocol.inference_router]

DESCRIPTION = """\
Upload a table, train a decision tree or a random forest on it, and get predictions that show the path to
each leaf. Press **Authorize** and paste your key to try the operations here.
"""


class Application(NamedTuple):
    """The ASGI application, with the parts of it that `leafpath serve` also needs."""

    asgi: ASGIApp
    openapi: dict[str, Any]
    services: Services


def create_app(resources: Resources) -> Application:
    """Build the application: FastAPI, wrapped in the fast path and then in the request middleware."""
    services = _create_services(resources)
    api = create_api()
    api.state.services = services
    fast_path = FastPath(api, [route for router in _DIRECT_ROUTERS for route in router.routes])
    # `add_middleware` would put this inside the layer that answers a crash, whose response needs an id too.
    asgi = RequestMiddleware(fast_path, services.metrics, log_all=resources.settings.access_log)
    return Application(asgi, api.openapi(), services)


def _create_services(resources: Resources) -> Services:
    settings, models = resources.settings, ModelCache(resources)
    versions = ActiveVersions(resources.db, models)
    return Services(
        resources=resources,
        metrics=Metrics(get_args(Outcome)),
        keyring=Keyring(resources),
        heavy_queue=HeavyQueue(settings.concurrent_heavy_requests, settings.max_queued_requests),
        upload_queue=HeavyQueue(settings.concurrent_uploads),
        waiting_requests=WaitingRequests(reserve_descriptors(settings.max_connections)),
        long_polls=LongPolls(resources.db),
        models=models,
        micro_batcher=MicroBatcher(),
        versions=versions,
        decisions=DecisionService(resources.db, versions),
    )


def create_api() -> FastAPI:
    """Build the routes and the OpenAPI document, which depend on no setting."""
    app = FastAPIOffline(
        title="Leafpath",
        version=version("leafpath"),
        description=DESCRIPTION,
        redoc_url=None,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None, "defaultModelsExpandDepth": 0},
        # It would export query strings and exceptions' messages, and asks at each request whether it should.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in ROUTERS:
        app.include_router(router)
    add_console(app)
    add_error_handlers(app)
    add_unmatched_handlers(app, {"v2": error_response})
    _add_shared_components(app)
    shape_schemas(app.openapi())
    put_first(app.openapi(), MAIN_JOB)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[dict[str, Services]]:
    """Run the background work while the server is up, and hand the services to every request."""
    services: Services = app.state.services
    postpone_full_collections()
    caches = services.keyring, services.models, services.versions, _create_segment_builder(services)
    refreshing = [asyncio.create_task(cache.keep_fresh()) for cache in caches]
    readers = reader_pool(services.resources.settings)
    readers.start_spare()
    yield {STATE_KEY: services}
    readers.close()
    for task in refreshing:
        task.cancel()


def _create_segment_builder(services: Services) -> SegmentBuilder:
    resources, get_model = services.resources, services.models.for_threads()
    return SegmentBuilder(
        resources.db,
        services.heavy_queue,
        partial(make_tally, resources, get_model),
        partial(list_derivations, resources.db, get_model),
    )


def _add_shared_components(app: FastAPI) -> None:
    """Define the security scheme and the problem schema that `operation` refers to."""
    components = app.openapi()["components"]
    components["securitySchemes"] = {SECURITY_SCHEME: {"type": "http", "scheme": "bearer"}}
    problem = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= {**problem.pop("$defs"), ProblemDetails.__name__: problem}
