"""The pages that list decisions: the log of one deployment or of all, and the queue of referrals."""

import re
from contextlib import suppress
from typing import Any, get_args

from fastapi import Request, Response

from app.auth.scopes import Scope
from app.errors import InvalidInput, NotFound
from app.http.routing import ResourcesDep
from app.infra.db.database import Database
from app.lending.decisions.schemas import NoticeCode, SearchQuery
from app.lending.decisions.service import get_decision, search_decisions
from app.lending.deployments.service import get_deployment
from app.models.service import get_model
from app.tabular.values.labels import tidy
from app.web.console.forms.form import Form, QueryForm
from app.web.console.lending.choices import read_period
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.plots.service import model_names

_DECISIONS_PER_PAGE = 25
_NOTICES = {code: code.replace("_", " ") for code in get_args(NoticeCode)}
_DECISION_ID = re.compile(r"decision_[0-9a-f]{24}")

router = page_router()


@router.get("/console/deployments/{name}", **needs(Scope.TRAIN))
def search_deployment(name: str, request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    active = get_deployment(resources.db, name)
    names = model_names(resources.db, active.model_ids)
    target = get_model(resources.db, active.model_id).target
    context = {"name": name, "active": active, "names": names, "target": target}
    return _search(request, resources.db, form, "of_deployment", {"deployment": name}, context)


@router.get("/console/decisions", **needs(Scope.TRAIN, Scope.REVIEW))
def search_all(request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    return _search(request, resources.db, form, "of_all", {}, {"is_queue": False})


@router.get("/console/reviews", **needs(Scope.TRAIN, Scope.REVIEW))
def show_queue(request: Request, form: QueryForm, resources: ResourcesDep) -> Response:
    return _search(request, resources.db, form, "of_all", {"pending": True}, {"is_queue": True})


def _search(
    request: Request, db: Database, form: Form, template: str, fixed: dict[str, Any], context: dict[str, Any]
) -> Response:
    """Show the form's matches, or go to the decision whose id it has. A queue starts with the oldest."""
    reference = re.sub(r"[\t\r\n]+", " ", tidy(form.text("reference")))
    if _DECISION_ID.fullmatch(reference.lower()):
        with suppress(NotFound):
            return redirect(f"/console/decisions/{get_decision(db, reference.lower(), None)['id']}")
    context |= {"notice_codes": _NOTICES, "page": None}
    try:
        given = fixed | read_period(form) | {"reference": reference or None, "limit": _DECISIONS_PER_PAGE}
        query = form.read(SearchQuery, **given)
    except InvalidInput as problem:
        return render_page(request, f"lending/decisions/{template}", problem, form, **context)
    page = search_decisions(db, query, any_case=True, oldest_first="pending" in fixed)
    items = [decision | {"applicant": None, "paths": None} for decision in page.items]  # these may be large
    context["page"] = {"items": items, "next_cursor": page.next_cursor}
    return render_page(request, f"lending/decisions/{template}", form=form, **context)
