"""The form that makes a deployment or its next version. Nothing is switched before it has been checked."""

from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.datasets.service import get_dataset
from app.errors import Conflict, InvalidInput, NotFound, Problem
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.infra.resources import Resources
from app.lending.deployments.cutoffs import cutoffs_of_model
from app.lending.deployments.routes import deploy
from app.lending.policy.schemas import CalibrationMethod, OnUnusual
from app.lending.previews.routes import create_preview
from app.lending.previews.schemas import PreviewRequest
from app.models.cache import ModelGetter
from app.models.schemas import ModelDetails
from app.models.service import get_model
from app.schemas import RequestBody
from app.web.console.forms.form import Form, PostedForm, QueryForm
from app.web.console.lending import drafts
from app.web.console.lending.choices import model_choices, read_period
from app.web.console.modelling.names import dataset_choices
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.plots.lending import draw_cutoffs
from app.web.plots.service import model_names

_N_CUTOFFS = 50

router = page_router()


class _CurveSettings(RequestBody):
    calibration: CalibrationMethod = "auto"
    on_unusual: OnUnusual = "refer"


@router.get("/console/deploy", **needs(Scope.TRAIN))
async def version_form(request: Request, query: QueryForm, resources: ResourcesDep) -> Response:
    return await _show(request, resources, await run_in_threadpool(drafts.start_form, resources, query))


@router.post("/console/deploy", **needs(Scope.TRAIN))
async def submit_version(request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    """Check the draft, preview it or switch to it, as the button says. Only the switch needs `admin`."""
    services, check = get_services(request), None
    if "_switch" in form:
        await services.keyring.admit(request.auth.digest, Scope.ADMIN)
    try:
        draft = await run_in_threadpool(drafts.read_draft, resources, form)
        if "_preview" in form:
            preview = await create_preview(
                draft.name, _read_preview(form, draft), request, Response(), resources
            )
            return redirect(f"/console/previews/{preview.id}")
        models = {each: await services.models.get(each) for each in draft.request.model_ids}
        in_use = await services.versions.fields_in_use(draft.name)
        check = await run_in_threadpool(drafts.check_draft, resources, draft, models, in_use)
        if "_switch" in form:
            await deploy(
                services, draft.name, check.confirm(form), draft.active.version if draft.active else 0
            )
            return redirect(f"/console/deployments/{draft.name}/policy")
    except Problem as problem:
        return await _show(request, resources, form, problem, check)
    return await _show(request, resources, form, check=check)


def _read_preview(form: Form, draft: drafts.Draft) -> PreviewRequest:
    if form.text("dataset_id"):
        return form.read(PreviewRequest, **dict(draft.request), since=None, until=None)
    if not draft.active:
        raise InvalidInput.at(
            "dataset_id", "Choose a dataset. A new deployment has no decisions to compare with."
        )
    return form.read(PreviewRequest, **dict(draft.request), **read_period(form), reference_column=None)


async def _show(
    request: Request,
    resources: Resources,
    form: Form,
    problem: Problem | None = None,
    check: drafts.Check | None = None,
) -> Response:
    load = get_services(request).models.for_threads()
    context = await run_in_threadpool(_describe_choices, resources, form, load)
    context |= {"check": check, "acceptances": drafts.ACCEPTANCES}
    return await run_in_threadpool(render_page, request, "lending/policy/deploy", problem, form, **context)


def _describe_choices(resources: Resources, form: Form, load: ModelGetter) -> dict[str, Any]:
    """Return what the controls offer, given the models and the dataset that the form has chosen."""
    active, chosen = (
        drafts.find_active(resources, form),
        [form.text("model_id"), form.text("challenger.model_id")],
    )
    model, challenger = (_find_model(resources, model_id) for model_id in chosen)
    fields = [*(model.features if model else ()), *(form.text(f"{row}.key") for row in form.rows("inputs"))]
    if model:
        fields += (name for name in _columns(resources, model.dataset_id) if name != model.target)
    return {
        "name": active and active.name,
        "active": active,
        "models": model_names(resources.db, chosen) | model_choices(resources.db),
        "model": model,
        "challenger": challenger,
        "field_names": list(dict.fromkeys(filter(None, fields))),
        "datasets": dataset_choices(resources),
        "preview_columns": _columns(resources, form.text("dataset_id")),
        **_describe_curve(resources, form, model, load),
    }


def _describe_curve(
    resources: Resources, form: Form, model: ModelDetails | None, load: ModelGetter
) -> dict[str, Any]:
    """Return the cutoff table and its curve, or else why there is none."""
    table, why_not, bad_class = (
        None,
        "Choose a model and its bad class to see the curve.",
        form.exact("bad_class"),
    )
    if model and bad_class in (model.classes or ()):
        try:
            chosen = Form(
                {"calibration": form.text("calibration"), "on_unusual": form.text("policy.on_unusual")}
            )
            settings = chosen.read(_CurveSettings)
            table = cutoffs_of_model(
                resources,
                model.id,
                load(model.id),
                bad_class,
                settings.calibration,
                settings.on_unusual,
                _N_CUTOFFS,
            )
            why_not = "No cutoff approves any of the model's held-out rows."
        except (Conflict, InvalidInput) as problem:
            why_not = problem.detail
    return {"cutoffs": table, "curve": table and table.items and draw_cutoffs(table), "no_curve": why_not}


def _find_model(resources: Resources, model_id: str) -> ModelDetails | None:
    with suppress(NotFound):
        return get_model(resources.db, model_id) if model_id else None
    return None


def _columns(resources: Resources, dataset_id: str | None) -> list[str]:
    with suppress(NotFound):
        return [each.name for each in get_dataset(resources.db, dataset_id).columns] if dataset_id else []
    return []
