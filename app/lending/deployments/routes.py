"""The API of deployments, their versions and their cutoff tables."""

from typing import Annotated

from fastapi import Path, Query, Request
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.idempotency import idempotent
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.http.services import Services, get_services
from app.lending.deployments import cutoffs, service
from app.lending.deployments.challenger_config import draft_sides, refuse_unaccepted
from app.lending.deployments.protected_checks import refuse_unaccepted_features, sensitive_features
from app.lending.deployments.schemas import (
    NAME_PATTERN,
    Cutoffs,
    Deployment,
    DeploymentQuery,
    RollbackRequest,
    Version,
    VersionNumber,
    VersionRequest,
)
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.schemas import CalibrationMethod, OnUnusual
from app.pagination import Page

router = guarded_router("/v1", "Deployments")

_ONE_STEP_BACK = RollbackRequest()

NewName = Annotated[str, Path(pattern=NAME_PATTERN, description="Letters, digits, `.`, `_` and `-`.")]


@router.get(
    "/models/{model_id}/cutoffs",
    summary="Compare cutoffs before deploying a model",
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def get_model_cutoffs(
    model_id: str,
    request: Request,
    resources: ResourcesDep,
    bad_class: Annotated[str | None, Query(description="By default the model's positive class.")] = None,
    calibration: Annotated[CalibrationMethod, Query(description="The calibration to apply.")] = "auto",
    on_unusual: Annotated[OnUnusual, Query(description="The rule for unusual inputs.")] = "refer",
) -> Cutoffs:
    """Returns the approval rate and the bad rate at each cutoff, on rows that training never saw."""
    model = await get_services(request).models.get(model_id)
    return await run_in_threadpool(
        cutoffs.cutoffs_of_model, resources, model_id, model, bad_class, calibration, on_unusual
    )


@router.put(
    "/deployments/{name}",
    summary="Make a version and switch to it",
    dependencies=[idempotent(VersionRecord, lambda resources, made: service.get_as_made(resources.db, made))],
    **operation(Scope.ADMIN, NotFound, Conflict),
)
async def put_deployment(name: NewName, body: VersionRequest, request: Request) -> Deployment:
    """Creates the next version and activates it.

    The process that answers uses it at once. Other processes do within 2 s of loading its model.
    """
    return await deploy(get_services(request), name, body)


async def deploy(
    services: Services, name: str, body: VersionRequest, expected: int | None = None
) -> Deployment:
    """Make a version and switch to it. `expected` is as for `add_version`."""
    resources = services.resources
    models = {each: await services.models.get(each) for each in body.model_ids}
    config = (await run_in_threadpool(draft_sides, resources, body, models)).champion.config
    refuse_unaccepted(config)
    if sensitive_features(config):
        refuse_unaccepted_features(config, await services.versions.fields_in_use(name))
    deployment = await run_in_threadpool(service.add_version, resources.db, name, config, expected)
    await services.versions.refresh(name)
    return deployment


@router.get("/deployments", summary="List deployments", **operation(Scope.TRAIN))
def list_deployments(page: Annotated[DeploymentQuery, Query()], resources: ResourcesDep) -> Page[Deployment]:
    return service.list_deployments(resources.db, page)


@router.get("/deployments/{name}", summary="Get the active version", **operation(Scope.TRAIN, NotFound))
def get_deployment(name: str, resources: ResourcesDep) -> Deployment:
    return service.get_deployment(resources.db, name)


@router.get("/deployments/{name}/versions", summary="List versions", **operation(Scope.TRAIN, NotFound))
def list_versions(name: str, page: Paging, resources: ResourcesDep) -> Page[Version]:
    return service.list_versions(resources.db, name, page)


@router.get(
    "/deployments/{name}/versions/{version}", summary="Get one version", **operation(Scope.TRAIN, NotFound)
)
def get_version(name: str, version: VersionNumber, resources: ResourcesDep) -> Version:
    return service.get_version(resources.db, name, version)


@router.get(
    "/deployments/{name}/cutoffs",
    summary="Compare cutoffs for the active version",
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def get_deployment_cutoffs(name: str, request: Request, resources: ResourcesDep) -> Cutoffs:
    """Returns the cutoff table under the active version's calibration, points, policy, inputs and rules."""
    version = await get_services(request).versions.reload(name)
    return await run_in_threadpool(cutoffs.cutoffs_of_version, resources, version.assessor)


@router.post(
    "/deployments/{name}/rollback",
    summary="Switch back to a version",
    **operation(Scope.ADMIN, NotFound, Conflict, heavy=False),
)
async def roll_back(
    name: str, request: Request, resources: ResourcesDep, body: RollbackRequest = _ONE_STEP_BACK
) -> Deployment:
    """Activates an existing version, and creates none. With `version`, the call is safe to repeat."""
    active, target = await run_in_threadpool(service.find_rollback, resources.db, name, body.version)
    await get_services(request).versions.load(target)  # a model that can't be loaded is never switched to
    deployment = await run_in_threadpool(
        service.switch, resources.db, name, active, target.version, body.note
    )
    await get_services(request).versions.refresh(name)
    return deployment


@router.delete(
    "/deployments/{name}",
    summary="Delete a deployment that has no decisions",
    status_code=204,
    **operation(Scope.ADMIN, NotFound, Conflict),
)
async def delete_deployment(name: str, request: Request, resources: ResourcesDep) -> None:
    await run_in_threadpool(service.delete_deployment, resources.db, name)
    await get_services(request).versions.refresh(name)
