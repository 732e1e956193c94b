"""The form that tries an applicant on a deployment. Nothing here is stored."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response

from app.auth.scopes import Scope
from app.errors import InvalidInput
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.lending.decisions.decision import describe_assessment
from app.lending.deployments.active import LoadedVersion
from app.lending.policy.assessment import Assessor
from app.models.service import get_model
from app.tabular.encoding.feature import Feature
from app.web.console.applicants import controls_of, explain, raw_features, read_applicant, typical_form
from app.web.console.forms.form import Form, PostedForm
from app.web.console.pages import render_page
from app.web.console.routing import needs, page_router

router = page_router()


async def _active_version(name: str, request: Request) -> LoadedVersion:
    version: LoadedVersion = await get_services(request).versions.get(name)
    return version


Active = Annotated[LoadedVersion, Depends(_active_version)]


@router.get("/console/deployments/{name}/try", **needs(Scope.TRAIN))
def applicant_form(request: Request, version: Active, resources: ResourcesDep) -> Response:
    form = typical_form(resources, version.assessor.config.model_id, version.assessor.model)
    return _show(request, version, form)


@router.post("/console/deployments/{name}/try", **needs(Scope.TRAIN))
def try_applicant(request: Request, form: PostedForm, version: Active, resources: ResourcesDep) -> Response:
    assessor = version.assessor
    try:
        application = assessor.read_rows([read_applicant(form, _controls(assessor))])
        assessment = describe_assessment(assessor, application).fields
    except InvalidInput as problem:
        return _show(request, version, form, problem)
    explained = explain(assessor.model, application.encoded, assessment, assessor.config.bad_class)
    target = get_model(resources.db, assessor.config.model_id).target
    return _show(request, version, form, target=target, **explained)


def _show(
    request: Request, version: LoadedVersion, form: Form, problem: InvalidInput | None = None, **context: Any
) -> Response:
    context |= {"version": version, "is_switched": form.text("version") not in ("", version.id)}
    features = _controls(version.assessor)
    return render_page(request, "lending/try_deployment", problem, form, features=features, **context)


def _controls(assessor: Assessor) -> dict[str, Feature]:
    """Return the model's features, and then the other fields that the version's inputs and rules name."""
    features = {each.name: each for each in raw_features(assessor.model)}
    for field in assessor.inputs.fields:
        if field.spec.values or field.name not in features:
            features[field.name] = field.feature
    return controls_of(features.values())
