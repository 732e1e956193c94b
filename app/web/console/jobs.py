"""The progress of a job, which `templates/parts/progress.html` shows, and cancelling it."""

from fastapi import Response

from app.auth.scopes import Scope
from app.http.routing import ResourcesDep
from app.jobs.schemas import Job
from app.jobs.service import cancel_job, get_job
from app.web.console.forms.form import PostedForm
from app.web.console.pages import redirect_back
from app.web.console.routing import needs, page_router

router = page_router()


@router.get("/console/jobs/{job_id}", **needs(Scope.TRAIN))
def poll_job(job_id: str, resources: ResourcesDep) -> Job:
    return get_job(resources, job_id)


@router.post("/console/jobs/{job_id}/cancel", **needs(Scope.TRAIN))
def cancel(job_id: str, form: PostedForm, resources: ResourcesDep) -> Response:
    cancel_job(resources.db, job_id)
    return redirect_back(form.text("then"))
