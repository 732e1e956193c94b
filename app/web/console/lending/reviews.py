"""The page of one decision: its reasons, what would change it, and the form that reviews it."""

from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import Conflict, InvalidInput, Problem, TooLarge
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.infra.resources import Resources
from app.lending.decisions.alternatives import StoredApplication, find_counterfactuals
from app.lending.decisions.routes import DecidedApplication
from app.lending.decisions.schemas import DecisionCounterfactualRequest, ReviewReason, SearchQuery
from app.lending.decisions.service import get_decision, search_decisions
from app.lending.policy.protected import find_protected
from app.lending.policy.reasons import MAX_REASONS
from app.lending.reviews import service
from app.lending.reviews.schemas import ReviewRequest
from app.models.service import get_model
from app.schemas import Json
from app.web.console.applicants import explain
from app.web.console.forms.form import Form, PostedForm, QueryForm
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.plots.dependence import draw_policy_what_if
from app.web.plots.drawing.svg import Picture

_MAX_CURVES = 4
_OWN_REASON_CODE = "other"

router = page_router()


@router.get("/console/decisions/{decision_id}", **needs(Scope.TRAIN, Scope.REVIEW))
def show_decision(
    decision_id: str, request: Request, form: QueryForm, decided: DecidedApplication, resources: ResourcesDep
) -> Response:
    return _show(request, resources, decision_id, decided, form)


@router.post("/console/decisions/{decision_id}", **needs(Scope.TRAIN, Scope.REVIEW))
async def review(
    decision_id: str, request: Request, form: PostedForm, decided: DecidedApplication, resources: ResourcesDep
) -> Response:
    """Record the review, or only draw the page again with the curve or the offers that the form asks for."""
    problem = None
    if "_review" in form:
        await get_services(request).keyring.admit(request.auth.digest, Scope.REVIEW)
        try:
            await run_in_threadpool(service.review_decision, resources.db, decision_id, _read_review(form))
            return redirect(f"/console/decisions/{decision_id}")
        except Problem as refusal:
            problem = refusal
    return await run_in_threadpool(_show, request, resources, decision_id, decided, form, problem)


def _read_review(form: Form) -> ReviewRequest:
    """Return the review. An approval ignores the reasons, whose controls are then hidden."""
    reasons: list[str | ReviewReason] = []
    if form.text("outcome") == "decline":
        reasons += form.choices("reasons")
        if form.text("text"):
            code = _OWN_REASON_CODE
            while code in reasons:  # the version may have a code of that name
                code += "_"
            reasons.append(form.read(ReviewReason, code=code))
        if not 1 <= len(reasons) <= MAX_REASONS:
            form.refuse("reasons", f"A decline needs from 1 to {MAX_REASONS} reasons.")
    elif not form.text("outcome"):
        form.refuse("outcome", "Choose one.")
    if not form.text("note"):
        form.refuse("note", "Fill this in.")
    return form.read(ReviewRequest, reasons=reasons)


def _show(
    request: Request,
    resources: Resources,
    decision_id: str,
    decided: StoredApplication,
    form: Form,
    problem: Problem | None = None,
) -> Response:
    """Show a decision as it was logged. Only the plots are drawn anew, by the version that decided."""
    decision, assessor = get_decision(resources.db, decision_id, None), decided.assessor
    config, model = assessor.config, assessor.model
    protected = [name for name in decided.applicant if find_protected(name, config.protected)]
    names = dict.fromkeys([*model.encoder.names, *(name for rule in config.rules for name in rule.fields)])
    context: dict[str, Any] = {
        "config": config,
        "target": get_model(resources.db, config.model_id).target,
        "protected": protected,
        "field_names": list(names),
        "curves": _main_curves(decided, decision, form.exact("feature")),
        "asked_curve": None,
        "found": None,
        "reason_texts": service.list_reasons(resources.db, decision_id),
        "max_reasons": MAX_REASONS,
        "next_referral": decision["review"] and _next_referral(resources, decision["deployment"]),
        **explain(model, model.encoder.encode_rows([decided.applicant]), decision, config.bad_class),
    }
    try:
        if feature := form.exact("feature"):
            context["asked_curve"] = draw_policy_what_if(decided.assessor, decided.applicant, feature)
        if varied := form.choices("vary"):
            search = Form().read(DecisionCounterfactualRequest, vary={name: {} for name in varied})
            context["found"] = find_counterfactuals(decided, search, resources.settings)
    except (Conflict, InvalidInput, TooLarge) as refusal:
        problem = problem or refusal
    return render_page(request, "lending/decisions/decision", problem, form, **context)


def _main_curves(decided: StoredApplication, decision: Json, asked: str) -> list[Picture]:
    """Draw the what-if curves of the reasons' fields: of each reason in turn, the one that counted most."""
    assessor, encoder = decided.assessor, decided.assessor.model.encoder
    [values] = assessor.contributions(encoder.encode_rows([decided.applicant]).matrix).tolist()
    harm = dict(zip(encoder.names, values, strict=True))
    ranked = (sorted(each["features"], key=lambda name: -harm.get(name, 0)) for each in decision["reasons"])
    in_turn = chain.from_iterable(zip_longest(*ranked))
    curves = []
    for name in [name for name in dict.fromkeys(in_turn) if name and name != asked][:_MAX_CURVES]:
        with suppress(Conflict, InvalidInput, TooLarge):  # not every field has a curve
            curves.append(draw_policy_what_if(decided.assessor, decided.applicant, name))
    return curves


def _next_referral(resources: Resources, deployment: str) -> str | None:
    """Return the id of the deployment's referral that has waited longest."""
    query = SearchQuery(deployment=deployment, pending=True, limit=1)
    return next((each["id"] for each in search_decisions(resources.db, query, oldest_first=True).items), None)
