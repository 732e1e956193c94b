"""The HTTP application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from types import SimpleNamespace

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.auth import routes as keys
from app.auth.keyring import Keyring
from app.datasets import routes as datasets
from app.datasets.readers.pool import reader_pool
from app.evaluations import routes as evaluations
from app.http import health
from app.http.fast_path import FastPath
from app.http.heavy_requests import HeavyQueue, postpone_full_collections
from app.http.metrics import Metrics
from app.http.middleware import RequestMiddleware
from app.http.problems import ProblemDetails, answer_errors_with_problems
from app.http.proxy import BehindProxy
from app.http.routing import SECURITY_SCHEME
from app.http.unmatched import answer_unmatched
from app.infra.resources import Resources
from app.interop import prometheus
from app.interop.onnx import routes as onnx
from app.interop.protocol import routes as protocol
from app.interop.protocol.routing import error_response
from app.jobs import routes as jobs
from app.jobs.long_poll import LongPolls
from app.lending.decisions import routes as decisions
from app.lending.decisions.submission import DecisionService
from app.lending.deployments import routes as deployments
from app.lending.deployments.active import ActiveVersions
from app.lending.erasure import routes as erasure
from app.lending.monitoring import routes as monitoring
from app.lending.previews import routes as previews
from app.models import routes as models
from app.models.cache import ModelCache
from app.predictions import routes as predictions
from app.predictions.batches import routes as batches
from app.web import routes
from app.web.console.pages import add_console
from app.web.plots import routes as pictures

# In the order of the docs page.
ROUTERS = [
    datasets.router,
    models.router,
    pictures.tree_router,
    routes.router,
    onnx.router,
    predictions.router,
    batches.router,
    evaluations.router,
    deployments.router,
    previews.router,
    decisions.deciding_router,
    decisions.router,
    erasure.router,
    monitoring.router,
    pictures.router,
    *protocol.ROUTERS,
    jobs.router,
    keys.router,
    health.router,
    prometheus.router,
]
# Their routes are called past FastAPI's own layers.
_DIRECT_ROUTERS = [predictions.router, decisions.deciding_router, protocol.inferring]

DESCRIPTION = """\
Upload a table, train a decision tree or a random forest on it, and get predictions that show the path to
each leaf. Press **Authorize** and paste your key to try the operations here.
"""


def create_app(resources: Resources) -> FastAPI:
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
    app.state = SimpleNamespace()  # type: ignore[assignment]  # Starlette's own is ten times as slow to read
    app.state.resources = resources
    app.state.metrics = Metrics()
    app.state.heavy_queue = HeavyQueue(resources.settings)
    app.state.keyring = Keyring(resources)
    app.state.long_polls = LongPolls(resources.db)
    app.state.models = ModelCache(resources)
    app.state.versions = ActiveVersions(resources.db, app.state.models)
    app.state.decisions = DecisionService(resources.db, app.state.versions)
    for router in ROUTERS:
        app.include_router(router)
    add_console(app)
    answer_errors_with_problems(app)
    answer_unmatched(app, {"v2": error_response})
    _add_shared_components(app)
    _wrap_middleware(app)
    return app


def _wrap_middleware(app: FastAPI) -> None:
    """`add_middleware` would put ours inside the layer that answers a crash, whose answer needs an id too."""
    routes = [route for router in _DIRECT_ROUTERS for route in router.routes]
    shortcut = FastPath(app.build_middleware_stack(), routes)
    settings = app.state.resources.settings
    observer = RequestMiddleware(shortcut, app.state.metrics, log_all=settings.access_log)
    app.middleware_stack = BehindProxy(observer, settings)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    postpone_full_collections()
    caches = app.state.keyring, app.state.models, app.state.versions
    refreshing = [asyncio.create_task(cache.keep_fresh()) for cache in caches]
    readers = reader_pool(app.state.resources.settings)
    readers.start_spare()
    yield
    readers.close()
    for task in refreshing:
        task.cancel()


def _add_shared_components(app: FastAPI) -> None:
    """Define the security scheme and the problem schema that `operation` refers to."""
    components = app.openapi()["components"]
    components["securitySchemes"] = {SECURITY_SCHEME: {"type": "http", "scheme": "bearer"}}
    problem = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= {**problem.pop("$defs"), ProblemDetails.__name__: problem}
