"""The HTTP application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from app.auth import routes as keys
from app.auth.keyring import Keyring
from app.datasets import routes as datasets
from app.evaluations import routes as evaluations
from app.http import health
from app.http.problems import ProblemDetails, answer_errors_with_problems
from app.http.routing import SECURITY_SCHEME
from app.http.shortcut import Shortcut
from app.jobs import routes as jobs
from app.jobs.waiting import WaitingRoom
from app.models import routes as models
from app.models.cache import ModelCache
from app.predictions import routes as predictions
from app.predictions.batches import routes as batches
from app.resources import Resources

# In the order of the docs page.
ROUTERS = [
    datasets.router,
    models.router,
    predictions.router,
    batches.router,
    evaluations.router,
    jobs.router,
    keys.router,
    health.router,
]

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
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    app.state.resources = resources
    app.state.keyring = Keyring(resources)
    app.state.waiting_room = WaitingRoom(resources.db)
    app.state.models = ModelCache(resources)
    for router in ROUTERS:
        app.include_router(router)
    app.add_api_route("/", lambda: RedirectResponse("docs"), include_in_schema=False)
    app.add_middleware(Shortcut, routes=predictions.router.routes)
    answer_errors_with_problems(app)
    _add_shared_components(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    refreshing = [asyncio.create_task(cache.keep_fresh()) for cache in (app.state.keyring, app.state.models)]
    yield
    for task in refreshing:
        task.cancel()


def _add_shared_components(app: FastAPI) -> None:
    """Define the security scheme and the problem schema that `operation` refers to."""
    components = app.openapi()["components"]
    components["securitySchemes"] = {SECURITY_SCHEME: {"type": "http", "scheme": "bearer"}}
    problem = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= {**problem.pop("$defs"), ProblemDetails.__name__: problem}
