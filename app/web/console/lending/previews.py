"""The page of a preview, from which its draft can be edited or switched to."""

from contextlib import suppress

from fastapi import Request, Response

from app.audit.differences import find_differences
from app.auth.scopes import Scope
from app.datasets.service import get_dataset
from app.errors import NotFound
from app.http.routing import ResourcesDep
from app.jobs.service import get_job
from app.lending.deployments.service import get_version
from app.lending.deployments.settings import chosen_settings
from app.lending.previews import service
from app.lending.previews.routes import download_preview
from app.web.console.pages import Confirmation, confirm, redirect, render_page
from app.web.console.routing import needs, page_router
from app.web.plots.service import model_names

router = page_router()
router.get("/console/previews/{preview_id}/file", **needs(Scope.TRAIN))(download_preview)


@router.get("/console/previews/{preview_id}", **needs(Scope.TRAIN))
def show_preview(preview_id: str, request: Request, resources: ResourcesDep) -> Response:
    preview, before, dataset = service.get_preview(resources, preview_id), None, None
    with suppress(NotFound):  # the deployment, or the dataset, may have been deleted since
        before = preview.active_version and get_version(
            resources.db, preview.deployment, preview.active_version
        )
    with suppress(NotFound):
        dataset = preview.dataset_id and get_dataset(resources.db, preview.dataset_id)
    candidate = preview.candidate.model_copy(update={"accept": before.accept if before else []})
    return render_page(
        request,
        "lending/jobs/preview",
        preview=preview,
        job=get_job(resources, preview.job_id),
        dataset=dataset,
        changes=find_differences(chosen_settings(before), chosen_settings(candidate)) if before else None,
        names=model_names(resources.db, [*candidate.model_ids, *(before.model_ids if before else ())]),
    )


@router.get("/console/previews/{preview_id}/delete", **needs(Scope.TRAIN))
def confirm_delete(preview_id: str, request: Request, resources: ResourcesDep) -> Response:
    name = service.get_preview(resources, preview_id).deployment
    effects = [
        "Its draft, its report and its file of changes go.",
        f"The versions and decisions of {name} stay.",
    ]
    back = f"/console/previews/{preview_id}"
    return confirm(request, Confirmation("Delete this preview?", "Delete the preview", back, effects))


@router.post("/console/previews/{preview_id}/delete", **needs(Scope.TRAIN))
def delete(preview_id: str, resources: ResourcesDep) -> Response:
    service.delete_preview(resources, preview_id)
    return redirect("/console/deployments")
