"""The console's entry: its list of routers, the home page, and signing in and out."""

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.staticfiles import StaticFiles

from app.auth.scopes import Scope
from app.auth.service import digest
from app.datasets.service import list_datasets
from app.errors import NotFound, Unauthorized
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.lending.deployments.schemas import DeploymentQuery
from app.lending.deployments.service import list_deployments
from app.models.service import list_models
from app.pagination import PageQuery
from app.web.console import jobs, keys, lending, modelling
from app.web.console.cookies import delete_cookie, set_cookie
from app.web.console.forms.form import PostedForm
from app.web.console.pages import may, redirect, redirect_back, render_page
from app.web.console.routing import SIGN_IN, needs, page_router
from app.web.console.sessions import COOKIE, LIFETIME, close_session, open_session
from app.web.rendering import STATIC

_N_LATEST = 6

router = page_router()
fallback_router = page_router()
ROUTERS = [router, jobs.router, keys.router, *modelling.ROUTERS, *lending.ROUTERS]


def add_console(app: FastAPI) -> None:
    """Add all the console's pages and static files to the application."""
    for pages in ROUTERS:
        app.include_router(pages)
    app.mount("/console/static", StaticFiles(directory=STATIC))
    app.include_router(fallback_router)


@router.get("/", **needs(Scope.SCORE))
def home(request: Request, resources: ResourcesDep) -> Response:
    if request.auth.scope is Scope.REVIEW:
        return redirect("/console/reviews")
    if not may(request, Scope.TRAIN):
        return render_page(request, "modelling/open_model")
    return render_page(
        request,
        "home",
        datasets=list_datasets(resources.db, PageQuery(limit=_N_LATEST)).items,
        models=list_models(resources.db, PageQuery(limit=_N_LATEST)).items,
        deployments=list_deployments(resources.db, DeploymentQuery(limit=_N_LATEST, model_id=None)).items,
    )


@router.get(SIGN_IN, **needs(None))
def sign_in_form(request: Request, then: str = "") -> Response:
    return render_page(request, "sign_in", then=then)


@router.post(SIGN_IN, **needs(None, limit="max_decision_size"))  # the smallest limit, since anyone may post
async def sign_in(request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    then = form.text("then")
    try:
        caller = await get_services(request).keyring.admit(digest(form.text("key")), Scope.SCORE)
    except Unauthorized as problem:
        return render_page(request, "sign_in", problem, then=then)
    response = redirect_back(then)
    set_cookie(
        request,
        response,
        COOKIE,
        await run_in_threadpool(open_session, resources.db, caller.digest),
        LIFETIME,
    )
    return response


@router.post("/console/sign-out", **needs(Scope.SCORE))
def sign_out(request: Request, resources: ResourcesDep) -> Response:
    close_session(resources.db, request.cookies[COOKIE])
    response = redirect(SIGN_IN)
    delete_cookie(request, response, COOKIE)
    return response


@fallback_router.get("/console/{address:path}", **needs(Scope.SCORE))
def no_such_page() -> Response:
    raise NotFound("The console has no page at this address.")
